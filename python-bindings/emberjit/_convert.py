"""Changing the type of a NumPy array's numbers. NumPy's own `astype` wraps an integer that does not
fit, and makes anything of a float that does not."""

import functools
from typing import Any, TypeAlias

import numpy as np

from emberjit._errors import ArgumentError

Array: TypeAlias = np.ndarray[Any, Any]
_LISTS = list, tuple


def as_array(value: Any) -> Array:
    """As `np.asarray`, which alone would round the integers of [2**63, 1] to floats."""
    array = np.asarray(value)
    may_be_rounded = array.dtype.char == "d" and isinstance(value, _LISTS) and array.size
    if may_be_rounded and _starts_with_integer(value) and array.max() >= 2.0**63:
        exact = np.array(value, object)
        if all(isinstance(x, int | np.integer) for x in exact.flat):
            return packed(exact)
    return array


def _starts_with_integer(value: Any) -> bool:
    return _starts_with_integer(value[0]) if isinstance(value, _LISTS) else type(value) is not float


def packed(numbers: Array) -> Array:
    """An array of Python's numbers, in a type that holds them all."""
    inferred = np.array(numbers.tolist())
    if inferred.dtype.kind in "bi" or not all(
        isinstance(x, int | np.integer) for x in numbers.flat
    ):
        return inferred
    if numbers.min(initial=0) < 0 or numbers.max(initial=0) >= 2**64:
        raise OverflowError(f"the components {numbers.tolist()} do not fit integers of 64 bits")
    return numbers.astype(np.uint64)


@functools.cache
def _range_of(dtype: np.dtype[Any]) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def as_stored(values: Array, dtype: Any) -> Array:
    """Converts as `x[i] = value` does: a float is truncated, and what does not fit is refused."""
    dtype = np.dtype(dtype)
    if values.dtype.kind not in "biufO" and not np.can_cast(values.dtype, np.float64):
        raise ArgumentError(f"expected real numbers, but got an array of {values.dtype}")
    if dtype.kind in "iu" and values.size and not np.can_cast(values.dtype, dtype):
        least, most = _range_of(dtype)
        # Each extreme is NaN if any value is.
        for extreme in (values.min(), values.max()) if values.ndim else (values.item(),):
            number = extreme.item() if isinstance(extreme, np.generic) else extreme
            if not least - 1 < number < most + 1:  # which Python compares exactly
                raise ArgumentError(
                    f"the value {number} does not fit {dtype.kind}{8 * dtype.itemsize}, which "
                    f"holds {least} to {most}; use a wider type, clip the values, or convert them "
                    "first with ti.cast"
                )
    return values.astype(dtype, copy=False)


def as_cast(values: Array, dtype: Any) -> Array:
    """Converts as a cast in a kernel does: integers wrap, floats saturate, and NaN gives 0."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "iu" or values.dtype.kind in "biu":
        return values.astype(dtype)
    if values.dtype.kind == "O":  # integers of over 64 bits
        return np.array(values % 2**64, np.uint64).astype(dtype)
    limits, floats = np.iinfo(dtype), values.astype(np.float64)
    is_over = floats >= float(limits.max + 1)  # a power of two, and so exact
    within = np.where(is_over | np.isnan(floats), 0, np.maximum(floats, float(limits.min)))
    return np.where(is_over, dtype.type(limits.max), within.astype(dtype))
