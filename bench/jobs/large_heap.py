"""Leaks beside a heap of many objects, and prints the longest that another thread held it up."""

import json
import sys
import time


class Record:
    def __init__(self, number: int) -> None:
        self.number, self.parts = number, [float(number), str(number)]


def main(objects: int, seconds: float) -> None:
    shelves = {str(n): [Record(i) for i in range(objects // 500)] for n in range(100)}
    time.sleep(2.5)  # a lull, after which censuses come quickly again
    kept, longest, start = [], 0.0, time.monotonic()
    others = time.process_time() - time.thread_time()
    while time.monotonic() - start < seconds:
        if len(kept) < 50 * (time.monotonic() - start):
            kept.append(bytes(1 << 20))
        before, others = others, time.process_time() - time.thread_time()
        longest = max(longest, others - before)
    print(json.dumps({"pause": longest, "shelves": len(shelves)}))


main(int(sys.argv[1]), float(sys.argv[2]))
