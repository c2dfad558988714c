"""`floodmark export` and `--prometheus-textfile`, checked with the real consumers."""

import csv
import gzip
import io
import json
import re
import shutil
import subprocess
import sys

import pytest

from support import (
    CACHE,
    FLOODMARK,
    MIB,
    PACKAGE_ENV,
    Recording,
    execute,
    floodmark,
    report,
    wait_for,
    write_script,
)

JOB = """
import time, floodmark
def build():
    return b"w" * (60 << 20)  # weights
weights = build()
time.sleep(0.3)
with floodmark.phase('step "one"'):
    len(b"t" * (200 << 20))  # temporary
time.sleep(0.3)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    script = write_script(directory, JOB, name='a"b\\c\n.py')
    return Recording(directory, sys.executable, script, script=script, env=PACKAGE_ENV)


def export(source, name, target=None):
    done = floodmark("export", source, "--format", name, *(["-o", target] if target else []))
    assert (done.returncode, done.stderr) == (0, "")
    return target or done.stdout


def consumer(*parts):
    path = CACHE.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"{path.name} is not installed")
    return path


def metrics(text):
    pairs = re.findall(r'^floodmark_(\w+)\{.*?space="host"\} (\d+)$', text, re.MULTILINE)
    return {name: int(value) for name, value in pairs}


def test_csv_keeps_the_peak_and_its_fall(run):
    rows = list(csv.DictReader(io.StringIO(export(run.runs, "csv"))))
    allocated = [
        int(r["allocated_bytes"]) for r in rows if r["space"] == "host" and r["allocated_bytes"]
    ]
    assert max(allocated) == run.space()["allocated_peak_bytes"]
    assert any(
        60 * MIB < value < 100 * MIB for value in allocated[allocated.index(max(allocated)) :]
    )


def test_csv_cells_never_become_formulas(run, tmp_path):
    events = json.loads(export(run.runs, "stormlog"))
    for event in events:
        event["host"] = '=1+1,"x"'
    (tmp_path / "events.json").write_text(json.dumps(events))
    rows = csv.DictReader(io.StringIO(export(tmp_path / "events.json", "csv")))
    assert {row["host"] for row in rows} == {'\'=1+1,"x"'}


def test_perfetto_has_counters_and_phases(run):
    events = json.loads(export(run.runs, "perfetto"))["traceEvents"]
    counters = [e["args"] for e in events if e["ph"] == "C" and e["name"] == "host"]
    assert max(args.get("used", 0) for args in counters) == run.space()["used_peak_bytes"]
    assert all(isinstance(value, int) for args in counters for value in args.values())
    line = f":{run.line('temporary')}"
    held = [e["args"]["held"] for e in events if e["ph"] == "C" and e["name"].endswith(line)]
    assert (held[0], max(held), held[-1]) == (0, run.held("temporary"), 0)
    begin, end = (e for e in events if e["name"] == 'step "one"')
    assert (begin["ph"], end["ph"], begin["id"]) == ("b", "e", end["id"])
    assert 300_000 < begin["ts"] < end["ts"]


@pytest.mark.parametrize(
    ("name", "key", "tolerance"),
    [
        ("stormlog", "used_peak_bytes", 0),
        ("gmprof", "used_peak_bytes", 600),
        ("pprof", "allocated_peak_bytes", 0),
    ],
)
def test_an_export_reads_back_with_the_same_peak(run, tmp_path, name, key, tolerance):
    (space,) = report(export(run.runs, name, tmp_path / "export"))["spaces"]
    assert abs(space[key] - run.space()[key]) <= tolerance
    assert space["name"] == "host"


def test_dates_are_never_invented(tmp_path):
    log = tmp_path / "smi.csv"
    log.write_text("index, memory.used\n0, 5\n0, 900\n0, 7\n")
    for name in "gmprof", "stormlog":
        done = floodmark("export", log, "-f", name)
        assert (done.returncode, done.stdout) == (5, "")
        assert "smi.csv does not say when" in done.stderr
    events = json.loads(floodmark("export", log, "-f", "perfetto").stdout)["traceEvents"]
    assert [event["ts"] for event in events if event["ph"] == "C"] == [0, 1, 2]


def test_a_whole_devices_figure_stays_labelled(tmp_path):
    log = tmp_path / "smi.csv"
    log.write_text("timestamp, memory.used\n1760000000, 5\n1760000001, 900\n")
    for name in "gmprof", "stormlog":
        (space,) = report(export(log, name, tmp_path / name))["spaces"]
        assert (space["used_peak_bytes"], space["used_basis"]) == (900 * MIB, "whole_device")


def test_a_link_is_written_through(run, tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "link").symlink_to("real")
    assert export(run.runs, "csv", tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == export(run.runs, "csv")


def test_a_gzipped_capture_reads_as_the_plain_one(run, tmp_path):
    (session,) = (entry for entry in run.runs.iterdir() if entry.is_dir())
    copy = shutil.copytree(session, tmp_path / "copy")
    for segment in sorted(copy.iterdir()):
        packed = segment.with_name(segment.name + ".gz")
        packed.write_bytes(gzip.compress(segment.read_bytes()))
        segment.unlink()
    assert export(copy, "csv") == export(packed, "csv") == export(session, "csv")


def test_the_hint_names_a_command_that_works(run, tmp_path):
    (session,) = (entry for entry in run.runs.iterdir() if entry.is_dir())
    shutil.copytree(session, tmp_path / "my runs" / "one")
    shown = floodmark("report", "my runs", cwd=tmp_path).stdout
    assert "floodmark report --html report.html 'my runs/one' " in shown
    pasted = floodmark("report", "-", input="RuntimeError: CUDA error: out of memory\n").stdout
    assert "out of memory" in pasted
    assert "--html" not in pasted


def test_pprof_itself_reads_the_profile(run, tmp_path):
    profile = export(run.runs, "pprof", tmp_path / "peak.pb.gz")
    pprof = consumer("consumers", "bin", "pprof")
    done = execute(pprof, "-top", "-symbolize=none", "-unit=B", profile)
    assert done.returncode == 0, done.stderr
    assert f"of {run.space()['allocated_peak_bytes']}B total" in done.stdout
    assert re.search(rf"^ *{run.held('weights')}B .* build$", done.stdout, re.MULTILINE)


def test_promtool_accepts_the_metrics(run):
    text = export(run.runs, "prometheus")
    assert metrics(text)["allocated_peak_bytes"] == run.space()["allocated_peak_bytes"]
    assert f'line="{run.line("temporary")}"}} {run.held("temporary")}' in text
    done = execute(consumer("consumers", "bin", "promtool"), "check", "metrics", input=text)
    assert (done.returncode, done.stderr) == (0, "")


def test_stormlog_itself_loads_the_events(run, tmp_path):
    events = export(run.runs, "stormlog", tmp_path / "events.json")
    code = (
        "import sys; from stormlog.telemetry import load_telemetry_events as load;"
        "print(max(event.device_used_bytes or 0 for event in load(sys.argv[1])))"
    )
    done = execute(consumer("peers", "bin", "python"), "-c", code, events)
    assert done.stdout == f"{run.space()['used_peak_bytes']}\n", done.stderr


def test_the_textfile_is_kept_current(tmp_path):
    path = tmp_path / "job.prom"
    job = [sys.executable, "-c", "import sys; x = b'x' * (90 << 20); sys.stdin.read()"]
    command = [FLOODMARK, "run", "--prometheus-textfile", path, "--", *job]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE) as process:
        wait_for(
            lambda: path.exists() and metrics(path.read_text()).get("used_bytes", 0) > 90 * MIB
        )
        assert re.search(r"^floodmark_running.* 1$", path.read_text(), re.MULTILINE)
    assert process.returncode == 0
    assert re.search(r"^floodmark_running.* 0$", path.read_text(), re.MULTILINE)
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["floodmark-runs", "job.prom"]


def test_mistakes_lose_nothing(run, tmp_path):
    source = export(run.runs, "stormlog", tmp_path / "events.json")
    before = source.read_bytes()
    for flags, code in [
        ([], 2),
        (["-f", "xml"], 2),
        (["-f", "csv", "-o", source], 2),
        (["-f", "csv", "--space", "gpu9"], 5),
        (["-f", "pprof", "-o", tmp_path / "none"], 5),
        (["-f", "csv", "-o", "/dev/full"], 1),
    ]:
        done = floodmark("export", source, *flags)
        assert (done.returncode, done.stderr.count("\n")) == (code, 1), flags
    assert (source.read_bytes(), list(tmp_path.iterdir())) == (before, [source])
    assert floodmark("run", "--prometheus-textfile", tmp_path / "a" / "b", "true").returncode == 2
