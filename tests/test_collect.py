"""What the collectors see of real jobs, through `floodmark run`."""

import json
import os
from pathlib import Path

import pytest

from support import GIB, GPUSIM, MIB, Recording, record_script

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


def test_shared_memory_is_a_space(tmp_path):
    size = os.statvfs("/dev/shm")
    source = """
        import tempfile, time
        time.sleep(0.5)
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            file.write(bytes(16 << 20))
            time.sleep(1)
    """
    space = record_script(tmp_path, source).space("shm")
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
    job = "sleep 1; sleep 1.5 | gpusim-hold 1 1G"
    recording = Recording(tmp_path, "sh", "-c", job, prefix=[GPUSIM, *machine, "--"])
    (gpu,) = (space for space in recording.report["spaces"] if space["name"].startswith("gpu"))
    assert (gpu["name"], gpu["used_basis"]) == ("gpu1", basis)
    assert gpu["used_peak_bytes"] == GIB + 64 * MIB + strangers
    assert gpu["device_used_peak_bytes"] == 3 * GIB + 64 * MIB
