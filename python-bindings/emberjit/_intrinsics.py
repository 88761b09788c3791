"""Functions of the language that are written in terms of others."""

from typing import Any

from emberjit import _native

# For each float type: the integer of its size, and the bits of its fraction and of its exponent.
_FORMATS = {
    _native.f16: (_native.i16, 10, 5),
    _native.f32: (_native.i32, 23, 8),
    _native.f64: (_native.i64, 52, 11),
}


def frexp(x: Any) -> tuple[Any, Any]:
    """`(m, e)` such that x = m * 2**e and 0.5 <= |m| < 1; for 0, infinity and NaN, `(x, 0)`."""
    x = x if isinstance(x, _native.KernelValue) else _native.cast(x, float)
    real = x.dtype
    if real not in _FORMATS:
        raise TypeError(f"frexp needs a float, but got {real}")
    whole, fraction_bits, exponent_bits = _FORMATS[real]
    most, half = 2**exponent_bits - 1, 2 ** (exponent_bits - 1) - 2
    is_subnormal = abs(x) < real(2.0**-half)
    bits = _native.bit_cast(_native.select(is_subnormal, x * real(2.0**fraction_bits), x), whole)
    exponent = bits >> fraction_bits & whole(most)
    mantissa = _native.bit_cast(bits ^ (exponent ^ whole(half)) << fraction_bits, real)
    power = _native.cast(exponent, _native.i32) - half - is_subnormal * fraction_bits
    is_special = (x == 0) | (exponent == most)
    return _native.select(is_special, x, mantissa), _native.select(is_special, 0, power)


def assume_in_range(value: Any, base: Any, low: int, high: int) -> Any:
    """Gives `value`. The promise that it lies in [base + low, base + high) is not needed."""
    return value
