"""Other names for a package and its submodules, which import as the very same objects."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType


class _Alias:
    """The finder and loader for everything below one alias."""

    def __init__(self, alias: str, target: str) -> None:
        self._alias, self._target = alias, target

    def _real_name(self, name: str) -> str:
        return self._target + name.removeprefix(self._alias)

    def _real_spec(self, name: str) -> ModuleSpec | None:
        from importlib.util import find_spec

        return find_spec(self._real_name(name))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        real = self._real_spec(name) if name.startswith(self._alias + ".") else None
        if real is None:
            return None
        is_package = real.submodule_search_locations is not None
        return ModuleSpec(name, self, origin=real.origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves Python to make a placeholder: the real module would have its spec overwritten."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self._real_name(module.__name__))

    def get_code(self, name: str) -> CodeType | None:
        """For `python -m`."""
        real = self._real_spec(name)
        return real.loader.get_code(real.name)  # type: ignore[union-attr, no-any-return]


def install(alias: str, target: str) -> None:
    """Replaces the package `alias`, which is being imported, with `target`."""
    sys.modules[alias] = import_module(target)
    sys.meta_path.insert(0, _Alias(alias, target))
