"""PyTorch's allocator history, and the files that tie its blocks to tensors."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from floodmark import _native
from floodmark._adapters import require
from floodmark._adapters.torch import CUDAAdapter, detect_backend
from floodmark._bundle import Bundle, Evidence
from floodmark._tensor_names import live_storages

__all__ = [
    "ALLOCATION_ATTRIBUTION_FILENAME",
    "DEBUG_METADATA_FILENAME",
    "DEFAULT_TRACE_ALLOC_MAX_ENTRIES",
    "SEGMENT_SUMMARY_FILENAME",
    "SNAPSHOT_PICKLE_FILENAME",
    "TENSOR_ATTRIBUTION_FILENAME",
    "TRACE_HTML_ANNOTATED_FILENAME",
    "TRACE_HTML_FILENAME",
    "TRACE_SUMMARY_FILENAME",
    "build_cuda_tensor_attribution_index",
    "build_snapshot_allocation_attribution",
    "capture_cuda_snapshot_artifacts",
    "cuda_memory_history",
    "cuda_memory_history_supported",
    "start_cuda_memory_history",
    "stop_cuda_memory_history",
    "write_cuda_snapshot_artifacts",
]

DEFAULT_TRACE_ALLOC_MAX_ENTRIES = 100000
SNAPSHOT_PICKLE_FILENAME = "cuda_allocator_snapshot.pickle"
TENSOR_ATTRIBUTION_FILENAME = "cuda_tensor_attribution.json"
ALLOCATION_ATTRIBUTION_FILENAME = "cuda_allocation_attribution.json"
SEGMENT_SUMMARY_FILENAME = "cuda_allocator_segments.txt"
TRACE_SUMMARY_FILENAME = "cuda_allocator_trace.txt"
TRACE_HTML_FILENAME = "cuda_allocator_state_history.html"
TRACE_HTML_ANNOTATED_FILENAME = "cuda_allocator_state_history_annotated.html"
DEBUG_METADATA_FILENAME = "cuda_native_debug_metadata.json"


def cuda_memory_history_supported() -> bool:
    return detect_backend() == "cuda"


def start_cuda_memory_history(
    device: Any = None, trace_alloc_max_entries: int = DEFAULT_TRACE_ALLOC_MAX_ENTRIES
) -> None:
    if trace_alloc_max_entries < 1:
        raise ValueError(f"trace_alloc_max_entries must be > 0, not {trace_alloc_max_entries!r}")
    adapter = CUDAAdapter(device)
    adapter.torch.cuda.memory._record_memory_history(
        "all",
        context="all",
        stacks="python",
        max_entries=trace_alloc_max_entries,
        device=adapter.device,
    )


def stop_cuda_memory_history(device: Any = None) -> None:
    adapter = CUDAAdapter(device)
    adapter.torch.cuda.memory._record_memory_history(None, device=adapter.device)


@contextmanager
def cuda_memory_history(
    device: Any = None, trace_alloc_max_entries: int = DEFAULT_TRACE_ALLOC_MAX_ENTRIES
) -> Iterator[None]:
    """Records the allocator's history during a block. One that is on already is left as it is."""
    torch = require("torch")
    # Asking before CUDA has started crashes PyTorch.
    if torch.cuda.is_initialized() and getattr(torch._C, "_cuda_isHistoryEnabled", bool)():
        yield
        return
    start_cuda_memory_history(device, trace_alloc_max_entries)
    try:
        yield
    finally:
        stop_cuda_memory_history(device)


def _tensor_index(device: int, storages: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "device_index": device,
        "storage_pointer_count": len(storages),
        "attributed_storage_pointers": storages,
    }


def build_cuda_tensor_attribution_index(
    device: Any = None, *, skip_gc: bool = False
) -> dict[str, Any]:
    """The device's live tensors by storage, with their names. It never collects garbage."""
    adapter = CUDAAdapter(device)
    storages = live_storages(adapter.device_id, adapter.torch)
    return _tensor_index(adapter.device_id, list(storages.values()))


def _allocations(snapshot: Any, storages: dict[int, dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for segment in snapshot["segments"]:
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "active_allocated" and (storage := storages.get(address)):
                yield {
                    "storage_ptr": storage["storage_ptr"],
                    "storage_ptr_int": address,
                    "size_bytes": block["size"],
                    "segment_address": hex(segment["address"]),
                    "stream": segment["stream"],
                    "names": storage["names"],
                    "tensors": storage["tensors"],
                }
            address += block["size"]


def build_snapshot_allocation_attribution(
    snapshot: Any, tensor_index: dict[str, Any]
) -> dict[str, Any]:
    """The snapshot's blocks that lie at a live tensor's storage, largest first."""
    storages = {s["storage_ptr_int"]: s for s in tensor_index["attributed_storage_pointers"]}
    allocations = sorted(_allocations(snapshot, storages), key=lambda a: -a["size_bytes"])
    return {
        "device_index": tensor_index["device_index"],
        "storage_pointer_count": len(storages),
        "attributed_allocation_count": len(allocations),
        "attributed_allocations": allocations,
    }


def _holder(allocation: dict[str, Any]) -> tuple[bytes, bytes, int]:
    """A row of the annotated page. The address keeps tensors of one name, or of none, apart."""
    name = f"{', '.join(allocation['names']) or 'unnamed'} at {allocation['storage_ptr']}"
    first = allocation["tensors"][0]
    description = f"{first['dtype']} {first['shape']}"
    text = name.replace("\0", " ").encode(errors="replace")
    return text, description.encode(), allocation["size_bytes"]


def _write(
    bundle: Bundle, snapshot: Any, index: dict[str, Any], recorded: bool, warnings: list[str]
) -> list[str]:
    before = len(bundle.files)
    found = build_snapshot_allocation_attribution(snapshot, index)
    bundle.add(SNAPSHOT_PICKLE_FILENAME, pickle.dumps(snapshot))
    bundle.add_json(TENSOR_ATTRIBUTION_FILENAME, index)
    bundle.add_json(ALLOCATION_ATTRIBUTION_FILENAME, found)

    def text(view: str) -> bytes:
        made: str = getattr(require("torch.cuda._memory_viz"), view)(snapshot)
        return made.encode(errors="replace")

    def page(allocations: list[dict[str, Any]]) -> bytes:
        path = os.fsencode(bundle.path / SNAPSHOT_PICKLE_FILENAME)
        return _native.html_page(path, f"gpu{index['device_index']}", [*map(_holder, allocations)])

    views: dict[str, Callable[[], bytes]] = {
        SEGMENT_SUMMARY_FILENAME: lambda: text("segsum"),
        TRACE_SUMMARY_FILENAME: lambda: text("trace"),
        TRACE_HTML_FILENAME: lambda: page([]),
        TRACE_HTML_ANNOTATED_FILENAME: lambda: page(found["attributed_allocations"]),
    }
    for name, make in views.items():
        try:
            bundle.add(name, make())
        except Exception as error:
            warnings.append(f"{name}: {error!r}")
    debug = {
        "history_recorded": recorded,
        "warning_count": len(warnings),
        "warnings": warnings,
        "trace_html_written": TRACE_HTML_FILENAME in bundle.files,
        "annotated_trace_html_written": TRACE_HTML_ANNOTATED_FILENAME in bundle.files,
        "storage_pointer_count": found["storage_pointer_count"],
        "attributed_allocation_count": found["attributed_allocation_count"],
    }
    bundle.add_json(DEBUG_METADATA_FILENAME, debug)
    return bundle.files[before:]


def write_cuda_snapshot_artifacts(
    output_dir: str | os.PathLike[str],
    snapshot: Any,
    tensor_index: dict[str, Any],
    *,
    history_recorded: bool,
    device: Any = None,
) -> list[str]:
    """Returns the names of the files written. The device is the index's."""
    os.makedirs(output_dir, exist_ok=True)
    return _write(Bundle(Path(output_dir), {}), snapshot, tensor_index, history_recorded, [])


def capture_cuda_snapshot_artifacts(
    output_dir: str | os.PathLike[str], *, device: Any = None, history_recorded: bool
) -> list[str]:
    """The same for this moment's snapshot and tensors."""
    index = build_cuda_tensor_attribution_index(device)
    snapshot = require("torch").cuda.memory._snapshot()
    return write_cuda_snapshot_artifacts(
        output_dir, snapshot, index, history_recorded=history_recorded
    )


def _history_evidence(device: int) -> Evidence:
    """A bundle's files, from the snapshot as of this call."""
    snapshot = require("torch").cuda.memory._snapshot()

    def add(bundle: Bundle) -> None:
        warnings = []
        try:
            index = build_cuda_tensor_attribution_index(device)
        except Exception as error:
            warnings.append(f"tensor attribution: {error!r}")
            index = _tensor_index(device, [])
        files = _write(bundle, snapshot, index, True, warnings)
        for part in bundle.manifest, bundle.custom_metadata:
            part.update(native_history_enabled=True, native_history_files=files)

    return add
