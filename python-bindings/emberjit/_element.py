"""The vectors and matrices that are elements of arrays, as `x[i]` gives them.

One is a live view: it reads and writes its array. On the CPU it does so through NumPy. On a GPU,
and while something observes this thread, it goes through the array's own reads and writes.
"""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from emberjit import _matrix, _observer
from emberjit._native import Storage, is_observed
from emberjit._ndarray import Array, read


class _Snapshot(np.ndarray[Any, Any]):
    """An element's components. Assigning to them, or to a view of them, writes the element."""

    _origin: "tuple[Storage, Array] | None" = None

    def __array_finalize__(self, source: Any) -> None:
        origin = getattr(source, "_origin", None)
        self._origin = origin if origin and np.may_share_memory(self, origin[1]) else None

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if self._origin:
            self._origin[0]._write(self._origin[1])

    @classmethod
    def of(cls, memory: Storage) -> Self:
        components = read(memory)
        snapshot = components.view(cls)
        snapshot._origin = memory, components
        return snapshot


class Matrix(_matrix.Matrix):
    __slots__ = ("_storage", "_view")
    _storage: Storage  # on a GPU, of this element alone
    _view: Array | None  # on the CPU

    @property
    def _element(self) -> Storage:
        return self._storage if self._view is None else self._storage._part_under(self._view)

    def _is_observed(self) -> bool:
        return is_observed() and self._storage.shape is not None

    @property
    def entries(self) -> Array:  # type: ignore[override]
        if self._view is None or (is_observed() and self._is_observed()):
            return _Snapshot.of(self._element)
        return self._view

    def get_shape(self) -> tuple[int, ...]:
        return self._storage.element_type.get_shape()

    def _numbered(self) -> Array:
        return np.arange(self.n * self.m).reshape(self.get_shape())

    def __getitem__(self, key: Any) -> Any:
        if is_observed() and self._is_observed():
            if not np.ndim(number := self._numbered()[key]):
                return self._element._component(int(number))[None]
        elif type(key) is int and self._view is not None and self._view.ndim == 1:
            return self._view.item(key)
        found = super().__getitem__(key)
        if isinstance(found, _matrix.Matrix) and self._view is not None:
            self._storage._note_view()  # which a row or a slice is
        return found

    def __setitem__(self, key: Any, value: Any) -> None:
        if not (is_observed() and self._is_observed()):
            super().__setitem__(key, value)
            return
        numbers, element = self._numbered()[key], self._element
        values = [value] * numbers.size
        if _matrix.has_components(value) or (isinstance(value, np.ndarray) and value.ndim):
            _matrix.Matrix(self._numbered())[key] = np.zeros(
                np.shape(value), int
            )  # checks the shape
            is_flat = isinstance(value, list | tuple) and numbers.ndim == 1
            values = list(value) if is_flat else np.ravel(value).tolist()
        for number, component in zip(numbers.ravel().tolist(), values, strict=True):
            element._component(number)[None] = component

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1 and self._is_observed():
            return (self[i] for i in range(self.n))
        return super().__iter__()

    def __repr__(self) -> str:
        with _observer.suspended():
            return super().__repr__()

    def __str__(self) -> str:
        with _observer.suspended():
            return super().__str__()


class Vector(Matrix, _matrix.Vector):
    __slots__ = ()


_set_storage, _set_view = vars(Matrix)["_storage"].__set__, vars(Matrix)["_view"].__set__


def element(storage: Storage, view: Array | None, is_vector: bool) -> Matrix:
    made = object.__new__(Vector if is_vector else Matrix)
    _set_storage(made, storage)
    _set_view(made, view)
    return made
