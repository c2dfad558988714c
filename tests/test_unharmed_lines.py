"""Lines agree with those of memray and of PyTorch's own snapshot."""

import json
from collections import Counter

import pytest

from support import CACHE, GPUSIM, execute, record_script

HOST = """
import ctypes, io, json, pickle, threading, zlib
import numpy
def grown():
    block = bytearray(1 << 20)
    block += bytes(80 << 20)
    return block
def in_a_thread():
    kept.append(numpy.zeros((3000, 4001)))
table = numpy.ones((4000, 2503))
kept = [numpy.empty(8192 + n) for n in range(4500)]
kept += [table.astype("float32") * 2, numpy.sort(table, axis=None)]
kept.append(pickle.loads(pickle.dumps(table)))
kept.append(zlib.decompress(zlib.compress(bytes(90 << 20), 1)))
kept.append([None] * 11_000_000)
kept.append(ctypes.create_string_buffer(70 << 20))
kept.append(grown())
(thread := threading.Thread(target=in_a_thread)).start()
thread.join()
len(numpy.concatenate([table, table, table]))
"""

# The bytes at memray's peak, by the innermost line of the script.
MEMRAY_LINES = """
import collections, json, memray, sys
lines = collections.Counter()
for record in memray.FileReader(sys.argv[1]).get_high_watermark_allocation_records():
    own = [line for _, file, line in record.stack_trace() if file == sys.argv[2]]
    if own and record.allocator != memray.AllocatorType.MMAP:
        lines[own[0]] += record.size
print(json.dumps(lines))
"""


def own_lines(run, space, moment):
    return {e["line"]: e["bytes"] for e in space[moment] if e["file"] == str(run.script)}


def test_host_lines_agree_with_memray(tmp_path):
    python = CACHE / "peers" / "bin" / "python"
    if not python.with_name("memray").exists():
        pytest.skip("memray is not installed")
    run = record_script(tmp_path, HOST, interpreter=python)
    capture = tmp_path / "memray.bin"
    assert execute(python, "-m", "memray", "run", "-o", capture, run.script).returncode == 0
    theirs = json.loads(execute(python, "-c", MEMRAY_LINES, capture, run.script).stdout)
    ours = own_lines(run, run.space(), "at_peak")

    def large(lines):
        """Imports have a group of their own, and the other lines have only small blocks."""
        return {int(n): size for n, size in lines.items() if int(n) > 2 and size > 8 << 20}

    print(large(ours), large(theirs))
    assert len(large(theirs)) == 10
    assert large(ours) == pytest.approx(large(theirs), rel=0.01)


GPU = """
import json, torch
from torch import nn
torch.cuda.memory._record_memory_history(stacks="python", context="state")
embedding = nn.Embedding(5003, 512).cuda()
model = nn.Sequential(nn.Linear(512, 3001), nn.GELU(), nn.LayerNorm(3001), nn.Linear(3001, 77))
model.cuda()
optimizer = torch.optim.AdamW(model.parameters())
def forward(rows):
    batch = torch.zeros(rows, 512, device="cuda")
    return model(batch)
for step in range(3):
    optimizer.zero_grad()
    forward(300).sum().backward()
    optimizer.step()
kept = [forward(rows) for rows in (100, 1000)]
odd = [torch.empty(65536 + 777 * n, dtype=torch.uint8, device="cuda") for n in range(200)][::2]
half = kept[1].half()
print(json.dumps([
    (next((f["line"] for f in block["frames"] if f["filename"] == __file__), None), block["size"])
    for segment in torch.cuda.memory._snapshot()["segments"]
    for block in segment["blocks"]
    if block["state"] == "active_allocated"
]))
"""


@pytest.mark.soak
def test_gpu_lines_agree_with_pytorchs_snapshot(tmp_path):
    run = record_script(tmp_path, GPU, prefix=(GPUSIM, "--"))
    print(run.done.stderr)
    theirs = Counter()
    # PyTorch has no Python stack for what its autograd thread allocates.
    backward = next(n for n, text in enumerate(GPU.splitlines()) if "backward" in text)
    for line, size in json.loads(run.done.stdout):
        theirs[line or backward] += size
    assert len(theirs) >= 7
    assert own_lines(run, run.space("gpu0"), "at_end") == theirs
