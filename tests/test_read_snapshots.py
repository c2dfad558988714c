"""PyTorch's memory snapshots and JAX's memory profiles."""

import gzip
import importlib.util
import json
import os
import pickle
import pickletools
import random
import sys
from pathlib import Path

import pytest
from snapshots import SEGMENT, frames, random_snapshot, segment

from support import GPUSIM, MIB, ROOT, SHARED, execute, floodmark, line_of, report, write_script

FIXTURES = ROOT / "tests" / "fixtures"


def read(tmp_path, snapshot, protocol=4):
    path = tmp_path / "snapshot"
    path.write_bytes(pickle.dumps(snapshot, protocol))
    return report(path)


def refusal(tmp_path, content):
    path = tmp_path / "bad"
    path.write_bytes(content)
    done = floodmark("report", path)
    assert (done.returncode, done.stdout) == (5, "")
    assert str(path) in done.stderr
    return done.stderr


def by_line(lines):
    return {entry["line"]: entry["bytes"] for entry in lines}


def finding(result, kind):
    (found,) = (each for each in result["findings"] if each["kind"] == kind)
    return found


@pytest.mark.parametrize("seed", range(12))
def test_any_trace_in_any_protocol_gives_the_lines_at_its_peak(tmp_path, seed):
    snapshot, states = random_snapshot(seed, events=2500 if seed == 4 else 300)
    result = read(tmp_path, snapshot, protocol=seed % 6)
    (space,) = result["spaces"]
    peak = max(states, key=lambda state: state.total())
    assert space["allocated_peak_bytes"] == peak.total()
    assert by_line(space["at_peak"]) == peak
    assert by_line(space["at_end"]) == states[-1]
    assert space["at_peak"][0]["file"] == "/job/tr\u00e4in\u4e2d.py"
    assert result["warnings"] == []


@pytest.mark.parametrize("seed", range(8))
def test_a_wrapped_ring_is_worked_back_from_the_end(tmp_path, seed):
    snapshot, states = random_snapshot(seed, kept=20 + seed)
    (space,) = read(tmp_path, snapshot)["spaces"]
    peak = max(states, key=lambda state: state.total())
    assert space["allocated_peak_bytes"] == peak.total()
    assert sum(by_line(space["at_peak"]).values()) == peak.total()
    # A block that is older than the ring has no line, and never takes that of its free.
    assert all(size <= peak[line] for line, size in by_line(space["at_peak"]).items() if line)
    assert space["reserved_peak_bytes"] % SEGMENT == 0


def test_a_history_that_lacks_its_start_says_so(tmp_path):
    for kept in None, 20:
        read(tmp_path, random_snapshot(1, kept=kept)[0])
        text = floodmark("report", tmp_path / "snapshot").stdout
        assert ("an earlier peak would not show" in text) == bool(kept)


@pytest.mark.parametrize(("asked", "words"), [(5000, "That alone is more"), (1850, "did not fit")])
def test_a_request_that_no_freeing_could_meet(tmp_path, asked, words):
    refused = {"action": "oom", "size": asked * MIB, "device_free": 1800 * MIB, "frames": frames(5)}
    held = segment(1 << 30, 100 * MIB, [(100 * MIB, 4)])
    result = read(tmp_path, {"segments": [held], "device_traces": [[refused]]})
    assert words in finding(result, "oom")["message"]


def test_gzip_a_pipe_and_an_optimised_pickle_read_alike(tmp_path):
    snapshot, _ = random_snapshot(1)
    plain = read(tmp_path, snapshot)["spaces"][0]["at_peak"]
    path = tmp_path / "packed"
    path.write_bytes(gzip.compress(pickletools.optimize(pickle.dumps(snapshot, 2))))
    with path.open("rb") as stream:
        piped = json.loads(floodmark("report", "--json", "-", stdin=stream).stdout)
    assert piped["spaces"][0]["at_peak"] == plain


def test_a_trace_without_times_claims_none(tmp_path):
    snapshot, _ = random_snapshot(2)
    for event in snapshot["device_traces"][0]:
        del event["time_us"]
    assert read(tmp_path, snapshot)["sessions"][0]["duration_seconds"] is None
    assert "with no times" in floodmark("report", tmp_path / "snapshot").stdout


def test_the_oldest_layout(tmp_path):
    history = [{"addr": 4096, "real_size": 1000, "frames": frames(3)}]
    blocks = [{"size": 1024, "state": "active_allocated", "history": history}]
    old = [{"device": 2, "address": 4096, "total_size": 2 * MIB, "blocks": blocks}]
    (space,) = read(tmp_path, old)["spaces"]
    assert (space["name"], by_line(space["at_end"])) == ("gpu2", {3: 1000})


def test_stranded_memory_names_its_pin_and_leaves_private_pools_apart(tmp_path):
    pinned = [segment(i << 30, 200 * MIB, [(MIB, 9), (199 * MIB, None)]) for i in range(1, 4)]
    idle = segment(5 << 30, 300 * MIB, [(300 * MIB, None)])
    graph = segment(6 << 30, 500 * MIB, [(MIB, 4), (499 * MIB, None)], segment_pool_id=(0, 1))
    found = finding(read(tmp_path, {"segments": [*pinned, idle, graph]}), "fragmentation")
    assert (found["bytes"], found["line"]) == (597 * MIB, 9)


def test_a_pickle_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for protocol in range(6):
        said = refusal(tmp_path, pickle.dumps({"segments": [Trap()]}, protocol))
        assert "names a Python class or function" in said
    assert not (tmp_path / "ran").exists()


def test_other_and_broken_pickles_are_refused_with_the_cause(tmp_path):
    whole = pickle.dumps(random_snapshot(3)[0])
    cycle = []
    cycle.append(cycle)
    assert "not a PyTorch memory snapshot" in refusal(tmp_path, pickle.dumps({"loss": [1, 2, 3]}))
    assert "cut short" in refusal(tmp_path, whole[: len(whole) // 2])
    assert "contains itself" in refusal(tmp_path, pickle.dumps(cycle))
    assert "limit of 100" in refusal(tmp_path, b"\x80\x04" + b"(" * 101)
    assert "limit of 16 MiB" in refusal(tmp_path, b"\x80\x04X\xff\xff\xff\x7f")
    assert "limit of 4 million" in refusal(tmp_path, gzip.compress(b"\x80\x04" + b"N" * 5_000_000))


@pytest.mark.parametrize("name", ["snapshot/oom.pickle", "pprof/cpu.prof"])
def test_damage_anywhere_gives_a_report_or_a_message(tmp_path, name):
    rng = random.Random(name)
    for _ in range(60):
        content = bytearray((FIXTURES / name).read_bytes())
        for _ in range(rng.randrange(1, 4)):
            content[rng.randrange(len(content))] = rng.randrange(256)
        (tmp_path / "damaged").write_bytes(content)
        done = floodmark("report", tmp_path / "damaged")
        assert (done.returncode, bool(done.stderr)) in [(0, False), (5, True)]


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_pytorchs_own_snapshots(tmp_path):
    source = """
        import torch
        MIB = 1 << 20
        torch.cuda.memory._record_memory_history(stacks="python")
        pins = []
        for _ in range(9):
            large = torch.empty(100 * MIB, dtype=torch.uint8, device="cuda")
            del large
            pins.append(torch.empty(11 * MIB, dtype=torch.uint8, device="cuda"))  # pin
            pins.append(torch.empty(88 * MIB, dtype=torch.uint8, device="cuda"))  # filler
        del pins[1::2]
        try:
            torch.empty(300 * MIB, dtype=torch.uint8, device="cuda")  # refused
        except torch.OutOfMemoryError as error:
            open("message", "w").write(str(error))
        stats = torch.cuda.memory_stats()
        print(*(stats[f"{name}_bytes.all.peak"] for name in ("requested", "reserved")))
        print(stats["inactive_split_bytes.all.current"])
        pins.clear()
        torch.cuda.empty_cache()
        torch.cuda.memory._dump_snapshot("snapshot")
    """
    script = write_script(tmp_path, source)
    done = execute(GPUSIM, "--memory", "1GiB", "--", sys.executable, script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    requested, reserved, stranded = map(int, done.stdout.split())
    result = report(tmp_path / "snapshot")
    (space,) = result["spaces"]
    assert (space["allocated_peak_bytes"], space["reserved_peak_bytes"]) == (requested, reserved)
    assert by_line(space["at_peak"])[line_of(script, "filler")] == 8 * 88 * MIB
    assert by_line(space["at_oom"]) == {line_of(script, "pin"): 99 * MIB}
    assert space["at_end"] == []
    oom, pinned = finding(result, "oom"), finding(result, "fragmentation")
    assert (oom["bytes"], oom["line"]) == (300 * MIB, line_of(script, "refused"))
    assert (pinned["bytes"], pinned["line"]) == (stranded, line_of(script, "pin"))

    pasted = report(tmp_path / "message")
    assert finding(pasted, "oom")["bytes"] == 300 * MIB
    assert finding(pasted, "fragmentation")["bytes"] == stranded


def test_a_jax_profile():
    """The fixture is JAX's own, of 1 MiB from line 2 and 4 MiB from line 3 on its CPU device."""
    (space,) = report(FIXTURES / "pprof" / "cpu.prof")["spaces"]
    held = by_line(space["at_peak"])
    assert (space["name"], held[2], held[3]) == ("host", MIB, 4 * MIB)
    assert space["allocated_peak_bytes"] == sum(held.values())


def test_a_profile_that_is_cut_short_or_too_large(tmp_path):
    whole = (FIXTURES / "pprof" / "cpu.prof").read_bytes()
    assert "cut short" in refusal(tmp_path, whole[:-3])
    assert "limit of 64.0 MiB" in refusal(tmp_path, gzip.compress(whole + bytes(65 * MIB), 1))


def samples(folder):
    path = SHARED / "samples" / folder / "expected.json"
    if not path.exists():
        pytest.skip(f"{path.parent} is absent")
    for name, expected in json.loads(path.read_text()).items():
        yield report(path.parent / name), expected


def place(entry):
    return f"{Path(entry['file']).name}:{entry['line']}"


def test_real_snapshots():
    for result, expected in samples("torch-snapshots"):
        spaces = {space["name"].removeprefix("gpu"): space for space in result["spaces"]}
        assert spaces.keys() == expected["devices"].keys()
        for index, device in expected["devices"].items():
            space = spaces[index]
            assert space["allocated_peak_bytes"] == device["requested_at_peak"]
            assert space["reserved_peak_bytes"] == device["reserved_peak"]
            assert sum(e["bytes"] for e in space["at_end"]) == device["requested_at_end"]
            held = {place(entry): entry["bytes"] for entry in space["at_peak"]}
            assert all(held[at] == size for at, size in device["top_at_peak"] if ":" in at)
            for oom in device["ooms"]:
                found = finding(result, "oom")
                assert (found["bytes"], place(found)) == (oom["size"], oom["line"])
                assert sum(e["bytes"] for e in space["at_oom"]) == oom["requested"]
                assert "not fragmented" in found["message"]


def test_real_jax_profiles():
    for result, expected in samples("pprof"):
        peaks = [space["allocated_peak_bytes"] for space in result["spaces"]]
        assert sorted(peaks) == sorted(expected["buffer_bytes_by_device"].values())
        lines = [entry for space in result["spaces"] for entry in space["at_peak"]]
        for at, size in expected["top_lines"]:
            assert sum(entry["bytes"] for entry in lines if place(entry) == at) == size
