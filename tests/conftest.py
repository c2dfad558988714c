import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import GIB

# A suite that is started in the background inherits these as ignored, and so would every job.
for number in (
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGHUP,
    signal.SIGTSTP,
    signal.SIGTTIN,
    signal.SIGTTOU,
):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(
            number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        )


@pytest.fixture
def cgroup(tmp_path):
    """A fixture tree in place of /sys, where the job's memory cgroup has a limit and no kills.

    `env` points Floodmark at it, and `events` is the file with the OOM counter.
    """
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    mounts = [m for m in mounts if m[4].startswith("/sys/")]
    version1 = [m for m in mounts if m[-3] == "cgroup" and "memory" in m[-1].split(",")]
    version2 = [m for m in mounts if m[-3] == "cgroup2"]
    if not version1 + version2:
        pytest.skip("no cgroup file system is mounted under /sys")
    root, point = (version1 + version2)[0][3:5]
    groups = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    path = next(g[2] for g in groups if ("memory" if version1 else "") in g[1].split(","))
    folder = tmp_path / point.lstrip("/") / path.removeprefix(root).lstrip("/")
    folder.mkdir(parents=True)
    (folder / ("memory.limit_in_bytes" if version1 else "memory.max")).write_text(f"{GIB}\n")
    events = folder / ("memory.oom_control" if version1 else "memory.events")
    events.write_text("oom_kill 0\n")
    env = {"FLOODMARK_SYS_ROOT": str(tmp_path / "sys")}
    return SimpleNamespace(env=env, folder=folder, events=events, limit=GIB)
