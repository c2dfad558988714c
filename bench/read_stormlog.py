"""`floodmark report` on a long Stormlog export, beside `gpumemprof analyze`."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import (
    FLOODMARK,
    MIB,
    PEERS,
    Command,
    Figure,
    Options,
    Row,
    Usage,
    compare,
    has_peer,
    main,
    measure,
    peer,
    ratio,
)

# What Stormlog's CPU tracker exports for one sample.
EVENT = {
    "schema_version": 3,
    "session_id": "7d2c1a52-5d0e-4c39-9a41-0f6b8e3d9c11",
    "timestamp_ns": "TIME",
    "event_type": "sample",
    "collector": "stormlog.cpu_tracker",
    "sampling_interval_ms": 100,
    "pid": 12345,
    "host": "node-1",
    "job_id": None,
    "rank": 0,
    "local_rank": 0,
    "world_size": 1,
    "device_id": -1,
    "allocator_allocated_bytes": "SIZE",
    "allocator_reserved_bytes": "SIZE",
    "allocator_active_bytes": None,
    "allocator_inactive_bytes": None,
    "allocator_change_bytes": 0,
    "device_used_bytes": "SIZE",
    "device_free_bytes": None,
    "device_total_bytes": None,
    "context": "Collected CPU telemetry sample.",
    "metadata": {},
}


def write_export(path: Path, count: int) -> Path:
    item = json.dumps([EVENT], indent=2)[1:-2]
    template = item.replace('"TIME"', "%(time)d").replace('"SIZE"', "%(size)d")
    with path.open("w") as file:
        for n in range(count):
            values = {"time": 1_800_000_000 * 10**9 + n * 10**8, "size": (500 + n * 7 % 300) * MIB}
            file.write(("," if n else "[") + template % values)
        file.write("\n]\n")
    return path


def mib(usage: Usage) -> float:
    return usage.peak / MIB if usage.peak else float("nan")


def rows(options: Options) -> Iterator[Row]:
    count = options.pick(1_000_000, quick=200_000)
    work = f"Report on {count:,} Stormlog events"
    with tempfile.TemporaryDirectory(prefix="fm-bench-") as directory:
        short = write_export(Path(directory, "short.json"), count // 10)
        long = write_export(Path(directory, "long.json"), count)
        report = Command([FLOODMARK, "report", long])
        pairs = compare(Command([FLOODMARK, "report", short]), report, 9, together=False)
        cpu = Figure.of(whole.cpu for _, whole in pairs)
        memory = mib(measure(report, memory=True))
        yield Row(f"{work}: CPU", cpu, "s")
        yield Row(f"{work}: memory", Figure.of([memory]), "MiB")
        yield Row(f"{work}: CPU, over that for a tenth", ratio(pairs), "x", at_most=12)
        if not has_peer("stormlog"):
            return
        theirs = measure(peer(PEERS / "bin" / "gpumemprof", "analyze", long), memory=True)
        for what, ours, its, unit, bar in [
            ("CPU", cpu.value, theirs.cpu, "s", 20),
            ("memory", memory, mib(theirs), "MiB", 10),
        ]:
            name = f"{work}: times less {what} than gpumemprof analyze"
            yield Row(
                name, Figure.of([its / ours]), "x", at_least=bar, note=f"its {its:,.1f} {unit}"
            )


if __name__ == "__main__":
    main(rows)
