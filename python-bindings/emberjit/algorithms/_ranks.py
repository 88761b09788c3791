"""Ranks: unsigned integers that have the order of keys, and so can be sorted byte by byte."""

import math
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._native import bit_cast, cast, select
from emberjit.algorithms._arguments import bits_in, kind_of, unsigned_like


def rank_of(key: Any) -> Any:
    """The two zeros have one rank, and so do all NaNs, which come last."""
    kind, bits, unsigned = kind_of(key.dtype), bits_in(key.dtype), unsigned_like(key.dtype)
    middle = unsigned(2 ** (bits - 1))
    if kind != "f":
        return cast(key, unsigned) ^ middle if kind == "i" else cast(key, unsigned)
    size = bit_cast(abs(key), unsigned)
    ordered = select(key < 0, middle - size, middle + size)
    return select(size > bit_cast(key.dtype(math.inf), unsigned), unsigned(2**bits - 1), ordered)


# A float's rank is costly to find in each pass. Where ties cannot show, the float is replaced by a
# code for the whole sort: one whose bits are a rank, and from which the float can be had again.


def _sign_and_nans(number: Any) -> tuple[Any, Any]:
    """The sign bit of a float's type, and how many NaNs have that bit set."""
    unsigned, info = unsigned_like(number.dtype), np.finfo(_native.numpy_type(number.dtype))
    return unsigned(2 ** (info.bits - 1)), unsigned(2**info.nmant - 1)


def encoded(key: Any) -> Any:
    """Negative NaNs would come first, but the subtraction wraps them round to the end."""
    sign, nans = _sign_and_nans(key)
    bits = bit_cast(key, sign.dtype)
    return bit_cast(_native.sub(select(bits >= sign, ~bits, bits | sign), nans), key.dtype)


def decoded(code: Any) -> Any:
    sign, nans = _sign_and_nans(code)
    bits = _native.add(bit_cast(code, sign.dtype), nans)
    return bit_cast(select(bits >= sign, bits ^ sign, ~bits), code.dtype)
