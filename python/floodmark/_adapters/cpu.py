"""The process's resident set."""

from __future__ import annotations

from floodmark._adapters import Adapter, Reading
from floodmark._native import host_sizes as host_sizes


class CPUAdapter(Adapter):
    backend = "cpu"
    collector = "stormlog.cpu_tracker"
    sampling_source = "process_rss"
    device = "cpu"
    device_id = -1
    on_host = True

    def read(self) -> Reading:
        resident, _ = host_sizes()
        return Reading(allocated=resident, reserved=resident, used=resident)
