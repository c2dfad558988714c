"""Jobs' logs, as launchers, containers and notebooks write them."""

import json
import textwrap

import pytest
from test_read_text import OOM, oom, piped, refusal

from support import GIB, MIB, floodmark

TRACEBACK = (
    "Traceback (most recent call last):\n"
    '  File "/job/train.py", line 90, in <module>\n'
    "    main()\n"
    '  File "/job/train.py", line 58, in main\n'
    '    logits = model(batch["tokens"], attention_mask=mask, labels=labels)\n'
    "             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n"
    '  File "/env/lib/python3.12/site-packages/torch/nn/modules/linear.py", line 125, in forward\n'
    "    return F.linear(input, self.weight, self.bias, and_then=a_very_long_argument)\n"
    "           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n" + OOM
)
BFC = "Allocator (GPU_1_bfc) ran out of memory trying to allocate 2.00GiB (rounded to 2147483648)\n"
TIME = "2026-03-14T09:00:00.123456789Z"


def docker(text):
    records = ({"log": line, "stream": "stderr", "time": TIME} for line in text.splitlines(True))
    return "".join(json.dumps(record).replace("<", "\\u003c") + "\n" for record in records)


def structured(text):
    return json.dumps({"level": "error", "message": "step failed", "exc_info": text}) + "\n"


def notebook(text, indent):
    cells = [
        {"cell_type": "markdown", "source": ["CUDA out of memory. Tried to allocate 9 GiB\n"]},
        {"outputs": [{"name": "stderr", "text": text.splitlines(True)}], "source": ["run()"]},
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=indent)


def interleaved(text):
    other = text.replace("line 58", "line 61").replace(OOM, "KeyError: 'x'\n")
    return "".join(
        f"(Worker rank=0 pid=70) ERROR [x.py:4] {theirs}\n"
        f"(Worker rank=1 pid=71) ERROR [x.py:4] {ours}\n"
        for ours, theirs in zip(text.splitlines(), other.splitlines(), strict=True)
    )


WRAPPINGS = {
    "docker": docker,
    "docker, torn": lambda text: '{"log":"step \\\n' + docker(text),
    "structured": structured,
    "structured in docker": lambda text: docker(structured(text)),
    "structured after a prefix": lambda text: f"{TIME} stderr F {structured(text)}",
    "repr": lambda text: f"worker failed: {text!r}",
    "notebook": lambda text: notebook(text, 1),
    "notebook on one line": lambda text: notebook(text, None),
    "cri": lambda text: textwrap.indent(text, f"{TIME} stderr F "),
    "timed rank": lambda text: textwrap.indent(text, f"{TIME} [rank1]: "),
    "after a progress bar": lambda text: "  3%|#    | 4/120 [00:02<01:03]" + text,
    "vllm": interleaved,
    "quoted twice": lambda text: textwrap.indent(text, "> > "),
    "padded": lambda text: "".join(f"{line:140}\n" for line in text.splitlines()),
    "after JSON events": lambda text: '{"timestamp": 1, "event_type": "step"}\n' * 3 + text,
    "after a query": lambda text: "index, memory.used\n0, 5\n" + "step 1, loss 2\n" * 9000 + text,
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_traceback_is_found_however_it_is_wrapped(wrapping):
    text = WRAPPINGS[wrapping](TRACEBACK)
    found = oom(piped(text))
    assert (found["file"], found["line"], found["bytes"]) == ("/job/train.py", 58, 2 * GIB)
    assert found["rank"] == (1 if wrapping in ("timed rank", "vllm") else None)
    shown = floodmark("report", "-", input=text).stdout
    assert 'train.py:58  logits = model(batch["tokens"]' in shown


def ipython(heading):
    return [
        "\033[0;31mOutOfMemoryError\033[0m      Traceback (most recent call last)",
        "Cell In[7], line 2\n      1 x = load()\n----> 2 train(x)\n",
        f"{heading}\n     8 def train(x):\n----> 9     y = model(x)\n",
        OOM,
    ]


def test_a_notebooks_error_output():
    error = {"ename": "OutOfMemoryError", "evalue": OOM[24:-1]}
    error["traceback"] = ipython("Input In [3], in train(x)")
    found = oom(piped(json.dumps({"cells": [{"outputs": [error]}]}, indent=1)))
    assert (found["file"], found["line"]) == ("Input In [3]", 9)


def test_a_frame_that_is_not_understood_gives_no_line():
    assert oom(piped("\n".join(ipython("Chunk 3 of a new front end"))))["line"] is None


@pytest.mark.parametrize("width", range(44, 66, 3))
def test_richs_box_with_wrapped_headings(width):
    library = "/env/lib/python3.12/site-packages/torch/nn/linear.py:125 in forward"
    rows = ["/job/train.py:58 in main", "", "  57 │   step()", "❱ 58 │   logits = model(x)", ""]
    rows += [*textwrap.wrap(library, width), "", "❱ 125 │   │   return F.linear(x)"]
    box = "".join(f"│ {row:{width}} │\n" for row in rows)
    text = f"╭─── Traceback (most recent call last) ───╮\n{box}╰──────╯\n{OOM}"
    assert "train.py:58  logits = model(x)\n" in floodmark("report", "-", input=text).stdout


@pytest.mark.parametrize(
    ("text", "space", "tried"),
    [
        (
            "XLA:TPU compile error. Ran out of memory in memory space hbm. Used "
            "20.00G of 16.00G hbm.",
            "tpu",
            20 * GIB,
        ),
        (
            "RESOURCE_EXHAUSTED: Error allocating device buffer: Attempting to "
            "allocate 2.00G. That was not possible. There are 512.00M free.",
            "tpu",
            2 * GIB,
        ),
        (
            "Error loading program: Attempting to reserve 3.00G at the bottom of "
            "memory. That was not possible. There are 1.00G free, 0B reserved.",
            "tpu",
            3 * GIB,
        ),
        ("MemoryError: std::bad_alloc: out_of_memory: CUDA error at: /rmm/x.hpp", "gpu", None),
        (
            "ggml: allocating 300.00 MiB on device 1: cudaMalloc failed: out of memory",
            "gpu1",
            300 * MIB,
        ),
        (
            "Out of memory error on GPU 2. Cannot allocate 1.500000GB memory on GPU 2, 9GB",
            "gpu2",
            1536 * MIB,
        ),
        ("pyarrow.lib.ArrowMemoryError: realloc of size 4096 failed", "host", 4096),
        ("OSError: [Errno 12] Cannot allocate memory", "host", None),
        ("MemoryError      ", "host", None),
        ("unable to mmap 4096 bytes from file <a b.bin>: Cannot allocate memory", "host", 4096),
        ("memory allocation of 8192 bytes failed", "host", 8192),
        ("NPU out of memory. Tried to allocate 5.00 GiB (NPU 3; 60.00 GiB", "npu3", 5 * GIB),
        ("std::bad_alloc: cudaErrorMemoryAllocation\n- Requested memory: 2GB", "gpu", 2 * GIB),
        ("Failed to CUDA calloc 1048576 bytes", "gpu", MIB),
        ("RuntimeError: Triton Error [CUDA]: out of memory", "gpu", None),
        ("ValueError: No available memory for the cache blocks.", "gpu", None),
        ("OOM when allocating tensor of shape [1024,256] and type float on", "gpu", MIB),
        ("{{function_node /task:0/device:GPU:1}} failed to allocate memory [Op:Mul]", "gpu1", None),
        (BFC + "Node: 'model/mul'\nfailed to allocate memory\n", "gpu1", 2 * GIB),
        (
            BFC
            + "Failed copying input tensor from /task:0/device:CPU:0 to /task:0/device:GPU:1 in "
            "order to run _EagerConst: Dst tensor is not initialized.",
            "gpu1",
            2 * GIB,
        ),
    ],
    ids=range(20),
)
def test_the_device_and_size_of_other_messages(text, space, tried):
    result = piped(text)
    assert (oom(result)["space"], oom(result)["bytes"]) == (space, tried)
    assert space != "tpu" or "GPU" not in floodmark("report", "-", input=text).stdout


KILLED = "/var/spool/job7/script: line 12: 4242 Killed                  python train.py\n"


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        (KILLED, "killed", "does not say who"),
        ("DataLoader worker (pid 7) is killed by signal: Killed.", "killed", "does not say who"),
        (KILLED + "srun: error: n1: task 0: Out Of Memory", "killed", "kernel's OOM killer"),
        ('      "reason": "OOMKilled",', "killed", "kernel's OOM killer"),
        ("Task was killed due to the node running low on memory.", "killed", "Ray's"),
        ("This might be caused by insufficient shared memory (shm).", "shm_full", "/dev/shm"),
        (OOM + KILLED, "oom", "asked for 2.0 GiB"),
        ("zsh: killed     python train.py", "killed", "does not say who"),
        ("[1]+  Killed                  python train.py", "killed", "does not say who"),
        ("[ERROR] failed (exitcode: -9) local_rank: 0 (pid: 7)", "killed", "does not say who"),
        ("trainer-1 exited with code 137", "killed", "does not say who"),
    ],
    ids=range(11),
)
def test_an_end_without_a_message_says_only_what_the_log_does(text, kind, words):
    (found,) = piped(text)["findings"]
    assert (found["kind"], words in found["message"]) == (kind, True)
    certain = kind != "shm_full" and words != "does not say who"
    assert ("ran out of memory" in floodmark("report", "-", input=text).stdout) == certain


def test_a_time_limit_is_no_lack_of_memory():
    cancelled = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 09:00 DUE TO TIME LIMIT ***\n"
    assert "no out-of-memory message" in refusal(cancelled + KILLED)


@pytest.mark.parametrize(
    "text",
    [
        "Tip: if you run into CUDA out of memory, lower --batch-size",
        "UserWarning: a large batch may cause CUDA out of memory errors",
        "INFO Offloading the encoder to avoid CUDA out of memory",
    ],
)
def test_advice_about_the_error_is_no_error(text):
    assert "no out-of-memory message" in refusal(f"step 1\n{text}\nTraining complete\n")


@pytest.mark.parametrize(
    "lead",
    [
        "step 7 failed with",
        "May 03 10:00:01 node python[7]:",
        "Could not load, if at all:",
        "May 12 test case 3 failed, root cause was",
    ],
)
def test_a_bare_error_in_a_sentence_is_one(lead):
    assert oom(piped(f"{lead} CUDA out of memory\n"))["space"] == "gpu"


def test_a_quoted_and_wrapped_message_keeps_its_figures():
    quoted = textwrap.indent(textwrap.fill(OOM, 72), "> ")
    assert oom(piped(quoted))["evidence"] == oom(piped(OOM))["evidence"]


def test_another_programs_failure_is_not_put_on_the_gpu():
    assert "no out-of-memory message" in refusal("libfoo: failed to allocate memory\n")


@pytest.mark.parametrize(
    ("library", "line"),
    [(r"C:\Python312\Lib", 9), (r"D:\conda\envs\ml\lib", 9), (r"C:\job\lib", 81)],
)
def test_the_standard_library_on_windows_is_not_the_users_code(library, line):
    frames = f'  File "C:\\job\\train.py", line 9, in f\n  File "{library}\\x.py", line 81, in g\n'
    assert oom(piped("Traceback (most recent call last):\n" + frames + OOM))["line"] == line
