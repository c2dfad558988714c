"""Other tools' text files and jobs' logs, as people really save them, alone and together."""

import gzip
import json
import os
import pty
import random
import re
import select
import shutil
import subprocess
import sys
import textwrap

import pytest

from support import (
    FLOODMARK,
    GIB,
    MIB,
    ROOT,
    SHARED,
    execute,
    floodmark,
    line_of,
    report,
    wait_for,
    write_script,
)

FIXTURES = ROOT / "tests" / "fixtures"
SMI = FIXTURES / "nvidia_smi" / "two-gpus.csv"
MPROF = FIXTURES / "mprof" / "two-runs.dat"
GMPROF = FIXTURES / "gmprof" / "process.dat"
LOG = FIXTURES / "log" / "two-ranks.out"
SMI_PEAKS = [("gpu0", 12345 * MIB, 23028 * MIB), ("gpu1", 1200 * MIB, 23028 * MIB)]
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total\n"


def peaks(result):
    return [(s["name"], s["used_peak_bytes"], s["limit_bytes"]) for s in result["spaces"]]


def essence(result):
    durations = [session["duration_seconds"] for session in result["sessions"]]
    findings = [(f["kind"], f["line"], f["bytes"]) for f in result["findings"]]
    return peaks(result), durations, findings, result["warnings"]


def piped(text):
    done = floodmark("report", "--json", "-", input=text)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(text):
    done = floodmark("report", "-", input=text)
    assert (done.returncode, done.stdout) == (5, "")
    return done.stderr


def oom(result):
    (found,) = (each for each in result["findings"] if each["kind"] == "oom")
    return found


def test_mprof_has_every_run_its_children_and_its_functions():
    result = report(MPROF)
    assert [s["command"] for s in result["sessions"]] == ["python prepare.py", "python train.py"]
    assert peaks(result) == [("host", int(300.25 * MIB), None), ("host", 200 * MIB, None)]
    assert [p["used_peak_bytes"] for p in result["spaces"][1]["processes"]] == [70 * MIB, 8 * MIB]
    phases = {p["path"]: p["spaces"][0]["used_peak_bytes"] for p in result["phases"]}
    assert phases == {"__main__.main": 200 * MIB, "__main__.main / __main__.load": 180 * MIB}
    first = report(MPROF, "--session", result["sessions"][0]["id"])
    assert [s["command"] for s in first["sessions"]] == ["python prepare.py"]


def test_gmprof():
    result = report(GMPROF)
    assert peaks(result) == [("gpu1", int(512.5 * MIB), None)]
    assert (result["sessions"][0]["pid"], result["sessions"][0]["duration_seconds"]) == (4242, 1.5)
    whole = piped(GMPROF.read_text().replace(" process", " device_total"))
    assert whole["spaces"][0]["used_basis"] == "whole_device"


SAVES = {
    "gzip": lambda text: gzip.compress(text[:70].encode()) + gzip.compress(text[70:].encode()),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "bare utf-16": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVES)
def test_any_encoding_gives_the_clean_result(tmp_path, save):
    for path in SMI, MPROF, GMPROF, LOG:
        (tmp_path / "saved").write_bytes(SAVES[save](path.read_text()))
        assert essence(report(tmp_path / "saved")) == essence(report(path))


SHEETS = {
    "semicolons": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(", ", ";")),
    "tabs": lambda text: text.replace(", ", "\t"),
    "quoted": lambda text: re.sub(r"(?m)^(.+)$", r'"\1"', text.replace(", ", '","')),
    "titled": lambda text: "GPU log, March\n,,,,\n\n" + text.replace("\n", ",\n\n"),
    "floats": lambda text: text.replace(" MiB", ".0"),
    "thousands": lambda text: re.sub(r"(\d+)(\d{3}) MiB", r'"\1,\2"', text),
    "dots": lambda text: re.sub(r"(\d+)(\d{3}) MiB", r"\1.\2", text.replace(", ", ";")),
    "day first": lambda text: text.replace("2026/03/14", "14/03/2026"),
    "iso": lambda text: re.sub(r"2026/03/14 ([\d:.]+)", r"2026-03-14T\1+01:00", text),
    "date(1)": lambda text: re.sub(r"2026/03/14 ([\d:.]+)", r"Sat Mar 14 \1 UTC 2026", text),
    "date(1) in the US": lambda text: re.sub(
        r"2026/03/14 ([\d:.]+)", r"Sat 14 Mar 2026 \1 AM PDT", text
    ),
    "no day": lambda text: text.replace("2026/03/14 ", ""),
    "header again": lambda text: text + text.splitlines()[0],
}


@pytest.mark.parametrize("sheet", SHEETS)
def test_a_spreadsheets_save_gives_the_clean_result(sheet):
    assert essence(piped(SHEETS[sheet](SMI.read_text()))) == (SMI_PEAKS, [3.001], [], [])


def test_what_nvidia_smi_leaves_unsaid_is_assumed_aloud():
    result = report(FIXTURES / "nvidia_smi" / "bare.csv")
    assert peaks(result) == SMI_PEAKS
    assert "column 3 is assumed to be memory.used and column 2" in result["warnings"][0]
    assert "2 GPUs in turn" in result["warnings"][1]
    titled = piped("GPU log\n" + (FIXTURES / "nvidia_smi" / "bare.csv").read_text())
    assert peaks(titled) == SMI_PEAKS
    timeless = piped(SMI.read_text().replace("2026/03/14 09:", ""))
    assert (peaks(timeless), timeless["sessions"][0]["duration_seconds"]) == (SMI_PEAKS, None)


def test_a_log_of_power_alone_has_unknown_memory():
    result = piped("timestamp, power.draw [W]\n2026/03/14 09:00:00, 20 W\n")
    assert peaks(result) == [("gpu0", None, None)]
    assert result["warnings"] == ["stdin has no memory in it: add memory.used to --query-gpu."]


def test_a_torn_first_row_does_not_decide_the_columns():
    rows = [f"2026/03/14 09:00:0{i}.100, 0, {100 + i} MiB, 8192 MiB\n" for i in range(6)]
    first = rows[0].rstrip()
    for torn in first[:12], first[:28], first[:-10], first[17:], first[28:], "#?" + first[-9:]:
        result = piped("".join([torn + "\n", *rows[1:]]))
        assert peaks(result) == [("gpu0", 105 * MIB, 8192 * MIB)], torn
        assert result["sessions"][0]["duration_seconds"] == 4
        assert any(w.startswith("stdin, line 1: ") for w in result["warnings"]), torn


def test_gpus_are_told_apart_without_an_index_column():
    both = [("gpu0", 900 * MIB, 8192 * MIB), ("gpu1", 5 * MIB, 4096 * MIB)]
    assert peaks(piped("memory.used, memory.total\n" + "900, 8192\n5, 4096\n" * 3)) == both
    by_hand = piped("gpu, memory.used\n" + "0, 900\n1, 5\n" * 3)
    assert peaks(by_hand) == [("gpu0", 900 * MIB, None), ("gpu1", 5 * MIB, None)]
    busy = piped("gpu, memory.used\n0, 5\n35, 900\n98, 900\n97, 900\n")
    assert peaks(busy) == [("gpu0", 900 * MIB, None)]
    assert any("assumed to be of one GPU" in warning for warning in busy["warnings"])


def host_rows(host, pattern):
    """Two GPUs for five seconds. The second host starts a second before the first."""
    return [
        pattern.format(
            host=f"node{host}",
            task=host,
            time=f"2026/03/14 09:00:0{second + 2 - host}.000",
            gpu=gpu,
            used=1000 * host + 100 * gpu + second,
        )
        for second in range(5)
        for gpu in (0, 1)
    ]


HEADER = "timestamp, index, memory.used [MiB]"
ROW = "{time}, {gpu}, {used} MiB"
MERGES = {
    "column": ("hostname, " + HEADER, "{host}, " + ROW, "node"),
    "column with no header": ("", "{host}, " + ROW, "node"),
    "pdsh": ("node1: " + HEADER, "{host}: " + ROW, "node"),
    "srun": ("", "{task}: " + ROW, "task "),
    "uuids": (HEADER + ", uuid", ROW + ", GPU-{host}-{gpu}", None),
    "nothing": (HEADER, ROW, None),
}


@pytest.mark.parametrize("merge", MERGES)
def test_the_hosts_of_one_log_are_kept_apart(merge):
    header, pattern, name = MERGES[merge]
    first, second = host_rows(1, pattern), host_rows(2, pattern)
    orders = [first + second, [*first, header, *second]]
    if merge != "nothing":
        orders.append([row for pair in zip(first, second, strict=True) for row in pair])
    for rows in orders:
        result = piped("\n".join([header, *rows]))
        assert [peak // MIB for _, peak, _ in peaks(result)] == [2004, 2104, 1004, 1104]
        hosts = [(each["host"], each["duration_seconds"]) for each in result["sessions"]]
        assert hosts == [(name and f"{name}{host}", 4) for host in (2, 1)]
        assert any("start again" in each for each in result["warnings"]) == (merge == "nothing")


def test_sorted_rows_are_still_one_hosts():
    rows = host_rows(1, ROW)
    by_index = piped("\n".join([HEADER, *rows[::2], *rows[1::2]]))
    assert essence(by_index) == essence(piped("\n".join([HEADER, *rows])))
    backwards = piped("\n".join([HEADER, *reversed(rows)]))
    assert sorted(peaks(backwards)) == peaks(by_index)


@pytest.mark.parametrize(
    "header",
    [
        "Date,Time,Memory Used (MiB),Memory Max,ram",
        "date,time,gpu_mem_used_mb,gpu_mem_total_mb,mem_used_gb",
        "date,time,vram_used_mib,vram_total_mib,memory_total",
    ],
)
def test_a_header_written_by_hand(header):
    result = piped(header + "\n2026-03-14,09:00:00,900,8192,3\n2026-03-14,09:00:02,5,8192,3\n")
    assert essence(result) == ([("gpu0", 900 * MIB, 8192 * MIB)], [2], [], [])


@pytest.mark.parametrize(
    "header", ["elapsed_s,util,gpu_mem_mb", "ts,util,vram_mib", "seconds,gpu_util,used_mib"]
)
def test_a_heading_that_only_suggests_used_memory_is_assumed_aloud(header):
    result = piped(header + "\n0,5,900\n2,5,7\n")
    assert essence(result)[:2] == ([("gpu0", 900 * MIB, None)], [2])
    assert "column 3 is assumed" in result["warnings"][0]


def test_the_usual_heading_beats_a_loose_one():
    result = piped("timestamp,gpu_mem_mb,memory.used\n0,8192,900\n2,8192,7\n")
    assert essence(result) == ([("gpu0", 900 * MIB, None)], [2], [], [])


def test_times_of_day_run_on_past_midnight():
    result = piped("time, memory.used\n23:59:58, 5\n23:59:59, 6\n00:00:01, 7\n")
    assert essence(result) == ([("gpu0", 7 * MIB, None)], [3], [], [])


def test_a_spreadsheets_minutes_and_seconds_run_on_past_the_hour():
    result = piped("timestamp,memory.used\n59:58.5,5\n20:00.0,6\n45:00.0,6\n00:01.5,7\n")
    assert result["sessions"][0]["duration_seconds"] == 3603
    assert "under half an hour apart" in result["warnings"][0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "stdin is empty"),
        ("step 1\nstep 2\n", "no out-of-memory message"),
        ("pid, used_gpu_memory [MiB]\n41, 20 MiB\n", "stdin lists processes"),
        ("2026/03/14 09:00:00.100, 0, 1200\n", "add the --query-gpu list"),
        ("index;memory.used\n0;12.000\n", "line 2: the '.' in \"12.000\" may mark thousands"),
        ("CMDLINE python\nMEM 1\n", "no readings. stdin, line 2"),
        ("memory.used\n1" + ",1" * 17000, "limit of 16384 columns"),
        ("PK\x03\x04", "zip"),
        ("1200, 8192\n1300, 8192\n", "add the --query-gpu list"),
        ("| NVIDIA-SMI 550.54    Driver Version: 550.54 |\n", "--format=csv"),
        ("2026/03/14 09:00:00.100, NVIDIA L4, 35, 1200\n", "add the --query-gpu list"),
        ("# gpu     fb\n# Idx     MB\n    0    900\n", "not dmon"),
        ("timestamp,mem_mib\n0,900\n", "no other format"),
    ],
    ids=range(13),
)
def test_a_refusal_names_the_cause(text, cause):
    assert cause in refusal(text)


def test_an_endless_line_is_refused():
    assert "line 2: longer than the limit" in refusal("start\n" + "x" * (17 * MIB))


@pytest.mark.parametrize(("path", "number"), [(SMI, 6), (MPROF, 4), (GMPROF, 10)])
def test_a_torn_line_costs_only_itself(path, number):
    lines = path.read_text().splitlines()
    clean = peaks(report(path))
    rng = random.Random(number)
    for _ in range(15):
        torn = lines[number - 1][: rng.randrange(1, len(lines[number - 1]) - 10)]
        torn = rng.choice(["", '"', "\0\0"]) + torn
        result = piped("\n".join([*lines[: number - 1], torn, *lines[number:], ""]))
        assert peaks(result) == clean
        assert [w.split(":")[0] for w in result["warnings"]] == [f"stdin, line {number}"]


def test_gzip_that_is_cut_short_keeps_its_start(tmp_path):
    rows = "".join(f"MEM {900 - i / 100} {1760000000 + i}\n" for i in range(5000))
    (tmp_path / "cut").write_bytes(gzip.compress(rows.encode())[:-2000])
    result = report(tmp_path / "cut")
    assert peaks(result) == [("host", 900 * MIB, None)]
    assert any("gzip data is cut short" in warning for warning in result["warnings"])


def test_a_long_read_shows_its_progress_on_a_terminal_and_wipes_it():
    reader, terminal = pty.openpty()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": terminal}
    with subprocess.Popen([FLOODMARK, "report", "-"], **pipes) as process:
        rows = b"MEM 1.0 1760000000.0\n" * 20000
        wait_for(lambda: process.stdin.write(rows) and select.select([reader], [], [], 0)[0])
    shown = b""
    while not shown.endswith(b"\033[K"):
        shown += os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
    assert re.search(rb"reading: [\d.]+ .iB", shown)
    assert process.returncode == 0


def test_a_leak_shows_in_any_format():
    rng = random.Random(1)
    rows = (f"{1760000000 + i}, {2000 + 20 * i + rng.randrange(50)}\n" for i in range(600))
    result = piped("timestamp, memory.used\n" + "".join(rows))
    assert [finding["kind"] for finding in result["findings"]] == ["leak"]


RAMP, IDLE = [20_000 + 85 * i for i in range(720)], [4] * 12


@pytest.mark.parametrize(
    ("sizes", "leaks"),
    [
        (IDLE + RAMP + 120 * IDLE, True),
        (IDLE + RAMP + IDLE + RAMP, True),
        (IDLE + [81_500] * 900 + IDLE + RAMP[:400], True),
        (IDLE + [30_000] * 720 + 40 * IDLE + [60_000] * 300 + IDLE, False),
        (RAMP[:100] * 8, False),
        (IDLE + [60_000] * 720 + IDLE + RAMP[:480:20] + 20 * IDLE, False),
    ],
    ids=["then idle", "restarted", "after a larger job", "two flat jobs", "sawtooth", "a load"],
)
def test_each_job_in_a_cards_log_is_judged_over_its_own_life(sizes, leaks):
    rows = (f"{1760000000 + 5 * i}, {size}\n" for i, size in enumerate(sizes))
    found = piped("timestamp, memory.used\n" + "".join(rows))["findings"]
    rates = [each["evidence"]["bytes_per_second"] for each in found if each["kind"] == "leak"]
    assert rates == pytest.approx([17 * MIB] * leaks, rel=0.02)
    assert not leaks or sizes[12] > 80_000 or len(found) == 1


def test_a_message_may_be_wrapped_at_any_column():
    message = (
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 12.50 GiB. GPU 3 has a "
        "total capacity of 79.15 GiB of which 11.12 GiB is free. Including non-PyTorch memory, "
        "this process has 68.02 GiB memory in use. Of the allocated memory 41.47 GiB is allocated "
        "by PyTorch, and 388.21 MiB is reserved by PyTorch but unallocated."
    )
    whole = piped(message)
    for width in range(60, 101):
        for lines in re.findall(f".{{1,{width}}}", message), textwrap.wrap(message, width):
            result = piped("\n".join(lines))
            assert (result["spaces"], oom(result)) == (whole["spaces"], oom(whole)), lines


def test_interleaved_ranks_keep_their_own_tracebacks():
    result = report(LOG)
    found = oom(result)
    assert (found["file"], found["line"], found["rank"]) == ("/job/train.py", 58, 1)
    assert (found["space"], found["bytes"]) == ("gpu1", 2 * GIB)
    assert "fragmentation" in found["message"]
    assert result["warnings"] == []
    text = floodmark("report", LOG).stdout
    assert "two-ranks.out (log): the job ran out of memory on gpu1" in text
    assert re.search(r"9\.0 GiB  reserved but unallocated", text)
    assert "train.py:58  logits = model(tokens)" in text


def test_a_notebooks_traceback_and_a_wrapped_message():
    found = oom(report(FIXTURES / "log" / "notebook.txt"))
    assert (found["file"], found["line"]) == ("Cell In[7]", 2)
    assert (found["space"], found["bytes"]) == ("gpu2", 128 * MIB)


def test_a_loggers_prefix_and_colours_are_looked_past():
    lines = [line[9:] for line in LOG.read_text().splitlines() if line.startswith("[rank1]")]
    text = "".join(f"\033[31mERROR 09:00:01 [engine.py:2]\033[0m {line}\n" for line in lines)
    assert oom(piped(text))["line"] == 58


def test_another_errors_traceback_gives_no_line():
    other = 'Traceback (most recent call last):\n  File "a.py", line 3, in f\n    g()\n'
    assert oom(piped(other + "KeyError: 'x'\n" + OOM))["line"] is None
    assert oom(piped(other + "jobs.Timeout: late\n" + OOM))["line"] is None
    assert oom(piped(other + other + OOM))["line"] is None
    assert oom(piped(other + OOM))["line"] == 3
    source = other.replace("g()", 'if "CUDA out of memory" in said: g()') + "KeyError: 'x'\n"
    assert "no out-of-memory message" in refusal(source)


def test_code_that_mentions_the_error_is_no_error():
    assert "no out-of-memory message" in refusal('if "CUDA out of memory" in str(error):\n')


def test_a_message_pasted_from_a_web_page():
    assert oom(piped(OOM.replace(" ", "\u00a0")))["bytes"] == 2 * GIB


def test_a_log_that_starts_with_a_query_is_still_a_log():
    steps = "step 1 loss 2.3\n" * 5000
    assert oom(piped("index, memory.used [MiB]\n0, 3 MiB\n" + steps + OOM))["bytes"] == 2 * GIB


def test_pythons_own_traceback(tmp_path):
    script = write_script(tmp_path, "def load():\n    bytearray(1 << 59)  # here\nload()\n")
    found = oom(piped(execute(sys.executable, script).stderr))
    assert (found["space"], found["line"]) == ("host", line_of(script, "here"))


def test_slurms_kill():
    (found,) = report(FIXTURES / "log" / "killed.out")["findings"]
    assert (found["kind"], found["severity"], found["space"]) == ("killed", "critical", "host")


def test_files_named_together_are_shown_together():
    assert len(report(SMI, GMPROF, SMI)["sessions"]) == 2
    assert "process.dat gpu1" in floodmark("report", SMI, GMPROF).stdout


def test_a_directory_gives_its_newest_files_that_share_a_time(tmp_path):
    for path in MPROF, SMI:
        shutil.copy(path, tmp_path)
    same_time = GMPROF.read_text().replace("03-01 23:59:59", "03-14 09:00:01")
    (tmp_path / "job.dat").write_text(same_time.replace("03-02 00:00:00", "03-14 09:00:02"))
    (tmp_path / "notes.txt").write_text("nothing about it\n")
    result = report(tmp_path)
    assert [s["origin"] for s in result["sessions"]] == ["nvidia-smi log", "gmprof recording"]
    assert result["warnings"] == []
    assert any("2 more sessions" in note for note in result["notes"])


def samples(folder):
    path = SHARED / "samples" / folder / "expected.json"
    if not path.exists():
        pytest.skip(f"{path.parent} is absent")
    return [(path.parent / name, wanted) for name, wanted in json.loads(path.read_text()).items()]


def test_real_mprof_recordings():
    for path, wanted in samples("mprof"):
        result = report(path)
        found = [space["used_peak_bytes"] for space in result["spaces"]]
        assert found == pytest.approx([run["peak_bytes"] for run in wanted["runs"]], abs=1)
        children = [child["used_peak_bytes"] for child in result["spaces"][-1]["processes"]]
        assert children == pytest.approx(list(wanted["child_peak_bytes"].values()), abs=1)


def test_real_nvidia_smi_logs():
    for path, wanted in samples("nvidia-smi"):
        result, gpus = report(path), wanted["gpus"]
        assert peaks(result) == [
            (f"gpu{index}", gpu["peak_bytes"], gpu["total_bytes"]) for index, gpu in gpus.items()
        ]
        assert result["sessions"][0]["duration_seconds"] == pytest.approx(
            gpus["0"]["seconds"], abs=0.01
        )


def test_messages_of_every_library():
    for path, wanted in samples("oom-messages"):
        result = report(path)
        if not wanted.get("fatal", True):
            assert result["findings"] == []
            continue
        (space,) = result["spaces"]
        assert oom(result)["bytes"] == wanted["tried"]
        assert space["allocated_peak_bytes"] == wanted.get("allocated")
        assert space["limit_bytes"] == wanted.get("capacity", space["limit_bytes"])
        assert space["name"].endswith(str(wanted.get("device", "")))
        assert (space["name"] == "host") == (wanted["backend"] == "cpu")
