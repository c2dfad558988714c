"""The jobs in tests/jobs with their known answers, for the tests and for bench/verdicts.py."""

import sys
from dataclasses import dataclass

from support import GPUSIM, PACKAGE_ENV, ROOT, Recording, line_of

# For other scripts that import `twins`.
TWINS_ENV = {"PYTHONPATH": f"{PACKAGE_ENV['PYTHONPATH']}:{ROOT / 'tests' / 'jobs'}"}


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    status: int = 0  # of the faulty twin
    quick: bool = False  # cheap enough for every change
    holder: str | None = None  # checked only by the tests
    advice: str = ""  # part of it; checked only by the tests
    lined: bool = True  # the finding must name the line that ends with `# fault`

    @property
    def script(self):
        return ROOT / "tests" / "jobs" / f"{self.name}.py"

    @property
    def prefix(self):
        return (GPUSIM, "--memory", "2GiB", "--") if self.name.startswith("gpu") else ()

    def record(self, directory, healthy, python=sys.executable):
        run = Recording(
            directory,
            python,
            self.script,
            *["healthy"] * healthy,
            prefix=self.prefix,
            script=self.script,
            # TensorFlow has a pool only with oneDNN, which it turns on for some processors.
            env={"OMP_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu", "TF_ENABLE_ONEDNN_OPTS": "1"},
        )
        assert run.done.returncode == (0 if healthy else self.status), run.done.stderr
        return run

    def found(self, run):
        """The finding of the right kind at the right line, or None."""
        place = (str(self.script), line_of(self.script, "fault")) if self.lined else (None, None)
        return next((f for f in run.findings(self.kind) if (f["file"], f["line"]) == place), None)


def alarms(run):
    return [f for f in run.report["findings"] if f["severity"] != "info"]


CASES = [
    Case("request_log", "leak", holder="server.log", quick=True),
    Case("token_cache", "leak", holder="tokenize"),
    Case("cycles", "leak", holder="Batch"),
    Case("thread_queue", "leak", holder="frames.queue"),
    Case("freed_on_return", "leak", holder="scores", quick=True),
    Case("epoch_snapshots", "leak", holder="snapshots"),
    Case("rising_sawtooth", "leak", holder="hard_examples", quick=True),
    Case("views", "leak", holder="thumbnails", advice=".copy()"),
    Case("replay_buffer", "leak", holder="replay", quick=True),
    Case("growing_array", "leak", holder="history"),
    Case("open_figures", "leak", holder="Gcf.figs", advice="plt.close"),
    Case("pairwise", "spike", quick=True),
    Case("host_cap", "oom", status=1, quick=True),
    Case("watchdog", "killed", status=-9),
    Case("pool_of_strings", "copy_on_write", quick=True),
    Case("torch_outputs", "leak"),
    Case("torch_graph", "leak", holder="total"),
    Case("torch_hook", "leak"),
    Case("loader_cache", "leak"),
    Case("loader_records", "copy_on_write"),
    Case("loader_one_epoch", "copy_on_write"),
    Case("jax_history", "leak", holder="history"),
    Case("tf_outputs", "leak", lined=False),
    Case("seed_sweep", "leak", holder="scores"),
    Case("gpu_outputs", "leak", holder="outputs", status=1, quick=True),
    Case("gpu_hidden_state", "leak", holder="state"),
    Case("gpu_long_batch", "spike"),
    Case("gpu_big_batch", "oom", status=1),
    Case("gpu_fragments", "fragmentation", status=1),
    Case("gpu_pinned", "fragmentation", quick=True),
    Case("gpu_near_limit", "near_limit"),
    Case("gpu_plans", "hidden_memory", lined=False),
]
