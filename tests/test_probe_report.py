"""What the probe records, as `floodmark run` reports it."""

import re

import pytest
from ledgers import VERSIONS

from support import FLOODMARK, MIB, Recording, program, python, record_script, report, write_script


@pytest.mark.parametrize("version", VERSIONS)
def test_lines_imports_and_estimates(tmp_path, version):
    write_script(tmp_path, "table = bytearray(20 << 20)", "heavy.py")
    source = """
        import copy, heavy
        kept = copy.copy(bytearray(30 << 20))  # through a library
        objects = [(n, n) for n in range(1_000_000)]  # objects
        bytes(300 << 20)  # temporary
    """
    recording = record_script(tmp_path, source, interpreter=python(version))
    assert recording.held("temporary") == pytest.approx(300 * MIB, abs=2 * MIB)
    assert recording.held("temporary", "at_end") < 2 * MIB
    assert recording.held("through a library", "at_end") == pytest.approx(30 * MIB, abs=2 * MIB)
    entries = {(entry["file"], entry["line"]): entry for entry in recording.space()["at_peak"]}
    assert entries["<imports>", None]["bytes"] >= 20 * MIB
    objects = entries[str(recording.script), recording.line("objects")]
    assert objects["estimated"]
    assert objects["bytes"] == pytest.approx(104_000_000, rel=0.06)


def test_a_native_program_is_named_in_place_of_a_line(tmp_path):
    top = Recording(tmp_path, program("operators")).space()["at_end"][0]
    assert (top["file"], top["line"]) == (str(program("operators")), None)
    assert top["bytes"] == pytest.approx(255 * MIB, abs=2 * MIB)


def test_an_unsupported_python_gets_a_note(tmp_path):
    recording = record_script(tmp_path, "kept = bytes(9 << 20)", interpreter=python("3.9"))
    assert any("3.9" in warning for warning in recording.report["warnings"])


def test_a_nested_run_takes_over_its_own_job(tmp_path):
    inner = FLOODMARK, "run", "-o", tmp_path / "inner", "--", program("allocations"), "family"
    assert Recording(tmp_path, *inner).done.returncode == 0
    (host,) = (space for space in report(tmp_path / "inner")["spaces"] if space["name"] == "host")
    assert host["allocated_peak_bytes"] == pytest.approx(511 * MIB, abs=2 * MIB)


def test_a_brief_job_that_shed_the_probe_says_so_and_has_no_allocated_figure(tmp_path):
    source = """
        import json, subprocess, sys, time

        def used():
            text = subprocess.run(sys.argv[1:], capture_output=True).stdout
            spaces = json.loads(text)["spaces"] if text else []
            return sum(s["used_peak_bytes"] or 0 for s in spaces if s["name"] == "host")

        block, deadline = b"x" * (90 << 20), time.monotonic() + 60
        while used() < len(block) and time.monotonic() < deadline:  # no longer than it must
            time.sleep(0.02)
    """
    job = python("3.12"), write_script(tmp_path, source), FLOODMARK, "report", "--json", "runs"
    recording = Recording(tmp_path, "env", "-i", *job)
    assert any("did not load" in warning for warning in recording.report["warnings"])
    assert recording.space()["allocated_peak_bytes"] != 0


def test_a_spike_stands_on_all_else_that_was_held(tmp_path):
    source = """
        import time
        time.sleep(1)
        beside = b"x" * (50 << 20)
        len(b"x" * (300 << 20))
        del beside
        time.sleep(2)
    """
    (spike,) = record_script(tmp_path, source).findings("spike")
    assert re.search(r"took 300.\d MiB .* on top of (5|6)\d.\d MiB", spike["message"])


def test_a_failure_soon_after_a_caught_refusal_is_not_put_down_to_it_for_certain(tmp_path):
    source = """
        try:
            bytearray(1 << 50)
        except MemoryError:
            block = bytes(100 << 20)  # untouched, so that it takes no time
        raise ValueError
    """
    run = record_script(tmp_path, source, status=1)
    (oom,) = run.findings("oom")
    assert "may have caught" in oom["message"]
    assert "caught" not in oom["evidence"]
    assert "(exit 1), perhaps for want of memory on the host" in " ".join(run.done.stderr.split())
