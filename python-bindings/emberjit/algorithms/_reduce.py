"""Reductions. The compiler already spreads them over threads and lanes, so they use no scratch."""

import math
from typing import Any

from emberjit import _native
from emberjit._definition import func
from emberjit._native import Type
from emberjit.algorithms._arguments import (
    Ref,
    bits_in,
    check_scalars,
    checked_count,
    kind_of,
    require_length,
)
from emberjit.algorithms._scratch import levels_of

_ATOMICS = {"add": _native.atomic_add, "min": _native.atomic_min, "max": _native.atomic_max}


def identity_of(op: str, dtype: Type) -> Any:
    """The value that "add", "min" or "max" gives for no elements."""
    kind, bits = kind_of(dtype), bits_in(dtype)
    if kind == "f":
        return dtype({"add": 0.0, "min": math.inf, "max": -math.inf}[op])
    least = -(2 ** (bits - 1)) if kind == "i" else 0
    most = 1 if kind == "b" else least + 2**bits - 1
    return dtype({"add": 0, "min": most, "max": least}[op])


@func
def _reduce(op: Ref, arr: Ref, out: Ref, n: Ref, dtype: Ref, log256_max_n: Ref) -> None:
    levels_of(log256_max_n)
    check_scalars("arr", arr, dtype)
    check_scalars("out", out, dtype)
    count = checked_count(n, "arr", arr)
    require_length("out", out, 1)
    total = identity_of(op, arr.dtype)
    for i in range(count):
        _ATOMICS[op](total, arr[i])
    out[0] = total


@func(requires_top_level=True)
def reduce_add(arr: Ref, out: Ref, scratch: Ref, n: Ref, dtype: Ref, log256_max_n: Ref) -> None:
    """Stores the sum of the first n elements in `out[0]`."""
    _reduce("add", arr, out, n, dtype, log256_max_n)


@func(requires_top_level=True)
def reduce_min(arr: Ref, out: Ref, scratch: Ref, n: Ref, dtype: Ref, log256_max_n: Ref) -> None:
    """Stores the least of the first n elements in `out[0]`. A NaN is ignored."""
    _reduce("min", arr, out, n, dtype, log256_max_n)


@func(requires_top_level=True)
def reduce_max(arr: Ref, out: Ref, scratch: Ref, n: Ref, dtype: Ref, log256_max_n: Ref) -> None:
    """Stores the greatest of the first n elements in `out[0]`. A NaN is ignored."""
    _reduce("max", arr, out, n, dtype, log256_max_n)
