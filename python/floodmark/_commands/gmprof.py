"""The `gmprof` command."""

from __future__ import annotations

import argparse
import os
import time

from floodmark import _native
from floodmark._adapters import require
from floodmark._commands import job
from floodmark._commands.common import (
    INPUT,
    INTERVAL,
    USAGE,
    Failure,
    Parser,
    examples,
    failing_as,
    guarded,
    note,
    number,
    prepare_output,
    printable,
    protect_input,
    say,
    subcommand,
    write_text,
)


def _run(options: argparse.Namespace) -> int:
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        raise Failure(USAGE, "run needs a command: gmprof run -- python train.py")
    path = options.out or time.strftime("gmprofile_%Y%m%d_%H%M%S.dat")
    prepare_output(path)
    if code := job.check_gpu(options.device):
        note("The command was not started. `floodmark run` also works without a GPU.")
        return code
    ending = job.run(command, options.device, options.children, options.interval, os.fsencode(path))
    if ending.problem:
        note(f"Error: {ending.problem}")
    else:
        how = f"signal: {ending.signal}" if ending.signal else f"exit code: {ending.code}"
        note(f"[gmprof] Process ended ({how}), log saved to {path}")
    return ending.status()


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        note(f"Warning: {warning}")


def _report(options: argparse.Namespace) -> int:
    protect_input(options.dat, options.output)
    with failing_as(INPUT, ValueError):
        text, warnings = _native.gmprof_report(os.fsencode(options.dat))
    _warn(warnings)
    if options.output:
        prepare_output(options.output)
        write_text(options.output, text)
        note(f"[gmprof] Report saved to {options.output}")
    say(text.removesuffix("\n"))
    return 0


def _has_display() -> bool:
    return any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "MPLBACKEND")))


def _plot(options: argparse.Namespace) -> int:
    protect_input(options.dat, options.output)
    with failing_as(INPUT, ValueError):
        (rows, command, device), warnings = _native.gmprof_series(os.fsencode(options.dat))
    _warn(warnings)
    if not rows:
        raise Failure(INPUT, f"{options.dat} has no gmprof readings")
    shows = not options.no_show and _has_display()
    if not shows and not options.output:
        raise Failure(USAGE, "there is no window to draw in: give --output FILE.png")
    figure = (
        require("matplotlib.pyplot").figure if shows else require("matplotlib.figure").Figure
    )(figsize=(10, 5), layout="constrained")
    axes = figure.subplots()
    starts = [index for index, row in enumerate(rows) if row[2]]
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        seconds, sizes, _ = zip(*rows[start:end], strict=True)
        axes.plot(seconds, sizes, marker="." if end - start == 1 else None)
    when, peak, _ = max(rows, key=lambda row: row[1])
    axes.plot([when], [peak], "v", color="black", label=f"peak {peak:.1f} MiB at {when:.2f} s")
    subject = command[:80] or os.path.basename(options.dat)
    axes.set_title(printable(options.title or f"GPU {device} memory: {subject}"), parse_math=False)
    axes.set(xlabel="Time (s)", ylabel="VRAM (MiB)", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    if options.output:
        prepare_output(options.output)
        with failing_as(USAGE, ValueError):
            kind = os.path.splitext(options.output)[1][1:] or "png"
            figure.savefig(options.output, format=kind, dpi=150)
        say(f"[gmprof] Plot saved to {options.output}")
    if shows:
        require("matplotlib.pyplot").show()
    return 0


def _parser() -> Parser:
    usage = (
        "gmprof run -i 0.01 -o train.dat -- python train.py",
        "gmprof plot train.dat -o train.png --no-show",
        "gmprof report train.dat",
    )
    parser = Parser(
        prog="gmprof",
        description="gmprof's GPU memory commands, from Floodmark.",
        epilog=examples(*usage),
    )
    parser.add_version()
    commands = parser.add_subparsers(metavar="SUBCOMMAND", required=True)

    run = subcommand(commands, "run", "Run a command, and sample its GPU memory.", usage[0])
    run.option("-o", "--out", metavar="FILE", help="where to record (gmprofile_TIMESTAMP.dat)")
    run.option("-i", "--interval", type=INTERVAL, default=0.1, help="seconds between samples")
    run.option("-d", "--device", type=number(0, 9999, int), default=0, help="as nvidia-smi counts")
    run.option(
        "-c",
        "--include-children",
        dest="children",
        action="store_true",
        help="count the processes that it starts (on)",
    )
    run.option("--no-children", dest="children", action="store_false", help="leave them out")
    run.option("command", nargs=argparse.REMAINDER, help="what to run, after --")
    run.set_defaults(work=_run, children=True)

    plot = subcommand(commands, "plot", "Draw a recording's memory over time.", usage[1])
    plot.option("dat", help="a recording")
    plot.option("-o", "--output", metavar="FILE", help="an image, such as .png or .pdf")
    plot.option("-t", "--title", help="above the plot")
    plot.switch("--no-show", help="open no window")
    plot.set_defaults(work=_plot)

    report = subcommand(commands, "report", "Print a recording's statistics.", usage[2])
    report.option("dat", help="a recording")
    report.option("-o", "--output", metavar="FILE", help="also save them")
    report.option("-f", "--format", choices=["text"], default="text", help="of the report")
    report.set_defaults(work=_report)
    return parser


def main() -> int:
    options = _parser().parse_args()
    return guarded(lambda: options.work(options))
