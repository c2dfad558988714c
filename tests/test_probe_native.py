"""The probe in C and C++ programs: what it counts, and that it does them no harm."""

import ctypes.util
import re
from pathlib import Path

import pytest
from ledgers import BLOCKS_FULL, HOST, MAPPED, OWN_MALLOC, PROBE, SAMPLED, Traced

from support import MIB, execute, program

ALLOCATORS = [None, "jemalloc", "tcmalloc_minimal"]


def before(allocator):
    """Options that put an allocator next in line after the probe."""
    if not allocator:
        return {}
    library = ctypes.util.find_library(allocator) or pytest.skip(f"{allocator} is not installed")
    return {"preload": [PROBE, library], "env": {"OTHER_ALLOCATOR": "1"}}


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_call_of_the_malloc_family_counts_once(tmp_path, allocator):
    ledger = Traced(tmp_path, program("allocations"), "family", **before(allocator)).main
    assert ledger.exact("at_end") == ledger.exact("at_peak") == 511 * MIB
    assert ledger.exact(space=MAPPED) == 0, "the allocator's own mappings would count twice"
    assert ledger.site_of(511 * MIB)["stack"] == [[str(program("allocations")), -1, None]]
    assert (ledger["ended"], ledger["flags"], ledger["python_version"]) == (1, 0, 0)
    assert 0 < ledger["exit_rss_high"] < 100 * MIB


@pytest.mark.parametrize(
    ("build", "allocator"),
    [(build, one) for build in ("operators", "liboperators_local.so") for one in ALLOCATORS]
    + [("liboperators_static_runtime.so", None)],
)
def test_every_operator_counts_once_and_bad_alloc_arrives(tmp_path, build, allocator):
    caller = program(build)
    command = [caller] if build == "operators" else [program("load_library"), caller, "exercise"]
    ledger = Traced(tmp_path, *command, **before(allocator)).main
    assert max(ledger["sites"], key=lambda site: site["at_end"])["stack"][0][0] == str(caller)
    assert 0 <= ledger.exact() - 255 * MIB < 100_000  # the runtime's reserve for exceptions
    assert ledger["spaces"][HOST]["refused_bytes"] == 1 << 50
    assert ledger["spaces"][HOST]["refusals"] == 3


def test_operators_that_the_program_replaces_are_respected(tmp_path):
    command = program("operators_replaced")
    assert Traced(tmp_path, command).main.exact() == 255 * MIB + 4 * 16


def test_refusals_freeze_what_was_held(tmp_path):
    ledger = Traced(tmp_path, program("allocations"), "refusals").main
    host = ledger["spaces"][HOST]
    assert (host["refusals"], host["refused_bytes"]) == (5, (1 << 50) + 5)
    assert ledger.exact("at_refusal") == 3 * MIB, "a failed realloc keeps its block"
    assert ledger.exact("at_end") == 4 * MIB


def test_a_small_request_refused_under_a_new_rlimit_is_seen(tmp_path):
    host = Traced(tmp_path, program("allocations"), "exhaustion").main["spaces"][HOST]
    assert (host["refusals"], host["refused_bytes"]) == (1, 1000)
    assert host["refused_allocated"] == pytest.approx(245 * MIB, rel=0.3)


def test_small_blocks_are_estimated(tmp_path):
    ledger = Traced(tmp_path, program("allocations"), "small").main
    estimate = sum(site["at_end"] for site in ledger["sites"] if site["flags"] & SAMPLED)
    assert estimate == pytest.approx(256 * MIB, rel=0.25)  # about six standard deviations
    assert ledger.exact() == 0


def test_blocks_traded_among_256_threads_balance(tmp_path):
    assert Traced(tmp_path, program("allocations"), "threads").main.exact() == MIB // 8


def test_mappings_follow_partial_unmaps_and_remaps(tmp_path):
    ledger = Traced(tmp_path, program("allocations"), "mappings").main
    mapped = ledger["spaces"][MAPPED]
    assert (mapped["peak"], mapped["at_end"]) == (100 * MIB, 71 * MIB)
    assert ledger.exact() == 0


def test_a_forked_child_starts_empty_and_ignores_inherited_frees(tmp_path):
    parent, *children = Traced(tmp_path, program("disturbances"), "forks").ledgers
    assert parent.exact() == 64 * MIB
    assert len(children) == 50
    for child in children:
        assert (child["forked"], child["parent"], child["ended"]) == (1, parent["pid"], 1)
        assert child["spaces"][HOST]["peak"] == child["spaces"][HOST]["at_end"] == 5 * MIB


def test_children_made_without_fork_handlers_leave_the_parent_alone(tmp_path):
    parent, spawned = Traced(tmp_path, program("disturbances"), "bare_children").ledgers
    assert parent["spaces"][MAPPED]["peak"] == parent["spaces"][MAPPED]["at_end"] == 64 * MIB
    assert parent.exact() == 7 * MIB, "a vfork child's exit must not freeze its parent"
    assert (spawned["command"], spawned["forked"]) == ("true", 0)


def test_signal_handlers_may_interrupt_the_probe(tmp_path):
    ledger = Traced(tmp_path, program("disturbances"), "signals").main
    assert (ledger["spaces"][MAPPED]["peak"], ledger["spaces"][MAPPED]["allocated"]) == (MIB, 0)


def test_a_thread_stuck_in_the_probe_ends_the_recording_and_not_the_job(tmp_path):
    assert Traced(tmp_path, program("disturbances"), "stuck_thread").main["flags"] == BLOCKS_FULL


def test_it_leaves_no_descriptor_thread_or_dlerror(tmp_path):
    command = program("disturbances"), "traces"
    assert Traced(tmp_path, *command).done.stdout == execute(*command).stdout


def test_exec_starts_anew_and_reads_the_rank(tmp_path):
    command = "env", "RANK=3", program("allocations"), "refusals"
    first, second = Traced(tmp_path, *command).ledgers
    assert first["pid"] == second["pid"]
    assert (first["rank"], first["ended"], second["rank"], second["ended"]) == (-1, 0, 3, 1)


def test_a_second_copy_counts_nothing_twice(tmp_path):
    copy = tmp_path / "copy.so"
    copy.write_bytes(PROBE.read_bytes())
    for command, kept in ([program("allocations"), "family"], 511), ([program("operators")], 255):
        (ledger,) = Traced(tmp_path, *command, preload=[PROBE, copy]).ledgers
        assert ledger.exact() == kept * MIB


@pytest.mark.parametrize("sanitizer", ["address", "leak", "thread"])
def test_a_sanitised_program_runs_as_it_would_alone(tmp_path, sanitizer):
    source, built = tmp_path / "job.cpp", tmp_path / "job"
    source.write_text("int main() { delete[] new char[1 << 20]; return 3; }")
    execute("c++", f"-fsanitize={sanitizer}", source, "-o", built)
    if not built.exists() or execute(built).returncode != 3:
        pytest.skip(f"the {sanitizer} sanitiser does not work here")
    assert Traced(tmp_path, built, status=3).done.stderr == ""


def test_a_program_with_its_own_malloc_is_flagged(tmp_path):
    assert Traced(tmp_path, program("own_malloc")).main["flags"] == OWN_MALLOC


@pytest.mark.parametrize("port", ["", "floodmark-test-nobody-listens", "x" * 500])
def test_without_a_recorder_it_only_forwards(port):
    env = {"LD_PRELOAD": str(PROBE), "FLOODMARK_SOCKET": port}
    for command in [program("operators")], [program("disturbances"), "forks"]:
        done = execute(*command, env=env)
        assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("limit", "recorded"),
    [("--fsize=1000000", True), ("--fsize=0", False), ("--as=16000000", True)],
)
def test_tight_rlimits_do_not_kill_the_job(tmp_path, limit, recorded):
    traced = Traced(tmp_path, "prlimit", limit, program("allocations"), "refusals")
    assert [ledger.exact() for ledger in traced.ledgers[1:]] == [4 * MIB] * recorded


def test_it_needs_only_libc_and_exports_only_hooks():
    needed = re.findall(r"NEEDED.*\[(.*)\]", execute("readelf", "-d", PROBE).stdout)
    assert {Path(name).name.split(".")[0].split("-")[0] for name in needed} <= {
        "libc",
        "libdl",
        "ld",
    }
    symbols = execute("nm", "-D", PROBE).stdout
    assert " malloc\n" in symbols
    assert " fm_" not in symbols
    assert "__tls_get_addr" not in symbols, "dynamic TLS may call malloc"


def test_libraries_are_found_with_and_without_glibcs_help():
    done = execute(program("find_libraries"), program("libchurn.so"))
    assert done.returncode == 0, done.stderr
