"""The findings, on real jobs: each faulty one in tests/jobs beside its healthy twin."""

import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from corpus import CASES, TWINS_ENV, alarms
from support import GPUSIM, MIB, Recording, execute, record_script


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, id=c.name, marks=[] if c.quick else pytest.mark.soak) for c in CASES],
)
def test_the_fault_is_found_and_the_twin_is_spared(case, tmp_path_factory):
    directories = [tmp_path_factory.mktemp(case.name) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        faulty, healthy = pool.map(case.record, directories, (False, True))
    finding = case.found(faulty)
    assert finding, faulty.done.stderr
    assert not case.holder or finding["holder"] == case.holder
    assert finding["advice"]
    assert case.advice in finding["advice"]
    assert finding["evidence"]
    assert not alarms(healthy), healthy.done.stderr
    assert faulty.done.stderr[faulty.done.stderr.index("floodmark: ") :].count("\n") < 24


LEAK = """
import floodmark
from twins import lasting_steps

with floodmark.phase("load"):
    untouched = [bytes(8 << 20)]
kept = []
with floodmark.phase("train"):
    for step in lasting_steps(150):
        with floodmark.phase("forward" if step % 2 else "backward"):
            kept.append(b"x" * (1 << 20))  # kept
            untouched.append(bytes(40 << 20) if step % 5 == 0 and {untouched} else None)
print(len(kept))
"""


def test_a_leak_has_its_size_rate_and_phase(tmp_path):
    run = record_script(tmp_path, LEAK.format(untouched=False), env=TWINS_ENV)
    (leak,) = alarms(run)
    assert (leak["kind"], leak["line"], leak["phase"]) == ("leak", run.line("kept"), "train")
    kept = int(run.done.stdout) * MIB
    assert kept / 2 <= leak["bytes"] <= kept + MIB
    rate = leak["bytes"] / (leak["to_seconds"] - leak["from_seconds"])
    assert leak["evidence"]["bytes_per_second"] == pytest.approx(rate, rel=0.5)
    assert leak["evidence"]["until_limit_seconds"] > 0


def test_pages_that_are_never_touched_do_not_leak(tmp_path):
    run = record_script(tmp_path, LEAK.format(untouched=True), env=TWINS_ENV)
    assert [finding["line"] for finding in alarms(run)] == [run.line("kept")]


SMALL_OBJECTS = """
from twins import lasting_steps

events = {empty}
for step in lasting_steps(75, 1.875):
    for i in range(step * 2000, (step + 1) * 2000):
        fields = len([f"{{i}}-{{j}}" for j in range(12)])
        {store}(f"{{i}}-a", f"{{i}}-b", f"{{i}}-c", f"{{i}}-d", f"{{i}}-e"),  # kept
"""


@pytest.mark.parametrize(("empty", "store"), [("[]", "events += "), ("{}", "events[i] = ")])
def test_small_objects_are_not_blamed_on_a_neighbours_temporaries(tmp_path, empty, store):
    run = record_script(tmp_path, SMALL_OBJECTS.format(empty=empty, store=store), env=TWINS_ENV)
    (leak,) = alarms(run)
    assert (leak["line"], leak["holder"]) == (run.line("kept"), "events")


TWO_LINES = """
from twins import lasting_steps

events = []
for step in lasting_steps(75, 1.875):
    for i in range(step * 4000, (step + 1) * 4000):
        event = str(i) * 20  # made
        events.append(event)  # filled
        if {test}:
            break
"""


@pytest.mark.parametrize(
    ("test", "line"),
    [
        ("False", "made"),
        ("not [str(i) * 20 for _ in 'abc']", "filled"),
    ],
)
def test_the_arenas_line_is_blamed_only_if_it_makes_the_items(tmp_path, test, line):
    run = record_script(tmp_path, TWO_LINES.format(test=test), env=TWINS_ENV)
    (leak,) = alarms(run)
    assert leak["line"] == run.line(line)


JOIN = """
import time
parts = [b"x" * (2 << 20) for _ in range(50)]
time.sleep(1)
whole = b"".join(parts); del parts  # join
time.sleep(1)
"""


def test_a_spike_is_not_blamed_on_the_pieces_that_were_joined(tmp_path):
    run = record_script(tmp_path, JOIN)
    (spike,) = run.findings("spike")
    assert spike["line"] == run.line("join")
    assert spike["to_seconds"] < run.report["sessions"][0]["duration_seconds"] - 0.5


# Without lines, a young process's growth counts only if it is even. So this goes by the clock, and
# until its longest stall is a small part of its life.
EVEN_LEAK = """
import time

kept, began, age, life = [], time.monotonic(), 0, 3
while age < life:
    time.sleep(0.01)
    before, age = age, time.monotonic() - began
    life = max(life, min(16 * (age - before), 45))
    while len(kept) < 100 * age:
        kept.append(b"x" * 400_000)
"""


def test_a_leak_is_found_without_the_probe(tmp_path):
    (leak,) = alarms(record_script(tmp_path, EVEN_LEAK, flags=["--no-probe"]))
    assert (leak["kind"], leak["space"], leak["line"]) == ("leak", "host", None)


def test_memory_that_a_kill_takes_was_no_spike(tmp_path):
    source = "import os, time; time.sleep(1); kept = b'x' * (300 << 20); os.kill(os.getpid(), 9)"
    run = record_script(tmp_path, source, status=-signal.SIGKILL)
    assert [finding["kind"] for finding in run.report["findings"]] == ["killed"]


def test_a_short_job_is_not_judged(tmp_path):
    run = Recording(tmp_path, "sh", "-c", "true")
    assert not run.report["findings"]
    if run.report["sessions"][0]["duration_seconds"] < 1:
        assert any("Too short to judge" in note for note in run.report["notes"])


SPIKE = """
import time
def wait(seconds):  # in slices, so that readings are taken meanwhile even if the machine stalls
    for _ in range(round(seconds / 0.02)):
        time.sleep(0.02)
wait(0.3)
before = time.monotonic()
block = b"x" * (100 << 20)  # spike
del block
lasted = time.monotonic() - before
print(lasted)
wait(0.3 + lasted)
"""


def test_a_spike_between_two_readings_has_its_line_size_and_duration(tmp_path):
    run = record_script(tmp_path, SPIKE, flags=["-i", "0.25"])
    (spike,) = run.report["findings"]
    assert (spike["kind"], spike["severity"], spike["line"]) == ("spike", "info", run.line("spike"))
    assert spike["bytes"] // MIB == 100
    assert 0 < spike["evidence"]["duration_seconds"] <= float(run.done.stdout)


SHARED_BLOCKS = """
import time
from multiprocessing.shared_memory import SharedMemory

blocks = []
for _ in range(30):
    blocks.append(SharedMemory(create=True, size=4 << 20))
    blocks[-1].buf[:] = bytes(4 << 20)
    time.sleep(0.1 if len(blocks) > 12 else 0)
"""

LARGE_BATCHES = """
import torch

class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, _):
        return torch.ones(20 << 18)  # sample

for batch in torch.utils.data.DataLoader(Images(), batch_size={size}, num_workers=1):
    assert {then}
"""


def private_shm(size):
    """A prefix that gives a command a /dev/shm of its own."""
    mount = f'mount -t tmpfs -o size={size} shm /dev/shm && exec "$@"'
    prefix = ("unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh")
    if not shutil.which("unshare") or execute(*prefix, "true").returncode:
        pytest.skip("no private mounts here")
    return prefix


@pytest.fixture
def small_shm():
    return private_shm("64m")  # as in Docker


KEPT_BATCHES = """
import torch
from twins import lasting_steps

torch.set_num_threads(1)
images = torch.ones(1, 1 << 16).expand(3200, -1)
loader = torch.utils.data.DataLoader(images, batch_size=4, num_workers=1)
kept = []
for _, batch in zip(lasting_steps(200, 4), loader):
    kept.append({item})
"""


@pytest.mark.parametrize(
    ("item", "leaks"),
    [
        ("batch", True),
        pytest.param("batch[0, :8]", True, marks=pytest.mark.soak),
        pytest.param("batch[:, 0].clone()", False, marks=pytest.mark.soak),
    ],
)
def test_batches_that_are_kept_leak_in_shm(tmp_path, item, leaks):
    source = KEPT_BATCHES.format(item=item)
    run = record_script(tmp_path, source, prefix=private_shm("1g"), env=TWINS_ENV)
    found = [(each["kind"], each["space"], each["holder"]) for each in alarms(run)]
    assert found == [("leak", "shm", "kept")] * leaks


UNSEEN = """
import time, torch

with open("data", "wb") as file:
    file.truncate(200 << 20)
mapped = list(torch.from_file("data", shared=True, size=50 << 20).split(1 << 18))
kept = []
for part in mapped:
    scratch = bytes(1 << 17)
    {step}
    time.sleep(0.02)
"""


@pytest.mark.soak
@pytest.mark.parametrize(
    ("step", "leaks"),
    [("kept.append(torch.ones(1 << 18).pin_memory())", True), ("part.sum()", False)],
)
def test_pinned_tensors_leak_but_a_mapped_file_does_not(tmp_path, step, leaks):
    source = UNSEEN.format(step=step).replace('"data"', repr(str(tmp_path / "data")))
    run = record_script(tmp_path, source, prefix=(GPUSIM, "--"))
    assert [(each["kind"], each["holder"]) for each in alarms(run)] == [("leak", "kept")] * leaks


REFILLED = """
import time, numpy

kept = []
for length in {lengths}:
    cache = []
    for _ in range(length):
        cache.append(numpy.ones(1 << 16))
        time.sleep(0.01)
    kept += cache[: int(length * {share})]
"""


@pytest.mark.soak
@pytest.mark.parametrize(
    ("lengths", "share", "leaks"),
    [((100, 140, 260), 0, False), ((60,) * 12, 0.2, True), ((80, 400), 0, True)],
    ids=["longer requests", "a fifth is kept", "emptied only once"],
)
def test_a_line_that_is_emptied_again_and_again_does_not_leak(tmp_path, lengths, share, leaks):
    run = record_script(tmp_path, REFILLED.format(lengths=lengths, share=share))
    assert [each["kind"] for each in alarms(run)] == ["leak"] * leaks


def test_a_full_shm_explains_a_bus_error(tmp_path, small_shm):
    run = record_script(tmp_path, SHARED_BLOCKS, prefix=small_shm, status=-signal.SIGBUS)
    (finding,) = run.findings("shm_full")
    assert (finding["severity"], finding["evidence"]["limit_bytes"]) == ("critical", 64 * MIB)
    assert "explains the bus error" in finding["message"]


def test_a_batch_too_large_for_an_empty_shm(tmp_path, small_shm):
    run = record_script(
        tmp_path, LARGE_BATCHES.format(size=4, then=True), prefix=small_shm, status=1
    )
    (finding,) = run.findings("shm_full")
    assert (finding["line"], finding["evidence"]["sample_bytes"] // MIB) == (run.line("sample"), 80)


@pytest.mark.soak
def test_batches_that_fit_are_not_blamed_for_a_failure(tmp_path, small_shm):
    source = LARGE_BATCHES.format(size=1, then=False).replace("20 <<", "5 <<")
    assert not alarms(record_script(tmp_path, source, prefix=small_shm, status=1))


STOPS = """
import time
from twins import lasting_steps

def grow(count):
    for _ in lasting_steps(count, count / 50):
        cache[len(cache)] = b"x" * (1 << 20)  # kept

def oversleeps(seconds):
    began = time.monotonic()
    time.sleep(seconds)
    return time.monotonic() - began > seconds + 0.25

cache = {{}}
grow(130)
{then}
"""


def test_a_last_sleep_is_no_plateau_but_work_with_a_full_cache_is(tmp_path_factory):
    def record(directory, then):
        return record_script(directory, STOPS.format(then=then), env=TWINS_ENV)

    directories = [tmp_path_factory.mktemp("stops") for _ in range(2)]
    # A sleep that a stall has stretched is a plateau, so the job must not end with one.
    ends = ["while oversleeps(1.1): grow(260)", "for i in cache: cache[i], time.sleep(0.01)"]
    with ThreadPoolExecutor(2) as pool:
        slept, worked = pool.map(record, directories, ends)
    assert [(f["line"], f["holder"]) for f in alarms(slept)] == [(slept.line("kept"), "cache")]
    assert not alarms(worked)


REFUSED = """
import resource, time

resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
kept = [bytes(1 << 20) for _ in range(400)]
try:
    bytes(700 << 20)  # refused
except MemoryError:
    if not {caught}:
        raise
more = bytes(100 << 20)
time.sleep(2.5)
open("absent")
"""


def test_an_oom_behind_a_pipe_was_not_caught(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(REFUSED.format(caught=False))
    run = Recording(tmp_path, "sh", "-c", f'"{sys.executable}" "{script}" | cat', script=script)
    (oom,) = run.findings("oom")
    assert (run.done.returncode, oom["line"]) == (0, run.line("refused"))
    assert (oom["evidence"]["caught"], oom["holder"]) == (0, "kept")
    assert "died of this, though the job exited with 0" in oom["message"]


def test_a_caught_oom_is_not_blamed_for_a_later_error(tmp_path):
    run = record_script(tmp_path, REFUSED.format(caught=True), status=1)
    (oom,) = run.findings("oom")
    assert (oom["severity"], oom["evidence"]["caught"]) == ("warning", 1)
    assert "ran out of memory" not in run.done.stderr


CARDS = """
import ctypes, json, os, time, torch

def megabytes(count, card):
    return torch.empty(count << 20, dtype=torch.uint8, device=f"cuda:{card}")

def refuse(count, card):
    try:
        megabytes(count, card)
    except torch.OutOfMemoryError:
        time.sleep(1.5)

layers = [torch.nn.Linear(1024, 1024) for _ in range(4)]
model = torch.nn.Sequential(*layers).cuda(5)
optimizer = torch.optim.Adam(model.parameters(), foreach=False)
for rows in (8, 8192):
    model(torch.zeros(rows, 1024, device="cuda:5")).sum().backward()
    optimizer.step()

full = megabytes(900, 0)
megabytes(800, 1)
pin = torch.empty(30 << 20, dtype=torch.uint8, device="cuda:1")  # pin
shared = megabytes(200, 2)
torch.cuda.set_per_process_memory_fraction(0.25, 3)
capped = megabytes(200, 3)
beside = megabytes(200, 4)
torch.cuda.set_device(4)
ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(600 << 20))
for card, count in enumerate((200, 850, 300, 100, 300)):
    refuse(count, card)
print(sum(p.nbytes for p in model.parameters()))
"""


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    """Five simulated cards that each run out in their own way, and a sixth that trains."""
    simulator = (GPUSIM, "--gpus", "6", "--memory", "1GiB", "--foreign", "2:600MiB", "--")
    settings = {"PYTORCH_CUDA_ALLOC_CONF": "garbage_collection_threshold:0.99"}
    return record_script(tmp_path_factory.mktemp("cards"), CARDS, prefix=simulator, env=settings)


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ("gpu0", "The card was full, not fragmented."),
        ("gpu1", "The cause was fragmentation."),
        ("gpu2", "Other processes held 600.0 MiB."),
        ("gpu3", "a limit on the process"),
        ("gpu4", "The process held 664.0 MiB outside its allocator."),
    ],
)
def test_an_oom_names_its_cause(cards, card, cause):
    (oom,) = (finding for finding in cards.findings("oom") if finding["space"] == card)
    assert cause in oom["message"]
    assert "caught" in oom["message"]
    assert oom["severity"] == "warning"


def test_only_stranded_blocks_are_fragmentation(cards):
    (finding,) = cards.findings("fragmentation")
    assert (finding["space"], finding["bytes"]) == ("gpu1", 770 * MIB)
    assert finding["line"] == cards.line("pin")
    assert "pin 770.0 MiB of it" in finding["message"]
    assert "expandable_segments:True" in finding["advice"]


def test_the_peak_is_split_by_role(cards):
    weights, space = int(cards.done.stdout), cards.space("gpu5")
    roles = space["peak_by_role"]
    assert roles.pop("inferred") is True
    assert (roles["parameters"], roles["optimizer"]) == (weights, 2 * weights)
    assert roles["gradients"] >= weights
    assert roles["activations"] >= 2 * 8192 * 1024 * 4
    assert sum(roles.values()) == space["allocated_peak_bytes"]
    assert cards.space("gpu0")["peak_by_role"] is None
