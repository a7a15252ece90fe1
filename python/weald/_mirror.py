"""Lets a module stand in for its scikit-learn namesake."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def mirror(name: str, namesake: str) -> Callable[[str], Any]:
    """Return a module `__getattr__` that imports `namesake` only when a name is missing."""

    def find(attribute: str) -> Any:
        if attribute.startswith("_") or not hasattr(import_module(namesake), attribute):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        return getattr(import_module(namesake), attribute)

    return find
