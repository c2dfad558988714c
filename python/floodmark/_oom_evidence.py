"""An OOM bundle's directory, and the files that each framework adds to it."""

from __future__ import annotations

import gc
import json
import os
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from floodmark import _native
from floodmark._adapters import require
from floodmark._run import warn

_LARGEST_ROUNDING = 20 * 1024 * 1024  # from a request up to its segment


class Bundle:
    def __init__(self, path: Path, custom_metadata: dict[str, Any]) -> None:
        self.path = path
        self.custom_metadata = custom_metadata
        self.manifest: dict[str, Any] = {}
        self.files = ["manifest.json"]

    def add(self, name: str, content: bytes) -> None:
        """Writes a file, whole or not at all, and lists it."""
        draft = self.path / f".{name}"
        try:
            draft.write_bytes(content)
            os.replace(draft, self.path / name)
        finally:
            draft.unlink(missing_ok=True)
        if name not in self.files:
            self.files.append(name)

    def add_json(self, name: str, value: object) -> None:
        self.add(name, json.dumps(json.loads(_native.json_text(value)), indent=2).encode())

    def seal(self) -> None:
        self.add_json("manifest.json", {**self.manifest, "files": self.files})


Evidence = Callable[[Bundle], None]


def write_pages(bundle: Bundle) -> None:
    """Adds the HTML views of the bundle's other files, which are all written by now."""
    for profile in [name for name in bundle.files if name.endswith(".prof")]:
        page = "jax-device-memory-graph.html"
        bundle.add(page, _native.html_page(os.fsencode(bundle.path / profile), "", []))
        bundle.manifest["jax_device_profile_html"] = page
    if "cuda_native_debug_metadata.json" in bundle.files:
        _write_history_pages(bundle)


def _holder(allocation: dict[str, Any]) -> tuple[bytes, bytes, int]:
    """A row of the annotated page. The address keeps tensors of one name, or of none, apart."""
    name = f"{', '.join(allocation['names']) or 'unnamed'} at {allocation['storage_ptr']}"
    first = allocation["tensors"][0]
    description = f"{first['dtype']} {first['shape']}"
    text = name.replace("\0", " ").encode(errors="replace")
    return text, description.encode(), allocation["size_bytes"]


def _write_history_pages(bundle: Bundle) -> None:
    snapshot = os.fsencode(bundle.path / "cuda_allocator_snapshot.pickle")
    debug = json.loads((bundle.path / "cuda_native_debug_metadata.json").read_bytes())
    found = json.loads((bundle.path / "cuda_allocation_attribution.json").read_bytes())
    named = [_holder(allocation) for allocation in found["attributed_allocations"]]
    for suffix, flag, holders in (("", "trace", []), ("_annotated", "annotated_trace", named)):
        name = f"cuda_allocator_state_history{suffix}.html"
        try:
            bundle.add(name, _native.html_page(snapshot, f"gpu{found['device_index']}", holders))
        except (OSError, ValueError) as error:
            debug["warnings"].append(f"{name}: {error!r}")
            debug["warning_count"] += 1
        else:
            debug[f"{flag}_html_written"] = True
            bundle.manifest["native_history_files"].append(name)
    bundle.custom_metadata["native_history_files"] = bundle.manifest["native_history_files"]
    bundle.add_json("cuda_native_debug_metadata.json", debug)


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def parse_message(error: BaseException) -> dict[str, Any] | None:
    return _native.oom_message(text_of(error).replace("\0", " ").encode(errors="replace"))


def held_lines(error: BaseException) -> list[Evidence]:
    """The lines that held a GPU's memory when the request that raised `error` was refused."""
    message = parse_message(error)
    if not message or message["backend"] not in ("cuda", "hip") or message["device"] is None:
        return []
    refusal = _native.torch_refusal(message["device"])
    if refusal is None:
        return []
    # The last refusal may be another's. The message rounds the segment's size to two decimals.
    asked, tried = refusal["request"]["bytes"], message["tried"]
    if tried is None or not 0.99 * asked <= tried <= 1.01 * (asked + _LARGEST_ROUNDING):
        return []
    content = {"device_index": message["device"]}
    for key in ("allocated_bytes", "reserved_bytes", "request", "lines"):
        content[key] = refusal[key]
    return [lambda bundle: bundle.add_json("lines_at_oom.json", content)]


def jax_profile(bundle: Bundle) -> None:
    profile = require("jax.profiler").device_memory_profile()
    bundle.add(f"jax-device-memory-{int(time.time())}.prof", profile)
    bundle.manifest["jax_device_profile"] = True


@contextmanager
def recording_history(device: Any, max_entries: int) -> Iterator[bool]:
    """Yields whether PyTorch keeps its allocator's history. One already on is left as it is."""
    torch = require("torch")
    # Asking before CUDA has started crashes PyTorch.
    if torch.cuda.is_initialized() and getattr(torch._C, "_cuda_isHistoryEnabled", bool)():
        yield True
        return
    record = torch.cuda.memory._record_memory_history
    try:
        record("all", context="all", stacks="python", max_entries=max_entries, device=device)
    except Exception as error:
        warn("PyTorch cannot record its allocator's history: %s", error)
        recording = False
    else:
        recording = True
    try:
        yield recording
    finally:
        if recording:
            record(None, device=device)


def _names(objects: list[Any], wanted: set[int], torch: Any) -> dict[int, set[str]]:
    """For each tensor's id: its names in the outermost modules, else the dict keys it is under."""
    modules = [found for found in objects if issubclass(type(found), torch.nn.Module)]
    modules = [module for module in modules if "_modules" in vars(module)]
    inner = {id(child) for module in modules for child in module._modules.values()}
    owned: dict[int, set[str]] = {}
    for root in (module for module in modules if id(module) not in inner):
        for name, parameter in root.named_parameters():
            owned.setdefault(id(parameter), set()).add(name)
            if parameter.is_leaf and parameter.grad is not None:
                owned.setdefault(id(parameter.grad), set()).add(f"{name}.grad")
        for name, buffer in root.named_buffers():
            owned.setdefault(id(buffer), set()).add(name)
    keyed: dict[int, set[str]] = {}
    for found in objects:
        if type(found) is dict and not wanted.isdisjoint(map(id, found.values())):
            for key, value in list(found.items()):
                if type(key) is str and id(value) in wanted:
                    keyed.setdefault(id(value), set()).add(key)
    return keyed | owned


def _storages(index: int, torch: Any) -> dict[int, dict[str, Any]]:
    """The live tensors on a device, by their storage's address."""
    objects = gc.get_objects()
    # By type: isinstance() would run the __class__ of every lazy proxy in the program.
    tensors = {id(found): found for found in objects if issubclass(type(found), torch.Tensor)}
    for parameter in [t for t in tensors.values() if type(t) is torch.nn.Parameter]:
        if parameter.is_leaf and (gradient := parameter.grad) is not None:
            tensors[id(gradient)] = gradient
    names = _names(objects, set(tensors), torch)
    storages: dict[int, dict[str, Any]] = {}
    for key, tensor in tensors.items():
        try:
            if not tensor.is_cuda or tensor.device.index != index:
                continue
            address = tensor.untyped_storage().data_ptr()
            description = {
                "shape": list(tensor.shape),
                "dtype": str(tensor.dtype),
                "device": str(tensor.device),
                "size_bytes": tensor.numel() * tensor.element_size(),
                "requires_grad": tensor.requires_grad,
                "is_leaf": tensor.is_leaf,
            }
        except (RuntimeError, NotImplementedError):  # sparse, nested and wrapper tensors
            continue
        if address:
            blank = {"storage_ptr": hex(address), "storage_ptr_int": address, "names": []}
            entry = storages.setdefault(address, {**blank, "tensor_count": 0, "tensors": []})
            entry["names"] = sorted({*entry["names"], *names.get(key, ())})
            entry["tensor_count"] += 1
            entry["tensors"].append(description)
    return storages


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


def native_history(index: int) -> Evidence:
    """PyTorch's snapshot as of this call, with the tensors that its blocks belong to."""
    torch = require("torch")
    snapshot = torch.cuda.memory._snapshot()

    def add(bundle: Bundle) -> None:
        before, warnings = len(bundle.files), []
        bundle.add("cuda_allocator_snapshot.pickle", pickle.dumps(snapshot))
        try:
            storages = _storages(index, torch)
        except Exception as error:
            warnings.append(f"tensor attribution: {error!r}")
            storages = {}
        allocations = sorted(_allocations(snapshot, storages), key=lambda a: -a["size_bytes"])
        head = {"device_index": index, "storage_pointer_count": len(storages)}
        counted = {"attributed_allocation_count": len(allocations)}
        bundle.add_json(
            "cuda_tensor_attribution.json",
            {**head, "attributed_storage_pointers": list(storages.values())},
        )
        bundle.add_json(
            "cuda_allocation_attribution.json",
            {**head, **counted, "attributed_allocations": allocations},
        )
        for name, view in (("segments", "segsum"), ("trace", "trace")):
            try:
                text = getattr(require("torch.cuda._memory_viz"), view)(snapshot)
                bundle.add(f"cuda_allocator_{name}.txt", text.encode(errors="replace"))
            except Exception as error:
                warnings.append(f"{name}: {error!r}")
        debug = {
            "history_recorded": True,
            "warning_count": len(warnings),
            "warnings": warnings,
            "trace_html_written": False,
            "annotated_trace_html_written": False,
            "storage_pointer_count": len(storages),
            **counted,
        }
        bundle.add_json("cuda_native_debug_metadata.json", debug)
        listing = {"native_history_enabled": True, "native_history_files": bundle.files[before:]}
        bundle.manifest.update(listing)
        bundle.custom_metadata.update(listing)

    return add
