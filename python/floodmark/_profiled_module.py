"""context_profiler.ProfiledModule. Importing this loads PyTorch."""

from __future__ import annotations

from typing import Any

from floodmark._adapters import require
from floodmark.context_profiler import get_global_profiler
from floodmark.profiler import GPUMemoryProfiler

_Module: Any = require("torch").nn.Module


class ProfiledModule(_Module):  # type: ignore[misc]
    """Records each forward pass of a module as NAME_forward, and passes on unknown attributes."""

    def __init__(
        self,
        module: Any,
        name: str | None = None,
        device: Any = None,
        profiler: GPUMemoryProfiler | None = None,
    ) -> None:
        super().__init__()
        self.module = module
        self.name = name or type(module).__name__
        self.profiler = profiler or get_global_profiler(device)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with self.profiler.profile_context(f"{self.name}_forward"):
            return self.module(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            # Protocols such as __deepcopy__ would otherwise give back the bare module.
            if name == "module" or name.startswith("__"):
                raise
            return getattr(self.module, name)
