"""Distributed jobs under real launchers, on loopback."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from corpus import TWINS_ENV
from support import (
    FLOODMARK,
    GPUSIM,
    MIB,
    Recording,
    execute,
    floodmark,
    line_of,
    report,
    wait_for,
    write_script,
)

# All settle; then the rank named by the argument grows, and the others follow two seconds later.
# They wait in slices, of which a stall can swallow only one, and note when they rose.
STEPS = """
import multiprocessing, pathlib, time
def wait(seconds):
    for _ in range(round(seconds * 10)):
        time.sleep(0.1)
def train(rank, first, barrier):
    model = b"m" * (100 << 20)
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(1,))
    worker.start()
    barrier()
    wait(2 if rank == first else 4)
    before = time.monotonic()
    if first >= 0:
        kept = b"k" * ((300 if rank == first else 150) << 20)  # rise
    wait(0.2)
    pathlib.Path(f"rose{rank}").write_text(f"{before} {time.monotonic()}")
    wait(2.3 if rank == first else 0.3)
    barrier()
"""

TORCH = (
    STEPS
    + """
import sys, torch.distributed as dist
dist.init_process_group("gloo")
train(dist.get_rank(), int(sys.argv[1]), dist.barrier)
dist.destroy_process_group()
"""
)

PLAIN = (
    STEPS
    + """
import os, sys
rank = os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["SLURM_PROCID"]
train(int(rank), int(sys.argv[1]), lambda: None)
"""
)


def kinds(result, kind):
    return [finding for finding in result["findings"] if finding["kind"] == kind]


def assert_rose_first(result, script, rank, size):
    assert [entry["rank"] for entry in result["ranks"]] == list(range(size))
    (finding,) = kinds(result, "first_rank")
    assert (finding["rank"], finding["line"]) == (rank, line_of(script, "rise"))
    assert round(finding["bytes"] / MIB / 10) == 30
    rose = [[*map(float, script.with_name(f"rose{n}").read_text().split())] for n in range(size)]
    before, after = rose.pop(rank)
    least, most = min(r[0] for r in rose) - after, min(r[1] for r in rose) - before
    assert least - 0.3 < finding["evidence"]["lead_seconds"] < most + 0.3
    assert [entry["rank"] for entry in result["ranks"] if entry["tightest"]] == [rank]
    assert all(entry["headroom_bytes"] > 0 for entry in result["ranks"])
    assert result["warnings"] == []


def test_one_recorder_for_each_torchrun_node(tmp_path):
    script = write_script(tmp_path, TORCH)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    nodes = [
        subprocess.Popen(
            [FLOODMARK, "run", "-q", "--", *torchrun, f"--node-rank={node}", script, "1"],
            cwd=tmp_path,
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        )
        for node in (0, 1)
    ]
    assert [node.wait(timeout=300) for node in nodes] == [0, 0]
    result = report(tmp_path / "floodmark-runs")
    assert len(result["sessions"]) == 2
    assert_rose_first(result, script, rank=1, size=2)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_one_recorder_for_each_mpi_task(tmp_path):
    script = write_script(tmp_path, PLAIN)
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "3"]
    mpirun += ["--mca", "oob_tcp_if_include", "lo", "--mca", "plm_rsh_agent", "false"]
    for first in (2, -1):
        done = execute(*mpirun, FLOODMARK, "run", sys.executable, script, first, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        result = report(tmp_path / "floodmark-runs")
        assert len(result["sessions"]) == 3
        if first >= 0:
            assert_rose_first(result, script, rank=first, size=3)
        else:
            assert result["findings"] == []


def left_out(session, rank=1):
    why = f"Rank {rank}'s recording seems to be of an earlier run"
    return f"{why}, and is left out: see --session {session}."


def killed_before(session, rank):
    why = f"Rank {rank} was retried. An earlier attempt was killed by SIGKILL"
    return f"{why}, and is left out: see --session {session}."


def pod(directory, index, source="", **env):
    """Records one pod of an indexed Job, and returns its session's id."""
    env |= {"FLOODMARK_JOB_ID": "j", "JOB_COMPLETION_INDEX": str(index)}
    before = set(directory.glob("runs/*"))
    run = Recording(directory, sys.executable, "-c", source, env=env)
    (made,) = set(run.runs.iterdir()) - before
    return report(made)["sessions"][0]["id"]


KILLED = "import os; os.kill(os.getpid(), 9)"


# Pods in turn, of which those with a ! are killed; then places in that list.
@pytest.mark.parametrize(
    ("pods", "shown", "killed", "missed"),
    [
        ("0 1 2 1", [0, 3, 2], None, None),
        ("0! 1 2 0", [3, 1, 2], 0, None),
        ("0! 1! 2 1 0", [4, 3, 2], 1, None),
        ("0 1! 2 0 1 2", [3, 4, 5], None, None),
        ("0 1 1 0", [3, 2], None, None),
        ("0 1 2 0 1", [3, 4], None, 2),
        ("0! 1 2 0 1", [3, 4], None, 2),
        ("0 1 2 0! 1 2 0", [6, 4, 5], 3, None),
    ],
)
def test_an_indexed_job_is_the_latest_attempts_of_its_last_run(
    tmp_path, pods, shown, killed, missed
):
    indices = [int(each[0]) for each in pods.split()]
    ids = [pod(tmp_path, each[0], KILLED if "!" in each else "") for each in pods.split()]
    result = report(tmp_path / "runs")
    assert [entry["session"] for entry in result["ranks"]] == [ids[at] for at in shown]
    assert len(result["sessions"]) == len(shown)
    warnings = [] if killed is None else [killed_before(ids[killed], indices[killed])]
    warnings += [] if missed is None else [left_out(ids[missed], indices[missed])]
    assert result["warnings"] == warnings


def test_a_rank_that_ends_at_once_is_listed(tmp_path):
    for _ in range(20):
        result = Recording(tmp_path, "true", env={"RANK": "0", "WORLD_SIZE": "2"}).report
        assert [entry["rank"] for entry in result["ranks"]] == [0]


def test_a_failed_rank_that_a_rerun_lacks_is_doubted(tmp_path):
    for index, source in [(0, KILLED), (1, KILLED), (0, "")]:
        pod(tmp_path, index, source)
    warning = "Rank 1 failed before rank 0 came again, and may be of an earlier run."
    assert warning in report(tmp_path / "runs")["warnings"]


@contextlib.contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def running_pod(tmp_path, index, **size):
    """Yields a pod's recorder and its capture, once that can be read."""
    before = set(tmp_path.glob("runs/*"))
    source = "import sys; x = b'x' * (200 << 20); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [FLOODMARK, "run", "-q", "-o", tmp_path / "runs", "--", sys.executable, "-c", source],
        env={**os.environ, "FLOODMARK_JOB_ID": "j", "JOB_COMPLETION_INDEX": str(index), **size},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as first:
        first.stdout.readline()
        (made,) = wait_for(lambda: set(tmp_path.glob("runs/*")) - before)
        wait_for(lambda: floodmark("report", made).returncode == 0)
        yield first, made


def test_a_running_rank_has_not_failed(tmp_path):
    killed = pod(tmp_path, 0, KILLED)
    with running_pod(tmp_path, 1) as (recorder, _), stopped(recorder):
        pod(tmp_path, 0)
        assert report(tmp_path / "runs")["warnings"] == [killed_before(killed, 0)]


def test_a_running_rank_is_of_the_newest_run_whenever_it_last_wrote(tmp_path):
    with running_pod(tmp_path, 1) as (recorder, _), stopped(recorder):
        pod(tmp_path, 0)
        pod(tmp_path, 0)
        result = report(tmp_path / "runs")
    assert ([entry["rank"] for entry in result["ranks"]], result["warnings"]) == ([0, 1], [])


def test_an_attempt_that_still_runs_was_not_cut_short(tmp_path):
    with running_pod(tmp_path, 0):
        pod(tmp_path, 0)
        (warning,) = report(tmp_path / "runs")["warnings"]
    assert "An earlier attempt is still running, and is left out" in warning


def cut_short(tmp_path, index, **size):
    with running_pod(tmp_path, index, **size) as (recorder, made):
        recorder.kill()
    wait_for(lambda: report(made)["sessions"][0]["status"] == "interrupted")


def test_a_rank_whose_end_is_unknown_is_not_said_to_have_failed(tmp_path):
    pod(tmp_path, 0, KILLED)
    cut_short(tmp_path, 1)
    pod(tmp_path, 0)
    warning = "Rank 1 was cut short before rank 0 came again, and may be of an earlier run."
    assert warning in report(tmp_path / "runs")["warnings"]


@pytest.mark.parametrize(
    ("index", "size", "whose"),
    [
        (2, {"WORLD_SIZE": "3"}, "rank 2"),
        (0, {"WORLD_SIZE": "3"}, "rank 0"),
        (0, {}, "rank 0"),
        (0, {"WORLD_SIZE": "1"}, "the job"),
    ],
)
def test_a_recording_that_stops_says_whose_end_is_unknown(tmp_path, index, size, whose):
    cut_short(tmp_path, index, **size)
    warning = report(tmp_path / "runs")["warnings"][0]
    assert re.fullmatch(f"The recording stops after .*: how {whose} ended is unknown.", warning)


def test_a_rank_that_lingers_from_a_larger_run_is_not_joined(tmp_path):
    with running_pod(tmp_path, 1, WORLD_SIZE="2"):
        pod(tmp_path, 0, WORLD_SIZE="2")
        rerun = pod(tmp_path, 0, WORLD_SIZE="1")
    assert [session["id"] for session in report(tmp_path / "runs")["sessions"]] == [rerun]


@pytest.mark.parametrize("size", [{}, {"WORLD_SIZE": "2"}])
def test_a_rank_that_runs_on_is_joined_with_anothers_retry(tmp_path, size):
    with running_pod(tmp_path, 0, **size):
        killed, retry = pod(tmp_path, 1, KILLED, **size), pod(tmp_path, 1, **size)
    result = report(tmp_path / "runs")
    assert [entry["rank"] for entry in result["ranks"]] == [0, 1]
    assert result["ranks"][1]["session"] == retry
    assert result["warnings"] == [killed_before(killed, 1)]
    assert floodmark("check", tmp_path / "runs", "--max-peak", "host=100MiB").returncode == 4
    alone = report(tmp_path / "runs", "--session", killed)
    assert alone["warnings"] == ["1 of 2 ranks is not shown: 0."]


def test_a_requeued_job_is_not_joined_with_its_earlier_run(tmp_path):
    for ranks in ([0, 1, 2], [0, 2]):
        for rank in ranks:
            env = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "3", "SLURM_PROCID": str(rank)}
            run = Recording(tmp_path, "sleep", "0.1", env={**env, "SLURM_STEP_ID": "0"})
            if rank == 1:
                earlier = run.report["sessions"][-1]["id"]
        execute("sleep", "2")
    assert [entry["rank"] for entry in run.report["ranks"]] == [0, 2]
    assert run.report["warnings"] == [left_out(earlier), "1 of 3 ranks is not shown: 1."]


@pytest.mark.parametrize(("step", "size"), [({}, 1), ({"SLURM_STEP_ID": "0"}, 4)])
def test_slurms_tasks_are_ranks_only_in_a_step(tmp_path, step, size):
    env = {"SLURM_JOB_ID": "10", "SLURM_NTASKS": "4", "SLURM_PROCID": "0", **step}
    result = Recording(tmp_path, sys.executable, "-c", "", env=env).report
    assert result["world_size"] == size
    assert result["warnings"] == (["3 of 4 ranks have no recording here: 1-3."] if step else [])


def test_a_nodes_summary_does_not_miss_the_other_nodes(tmp_path):
    run = Recording(tmp_path, sys.executable, "-c", "", env={"RANK": "0", "WORLD_SIZE": "2"})
    assert "finished after" in run.done.stderr
    assert "of 2 ranks" not in run.done.stderr
    assert run.report["warnings"] == ["1 of 2 ranks has no recording here: 1."]


def test_a_restarted_rank_is_one_rank(tmp_path):
    worker = f"{sys.executable} -c 'import time; x = b\"x\" * (50 << 20); time.sleep(0.5)'"
    attempt = f"RANK=0 {worker} & RANK=1 {worker}; wait; sleep 0.3"
    run = Recording(tmp_path, "sh", "-c", f"{attempt}; {attempt}", env={"WORLD_SIZE": "2"})
    assert [(entry["rank"], entry["restarts"]) for entry in run.report["ranks"]] == [(0, 1), (1, 1)]


def test_a_retry_that_stays_small_replaces_the_attempt_that_leaked(tmp_path):
    source = "import os, time; x = b'x' * (int(os.environ['SIZE']) << 20); time.sleep(0.5)"
    worker = f"RANK=0 {sys.executable} {write_script(tmp_path, source)}"
    attempts = f"SIZE=400 {worker}; sleep 0.3; SIZE=20 {worker}; true"
    (rank,) = Recording(tmp_path, "sh", "-c", attempts, env={"WORLD_SIZE": "1"}).report["ranks"]
    assert (rank["restarts"], rank["peak_bytes"] < 100 << 20) == (1, True)


def test_a_rank_that_leaks_from_its_first_step_is_first(tmp_path):
    source = """
        import os
        from twins import lasting_steps
        kept = []
        for _ in lasting_steps(120, 2.4):
            block = b"x" * (2 << 20)  # rise
            if os.environ["RANK"] == "1":
                kept.append(block)
    """
    script = write_script(tmp_path, source)
    job = f"for RANK in 0 1 2; do RANK=$RANK {sys.executable} {script} & done; wait"
    run = Recording(tmp_path, "sh", "-c", job, script=script, env={**TWINS_ENV, "WORLD_SIZE": "3"})
    for kind in "leak", "first_rank":
        assert [(f["rank"], f["line"]) for f in run.findings(kind)] == [(1, run.line("rise"))]


def test_like_ranks_have_like_peaks_though_they_share_pages(tmp_path):
    (tmp_path / "weights").write_bytes(b"w" * (80 * MIB))
    source = """
        import mmap, os, time
        with open("weights", "rb") as file:
            weights = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        weights[::4096]
        open("ready" + os.environ["RANK"], "w").close()
        while not (os.path.exists("ready0") and os.path.exists("ready1")):
            time.sleep(0.02)
        time.sleep(1)
        len(b"x" * (50 << 20))
        time.sleep(1)
    """
    script = write_script(tmp_path, source)
    job = f"for RANK in 0 1; do RANK=$RANK {sys.executable} {script} & done; wait"
    run = Recording(tmp_path, "sh", "-c", job, env={"WORLD_SIZE": "2"})
    assert [130 < entry["peak_bytes"] / MIB < 170 for entry in run.report["ranks"]] == [True, True]


def test_a_rank_without_a_gpu_is_said_to_have_the_hosts_peak(tmp_path):
    source = """
        import ctypes, os, time
        if os.environ["RANK"] == "0":
            ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(36 << 20))
        time.sleep(1.5)
    """
    script = write_script(tmp_path, source)
    job = f"for RANK in 0 1; do RANK=$RANK {sys.executable} {script} & done; wait"
    run = Recording(tmp_path, "sh", "-c", job, prefix=[GPUSIM, "--"], env={"WORLD_SIZE": "2"})
    assert re.search(r"peaks 0: 100.0 MiB, 1: [\d.]+ MiB \(host\)", run.done.stderr)


def test_a_lone_rank_goes_unnamed(tmp_path):
    job = "import time; time.sleep(0.3); len(b'x' * (200 << 20)); time.sleep(0.5)"
    run = Recording(tmp_path, sys.executable, "-c", job, env={"RANK": "0", "WORLD_SIZE": "1"})
    assert [finding["rank"] for finding in run.findings("spike")] == [0]
    assert "spike" in run.done.stderr
    assert "Rank 0" not in run.done.stderr


def test_a_stray_context_and_a_collective_on_the_simulator(tmp_path):
    script = write_script(
        tmp_path,
        """
        import ctypes, os, time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        flag = torch.zeros(1, device="cuda")  # stray
        torch.cuda.set_device(dist.get_rank())
        model = torch.zeros(200 << 20, dtype=torch.uint8, device="cuda")
        time.sleep(2)
        dist.barrier()
        # As NCCL does, take a buffer from the runtime and not from PyTorch's allocator.
        runtime, buffer = ctypes.CDLL(None), ctypes.c_void_p()
        assert runtime.cudaMalloc(ctypes.byref(buffer), ctypes.c_size_t(500 << 20)) == 0
        for _ in range(12):  # a stall could swallow one long sleep, and with it every reading
            time.sleep(0.05)
        runtime.cudaFree(buffer)
        time.sleep(2)
        dist.destroy_process_group()
        """,
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        torchrun += ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    prefix = (GPUSIM, "--gpus", "2", "--memory", "4GiB", "--")
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    run = Recording(tmp_path, *torchrun, script, prefix=prefix, script=script, env=env)
    assert run.done.returncode == 0, run.done.stderr
    assert [entry["space"] for entry in run.report["ranks"]] == ["gpu0", "gpu1"]
    (stray,) = run.findings("stray_context")
    assert (stray["rank"], stray["space"], stray["line"]) == (1, "gpu0", run.line("stray"))
    (collective,) = run.findings("collective")
    assert (collective["bytes"], collective["evidence"]["ranks_together"]) == (500 * MIB, 2)
    assert run.findings("first_rank") == []
    assert [finding["rank"] for finding in run.findings("hidden_memory")] == [0, 1]
    assert run.done.stderr.count("hidden memory") == 1
    assert "Rank 0, and 1 more alike" in run.done.stderr


@pytest.mark.parametrize(
    "extra",
    ["make(300, 0), make(1, 1)", "rank and make(300, 0)", "make(1, 0) if rank else make(40, 2)"],
)
def test_tensors_on_other_cards_do_not_move_a_rank(tmp_path, extra):
    script = write_script(
        tmp_path,
        f"""
        import os, torch
        rank = int(os.environ["RANK"])
        make = lambda mib, card: torch.zeros(mib << 20, dtype=torch.uint8, device=card)
        kept = make(100, rank), {extra}
        """,
    )
    both = 'RANK=0 "$@" & RANK=1 "$@" && wait $!'
    prefix = (GPUSIM, "--gpus", "3", "--memory", "4GiB", "--")
    run = Recording(tmp_path, "sh", "-c", both, "sh", sys.executable, script, prefix=prefix)
    assert run.done.returncode == 0, run.done.stderr
    assert [entry["space"] for entry in run.report["ranks"]] == ["gpu0", "gpu1"]
