"""The command line of gpumemprof, tfmemprof and jaxmemprof."""

from __future__ import annotations

import argparse
import sys
from typing import Any

from floodmark._commands.common import (
    INTERVAL,
    USAGE,
    Failure,
    Parser,
    examples,
    guarded,
    number,
    subcommand,
)
from floodmark._commands.frameworks import JAX, Framework, PyTorch, TensorFlow

_COUNT, _INDEX = number(1, kind=int), number(0, kind=int)
_AMOUNT, _POSITIVE = number(0), number(0.001)
_LIMIT = number(-1e9, kind=int)  # 0 or less turns it off
_WHOLE_RUN = 1_000_000  # events kept by the commands that are over soon


def _add_subject(parser: Parser, framework: Framework, interval: float, duration: str) -> None:
    parser.usage = "%(prog)s [OPTIONS] [--pid PID | -- COMMAND...]"
    parser.option("--pid", type=_COUNT, help="watch this process and its descendants")
    parser.option("--device", help=framework.device_help)
    parser.option(
        "--interval", type=INTERVAL, default=interval, metavar="SECONDS", help="between samples"
    )
    parser.option(
        "--duration", type=_AMOUNT, metavar="SECONDS", help=f"stop after this long ({duration})"
    )


def _add_file(parser: Parser, framework: Framework, history: int) -> None:
    format = "json" if framework.series else "csv"
    parser.option("--output", metavar="FILE", help="where to save at the end")
    parser.option("--format", choices=("csv", "json"), default=format, help="of the file")
    parser.option(
        "--max-history",
        type=_COUNT,
        default=history,
        metavar="N",
        help="how many of the latest events it has",
    )


def _add_threshold(parser: Parser, default: float | None) -> None:
    parser.option("--threshold", type=_AMOUNT, default=default, metavar="MB", help="alert above it")


def _add_info(commands: Any, framework: Framework) -> None:
    summary = f"Show this machine as {framework.title} sees it."
    parser = subcommand(commands, "info", summary, f"{framework.command} info --detailed")
    parser.option("--device", help=framework.device_help)
    parser.switch("--detailed", help="add a CUDA device's ratios, temperature and power")


def _add_monitor(commands: Any, framework: Framework) -> None:
    name, series = framework.command, framework.series
    parser = subcommand(
        commands,
        "monitor",
        "Sample memory for a while, and sum it up.",
        f"{name} monitor --pid 4242 --duration 30",
        f"{name} monitor --output memory.json --format json -- python train.py",
    )
    duration = "until Ctrl+C" if series else "10, or all of a command"
    _add_subject(parser, framework, 1.0 if series else 0.1, duration)
    _add_file(parser, framework, 10000 if series else _WHOLE_RUN)
    if series:
        _add_threshold(parser, None)


def _add_sink_and_oom(parser: Parser) -> None:
    for flag, kind, default, unit, text in (
        ("telemetry-sink-dir", str, None, "DIR", "also append every event to this directory"),
        ("telemetry-flush-seconds", _POSITIVE, 2.0, "SECONDS", "the longest an event waits"),
        ("telemetry-rollover-mb", _POSITIVE, 64, "MB", "a segment's size"),
        ("telemetry-retention-files", _COUNT, None, "N", "segments to keep (8 of full size)"),
        ("telemetry-retention-total-mb", _POSITIVE, 512, "MB", "the directory's size"),
        ("oom-dump-dir", str, "oom_dumps", "DIR", "where OOM bundles go"),
        ("oom-buffer-size", _LIMIT, None, "N", "events in a bundle (as --max-history)"),
        ("oom-max-dumps", _LIMIT, 5, "N", "bundles to keep"),
        ("oom-max-total-mb", _LIMIT, 256, "MB", "their total size"),
    ):
        parser.option(f"--{flag}", type=kind, default=default, metavar=unit, help=text)
    parser.switch("--oom-flight-recorder", help="write a bundle when the job runs out of memory")


def _add_track(commands: Any, framework: Framework) -> None:
    name = framework.command
    parser = subcommand(
        commands,
        "track",
        "Record memory events, with alerts.",
        f"{name} track --output track.json --format json -- python train.py",
        f"{name} track --pid 4242 --telemetry-sink-dir sink",
    )
    _add_subject(parser, framework, 1.0 if framework.series else 0.1, "until Ctrl+C")
    _add_file(parser, framework, 10000)
    parser.set_defaults(watchdog=False, profile=False)
    if framework.series:
        _add_threshold(parser, 4000)
    else:
        parser.switch("--watchdog", help="free this process's caches when the device fills up")
        for level, share in ("warning", 80), ("critical", 95):
            parser.option(
                f"--{level}-threshold",
                type=_AMOUNT,
                default=share,
                metavar="PERCENT",
                help=f"of the device, for a {level} alert",
            )
    if isinstance(framework, JAX):
        parser.switch("--profile", help="save a device memory profile at the end")
    parser.option("--job-id", help="the job that the ranks share (from the environment)")
    for flag in "rank", "local-rank", "world-size":
        parser.option(f"--{flag}", type=_INDEX, metavar="N", help="(from the environment)")
    _add_sink_and_oom(parser)


def _add_analyze(commands: Any, framework: Framework) -> None:
    name = framework.command
    parser = subcommand(
        commands,
        "analyze",
        "Analyse an export, a sink, a bundle or a directory of ranks' files.",
        f"{name} analyze track.json --format txt --output analysis.txt",
        f"{name} analyze --input sink --detect-leaks --optimize",
    )
    parser.option("path", nargs="?", metavar="INPUT", help="what to analyse")
    parser.option("--input", help="the same as INPUT")
    parser.option("--output", metavar="FILE", help="where to save the report")
    parser.option("--format", choices=("json", "txt"), help="of the report (json)")
    parser.option("--report", metavar="FILE", help="where to save it as text")
    parser.option("--session-id", metavar="ID", help="this session (the latest that completed)")
    parser.switch("--detect-leaks", help="list the leaks")
    parser.switch("--optimize", help="give a score and advice")
    parser.switch("--visualization", help="draw the ranks' timeline into --plot-dir")
    parser.option("--plot-dir", default="plots", metavar="DIR", help="for --visualization")
    parser.switch("--visualize", help="draw memory_timeline.png")
    parser.option(
        "--plot",
        nargs="?",
        const="memory_timeline.png",
        metavar="NAME",
        help="draw it under this name, in the directory --output if that is given without --format",
    )


def _add_diagnose(commands: Any, framework: Framework) -> None:
    name = framework.command
    parser = subcommand(
        commands,
        "diagnose",
        "Write a bundle for a bug report. Exit 3 if memory is at risk.",
        f"{name} diagnose --duration 0 --output bundle",
        f"{name} diagnose -- python train.py",
    )
    _add_subject(parser, framework, 0.5, "5, or all of a command; 0 for no timeline")
    parser.option("--output", metavar="DIR", help="the bundle, or where to put it if it exists")
    parser.set_defaults(native_history=False, max_history=_WHOLE_RUN)
    if not framework.series:
        parser.switch("--native-history", help="add PyTorch's CUDA allocator snapshot")
        parser.option(
            "--native-history-max-entries",
            type=_COUNT,
            default=100000,
            metavar="N",
            help="allocations and frees that it keeps",
        )


def _parser(framework: Framework) -> Parser:
    name = framework.command
    parser = Parser(
        prog=name,
        description=f"Stormlog's memory commands for {framework.title}, from Floodmark.",
        epilog=examples(
            f"{name} track --output track.json --format json -- python train.py",
            f"{name} analyze track.json",
            f"{name} diagnose --pid 4242",
        ),
    )
    parser.add_version()
    parser.switch("-v", "--verbose", help="log what the library does")
    commands = parser.add_subparsers(dest="subcommand", metavar="SUBCOMMAND")
    for add in _add_info, _add_monitor, _add_track, _add_analyze, _add_diagnose:
        add(commands, framework)
    return parser


def _parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    end = words.index("--") if "--" in words and "analyze" not in words[:2] else len(words)
    for flag in words[:end]:
        if flag.startswith(("--wandb", "--mlflow")):
            raise Failure(
                USAGE,
                f"{flag.partition('=')[0]} is not supported: Floodmark uploads nothing. "
                "`floodmark export` writes files for other tools.",
            )
    options = parser.parse_args(words[:end])
    options.command = words[end + 1 :]
    if end < len(words) and not (options.command and "pid" in options):
        parser.error("-- takes a command, after monitor, track or diagnose")
    if options.command and options.pid:
        parser.error("give --pid or a command, not both")
    return options


def _run(framework: Framework) -> int:
    parser = _parser(framework)
    options = _parse(parser, sys.argv[1:])
    if options.verbose:
        import logging

        logging.basicConfig()
        logging.getLogger("floodmark").setLevel(logging.DEBUG)
    match options.subcommand:
        case "info":
            from floodmark._commands.info import info

            return info(framework, options)
        case "monitor" | "track":
            from floodmark._commands.track import Monitor, Track

            if options.subcommand == "track":
                return Track(framework, options).run()
            if options.duration is None and not framework.series and not options.command:
                options.duration = 10.0
            return Monitor(framework, options).run()
        case "analyze":
            from floodmark._commands.analyze import analyze

            return analyze(framework, options)
        case "diagnose":
            from floodmark._commands.diagnose import Diagnose

            return Diagnose(framework, options).run()
    parser.print_help()
    return 0


def gpumemprof() -> int:
    return guarded(lambda: _run(PyTorch()))


def tfmemprof() -> int:
    return guarded(lambda: _run(TensorFlow()))


def jaxmemprof() -> int:
    return guarded(lambda: _run(JAX()))
