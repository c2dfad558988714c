"""Uses whichever `stormlog` is installed, and prints one figure as JSON."""

import ctypes
import hashlib
import json
import sys
import time

BLOCK = bytes(1 << 20)


def startup(_: float) -> float:
    """Seconds of CPU to import and create a tracker."""
    begun = time.process_time()
    from stormlog import CPUMemoryTracker

    CPUMemoryTracker()
    return time.process_time() - begun


def rate(seconds: float) -> float:
    """Samples a second at a 1 ms interval, while a C call holds the GIL."""
    from stormlog import CPUMemoryTracker

    tracker = CPUMemoryTracker(sampling_interval=0.001, max_events=10**6)
    tracker.start_tracking()
    begun = time.time()
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))
    tracker.stop_tracking()
    taken = tracker.get_events("sample", since=begun)
    return sum(event.timestamp < begun + seconds for event in taken) / seconds


def sample(seconds: float, busy: bool = False) -> float:
    """Seconds of CPU for each sample at 100 Hz, with the sink's writing but not its closing."""
    from stormlog import CPUMemoryTracker
    from stormlog.telemetry_sink import TelemetrySinkConfig

    tracker = CPUMemoryTracker(0.01, telemetry_sink_config=TelemetrySinkConfig("sink"))
    tracker.start_tracking()
    clock = (lambda: time.process_time() - time.thread_time()) if busy else time.process_time
    begun, end = clock(), time.monotonic() + seconds
    while busy and time.monotonic() < end:
        hashlib.sha256(BLOCK)
    time.sleep(max(end - time.monotonic(), 0))
    spent, taken = clock() - begun, len(tracker.get_events("sample"))
    tracker.stop_tracking()
    return spent / taken


def busy_sample(seconds: float) -> float:
    """The same, in the other threads alone, while this one computes without the GIL."""
    return sample(seconds, busy=True)


def phase(count: float) -> float:
    """Seconds of CPU to enter and leave a phase."""
    from stormlog import CPUMemoryTracker

    tracker = CPUMemoryTracker()
    tracker.start_tracking()
    begun = time.process_time()
    for _ in range(int(count)):
        with tracker.phase("step"):
            pass
    spent = time.process_time() - begun
    tracker.stop_tracking()
    return spent / count


def spaced(count: float) -> float:
    """The same, as a median, with work inside and between phases so that none shares a reading."""
    from stormlog import CPUMemoryTracker

    tracker = CPUMemoryTracker()
    tracker.start_tracking()
    costs, clock = [], time.perf_counter
    for _ in range(int(count)):
        sum(range(2000))
        before = clock()
        with tracker.phase("step"):
            entered = clock()
            sum(range(2000))
            leaving = clock()
        costs.append(clock() - leaving + entered - before)
    tracker.stop_tracking()
    return sorted(costs)[len(costs) // 2]


if __name__ == "__main__":
    value = globals()[sys.argv[1]](float(sys.argv[2]))
    frameworks = sorted({"torch", "tensorflow", "jax"} & sys.modules.keys())
    print(json.dumps({"value": value, "frameworks": frameworks}))
