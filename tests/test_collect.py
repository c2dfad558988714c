"""What the collectors see of real jobs, through `floodmark run`."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import (
    FLOODMARK,
    GIB,
    GPUSIM,
    MIB,
    Recording,
    floodmark,
    record_script,
    report,
    wait_for,
    write_script,
)

LOADER = """
import json, multiprocessing, os, time
import torch

class Data(torch.utils.data.Dataset):
    rows = torch.ones(64, 1 << 20)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index, :1024]

def total(*keys):
    pids = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
    lines = (line.split() for pid in pids for line in open(f"/proc/{pid}/smaps_rollup"))
    return sum(int(words[1]) << 10 for words in lines if words[0] in keys)

loader = torch.utils.data.DataLoader(
    Data(), num_workers=4, multiprocessing_context="fork", persistent_workers=True
)
for _ in loader:
    pass
time.sleep(1)
own = dict(line.split()[:2] for line in open("/proc/self/status") if line.startswith("Rss"))
libraries = int(own["RssFile:"]) << 10
print(json.dumps({"rss": total("Rss:"), "once": total("Pss_Anon:", "Pss_Shmem:") + libraries}))
"""


def test_forked_loader_workers_are_not_summed(tmp_path):
    recording = record_script(tmp_path, LOADER)
    sizes = json.loads(recording.done.stdout)
    assert sizes["rss"] > 2.5 * sizes["once"]
    assert recording.space()["used_peak_bytes"] == pytest.approx(sizes["once"], rel=0.2)


def test_a_spike_between_ticks_reaches_the_peak(tmp_path):
    source = """
        import time
        len(b"x" * (200 << 20))
        time.sleep(1.5)
    """
    recording = record_script(tmp_path, source, flags=["--no-probe", "-i", "1"])
    assert 200 * MIB < recording.space()["used_peak_bytes"] < 260 * MIB


def test_the_limit_is_the_cgroups(tmp_path):
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    points = [m[4] for m in mounts if m[-3].startswith("cgroup") and m[4].startswith("/sys/")]
    if not points:
        pytest.skip("no cgroup file system is mounted under /sys")
    for point in points:
        directory = tmp_path / point.lstrip("/")
        directory.mkdir(parents=True, exist_ok=True)
        for name in ("memory.max", "memory.limit_in_bytes"):
            (directory / name).write_text(f"{300 * MIB}\n")
    recording = Recording(tmp_path, "sleep", "0.1", env={"FLOODMARK_SYS_ROOT": f"{tmp_path}/sys"})
    assert recording.space()["limit_bytes"] == 300 * MIB


@contextlib.contextmanager
def recorded(runs, *command, prefix=()):
    """A job that has had its first reading. Its stdin is closed at the end of the block."""
    run = [*prefix, FLOODMARK, "run", "-o", runs, "--", *command]
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
        wait_for(lambda: floodmark("report", runs).returncode == 0 and report(runs)["spaces"])
        yield job
        job.communicate()
    assert job.returncode == 0


def wait_for_flushes(runs, count):
    """Unlike a sleep, this is not used up while the recorder is held back."""
    ends = set()
    wait_for(lambda: ends.add(report(runs)["sessions"][0]["duration_seconds"]) or len(ends) > count)


def test_shared_memory_is_a_space(tmp_path):
    size = os.statvfs("/dev/shm")
    source = """
        import sys, tempfile
        input()
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            file.write(bytes(16 << 20))
            print(flush=True)
            sys.stdin.read()
    """
    runs = tmp_path / "runs"
    with recorded(runs, sys.executable, write_script(tmp_path, source)) as job:
        job.stdin.write(b"\n")
        job.stdout.readline()
        wait_for_flushes(runs, 5)
    (space,) = (space for space in report(runs)["spaces"] if space["name"] == "shm")
    assert space["limit_bytes"] == size.f_blocks * size.f_frsize
    assert space["used_peak_bytes"] >= 16 * MIB


@pytest.mark.parametrize(
    ("flags", "basis", "strangers"),
    [
        ("--pids translated", "exact", 0),
        ("--pids host", "inferred", 0),
        ("--pids zero", "whole_device", 2 * GIB),
        ("--wsl --lists none", "whole_device", 2 * GIB),
    ],
)
def test_only_the_jobs_card_is_reported_with_its_basis(tmp_path, flags, basis, strangers):
    machine = f"--gpus 3 --foreign 0:3G --foreign 1:2G {flags}".split()
    runs, command = tmp_path / "runs", ("sh", "-c", "read go; gpusim-hold 1 1G; exit")
    with recorded(runs, *command, prefix=[GPUSIM, *machine, "--"]) as job:
        wait_for_flushes(runs, 4)  # in which the strangers are seen to be there without the job
        job.stdin.write(b"\n")
        job.stdout.readline()
        wait_for_flushes(runs, 6)
    (gpu,) = (space for space in report(runs)["spaces"] if space["name"].startswith("gpu"))
    assert (gpu["name"], gpu["used_basis"]) == ("gpu1", basis)
    assert gpu["used_peak_bytes"] == GIB + 64 * MIB + strangers
    assert gpu["device_used_peak_bytes"] == 3 * GIB + 64 * MIB
