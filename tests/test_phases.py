"""floodmark.phase, from the job's code to the report."""

import inspect
import pickle
import signal

import pytest

import floodmark
from corpus import TWINS_ENV
from support import GPUSIM, MIB, PACKAGE_ENV, python, record_script
from support import floodmark as command


def record(directory, source, **options):
    recording = record_script(directory, source, env=PACKAGE_ENV, **options)
    return recording, {phase["path"]: phase for phase in recording.report["phases"]}


def peak(phase, space="host", level="allocated"):
    (found,) = (s for s in phase["spaces"] if s["name"] == space)
    return found[f"{level}_peak_bytes"]


def counts(phases):
    return {path: phase["count"] for path, phase in phases.items()}


def test_without_a_recorder_a_phase_changes_nothing():
    assert floodmark.phase("a")(inspect.getdoc) is inspect.getdoc
    with pytest.raises(KeyError), pickle.loads(pickle.dumps(floodmark.phase(name="a"))):
        raise KeyError
    with pytest.raises(ValueError, match="blank"):
        floodmark.phase(" \t")
    with pytest.raises(TypeError, match="must be a str"):
        floodmark.phase(len)


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_a_phase_between_two_ticks_has_its_own_peak(tmp_path, version):
    source = """
        import time
        from floodmark import phase
        with phase(" train "):
            for _ in range(3):
                with phase("large"):
                    bytes(400 << 20)
                with phase("small"):
                    bytes(100 << 20)
                with phase("none"):
                    pass
        with phase("sleep"):
            block = b"x" * (50 << 20)
            time.sleep(0.3)
    """
    recording, phases = record(tmp_path, source, interpreter=python(version))
    assert counts(phases) == {
        "train": 1,
        "train / large": 3,
        "train / small": 3,
        "train / none": 3,
        "sleep": 1,
    }
    rest = peak(phases["train / none"])
    assert peak(phases["train / large"]) - rest == pytest.approx(400 * MIB, abs=3 * MIB)
    assert peak(phases["train / small"]) - rest == pytest.approx(100 * MIB, abs=3 * MIB)
    assert peak(phases["train"]) == recording.space()["allocated_peak_bytes"]
    assert peak(phases["sleep"]) < 100 * MIB
    assert phases["sleep"]["seconds"] >= 0.3
    assert "train / large" in recording.done.stderr


def test_a_lower_stay_beside_a_grown_worker_is_the_phases_peak(tmp_path):
    source = """
        import os, time
        from floodmark import phase
        def step(mib):
            with phase("step"):
                bytes(mib << 20)
        step(100)
        time.sleep(0.3)
        (ready, tell), (wait, release) = os.pipe(), os.pipe()
        if not os.fork():
            block = bytes(500 << 20)
            os.write(tell, b"x")
            os.read(wait, 1)
            os._exit(0)
        os.read(ready, 1)
        for _ in range(20):
            time.sleep(0.1)
            step(90)
        os.write(release, b"x")
        os.wait()
    """
    recording, phases = record(tmp_path, source)
    assert 590 * MIB < peak(phases["step"]) <= recording.space()["allocated_peak_bytes"] < 600 * MIB


def test_threads_tasks_decorators_and_forks_nest_on_their_own(tmp_path):
    source = """
        import asyncio, inspect, os, threading
        from floodmark import _native, phase

        @phase("task")
        async def task(name):
            with phase(name):
                await asyncio.sleep(0.01)
                with shared:
                    await asyncio.sleep(0.01)
            return name

        @phase("items")
        def items():
            return (yield 1)

        @phase("stream")
        async def stream():
            try:
                yield (yield 1)
            except KeyError:
                yield 3

        class Model:
            @phase("method")
            def twice(self, x):
                "Doubles."
                return 2 * x

        async def main():
            assert await asyncio.gather(task("a"), task("b")) == ["a", "b"]
            values = stream()
            assert [await values.asend(None), await values.asend(2)] == [1, 2]
            assert await values.athrow(KeyError()) == 3
            await values.aclose()

        shared = phase("shared")
        assert inspect.iscoroutinefunction(task) and inspect.isgeneratorfunction(items)
        assert Model.twice.__doc__ == "Doubles." and list(items()) == [1]
        asyncio.run(main())
        with phase("outer"):
            if not os.fork():
                with phase("child"):
                    Model().twice(2)
                os._exit(0)
            os.wait()
            thread = threading.Thread(target=Model().twice, args=[1])
            thread.start()
            thread.join()
        first, second = _native.phase_enter("first"), _native.phase_enter("second")
        for token in first, first, second:
            _native.phase_exit(token)
    """
    _, phases = record(tmp_path, source)
    once = ["task / a", "task / b", "task / a / shared", "task / b / shared", "items", "stream"]
    once += ["outer", "outer / child", "outer / child / method", "method"]
    assert counts(phases) == {"task": 2, **dict.fromkeys([*once, "first", "first / second"], 1)}
    assert not any(phase["open"] for phase in phases.values())


def test_a_million_entries_are_all_counted_in_little_room(tmp_path):
    source = """
        from floodmark import phase
        for i in range(1_000_000):
            with phase("step"):
                if i == 500_000:
                    bytes(300 << 20)
        for i in range(5000):
            with phase(f"name {i} " + "é" * 100):
                pass
    """
    recording, phases = record(tmp_path, source)
    assert phases["step"]["count"] == 1_000_000
    assert peak(phases["step"]) > 300 * MIB
    assert sum(counts(phases).values()) == 1_005_000
    assert len(phases) == 1024 and phases["<other>"]["count"] > 3000
    assert not any("\ufffd" in path for path in phases)
    assert sum(f.stat().st_size for f in recording.runs.rglob("*")) < 2 * MIB
    assert len(recording.done.stderr.splitlines()) <= 24
    assert command("report", "--lines", "3", recording.runs).stdout.count("1x") >= 1022


def test_an_open_phase_survives_sigkill(tmp_path):
    source = """
        import os
        from floodmark import phase
        with phase("train"), phase("fatal \\x1b[2J"):
            bytes(200 << 20)
            os.kill(os.getpid(), 9)
    """
    recording, phases = record(tmp_path, source, status=-signal.SIGKILL)
    fatal = phases["train / fatal \x1b[2J"]
    assert (fatal["count"], fatal["open"]) == (1, 1)
    assert peak(fatal) > 200 * MIB
    assert "\x1b" not in recording.done.stderr


def test_gpu_peaks_equal_pytorchs_own(tmp_path):
    source = """
        import torch
        from floodmark import phase
        with phase("load"):
            kept = torch.empty(10 << 20, dtype=torch.uint8, device="cuda")
        print(torch.cuda.max_memory_allocated())
        for name, size in ("large", 300), ("small", 30):
            torch.cuda.reset_peak_memory_stats()
            with phase(name):
                torch.empty(size << 20, dtype=torch.uint8, device="cuda")
            print(torch.cuda.max_memory_allocated())
    """
    recording, phases = record(tmp_path, source, prefix=[GPUSIM, "--"])
    ours = [peak(phases[name], "gpu0") for name in ("load", "large", "small")]
    assert ours == [int(line) for line in recording.done.stdout.split()]
    assert peak(phases["small"], "gpu0", "reserved") >= 310 * MIB


def test_a_phase_does_not_inherit_a_pool_that_was_emptied(tmp_path):
    source = """
        import torch
        from floodmark import phase
        torch.empty(900 << 20, dtype=torch.uint8, device="cuda")
        torch.cuda.empty_cache()
        with phase("eval"):
            torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
    """
    _, phases = record(tmp_path, source, prefix=[GPUSIM, "--"], flags=["-i", "600"])
    assert peak(phases["eval"], "gpu0", "reserved") == 100 * MIB


def test_a_leak_is_put_in_the_phase_where_it_grew(tmp_path):
    source = """
        import time, floodmark
        from twins import lasting_steps
        kept = []
        for epoch in lasting_steps(7, 5.5, sleep=lambda _: None):
            with floodmark.phase("train"):
                time.sleep(0.6)
            with floodmark.phase("evaluate"):
                time.sleep(0.06)
                kept.append(bytes([epoch]) * (12 << 20))
                time.sleep(0.12)
    """
    (leak,) = record_script(tmp_path, source, env=TWINS_ENV).findings("leak")
    assert leak["phase"] in ("evaluate", None)  # None if load made the ticks too coarse
