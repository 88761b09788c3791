"""Which Python code can be trusted to give the same result for the same arguments.

The program's own code is read, by `_reach`. A library's is not, so it is trusted only if it is
listed here. Anything else, such as `open` or a learning-rate schedule, is *unvouched*: `_repeat`
runs it again at each launch.
"""

import inspect
import os
import re
import sys
from collections.abc import Container
from typing import Any

import numpy as np

INSTALLED = re.compile(
    rf"<frozen |{re.escape(os.path.dirname(os.__file__))}/|.*/(site|dist)-packages/"
)
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # among a class's `__flags__`


def _family(names: str) -> re.Pattern[str]:
    """Each name stands for itself and for all that it contains. `*` is the rest of a word."""
    choices = "|".join(names.split()).replace(".", r"\.").replace("*", r"\w*")
    return re.compile(rf"_?({choices})(\.|$)")


_PURE = _family(
    """abc argparse.Namespace argparse._AttributeHolder array bisect builtins cmath collections
    colorsys contextlib.suppress dataclasses emberjit enum fractions functools heapq itertools math
    numbers numpy operator re reprlib scipy.constants scipy.linalg scipy.special statistics struct
    types typing warnings.warn weakref.ReferenceType"""
)
# The parts of those that read files, keep state, or look up names that may have been computed.
_IMPURE = _family(
    """builtins.__import__ builtins.dir builtins.eval builtins.exec builtins.getattr
    builtins.globals builtins.hasattr builtins.input builtins.open builtins.vars
    collections.UserString dataclasses.asdict dataclasses.astuple dataclasses.replace
    emberjit.tools functools._lru_cache_wrapper functools.singledispatch numpy.ctypeslib
    numpy.datetime64 numpy.fromfile numpy.fromregex numpy.genfromtxt numpy.get* numpy.lib.format
    numpy.lib.npyio numpy.load* numpy.memmap numpy.random operator.attrgetter
    operator.methodcaller statistics.NormalDist"""
)
# These only write, as `print` does, so they need not run again.
_LOGGING = re.compile(r"logging\.(Logger\.)?(debug|info|warning|error|critical|log)$")
_RANDOM = _family(
    """numpy.random posix.getrandom posix.urandom random scipy.stats secrets torch.bernoulli
    torch.distributions torch.multinomial torch.normal torch.poisson torch.rand* uuid"""
)


def _is_named(thing: object) -> bool:
    is_routine = inspect.isroutine(thing) or type(thing).__name__ == "_ArrayFunctionDispatcher"
    return isinstance(thing, type) or (
        is_routine and type(thing).__module__ != "functools" and hasattr(thing, "__qualname__")
    )


def full_name(thing: Any) -> str:
    """That of a function or a class, as in "numpy.load"; for an instance, that of its class."""
    if not isinstance(thing, type):
        thing = getattr(thing, "__objclass__", thing) if _is_named(thing) else type(thing)
    module = str(getattr(thing, "__module__", None))
    if module == "torch":  # whose functions are methods of a hidden class
        return f"torch.{thing.__name__}"
    if inspect.isfunction(thing) and not module.startswith("numpy"):
        # A decorator's function takes the names of the one that it wraps.
        return f"{thing.__globals__.get('__name__')}.{thing.__code__.co_qualname}"
    return f"{module}.{thing.__qualname__}"


def _is_listed(thing: object) -> bool:
    name = full_name(thing)
    if name.startswith("builtins.") and isinstance(thing, type) and thing.__flags__ & _HEAP_TYPE:
        return False  # an extension's class that names no module
    return bool(_PURE.match(name) and not _IMPURE.match(name))


def _is_own(cls: type, packages: Container[str]) -> bool:
    """Whether the program defines it in Python. `packages` count as parts of the program."""
    module = str(cls.__module__)
    path = getattr(sys.modules.get(module), "__file__", None)
    if not isinstance(path, str):
        is_from_c = cls.__flags__ & _IMMUTABLE_TYPE
        return not is_from_c and module not in sys.builtin_module_names
    is_installed = INSTALLED.match(path) and module.partition(".")[0] not in packages
    return not is_installed and not path.endswith(".so")


def is_pure(thing: object, packages: Container[str]) -> bool:
    """Whether all that using it runs is the program's own code or a listed library's."""
    if isinstance(thing, np.ufunc):  # the others are made from Python functions
        return " " not in thing.__name__
    if _is_named(thing) and not isinstance(thing, type):
        return _is_listed(thing) or is_logging(thing)
    cls = thing if isinstance(thing, type) else type(thing)
    return issubclass(cls, Exception) or all(
        _is_listed(base) or _is_own(base, packages) for base in cls.__mro__
    )


def is_logging(thing: object) -> bool:
    return bool(_LOGGING.match(full_name(thing)))


def is_random(thing: object) -> bool:
    return bool(_RANDOM.match(full_name(thing)))
