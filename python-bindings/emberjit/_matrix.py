"""Vectors and matrices. In Python they wrap a NumPy array; in a kernel, making one gives a value of
the kernel's instead.

In Python their components compute as Python's numbers do, whatever type stores them: the sum of the
u8 vectors [200] and [100] is [300].
"""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from emberjit import _native, _observer
from emberjit._convert import as_array, as_cast, as_stored, packed
from emberjit._errors import ArgumentError, KernelSyntaxError, KernelTypeError
from emberjit._ndarray import Array, Ndarray, ndarray, to_array

_SWIZZLES = ("xyzw", "rgba", "stpq")
_WITH_OWN_OPERATORS = _native.KernelValue, _native.StructBase, Ndarray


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
    flat = as_array([x for part in parts for x in as_array(part).ravel().tolist()])
    if flat.size not in (1, kind.n * kind.m):
        raise TypeError(f"{kind} needs {kind.n * kind.m} components, but got {flat.size}")
    convert = as_stored if kind.ndim else as_cast  # `ti.u8(x)` is a cast, as in a kernel
    made = convert(np.resize(flat, kind.get_shape()), _native.numpy_type(kind) or flat.dtype)
    return wrap(_made_of(made, parts))


def _made_of(components: Array, source: Any) -> Array:
    """A tape must know that a new vector holds only constants."""
    if _native.is_observed():
        with _observer.suspended() as observer:
            if hasattr(observer, "note_made"):
                observer.note_made(components, source)
    return components


def as_floats(value: Any) -> Any:
    """The components of a vector or matrix as Python's floats. Anything else is left as it is."""
    return np.array(value.entries, float) if isinstance(value, Matrix) else value


def compute(apply: Callable[..., Any], *operands: Any) -> Any:
    """Applies a function of NumPy's arrays with Python's arithmetic: floats have 64 bits, and
    integers never wrap. It gives an array or a number."""
    arrays = [*map(_array_of, operands)]
    for array in arrays:
        if array.dtype.kind == "f":
            return apply(*[a.astype(complex if a.dtype.kind == "c" else float) for a in arrays])
    result = apply(*[array.astype(object) for array in arrays])
    return packed(result) if type(result) is np.ndarray and result.dtype.hasobject else result


def compare(apply: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """A constant takes the precision of the stored floats that it meets, as it does in a kernel. So
    after `x[i] = [0.1, 0.2]`, `x[i] == [0.1, 0.2]` holds for f32 too."""
    left, right = _array_of(a), _array_of(b)
    if left.itemsize != right.itemsize and left.dtype.kind == right.dtype.kind == "f":
        with np.errstate(over="ignore"):
            if left.itemsize < right.itemsize and _is_constant(b):
                right = right.astype(left.dtype)
            elif right.itemsize < left.itemsize and _is_constant(a):
                left = left.astype(right.dtype)
    return apply(left, right)


def _array_of(value: Any) -> Array:
    return value.entries if isinstance(value, Matrix) else as_array(value)


def _is_constant(value: Any) -> bool:
    """It is not, if it is a NumPy array or a view of an array's element."""
    if isinstance(value, Matrix):
        return value.entries.base is None
    return not isinstance(value, np.ndarray)


def _divide(a: Array, b: Array) -> Any:
    """Integers too give an infinity for a zero divisor, as they do in a kernel."""
    return np.divide(a.astype(float), b.astype(float)) if a.dtype == object else a / b


def _position(key: Any) -> Any:
    """A bool is the index 0 or 1, where NumPy would add an axis."""
    if type(key) is int:
        return key
    if isinstance(key, tuple):
        return tuple(map(_position, key))
    return int(key) if isinstance(key, bool | np.bool_) else key


def _require_one_shape(own: "Matrix", other: Any) -> None:
    shape, given = own.entries.shape, _array_of(other).shape
    if given not in ((), shape):
        raise TypeError(f"expected operands of one shape, but got {shape} and {given}")


def _on_bits(apply: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """It cannot overflow, and keeps the type, so that `~` of the result has the same width."""
    return apply(unwrap(a), unwrap(b))


def _operator(
    apply: Callable[[Any, Any], Any], is_reflected: bool = False, rule: Callable[..., Any] = compute
) -> Any:
    def method(self: "Matrix", other: Any) -> Any:
        if isinstance(other, _WITH_OWN_OPERATORS):
            return NotImplemented
        if apply is not operator.matmul:
            _require_one_shape(self, other)
        return wrap(rule(apply, other, self) if is_reflected else rule(apply, self, other))

    return method


def _operators(apply: Callable[[Any, Any], Any], rule: Callable[..., Any] = compute) -> Any:
    return _operator(apply, False, rule), _operator(apply, True, rule)


def _equality(apply: Callable[[Any, Any], Any], truth: Callable[[Array], Any]) -> Any:
    per_component = _operator(apply, rule=compare)

    def method(self: "Matrix", other: Any) -> Any:
        tests = per_component(self, other)
        if not isinstance(tests, Matrix):
            return tests
        made = object.__new__(_VectorEquality if tests.ndim == 1 else _MatrixEquality)
        object.__setattr__(made, "entries", tests.entries)
        object.__setattr__(made, "_truth", truth)
        return made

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
        entries = None
        with contextlib.suppress(ValueError):  # rows of different lengths
            entries = np.array(as_array(rows))
        if entries is not None and entries.ndim in (1, 2):
            if dt is not None and entries.dtype.kind in "biufO":
                entries = as_stored(entries, _native.numpy_type(dt))
            if entries.dtype.kind in "biuf":
                return over(_made_of(entries, rows))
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
    def ndarray(cls, n: int, m: int, dtype: Any, *options: Any, **named: Any) -> Ndarray:
        """An ndarray of n by m matrices. The options are those of `ti.ndarray`."""
        return ndarray(_native.shaped_type(dtype, n, m), *options, **named)

    @classmethod
    def tensor(cls, n: int, m: int, dtype: Any, *options: Any, **named: Any) -> Any:
        """A tensor of n by m matrices. The options are those of `ti.tensor`."""
        return _native.shaped_type(dtype, n, m).tensor(*options, **named)

    @classmethod
    def field(cls, n: int, m: int, dtype: Any, *options: Any, **named: Any) -> Any:
        """A field of n by m matrices. The options are those of `ti.field`."""
        return _native.shaped_type(dtype, n, m).field(*options, **named)

    @property
    def ndim(self) -> int:
        return len(self.get_shape())

    @property
    def n(self) -> int:
        return self.get_shape()[0]

    @property
    def m(self) -> int:
        return (*self.get_shape(), 1)[1]

    def get_shape(self) -> tuple[int, ...]:
        return tuple(self.entries.shape)

    def to_numpy(self) -> Array:
        """A copy, which keeps its values when the vector or its array changes."""
        return np.array(self.entries)

    def to_list(self) -> Any:
        return self.entries.tolist()

    def fill(self, value: Any) -> None:
        """Sets every component to a scalar, or copies in a value of the same shape."""
        self[...] = value

    def cast(self, dtype: Any) -> Any:
        """Converts as a kernel does: integers wrap, and floats saturate."""
        in_kernel = _native.kernel_matrix(self, dtype)
        if in_kernel is not None:
            return in_kernel
        return over(as_cast(np.asarray(self.entries), _native.numpy_type(dtype)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """A copy, as `to_numpy` gives, unless NumPy is told not to make one."""
        return to_array(self.entries, dtype, copy is not False)

    def __reduce__(self) -> tuple[Any, ...]:
        return over, (self.entries.copy(),)

    def __len__(self) -> int:
        return self.n

    def __iter__(self) -> Iterator[Any]:
        yield from self.entries.tolist()

    def __bool__(self) -> bool:
        """It has a truth only where there is no doubt what is meant."""
        entries = self.entries
        if entries.all():
            return True
        if entries.size == 1 or entries.dtype == bool:
            if not entries.any():
                return False
        elif entries.any():
            return True
        raise ValueError(
            f"{self!r} is neither true nor false; use its any() or all(), or `is not None`"
        )

    def __hash__(self) -> int:
        """By its values, as `==` compares."""
        return hash(tuple(self.entries.ravel().tolist()))

    def __getitem__(self, key: Any) -> Any:
        return wrap(self.entries[_position(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        entries, key, given = self.entries, _position(key), _array_of(value)
        if given.ndim and given.shape != (shape := np.shape(entries[key])):
            raise ArgumentError(f"expected a value of shape {shape}, but got {given.shape}")
        entries[key] = as_stored(given, entries.dtype)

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
        return f"{'Vector' if isinstance(self, Vector) else 'Matrix'}({self.entries.tolist()})"

    def __str__(self) -> str:
        return str(self.entries)

    __add__, __radd__ = _operators(operator.add)
    __sub__, __rsub__ = _operators(operator.sub)
    __mul__, __rmul__ = _operators(operator.mul)
    __truediv__, __rtruediv__ = _operators(_divide)
    __floordiv__, __rfloordiv__ = _operators(operator.floordiv)
    __mod__, __rmod__ = _operators(operator.mod)
    __pow__, __rpow__ = _operators(operator.pow)
    __matmul__, __rmatmul__ = _operators(operator.matmul)
    __lshift__, __rlshift__ = _operators(operator.lshift)
    __rshift__, __rrshift__ = _operators(operator.rshift, _on_bits)
    __and__, __rand__ = _operators(operator.and_, _on_bits)
    __or__, __ror__ = _operators(operator.or_, _on_bits)
    __xor__, __rxor__ = _operators(operator.xor, _on_bits)
    __eq__, __ne__ = _equality(operator.eq, np.all), _equality(operator.ne, np.any)
    __lt__, __gt__ = _operators(operator.lt, compare)
    __le__, __ge__ = _operators(operator.le, compare)

    def __neg__(self) -> "Matrix":
        return over(compute(operator.neg, self))

    def __pos__(self) -> "Matrix":
        return over(self.entries.copy())

    def __invert__(self) -> "Matrix":
        return over(~self.entries)

    def __abs__(self) -> "Matrix":
        return over(compute(operator.abs, self))

    def transpose(self) -> "Matrix":
        return over(self.entries.T.copy())

    def sum(self) -> Any:
        return wrap(compute(np.sum, self))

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
        return wrap(compute(np.trace, self._square()))

    def determinant(self) -> Any:
        return wrap(np.linalg.det(self._square().astype(float)))

    def inverse(self) -> "Matrix":
        return over(np.linalg.inv(self._square().astype(float)))

    def dot(self, other: Any) -> Any:
        if isinstance(other, _native.KernelValue | Ndarray):
            return (self * other).sum()
        _require_one_shape(self, other)
        return wrap(compute(lambda a, b: np.sum(a * b), self, other))

    def frobenius_inner(self, other: Any) -> Any:
        return self.dot(other)

    def cross(self, other: Any) -> Any:
        if self.get_shape() not in ((2,), (3,)) or len(other) != self.n:
            raise TypeError("cross needs two vectors of length 2 or two of length 3")
        pairs = ((1, 2), (2, 0), (0, 1)) if self.n == 3 else ((0, 1),)
        parts = [self[i] * wrap(other[k]) - self[k] * wrap(other[i]) for i, k in pairs]
        return Vector(parts) if self.n == 3 else parts[0]

    def outer_product(self, other: Any) -> Any:
        return Matrix([[a * wrap(other[k]) for k in range(len(other))] for a in self])

    def norm_sqr(self) -> Any:
        return self.dot(self)

    def norm(self, eps: float = 0) -> Any:
        return _native.sqrt(1.0 * self.norm_sqr() + eps)

    def norm_inv(self, eps: float = 0) -> Any:
        return 1 / self.norm(eps)

    def normalized(self, eps: float = 0) -> Any:
        return self / (self.norm() + eps)


class Vector(Matrix):
    """A small vector, given as a list. `dt` is the type of its components."""

    __slots__ = ()

    @classmethod
    def ndarray(cls, n: int, dtype: Any, *options: Any, **named: Any) -> Ndarray:  # type: ignore[override]
        """An ndarray of vectors of length n. The options are those of `ti.ndarray`."""
        return ndarray(_native.shaped_type(dtype, n), *options, **named)

    @classmethod
    def tensor(cls, n: int, dtype: Any, *options: Any, **named: Any) -> Any:  # type: ignore[override]
        """A tensor of vectors of length n. The options are those of `ti.tensor`."""
        return _native.shaped_type(dtype, n).tensor(*options, **named)

    @classmethod
    def field(cls, n: int, dtype: Any, *options: Any, **named: Any) -> Any:  # type: ignore[override]
        """A field of vectors of length n. The options are those of `ti.field`."""
        return _native.shaped_type(dtype, n).field(*options, **named)


class _Equality:
    """The result of `==`, which is true if all its components are, or of `!=`, if any is."""

    __slots__ = ()
    entries: Array
    _truth: Callable[[Array], Any]

    def __bool__(self) -> bool:
        return bool(self._truth(self.entries))


class _MatrixEquality(_Equality, Matrix):
    __slots__ = ("_truth",)


class _VectorEquality(_Equality, Vector):
    __slots__ = ("_truth",)
