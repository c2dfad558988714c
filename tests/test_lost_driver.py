"""A GPU driver that fails, hangs or loses its card: what is said, and what passes a gate."""

import json
import subprocess
import sys

import pytest

from support import (
    FLOODMARK,
    GPUSIM,
    MIB,
    Recording,
    floodmark,
    record_script,
    report,
    wait_for,
)

MISSING = "Readings from the GPU driver are missing: "

HOLDS = """
import torch
held = torch.empty(500 << 20, dtype=torch.uint8, device="cuda")  # held
"""


def test_a_job_with_a_gpu_is_not_said_to_have_none(tmp_path):
    run = record_script(tmp_path, HOLDS, prefix=(GPUSIM, "--init-error", "9", "--"))
    assert run.held("held", space="gpu0") == 500 * MIB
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


def warned(runs, words):
    return any(words in warning for warning in report(runs)["warnings"])


def assert_only_the_host_passes(runs):
    for gate in ["--max-peak", "gpu0=2GiB"], ["--max-peak", "gpu=2GiB"], ["--no-leak"], []:
        done = floodmark("check", *gate, runs)
        assert done.returncode == 4, done.stdout
        assert "The readings of gpu0 have a gap" in " ".join(done.stdout.split())
    assert floodmark("check", "--max-peak", "host=8GiB", runs).returncode == 0


@pytest.mark.parametrize(("flag", "words"), [("--hang-while", "for long"), ("--lose-on", "lost")])
def test_a_gpu_whose_readings_stopped_passes_no_gate(tmp_path, flag, words):
    runs, trigger = tmp_path / "runs", tmp_path / "trigger"
    run = [GPUSIM, flag, trigger, "--", FLOODMARK, "run", "-o", runs, "gpusim-hold", "0", "1GiB"]
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_for(lambda: "1.1 GiB" in floodmark("report", runs).stdout)
        trigger.touch()
        wait_for(lambda: warned(runs, words))
    assert (process.returncode, report(runs)["sessions"][0]["exit_code"]) == (0, 0)
    assert_only_the_host_passes(runs)
    assert "peak at least 1.1 GiB" in floodmark("report", runs).stdout


def test_a_hang_before_a_gpus_first_reading_fails_its_gates(tmp_path):
    runs, trigger = tmp_path / "runs", tmp_path / "trigger"
    trigger.touch()
    prefix = GPUSIM, "--hang-while", trigger, "--slow-call", "MemoryInfo", "--"
    run = [*prefix, FLOODMARK, "run", "-o", runs, "gpusim-hold", "0", "1GiB"]
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_for(lambda: "does not answer" in floodmark("report", runs).stdout)
        trigger.unlink()
        wait_for(lambda: "1.1 GiB" in floodmark("report", runs).stdout)
    assert_only_the_host_passes(runs)


GROWS = f"""{HOLDS}
print(flush=True)
input()
more = torch.empty(1000 << 20, dtype=torch.uint8, device="cuda")
"""


def test_every_output_gives_the_pool_as_the_least_that_a_lost_card_held(tmp_path):
    runs, trigger = tmp_path / "runs", tmp_path / "trigger"
    prefix = GPUSIM, "--memory", "2GiB", "--lose-on", trigger, "--"
    run = [*prefix, FLOODMARK, "run", "-o", runs, sys.executable, "-c", GROWS]
    with subprocess.Popen(run, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_for(lambda: "peak 564.0 MiB of 2.0 GiB" in floodmark("report", runs).stdout)
        trigger.touch()
        wait_for(lambda: warned(runs, "lost"))
        process.communicate(b"\n")
    spaces = {space["name"]: space for space in report(runs)["spaces"]}
    assert spaces["gpu0"]["used_peak_bytes"] == 1500 * MIB
    assert spaces["gpu0"]["device_used_peak_bytes"] == 1500 * MIB
    assert spaces["gpu0"]["used_peak_is_lower_bound"]
    assert not spaces["host"]["used_peak_is_lower_bound"]
    assert "peak at least 1.5 GiB of 2.0 GiB" in floodmark("report", runs).stdout
    assert ">1.5 GiB" in floodmark("sessions", runs).stdout
    assert ">1.5 GiB ->   >1.5 GiB\n" in floodmark("diff", runs, runs).stdout
    after = json.loads(floodmark("diff", "--json", runs, runs).stdout)["spaces"][0]["after"]
    assert (after["used_peak_bytes"], after["used_peak_is_lower_bound"]) == (1500 * MIB, True)
