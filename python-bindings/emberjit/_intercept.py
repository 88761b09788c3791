"""Hears of each call that Python makes to NumPy, `math` or PyTorch, for _guard.

PyTorch has a hook for this, a function mode. NumPy has none, so its methods and built-in functions
are replaced for as long as something listens (see native/arrays/intercept.c). Its functions that
are written in Python, and its operators, all end in those. No result changes.
"""

import atexit
import functools
import gc
import math
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any, TypeAlias

import numpy as np

from emberjit import _native

# It gets a function's name, its arguments, its keywords or None, and its result.
Listener: TypeAlias = Callable[[str, tuple[Any, ...], dict[str, Any] | None, Any], None]

# The special methods that use an array's values without a ufunc.
_SPECIAL_METHODS = """
    __getitem__ __setitem__ __bool__ __int__ __float__ __complex__ __index__ __array__ __copy__
    __deepcopy__ __reduce__ __reduce_ex__ __setstate__
""".split()
_RAW_ACCESS = "flat", "data", "ctypes"
# These use no values, or only pass the call on. `resize` would count the interceptor's reference.
_LEFT_ALONE = """
    _get_implementing_args implement_array_function can_cast result_type
    may_share_memory shares_memory resize setflags
""".split()


def _methods() -> Iterator[tuple[type, str, Any, Any]]:
    """Each has its type, its name, what NumPy has there, and what replaces that."""
    for kind, special in (np.ndarray, _SPECIAL_METHODS), (np.ufunc, ["__call__"]):
        for name, method in vars(kind).items():
            is_public = isinstance(method, MethodDescriptorType) and not name.startswith("_")
            if (is_public or name in special) and name not in _LEFT_ALONE:
                yield kind, name, method, _native.Interceptor(method, name)
    assign = vars(np.flatiter)["__setitem__"]  # x.flat[i] = v does what x.put(i, v) does
    yield np.flatiter, "__setitem__", assign, _native.Interceptor(assign, "put")
    for name in _RAW_ACCESS:
        plain = vars(np.ndarray)[name]
        replaced = property(_native.Interceptor(plain.__get__, name), plain.__set__)
        yield np.ndarray, name, plain, replaced


def _functions() -> Iterator[tuple[Any, _native.Interceptor]]:
    modules = [x for name, x in list(sys.modules.items()) if name.partition(".")[0] == "numpy"]
    named = [x for module in (math, *modules) for x in list(vars(module).values())]
    # No module names the methods that NumPy binds for its fast paths, such as that of np.max.
    for function in {id(x): x for x in named + gc.get_objects()}.values():
        if type(function) is BuiltinFunctionType and function.__name__ not in _LEFT_ALONE:
            owner = function.__self__
            if isinstance(owner, np.ufunc):
                yield function, _native.Interceptor(function, owner.__name__)
            elif any(owner is module for module in (math, *modules)):
                yield function, _native.Interceptor(function, function.__name__)


@functools.cache
def _replacements() -> tuple[list[Any], list[Any]]:
    atexit.register(listen_to_numpy, None)  # in case the program ends while something listens
    return list(_methods()), list(_functions())


def listen_to_numpy(listener: Listener | None) -> None:
    """Has it told of the calls of every thread, or with None leaves NumPy as it was."""
    methods, functions = _replacements()
    if listener:
        _native.listen_to_numpy(listener)
    for kind, name, plain, replaced in methods:
        _native.set_type_attribute(kind, name, replaced if listener else plain)
    for function, interceptor in functions:
        _native.redirect(function, interceptor, listener is not None)
    if not listener:
        _native.listen_to_numpy(None)


def torch_mode(torch: Any, run: Callable[[Callable[[], Any], str, Any, Any], Any]) -> Any:
    """A context in which this thread's calls are made by `run(call, name, arguments, keywords)`."""

    def hear(_: Any, function: Any, __: Any, arguments: Any = (), keywords: Any = None) -> Any:
        name = getattr(function, "__name__", "function").partition(".")[0]  # as in "add_.Tensor"
        return run(lambda: function(*arguments, **(keywords or {})), name, arguments, keywords)

    return type("Guard", (torch.overrides.TorchFunctionMode,), {"__torch_function__": hear})()
