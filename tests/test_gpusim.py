"""The GPU simulator: its launcher, its NVML and driver, and PyTorch's real CUDA build on it."""

import ast
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import GIB, GPUSIM, MIB, ROOT, execute, write_script

JOBS = Path(__file__).parent / "gpusim"
CONTEXT = 64 * MIB
UNAVAILABLE = 2**64 - 1
NO_INSTANCE = 2**32 - 1


def uuid(card, instance=None):
    kind, second = ("GPU", 0) if instance is None else ("MIG", instance + 1)
    return f"{kind}-a{card:x}{second:02x}2233-4455-6677-8899-aabbccddeeff"


def gpusim(flags, *command, **options):
    return execute(GPUSIM, *flags.split(), "--", *command, **options)


def printed(done):
    """The Python literals that a successful job printed, one a line."""
    assert done.returncode == 0, done.stderr
    return [ast.literal_eval(line) for line in done.stdout.splitlines()]


@pytest.fixture
def ask(tmp_path):
    """Runs statements inside a simulation, with tests/gpusim/client.py's names in scope."""

    def run(flags, source, **env):
        script = write_script(tmp_path, source)
        code = f"from client import *; exec(open({str(script)!r}).read())"
        env["PYTHONPATH"] = str(JOBS)
        return printed(gpusim(flags, sys.executable, "-c", code, env=env, cwd=tmp_path))

    return run


class TestLauncher:
    def test_the_command_keeps_its_pid_input_and_status(self):
        script = "read word; echo $word $PPID; exit 7"
        done = gpusim("", "sh", "-c", script, input="hello\n")
        assert (done.returncode, done.stdout, done.stderr) == (7, f"hello {os.getpid()}\n", "")
        assert gpusim("", "sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM

    def test_an_earlier_preload_stays_first(self):
        done = gpusim("", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
        assert done.stdout == f"libm.so.6:{ROOT}/build/gpusim/libgpusim.so\n"

    @pytest.mark.parametrize(
        "flags",
        [
            "--gpus 17",
            "--memory 0",
            "--memory 8GX",
            "--memory 3TiB",
            "--reserved 16GiB",
            "--mig 8",
            "--pids some",
            "--driver 1",
            "--foreign 0",
            "--foreign 1:1GiB",
            "--foreign 0:9GiB --foreign 0:9GiB",
            "--cuda-order 0,0",
            "--fail Memory",
            "--slow fast",
            "--wsl=1",
            "--unheard-of",
        ],
    )
    def test_a_bad_flag_is_named(self, flags):
        done = gpusim(flags, "echo", "ran")
        assert (done.returncode, done.stdout) == (2, "")
        (message,) = done.stderr.splitlines()
        assert flags.replace("=", " ").split()[0] in message

    def test_a_missing_command(self):
        assert gpusim("").returncode == 2
        assert gpusim("", "no-such-command").returncode == 127

    def test_every_flag_is_documented(self):
        manual = (ROOT / "docs" / "simulator.md").read_text()
        lines = execute(GPUSIM, "--help").stdout.splitlines()
        flags = [line.split()[0] for line in lines if line.startswith("  --")]
        assert "--gpus" in flags
        assert [f for f in flags if f"`{f} " not in manual and f"`{f}`" not in manual] == []

    def test_a_fresh_checkout_builds_once_and_again_after_an_edit(self, tmp_path):
        tools = tmp_path / "tools"
        shutil.copytree(ROOT / "tools" / "simulator", tools / "simulator")
        launcher = shutil.copy(GPUSIM, tools)
        command = [launcher, "--", "gpusim-hold", "0", "1KiB"]
        options = {"stdin": subprocess.DEVNULL, "cwd": "/"}
        racers = [subprocess.Popen(command, stdout=subprocess.PIPE, **options) for _ in range(3)]
        for racer in racers:
            assert racer.communicate()[0] == b"%d holds 1024 bytes\n" % racer.pid

        def files():
            return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

        before = files()
        assert execute(*command, **options).returncode == 0
        assert files() == before

        (tools / "simulator" / "config.c").write_text("#error edited\n")
        done = execute(*command, **options)
        assert done.returncode == 125
        assert "edited" in done.stderr


class TestSharedCards:
    def test_memory_is_shared_and_released_by_sigkill(self, ask):
        source = """
            first, second = hold(0, "600MiB"), hold(0, "100MiB", 1, "1")
            print(processes(card(0)) == {first.pid: 664 << 20, second.pid: 164 << 20})
            print([memory(card(0)), memory(card(1))])
            print(hold(0, "600MiB").wait())
            first.kill()
            first.wait()
            print(memory(card(0)))
            print(hold(0, "600MiB").pid in processes(card(0)))
        """
        assert ask("--gpus 2 --memory 1GiB", source) == [
            True,
            [(GIB, 196 * MIB, 828 * MIB), (GIB, 959 * MIB, 65 * MIB)],
            1,
            (GIB, 860 * MIB, 164 * MIB),
            True,
        ]

    def test_racing_processes_never_overfill_a_card(self, ask):
        source = """
            holders = [start_holder(0, "300MiB") for _ in range(12)]
            print(sum(bool(holder.stdout.readline()) for holder in holders))
        """
        assert ask("--memory 1GiB --context 0", source) == [3]

    def test_each_launch_is_its_own_machine(self, ask):
        source = f"""
            hold(0, "1GiB")
            inner = "from client import *; print(memory(card(0)))"
            subprocess.run([{str(GPUSIM)!r}, sys.executable, "-c", inner])
        """
        assert ask("--memory 2GiB", source) == [(16 * GIB, 16 * GIB, 0)]

    def test_device_memory_is_not_resident(self, ask):
        source = """
            holder = hold(0, "79GiB")
            pages = open(f"/proc/{holder.pid}/statm").read().split()[1]
            print(int(pages) * os.sysconf("SC_PAGESIZE"))
        """
        assert ask("--memory 80GiB", source)[0] < 16 * MIB

    def test_a_forked_child_inherits_neither_memory_nor_state(self, ask):
        source = """
            runtime.cudaSetDevice(0)
            handle = card(0)
            if not os.fork():
                print((runtime.cudaSetDevice(0), memory(handle)))
                print(processes(card(0)) == {os.getppid(): 64 << 20})
                os._exit(0)
            os.wait()
            print(processes(handle) == {os.getpid(): 64 << 20})
        """
        assert ask("", source) == [(3, 1), True, True]


class TestVisibleDevices:
    @pytest.mark.parametrize(
        ("visible", "cards"),
        [
            ("2,0", [2, 0]),
            ("", []),
            ("1,7,0", [1]),
            ("1,1", []),
            (f"GPU-a2,{uuid(0)}", [2, 0]),
            ("GPU-a", []),
        ],
    )
    def test_the_variable_is_read_at_the_first_call(self, ask, visible, cards):
        source = f"os.environ['CUDA_VISIBLE_DEVICES'] = {visible!r}; print(cuda_uuids())"
        assert ask("--gpus 3", source) == [[uuid(card)[4:] for card in cards]]

    @pytest.mark.parametrize(("order", "cards"), [("", [2, 0, 1]), ("PCI_BUS_ID", [0, 1, 2])])
    def test_cuda_order_differs_from_nvml_order(self, ask, order, cards):
        source = "print(cuda_uuids()); print([nvml_uuid(card(i)) for i in range(3)])"
        assert ask("--gpus 3 --cuda-order 2", source, CUDA_DEVICE_ORDER=order) == [
            [uuid(card)[4:] for card in cards],
            [uuid(card) for card in range(3)],
        ]

    def test_the_driver_needs_initialising_and_creates_no_context(self, ask):
        source = """
            print(driver.cuDeviceGet(byref(c_int()), 0))
            print((len(cuda_uuids()), processes(card(0))))
        """
        assert ask("", source) == [3, (1, {})]

    def test_mig(self, ask):
        source = """
            found = [instance(card(1), index) for index in range(7)]
            print([nvml_uuid(h) if isinstance(h, c_void_p) else h for h in found])
            hold(0, "1GiB")
            print([memory(card(1)), processes(card(1)), memory(found[0]), memory(found[2])])
            print(entries(found[2])[0][2:])
            print(cuda_uuids() + cuda_uuids("cuDeviceGetUuid"))
            open("reset", "w").close()
            print([memory(found[0]), memory(instance(card(1), 0))])
        """
        flags = "--gpus 2 --memory 8GiB --mig 2 --mig-reset-on reset"
        idle = (4 * GIB, 4 * GIB, 0)
        assert ask(flags, source, CUDA_VISIBLE_DEVICES=uuid(1, 1)) == [
            [uuid(1, 0), 6, uuid(1, 1), 6, 6, 6, 6],
            [4, 4, idle, (4 * GIB, 3 * GIB - CONTEXT, GIB + CONTEXT)],
            (2, 0),
            [uuid(1, 1)[4:], uuid(1)[4:]],
            [2, idle],
        ]


class TestNvml:
    TWO = "--foreign 0:1GiB:11 --foreign 0:2GiB:22"

    def test_only_v1_counts_the_drivers_reserve(self, ask):
        source = "print([memory(card(0)), memory_v2(card(0)), memory_v2(card(0), version=2)])"
        assert ask("--memory 8GiB --reserved 1GiB --foreign 0:2GiB", source) == [
            [(8 * GIB, 5 * GIB, 3 * GIB), (8 * GIB, GIB, 5 * GIB, 2 * GIB), 25]
        ]

    @pytest.mark.parametrize(
        ("flags", "strides", "symbols"),
        [
            ("--driver 418", [16, None, None], [False, False, False]),
            ("--driver 470", [16, 24, None], [False, False, False]),
            ("--driver 535", [16, 24, 32], [True, True, False]),
            ("--driver 535 --wide-v2", [16, 32, 32], [True, True, False]),
            ("--driver 535.98", [16, 24, None], [True, False, False]),
            ("", [16, 24, 24], [True, True, True]),
        ],
    )
    def test_each_drivers_symbols_and_strides(self, ask, flags, strides, symbols):
        source = """
            print([offset_of_pid(card(0), 22, suffix) for suffix in ("", "_v2", "_v3")])
            names = "MemoryInfo_v2", "ConfComputeMemSizeInfo", "RunningProcessDetailList"
            print([hasattr(nvml, "nvmlDeviceGet" + name) for name in names])
        """
        assert ask(f"{self.TWO} {flags}", source) == [strides, symbols]

    @pytest.mark.parametrize(("flags", "first"), [("", 2), ("--undercount", 1)])
    def test_a_short_buffer_gets_the_size_needed(self, ask, flags, first):
        source = "print([raw_list(card(0), room)[:2] for room in (0, 1, 2, 9)])"
        assert ask(f"{self.TWO} {flags}", source) == [[(7, first), (7, 2), (0, 2), (0, 2)]]

    @pytest.mark.parametrize(
        ("lists", "counts"),
        [("compute,graphics", [1, 1, 0]), ("mps", [0, 0, 1]), ("none", [0, 0, 0])],
    )
    def test_a_process_can_be_in_several_lists(self, ask, lists, counts):
        source = "print([entries(card(0), k) for k in ('Compute', 'Graphics', 'MPSCompute')])"
        entry = (11, GIB, NO_INSTANCE, NO_INSTANCE)
        assert ask(f"--foreign 0:1GiB:11 --lists {lists}", source) == [
            [[entry] * count for count in counts]
        ]

    @pytest.mark.parametrize(
        ("flags", "shift", "size", "device"),
        [
            ("--pids translated", 0, GIB, (GIB, 0, GIB)),
            ("--pids host", 2_000_000, GIB, (GIB, 0, GIB)),
            ("--pids zero", 0, 0, (GIB, 0, GIB)),
            ("--unavailable", 0, UNAVAILABLE, (GIB, 0, GIB)),
            ("--wsl", 0, UNAVAILABLE, (GIB, 0, GIB)),
            ("--unified", 0, GIB, 3),
            ("--unified-zero", 0, GIB, (0, 0, 0)),
        ],
    )
    def test_containers_and_special_machines(self, ask, flags, shift, size, device):
        source = "print(hold(0, '1GiB').pid); print(processes(card(0))); print(memory(card(0)))"
        pid, *seen = ask(f"--memory 1GiB --context 0 {flags}", source)
        assert seen == [{(pid + shift) % 2**22: size}, device]

    def test_initialisation_is_counted_and_can_fail(self, ask):
        source = """
            init, stop = nvml.nvmlInit_v2, nvml.nvmlShutdown
            print([call() for call in (init, init, stop, stop, stop)])
        """
        assert ask("", source) == [[0, 0, 0, 0, 1]]
        assert ask("--init-error 18", source) == [[18, 18, 1, 1, 1]]

    def test_chosen_calls_fail(self, ask):
        source = "print([card(1), memory_v2(card(0)), memory(card(0))])"
        flags = "--gpus 2 --memory 1GiB --fail HandleByIndex:4:1 --fail MemoryInfo_v2:13"
        assert ask(flags, source) == [[4, 13, (GIB, GIB, 0)]]

    def test_a_card_is_lost(self, ask):
        source = """
            handles = card(0), card(1)
            print([processes(handle) for handle in handles])
            open("lost", "w").close()
            os.chdir("/")
            print([processes(handle) for handle in handles])
        """
        assert ask("--gpus 2 --lose-card 1 --lose-on lost", source) == [[{}, {}], [{}, 15]]
        assert ask("--lose-after 0.2", "time.sleep(0.2); print(card(0))") == [15]
        assert ask("--lose-after 9999", "print(processes(card(0)))") == [{}]

    def test_a_call_is_slow_or_hangs(self, ask):
        source = """
            open("hang", "w").close()
            caller = threading.Thread(target=processes, args=[card(0)])
            caller.start()
            caller.join(0.3)
            print(caller.is_alive())
            os.remove("hang")
            caller.join()
            start = time.monotonic()
            processes(card(0))
            print(time.monotonic() - start >= 0.1)
        """
        flags = "--hang-while hang --slow 0.1 --slow-call RunningProcesses"
        assert ask(flags, source) == [True, True]


@pytest.fixture(scope="module")
def libc10_cuda():
    spec = importlib.util.find_spec("torch")
    library = spec and Path(spec.origin).parent / "lib" / "libc10_cuda.so"
    if not library or not library.exists():
        pytest.skip("PyTorch's CUDA build is not installed")
    return library


def torch_job(*checks, allocator=""):
    command = sys.executable, JOBS / "torch_job.py", *checks
    done = gpusim("--gpus 2 --memory 1GiB", *command, env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    return dict(zip(checks, printed(done), strict=True))


@pytest.fixture(scope="module")
def job(libc10_cuda):
    checks = "first_tensor cards refusal fraction history profile streams children training layers"
    return torch_job(*checks.split(), "recurrent")


class TestPyTorch:
    def test_the_allocator_imports_the_two_reports_that_the_probe_defines(self, libc10_cuda):
        imports = execute("nm", "-D", "--undefined-only", libc10_cuda).stdout.split()
        assert "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE" in imports
        assert "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE" in imports

    def test_the_three_levels(self, job):
        assert job["first_tensor"] == {
            "backend": "native",
            "held": (5 * MIB, 20 * MIB, CONTEXT + 20 * MIB),
            "freed": (0, 20 * MIB, CONTEXT + 20 * MIB),
            "emptied": (0, 0, CONTEXT),
        }

    def test_several_cards(self, job):
        assert job["cards"] == {
            "uuids": [uuid(0)[4:], uuid(1)[4:]],
            "used": [0, CONTEXT + 2 * MIB],
            "values": ([0.0, 0.0], 0.0),
        }

    def test_out_of_memory(self, job):
        assert "Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 1024" in job["refusal"]
        assert "this process has 64.00 MiB memory in use" in job["refusal"]
        assert "256.00 MiB allowed" in job["fraction"]

    def test_history_and_profiler_see_allocations(self, job):
        assert job["history"] == [(3 * MIB, "history")]
        assert job["profile"] == [("aten::empty", 3 * MIB)]

    def test_streams_events_and_pinned_memory(self, job):
        assert job["streams"] == {"own_segment": True, "done": True, "pinned": [False, True]}

    def test_spawned_processes_share_the_cards(self, job):
        assert job["children"] == {"while_alive": CONTEXT + 200 * MIB, "after_sigkill": 0}

    def test_optimizers_hold_their_state(self, job):
        weights = (1024 * 256 + 256) * 4
        assert job["training"] == {"SGD": 2 * weights, "Adam": 4 * weights, "AdamW": 4 * weights}

    def test_common_layers_get_gradients(self, job):
        assert job["layers"] == {"transformer": True, "autocast": True, "convolution": True}

    def test_what_cudnn_lacks_raises_an_error(self, job):
        assert "CUDNN_STATUS_NOT_SUPPORTED" in job["recurrent"]

    @pytest.mark.parametrize(
        ("allocator", "backend", "reserved"),
        [
            ("backend:cudaMallocAsync", "cudaMallocAsync", 32 * MIB),
            ("expandable_segments:True", "native", 20 * MIB),
        ],
    )
    @pytest.mark.usefixtures("libc10_cuda")
    def test_other_allocators(self, allocator, backend, reserved):
        seen = torch_job("first_tensor", "refusal", "layers", allocator=allocator)
        assert seen["first_tensor"] == {
            "backend": backend,
            "held": (5 * MIB, reserved, CONTEXT + reserved),
            "freed": (0, reserved, CONTEXT + reserved),
            "emptied": (0, 0, CONTEXT),
        }
        assert "2.00 GiB" in seen["refusal"]
        assert all(seen["layers"].values())
