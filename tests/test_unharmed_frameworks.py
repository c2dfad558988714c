"""Real workloads compute what they would alone, and get true lines and no false alarm."""

import sys

import pytest
from unharmed import alarms, as_if_bare, soak_python

from support import MIB

pytestmark = pytest.mark.soak

GPT2 = """
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
batch = tokenizer(["The river left its mark on the old mill."] * 2, return_tensors="pt")
model.train()
for step in range(6):
    optimizer.zero_grad()
    loss = model(**batch, labels=batch["input_ids"]).loss
    loss.backward()  # backward
    optimizer.step()  # step
    print(loss.item().hex())
model.eval()
prompt = tokenizer("The river", return_tensors="pt")
print(tokenizer.decode(model.generate(**prompt, max_new_tokens=30, do_sample=True)[0]))
print(sum(p.nbytes for p in model.parameters()))
"""


def test_fine_tuning_and_generation_with_transformers(tmp_path):
    run = as_if_bare(tmp_path, soak_python(), GPT2)
    weights = int(run.done.stdout.split()[-1])
    assert run.held("backward", "at_end") == pytest.approx(weights, rel=0.03)
    assert run.held("step", "at_end") == pytest.approx(2 * weights, rel=0.03)
    assert alarms(run) == []


LIGHTNING = """
import lightning, torch
lightning.seed_everything(0)

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.wide = torch.nn.Linear(1024, 2048)  # wide
        self.last = torch.nn.Linear(2048, 1)

    def training_step(self, batch, index):
        loss = (self.last(self.wide(batch[0]).relu()) - batch[1]).square().mean()
        self.log("loss", loss, on_epoch=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

data = torch.utils.data.TensorDataset(torch.randn(2048, 1024), torch.randn(2048, 1))
trainer = lightning.Trainer(max_epochs=4, accelerator="cpu", enable_progress_bar=False)
trainer.fit(model := Model(), torch.utils.data.DataLoader(data, batch_size=64, shuffle=True))
print(trainer.callback_metrics["loss"].item().hex())
"""


def test_a_lightning_loop(tmp_path):
    run = as_if_bare(tmp_path, soak_python(), LIGHTNING)
    assert run.held("wide") == pytest.approx(8 * MIB, abs=2 * MIB)
    assert alarms(run) == []


COMPILED = """
import os, tempfile
os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=".")
import torch
torch.manual_seed(0)

@torch.compile  # compiled
def blend(x):
    return (x.sin() * 2 + x).relu()

x = torch.randn(16 << 20)  # input
for step in range(5):
    y = blend(x)
print(y[::4096].sum().item().hex())
"""


def test_torch_compile(tmp_path):
    run = as_if_bare(tmp_path, sys.executable, COMPILED)
    assert run.held("input", "at_end") == pytest.approx(64 * MIB, abs=2 * MIB)
    # PyTorch numbers the code that it substitutes as the first line of the function.
    assert run.held("compiled", "at_end") == pytest.approx(64 * MIB, abs=2 * MIB)
    assert alarms(run) == []


LOADER = """
import sys, torch

class Pictures(torch.utils.data.Dataset):
    def __len__(self):
        return 256

    def __getitem__(self, index):
        if not hasattr(self, "table"):
            self.table = torch.ones(10 << 20)  # table
        return torch.rand(3, 128, 128) * self.table[index]

if __name__ == "__main__":
    torch.manual_seed(0)
    loader = torch.utils.data.DataLoader(
        Pictures(), 16, num_workers=2, multiprocessing_context=sys.argv[1], persistent_workers=True
    )
    for epoch in range(8):
        print(sum(batch.sum() for batch in loader).item().hex())
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_data_loader_workers(tmp_path, method):
    run = as_if_bare(tmp_path, sys.executable, LOADER, method)
    assert run.held("table") == pytest.approx(80 * MIB, abs=2 * MIB)
    assert alarms(run) == []


KERAS = """
import keras, numpy, tensorflow
keras.utils.set_random_seed(0)
tensorflow.config.experimental.enable_op_determinism()
x = numpy.ones((8192, 1024), "float32")  # data
model = keras.Sequential([keras.layers.Dense(512, "relu"), keras.layers.Dense(1)])
model.compile("adam", "mse")
print(model.fit(x, x[:, 0], batch_size=128, epochs=6, verbose=0).history)
"""


def test_keras_fit(tmp_path):
    run = as_if_bare(tmp_path, sys.executable, KERAS)
    assert run.held("data") == pytest.approx(32 * MIB, abs=2 * MIB)
    assert alarms(run) == []


JAX = """
import jax, jax.numpy as jnp
x = jax.random.normal(jax.random.key(0), (4096, 1024))
weights = jnp.zeros((1024, 64))

@jax.jit
def step(weights, x):
    loss, slope = jax.value_and_grad(lambda w: jnp.mean((jnp.tanh(x @ w) - 0.5) ** 2))(weights)
    return weights - 0.1 * slope, loss

for _ in range(100):
    weights, loss = step(weights, x)
print(float(loss).hex())
"""


def test_jax(tmp_path):
    run = as_if_bare(tmp_path, sys.executable, JAX)
    host = run.space()
    assert host["allocated_peak_bytes"] > 16 * MIB
    large = [e for e in host["at_peak"] + host["off_peak"] if e["line"] and e["bytes"] >= 16 * MIB]
    assert any(e["source"].startswith("x = jax.random.normal") for e in large)
    assert alarms(run) == []


NOTEBOOK = """
import os, time
os.environ.update(IPYTHONDIR=os.path.abspath("ipython"), JUPYTER_RUNTIME_DIR="runtime")
from jupyter_client import KernelManager
manager = KernelManager(transport="ipc")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready(timeout=300)

def show(message):
    content = message["content"]
    print(content.get("text", "") + content.get("ename", ""), end="")
    if content.get("text", "").startswith("waiting"):
        manager.interrupt_kernel()

for cell in [
    "import numpy, time",
    "rows = 4096\\ntable = numpy.ones((rows, 2048))",
    "print('waiting', end='', flush=True); time.sleep(600)",
    "print(table.sum())",
]:
    client.execute_interactive(cell, output_hook=show, stop_on_error=False)
client.stop_channels()
manager.shutdown_kernel()
"""


def test_a_jupyter_kernel(tmp_path):
    run = as_if_bare(tmp_path, soak_python(), NOTEBOOK)
    assert "KeyboardInterrupt" in run.done.stdout
    (table,) = (e for e in run.space()["at_peak"] if e["line"] and e["bytes"] >= 64 * MIB)
    assert (table["line"], table["source"]) == (2, "table = numpy.ones((rows, 2048))")
    assert alarms(run) == []
