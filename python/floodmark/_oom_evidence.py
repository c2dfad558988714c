"""What an out-of-memory error tells, and the files that it adds to a bundle."""

from __future__ import annotations

import os
import time
import traceback
from typing import Any

from floodmark import _native
from floodmark._adapters import require
from floodmark._bundle import Bundle, Evidence

_HOST = -1
_LARGEST_ROUNDING = 20 * 1024 * 1024  # from a request up to its segment


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def parse_message(error: BaseException) -> dict[str, Any] | None:
    return _native.oom_message(text_of(error).replace("\0", " ").encode(errors="replace"))


def _has_size(request: dict[str, Any], tried: int | None) -> bool:
    """PyTorch's message rounds the segment's size to two decimals."""
    asked = request["bytes"]
    return tried is not None and bool(0.99 * asked <= tried <= 1.01 * (asked + _LARGEST_ROUNDING))


def _passed_through(request: dict[str, Any], error: BaseException) -> bool:
    """Whether the request's line is on the stack that raised the error."""
    frames = list(traceback.walk_tb(error.__traceback__))
    if frames and frames[0][0].f_back:
        frames += traceback.walk_stack(frames[0][0].f_back)
    wanted = os.path.basename(request["file"] or ""), request["line"]
    return any((os.path.basename(f.f_code.co_filename), line) == wanted for f, line in frames)


def held_lines(error: BaseException) -> list[Evidence]:
    """The lines that held memory when the request that raised `error` was refused."""
    message = parse_message(error)
    on_gpu = message is not None and message["backend"] in ("cuda", "hip")
    device = message["device"] if message and on_gpu else _HOST
    refusal = None if device is None else _native.last_refusal(device)
    if refusal is None:
        return []
    # The last refusal may be another's, which the program survived.
    request = refusal["request"]
    if not (
        _has_size(request, message["tried"])
        if message and on_gpu
        else _passed_through(request, error)
    ):
        return []
    content = {"device_index": device, **refusal}
    return [lambda bundle: bundle.add_json("lines_at_oom.json", content)]


def jax_profile(bundle: Bundle) -> None:
    name, page = f"jax-device-memory-{int(time.time())}.prof", "jax-device-memory-graph.html"
    bundle.add(name, require("jax.profiler").device_memory_profile())
    bundle.manifest["jax_device_profile"] = True
    bundle.add(page, _native.html_page(os.fsencode(bundle.path / name), "", []))
    bundle.manifest["jax_device_profile_html"] = page
