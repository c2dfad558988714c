"""The census: which variable keeps memory alive, found without disturbing the job."""

import collections

import pytest

from agents import found, holders, install_grow
from support import FLOODMARK, GPUSIM, MIB, python, record_script

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]


@pytest.fixture(autouse=True)
def helper(tmp_path):
    install_grow(tmp_path)


@pytest.mark.parametrize("version", VERSIONS)
def test_names_every_kind_of_plain_holder(tmp_path, version):
    (tmp_path / "store.py").write_text("SEEN = set()\n")
    source = """
        import collections, functools, gc, threading
        import store
        from growing import grow

        SIZE = 100_000
        history = {"loss": [], "epochs": 3}

        def never(*_):
            print("the census ran the job's code")
            return 0

        class Log(list):
            __len__ = __iter__ = __getitem__ = __repr__ = __sizeof__ = never

        class Meter:
            __slots__ = ("values",)

        class Trainer:
            shared = {}
            __getattr__ = __repr__ = __len__ = __bool__ = never
            broken = property(never)

            def __init__(self):
                self.outputs, self.meter = Log(), Meter()
                self.meter.values = collections.deque()

        class Node:
            def __init__(self):
                self.data, self.me = bytes(SIZE), self  # cycle

        @functools.cache
        def cached(key):
            return bytes(SIZE)  # cached

        def make():
            remembered = []
            def remember():
                remembered.append(bytearray(SIZE))  # closure
            return remember

        remember = make()

        def main():
            trainer, count = Trainer(), iter(range(10**9))
            def step():
                i = next(count)
                trainer.outputs.append(bytes(SIZE))  # attribute
                trainer.meter.values.append("x" * SIZE)  # slot
                Trainer.shared[i] = bytes(SIZE)  # class
                history["loss"].append(bytes(SIZE))  # nested
                store.SEEN.add(i.to_bytes(SIZE, "big"))  # module
                cached(i), remember(), Node()
            grow(step)

        gc.disable()
        thread = threading.Thread(target=main)
        thread.start()
        thread.join()
    """
    recording = record_script(tmp_path, source, interpreter=python(version))
    assert recording.done.stdout == ""
    seen = holders(recording)
    expected = {
        "trainer.outputs": ("attribute", "Log of {} bytes objects"),
        "trainer.meter.values": ("slot", "deque of {} strings"),
        "Trainer.shared": ("class", "dict of {} bytes objects"),
        "history['loss']": ("nested", "list of {} bytes objects"),
        "store.SEEN": ("module", "set of {} bytes objects"),
        "cached": ("cached", "lru_cache of {} items"),
        "remember.<closure>.remembered": ("closure", "list of {} bytearrays"),
        "Node": ("cycle", "{} Node objects"),
    }
    assert seen.keys() == expected.keys()
    for name, (tag, description) in expected.items():
        holder = seen[name]
        assert holder["line"] == recording.line(tag), name
        assert holder["description"] == description.format(holder["items"])
        assert holder["bytes"] == pytest.approx(holder["items"] * 100_000, rel=0.1)
        assert holder["cycle"] == (name == "Node")


@pytest.mark.parametrize("version", VERSIONS)
def test_names_the_variables_of_suspended_frames(tmp_path, version):
    source = """
        import asyncio
        from growing import grow

        class Server:
            def __init__(self):
                self.sessions = {}

        def batches():
            seen = []
            while True:
                seen.append(bytes(100_000))
                yield

        async def serve():
            server = Server()
            while True:
                server.sessions[len(server.sessions)] = bytes(100_000)
                await asyncio.sleep(0)

        async def main():
            await serve()

        source, task = batches(), main()
        grow(lambda: (next(source), task.send(None)))
    """
    assert holders(record_script(tmp_path, source, interpreter=python(version))).keys() == {
        "server.sessions",
        "seen",
    }


@pytest.mark.parametrize("version", VERSIONS)
def test_names_the_globals_of_a_spawned_worker(tmp_path, version):
    source = """
        import multiprocessing
        from growing import grow

        def work():
            global frames
            frames = []
            grow(lambda: frames.append(bytes(1 << 20)))

        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=work)
            worker.start()
            worker.join()
    """
    assert holders(record_script(tmp_path, source, interpreter=python(version))).keys() == {
        "frames"
    }


@pytest.mark.parametrize("version", VERSIONS)
def test_the_job_cannot_tell(tmp_path, version):
    source = """
        import gc, os, signal, sys, threading, warnings, weakref
        from growing import grow

        class Block:
            def __init__(self):
                self.data = bytes(1 << 20)

        def main():
            kept, forks, events = [], [], []
            local = Block()
            watch, references = weakref.ref(local), sys.getrefcount(local)
            modules = set(sys.modules)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            sys.addaudithook(lambda name, _: name[:3] in ("gc.", "sys") and events.append(name))
            def step():
                kept.append(Block())
                assert gc.isenabled() and len(threading.enumerate()) == 1
                os.kill(os.getpid(), signal.SIGUSR1)
                assert signal.sigwait([signal.SIGUSR1]) == signal.SIGUSR1
                pid = os.fork() if len(kept) % 4 == 0 else None
                if pid == 0:
                    os._exit(0)
                forks.append(pid and os.waitpid(pid, 0)[1])
            grow(step)
            assert sys.getrefcount(local) == references and not any(forks)
            del local
            assert watch() is None and set(sys.modules) == modules
            assert set(events) <= {"sys._getframe"}, events

        warnings.simplefilter("always")
        main()
        print("done")
        sys.exit(7)
    """
    recording = record_script(tmp_path, source, interpreter=python(version), status=7)
    assert recording.done.stdout == "done\n"
    assert recording.done.stderr.startswith("floodmark: ")
    assert holders(recording)["kept"]["line"] == 6


@pytest.mark.parametrize("version", VERSIONS)
def test_after_a_refusal_the_traceback_tells(tmp_path, version):
    source = """
        import os, resource, subprocess, sys, time

        def load():
            batches = []
            for _ in range(12):
                batches.append(bytes(20 << 20))  # batch
            bytes(1 << 30)

        # The agent does nothing until the recorder has taken the process in.
        command = sys.argv[1], "report", os.environ["FLOODMARK_SESSION"]
        deadline = time.monotonic() + 60
        while b" allocated" not in subprocess.run(command, capture_output=True, env={}).stdout:
            assert time.monotonic() < deadline, "the recorder never came"
            time.sleep(0.02)
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
        load()
    """
    recording = record_script(tmp_path, source, FLOODMARK, interpreter=python(version), status=1)
    holder = holders(recording)["batches"]
    assert holder["line"] == recording.line("batch")
    assert holder["bytes"] == pytest.approx(holder["items"] * 20 * MIB, rel=0.01)
    assert holder["items"] == 12


def test_a_huge_container_is_sampled(tmp_path):
    source = """
        from growing import grow
        numbers = [float(i) for i in range(2_000_000)]
        same = [bytes(1 << 20)] * 1_000_000
        kept = []
        grow(lambda: kept.append(bytes(1 << 20)), censuses=2)
    """
    seen = holders(record_script(tmp_path, source))
    assert seen["numbers"]["description"] == "list of 2000000 floats"
    assert seen["numbers"]["estimated"] and not seen["kept"]["estimated"]
    assert seen["numbers"]["bytes"] == pytest.approx(2_000_000 * 40, rel=0.05)
    assert seen["same"]["bytes"] == pytest.approx(9 * MIB, rel=0.1)


@pytest.mark.parametrize("flags", [["--no-agent"], []])
def test_no_thread_starts_without_a_reason_or_under_no_agent(tmp_path, flags):
    source = """
        import os, sys, time
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        os.environ["XLA_FLAGS"] = "é" * 1000
        os.environ["SECRET"] = "1"
        del os.environ["TF_GPU_ALLOCATOR"]
        kept = []
        for _ in range(60):
            kept.append(bytes(1 << 20))
            del kept[: -1 if sys.argv[1] == "flat" else 0]
            assert len(os.listdir("/proc/self/task")) == 1
            time.sleep(0.01)
    """
    env = {"MALLOC_ARENA_MAX": "2", "TF_GPU_ALLOCATOR": "cuda_malloc_async"}
    recording = record_script(tmp_path, source, "leak" if flags else "flat", flags=flags, env=env)
    assert found(recording)["holders"] == []
    assert found(recording)["settings"] == {
        "MALLOC_ARENA_MAX": "2",
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
        "XLA_FLAGS": "é" * 125 + "...",
    }


def test_pytorch_and_numpy(tmp_path):
    source = """
        import numpy, torch
        from growing import grow

        class Watched(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, arguments=(), keywords=None):
                print("the census ran the job's code")

        class Head(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.empty(1 << 18, device="cuda"))
                self.outputs = []
                self.register_buffer("queue", torch.empty(0, device="cuda"))

            def forward(self):
                self.outputs.append(self.weight * 2)  # output
                self.queue = torch.cat([self.queue, self.weight.detach()])  # queue
                return self.outputs[-1]

        def main():
            model, total = torch.nn.Sequential(Head()), torch.zeros(1)
            rows, views, odd, parts = [], {}, [], []
            bias = torch.ones(1, requires_grad=True)
            loss = None
            def step():
                nonlocal total, loss
                model[0]()
                loss = (bias * 2).exp()
                total = total + loss
                rows.append(numpy.ones(1 << 17)[:5])  # numpy
                views[len(views)] = torch.ones(1 << 18)[7:9]  # view
                odd.append(torch.Tensor._make_subclass(Watched, torch.ones(1 << 18)))  # odd
                parts.extend([*numpy.ones((2, 1 << 16)), *torch.ones(8, 1 << 15)])
                odd.append(torch.empty(1 << 30, device="meta"))
            grow(step, censuses=3)
            torch.cuda.empty_cache()  # Else `small` may fit a block that a long queue left.
            whole = torch.empty(600 << 20, dtype=torch.uint8, device="cuda")
            del whole
            small = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
            try:
                torch.empty(1 << 40, device="cuda")
            finally:
                stats = torch.cuda.memory_stats()
                for kind in "allocated", "reserved", "inactive_split":
                    print(stats[f"{kind}_bytes.all.current"])

        main()
    """
    recording = record_script(tmp_path, source, prefix=[GPUSIM, "--"], status=1)
    seen = holders(recording)
    for name, tag, space, description, per_item in [
        ("model.0.outputs", "output", "gpu0", "list of {} tensors", MIB),
        ("views", "view", "host", "dict of {} tensors", MIB),
        ("rows", "numpy", "host", "list of {} NumPy arrays", MIB),
        ("odd", "odd", "host", "list of {} tensors", MIB / 2),
    ]:
        holder = seen[name]
        assert (holder["line"], holder["space"]) == (recording.line(tag), space)
        assert holder["description"] == description.format(holder["items"])
        assert holder["bytes"] == pytest.approx(holder["items"] * per_item, rel=0.02)
    assert seen["model.0.queue"]["line"] == recording.line("queue")
    assert {name for name, holder in seen.items() if holder["graph"]} == {
        "model.0.outputs",
        "total",
    }
    # A census that comes after the first step names the dict's only tensor by its key.
    viewers = {name for name, holder in seen.items() if holder["views"]} - {"views[0]"}
    assert viewers == {"rows", "views"}
    counters = [int(line) for line in recording.done.stdout.split()]
    assert found(recording)["caches"][-1] == [*counters, 500 * MIB]


def test_weights_are_the_models_and_not_the_optimizers(tmp_path):
    source = """
        import torch
        from growing import grow

        def layer():
            return torch.nn.Sequential(torch.nn.Linear(1024, 1024, bias=False))  # weights

        model = torch.nn.Sequential(*[layer() for _ in range(6)])
        optimizer = torch.optim.Adam(model.parameters())
        model(torch.ones(1024)).sum().backward()
        optimizer.step()  # state
        loose = [torch.nn.Parameter(torch.ones(1 << 20)) for _ in range(5)] * 2  # loose
        kept = []
        grow(lambda: kept.append(bytes(1 << 20)))
    """
    recording = record_script(tmp_path, source)
    seen = found(recording)["holders"]
    sizes = collections.Counter()
    for holder in seen:
        if holder["time"] == seen[-1]["time"] and holder["name"] != "kept":
            sizes[holder["name"], holder["line"]] += round(holder["bytes"] / MIB)
    assert sizes == {
        ("model", recording.line("weights")): 24,
        ("optimizer.state", recording.line("state")): 48,
        ("loose", recording.line("loose")): 20,
    }


def test_nested_calls_that_share_a_name_are_no_growing_graph(tmp_path):
    source = """
        import torch
        from growing import grow

        def inner(x):
            x = x * 2
            grow(lambda: kept.append(bytes(1 << 20)))

        def outer(x):
            x = x * 2
            inner(x)

        kept = []
        outer(torch.ones(1 << 18, requires_grad=True))
    """
    seen = found(record_script(tmp_path, source))["holders"]
    assert "kept" in {holder["name"] for holder in seen}
    assert not [holder["name"] for holder in seen if holder["graph"]]


@pytest.mark.parametrize("version", VERSIONS)
def test_survives_whatever_the_standard_library_makes(tmp_path, version):
    source = """
        import array, asyncio, collections, ctypes, decimal, enum, functools, io, itertools
        import os, re, sys, threading, types, typing, weakref
        from growing import grow

        def failed():
            big = bytes(1 << 20)
            try:
                raise KeyError
            except KeyError as error:
                return error

        def make():
            error, cleared = failed(), failed()
            cleared.__traceback__.tb_frame.clear()
            running = (x for x in [bytes(1 << 20)])
            chain = None
            for _ in range(3000):
                chain = types.SimpleNamespace(next=chain)
            names = "numpy.ndarray", "array.array", "collections.deque", "list", "module", "cell"
            return [
                *(type(name, (), {})() for name in names),
                *(kind.__new__(kind) for kind in (io.BytesIO, io.StringIO, collections.deque)),
            types.ModuleType.__new__(types.ModuleType),
                error, cleared, running, chain, os.stat("."), sys._getframe(), re.compile("a"),
                array.array("d", range(1000)), memoryview(bytes(9)), (ctypes.c_int * 9)(),
                decimal.Decimal(1), enum.Enum("E", "a").a, functools.partial(print, 1), 10**999,
                itertools.cycle([1]), typing.List[int], weakref.WeakSet(), {"\\udc80": [[]] * 9},
                type("Text", (str,), {})("\\U0001f600" * 999), collections.OrderedDict(a=1),
            ]

        globals().update((f"v{i}", value) for i, value in enumerate(make()))
        globals()[5] = globals()["\\udc80"] = [bytes(1 << 20)]
        sys.modules["none"], sys.modules[7] = None, sys
        packed, stream, stop = array.array("d"), io.BytesIO(), False
        written, rewound, closed = io.StringIO(), io.StringIO(" "), io.StringIO("x" * (1 << 20))
        closed.close()

        async def churn():
            while not stop:
                await asyncio.gather(*(asyncio.sleep(0, make()) for _ in range(3)))

        def step():
            packed.frombytes(bytes(1 << 20))
            stream.write(bytes(1 << 20))
            written.write("x" * (1 << 20))
            rewound.write("x" * (1 << 18))

        thread = threading.Thread(target=asyncio.run, args=[churn()])
        thread.start()
        grow(step)
        stop = True
        thread.join()
    """
    recording = record_script(tmp_path, source, interpreter=python(version))
    seen = holders(recording)
    size = seen["stream"]["bytes"]
    assert size > 8 * MIB and "closed" not in seen
    for name in "packed", "written", "rewound":
        assert seen[name]["bytes"] == pytest.approx(size, rel=0.3), name
    assert "Error" not in recording.done.stderr
