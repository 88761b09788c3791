"""Runs a program written for gstaichi, Taichi or Quadrants on emberjit, with no edit."""

import functools
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import emberjit
from emberjit.compat import _internals

NAMES = ("gstaichi", "taichi", "quadrants")


def _find(name: str) -> ModuleType | None:
    """What a dotted name under one of NAMES stands for."""
    try:
        found = functools.reduce(getattr, name.split(".")[1:], emberjit)
    except AttributeError:
        return None
    return found if isinstance(found, ModuleType) else None


class _Importer:
    """Gives our own modules under other names. To load them again would duplicate each class."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] in NAMES and _find(name):
            return importlib.util.spec_from_loader(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to Python to make a blank module, which `exec_module` replaces."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _find(module.__name__) or module


_IMPORTER = _Importer()


def install() -> None:
    """Makes NAMES resolve to emberjit, here and in each process that inherits the environment."""
    if _IMPORTER not in sys.meta_path:
        _internals.attach()
        sys.meta_path.insert(0, _IMPORTER)
    sys.modules.update(dict.fromkeys(NAMES, emberjit))
    aliases = os.path.join(os.path.dirname(__file__), "aliases")
    if aliases not in sys.path:
        sys.path.insert(1, aliases)  # multiprocessing hands this list to its children
    paths = os.environ.get("PYTHONPATH", "")
    if aliases not in paths.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (aliases, paths)))
