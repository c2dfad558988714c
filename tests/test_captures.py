"""A capture of each format version, which every release must open whole.

Each is of one job: it takes 1 GiB on a simulated GPU, keeps 2 MiB in each of 60 phases on line 7,
and asks for 1 PiB on line 9.
"""

import gzip
import re

import pytest

from support import GIB, MIB, ROOT, floodmark, report

CURRENT = int(
    re.search(r"FM_CAPTURE_VERSION (\d+)", (ROOT / "src/formats/blocks.h").read_text())[1]
)


@pytest.mark.parametrize("version", range(1, CURRENT + 1))
def test_it_opens_whole(version):
    result = report(ROOT / "tests" / "captures" / f"version-{version}")
    (session,) = result["sessions"]
    assert (session["status"], session["exit_code"], session["host"]) == ("completed", 1, "node0")
    spaces = {space["name"]: space for space in result["spaces"]}
    assert spaces["gpu0"]["used_peak_bytes"] == GIB + 64 * MIB
    for moment in ("at_peak", "at_oom", "at_end"):
        top = spaces["host"][moment][0]
        assert (top["line"], top["bytes"] // MIB) == (7, 120)
        assert top["source"] == "outputs.append(bytes([step]) * (2 << 20))"
    assert [(phase["path"], phase["count"]) for phase in result["phases"]] == [("step", 60)]
    oom, leak = (next(f for f in result["findings"] if f["kind"] == k) for k in ("oom", "leak"))
    assert (oom["line"], oom["bytes"] >> 50, oom["rank"]) == (9, 1, 0)
    assert (leak["line"], leak["holder"], leak["phase"]) == (7, "outputs", "step")


LATER = bytes.fromhex("89464c4f4f440d0ae70300001497ab4e")  # the header of version 999


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("folder", [False, True])
def test_a_later_version_is_refused_and_not_called_empty(tmp_path, pack, folder):
    segment = min((ROOT / "tests" / "captures").rglob("*.fmk"))
    path = tmp_path / segment.name
    path.write_bytes(pack(LATER + segment.read_bytes()[len(LATER) :]))
    done = floodmark("report", tmp_path if folder else path)
    assert (done.returncode, done.stdout) == (5, "")
    assert f"{path} has capture format 999" in done.stderr


def test_a_run_whose_capture_cannot_be_read_keeps_its_status(tmp_path):
    (tmp_path / "header").write_bytes(LATER)
    job = """
        segment="$FLOODMARK_SESSION/00000001.fmk"
        until [ -s "$segment" ]; do sleep 0.01; done
        cat header 1<> "$segment"
        exit 3
    """
    done = floodmark("run", "sh", "-c", job, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, line.startswith("floodmark: no summary: ")) == (3, True)
