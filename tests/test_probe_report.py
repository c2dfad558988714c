"""What the probe records, as `floodmark run` reports it."""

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
