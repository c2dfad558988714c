"""The probe's PyTorch hooks, with PyTorch's real CUDA build on simulated cards."""

import ast
import importlib.util

import pytest
from ledgers import GPU, INFERRED, PROBE, trace_script

from support import GPUSIM, MIB, program

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")

JOB = """
    import os, threading
    os.environ["CUDA_VISIBLE_DEVICES"] = "1,0"
    import torch
    from torch.utils.checkpoint import checkpoint
    MIB = 1 << 20

    def block(mebibytes, device="cuda", **options):
        return torch.empty(mebibytes * MIB // 4, device=device, **options)  # block

    def gradient_of(mebibytes):
        weight = block(mebibytes, requires_grad=True)
        return weight * 2, block(mebibytes)

    # Nothing is allocated on this thread between the two passes.
    first, second = gradient_of(26), gradient_of(14)
    first[0].backward(first[1])  # first
    second[0].backward(second[1])  # second

    def hook(gradient):
        block(16)  # hook
    hooked = gradient_of(2)
    hooked[0].register_hook(hook)
    hooked[0].backward(hooked[1])  # hooked

    for size, reentrant in (18, True), (20, False):
        layers = torch.nn.Sequential(torch.nn.Tanh(), torch.nn.Tanh())
        loss = checkpoint(layers, block(size, requires_grad=True), use_reentrant=reentrant).sum()
        loss.backward()  # recomputed

    # One thread's pass is held open on the second card while another's runs on the first.
    inside, finished = threading.Event(), threading.Event()
    held = block(2, "cuda:1", requires_grad=True) * 2
    held.register_hook(lambda _: (inside.set(), finished.wait(), None)[2])
    other = threading.Thread(target=lambda: held.sum().backward())
    other.start()
    inside.wait()
    rival = gradient_of(22)
    rival[0].backward(rival[1])
    finished.set()
    other.join()

    torch.cuda.memory._record_memory_history(stacks="python")
    with torch.profiler.profile(profile_memory=True) as profile:
        block(24)
    profiled = max(event.device_memory_usage for event in profile.events())
    history = [event["size"] for event in torch.cuda.memory._snapshot()["device_traces"][0]]

    try:
        block(2048)  # refused
    except torch.OutOfMemoryError:
        at_refusal = torch.cuda.memory_allocated()
    block(500)

    if (child := os.fork()) == 0:
        del first, second
        os._exit(0)
    os.waitpid(child, 0)
    print(dict(
        peak=torch.cuda.max_memory_allocated(), end=torch.cuda.memory_allocated(),
        at_refusal=at_refusal, profiled=profiled, history=history,
    ))
"""


@pytest.fixture(scope="module", params=["process_vm_readv allowed", "process_vm_readv refused"])
def job(request, tmp_path_factory):
    sandbox = [program("without_vm_readv")] if "refused" in request.param else []
    launcher = [*sandbox, GPUSIM, "--gpus", "2", "--memory", "1GiB", "--"]
    traced = trace_script(tmp_path_factory.mktemp("torch"), JOB, launcher=launcher)
    (traced.main,) = (one for one in traced.ledgers if one["spaces"][GPU]["active"])
    traced.truth = ast.literal_eval(traced.done.stdout)
    return traced


def backward_sites(job, mebibytes):
    """The first card's sites under a backward pass that held a whole number of such blocks."""
    return [
        site
        for site in job.main["sites"]
        if site["space"] == GPU
        and site["high"] in (mebibytes * MIB * n for n in (1, 2, 3))
        and any(frame[2] == "backward" for frame in site["stack"])
    ]


@needs_torch
class TestRealAllocator:
    def test_totals_equal_pytorchs_and_the_sites_add_up(self, job):
        card = job.main["spaces"][GPU]
        assert card["peak"] == job.main.exact("at_peak", GPU) == job.truth["peak"]
        assert card["at_end"] == job.main.exact("at_end", GPU) == job.truth["end"]

    def test_cards_are_identified_by_the_jobs_own_driver(self, job):
        cards = [(card["ordinal"], card["uuid"]) for card in job.main["spaces"][GPU : GPU + 2]]
        tail = "002233-4455-6677-8899-aabbccddeeff"
        assert cards == [(0, f"GPU-a1{tail}"), (1, f"GPU-a0{tail}")]

    def test_each_pass_is_charged_to_its_own_backward_line(self, job):
        for size, tag in (26, "first"), (14, "second"):
            (site,) = backward_sites(job, size)
            assert (site["stack"][-1], site["flags"]) == (job.frame(tag), 0)

    def test_a_hooks_frames_continue_the_waiting_threads(self, job):
        site = job.main.site_of(16 * MIB, GPU)
        assert site["stack"][:2] == [job.frame("block", "block"), job.frame("hook", "hook")]
        assert (site["stack"][-1], site["flags"]) == (job.frame("hooked"), 0)

    @pytest.mark.parametrize("size", [18, 20], ids=["reentrant", "not reentrant"])
    def test_recomputation_in_library_code_is_charged_to_backward(self, job, size):
        sites = backward_sites(job, size)
        assert any(site["stack"][0][0].endswith("activation.py") for site in sites)
        assert all((s["stack"][-1], s["flags"]) == (job.frame("recomputed"), 0) for s in sites)

    def test_two_waiting_threads_make_a_guess(self, job):
        assert [site["flags"] for site in backward_sites(job, 22)] == [INFERRED]

    def test_no_block_lacks_a_python_stack(self, job):
        sites = [site for site in job.main["sites"] if site["space"] >= GPU]
        assert all(site["stack"][0][2] is not None for site in sites)

    def test_a_refusal_is_kept_apart_from_the_peak(self, job):
        card = job.main["spaces"][GPU]
        assert (card["refusals"], card["refused_bytes"]) == (1, 2048 * MIB)
        assert job.main["sites"][card["refused_site"]]["stack"][-1] == job.frame("refused")
        assert job.main.exact("at_refusal", GPU) == job.truth["at_refusal"] < card["peak"]

    def test_pytorchs_own_tools_still_work(self, job):
        assert job.truth["profiled"] == 24 * MIB
        assert 24 * MIB in job.truth["history"]


def test_rocm_xpu_and_the_older_symbols(tmp_path):
    source = """
        import ctypes
        def report(name, *numbers):
            ctypes.CDLL(None)[f"_ZN3c1027report{name}NS_6DeviceE"](*map(ctypes.c_int64, numbers))
        CPU, CUDA, HIP, XPU = 0, 1, 6, 12
        report("MemoryUsageToProfilerEPvlmm", 4096, 512, 512, 0, CPU | 0xFF00)
        report("MemoryUsageToProfilerEPvlll", 4096, 1024, 1024, 8192, CUDA | 3 << 8)  # old
        report("MemoryUsageToProfilerEPvlmm", 4096, 2048, 2048, 8192, HIP | 1 << 8)
        report("MemoryUsageToProfilerEPvlmm", 4096, 3072, 3072, 8192, XPU | 1 << 8)
        report("MemoryUsageToProfilerEPvlmm", 4096, -2048, 0, 8192, HIP | 1 << 8)
        report("OutOfMemoryToProfilerElll", 1 << 40, 1024, 4096, CUDA | 3 << 8)
    """
    traced = trace_script(tmp_path, source, preload=[PROBE, program("libamdhip64.so")])
    keys = "ordinal", "pci", "peak", "at_end", "reserved", "refused_bytes"
    cards = [tuple(map(card.get, keys)) for card in traced.main["spaces"][GPU:] if card["active"]]
    assert cards == [
        (3, "0000:c3:00.0", 1024, 1024, 4096, 1 << 40),
        (1, "0000:c1:00.0", 2048, 0, 8192, 0),
        (1, "", 3072, 3072, 8192, 0),
    ]
    assert [traced.main.exact(space=GPU + n) for n in range(3)] == [1024, 0, 3072]
    assert traced.main.site_of(1024, GPU)["stack"][-1] == traced.frame("old")
