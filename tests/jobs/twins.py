"""Each job has a fault, and with the argument `healthy` is its own healthy twin."""

import sys
import time

FAULTY = "healthy" not in sys.argv


def steps(count, seconds=3.0):
    """Counts steps that last `seconds` in all, as if each waited for a GPU or a disk."""
    for step in range(count):
        yield step
        time.sleep(seconds / count)


def lasting_steps(count, seconds=3.0, sleep=time.sleep):
    """Like `steps`, but a stall of the machine adds steps that last twice as long as it did.

    A stall is a plateau in the recording, and one that fills the end of a short job hides a leak.
    """
    pause, step, most = seconds / count, 0, 4 * count
    while step < min(count, most):
        began = time.monotonic()
        yield step
        sleep(pause)
        late = time.monotonic() - began - pause
        if late > 0.4:
            count += round(2 * late / pause)
        step += 1
