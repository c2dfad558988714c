"""Names that a package imports on first use."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # typing alone takes longer to import than this package
if TYPE_CHECKING:
    from collections.abc import Callable


def exports(
    package: str, modules: dict[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`.

    `modules` maps each submodule to its names, separated by spaces.
    """
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def load(module: str) -> object:
        __import__(f"{package}.{module}")
        return sys.modules[f"{package}.{module}"]

    def find(name: str) -> object:
        if name in homes:
            value = getattr(load(homes[name]), name)
            setattr(sys.modules[package], name, value)
            return value
        if name.isidentifier() and not name.startswith("_"):
            try:
                return load(name)
            except ModuleNotFoundError as error:
                if error.name != f"{package}.{name}":
                    raise
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    def listing() -> list[str]:
        return sorted({*vars(sys.modules[package]), *homes})

    return find, listing, list(homes)
