"""Checks of the algorithms' arguments. Types are checked as a kernel compiles. Counts are checked
as it runs, with any options, and before anything is written."""

from typing import Any

import numpy as np

from emberjit import _native
from emberjit._annotations import Template
from emberjit._definition import func
from emberjit._field import DenseField, Field, StructField
from emberjit._matrix import shape_of
from emberjit._native import Type, cast, i32, require, static, u32, u64

Ref: Any = Template()


def bits_in(dtype: Type) -> int:
    """How many a number takes in memory."""
    return 8 * _numpy_type(dtype).itemsize


def kind_of(dtype: Type) -> str:
    """As in NumPy: "f" for a float, "i" or "u" for an integer, and "b" for u1."""
    return _numpy_type(dtype).kind


def _numpy_type(dtype: Type) -> np.dtype[Any]:
    found = _native.numpy_type(dtype)
    if found is None:
        raise TypeError(f"expected a type such as ti.f32, but got {dtype!r}")
    return found


def unsigned_like(dtype: Type) -> Type:
    return {8: _native.u8, 16: _native.u16, 32: u32, 64: u64}[bits_in(dtype)]


def _refuse(message: str) -> None:
    raise TypeError(message)


def _check_type(name: str, dtype: Type, wanted: Any) -> None:
    if wanted is not None and _numpy_type(dtype) != _numpy_type(wanted):
        _refuse(f"`{name}` needs to hold {wanted!r}, but holds {dtype!r}")


def _check_integer_type(name: str, dtype: Type, least_bits: int) -> None:
    if kind_of(dtype) == "f" or bits_in(dtype) < least_bits:
        width = f" of {least_bits} bits or more" if least_bits else ""
        _refuse(f"`{name}` needs to hold integers{width}, but holds {dtype!r}")


# Arrays are looked at only by funcs. The cache follows what a func reads from a field, but a kernel
# that gives a field to plain Python has to be lowered again in each process.


@func
def _check_line(name: Ref, array: Ref) -> None:
    is_array = static(isinstance(array, Field) or hasattr(array, "element_shape"))
    if static(not is_array or len(array.shape or ()) != 1):
        _refuse(f"`{name}` needs to be a field or an ndarray with one axis")


@func
def check_scalars(name: Ref, array: Ref, wanted: Ref = None) -> None:
    """The array must have one axis, and hold scalars of the wanted type, if there is one."""
    _check_line(name, array)
    if static(isinstance(array, StructField) or hasattr(array, "n")):
        _refuse(f"`{name}` needs to hold scalars")
    _check_type(name, array.dtype, wanted)


@func
def check_integers(name: Ref, array: Ref, least_bits: Ref = 0) -> None:
    check_scalars(name, array)
    _check_integer_type(name, array.dtype, least_bits)


@func
def check_alike(name: Ref, array: Ref, other_name: Ref, other: Ref) -> None:
    _check_line(name, array)
    _check_line(other_name, other)
    for attribute in static(("keys", "dtype", "n", "m")):
        if static(getattr(array, attribute, None) != getattr(other, attribute, None)):
            _refuse(f"`{name}` and `{other_name}` need to hold elements of one type")
    for key in static(array.keys if isinstance(array, StructField) else ()):
        check_alike(name, array._members[key], other_name, other._members[key])


@func
def require_length(name: Ref, array: Ref, n: Any) -> None:
    """The array must have the indices from 0 up to n. A field's may begin elsewhere."""
    if static(isinstance(array, StructField)):
        for member in static(array._leaves):
            require_length(name, member, n)
    else:
        first = static(array._offsets[0] if isinstance(array, DenseField) else 0)
        length = 0 if static(first > 0) else max(array.shape[0] + first, 0)
        require(n <= length, f"`{name}` needs at least {n} elements, but has {length}")


def _as_count(n: Any) -> Any:
    if isinstance(n, int):
        return _native.i64(n)
    is_number = isinstance(n, _native.KernelValue) and not hasattr(n, "shape") and not shape_of(n)
    if not is_number or kind_of(n.dtype) == "f":
        _refuse("`n` needs to be an integer, or an array of one with no axes")
    return n


@func
def checked_count(n: Ref, name: Ref, array: Ref) -> Any:
    """The number of elements to work on, as an i32. The array must have as many."""
    count = _as_count(n[None] if static(hasattr(n, "shape") and len(n.shape) == 0) else n)
    require(count >= 0, f"`n` cannot be negative, but is {count}")
    require_length(name, array, count)
    return cast(count, i32)


@func
def _memory_of(array: Ref) -> Any:
    return array._storage if static(isinstance(array, Field)) else array


@func
def require_apart(
    name: Ref, array: Ref, other_name: Ref, other: Ref, may_be_same: Ref = False
) -> None:
    """Faults if an array shares memory with one that is written."""
    if static(isinstance(array, StructField)):
        for member in static(array._leaves):
            require_apart(name, member, other_name, other, may_be_same)
    elif static(isinstance(other, StructField)):
        for member in static(other._leaves):
            require_apart(name, array, other_name, member, may_be_same)
    else:
        needs = static("be the same array or not overlap" if may_be_same else "not overlap")
        is_fit = static(_native.overlap(_memory_of(array), _memory_of(other)) <= may_be_same)
        require(is_fit, f"`{name}` and `{other_name}` must {needs}")
