"""Reads everything under a limit on its address space; the twin streams."""

import resource
from pathlib import Path

from twins import FAULTY, steps

size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (512 << 20), resource.RLIM_INFINITY))
for _ in steps(4, 0.2):
    text = bytes((2048 if FAULTY else 16) << 20)  # fault
