"""Names that a module imports when they are first used, so that a warm start does not pay."""

import importlib
from collections.abc import Callable
from typing import Any


def exports(namespace: dict[str, Any], homes: dict[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for the module whose globals are `namespace`.

    `homes` maps a module of this package to the names that it provides. A module that provides
    its own name is itself the export.
    """

    def find(name: str) -> Any:
        for home, names in homes.items():
            if name in names.split():
                module = importlib.import_module(f"emberjit.{home}")
                namespace[name] = module if name == home else getattr(module, name)
                return namespace[name]
        missing = importlib.import_module("emberjit._unsupported")
        namespace[name] = missing.attribute(namespace["__name__"], name)
        return namespace[name]

    return find
