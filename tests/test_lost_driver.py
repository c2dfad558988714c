"""A GPU driver that fails, hangs or loses its card: what is said, and what passes a gate."""

from support import GPUSIM, Recording, record_script

MISSING = "Readings from the GPU driver are missing: "

HOLDS = """
import torch
held = torch.empty(500 << 20, dtype=torch.uint8, device="cuda")  # held
"""


def test_a_job_with_a_gpu_is_not_said_to_have_none(tmp_path):
    run = record_script(tmp_path, HOLDS, prefix=(GPUSIM, "--init-error", "9", "--"))
    assert run.held("held", space="gpu0") == 500 << 20
    assert "No GPU" not in str(run.report["notes"]) + run.done.stderr
    assert MISSING + "the NVIDIA driver is not loaded." in run.report["warnings"]


def test_a_job_without_a_gpu_gets_no_warning_of_an_unloaded_driver(tmp_path):
    run = Recording(tmp_path, "true", prefix=(GPUSIM, "--init-error", "9", "--"))
    assert not any("GPU" in warning for warning in run.report["warnings"])
    assert any(note.startswith("No GPU") for note in run.report["notes"])


def test_a_driver_that_never_answers_is_stated(tmp_path):
    (tmp_path / "hang").touch()
    run = Recording(tmp_path, "true", prefix=(GPUSIM, "--hang-while", tmp_path / "hang", "--"))
    assert MISSING + "the GPU driver does not answer." in run.report["warnings"]


def test_a_limit_that_the_driver_refuses_is_explained(tmp_path):
    run = record_script(tmp_path, HOLDS, prefix=(GPUSIM, "--fail", "MemoryInfo:999", "--"))
    assert run.space("gpu0")["limit_bytes"] is None
    assert run.report["warnings"] == [
        "gpu0's limit and total use could not be read: the driver failed with NVML error 999."
    ]
