"""Pool counters, JAX's lines and freeing caches. On a CPU, only device counters are faked."""

import subprocess
import sys

import pytest

from agents import holders, install_grow
from support import (
    FLOODMARK,
    GPUSIM,
    MIB,
    execute,
    program,
    python,
    record_script,
    wait_for,
    write_script,
)

# Keeps allocating, which is when the agent can start, until it has read a counter a few times.
POLLED = """
        import time
        reads = []
        def polled():
            wanted, deadline = len(reads) + 4, time.monotonic() + 60
            while len(reads) < wanted:
                assert time.monotonic() < deadline, "no poll came"
                bytes(1 << 20), time.sleep(0.01)
"""


def peaks(space):
    return space["allocated_peak_bytes"], space["reserved_peak_bytes"]


def lines_unavailable(recording):
    return any("GPU lines are unavailable" in text for text in recording.report["warnings"])


def test_jax_on_the_host_and_in_pools(tmp_path):
    install_grow(tmp_path)
    source = f"""{POLLED}
        import jax, jax.numpy as jnp
        from growing import grow
        from jax._src import xla_bridge

        for _ in range(60):
            bytes(1 << 20), time.sleep(0.01)
        assert not xla_bridge._backends

        cpu, first, second = jax.devices()
        def memory_stats(device):
            if device is cpu:
                return None
            reads.append(device)
            used = (100 if device is first else 30) << 20
            pool = (112 if device is first else 512) << 20
            peak = used + (7 << 20)
            stats = dict(bytes_in_use=used, peak_bytes_in_use=peak)
            return dict(stats, pool_bytes=pool, bytes_limit=pool)
        type(cpu).memory_stats = memory_stats
        type(cpu).local_hardware_id = property(lambda device: device.id - 1)

        mesh = jax.sharding.Mesh([first, second], ["x"])
        spread = jax.NamedSharding(mesh, jax.sharding.PartitionSpec("x"))
        wide = jnp.ones(4 << 20, device=spread)  # wide
        shards = [shard.data for shard in wide.addressable_shards]
        x, y = jnp.ones(1 << 18, device=cpu), jnp.ones(1 << 16, device=first)
        step, kept, pooled = jax.jit(lambda x: jnp.sin(x) @ x + x), [], []
        def train():
            kept.append(step(x))  # host
            pooled.append(step(y))  # pooled
        grow(train)
        jax.block_until_ready([kept, pooled])
        polled()
        print(len(kept))
    """
    env = {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    recording = record_script(tmp_path, source, env=env)
    steps = int(recording.done.stdout)
    assert peaks(recording.space("gpu0")) == (107 * MIB, 112 * MIB)
    assert peaks(recording.space("gpu1")) == (37 * MIB, 512 * MIB)
    (near,) = recording.findings("near_limit")
    assert (near["space"], near["evidence"]["headroom_bytes"]) == ("gpu0", 5 * MIB)
    assert recording.held("host", "at_end") == pytest.approx(steps * MIB, rel=0.05)
    assert recording.held("pooled", "at_end", "gpu0") == steps * MIB // 4
    assert [recording.held("wide", "at_end", gpu) for gpu in ("gpu0", "gpu1")] == [8 * MIB] * 2
    assert not lines_unavailable(recording)
    seen = holders(recording)
    for name, tag, space in ("kept", "host", "host"), ("pooled", "pooled", "gpu0"):
        assert (seen[name]["line"], seen[name]["space"]) == (recording.line(tag), space)
        assert seen[name]["description"] == f"list of {seen[name]['items']} JAX arrays"


def test_tensorflow_is_polled_only_once_the_job_has_started_it(tmp_path):
    source = f"""{POLLED}
        import tensorflow as tf
        from tensorflow.python.eager import context

        for _ in range(60):
            bytes(1 << 20), time.sleep(0.01)
        assert not context.context()._initialized

        def get_memory_info(name):
            reads.append(name)
            return dict(current=64 << 20, peak=96 << 20)
        card = tf.config.PhysicalDevice("/physical_device:GPU:1", "GPU")
        tf.constant(1.0) + 1
        tf.config.experimental.get_memory_info = get_memory_info
        tf.config.get_visible_devices = tf.config.list_logical_devices = lambda kind: [card]
        polled()
        assert set(reads) == {{"GPU:0"}}
    """
    recording = record_script(tmp_path, source)
    assert peaks(recording.space("gpu1")) == (96 * MIB, None)
    assert lines_unavailable(recording)


# CuPy cannot load without a GPU, so a module with its pool's methods stands in for it.
CUPY = """
        import ctypes, sys, types

        cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert cuda.cuInit(0) == 0 == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), {card})
        cupy = sys.modules["cupy"] = types.ModuleType("cupy")
        cupy.cuda = types.SimpleNamespace(runtime=types.SimpleNamespace(setDevice=reads.append))
        pool = types.SimpleNamespace(used_bytes=lambda: 5 << 20, total_bytes=lambda: {mib} << 20)
        cupy.get_default_memory_pool = lambda: pool
"""


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_polling_meets_neither_a_fork_nor_a_profiler_nor_the_exit(tmp_path, version):
    source = f"""{POLLED}
        import cProfile, os, pstats, threading, warnings
        {CUPY.format(card=1, mib=9)}

        warnings.simplefilter("always")
        with cProfile.Profile() as profile:
            polled()
        assert not any("agent" in file for file, _, _ in pstats.Stats(profile).stats)
        for _ in range(2):
            assert len(os.listdir("/proc/self/task")) == 2 and threading.active_count() == 1
            if not os.fork():
                sys.exit(3)
            assert os.wait()[1] == 3 << 8
            polled()
        assert set(reads) == {{1}}
    """
    prefix = [GPUSIM, "--gpus", "2", "--"]
    recording = record_script(tmp_path, source, interpreter=python(version), prefix=prefix)
    assert recording.done.stderr.startswith("floodmark: ")
    assert peaks(recording.space("gpu1")) == (5 * MIB, 9 * MIB)


def test_pytorchs_counters_stand_in_when_the_hook_hears_nothing(tmp_path):
    source = """
        import os, subprocess, sys, time, torch
        kept = torch.empty(50 << 20, dtype=torch.uint8, device="cuda")
        torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
        print(torch.cuda.max_memory_allocated())
        # The recorder asks for the counters once it has seen the card in use.
        command = sys.argv[1], "report", os.environ["FLOODMARK_SESSION"]
        deadline = time.monotonic() + 60
        while b"gpu0" not in subprocess.run(command, capture_output=True, env={}).stdout:
            assert time.monotonic() < deadline, "the card was never seen"
            time.sleep(0.02)
    """
    env = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    recording = record_script(tmp_path, source, FLOODMARK, prefix=[GPUSIM, "--"], env=env)
    assert recording.space("gpu0")["allocated_peak_bytes"] == int(recording.done.stdout) > 0
    assert lines_unavailable(recording)


ENDS_WITH = """
        polled()

        class OutOfMemoryError(MemoryError):
            pass
        def step():
            raise OutOfMemoryError({message!r})  # refused
        def runner():
            try:
                step()
            except MemoryError as error:
                sys.last_value, sys.last_traceback = error, error.__traceback__
            sys.exit(1)
        def wrapped():
            try:
                step()
            except MemoryError as error:
                raise ValueError("no model") from error
        def circular():
            error = ValueError("no model")
            raise error from error
        {call}()
"""
CUPY_SAYS = "Out of memory allocating 314,572,800 bytes (allocated so far: 943,718,400 bytes)."


def end_with(tmp_path, message, call="step", version="3.11"):
    source = POLLED + CUPY.format(card=0, mib=900) + ENDS_WITH.format(message=message, call=call)
    return record_script(
        tmp_path, source, interpreter=python(version), prefix=[GPUSIM, "--"], status=1
    )


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize("call", ["step", "wrapped"])
def test_an_oom_that_no_hook_heard_is_read_from_the_exception(tmp_path, call, version):
    recording = end_with(tmp_path, CUPY_SAYS, call, version)
    (oom,) = recording.findings("oom")
    assert (oom["space"], oom["severity"], oom["bytes"]) == ("gpu0", "critical", 300 * MIB)
    assert oom["line"] == recording.line("refused")
    assert not recording.findings("fragmentation")


def test_an_oom_that_a_library_wraps_is_put_on_its_caller(tmp_path):
    library = f"""def load():
        try:
            raise MemoryError({CUPY_SAYS!r})
        except MemoryError as error:
            raise ValueError("no model") from error"""
    call = f"""exec(compile({library!r}, "/x/site-packages/models.py", "exec"))
        load()  # caller
        """
    recording = end_with(tmp_path, "", call)
    (oom,) = recording.findings("oom")
    assert (oom["file"], oom["line"]) == (str(recording.script), recording.line("caller"))


def test_an_oom_of_unknown_size_has_none(tmp_path):
    (oom,) = end_with(tmp_path, "CUDA error: out of memory").findings("oom")
    assert oom["bytes"] is None


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("no such file", "step"),
        ("no such file", "wrapped"),
        (CUPY_SAYS, "circular"),
        (CUPY_SAYS, "runner"),
        (f"Traceback (most recent call last):\n{CUPY_SAYS}", "step"),
    ],
)
def test_other_exceptions_are_no_oom(tmp_path, message, call):
    assert not end_with(tmp_path, message, call).findings("oom")


@pytest.mark.parametrize(("cards", "space"), [("1", "gpu0"), ("2", "gpu")])
def test_no_room_even_for_a_context_is_an_oom(tmp_path, cards, space):
    source = """
        import torch
        torch.nn.Linear(8, 8).cuda()  # refused
    """
    prefix = [GPUSIM, "--gpus", cards, "--memory", "2GiB", "--foreign", "0:2020MiB", "--"]
    recording = record_script(tmp_path, source, prefix=prefix, status=1)
    (oom,) = recording.findings("oom")
    assert (oom["space"], oom["line"], oom["bytes"]) == (space, recording.line("refused"), None)
    assert "who shares the card" in oom["advice"]
    assert recording.space(space)["allocated_peak_bytes"] is None


@pytest.mark.parametrize("mib", [100, 1200])
def test_a_card_with_room_is_not_blamed_for_anothers_refusal(tmp_path, mib):
    source = f"""
        import time, torch
        first = torch.empty({mib} << 20, dtype=torch.uint8, device="cuda:0")
        time.sleep(0.5)
        try:
            first.to("cuda:1")  # refused
        except RuntimeError as error:
            raise ValueError("the model could not be split") from error
    """
    prefix = [GPUSIM, "--gpus", "2", "--memory", "2GiB", "--foreign", "1:2020MiB", "--"]
    recording = record_script(tmp_path, source, prefix=prefix, status=1)
    (oom,) = recording.findings("oom")
    assert (oom["space"], oom["line"]) == ("gpu", recording.line("refused"))
    assert "allocated_bytes" not in oom["evidence"]
    assert "gpu1 was full" in oom["message"]
    assert "who shares the card" in oom["advice"]


@pytest.mark.parametrize("cards", ["1", "2"])
def test_a_bare_refusal_beside_empty_cards_blames_nobody(tmp_path, cards):
    source = """
        import time, torch
        kept = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
        time.sleep(0.5)
        torch.empty(3 << 30, dtype=torch.uint8, device="cuda")
    """
    prefix = [GPUSIM, "--gpus", cards, "--memory", "2GiB", "--"]
    env = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    (oom,) = record_script(tmp_path, source, prefix=prefix, env=env, status=1).findings("oom")
    assert "No card was seen to be full" in oom["message"]
    assert "free_bytes" not in oom["evidence"]


def test_a_late_refusal_has_the_allocated_bytes_of_its_message(tmp_path):
    (oom,) = end_with(tmp_path, CUPY_SAYS).findings("oom")
    assert oom["evidence"]["allocated_bytes"] == 900 * MIB


def test_a_first_tensor_that_is_refused_shows_that_the_hook_works(tmp_path):
    source = "import torch; torch.empty(3 << 30, dtype=torch.uint8, device='cuda')"
    recording = record_script(tmp_path, source, prefix=[GPUSIM, "--memory", "2GiB", "--"], status=1)
    assert [oom["bytes"] for oom in recording.findings("oom")] == [3072 * MIB]
    assert not lines_unavailable(recording)


def test_an_oom_without_pytorchs_cache_is_put_on_the_card_in_use(tmp_path):
    source = """
        import time, torch
        torch.cuda.set_device(1)
        kept = torch.empty(1500 << 20, dtype=torch.uint8, device="cuda")
        time.sleep(1)
        torch.empty_like(kept)  # refused
    """
    prefix = [GPUSIM, "--gpus", "2", "--memory", "2GiB", "--"]
    env = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    recording = record_script(tmp_path, source, prefix=prefix, env=env, status=1)
    (oom,) = recording.findings("oom")
    assert (oom["space"], oom["line"]) == ("gpu1", recording.line("refused"))
    assert "allocated_bytes" not in oom["evidence"]
    assert "who shares" not in oom["advice"]


def test_a_process_that_never_started_the_driver_only_passes_an_oom_on(tmp_path):
    source = """
        import ctypes
        ctypes.CDLL("libcuda.so.1")
        raise RuntimeError("the server said: CUDA error: out of memory")
    """
    assert not record_script(tmp_path, source, prefix=[GPUSIM, "--"], status=1).findings("oom")


LAUNCHERS = {
    "spawn": "import torch; torch.multiprocessing.spawn(work)",
    "pool": "multiprocessing.Pool(1).map(work, [0])",
    "executor": "concurrent.futures.ProcessPoolExecutor(1).submit(work, 0).result()",
}


def fail_in_worker(tmp_path, body, launcher="pool", simulated=(), **options):
    source = f"""
        import concurrent.futures, multiprocessing, time
        def work(rank):
            try:
                {{}}[rank]
            except KeyError:
                {body}  # refused
        if __name__ == "__main__":
            {LAUNCHERS[launcher]}
    """
    prefix = [GPUSIM, "--memory", "2GiB", *simulated, "--"]
    return record_script(tmp_path, source, prefix=prefix, status=1, **options)


def test_a_spawned_worker_without_room_for_a_context_is_an_oom(tmp_path):
    body = "import torch; torch.nn.Linear(8, 8).cuda()"
    recording = fail_in_worker(tmp_path, body, "spawn", ["--foreign", "0:2020MiB"])
    (oom,) = recording.findings("oom")
    assert (oom["file"], oom["line"]) == (str(recording.script), recording.line("refused"))
    assert oom["severity"] == "critical"
    assert "gpu0 was full" in oom["message"]
    assert "who shares the card" in oom["advice"]


@pytest.mark.parametrize("version", ["3.10", "3.14"])
@pytest.mark.parametrize("launcher", ["pool", "executor"])
def test_a_pool_passes_on_its_workers_line_and_size(tmp_path, launcher, version):
    body = f"raise MemoryError({CUPY_SAYS!r})"
    recording = fail_in_worker(tmp_path, body, launcher, interpreter=python(version))
    (oom,) = recording.findings("oom")
    assert (oom["line"], oom["bytes"]) == (recording.line("refused"), 300 * MIB)


@pytest.mark.parametrize("message", ["no model", f"Traceback (most recent call):\n{CUPY_SAYS}"])
def test_a_workers_other_errors_are_no_oom(tmp_path, message):
    assert not fail_in_worker(tmp_path, f"raise ValueError({message!r})").findings("oom")


@pytest.mark.parametrize(("link", "count"), [(" from error", 1), ("", 0)])
def test_a_workers_oom_is_followed_through_its_effects(tmp_path, link, count):
    source = f"""
        import multiprocessing
        def work():
            try:
                raise RuntimeError("CUDA error: out of memory")  # refused
            except RuntimeError as error:
                raise ValueError("no shard"){link}
        try:
            multiprocessing.Pool(1).apply(work)
        except ValueError as error:
            raise KeyError("no trial") from error
    """
    recording = record_script(tmp_path, source, prefix=[GPUSIM, "--"], status=1)
    assert [oom["line"] for oom in recording.findings("oom")] == [recording.line("refused")] * count


def test_a_workers_unrelated_error_shows_that_the_parent_caught_its_oom(tmp_path):
    source = """
        import multiprocessing, time
        try:
            bytes(1 << 60)
        except MemoryError:
            smaller = bytes(100 << 20)
        time.sleep(1.2)
        multiprocessing.Pool(1).apply(int, ["no number"])
    """
    (oom,) = record_script(tmp_path, source, status=1).findings("oom")
    assert (oom["severity"], oom["evidence"]["caught"]) == ("warning", 1)


def test_only_the_last_cards_refusal_ended_the_job(tmp_path):
    source = """
        import time, torch
        try:
            torch.empty(3 << 30, dtype=torch.uint8, device="cuda:0")
        except torch.OutOfMemoryError:
            kept = torch.empty(1 << 20, device="cuda:0")
        time.sleep(1.2)
        torch.empty(3 << 30, dtype=torch.uint8, device="cuda:1")
    """
    prefix = [GPUSIM, "--gpus", "2", "--memory", "2GiB", "--"]
    found = record_script(tmp_path, source, prefix=prefix, status=1).findings("oom")
    assert [(f["space"], f["severity"]) for f in found] == [
        ("gpu1", "critical"),
        ("gpu0", "warning"),
    ]


def test_a_workers_refusal_that_the_hook_heard_is_told_once(tmp_path):
    body = "import torch; torch.empty(3 << 30, dtype=torch.uint8, device='cuda')"
    (oom,) = fail_in_worker(tmp_path, body).findings("oom")
    assert (oom["space"], oom["evidence"]["refusals"]) == ("gpu0", 1)


def test_a_card_that_emptied_as_the_workers_ended_is_still_named(tmp_path):
    source = """
        import multiprocessing, os, subprocess, sys, time
        def hold(mib):
            global kept
            import torch
            kept = torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
        def fail():
            raise RuntimeError("CUDA error: out of memory")  # refused
        def shown():
            session = os.environ["FLOODMARK_SESSION"]
            command = sys.argv[1], "export", "--format", "prometheus", session
            return subprocess.run(command, capture_output=True, text=True, env={}).stdout
        with multiprocessing.Pool(1) as one, multiprocessing.Pool(1) as other:
            one.apply(hold, [900]), other.apply(hold, [900])
            deadline = time.monotonic() + 60
            while str(1928 << 20) not in shown():
                assert time.monotonic() < deadline, "the card was never seen"
                time.sleep(0.05)
            try:
                one.apply(fail)
            finally:
                one.terminate(), other.terminate(), time.sleep(1)
    """
    prefix = [GPUSIM, "--memory", "2GiB", "--"]
    recording = record_script(tmp_path, source, FLOODMARK, prefix=prefix, status=1)
    (oom,) = recording.findings("oom")
    assert (oom["line"], "gpu0 was full" in oom["message"]) == (recording.line("refused"), True)
    assert "its own card" in oom["advice"]


def ask_to_free_caches(tmp_path, source, *flags, prefix=()):
    """Returns what the asker and the job print. The job says when it is ready."""
    command = [*prefix, FLOODMARK, "run", "-o", tmp_path / "runs", *flags, "--", sys.executable]
    command.append(write_script(tmp_path, source))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as job:
        assert job.stdout.readline() == "ready\n"
        wait_for(lambda: execute(program("dump_agent"), tmp_path / "runs").returncode == 0)
        asked = execute(program("dump_agent"), tmp_path / "runs", "free")
        output = job.communicate("\n", timeout=120)[0]
    assert job.returncode == 0
    return asked.stderr, output


def test_freeing_caches_frees_nothing_else(tmp_path):
    source = """
        import gc, time, torch
        gc.disable()
        def block():
            return torch.empty(100 << 20, dtype=torch.uint8, device="cuda:1")
        torch.cuda.set_device(1)
        live, cached, cycle = block(), block(), [block()]
        cycle.append(cycle)
        del cached, cycle
        input("ready\\n")
        deadline = time.monotonic() + 60
        while torch.cuda.memory_reserved() > 100 << 20 and time.monotonic() < deadline:
            bytes(1 << 20), time.sleep(0.01)
        assert not gc.isenabled() and not torch._C._cuda_hasPrimaryContext(0)
        print(torch.cuda.memory_reserved() >> 20)
    """
    prefix = [GPUSIM, "--gpus", "2", "--"]
    assert ask_to_free_caches(tmp_path, source, prefix=prefix) == ("", "100\n")


def test_a_request_that_cannot_be_met_says_why(tmp_path):
    error, _ = ask_to_free_caches(tmp_path, "input('ready\\n')", "--no-agent")
    assert error == "the job was started with --no-agent\n"
    assert execute(program("dump_agent"), tmp_path / "runs", "free").stderr == (
        "the job is not running\n"
    )
