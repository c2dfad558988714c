"""Made-up PyTorch snapshots whose right answers are known, from a small caching allocator."""

import random
from collections import Counter

SEGMENT = 20 << 20


def frames(line):
    return [
        {"name": "at::empty", "filename": "??", "line": 0},
        {"name": "empty", "filename": "/env/site-packages/torch/functional.py", "line": 7},
        {"name": "step", "filename": "/job/tr\u00e4in\u4e2d.py", "line": line},
    ]


def segment(address, size, blocks, **more):
    """`blocks` are (size, line), with a line of None for a free one."""
    entries, at = [], address
    for extent, line in blocks:
        state = "inactive" if line is None else "active_allocated"
        block = {"address": at, "size": extent, "requested_size": extent, "state": state}
        entries.append({**block, "frames": frames(line) if line else []})
        at += extent
    return {"device": 0, "address": address, "total_size": size, "blocks": entries, **more}


def random_snapshot(seed, events=300, kept=None):
    """Returns a snapshot with the last `kept` events, and the bytes by line after each event.

    Every block has a segment to itself, and addresses are reused.
    """
    rng = random.Random(seed)
    stacks = {line: frames(line) for line in range(1, 6)}
    live, trace, states = {}, [], [Counter()]

    def record(action, address, size, line):
        time = 1_760_000_000_000_000 + len(trace) * 1000
        event = {"action": action, "addr": address, "size": size, "time_us": time}
        trace.append({**event, "stream": 0, "frames": stacks[line], "newer": (1.5, -1, None)})
        states.append(sum((Counter({at: held}) for held, at in live.values()), Counter()))

    while len(trace) < events:
        address = (1 << 46) + rng.randrange(12) * SEGMENT
        if address in live:
            record("free_requested", address, live[address][0], 5)
            record("free_completed", address, live.pop(address)[0], 5)
            record("segment_free", address, SEGMENT, 5)
        else:
            size, line = rng.randrange(1, SEGMENT), rng.randrange(1, 5)
            record("segment_alloc", address, SEGMENT, line)
            live[address] = size, line
            record("alloc", address, size, line)
    segments = [
        segment(address, SEGMENT, [(size, line), (SEGMENT - size, None)])
        for address, (size, line) in live.items()
    ]
    first = len(trace) - (kept or len(trace))
    return {"segments": segments, "device_traces": [trace[first:]]}, states[first:]
