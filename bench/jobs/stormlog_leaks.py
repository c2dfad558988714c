"""Stormlog's side of verdicts.py.

stormlog_leaks.py track SCRIPT [ARGUMENT]   prints what its tracker saw of a job, in MiB
stormlog_leaks.py judge FILE                prints its two leak detectors' answers for series
"""

import ast
import contextlib
import json
import runpy
import sys
import types
from pathlib import Path


def track(script: Path) -> list[float]:
    from stormlog import CPUMemoryTracker, MemoryTracker

    sys.path.insert(0, str(script.parent))
    # A user starts the tracker below the imports, so they are no part of its series.
    imports: list[ast.stmt] = [
        node for node in ast.parse(script.read_text()).body if isinstance(node, ast.Import)
    ]
    exec(compile(ast.Module(imports, []), script, "exec"), {})
    kind = MemoryTracker if script.name.startswith("gpu") else CPUMemoryTracker
    tracker = kind(sampling_interval=0.05)
    tracker.start_tracking()
    with contextlib.suppress(RuntimeError):  # out of memory
        _kept = runpy.run_path(str(script), run_name="__main__")
    timeline = tracker.get_memory_timeline(interval=0.05)
    tracker.stop_tracking()
    return [value / 2**20 for value in timeline["allocated"] if value is not None]


def judge(all_series: list[list[float]]) -> dict[str, list[bool]]:
    from stormlog.jax.analyzer import MemoryAnalyzer as Jax
    from stormlog.tensorflow.analyzer import MemoryAnalyzer as TensorFlow

    results = [
        types.SimpleNamespace(memory_usage=series, timestamps=list(range(len(series))))
        for series in all_series
    ]
    return {
        name: [
            any(
                found["type"] != "memory_spikes" for found in analyzer().detect_memory_leaks(result)
            )
            for result in results
        ]
        for name, analyzer in (("JAX", Jax), ("TensorFlow", TensorFlow))
    }


if __name__ == "__main__":
    path = Path(sys.argv[2])
    print(
        json.dumps(track(path) if sys.argv[1] == "track" else judge(json.loads(path.read_text())))
    )
