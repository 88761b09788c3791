"""Arrays that emberjit allocates. Kernels take them, and NumPy's, by reference."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from emberjit import _native
from emberjit._errors import ArgumentError

Array: TypeAlias = np.ndarray[Any, Any]


class Viewable:
    """The copies and exports that ndarrays and fields share, made from a view of their memory."""

    _view: Callable[[], Array]

    def to_numpy(self, dtype: Any = None) -> Array:
        """A copy, with the element's axes last."""
        view = self._view()
        copied = np.empty(view.shape, view.dtype if dtype is None else _native.numpy_type(dtype))
        copy_into(copied, view)
        return copied

    def from_numpy(self, values: Any) -> None:
        """Copies in an array of the same shape, converting its type."""
        copy_into(self._view(), np.asarray(values))

    def to_torch(self, device: Any = None) -> Any:
        """A copy as a PyTorch tensor."""
        return as_tensor(self.to_numpy(), device)

    def from_torch(self, tensor: Any) -> None:
        """Copies in a PyTorch tensor of the same shape, converting its type."""
        self.from_numpy(tensor.numpy(force=True))

    def to_dlpack(self) -> Any:
        """A DLPack capsule over the same memory."""
        return self.__dlpack__()

    def __dlpack__(self, **options: Any) -> Any:
        return self._view().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._view().__dlpack_device__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return to_array(self._view(), dtype, copy)


def to_array(view: Array, dtype: Any, copy: bool | None) -> Array:
    """What `__array__` gives. NumPy 1 does not take `copy=None`."""
    return np.asarray(view, dtype) if copy is None else np.array(view, dtype, copy=copy)


def as_tensor(values: Array, device: Any) -> Any:
    import torch  # type: ignore[import-not-found, unused-ignore]

    return torch.as_tensor(values, device=device)


def copy_into(target: Array, source: Array) -> None:
    """Converts the type, but does not broadcast."""
    if source.shape != target.shape:
        raise ArgumentError(f"expected an array of shape {target.shape}, but got {source.shape}")
    are_packed = target.flags.c_contiguous and source.flags.c_contiguous and source.flags.aligned
    if are_packed and source.dtype == target.dtype:
        _native.Storage._copy_packed(target, source)
    else:
        np.copyto(target, source, casting="unsafe")


def integers(given: Any) -> tuple[int, ...]:
    """Takes one integer or a sequence of them."""
    return tuple(map(operator.index, given if np.iterable(given) else (given,)))


def as_shape(given: Any) -> tuple[int, ...]:
    with contextlib.suppress(TypeError):
        shape = integers(given)
        if all(0 < extent < 2**31 for extent in shape):
            return shape
    raise ArgumentError(f"a shape needs integers from 1 to {2**31 - 1}, but got {given!r}")


def is_real(kind: _native.Type) -> bool:
    return np.issubdtype(_native.numpy_type(kind), np.floating)


def require_real(kind: _native.Type) -> None:
    if not is_real(kind):
        raise ArgumentError(f"only floats have derivatives, but the element type is {kind}")


class ArrayType(NamedTuple):
    element_type: _native.Type
    shape: tuple[int, ...] | None


class Ndarray(_native.Storage, Viewable):
    """A zero-filled array of scalars, vectors or matrices, freed with its last reference."""

    grad: "Ndarray | None" = None

    @property
    def dtype(self) -> _native.Type | None:
        """The type of an element's components."""
        return self.element_type.dtype

    @property
    def element_shape(self) -> tuple[int, ...]:
        return self.element_type.get_shape()

    def get_type(self) -> ArrayType:
        return ArrayType(self.element_type, self.shape)

    def copy_from(self, other: "Ndarray") -> None:
        """Copies in another ndarray of the same shape, converting its type."""
        if not isinstance(other, Ndarray):
            raise ArgumentError(f"expected an ndarray, but got {type(other).__name__}")
        self.from_numpy(other._view())

    def __deepcopy__(self, memo: object = None) -> Self:
        self._view()  # raises after a reset
        copied = type(self)(self.element_type, self.shape)
        copied.copy_from(self)
        if self.grad is not None:
            copied.grad = self.grad.__deepcopy__()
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
    """Allocates zeros. `dtype` is a scalar, vector or matrix type, and `shape` an int or a tuple.

    With `needs_grad`, its `grad` is a second ndarray of the same type and shape.
    """
    element = _native.as_type(dtype)
    if element is None:
        raise ArgumentError(f"an ndarray holds scalars, vectors or matrices, but got {dtype!r}")
    array = (ScalarNdarray, VectorNdarray, MatrixNdarray)[element.ndim](element, as_shape(shape))
    if needs_grad:
        require_real(element)
        array.grad = ndarray(element, array.shape)
    return array
