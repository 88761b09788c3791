"""Tensors: one type for fields and ndarrays, so that a program can choose between them late."""

import enum
import functools
from typing import TYPE_CHECKING, Any

from emberjit import _native
from emberjit._ndarray import Array, Ndarray, Viewable, as_shape, ndarray, unwrapped


class Backend(enum.IntEnum):
    """What holds a tensor's elements."""

    FIELD = 0
    NDARRAY = 1


class Tensor(_native.TensorBase, Viewable):
    """Wraps a field or an ndarray, which a kernel that is given the tensor sees in its place.

    As an annotation it takes a tensor, a field, any array, or None.
    """

    _rank: int | None = None  # that the elements must have

    def __init__(self, impl: Any) -> None:
        if isinstance(impl, Tensor) or not isinstance(impl, Ndarray | _native.FieldBase):
            raise TypeError(f"a tensor wraps a field or an ndarray, but got {type(impl).__name__}")
        if self._rank not in (None, _rank_of(impl)):
            raise TypeError(f"a {type(self).__name__} cannot wrap {impl!r}")

    def _unwrap(self) -> Any:
        return self._wrapped

    def _memory(self) -> _native.Storage:
        memory: _native.Storage = self._wrapped._memory()
        return memory

    def _is_live(self) -> bool:
        return bool(self._wrapped._is_live())

    @property
    def backend(self) -> Backend:
        return Backend.NDARRAY if isinstance(self._wrapped, Ndarray) else Backend.FIELD

    @property
    def shape(self) -> Any:
        return self._wrapped.shape

    @property
    def dtype(self) -> Any:
        return self._wrapped.dtype

    @property
    def layout(self) -> tuple[int, ...] | None:
        """The axes from the slowest in memory to the fastest, or None if they are in order."""
        layout: tuple[int, ...] | None = self._wrapped.layout
        return layout

    @functools.cached_property
    def grad(self) -> Any:
        return None if self._wrapped.grad is None else wrap(self._wrapped.grad)

    @functools.cached_property
    def dual(self) -> Any:
        return None if self._wrapped.dual is None else wrap(self._wrapped.dual)

    def __getitem__(self, key: Any) -> Any:
        return self._wrapped[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._wrapped[key] = value

    def __iter__(self) -> Any:
        raise TypeError("a tensor cannot be iterated over in Python; use to_numpy()")

    def fill(self, value: Any) -> None:
        """Sets every element. A scalar sets every component."""
        self._wrapped.fill(value)

    def copy_from(self, other: Any) -> None:
        """Copies in a tensor of the same shape and backend, converting its type."""
        self._wrapped.copy_from(unwrapped(other))

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy is made where the process that loads it runs kernels."""
        form = self._memory().element_type, self.shape, int(self.backend), self.layout
        return _restore, (*form, self.to_numpy(), self.grad.to_numpy() if self.has_grad() else None)

    def __repr__(self) -> str:
        layout = f", layout={self.layout}" if self.layout else ""
        form = f"shape={self.shape}, dtype={self.dtype}, backend={self.backend.name}"
        return f"{type(self).__name__}({form}{layout})"

    if TYPE_CHECKING:

        @property
        def element_shape(self) -> tuple[int, ...]: ...


class _ShapedTensor(Tensor):
    @property
    def element_shape(self) -> tuple[int, ...]:
        return self._memory().element_type.get_shape()


class VectorTensor(_ShapedTensor):
    """A tensor of vectors."""

    _rank = 1


class MatrixTensor(_ShapedTensor):
    """A tensor of matrices."""

    _rank = 2


def _rank_of(array: Any) -> int:
    return int(array.element_type.ndim if isinstance(array, Ndarray) else getattr(array, "ndim", 0))


def wrap(impl: Any) -> Tensor:
    """A `Tensor`, `VectorTensor` or `MatrixTensor` over a field or an ndarray."""
    rank = _rank_of(impl) if isinstance(impl, Ndarray | _native.FieldBase) else 0
    return (Tensor, VectorTensor, MatrixTensor)[rank](impl)


def tensor(
    dtype: Any,
    shape: Any,
    *,
    backend: Backend | int = Backend.NDARRAY,
    layout: Any = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    fill: Any = None,
) -> Tensor:
    """Allocates a field or an ndarray, and wraps it. The options are those of `ti.ndarray`."""
    if isinstance(dtype, Viewable):
        raise TypeError("ti.tensor makes a new tensor; to wrap a field or an ndarray, use ti.wrap")
    if backend not in list(Backend):
        raise ValueError(f"backend is Backend.FIELD or Backend.NDARRAY, but got {backend!r}")
    options = {"needs_grad": needs_grad, "needs_dual": needs_dual, "fill": fill}
    if backend == Backend.NDARRAY:
        return wrap(ndarray(dtype, shape, layout=layout, **options))
    from emberjit._field import field

    axes = _native.axis_order(layout, len(as_shape(shape)))
    order = None if axes is None else "".join(chr(ord("i") + axis) for axis in axes)
    return wrap(field(dtype, shape, order, **options))


def _restore(
    element: _native.Type, shape: Any, backend: int, layout: Any, values: Array, grad: Array | None
) -> Tensor:
    made = tensor(element, shape, backend=backend, layout=layout, needs_grad=grad is not None)
    made.from_numpy(values)
    if grad is not None:
        made.grad.from_numpy(grad)
    return made
