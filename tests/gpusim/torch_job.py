"""Runs the checks named on the command line in one PyTorch start, and prints what each saw."""

import sys

import client
import torch
from autograd_exit import await_autograd
from torch import nn

MIB = 1 << 20


def tensor(mib, device="cuda"):
    return torch.empty(mib * MIB, dtype=torch.uint8, device=device)


def used(index):
    return client.memory(client.card(index))[2]


def levels():
    free, total = torch.cuda.mem_get_info()
    assert total - free == used(0)
    stats = torch.cuda.memory_stats()
    return stats["allocated_bytes.all.current"], stats["reserved_bytes.all.current"], total - free


def first_tensor():
    held = tensor(5)
    seen = {"backend": torch.cuda.get_allocator_backend(), "held": levels()}
    del held
    seen["freed"] = levels()
    torch.cuda.empty_cache()
    return {**seen, "emptied": levels()}


def cards():
    before = used(1)
    ones = torch.ones(2).to("cuda:1")
    count = torch.cuda.device_count()
    return {
        "uuids": [str(torch.cuda.get_device_properties(i).uuid) for i in range(count)],
        "used": [before, used(1)],
        "values": (ones.cuda(0).cpu().tolist(), ones.erfinv().sum().item()),
    }


def refusal(mib=2048):
    try:
        tensor(mib)
    except torch.OutOfMemoryError as error:
        return str(error)
    return "granted"


def fraction():
    torch.cuda.set_per_process_memory_fraction(0.25)
    message = refusal(300)
    torch.cuda.set_per_process_memory_fraction(1.0)
    return message


def history():
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100)
    tensor(3)
    trace = torch.cuda.memory._snapshot()["device_traces"][0]
    torch.cuda.memory._record_memory_history(None)
    return [(e["size"], e["frames"][1]["name"]) for e in trace if e["action"] == "alloc"]


def profile():
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profiler:
        tensor(3)
    return [(e.name, e.device_memory_usage) for e in profiler.events() if e.device_memory_usage > 0]


def streams():
    stream, plain = torch.cuda.Stream(), torch.ones(4)
    pinned = plain.pin_memory()
    with torch.cuda.stream(stream):
        pinned.cuda(non_blocking=True)
    event = stream.record_event()
    torch.cuda.synchronize()
    return {
        "own_segment": stream.cuda_stream in [s["stream"] for s in torch.cuda.memory_snapshot()],
        "done": event.query(),
        "pinned": [plain.is_pinned(), pinned.is_pinned()],
    }


def child(pipe):
    held = tensor(200, "cuda:1")
    shared = pipe.recv()
    pipe.send(held.is_cuda and shared.is_cuda)
    pipe.recv()


def children():
    shared = tensor(50, "cuda:1")
    before = used(1)
    context = torch.multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=child, args=[theirs], daemon=True)
    process.start()
    theirs.close()
    ours.send(shared)
    assert ours.recv()
    while_alive = used(1) - before
    process.kill()
    process.join()
    return {"while_alive": while_alive, "after_sigkill": used(1) - before}


def train(optimizer_type):
    """The bytes left after a step: weights, gradients and the optimizer's state."""
    before = torch.cuda.memory_allocated()
    model = nn.Linear(1024, 256).cuda()
    optimizer = optimizer_type(model.parameters(), lr=0.1)
    labels = torch.zeros(8, dtype=torch.long, device="cuda")
    nn.functional.cross_entropy(model(torch.randn(8, 1024, device="cuda")), labels).backward()
    optimizer.step()
    del labels
    return torch.cuda.memory_allocated() - before


def training():
    train(torch.optim.SGD)  # cuBLAS's workspaces are allocated once and stay.
    return {name: train(getattr(torch.optim, name)) for name in ("SGD", "Adam", "AdamW")}


def gets_gradients(model, inputs, autocast=False):
    model.cuda().zero_grad()
    with torch.autocast("cuda", enabled=autocast):
        outputs = model(inputs.cuda())
        loss = nn.functional.mse_loss(outputs, torch.zeros_like(outputs))
    loss.backward()
    return all(p.grad is not None and p.grad.is_cuda for p in model.parameters())


def recurrent():
    try:
        nn.LSTM(4, 4).cuda()(torch.zeros(3, 2, 4, device="cuda"))
    except RuntimeError as error:
        return str(error)
    return "ran"


def layers():
    text = nn.Sequential(nn.Embedding(99, 64), nn.TransformerEncoderLayer(64, 4, batch_first=True))
    image = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Conv2d(8, 8, 1)
    )
    tokens = torch.zeros(4, 32, dtype=torch.long)
    return {
        "transformer": gets_gradients(text, tokens),
        "autocast": gets_gradients(text, tokens, autocast=True),
        "convolution": gets_gradients(image, torch.zeros(2, 3, 8, 8)),
    }


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(repr(globals()[name]()))
    await_autograd()
