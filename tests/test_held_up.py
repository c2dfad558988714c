"""The recorder is stopped at any point of a tick, and the job moves its memory meanwhile."""

import pytest

from support import MIB, PACKAGE_ENV, ROOT, record_script

# Idle processes lengthen each tick, so that at this rate a stop mostly falls inside one.
PRELUDE = """
import contextlib, os, random, signal, time
from floodmark import phase
from running import recorder_of, stat_fields
recorder, idlers = recorder_of(os.getppid()), []
random.seed(1)

def fork(work):
    if not (pid := os.fork()):
        work()
        os._exit(0)
    return pid

def end(pid):
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)

@contextlib.contextmanager
def held_up():
    time.sleep(0.015 + random.random() / 500)
    os.kill(recorder, signal.SIGSTOP)
    while stat_fields(recorder)[0] != "T":
        pass
    yield
    time.sleep(0.02)
    os.kill(recorder, signal.SIGCONT)
    time.sleep(0.015)

go, done = os.pipe(), os.pipe()

def serve():
    block = None
    while os.read(go[0], 1):
        with phase("work"):
            block = None if block else make()
        os.write(done[1], b"x")

def toggle():
    os.write(go[1], b"x")
    os.read(done[0], 1)

idlers += [fork(signal.pause) for _ in range(40)]
"""

KEPT = """
idlers.append(fork(serve))
for _ in range(ROUNDS):
    block = make()
    with held_up():
        del block
        toggle()
    toggle()
"""

BRIEF = """
idlers.append(fork(serve))
for _ in range(ROUNDS):
    with held_up():
        make()
        toggle()
    toggle()
"""

KILLED = """
for _ in range(ROUNDS):
    worker = fork(serve)
    toggle()
    with held_up():
        end(worker)
        block = make()
    del block
"""


def record(directory, moves, rounds, make):
    source = f"{PRELUDE}make = lambda: {make}\nROUNDS = {rounds}{moves}for pid in idlers: end(pid)"
    env = {"PYTHONPATH": f"{PACKAGE_ENV['PYTHONPATH']}:{ROOT / 'tests'}"}
    return record_script(directory, source, flags=["-i", "0.001"], env=env)


@pytest.mark.parametrize("moves", [KEPT, BRIEF, KILLED], ids=["kept", "brief", "killed"])
def test_a_block_that_changes_hands_counts_once(tmp_path, moves):
    run = record(tmp_path, moves, 60, "bytes(1 << 30)")
    job = run.space()["allocated_peak_bytes"]
    assert 1024 * MIB <= job < 1200 * MIB
    assert 1024 * MIB <= run.report["phases"][0]["spaces"][0]["allocated_peak_bytes"] <= job


def test_pages_that_change_hands_count_once(tmp_path):
    run = record(tmp_path, KEPT, 10, "b'x' * (200 << 20)")
    assert 200 * MIB < run.space()["used_peak_bytes"] < 400 * MIB
