"""Saying that a cut is meant: `ti.stop_grad` in Python, and the inside of a `no_grad` function."""

from collections.abc import Sequence
from typing import Any

from emberjit import _field, _native, _observer
from emberjit._matrix import Matrix
from emberjit._native import Storage
from emberjit._ndarray import unwrapped
from emberjit._struct import Struct
from emberjit.ad import _torch
from emberjit.ad._replaced import Replaced
from emberjit.ad._scope import Scope


def as_constant(value: Any, scope: Scope | None) -> Any:
    """The value, with no mark, and known to the scope as a constant."""
    if type(value) is _native.MarkedFloat:
        value = value._plain
    elif type(value) in (list, tuple):
        return type(value)(as_constant(item, scope) for item in value)
    elif isinstance(value, Struct):
        return Struct({name: as_constant(x, scope) for name, x in value.entries.items()})
    elif isinstance(value, Matrix) and hasattr(value, "_element"):
        value = Matrix(value)  # no longer a view of an element
    if isinstance(field := unwrapped(value), _field.Field):
        arrays: list[Any] = [leaf._storage for leaf in _field._leaves(field)]
    else:
        arrays = [value.entries if isinstance(value, Matrix) else unwrapped(value)]
    for array in arrays:
        if scope:
            scope.cuts.make_constant(array)
        elif isinstance(array, Storage):
            _torch.detach(array)
    return value


def stop_in_python(value: Any) -> Any:
    with _observer.suspended() as observer:
        return as_constant(value, observer if isinstance(observer, Scope) else None)


class Unfollowed:
    """The observer inside a function whose kernels a scope does not differentiate. What Python
    reads there gets no mark, and what it writes is a constant."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def run(self, function: Any) -> Any:
        with _observer.observed_by(self):
            result = function()
        with _observer.suspended():
            if self.scope.cuts.host.escaped:
                self.scope.cuts.host.add_constants_in(result)
        return result

    def read(self, storage: Storage, copy: Any = None) -> None:
        if copy is None:
            self.scope.cuts.add_view(storage._whole)

    def read_element(self, storage: Storage, key: Any) -> Any:
        return storage[key]

    def write(self, storage: Storage, key: Any, source: Any) -> None:
        self.scope.write_constant(storage, key, source)

    def operate(self, name: str, result: Any, operands: tuple[Any, ...]) -> None:
        if isinstance(result, Storage):
            self.write(result, ..., None)

    def rewrite(self, title: str, storages: Sequence[Storage]) -> None:
        for storage in storages:
            self.write(storage, ..., None)

    def replace(self, function: Replaced, run: Any, reverse: Any) -> Any:
        return run()
