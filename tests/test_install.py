"""Each way of installing gives a native command that works outside the checkout."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from support import BUILD, MIB, ROOT, execute, python, report

JOB = "x = bytes(70 << 20)"


def check(*command, **options):
    done = execute(*command, timeout=1200, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_profiles(command, directory):
    assert command.read_bytes()[:4] == b"\x7fELF"
    check(command, "run", "--", sys.executable, "-c", JOB, cwd=directory)
    top = report(directory / "floodmark-runs")["spaces"][0]["at_peak"][0]
    assert (top["line"], top["bytes"] // MIB) == (1, 70)


def assert_has_manuals(prefix):
    assert ".TH FLOODMARK" in (prefix / "share/man/man1/floodmark.1").read_text()
    for shell in "bash-completion", "zsh", "fish":
        assert list((prefix / "share" / shell).glob("*/*floodmark*"))


def assert_pip_installs(source, directory):
    environment = directory / "environment"
    check(sys.executable, "-m", "venv", "--without-pip", environment)
    interpreter = environment / "bin" / "python"
    check(sys.executable, "-m", "pip", "--python", interpreter, "install", source, cwd=directory)
    command = environment / "bin" / "floodmark"
    assert_profiles(command, directory)
    assert str(environment) in check(command, "info").replace("\n", "")
    version = check(interpreter, "-I", "-c", "import floodmark; print(floodmark.__version__)")
    assert check(command, "--version") == f"floodmark {version}"
    assert check(environment / "bin" / "stormlog", "tui", "--help") == check(command, "top", "-h")
    watched = [environment / "bin" / "gpumemprof", "monitor", "--", "printenv", "LD_PRELOAD"]
    assert str(environment) in check(*watched)
    assert_has_manuals(environment)
    return command


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A directory with a wheel that was built from the sdist, and its build tree."""
    directory = tmp_path_factory.mktemp("built")
    tree = f"-Cbuild-dir={directory / 'tree'}"
    check(sys.executable, "-m", "build", "--no-isolation", tree, "--outdir", directory, ROOT)
    return directory


def test_a_wheel_built_from_the_sdist(built, tmp_path):
    (wheel,) = built.glob("*-cp310-abi3-*.whl")
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if "gpusim" in name]
    needed = check("readelf", "--dynamic", assert_pip_installs(wheel, tmp_path))
    libraries = {
        line.split("[")[1].split(".")[0] for line in needed.splitlines() if "NEEDED" in line
    }
    assert {name for name in libraries if not name.startswith("ld-")} <= {"libc", "libm"}


def test_a_wheel_in_a_target_directory(built, tmp_path):
    (wheel,) = built.glob("*.whl")
    target = tmp_path / "target"
    check(sys.executable, "-m", "pip", "install", "--no-index", "--target", target, wheel)
    assert_profiles(target / "bin" / "floodmark", tmp_path)
    watched = [target / "bin" / "gpumemprof", "monitor", "--", "printenv", "LD_PRELOAD"]
    assert str(target) in check(*watched, env={"PYTHONPATH": str(target)})


@pytest.mark.skipif(not Path("/usr/share/doc/zlib1g-dev/copyright").exists(), reason="no notices")
def test_a_wheel_has_the_notice_of_each_library_in_it(built):
    (wheel,) = map(zipfile.ZipFile, built.glob("*.whl"))
    archives = set(re.findall(r" (/usr/\S+\.a)\b", (built / "tree" / "build.ninja").read_text()))
    owners = {line.split(":")[0] for line in check("dpkg", "--search", *archives).splitlines()}
    packages = owners - {"libc6-dev"}
    assert len(packages) >= 6
    for package in packages:
        notice = Path("/usr/share/doc", package, "copyright").read_bytes()
        assert wheel.read(f"floodmark/licenses/{package}.txt") == notice


@pytest.mark.soak
@pytest.mark.parametrize("source", [str(ROOT), f"git+file://{ROOT}"], ids=["folder", "git"])
def test_pip_builds_from_source(tmp_path, source):
    assert_pip_installs(source, tmp_path)


@pytest.mark.soak
def test_the_released_wheel_runs_on_every_python_with_no_compiler_and_no_root():
    check("make", "-C", ROOT, "dist")
    (wheel,) = (ROOT / "dist").glob("*-cp310-abi3-manylinux*.whl")
    if platform.libc_ver() == ("glibc", "2.36"):  # a later one renames functions that we call
        assert "manylinux_2_34" in wheel.name
    user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    for version in ("3.10", "3.11", "3.12", "3.13", "3.14"):
        with tempfile.TemporaryDirectory() as name:
            # A copy, because another user may not be able to reach the cache.
            home = Path(name)
            prefix = shutil.copytree(python(version).parent.parent, home / "prefix", symlinks=True)
            home.chmod(0o777)
            interpreter = prefix / "bin" / "python"
            check(
                sys.executable, "-m", "pip", "--python", interpreter, "install", "--no-index", wheel
            )
            job = [interpreter, "-c", f"import floodmark; floodmark.CPUMemoryTracker(); {JOB}"]
            check(prefix / "bin" / "floodmark", "run", *job, cwd=home, env={"PATH": ""}, **user)
            top = report(home / "floodmark-runs")["spaces"][0]["at_peak"][0]
            assert (top["line"], top["bytes"] // MIB) == (1, 70)

            command, options = prefix / "bin" / "floodmark", {"cwd": home, "env": {"PATH": ""}}
            example = shutil.copy(ROOT / "examples" / "leak.py", home)
            check(command, "run", interpreter, example, **options, **user)
            assert "trainer.outputs" in check(command, "report", "--html", "-", **options, **user)


def test_cmake_installs_the_command_and_the_library(tmp_path):
    prefix = tmp_path / "prefix"
    check("cmake", "--install", BUILD, "--prefix", prefix)
    assert not [path for path in prefix.rglob("*") if path.suffix == ".py" or "abi3" in path.name]
    assert_profiles(prefix / "bin" / "floodmark", tmp_path)
    assert_has_manuals(prefix)

    (description,) = prefix.rglob("floodmark.pc")
    flags = check("pkg-config", "--cflags", "--libs", description).split()
    program = tmp_path / "profile"
    subprocess.run(["cc", ROOT / "examples" / "profile.c", "-o", program, *flags], check=True)
    libraries = {"LD_LIBRARY_PATH": str(description.parent.parent)}
    assert "70.0 MiB" in check(program, sys.executable, "-c", JOB, cwd=tmp_path, env=libraries)
