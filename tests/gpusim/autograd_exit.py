"""For jobs that end soon after a backward pass on a card.

PyTorch's autograd thread takes the GIL once more after `backward` has returned. If Python is
shutting down by then, the process aborts.
"""

import contextlib
import time
from pathlib import Path


def await_autograd():
    while True:
        time.sleep(0.02)  # frees the GIL, so a thread that is still asleep is not waiting for it
        threads = (path.read_text() for path in Path("/proc/self/task").glob("*/stat"))
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # another thread ended
            if all(") S " in stat for stat in threads if "(pt_autograd" in stat):
                return
