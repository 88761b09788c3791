"""Pickling kernels and funcs.

One that can be imported goes by name. Any other goes as its *carrier*, a copy of its Python
function, so that each pickler treats it as it treats functions: `pickle` sends the name
"step._carrier", and cloudpickle sends the code, what it captures, and the carrier's attributes.
Those hold the source text, which the receiver has no other way to find.

Funcs may name each other in a cycle, so the receiver makes an empty one first and fills it later.
"""

import ast
import contextlib
import functools
import sys
from types import FunctionType
from typing import Any

from emberjit import _native
from emberjit._definition import Definition


def _is_found_by_name(decorated: Any) -> bool:
    with contextlib.suppress(AttributeError, KeyError):
        names = decorated.__qualname__.split(".")
        return functools.reduce(getattr, names, sys.modules[decorated.__module__]) is decorated
    return False


def _is_sent_by_value(module: str) -> bool:
    cloudpickle = sys.modules.get("cloudpickle")
    chosen = cloudpickle.list_registry_pickle_by_value() if cloudpickle else ()
    return any(f"{module}.".startswith(f"{name}.") for name in ("__main__", *chosen))


def reduce(decorated: Any, protocol: int) -> Any:
    # Before protocol 4, a dotted name would lead pickle from the carrier back to here.
    if _is_found_by_name(decorated) and (
        protocol < 4 or not _is_sent_by_value(decorated.__module__)
    ):
        return decorated.__qualname__
    return _restore, (type(decorated).__name__, carrier(decorated))


def carrier(decorated: Any) -> FunctionType:
    function = decorated._definition.function
    made: Any = vars(decorated).get("_made_carrier")
    if made is None:
        made = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
        made.__module__, made.__qualname__ = (
            decorated.__module__,
            f"{decorated.__qualname__}._carrier",
        )
        made.decorated, made.rest = decorated, _Rest(decorated)
        made = vars(decorated).setdefault("_made_carrier", made)
    made.__defaults__ = function.__defaults__
    return made  # type: ignore[no-any-return]


def _restore(kind: str, function: Any) -> Any:
    if "decorated" not in vars(function):
        definition = Definition.__new__(Definition)
        definition.function = function
        function.decorated = getattr(_native, kind)(function, definition)
    return function.decorated


class _Rest:
    """All that a kernel or func has besides its function. Unpickling this fills it in."""

    def __init__(self, decorated: Any) -> None:
        self._decorated = decorated

    def __reduce__(self) -> tuple[Any, ...]:
        decorated = self._decorated
        definition = decorated._definition
        definition.signature()
        own = ("_made_carrier", "__wrapped__", "__annotations__")
        attributes = {k: v for k, v in vars(decorated).items() if k not in own}
        # Bytecode does not name what the annotations of local variables do.
        nodes = (node for part in definition.tree()[0].body for node in ast.walk(part))
        hints = (node.annotation for node in nodes if isinstance(node, ast.AnnAssign))
        names = (n.id for hint in hints for n in ast.walk(hint) if isinstance(n, ast.Name))
        scope = definition.function.__globals__
        named = {name: scope[name] for name in names if name in scope}
        return _fill, (decorated, definition.portable_state(), attributes, named)


def _fill(
    decorated: Any, state: dict[str, Any], attributes: dict[str, Any], named: dict[str, Any]
) -> None:
    definition = decorated._definition
    vars(definition).update(state, code=definition.function.__code__)
    vars(decorated).update(attributes, __wrapped__=definition.function)
    definition.function.__globals__.update(named)


def reduce_type(kind: _native.Type) -> tuple[Any, ...]:
    return _restore_type, (repr(kind.dtype), *kind.get_shape())


def _restore_type(name: str, *shape: int) -> Any:
    open_types = {"None": None, "int": int, "float": float, "uint": _native.default_unsigned()}
    dtype = open_types[name] if name in open_types else getattr(_native, name)
    return _native.shaped_type(dtype, *shape) if shape else _native.as_type(dtype)


def reduce_builtin(builtin: Any) -> tuple[Any, ...]:
    return _restore_builtin, (builtin.__name__,)


def _restore_builtin(name: str) -> Any:
    return getattr(_native, name)
