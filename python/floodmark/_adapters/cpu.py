"""The process's resident set."""

from __future__ import annotations

import os

from floodmark._adapters import Adapter, Reading


def host_sizes() -> tuple[int, int]:
    """This process's resident and virtual sizes."""
    with open("/proc/self/statm", "rb", buffering=0) as file:
        virtual, resident = file.read(256).split()[:2]
    page = os.sysconf("SC_PAGESIZE")
    return int(resident) * page, int(virtual) * page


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
