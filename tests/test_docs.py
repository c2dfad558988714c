"""The manual's commands and snippets run, and its links lead somewhere."""

import os
import pickle
import re
import shutil
import sys

import pytest

from support import BUILD, FLOODMARK, GPUSIM, PACKAGE_ENV, ROOT, execute, write_script

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
COMPATIBLE = ("gpumemprof", "tfmemprof", "jaxmemprof", "gmprof", "stormlog")
RUNNABLE = re.compile(rf"(.* )?(floodmark|{'|'.join(COMPATIBLE)}) [a-z-]")
PLACEHOLDER = re.compile(r"\[|\.\.\.|(?<![=\w-])[A-Z]{2,}\b(?!=)")


def commands():
    """Each page's shell lines that call Floodmark, without their comments."""
    for page in PAGES:
        text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL).replace("\\\n", "")
        for line in re.findall(r"^    (?:\$ )?([a-z].*)$", text, re.MULTILINE):
            line = re.sub(r"\s+#.*", "", line)
            if RUNNABLE.match(line) and not line.startswith("pip "):
                yield page.name, line


def anchors(page):
    titles = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_includes_point_only_up_the_architectures_list():
    rows = re.findall(r"^\| (`src/.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.M)
    height = {name: n for n, row in enumerate(rows) for name in re.findall(r"src/(\w+)", row)}
    for path in (ROOT / "src").glob("*/**/*.[ch]"):
        folder = path.relative_to(ROOT / "src").parts[0]
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.M):
            assert height[included] <= height[folder], f"{path} includes {included}"


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
    assert [p.name for p in PAGES[2:] if f"(docs/{p.name})" not in PAGES[0].read_text()] == []


def test_every_make_target_exists():
    named = {
        name for page in PAGES for name in re.findall(r"(?:`|  )make ([a-z-]+)", page.read_text())
    }
    assert named <= set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


def test_the_readme_names_every_package_that_the_build_needs():
    needed = (ROOT / "tools" / "packages.txt").read_text().split("\n# Tests")[0]
    libraries = set(re.findall(r"^(lib(?!c6)\S+|\S+-dev|\S+-compiler)$", needed, re.MULTILINE))
    assert libraries - {"libc6-dev"} | {"python3-venv"} <= set(PAGES[0].read_text().split())


def test_the_readme_installs_into_a_virtual_environment(tmp_path):
    (line,) = re.findall(r"^    (.*)\n    pip install \.$", PAGES[0].read_text(), re.MULTILINE)
    done = execute("sh", "-c", f"{line}\ncommand -v pip", cwd=tmp_path)
    assert done.stdout == f"{tmp_path}/.venv/bin/pip\n", done.stderr


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Runs a shell line among the files and commands that the manual takes for granted."""
    home = tmp_path_factory.mktemp("desk")
    tools = home / "bin"
    tools.mkdir()
    entry_points = dict(
        re.findall(
            r'^(\w+) = "(floodmark\.[\w.:]+)"$', (ROOT / "pyproject.toml").read_text(), re.MULTILINE
        )
    )
    scripts = {
        "srun": 'SLURM_JOB_ID=1 SLURM_NTASKS=1 SLURM_PROCID=0 exec "$@"',
        "mpirun": 'exec "$@"',  # the real launchers are in test_ranks.py
        "torchrun": 'while [ $# -gt 1 ]; do shift; done; exec python "$@"',
        "kubectl": "cat slurm-123.out",
        "python": f'exec {sys.executable} "$@"',
    }
    for name, target in entry_points.items():
        module, function = target.split(":")
        call = f"import sys, {module} as m; sys.argv[0] = '{name}'; sys.exit(m.{function}())"
        scripts[name] = f'exec python -c "{call}" "$@"'
    for name, body in scripts.items():
        write_script(tools, f"#!/bin/sh\n{body}\n", name).chmod(0o755)
    (home / "tools").symlink_to(ROOT / "tools")
    (home / "node_exporter").mkdir()
    write_script(home, "import time\nkept = b'x' * (30 << 20)\ntime.sleep(0.2)\n", "train.py")
    (home / "slurm-123.out").write_text(
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total "
        "capacity of 16.00 GiB of which 1.00 GiB is free.\n"
    )
    block = {
        "address": 0,
        "size": 512,
        "requested_size": 512,
        "state": "active_allocated",
        "frames": [],
    }
    segment = {"device": 0, "address": 0, "total_size": 512, "blocks": [block]}
    (home / "snapshot.pickle").write_bytes(
        pickle.dumps({"segments": [segment], "device_traces": []})
    )
    env = {
        **PACKAGE_ENV,
        "PATH": f"{tools}:{BUILD / 'bin'}:{os.environ['PATH']}",
        "MPLBACKEND": "agg",
    }

    def shell(line):
        line = line.replace("/shared/", "shared/").replace("/var/lib/", "")
        return execute("sh", "-c", line, cwd=home, env=env, input="")

    track = """
        import time, floodmark
        from floodmark.telemetry_sink import TelemetrySinkConfig
        with floodmark.CPUMemoryTracker(telemetry_sink_config=TelemetrySinkConfig("sink")) as t:
            time.sleep(0.3)
        t.export_events("track.json", "json")
    """
    write_script(home, track, "track.py")
    for line in (
        "python track.py",
        "mkdir ranks && cp track.json ranks",
        *(
            f"floodmark run -o {runs} python train.py"
            for runs in ("main-runs", "floodmark-runs", "shared/runs")
        ),
    ):
        assert (done := shell(line)).returncode == 0, done.stderr
    shell.home = home
    return shell


@pytest.mark.parametrize(("page", "line"), list(commands()))
def test_command(desk, page, line):
    if PLACEHOLDER.search(line) or re.search(r"\btop\b|^stormlog|jupyter|(pid|attach) \d", line):
        # A synopsis, or something that needs a terminal or a process: its flags must exist.
        words = line[re.search(rf"floodmark|{'|'.join(COMPATIBLE)}", line).start() :].split(" -- ")[
            0
        ]
        usage = desk(" ".join(words.split()[:2]) + " --help")
        assert usage.returncode == 0, usage.stderr
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", words)) <= set(
            re.findall(r"--?[\w-]+", usage.stdout)
        )
        return
    done = desk(f"{GPUSIM} -- {line}" if line.startswith("gmprof run") else line)
    # There is no GPU whose peak could pass a gate.
    assert done.returncode == (4 if "--max-peak gpu" in line else 0), f"{page}: {done.stderr}"


def test_the_kubernetes_command(desk):
    (words,) = re.findall(r"command: \[(.*)\]", (ROOT / "docs/deploying.md").read_text())
    assert desk(words.replace(", ", " ").replace("/runs", "volume")).returncode == 0
    assert "train.py:2" in desk("floodmark report volume").stdout


PRELUDE = """
import torch
layer = torch.nn.Linear(8, 8).cuda()
batch = torch.zeros(4, 8, device="cuda")
loader = [batch] * 3
def model(batch):
    return layer(batch).sum()
def train(batch):
    model(batch).backward()
"""


def test_python_snippets(desk):
    source = PRELUDE
    for page in PAGES:
        for code in re.findall(
            r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
        ):
            source += f"exec(compile({code!r}, {page.name!r}, 'exec'), dict(globals()))\n"
    assert source.count("exec(") >= 5
    source += (ROOT / "tests" / "gpusim" / "autograd_exit.py").read_text() + "await_autograd()"
    write_script(desk.home, source, "snippets.py")
    done = desk(f"{GPUSIM} -- python snippets.py")
    assert done.returncode == 0, done.stderr


def test_the_demo_names_its_leak(tmp_path):
    script = shutil.copy(ROOT / "examples" / "leak.py", tmp_path)
    summary = execute(FLOODMARK, "run", sys.executable, script, cwd=tmp_path).stderr
    assert re.search(r"^leak +leak.py:18 .*trainer.outputs", summary, re.MULTILINE | re.DOTALL)
