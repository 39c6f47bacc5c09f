"""A package's public names, each imported on first use."""

import pkgutil
from collections.abc import Callable, Iterable
from typing import Any


def lazy_names(package: str, paths: Iterable[str]) -> Callable[[str], Any]:
    """A `__getattr__` for the package. Each path is `module:name`, or a module."""
    by_name = {path.replace(":", ".").rpartition(".")[2]: path for path in paths}

    def find(name: str) -> Any:
        if name not in by_name:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return pkgutil.resolve_name(by_name[name])

    return find
