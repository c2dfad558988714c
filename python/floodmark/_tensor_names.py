"""PyTorch's live tensors, and the names that the program knows them by."""

from __future__ import annotations

import gc
from typing import Any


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


def live_storages(index: int, torch: Any) -> dict[int, dict[str, Any]]:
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
