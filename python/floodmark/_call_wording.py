"""The words for MemoryAnalyzer's patterns and insights."""

from __future__ import annotations

from string import Formatter
from typing import Any

from floodmark.utils import format_bytes

# A description and advice.
PATTERNS = {
    "memory_leak": (
        "{names} kept {total_memory_growth:bytes} over {call_count} calls.",
        "Keep numbers (.item()) or detached copies, not tensors. "
        "`floodmark run` names the line and what holds it.",
    ),
    "fragmentation": (
        "After a call, {average_fragmentation:.0%} of the allocator's pool is unused on average, "
        "and no call filled it.",
        "Keep tensor shapes alike from call to call, or try the allocator's expandable segments.",
    ),
    "inefficient_allocation": (
        "{names} kept {average_efficiency:.0%} of the memory needed while running.",
        "Shrink the temporaries: work in place, or in chunks.",
    ),
    "memory_spikes": (
        "{names} allocated up to {max_allocation:bytes} in a call, where "
        "{median_allocation:bytes} is usual.",
        "Look at the inputs of the largest calls, and cap their size.",
    ),
    "repeated_allocations": (
        "{names} allocated {total_memory_from_repeated:bytes} in many small calls.",
        "Allocate one buffer beforehand, and reuse it.",
    ),
}

# A category, a description and advice.
INSIGHTS = {
    "Slow Function Detection": (
        "execution_time",
        "{slowest_function} is the slowest function, at {slowest_time:.3g} s a call.",
        "Time its parts before changing anything else.",
    ),
    "Inconsistent Execution Times": (
        "execution_time",
        "The time of {highest_variance[0]} varies by {highest_variance[1]:.0%} of its mean.",
        "Leave warm-up calls out, then look for changing shapes or waits for data.",
    ),
    "Memory-Intensive Functions": (
        "memory_efficiency",
        "{memory_intensive_functions[0]} allocates fastest, at over {threshold_ratio:bytes}/s.",
        "Use a smaller batch or data type there.",
    ),
    "Time-Memory Correlation": (
        "correlation",
        "A call's time and its allocation have a {interpretation} correlation "
        "({correlation_coefficient:.2f}).",
        "Compare the inputs of the quickest and the slowest calls.",
    ),
    "Memory Growth Trend": (
        "temporal",
        "Allocated memory grows by {growth_rate:bytes}/s from call to call.",
        "Look for a list or a cache that keeps each call's result.",
    ),
}

GRADES = (
    (90, "A", "Little or nothing to change"),
    (80, "B", "Worth a look"),
    (70, "C", "Several things to change"),
    (60, "D", "Much to change"),
    (0, "F", "Serious memory problems"),
)


class _Words(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if value is None:
            return "unknown"
        return format_bytes(round(value)) if format_spec == "bytes" else format(value, format_spec)


describe = _Words().format
