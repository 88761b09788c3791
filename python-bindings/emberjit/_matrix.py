"""Vectors and matrices. In Python they wrap a NumPy array; in a kernel, making one gives a value of
the kernel's instead."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._errors import ArgumentError, KernelSyntaxError, KernelTypeError
from emberjit._ndarray import Array, Ndarray, ndarray, to_array

_SWIZZLES = ("xyzw", "rgba", "stpq")


def over(entries: Array) -> "Matrix":
    """A Vector or Matrix that shares an array's memory."""
    made = object.__new__(Vector if entries.ndim == 1 else Matrix)
    object.__setattr__(made, "entries", entries)
    return made


def unwrap(value: Any) -> Any:
    return value.entries if isinstance(value, Matrix) else value


def wrap(value: Any) -> Any:
    """A Vector or Matrix for an array, and a Python number for a NumPy scalar."""
    if isinstance(value, np.ndarray) and value.ndim:
        return over(value)
    return value.item() if isinstance(value, np.ndarray | np.generic) else value


def shape_of(value: Any) -> tuple[int, ...]:
    """The shape of a vector or matrix, in Python or in a kernel; () for anything else."""
    return value.get_shape() if isinstance(value, Matrix | _native.KernelValue) else ()


def has_components(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(shape_of(value))


def construct(kind: _native.Type, parts: tuple[Any, ...]) -> Any:
    """What calling a type gives in Python."""
    flat = np.concatenate([np.ravel(unwrap(part)) for part in parts])
    if flat.size not in (1, kind.n * kind.m):
        raise TypeError(f"{kind} needs {kind.n * kind.m} components, but got {flat.size}")
    return wrap(np.resize(flat, kind.get_shape()).astype(_native.numpy_type(kind) or flat.dtype))


def _operator(apply: Callable[[Any, Any], Any], is_reflected: bool = False) -> Any:
    def method(self: "Matrix", other: Any) -> Any:
        if isinstance(other, _native.KernelValue | Ndarray):
            return NotImplemented
        a, b = self.entries, unwrap(other)
        if apply is not operator.matmul and np.shape(b) not in ((), a.shape):
            raise TypeError(f"expected operands of one shape, but got {a.shape} and {np.shape(b)}")
        return wrap(apply(b, a) if is_reflected else apply(a, b))

    return method


class Matrix:
    """A small matrix, given as a list of rows. `dt` is the type of its components."""

    __slots__ = ("entries",)
    __array_priority__ = 1000  # so that `array * matrix` comes here
    entries: Array

    def __new__(cls, rows: Any, dt: Any = None) -> Any:
        if isinstance(dt, _native.KernelValue | int | float):
            raise TypeError(f"ti.{cls.__name__} takes one list, as in ti.Vector([x, y])")
        in_kernel = _native.kernel_matrix(rows, dt)
        if in_kernel is not None:
            return in_kernel
        with contextlib.suppress(ValueError):  # rows of different lengths
            entries = np.array(unwrap(rows), None if dt is None else _native.numpy_type(dt))
            if entries.ndim in (1, 2) and entries.dtype.kind in "biuf":
                return over(entries)
        raise TypeError(f"expected a list of numbers or of equal rows of numbers, but got {rows!r}")

    @classmethod
    def zero(cls, dt: Any, n: int, m: int | None = None) -> Any:
        return cls([0] * n if m is None else [[0] * m] * n, dt)

    @classmethod
    def one(cls, dt: Any, n: int, m: int | None = None) -> Any:
        return cls([1] * n if m is None else [[1] * m] * n, dt)

    @classmethod
    def unit(cls, n: int, i: Any, dt: Any = int) -> Any:
        return cls([i == k for k in range(n)], dt)

    @classmethod
    def identity(cls, dt: Any, n: int) -> Any:
        return cls([[i == k for k in range(n)] for i in range(n)], dt)

    @classmethod
    def diag(cls, dim: int, val: Any) -> Any:
        """A square matrix with one value all along its diagonal."""
        return cls([[val if i == k else False for k in range(dim)] for i in range(dim)])

    @classmethod
    def rows(cls, rows: Any) -> Any:
        return cls(list(rows))

    @classmethod
    def cols(cls, columns: Any) -> Any:
        return cls.rows(columns).transpose()

    @classmethod
    def ndarray(
        cls,
        n: int,
        m: int,
        dtype: Any,
        shape: Any,
        needs_grad: bool = False,
        needs_dual: bool = False,
    ) -> Ndarray:
        """An ndarray of n by m matrices."""
        return ndarray(_native.shaped_type(dtype, n, m), shape, needs_grad, needs_dual)

    @classmethod
    def field(cls, n: int, m: int, dtype: Any, *options: Any, **named: Any) -> Any:
        """A field of n by m matrices. The options are those of `ti.field`."""
        return _native.shaped_type(dtype, n, m).field(*options, **named)

    @property
    def ndim(self) -> int:
        return self.entries.ndim

    @property
    def n(self) -> int:
        return len(self.entries)

    @property
    def m(self) -> int:
        return self.entries.shape[1] if self.ndim == 2 else 1

    def get_shape(self) -> tuple[int, ...]:
        return tuple(self.entries.shape)

    def to_numpy(self) -> Array:
        """The array that it wraps, not a copy."""
        return self.entries

    def to_list(self) -> Any:
        return self.entries.tolist()

    def fill(self, value: Any) -> None:
        """Sets every component to a scalar, or copies in a value of the same shape."""
        self[...] = value

    def cast(self, dtype: Any) -> Any:
        return Matrix(self, dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return to_array(self.entries, dtype, copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return over, (self.entries.copy(),)

    def __len__(self) -> int:
        return self.n

    def __iter__(self) -> Iterator[Any]:
        yield from self.entries.tolist()

    def __getitem__(self, key: Any) -> Any:
        return wrap(self.entries[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        shape, given = np.shape(self.entries[key]), np.shape(value)
        if given not in ((), shape):
            raise ArgumentError(f"expected a value of shape {shape}, but got {given}")
        self.entries[key] = unwrap(value)

    def _swizzle(self, name: str, error: type[Exception]) -> Any:
        for letters in _SWIZZLES if self.m == 1 and 0 < len(name) <= 4 else ():
            found = [letters.find(letter, 0, self.n) for letter in name]
            if -1 not in found:
                return found[0] if len(name) == 1 else found
        raise error(f"a {type(self).__name__} has no attribute {name!r}")

    def __getattr__(self, name: str) -> Any:
        return self[self._swizzle(name, AttributeError)]

    def __setattr__(self, name: str, value: Any) -> None:
        self[self._swizzle(name, KernelSyntaxError)] = value

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.entries.tolist()})"

    def __str__(self) -> str:
        return str(self.entries)

    __hash__ = object.__hash__
    __add__, __radd__ = _operator(operator.add), _operator(operator.add, True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv), _operator(operator.floordiv, True)
    __mod__, __rmod__ = _operator(operator.mod), _operator(operator.mod, True)
    __pow__, __rpow__ = _operator(operator.pow), _operator(operator.pow, True)
    __matmul__, __rmatmul__ = _operator(operator.matmul), _operator(operator.matmul, True)
    __and__, __rand__ = _operator(operator.and_), _operator(operator.and_, True)
    __or__, __ror__ = _operator(operator.or_), _operator(operator.or_, True)
    __xor__, __rxor__ = _operator(operator.xor), _operator(operator.xor, True)
    __lshift__, __rlshift__ = _operator(operator.lshift), _operator(operator.lshift, True)
    __rshift__, __rrshift__ = _operator(operator.rshift), _operator(operator.rshift, True)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)

    def __neg__(self) -> "Matrix":
        return over(-self.entries)

    def __pos__(self) -> "Matrix":
        return over(self.entries.copy())

    def __invert__(self) -> "Matrix":
        return over(~self.entries)

    def __abs__(self) -> "Matrix":
        return over(abs(self.entries))

    def transpose(self) -> "Matrix":
        return over(self.entries.T.copy())

    def sum(self) -> Any:
        return self.entries.sum().item()

    def min(self) -> Any:
        return self.entries.min().item()

    def max(self) -> Any:
        return self.entries.max().item()

    def any(self) -> bool:
        return bool(self.entries.any())

    def all(self) -> bool:
        return bool(self.entries.all())

    def _square(self) -> Array:
        if self.get_shape() != (self.n, self.n):
            raise KernelTypeError(f"expected a square matrix, but got shape {self.get_shape()}")
        return self.entries

    def trace(self) -> Any:
        return self._square().trace().item()

    def determinant(self) -> Any:
        return wrap(np.linalg.det(self._square()))

    def inverse(self) -> "Matrix":
        return over(np.linalg.inv(self._square()))

    def dot(self, other: Any) -> Any:
        return (self * other).sum()

    def cross(self, other: Any) -> Any:
        if self.get_shape() not in ((2,), (3,)) or len(other) != self.n:
            raise TypeError("cross needs two vectors of length 2 or two of length 3")
        pairs = ((1, 2), (2, 0), (0, 1)) if self.n == 3 else ((0, 1),)
        parts = [self[i] * other[k] - self[k] * other[i] for i, k in pairs]
        return Vector(parts) if self.n == 3 else parts[0]

    def outer_product(self, other: Any) -> Any:
        return Matrix([[a * other[k] for k in range(len(other))] for a in self])

    def norm_sqr(self) -> Any:
        return self.dot(self)

    def norm(self, eps: float = 0) -> Any:
        return _native.sqrt(self.norm_sqr() + eps)

    def norm_inv(self, eps: float = 0) -> Any:
        return 1 / self.norm(eps)

    def normalized(self, eps: float = 0) -> Any:
        return self / (self.norm() + eps)


class Vector(Matrix):
    """A small vector, given as a list. `dt` is the type of its components."""

    __slots__ = ()

    @classmethod
    def ndarray(  # type: ignore[override]
        cls, n: int, dtype: Any, shape: Any, needs_grad: bool = False, needs_dual: bool = False
    ) -> Ndarray:
        """An ndarray of vectors of length n."""
        return ndarray(_native.shaped_type(dtype, n), shape, needs_grad, needs_dual)

    @classmethod
    def field(cls, n: int, dtype: Any, *options: Any, **named: Any) -> Any:  # type: ignore[override]
        """A field of vectors of length n. The options are those of `ti.field`."""
        return _native.shaped_type(dtype, n).field(*options, **named)
