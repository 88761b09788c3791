"""Numbers, with the language's promotion and wrap-around.

A `Number` is known to the last bit. A `Rough` comes from a math function, which is not correctly
rounded, so it is known only to within a bound.
"""

import math
import operator

import numpy as np

from programs.datatypes import F16, F32, F64, I32, U1, promote


class Number:
    """An immutable scalar: a Python integer or a NumPy float, and its type."""

    __slots__ = ("dtype", "value")

    def __init__(self, dtype, value):
        self.dtype = dtype
        self.value = value

    def __neg__(self):
        return _result(self.dtype, -self.value)

    def __invert__(self):
        return _result(self.dtype, ~self.value)

    def __abs__(self):
        return _result(self.dtype, abs(self.value))

    def __bool__(self):
        return bool(self.value)

    def __index__(self):
        return self.value

    def __pow__(self, exponent):
        exponent = as_number(exponent)
        if exponent.dtype.is_float:
            return approximate(math.pow)(self, exponent)
        assert self.dtype.is_float or exponent.value >= 0, "the generator made a negative power"
        one = power = cast(1, self.dtype)
        square, bits_left = self, abs(exponent.value)
        while bits_left:
            if bits_left & 1:
                power = power * square
            square, bits_left = square * square, bits_left >> 1
        return power if exponent.value >= 0 else one / power


def _result(dtype, value):
    return Number(dtype, value if dtype.is_float else dtype.wrap(value))


def as_number(value):
    """Gives a literal its default type, and leaves any other value as it is."""
    kind = type(value)
    if kind is int:
        return Number(I32, value)
    if kind is float:
        return Number(F32, np.float32(value))
    return Number(U1, int(value)) if kind is bool else value


def cast(number, dtype):
    if type(number) in (Number, Rough):
        if number.dtype is dtype:
            return number
        assert type(number) is Number, "the generator cast the result of a math function"
        # Through its own NumPy type, so that a 64-bit integer is rounded only once.
        value = number.dtype.numpy(number.value) if dtype.is_float else number.value
    else:
        value = number
    if dtype.is_float:
        return Number(dtype, dtype.numpy(value))
    if dtype is U1:
        return Number(U1, int(value != 0))
    if type(value) is int:
        return Number(dtype, dtype.wrap(value))
    saturated = min(max(float(value), dtype.least), dtype.least + dtype.mask)
    return Number(dtype, int(saturated) if value == value else 0)


def bit_cast(number, dtype):
    value = number.dtype.numpy(number.value).view(dtype.numpy)
    return Number(dtype, value if dtype.is_float else int(value))


def _promoting(function, compares=False):
    """Makes a function of two Numbers from one of two values of the same type."""

    def apply(left, right):
        if type(left) is not Number or type(right) is not Number:
            left, right = as_number(left), as_number(right)
            if type(right) is not Number:
                return NotImplemented
        dtype = left.dtype
        if right.dtype is not dtype:
            dtype = promote(dtype, right.dtype)
            left, right = cast(left, dtype), cast(right, dtype)
        value = function(left.value, right.value)
        return Number(U1, int(value)) if compares else _result(dtype, value)

    return apply


def _shifting(function):
    def apply(left, count):
        if type(count) not in (Number, int):
            return NotImplemented
        return _result(left.dtype, function(left, int(count) % left.dtype.bits))

    return apply


def _in_place(function):
    def apply(left, right):
        return NotImplemented if type(right) is Rough else function(left, cast(right, left.dtype))

    return apply


def _reflected(function):
    return lambda right, left: function(left, right)


def _truncated_quotient(left, right):
    if type(left) is not int:
        return left / right
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _truncated_remainder(left, right):
    if type(left) is not int:
        return np.fmod(left, right)
    return left - right * _truncated_quotient(left, right)


def _extreme(choose):
    """A NaN is ignored, and -0.0 is less than 0.0."""

    def apply(left, right):
        if left != left or right != right:
            return right if left != left else left
        return choose(left, right, key=lambda value: (value, math.copysign(1, value)))

    return _promoting(apply)


minimum, maximum = _extreme(min), _extreme(max)
raw_div, raw_mod = _promoting(_truncated_quotient), _promoting(_truncated_remainder)
bit_shr = _shifting(lambda left, count: (left.value & left.dtype.mask) >> count)

ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "truediv": operator.truediv,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")

for _name, _function in ARITHMETIC.items():
    _method = _promoting(_function)
    setattr(Number, f"__{_name}__", _method)
    setattr(Number, f"__r{_name}__", _reflected(_method))
    setattr(Number, f"__i{_name}__", _in_place(_method))
for _name in COMPARISONS:
    setattr(Number, f"__{_name}__", _promoting(getattr(operator, _name), compares=True))
Number.__lshift__ = _shifting(lambda left, count: left.value << count)
Number.__rshift__ = _shifting(lambda left, count: left.value >> count)


def exactly(function):
    """Makes a function of a Number from a correctly rounded one of a NumPy float."""
    return lambda number: Number(number.dtype, function(number.value))


def round_away_from_zero(value):
    whole = np.trunc(value)
    return whole + np.sign(value) if abs(value - whole) >= 0.5 else whole


def popcnt(number):
    return Number(I32, (number.value & number.dtype.mask).bit_count())


def clz(number):
    dtype = number.dtype
    return Number(I32, dtype.bits - (number.value & dtype.mask).bit_length())


def ffs(number):
    return Number(I32, (number.value & -number.value).bit_length())


class Rough:
    """A float that is within `roundings` units in the last place of `size` from `value`.

    `size` is what the value would be if no terms cancelled, so the bound of a sum holds however
    the sum is grouped, and whether or not a multiply and an add are fused. A Rough can be added,
    multiplied and stored. It cannot be compared, cast or used as an index, so a program whose
    control flow or checksum depended on one would fail in the model.
    """

    __slots__ = ("dtype", "roundings", "size", "value")

    # This allows for the 3.5 ulp of fast_math, for CUDA's library and for Python's own error.
    FUNCTION_ROUNDINGS = 8

    def __init__(self, dtype, value, size, roundings):
        self.dtype, self.value, self.size, self.roundings = dtype, value, size, roundings

    def _like(self, other):
        if type(other) is Number:
            other = Rough(other.dtype, float(other.value), abs(float(other.value)), 0)
        assert other.dtype is self.dtype, "the generator mixed types around a math function"
        return other

    def __add__(self, other):
        if type(other) not in (Number, Rough):
            return NotImplemented
        other = self._like(other)
        roundings = max(self.roundings, other.roundings) + 1
        return Rough(self.dtype, self.value + other.value, self.size + other.size, roundings)

    def __mul__(self, other):
        if type(other) not in (Number, Rough):
            return NotImplemented
        other = self._like(other)
        roundings = self.roundings + other.roundings + 1
        return Rough(self.dtype, self.value * other.value, self.size * other.size, roundings)

    def __neg__(self):
        return Rough(self.dtype, -self.value, self.size, self.roundings)

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    __radd__, __rmul__ = __add__, __mul__
    __bool__ = __eq__ = __ne__ = None

    @property
    def tolerance(self):
        # The second term is for results that underflow.
        underflow = {F16: 1e-6, F32: 1e-30, F64: 1e-300}[self.dtype]
        return self.roundings * (float(np.finfo(self.dtype.numpy).eps) * self.size + underflow)


def approximate(function):
    """Makes a function of Numbers, with a Rough result, from one of Python floats."""

    def apply(*operands):
        value = function(*(float(operand.value) for operand in operands))
        return Rough(operands[0].dtype, value, abs(value), Rough.FUNCTION_ROUNDINGS)

    return apply


rsqrt = approximate(lambda value: 1 / math.sqrt(value))
