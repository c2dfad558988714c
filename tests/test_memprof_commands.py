"""gpumemprof, tfmemprof, jaxmemprof and stormlog, apart from `analyze`."""

import csv
import os
import pickle
import re
import signal
import subprocess
import sys

import pytest
from telemetry_support import in_stormlog

from floodmark.report import load_report
from floodmark.telemetry import load_telemetry_sessions
from scripts import ENTRIES, figure, load, script, start
from support import (
    BUILD,
    GPUSIM,
    MIB,
    PACKAGE_ENV,
    SHARED,
    execute,
    floodmark,
    line_of,
    report,
    write_script,
)

MEMPROFS = "gpumemprof", "tfmemprof", "jaxmemprof"
SIMULATED = (GPUSIM, "--memory", "1GiB", "--")
# Holds 100 MiB in a child, and then waits for its stdin to close.
HOLDER = "import sys; x = b'1' * (100 << 20); print('held', flush=True); sys.stdin.read()"
TREE = ["sh", "-c", '"$@"; exit 7', "sh", sys.executable, "-c", HOLDER]


def sample_keys(path):
    path = SHARED / "samples/stormlog" / path
    return load(path).keys() if path.exists() else pytest.skip("the samples are absent")


def wait_line(stream, text):
    assert any(text in line for line in stream)


@pytest.mark.parametrize("name", ENTRIES)
def test_every_help_has_examples(name):
    text = script(name, "--help").stdout
    subcommands = re.findall(r"^    (\w+) ", text, re.M) if name != "stormlog" else []
    assert len(subcommands) == {"gmprof": 3, "stormlog": 0}.get(name, 5)
    assert f"examples:\n  {name}" in text
    for subcommand in subcommands:
        assert f"examples:\n  {name} {subcommand}" in script(name, subcommand, "-h").stdout
    if name in MEMPROFS:
        assert script(name).stdout == text


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("stormlog query sessions .", 2, "not supported"),
        ("stormlog infer", 2, "not supported"),
        ("stormlog other", 2, "invalid choice"),
        ("gpumemprof track --wandb", 2, "--wandb is not supported"),
        ("tfmemprof diagnose --mlflow-run-id=3", 2, "--mlflow-run-id is not supported"),
        ("gpumemprof diagnose --duration -1", 2, "--duration"),
        ("gpumemprof diagnose --interval 0", 2, "--interval"),
        ("gpumemprof diagnose --output file", 2, "must be a directory"),
        ("gpumemprof diagnose --device cpu --native-history", 2, "needs CUDA"),
        ("gpumemprof track --output file/x -- touch ran", 2, "cannot write"),
        ("gpumemprof track --telemetry-sink-dir file -- touch ran", 2, "file"),
        ("gpumemprof track --rank 3 --world-size 2 -- touch ran", 2, "rank"),
        ("gpumemprof track --watchdog -- touch ran", 2, "inside the process"),
        ("gpumemprof track --pid 1 -- touch ran", 2, "not both"),
        ("gpumemprof track --device tpu -- touch ran", 2, "neither"),
        ("gpumemprof info -- touch ran", 2, "takes a command"),
        ("tfmemprof track -- touch ran", 2, "--output"),
        ("gpumemprof monitor --pid 99999999", 5, "no process"),
        ("gpumemprof monitor -- no-such-command", 127, "not found"),
    ],
)
def test_mistakes_are_named_and_start_nothing(tmp_path, words, status, message):
    (tmp_path / "file").touch()
    assert message in script(*words.split(), status=status, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["file"]


def test_stormlog_becomes_floodmark_top():
    env = PACKAGE_ENV | {"PATH": str(BUILD / "bin")}
    for done in (
        script("stormlog", "tui", "--help", env=env),
        execute(sys.executable, "-m", "stormlog", "tui", "--help", env=env),
    ):
        assert done.stdout == floodmark("top", "--help").stdout != ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_output(tmp_path, number):
    flags = (
        "--device cpu --output t.csv --telemetry-sink-dir sink --job-id j --rank 1 --world-size 2"
    )
    with start("gpumemprof", "track", *flags.split(), "--watchdog", cwd=tmp_path) as process:
        wait_line(process.stdout, "Health: healthy")
        process.send_signal(number)
        text = process.stdout.read()
    assert process.returncode == 0
    with (tmp_path / "t.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (rows[0]["event_type"], rows[-1]["event_type"]) == ("start", "stop")
    assert figure(text, "Total events") == len(rows)
    assert text.endswith("Automatic cleanups: 0\nEvents saved to: t.csv\n")
    (session,) = load_telemetry_sessions(tmp_path / "sink")
    summary = session.summary
    assert (summary.status, summary.job_id, summary.rank) == ("completed", "j", 1)
    assert len(session.events) == len(rows)


def test_a_closed_stdout_costs_no_output(tmp_path):
    with start(
        "gpumemprof",
        "track",
        *["--device", "cpu", "--duration", ".2", "--output", "t.csv"],
        cwd=tmp_path,
    ) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert ",stop," in (tmp_path / "t.csv").read_text()


def test_track_runs_a_command_and_stormlog_reads_the_result(tmp_path):
    flags = ("--device", "cpu", "--output", "t.json", "--format", "json", "--interval", "0.02")
    done = script("gpumemprof", "track", *flags, "--", *TREE, status=7, cwd=tmp_path, input="")
    assert done.stdout == "held\n"
    events = load(tmp_path / "t.json")
    peak = max(event["allocator_allocated_bytes"] for event in events) / MIB
    assert 100 < peak < 140
    assert figure(done.stderr, "Peak memory") == pytest.approx(peak, abs=0.01)
    assert {event["schema_version"] for event in events} == {3}
    assert sorted(os.listdir(tmp_path)) == ["t.json"]
    count = "import stormlog, sys; print(len(stormlog.load_telemetry_events(sys.argv[1])))"
    assert in_stormlog(count, tmp_path / "t.json") == len(events)


def test_a_command_inherits_what_it_would_without_us():
    job = (
        "sh",
        "-c",
        "grep -E 'Sig(Ign|Blk)' /proc/self/status; echo ${LC_CTYPE-unset}; ls /proc/self/fd",
    )
    plain = ("env", "-u", "LC_CTYPE", "-u", "LC_ALL", "LANG=C")
    assert (
        script("tfmemprof", "monitor", "--", *job, prefix=plain).stdout
        == execute(*plain, *job).stdout
    )


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_command_and_its_death_is_ours(tmp_path, send):
    arguments = ("track", "--device", "cpu", "--output", "t.csv", "--", "sleep", "100")
    with start("gpumemprof", *arguments, cwd=tmp_path) as process:
        wait_line(process.stderr, "Duration")
        send(process.pid, signal.SIGTERM)
        assert "Events saved" in process.stderr.read()
    assert process.returncode == -signal.SIGTERM
    assert ",stop," in (tmp_path / "t.csv").read_text()


def test_a_missing_gpu_starts_nothing(tmp_path):
    arguments = ("monitor", "--device", "/GPU:3", "--", "touch", "ran")
    done = script("tfmemprof", *arguments, status=2, prefix=SIMULATED, cwd=tmp_path)
    assert ("no GPU 3" in done.stderr, os.listdir(tmp_path)) == (True, [])


def test_an_output_that_fails_late_leaves_the_command_alone(tmp_path):
    flags = ("--output", "t.json", "--", "mkdir", "t.json")
    assert "Is a directory" in script("tfmemprof", "track", *flags, cwd=tmp_path).stderr


def test_a_command_outlives_the_duration(tmp_path):
    job = ("sh", "-c", "until [ -s t.json ]; do sleep 0.05; done; exit 4")
    flags = ("--duration", "0.2", "--output", "t.json")
    script("jaxmemprof", "track", *flags, "--", *job, status=4, cwd=tmp_path, timeout=60)


@pytest.mark.parametrize(("name", "unit"), [("tfmemprof", 1), ("jaxmemprof", MIB)])
def test_track_follows_a_pid(tmp_path, name, unit):
    with subprocess.Popen(TREE, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        flags = ("--pid", job.pid, "--device", "cpu", "--threshold", 50, "--output", "t.json")
        with start(name, "track", *flags, cwd=tmp_path) as process:
            wait_line(process.stdout, "exceeds the threshold")
            process.terminate()
            assert "Alerts Triggered: 1" in process.stdout.read()
        assert (process.returncode, job.poll()) == (0, None)
    saved = load(tmp_path / "t.json")
    assert 100 < saved["memory_usage"][0] / unit <= saved["peak_memory"] < 140
    assert {event["pid"] for event in saved["events"]} == {job.pid}
    assert saved.keys() == sample_keys(f"{name}/track.json")


def test_diagnose_and_info_on_the_cpu(tmp_path):
    for _ in range(2):
        done = script("gpumemprof", "diagnose", "--device", "cpu", "--duration", 0, cwd=tmp_path)
    assert done.stdout.endswith("Status: OK (exit_code=0)\nFindings: no memory risk detected\n")
    _, bundle = sorted(tmp_path.glob("stormlog-diagnose-*"))
    assert done.stdout.startswith(f"Artifact: {bundle}\n")
    assert sorted(load(bundle / "manifest.json")["files"]) == sorted(os.listdir(bundle))
    assert load(bundle / "telemetry_timeline.json")["timestamps"] == []
    assert load(bundle / "diagnostic_summary.json")["allocated_bytes"] > MIB
    assert load_report(bundle / "report.json")["verdict"]["status"] == "pass"
    assert figure(script("gpumemprof", "info", "--device", "cpu").stdout, "Process RSS") > 1
    for name in "manifest", "environment", "diagnostic_summary", "telemetry_timeline":
        assert load(bundle / f"{name}.json").keys() == sample_keys(
            f"diagnose/gpumemprof/{name}.json"
        )


def test_diagnose_finds_a_process_near_its_limit(tmp_path, cgroup):
    limit = next(path for path in cgroup.folder.iterdir() if path != cgroup.events)
    limit.write_text(f"{120 * MIB}\n")
    with subprocess.Popen(TREE[4:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        flags = ("--pid", job.pid, "--device", "cpu", "--duration", 0.3, "--output", tmp_path / "b")
        done = script("jaxmemprof", "diagnose", *flags, status=3, env=cgroup.env)
    assert done.stdout.endswith("Status: MEMORY_RISK (exit_code=3)\nFindings: high_utilization\n")
    assert load_report(tmp_path / "b/report.json")["findings"][0]["kind"] == "high_utilization"


OOM_JOB = """
    import time, torch
    kept = torch.empty(600 << 20, dtype=torch.uint8, device="cuda")
    time.sleep(0.5)
    try:
        torch.empty(600 << 20, dtype=torch.uint8, device="cuda")  # refused
    except torch.OutOfMemoryError:
        time.sleep(0.5)
"""


def test_a_commands_oom_leaves_a_bundle_that_names_the_line(tmp_path):
    job = write_script(tmp_path, OOM_JOB)
    flags = "--oom-flight-recorder --warning-threshold 50 --output t.json --format json"
    done = script(
        "gpumemprof",
        "track",
        *flags.split(),
        "--",
        sys.executable,
        job,
        prefix=SIMULATED,
        cwd=tmp_path,
    )
    assert "WARNING: Memory usage at " in done.stderr
    assert "Peak memory: 0.59 GB\n" in done.stderr
    levels = {
        (e["allocator_allocated_bytes"], e["device_used_bytes"]) for e in load(tmp_path / "t.json")
    }
    assert (600 * MIB, 664 * MIB) in levels
    (bundle,) = (tmp_path / "oom_dumps").iterdir()
    assert (
        f"job.py:{line_of(job, 'refused')}" in load(bundle / "metadata.json")["exception_message"]
    )
    assert load(bundle / "events.json")[-1]["event_type"] == "error"


def test_an_allocator_that_is_never_heard_of_is_unknown_and_not_zero(tmp_path):
    job = "import ctypes, time; time.sleep(0.2); ctypes.CDLL(None).cudaSetDevice(0); time.sleep(1)"
    flags = ("--interval", 0.05, "--output", "t.json", "--", sys.executable, "-c", job)
    done = script("tfmemprof", "track", *flags, prefix=SIMULATED, cwd=tmp_path)
    assert "64.00 MB (as the driver charges it)\nAverage Memory: unknown" in done.stderr
    assert load(tmp_path / "t.json")["peak_memory"] is None


def test_a_diagnosis_of_a_job_without_an_allocator_reads_back(tmp_path):
    job = ("--", "sh", "-c", "sleep 1.5 | gpusim-hold 0 900MiB")
    prefix = (GPUSIM, "--memory", "1GiB", "--")
    flags = ("--interval", 0.05, "--output", tmp_path / "bundle")
    script("gpumemprof", "diagnose", *flags, *job, prefix=prefix, status=3)
    result = report(tmp_path / "bundle")
    (space,) = result["spaces"]
    assert (space["used_peak_bytes"], space["allocated_peak_bytes"]) == (964 * MIB, None)
    assert [finding["kind"] for finding in result["findings"]] == ["near_limit"]


def test_native_history_on_a_gpu(tmp_path):
    flags = ("--native-history", "--duration", 0.2, "--output", tmp_path / "b")
    script("gpumemprof", "diagnose", *flags, prefix=SIMULATED)
    assert "segments" in pickle.loads((tmp_path / "b/cuda_allocator_snapshot.pickle").read_bytes())
    assert "cuda_allocator_snapshot.pickle" in load(tmp_path / "b/manifest.json")["files"]
    environment = load(tmp_path / "b/environment.json")
    assert environment["gpu"]["total_memory"] == 1 << 30


@pytest.mark.soak
def test_the_other_subcommands_on_a_gpu(tmp_path):
    options = {"prefix": SIMULATED, "cwd": tmp_path}
    assert figure(script("gpumemprof", "info", "--detailed", **options).stdout, "Total Memory") == 1
    flags = ("--duration", 1, "--output", "new/m.json", "--format", "json")
    done = script("gpumemprof", "monitor", *flags, **options)
    snapshots = load(tmp_path / "new/m.json")["snapshots"]
    assert len(snapshots) == figure(done.stdout, "Snapshots collected") > 0
    job = write_script(tmp_path, OOM_JOB)
    done = script(
        "gpumemprof", "diagnose", "--output", "b", "--", sys.executable, job, status=3, **options
    )
    assert "Findings: oom_occurred" in done.stderr
    summary = load(tmp_path / "b/diagnostic_summary.json")
    assert (summary["peak_bytes"], summary["num_ooms"]) == (600 * MIB, 1)


def test_the_documented_jaxmemprof_line(tmp_path):
    line = "track --duration 0.5 --interval 0.1 --output t.json --format json --profile"
    script("jaxmemprof", *line.split(), cwd=tmp_path)
    assert load(tmp_path / "t.json")["memory_source"] == "process_rss"
    (profile,) = tmp_path.glob("jax-device-memory-*.prof")
    assert profile.read_bytes()[:2] == b"\x1f\x8b"


@pytest.mark.soak
@pytest.mark.parametrize("name", MEMPROFS[1:])
def test_with_the_framework_loaded(tmp_path, name):
    assert figure(script(name, "info").stdout, "CPU Count") == os.cpu_count()
    done = script(name, "monitor", "--duration", 0.3, "--output", tmp_path / "m.json")
    assert len(load(tmp_path / "m.json")["memory_usage"]) == figure(
        done.stdout, "Samples Collected"
    )
    script(name, "diagnose", "--duration", 0, "--output", tmp_path / "b")
    for file in "manifest.json", "environment.json", "telemetry_timeline.json":
        assert load(tmp_path / "b" / file).keys() == sample_keys(f"diagnose/{name}/{file}")
