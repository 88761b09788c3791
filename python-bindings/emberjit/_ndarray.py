"""Arrays that emberjit allocates. Kernels take them, and NumPy's, by reference."""

from typing import Any, NamedTuple, Self

import numpy as np

from emberjit import _native
from emberjit._errors import ArgumentError


class ArrayType(NamedTuple):
    element_type: _native.Type
    shape: tuple[int, ...] | None


class Ndarray(_native.Storage):
    """A zero-filled array of scalars, vectors or matrices, freed with its last reference."""

    @property
    def dtype(self) -> _native.Type | None:
        """The type of an element's components."""
        return self.element_type.dtype

    @property
    def element_shape(self) -> tuple[int, ...]:
        return self.element_type.get_shape()

    def get_type(self) -> ArrayType:
        return ArrayType(self.element_type, self.shape)

    def to_numpy(self, dtype: Any = None) -> np.ndarray[Any, Any]:
        """A copy, with the element's axes last."""
        view = self._view()
        if dtype is not None:
            return view.astype(_native.numpy_type(dtype))
        copied = np.empty_like(view)
        self._copy_packed(copied, view)
        return copied

    def from_numpy(self, values: Any) -> None:
        """Copies in an array of the same shape, converting its type."""
        view, values = self._view(), np.asarray(values)
        if values.shape != view.shape:
            raise ArgumentError(f"expected an array of shape {view.shape}, but got {values.shape}")
        if values.dtype == view.dtype and values.flags.c_contiguous and values.flags.aligned:
            self._copy_packed(view, values)
        else:
            np.copyto(view, values, casting="unsafe")

    def copy_from(self, other: "Ndarray") -> None:
        """Copies in another ndarray of the same shape, converting its type."""
        if not isinstance(other, Ndarray):
            raise ArgumentError(f"expected an ndarray, but got {type(other).__name__}")
        self.from_numpy(other._view())

    def __deepcopy__(self, memo: object = None) -> Self:
        self._view()  # raises after a reset
        copied = type(self)(self.element_type, self.shape)
        copied.copy_from(self)
        return copied

    def __iter__(self) -> Any:
        raise TypeError("an ndarray cannot be iterated over in Python; use to_numpy()")

    def __repr__(self) -> str:
        return f"<ndarray of {self.element_type} with shape {self.shape}>"


class ScalarNdarray(Ndarray):
    pass


class VectorNdarray(Ndarray):
    @property
    def n(self) -> int:
        return self.element_type.n


class MatrixNdarray(Ndarray):
    @property
    def n(self) -> int:
        return self.element_type.n

    @property
    def m(self) -> int:
        return self.element_type.m


def ndarray(dtype: Any, shape: Any, needs_grad: bool = False) -> Ndarray:
    """Allocates zeros. `dtype` is a scalar, vector or matrix type, and `shape` an int or a tuple."""
    if needs_grad:
        raise NotImplementedError("needs_grad is not supported yet")
    element = _native.as_type(dtype)
    return (ScalarNdarray, VectorNdarray, MatrixNdarray)[element.ndim if element else 0](
        dtype, shape
    )
