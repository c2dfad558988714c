"""Fills a GPU, and prints the lines that held it. Without one, run it under tools/gpusim."""

import json
from pathlib import Path

import torch

import floodmark

tracker = floodmark.MemoryTracker("cuda", enable_oom_flight_recorder=True)
tracker.add_alert_callback(lambda alert: print(alert.context))
outputs = []
try:
    with tracker, tracker.capture_oom("training"):
        while True:
            outputs.append(torch.empty(tracker.total_memory // 8, dtype=torch.uint8, device="cuda"))
except torch.cuda.OutOfMemoryError:
    outputs.clear()

held = json.loads(Path(tracker.last_oom_dump_path, "lines_at_oom.json").read_text())
for line in held["lines"]:
    print(f"{floodmark.format_bytes(line['bytes'])}  {line['file']}:{line['line']}")
