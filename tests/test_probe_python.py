"""The probe in each CPython: stacks, lines, imports, and the way out."""

import sys
from pathlib import Path

import pytest
from ledgers import (
    HOST,
    IMPORT,
    MAPPED,
    OVERFLOW,
    SAMPLED,
    SITES_FULL,
    UNKNOWN_PYTHON,
    VERSIONS,
    Traced,
    trace_script,
)

from support import MIB, ROOT, execute, program, python, write_script


@pytest.fixture(params=VERSIONS)
def interpreter(request):
    return python(request.param)


def config(interpreter, expression):
    return execute(
        interpreter, "-c", f"import sysconfig; print(sysconfig.{expression})"
    ).stdout.strip()


def test_offsets_match_the_real_headers(tmp_path, interpreter):
    checker = tmp_path / "offsets"
    headers = config(interpreter, "get_path('include')")
    source = ROOT / "tests" / "programs" / "cpython_offsets.c.in"
    built = execute("cc", "-xc", source, "-I", headers, "-I", ROOT / "src", "-o", checker)
    assert built.returncode == 0, built.stderr
    done = execute(checker)
    assert (done.returncode, done.stdout) == (0, "")


STACKS = """
    import asyncio, collections, ctypes, dataclasses, functools, mmap, threading
    MIB = 1 << 20
    kept = []

    def inner():
        return bytearray(11 * MIB)  # inner

    def generator():
        yield
        yield bytearray(12 * MIB)  # generator

    async def coroutine():
        await asyncio.sleep(0)
        return bytearray(13 * MIB)  # coroutine

    class Plain:
        def __init__(self, size):
            self.data = bytearray(size)  # init

    @dataclasses.dataclass
    class Generated:
        data: bytes = dataclasses.field(default_factory=functools.partial(bytearray, 15 * MIB))

    def größe_測定():
        kept.append(bytearray(17 * MIB))  # thread

    kept.append(
        inner()  # outer
    )
    kept.extend(generator())  # drive
    kept.append(asyncio.run(coroutine()))
    for size in [0] * 200 + [14 * MIB]:  # long enough for the call to be specialised
        kept.append(Plain(size))  # construct
    kept.append(Generated())  # dataclass
    exec("def made(): return bytearray(16 * MIB)\\nkept.append(made())")  # exec
    thread = threading.Thread(target=größe_測定)
    thread.start()
    thread.join()
    ctypes.CDLL(None).malloc(18 * MIB)  # released
    kept.append(mmap.mmap(-1, 19 * MIB))  # mapped
    kept.append([(n, n) for n in range(1_000_000)])  # objects
    import heavy
    heavy.later()
    try:
        bytearray(10**15)  # refused
    except MemoryError:
        kept.append(bytearray(22 * MIB))
"""


@pytest.fixture(scope="module", params=VERSIONS)
def stacks(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stacks") / "dír"
    directory.mkdir()
    heavy = """
        table = bytearray(20 << 20)
        pieces = [bytes(1000) for _ in range(40_000)]
        def later():
            global more
            more = bytearray(21 << 20)
    """
    write_script(directory, heavy, "heavy.py")
    traced = trace_script(directory, STACKS, python(request.param))
    assert traced.main["python_version"] >> 16 == 0x300 + int(request.param[2:])
    assert traced.main["flags"] == 0
    return traced


class TestStacks:
    def test_frames_and_lines(self, stacks):
        def stack(mebibytes):
            return stacks.main.site_of(mebibytes * MIB)["stack"]

        assert stack(11) == [stacks.frame("inner", "inner"), stacks.frame("outer")]
        assert stack(12) == [stacks.frame("generator", "generator"), stacks.frame("drive")]
        assert stack(13)[0] == stacks.frame("coroutine", "coroutine")
        assert stack(17)[0] == stacks.frame("thread", "größe_測定")
        assert stack(17)[-1][0].endswith("threading.py")

    def test_shim_and_generated_frames_are_dropped(self, stacks):
        site = stacks.main.site_of
        assert site(14 * MIB)["stack"] == [
            stacks.frame("init", "__init__"),
            stacks.frame("construct"),
        ]
        assert site(15 * MIB)["stack"] == [stacks.frame("dataclass")]
        assert site(16 * MIB)["stack"] == [stacks.frame("exec")]

    def test_a_thread_that_released_the_gil_keeps_its_line(self, stacks):
        assert stacks.main.site_of(18 * MIB)["stack"] == [stacks.frame("released")]

    def test_arenas_are_allocated_and_other_mappings_are_not(self, stacks):
        assert stacks.main.site_of(19 * MIB, MAPPED)["stack"] == [stacks.frame("mapped")]
        sites = [s for s in stacks.main["sites"] if s["stack"][-1:] == [stacks.frame("objects")]]
        assert {site["space"] for site in sites} == {HOST}
        estimate = sum(site["at_end"] for site in sites if site["flags"] == SAMPLED)
        assert estimate == pytest.approx(96_000_000, rel=0.06)  # 64 a tuple and 32 an int

    def test_imports_are_flagged(self, stacks):
        table = stacks.main.site_of(20 * MIB)
        assert (table["flags"], table["stack"][0][1:]) == (IMPORT, [1, "<module>"])
        assert stacks.main.site_of(21 * MIB)["flags"] == 0
        (small,) = (s for s in stacks.main["sites"] if s["flags"] == IMPORT | SAMPLED)
        assert small["stack"] == []
        assert small["at_end"] > 15 * MIB

    def test_a_refusal_has_its_line_and_moment(self, stacks):
        host = stacks.main["spaces"][HOST]
        assert (host["refusals"], host["refused_bytes"]) == (1, 10**15 + 1)
        assert stacks.main["sites"][host["refused_site"]]["stack"] == [stacks.frame("refused")]
        assert stacks.main.site_of(11 * MIB)["at_refusal"] > 11 * MIB
        assert stacks.main.site_of(22 * MIB)["at_refusal"] == 0

    def test_the_end_is_frozen_before_globals_are_cleared(self, stacks):
        site = stacks.main.site_of(21 * MIB)
        assert (site["at_end"], site["live"]) == (21 * MIB + 1, 0)


def test_lines_agree_with_python_across_a_long_irregular_function(tmp_path, interpreter):
    lines, expected = ["def work():", " kept = []"], {}
    for step, gap in enumerate([0, 1, 2, 3, 31, 32, 63, 127, 128, 129, 300, 5000] * 2):
        size = MIB + step * 1024
        lines += [""] * gap + [
            " for _ in [0]:",
            "  kept.append(",
            " " * gap + f"bytes({size})",
            ")",
        ]
        expected[size] = len(lines) - 1
        lines += [" x = " + "+".join(["len(kept)"] * (gap % 100 + 1))]
    ledger = trace_script(tmp_path, "\n".join([*lines, "work()"]), interpreter).main
    assert {size: ledger.site_of(size)["stack"][0][1] for size in expected} == expected


def test_code_that_reuses_an_address_gets_its_own_name_and_line(tmp_path, interpreter):
    source = """
        addresses = set()
        for n in range(100):
            code = compile("\\n" * n + f"bytes({(1 << 20) + n * 1024})", f"cell{n % 7}.py", "exec")
            addresses.add(id(code))
            exec(code)
            del code
        assert len(addresses) < 50
    """
    ledger = trace_script(tmp_path, source, interpreter).main
    for n in range(100):
        assert ledger.site_of(MIB + n * 1024)["stack"][0] == [f"cell{n % 7}.py", n + 1, "<module>"]


def test_deep_stacks_keep_the_user_frame_and_importlib(tmp_path, interpreter):
    library = "def down(n, size):\n    return down(n - 1, size) if n else bytes(size)\n"
    write_script(tmp_path, library, "library.py")
    write_script(tmp_path, "import library\nlibrary.down(3000, 6 << 20)\n", "eager.py")
    source = """
        import library, sys
        sys.setrecursionlimit(10_000)
        def mine(n):
            if n:
                return mine(n - 1)
            library.down(3000, 5 << 20)  # call
        mine(500)  # start
        import eager
    """
    traced = trace_script(tmp_path, source, interpreter)
    stack = traced.main.site_of(5 * MIB)["stack"]
    assert stack[0][1:] == [2, "down"]
    assert stack[-2:] == [traced.frame("call", "mine"), traced.frame("start")]
    assert len(stack) < 400
    assert traced.main.site_of(6 * MIB)["flags"] == IMPORT


COMMAND = """\
import dataclasses, functools
@dataclasses.dataclass
class Generated:
    data: bytes = dataclasses.field(default_factory=functools.partial(bytes, 5 << 20))
@functools.cache
def typed():
    return Generated()
typed()
exec("\\n" * 50 + "bytes(6 << 20)")
exec(compile("bytes(7 << 20)", "<ipython-input-3-abc>", "exec"))
"""


def test_code_that_the_user_typed_is_kept(tmp_path, interpreter):
    ledger = Traced(tmp_path, interpreter, "-W", "ignore", "-uc", COMMAND).main
    typed = [["<string>", 7, "typed"], ["<string>", 8, "<module>"]]
    assert ledger.site_of(5 * MIB)["stack"] == typed
    assert ledger.site_of(6 * MIB)["stack"] == [["<string>", 9, "<module>"]]
    assert ledger.site_of(7 * MIB)["stack"][0] == ["<ipython-input-3-abc>", 1, "<module>"]
    ledger = Traced(tmp_path, interpreter, input="\nbytes(5 << 20)\n").main
    assert ledger.site_of(5 * MIB)["stack"] == [["<stdin>", 2, "<module>"]]


def test_workers_have_their_own_ledgers_and_no_bootstrap_frames(tmp_path, interpreter):
    source = """
        import multiprocessing
        def work(size):
            global mine
            mine = bytearray(size)  # work
        if __name__ == "__main__":
            inherited = bytearray(50 << 20)
            for size, method in enumerate(["fork", "spawn", "forkserver"], 5):
                worker = multiprocessing.get_context(method).Process(target=work, args=[size << 20])
                worker.start()
                worker.join()
    """
    traced = trace_script(tmp_path, source, interpreter)
    work = traced.frame("work", "work")
    held = [
        (site["at_end"] // MIB, ledger.exact() // MIB)
        for ledger in traced.ledgers
        for site in ledger["sites"]
        if site["stack"][:1] == [work] and not site["flags"]
    ]
    assert held == [(5, 5), (6, 6), (7, 7)]
    files = {f[0] for ledger in traced.ledgers for site in ledger["sites"] for f in site["stack"]}
    assert "<string>" not in files


def test_start_up_lands_on_no_line_of_the_script(tmp_path, interpreter):
    traced = trace_script(tmp_path, "pass", interpreter)
    assert traced.main["spaces"][HOST]["peak"] > MIB
    assert all(f[0] != str(traced.script) for site in traced.main["sites"] for f in site["stack"])


def test_exit_with_daemon_threads_still_allocating(tmp_path, interpreter):
    source = """
        import ctypes, threading, time
        # Without the GIL, this allocates and frees large blocks for as long as the process lives.
        churn = ctypes.CDLL(LIBRARY).churn
        def deep(n):
            return deep(n - 1) if n else churn()
        for _ in range(3):
            threading.Thread(target=deep, args=[300], daemon=True).start()
        time.sleep(0.02)
    """.replace("LIBRARY", repr(str(program("libchurn.so"))))
    script = write_script(tmp_path, source)
    loop = f"for n in 1 2 3 4 5; do {interpreter} -S {script} || exit; done"
    # Freed memory is overwritten, so that a late walk cannot pass by luck.
    traced = Traced(tmp_path, "sh", "-c", loop, env={"MALLOC_PERTURB_": "165"})
    pythons = [ledger for ledger in traced.ledgers if ledger["python_version"]]
    assert [ledger["ended"] for ledger in pythons] == [1] * 5
    assert any(f[2] == "deep" for ledger in pythons for s in ledger["sites"] for f in s["stack"])


def test_the_exit_callback_arrives_though_main_only_waits(tmp_path, interpreter):
    source = """
        import _thread, sys
        done = _thread.allocate_lock()
        done.acquire()
        def work():
            global kept
            kept = bytearray(9 << 20)
            done.release()
        _thread.start_new_thread(work, ())
        done.acquire()
        assert "atexit" not in sys.modules
    """
    ledger = Traced(tmp_path, interpreter, "-S", write_script(tmp_path, source)).main
    assert ledger.site_of(9 * MIB)["at_end"] == 9 * MIB + 1


def test_installing_the_callback_swallows_no_signal_and_runs_no_python(tmp_path, interpreter):
    source = """
        import _signal, _thread, sys
        def handler(*_):
            raise ZeroDivisionError
        _signal.signal(_signal.SIGINT, handler)
        calls = []
        sys.setprofile(lambda at, event, _: event == "call" and calls.append(at.f_code.co_name))
        try:
            # Both happen within one call, so the signal and our pending call wait together.
            [*map(type(len).__call__, [b"x".ljust, _thread.interrupt_main], [9 << 20, 2])]
            for _ in range(1000):
                pass
        except ZeroDivisionError:
            print(*calls)
    """
    traced = Traced(tmp_path, interpreter, "-S", write_script(tmp_path, source))
    assert traced.done.stdout == "handler\n"


def test_greenlets_switch_stacks_under_the_probe(tmp_path):
    pytest.importorskip("greenlet")
    source = """
        import greenlet
        def deep(n):
            # Calls through C make the saved stack large enough to be recorded.
            return list(map(deep, [n - 1])) if n else main.switch(bytearray(5 << 20))  # deep
        main = greenlet.getcurrent()
        for _ in range(30):
            running = [greenlet.greenlet(deep) for _ in range(5)]
            kept = [one.switch(300) for one in running]
            for one in running:
                one.switch()
    """
    traced = trace_script(tmp_path, source, env={"MALLOC_PERTURB_": "165"})
    sites = [site for site in traced.main["sites"] if site["at_end"] >= 25 * MIB]
    assert [site["stack"][0] for site in sites] == [traced.frame("deep", "deep")]


@pytest.mark.parametrize("version", ["3.9", "3.14t"])
def test_other_interpreters_get_a_flag_and_native_sites(tmp_path, version):
    source = "import ctypes; ctypes.CDLL(None).malloc(9 << 20)"
    ledger = trace_script(tmp_path, source, python(version)).main
    assert ledger["flags"] == UNKNOWN_PYTHON
    assert ledger.exact("high") >= 9 * MIB
    assert {(len(site["stack"]), site["stack"][0][2]) for site in ledger["sites"]} == {(1, None)}


def test_a_libpython_loaded_later_is_found(tmp_path, interpreter):
    prefix = Path(config(interpreter, "get_config_var('prefix')"))
    library = next(prefix.glob("lib/libpython3.*.so*"), None) or pytest.skip("no libpython")
    script = write_script(tmp_path, "\nimport sys\nkept = bytearray(9 << 20)")
    command = program("load_library"), library, "Py_BytesMain", script
    site = Traced(tmp_path, *command, env={"PYTHONHOME": str(prefix)}).main.site_of(9 * MIB)
    assert (site["stack"], site["at_end"]) == ([[str(script), 2, "<module>"]], 9 * MIB + 1)


def test_a_killed_job_keeps_its_ledger(tmp_path):
    source = """
        import os
        kept = bytearray(9 << 20)  # kept
        os.kill(os.getpid(), 9)
    """
    traced = trace_script(tmp_path, source, status=137)
    site = traced.main.site_of(9 * MIB)
    assert (site["stack"], site["at_end"]) == ([traced.frame("kept")], 9 * MIB + 1)
    assert not traced.main["ended"]


def test_running_out_of_address_space_names_the_line(tmp_path, interpreter):
    source = """
        import os, resource
        resource.setrlimit(resource.RLIMIT_AS, (150 << 20, 150 << 20))
        chain = None
        try:
            while True: chain = (chain, None)  # chain
        except MemoryError:
            os._exit(0)
    """
    traced = trace_script(tmp_path, source, interpreter)
    host = traced.main["spaces"][HOST]
    assert host["refusals"] > 0
    assert traced.main["sites"][host["refused_site"]]["stack"] == [traced.frame("chain")]


def many_stacks(lines):
    """A script that allocates from `lines` squared stacks, and then keeps 9 MiB."""
    leaves = "    bytes(70_000)\n" * lines
    return f"def leaves():\n{leaves}" + "leaves()\n" * lines + "kept = bytes(9 << 20)\n"


def test_over_100_thousand_stacks_fit(tmp_path):
    ledger = trace_script(tmp_path, many_stacks(320)).main
    assert ledger["flags"] == 0
    assert sum(site["high"] == sys.getsizeof(bytes(70_000)) for site in ledger["sites"]) == 320**2


def test_a_full_ledger_says_so_and_keeps_the_total(tmp_path):
    traced = trace_script(tmp_path, many_stacks(100), launcher=["prlimit", "--fsize=1000000"])
    ledger = traced.ledgers[-1]
    (other,) = (site for site in ledger["sites"] if site["flags"] == OVERFLOW)
    assert ledger["flags"] == SITES_FULL
    assert other["at_end"] >= 9 * MIB
    assert sum(site["at_end"] for site in ledger["sites"]) == ledger["spaces"][HOST]["at_end"]
