"""What `floodmark run` costs a transformer's training loop on the CPU."""

from collections.abc import Iterator

import tracers
from harness import (
    JOB_PYTHON,
    JOBS,
    MIB,
    Command,
    Options,
    Row,
    compare,
    difference,
    main,
    ratio,
    recorded,
)


def rows(options: Options) -> Iterator[Row]:
    job = [JOBS / "transformer.py", options.pick(50, quick=20)]
    bare = Command([JOB_PYTHON, *job])
    runs = compare(bare, recorded(bare), options.pick(7, quick=1))
    peers = tracers.slowdowns(options, *job)
    if options.peers:
        profiled = Command([*bare.argv, "torch.profiler"])
        peers["torch.profiler"] = ratio(compare(bare, profiled, options.pick(3, quick=1)))
    yield Row("Transformer training on the CPU", ratio(runs), "x", at_most=1.02, peers=peers)
    loop = ratio(runs, lambda usage: usage.result["loop"])
    yield Row("Its loop alone, without the recorder", loop, "x")
    added = difference(runs, lambda usage: usage.result["resident"] / MIB)
    yield Row("Memory added to a PyTorch process", added, "MiB", at_most=16)


if __name__ == "__main__":
    main(rows)
