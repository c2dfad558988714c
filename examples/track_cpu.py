"""Tracks this process with no framework, and prints each phase's memory."""

import floodmark

with floodmark.CPUMemoryTracker(sampling_interval=0.01) as tracker:
    with tracker.phase("load", metadata={"shard": 3}):
        data = b"x" * (64 << 20)
    with tracker.phase("transform"):
        size = len(data + data)  # a temporary, gone before the next sample

for event in tracker.get_events("phase_exit"):
    print(f"{event.context}: {floodmark.format_bytes(event.memory_allocated)}")
print("peak:", floodmark.format_bytes(tracker.get_statistics()["peak_memory"]))
tracker.export_events("events.json", "json")
