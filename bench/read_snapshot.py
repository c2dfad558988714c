"""`floodmark report` on a large PyTorch snapshot, beside `pickle.load` alone."""

import multiprocessing
import pickle
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import FLOODMARK, JOB_PYTHON, Command, Options, Row, compare, main, ratio

# Each side reports its own high-water mark, which is exact however briefly it runs.
WITH_PEAK = """
import os, sys
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
_, status, usage = os.wait4(pid, 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""
LOAD = "import os, pickle, sys; kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)"
BYTES_PER_STEP = 1_000_000


def write_snapshot(path: Path, size: int) -> None:
    """Training steps as PyTorch records them: each event has a list of about 55 shared frames."""
    rng = random.Random(1)
    native = [{"name": f"at::op{i}()", "filename": "??", "line": 0} for i in range(1500)]
    files = [f"/env/site-packages/torch/m{i}.py" for i in range(40)] + ["/job/model.py"] * 10
    python = [{"name": "forward", "filename": rng.choice(files), "line": i} for i in range(1, 600)]
    tensors = [
        ((1 << 46) + (i << 25), rng.randrange(1, 1 << 16) * 512, stack)
        for i in range(1000)
        for stack in [rng.sample(native, 40) + rng.sample(python, 15)]
    ]
    trace: list[dict[str, Any]] = []
    for _ in range(size // BYTES_PER_STEP):
        events = [("alloc", tensor) for tensor in tensors]
        for tensor in reversed(tensors):
            events += [("free_requested", tensor), ("free_completed", tensor)]
        for action, (address, requested, stack) in events:
            time = 1_760_000_000_000_000 + 40 * len(trace)
            event = {"action": action, "addr": address, "size": requested, "stream": 0}
            trace.append({**event, "time_us": time, "compile_context": "N/A", "frames": [*stack]})
    idle = {"address": 1 << 46, "size": 1 << 35, "requested_size": 0, "state": "inactive"}
    segment = {"device": 0, "address": 1 << 46, "total_size": 1 << 35, "blocks": [idle]}
    with path.open("wb") as file:
        pickle.dump({"segments": [segment], "device_traces": [trace]}, file)


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="fm-bench-") as directory:
        path = Path(directory) / "snapshot.pickle"
        # In a process of its own, which gives back the 4 GiB that the full size takes.
        size = options.pick(1_100_000_000, quick=110_000_000)
        writer = multiprocessing.Process(target=write_snapshot, args=(path, size))
        writer.start()
        writer.join()
        work = f"Snapshot of {path.stat().st_size / 1e6:,.0f} MB"
        load = Command([JOB_PYTHON, "-c", LOAD, path])
        report = Command([FLOODMARK, "report", path])
        sides = (side.under(JOB_PYTHON, "-IS", "-c", WITH_PEAK) for side in (load, report))
        runs = compare(*sides, 3, together=False)
    yield Row(f"{work}: CPU time over pickle.load", ratio(runs), "x", at_most=1 / 3)
    memory = ratio(runs, lambda usage: usage.result)
    yield Row(f"{work}: memory over pickle.load", memory, "x", at_most=0.5)


if __name__ == "__main__":
    main(rows)
