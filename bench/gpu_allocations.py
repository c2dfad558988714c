"""What recording adds to a CUDA tensor's allocation and free, on the simulator."""

from collections.abc import Iterator

from harness import (
    GPUSIM,
    JOB_PYTHON,
    JOBS,
    Command,
    Figure,
    Options,
    Row,
    compare,
    difference,
    main,
    recorded,
)


def rows(options: Options) -> Iterator[Row]:
    job = Command([JOB_PYTHON, JOBS / "gpu_tensors.py", options.pick(40_000, quick=20_000)])
    bare, ours, history = (
        command.under(GPUSIM, "--")
        for command in (job, recorded(job), Command([*job.argv, "history"]))
    )
    runs = compare(bare, ours, options.pick(7, quick=1))
    added = difference(runs, lambda usage: usage.result)
    theirs = difference(compare(bare, history, options.pick(3, quick=1)), lambda u: u.result)
    yield Row(
        "Added to a GPU alloc and free at 30 frames (simulator)",
        added,
        "ns",
        at_most=theirs.value / 3,
        peers={"PyTorch's history": theirs},
        note=f"the bare pair takes {Figure.of(base.result for base, _ in runs).value:,.0f} ns",
    )


if __name__ == "__main__":
    main(rows)
