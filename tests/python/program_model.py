"""The kernel language in plain Python: enough of `ti` to interpret a generated program.

The program's own text runs under CPython, so control flow is Python's. Only numbers and arrays are
modelled, with the language's promotion and wrap-around. Nothing here uses emberjit.
"""

import dataclasses
import itertools
import operator
from types import SimpleNamespace

import numpy as np


class DType:
    def __init__(self, name):
        self.name = name
        self.bits = int(name[1:])
        self.is_float = name[0] == "f"
        self.least = -(2 ** (self.bits - 1)) if name[0] == "i" else 0
        self.mask = 2**self.bits - 1
        self.numpy = np.dtype(f"{name[0]}{self.bits // 8}" if self.bits > 1 else bool).type
        # Floats beat integers, then the wider type wins, then the unsigned one.
        self.rank = (self.is_float, self.bits, name[0] == "u")

    def __repr__(self):
        return f"ti.{self.name}"

    def __call__(self, value):
        """Converts a Number, or types a literal."""
        if isinstance(value, Number):
            if value.dtype is self:
                return value
            # Through its own NumPy type, so that a 64-bit integer is rounded only once.
            value = value.dtype.numpy(value.value) if self.is_float else value.value
        if self.is_float:
            return Number(self, self.numpy(value))
        return Number(self, ((int(value) - self.least) & self.mask) + self.least)


INTEGERS = I8, I16, I32, I64, U8, U16, U32, U64 = [
    DType(f"{kind}{bits}") for kind in "iu" for bits in (8, 16, 32, 64)
]
FLOATS = F32, F64 = [DType("f32"), DType("f64")]
U1 = DType("u1")
BY_NUMPY_TYPE = {dtype.numpy: dtype for dtype in INTEGERS + FLOATS}


def promote(left, right):
    return left if left.rank >= right.rank else right


def as_number(value):
    if isinstance(value, Number):
        return value
    return {bool: U1, int: I32, float: F32}[type(value)](value)


def promoted(function, result=None):
    def method(left, right):
        left, right = as_number(left), as_number(right)
        dtype = promote(left.dtype, right.dtype)
        return (result or dtype)(function(dtype(left).value, dtype(right).value))

    return method


def shift(function):
    return lambda left, count: left.dtype(function(left.value, int(count) % left.dtype.bits))


def update(function):
    return lambda left, right: function(left, left.dtype(right))


class Number:
    """An immutable scalar: a Python integer or a NumPy float, and its type."""

    __slots__ = ("dtype", "home", "value")

    def __init__(self, dtype, value, home=None):
        self.dtype = dtype
        self.value = value
        self.home = home  # The array and index it was loaded from, for atomics.

    __add__ = promoted(operator.add)
    __sub__ = promoted(operator.sub)
    __mul__ = promoted(operator.mul)
    __truediv__ = promoted(operator.truediv)
    __floordiv__ = promoted(operator.floordiv)
    __mod__ = promoted(operator.mod)
    __and__ = promoted(operator.and_)
    __or__ = promoted(operator.or_)
    __xor__ = promoted(operator.xor)
    __lshift__ = shift(operator.lshift)
    __rshift__ = shift(operator.rshift)
    __eq__ = promoted(operator.eq, U1)
    __ne__ = promoted(operator.ne, U1)
    __lt__ = promoted(operator.lt, U1)
    __le__ = promoted(operator.le, U1)
    __gt__ = promoted(operator.gt, U1)
    __ge__ = promoted(operator.ge, U1)
    __iadd__ = update(operator.add)
    __isub__ = update(operator.sub)
    __ixor__ = update(operator.xor)

    def __neg__(self):
        return self.dtype(-self.value)

    def __invert__(self):
        return self.dtype(~self.value)

    def __abs__(self):
        return self.dtype(abs(self.value))

    def __bool__(self):
        return bool(self.value)

    def __index__(self):
        return self.value


class Array:
    """An ndarray or a local vector. Too few indices give a view, which serves as an element."""

    def __init__(self, data):
        self.data = data
        self.dtype = BY_NUMPY_TYPE[data.dtype.type]

    def _checked(self, key):
        key = tuple(map(int, key)) if isinstance(key, tuple) else (int(key),)
        assert min(key) >= 0, "the generator made a negative index"
        return key

    def __getitem__(self, key):
        item = self.data[self._checked(key)]
        if item.ndim:
            return Array(item)
        return Number(self.dtype, item if self.dtype.is_float else int(item), (self, key))

    def __setitem__(self, key, value):
        self.data[self._checked(key)] = self.dtype(value).value

    def __iter__(self):
        return counters(len(self.data)) if self.data.ndim == 1 else ndrange(*self.data.shape)


def counters(*bounds):
    return map(I32, range(*bounds))


def ndrange(*extents):
    return itertools.product(*map(counters, extents))


def vector(items):
    return Array(np.array([item.value for item in items], items[0].dtype.numpy))


def atomic(function):
    def apply(place, operand):
        array, key = place.home
        array[key] = function(place.value, place.dtype(operand).value)

    return apply


def bit_cast(number, dtype):
    return dtype(number.dtype.numpy(number.value).view(dtype.numpy))


def interpret(source):
    """The globals of a generated program, run as plain Python."""
    ti = SimpleNamespace(
        **{dtype.name: dtype for dtype in INTEGERS + FLOATS},
        kernel=lambda function: function,
        func=lambda function: function,
        loop_config=lambda serialize: None,
        types=SimpleNamespace(ndarray=lambda dtype, ndim: Array, vector=lambda size, dtype: Array),
        ndrange=ndrange,
        Vector=vector,
        cast=lambda value, dtype: dtype(as_number(value)),
        bit_cast=bit_cast,
        select=lambda condition, chosen, other: chosen if condition else other,
        min=promoted(min),
        max=promoted(max),
        sqrt=lambda x: x.dtype(np.sqrt(x.value)),
        floor=lambda x: x.dtype(np.floor(x.value)),
        ceil=lambda x: x.dtype(np.ceil(x.value)),
        atomic_min=atomic(min),
        atomic_max=atomic(max),
    )
    names = {"ti": ti, "dataclasses": dataclasses, "range": counters}
    exec(source, names)
    return SimpleNamespace(**names)
