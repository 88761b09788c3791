"""Changing the type of a NumPy array's numbers. NumPy's own `astype` wraps an integer that does not
fit, and makes anything of a float that does not."""

from typing import Any, TypeAlias

import numpy as np

from emberjit._errors import ArgumentError

Array: TypeAlias = np.ndarray[Any, Any]


def as_array(value: Any) -> Array:
    """As `np.asarray`, which alone would round the integers of [2**63, 1] to floats."""
    array = np.asarray(value)
    if array.dtype == float and isinstance(value, list | tuple) and (array >= 2.0**63).any():
        exact = np.array(value, object)
        if all(isinstance(x, int | np.integer) for x in exact.flat):
            return packed(exact)
    return array


def packed(numbers: Array) -> Array:
    """An array of Python's numbers, in a type that holds them all."""
    if not all(isinstance(x, int | np.integer) for x in numbers.flat):
        return np.array(numbers.tolist())
    least, most = int(numbers.min(initial=0)), int(numbers.max(initial=0))
    if most >= (2**63 if least < 0 else 2**64) or least < -(2**63):
        raise OverflowError(f"the components {numbers.tolist()} do not fit integers of 64 bits")
    return numbers.astype(np.int64 if most < 2**63 else np.uint64)


def as_stored(values: Array, dtype: Any) -> Array:
    """Converts as `x[i] = value` does: a float is truncated, and what does not fit is refused."""
    dtype = np.dtype(dtype)
    if values.dtype.kind not in "biufO" and not np.can_cast(values.dtype, np.float64):
        raise ArgumentError(f"expected real numbers, but got an array of {values.dtype}")
    if dtype.kind in "iu" and values.size and not np.can_cast(values.dtype, dtype):
        limits = np.iinfo(dtype)
        for extreme in values.min(), values.max():  # each is NaN if any value is
            number = extreme.item() if isinstance(extreme, np.generic) else extreme
            if not limits.min - 1 < number < limits.max + 1:  # which Python compares exactly
                raise ArgumentError(
                    f"the value {number} does not fit {dtype.kind}{limits.bits}, which holds "
                    f"{limits.min} to {limits.max}; use a wider type, clip the values, or convert "
                    "them first with ti.cast"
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
