"""PyTorch's CUDA build, checked alike on the simulator and, with `make test-gpu`, on hardware."""

import json
import signal
import sys

import pytest

from support import GPUSIM, MIB, execute, record_script

SIMULATOR = (GPUSIM, "--gpus", "2", "--memory", "4GiB", "--")


@pytest.fixture(scope="module", params=["simulator", pytest.param("card", marks=pytest.mark.gpu)])
def prefix(request):
    return SIMULATOR if request.param == "simulator" else ()


def gpu(run, uuid):
    """The space of the card that PyTorch knows by `uuid`. A ROCm card is known by its lines."""
    cards = [s for s in run.report["spaces"] if s["name"].startswith("gpu") and s["at_peak"]]
    (space,) = [s for s in cards if uuid in (s["uuid"] or "")] or cards
    return space


TRAINING = """
import json, time, torch
from torch import nn
model = nn.Sequential(nn.Linear(2048, 4096), nn.ReLU(), nn.Linear(4096, 2048)).cuda()  # model
optimizer = torch.optim.Adam(model.parameters())
time.sleep(0.5)  # the driver is read at least once before the pool grows
for step in range(3):
    optimizer.zero_grad()
    batch = torch.zeros(512, 2048, device="cuda")
    loss = model(batch).sum()
    loss.backward()  # backward
    optimizer.step()  # step

torch.cuda.memory._record_memory_history(stacks="python", max_entries=1000)
activities = [torch.profiler.ProfilerActivity.CPU]
with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
    seen = torch.empty(12345 * 512, dtype=torch.uint8, device="cuda")  # seen
trace = torch.cuda.memory._snapshot()["device_traces"][0]
card = torch.cuda.get_device_properties(0)
print(json.dumps({
    "uuid": str(card.uuid),
    "peak": torch.cuda.max_memory_allocated(),
    "reserved": torch.cuda.max_memory_reserved(),
    "now": torch.cuda.memory_allocated(),
    "weights": sum(p.nbytes for p in model.parameters()),
    "history": [e["frames"][0]["line"] for e in trace if e["action"] == "alloc"],
    "profiled": max(e.device_memory_usage for e in profile.events()),
    "request": (request := card.total_memory // 512 * 1024),
}), flush=True)
torch.empty(request, dtype=torch.uint8, device="cuda")  # refused
"""


@pytest.fixture(scope="module")
def training(prefix, tmp_path_factory):
    run = record_script(tmp_path_factory.mktemp("training"), TRAINING, prefix=prefix, status=1)
    truth = json.loads(run.done.stdout)
    return run, truth, gpu(run, truth["uuid"])


def test_the_peak_is_pytorchs_to_the_byte(training):
    _, truth, space = training
    assert space["allocated_peak_bytes"] == truth["peak"]
    assert sum(entry["bytes"] for entry in space["at_peak"]) == truth["peak"]
    assert space["reserved_peak_bytes"] == truth["reserved"]
    assert truth["reserved"] < space["used_peak_bytes"] <= space["limit_bytes"]


def test_weights_gradients_and_state_have_their_lines(training):
    run, truth, space = training
    held = {tag: run.held(tag, "at_oom", space["name"]) for tag in ("model", "backward", "step")}
    assert (held["model"], held["step"]) == (truth["weights"], 2 * truth["weights"])
    # Beside the gradients, the autograd thread has a cuBLAS workspace of its own.
    assert truth["weights"] <= held["backward"] <= truth["weights"] + 40 * MIB
    assert not any(entry["inferred"] or entry["estimated"] for entry in space["at_peak"])
    assert {entry["file"] for entry in space["at_peak"]} == {str(run.script)}


def test_a_refused_request_has_its_line_and_size(training):
    run, truth, space = training
    (oom,) = run.findings("oom")
    assert (oom["space"], oom["severity"]) == (space["name"], "critical")
    assert (oom["line"], oom["bytes"]) == (run.line("refused"), truth["request"])
    assert sum(entry["bytes"] for entry in space["at_oom"]) == truth["now"] != truth["peak"]
    summary = run.done.stderr[run.done.stderr.index("floodmark: ") :]
    assert f"ran out of memory on {space['name']}" in summary
    assert "optimizer.step()" in summary
    assert summary.count("\n") < 24


def test_pytorchs_own_tools_still_work(training):
    run, truth, _ = training
    assert truth["history"] == [run.line("seen")]
    assert truth["profiled"] >= 12345 * 512


WORKERS = """
import json, os, signal, sys, time

def work(card, size):
    os.environ["CUDA_VISIBLE_DEVICES"] = card
    import torch
    model = torch.nn.Linear(1024, 1024).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    block = torch.empty(size << 20, dtype=torch.uint8, device="cuda")  # block
    model(torch.zeros(8, 1024, device="cuda")).sum().backward()
    optimizer.step()
    uuid = str(torch.cuda.get_device_properties(0).uuid)
    return json.dumps([os.getpid(), uuid, size, torch.cuda.max_memory_allocated()]), block, model

import torch
readers = []
for card, size in (("1", 300), ("0", 100), ("0", 150)):
    reader, writer = os.pipe()
    if os.fork() == 0:
        line, *kept = work(card, size)
        os.write(writer, line.encode())
        signal.pause()
    os.close(writer)
    readers.append(reader)
workers = [json.loads(os.read(reader, 999)) for reader in readers]
print(json.dumps(workers), flush=True)
time.sleep(1)
for pid in [worker[0] for worker in workers] + [os.getpid()]:
    os.kill(pid, signal.SIGKILL)
"""


def test_several_cards_and_processes_killed(tmp_path, prefix):
    count = "import torch; print(torch.cuda.device_count())"
    if not prefix and int(execute(sys.executable, "-c", count).stdout) < 2:
        pytest.skip("needs two GPUs")
    run = record_script(tmp_path, WORKERS, prefix=prefix, status=-signal.SIGKILL)
    alone, first, second = json.loads(run.done.stdout)
    assert gpu(run, alone[1])["allocated_peak_bytes"] == alone[3]
    assert run.held("block", space=gpu(run, alone[1])["name"]) == 300 * MIB
    shared = gpu(run, first[1])
    assert run.held("block", space=shared["name"]) == 250 * MIB
    assert 250 * MIB < shared["allocated_peak_bytes"] <= first[3] + second[3]
    peaks = {process["pid"]: process["allocated_peak_bytes"] for process in shared["processes"]}
    assert peaks == {first[0]: first[3], second[0]: second[3]}
    assert run.findings("killed")


def test_cuda_malloc_async_has_no_lines_and_says_so(tmp_path, prefix):
    run = record_script(
        tmp_path,
        """
        import time, torch
        block = torch.zeros(200 << 20, dtype=torch.uint8, device="cuda")
        time.sleep(1)
        """,
        prefix=prefix,
        env={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    )
    (space,) = (s for s in run.report["spaces"] if s["name"].startswith("gpu"))
    assert space["used_peak_bytes"] >= 200 * MIB
    assert space["at_peak"] == []
    assert any("lines are unavailable" in warning for warning in run.report["warnings"])
