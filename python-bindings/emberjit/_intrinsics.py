"""Functions of the language that are written in terms of others."""

from typing import Any

from emberjit import _native
from emberjit._matrix import has_components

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
    if _native.derivative_mode():  # a zero, with the derivative that bit_cast drops
        fixed = _native.bit_cast(_native.bit_cast(x, whole), real)
        mantissa = mantissa + (x - fixed) / _native.select(is_special, 1, fixed) * mantissa
    return _native.select(is_special, x, mantissa), _native.select(is_special, 0, power)


def assume_in_range(value: Any, base: Any, low: int, high: int) -> Any:
    """Gives `value`. The promise that it lies in [base + low, base + high) is not needed."""
    return value


def block_local(*fields: Any) -> None:
    """A hint to keep fields in shared memory. It changes nothing: the GPU's caches serve."""


def cache_read_only(*fields: Any) -> None:
    """A hint that is not needed: arrays that a kernel only reads are always loaded that way."""


def get_addr(field: Any, indices: Any) -> Any:
    """The address of an element of a field, as a u64. It is not checked."""
    if field._storage is None:
        raise field._unplaced()
    start, strides = field._storage._export()
    index = list(indices) if len(field.shape) != 1 or has_components(indices) else [indices]
    if len(index) != len(field.shape):
        raise TypeError(f"{field!r} needs an index per axis, but got {len(index)}")
    address = _native.i64(start)
    for position, offset, stride in zip(index, field._offsets, strides):
        address += _native.cast(position - offset, _native.i64) * _native.i64(stride)
    return _native.cast(address, _native.u64)
