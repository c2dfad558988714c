"""A temporary shows in a call's peak, though it is gone by the end. It needs no framework."""

from floodmark import CPUMemoryProfiler, format_bytes


def count_lines():
    return (b"a line\n" * 20_000_000).count(b"\n")


result = CPUMemoryProfiler().profile_function(count_lines)
print("kept", format_bytes(result.memory_diff()))
print("peak", format_bytes(result.peak_rss - result.snapshot_before.rss), "above the start")
