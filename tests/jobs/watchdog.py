"""Killed from outside while it holds a table."""

import os
import signal

from twins import FAULTY, steps

table = b"t" * (100 << 20)  # fault
for _ in steps(10, 1):
    pass
if FAULTY:
    os.kill(os.getpid(), signal.SIGKILL)
