"""Checks of the algorithms' arguments. Types are checked as a kernel compiles. Counts are checked
as it runs, with any options, and before anything is written."""

from typing import Any

from emberjit import _native
from emberjit._annotations import Template
from emberjit._definition import func
from emberjit._field import Field, StructField
from emberjit._matrix import shape_of
from emberjit._native import Type, cast, i32, require, select, static, u32, u64

Ref: Any = Template()


def bits_in(dtype: Type) -> int:
    """How many a number takes in memory."""
    return 8 * _numpy_type(dtype).itemsize


def kind_of(dtype: Type) -> str:
    """As in NumPy: "f" for a float, "i" or "u" for an integer, and "b" for u1."""
    return _numpy_type(dtype).kind


def _numpy_type(dtype: Type) -> Any:
    found = _native.numpy_type(dtype)
    if found is None:
        raise TypeError(f"expected a type such as ti.f32, but got {dtype!r}")
    return found


def unsigned_like(dtype: Type) -> Type:
    return {8: _native.u8, 16: _native.u16, 32: u32, 64: u64}[bits_in(dtype)]


def is_array(candidate: Any) -> bool:
    return isinstance(candidate, Field) or hasattr(candidate, "element_shape")


def length_of(name: str, array: Any) -> Any:
    """How many elements it has from the index 0 on."""
    if not is_array(array) or len(array.shape or ()) != 1:
        raise TypeError(f"`{name}` needs to be a field or an ndarray with one axis")
    if not isinstance(array, Field):
        return array.shape[0]
    while isinstance(array, StructField):
        array = next(iter(array._members.values()))
    (offset,) = array._offsets
    return 0 if offset > 0 else max(array.shape[0] + offset, 0)


def element_of(array: Any) -> Any:
    """The type of the components and the shape of an element. For a struct, that of each member."""
    if isinstance(array, StructField):
        return {name: element_of(member) for name, member in array._members.items()}
    shape = array._element.get_shape() if isinstance(array, Field) else array.element_shape
    return array.dtype, tuple(shape)


def scalar_type(name: str, array: Any, wanted: Any = None) -> Type:
    """The type of an array that must hold scalars, and perhaps those of one type."""
    length_of(name, array)
    if isinstance(array, StructField) or element_of(array)[1]:
        raise TypeError(f"`{name}` needs to hold scalars")
    dtype: Type = array.dtype
    if wanted is not None and _numpy_type(dtype) != _numpy_type(wanted):
        raise TypeError(f"`{name}` needs to hold {wanted!r}, but holds {dtype!r}")
    return dtype


def integer_type(name: str, array: Any, least_bits: int = 0) -> Type:
    dtype = scalar_type(name, array)
    if kind_of(dtype) == "f" or bits_in(dtype) < least_bits:
        width = f" of {least_bits} bits or more" if least_bits else ""
        raise TypeError(f"`{name}` needs to hold integers{width}, but holds {dtype!r}")
    return dtype


def check_alike(name: str, array: Any, other_name: str, other: Any) -> None:
    length_of(name, array)
    length_of(other_name, other)
    if element_of(array) != element_of(other):
        raise TypeError(f"`{name}` and `{other_name}` need to hold elements of one type")


def _has_no_axes(n: Any) -> bool:
    return is_array(n) and len(n.shape or ()) == 0


def _as_count(n: Any) -> Any:
    if isinstance(n, int):
        return _native.i64(n)
    if is_array(n) or shape_of(n) or kind_of(getattr(n, "dtype", _native.f64)) == "f":
        raise TypeError("`n` needs to be an integer, or an array of one with no axes")
    return n


@func
def require_length(name: Ref, array: Ref, n: Any) -> None:
    length = length_of(name, array)
    require(n <= length, f"`{name}` needs at least {n} elements, but has {length}")


@func
def checked_count(n: Ref, name: Ref, array: Ref) -> Any:
    """The number of elements to work on, as an i32. The array must have as many."""
    count = _as_count(n[None] if static(_has_no_axes(n)) else n)
    require(count >= 0, f"`n` cannot be negative, but is {count}")
    require_length(name, array, count)
    return cast(count, i32)


def _may_be_one(a: Any, b: Any) -> bool:
    """Whether only a launch can tell if two arrays are the same. A derivative would have to follow
    the test, so it has none."""
    are_fields = isinstance(a, Field) or isinstance(b, Field)
    return not (are_fields or _native.derivative_mode()) and element_of(a) == element_of(b)


def _is_one(a: Any, b: Any) -> bool:
    return a is b


def _is_zero(element: Any) -> Any:
    return (element == 0).all() if shape_of(element) else element == 0


@func
def require_apart(name: Ref, array: Ref, other_name: Ref, other: Ref, n: Any) -> None:
    """Faults if one array is given for both. A kernel cannot see the addresses of its arguments, so
    this changes the first element of `other` for a moment, and looks for the change in `array`."""
    is_apart = not _is_one(array, other)
    if static(_may_be_one(array, other)):
        if n > 0:
            kept, was_zero = other[0], _is_zero(array[0])
            other[0] = select(was_zero, 1, 0)
            is_apart = _is_zero(array[0]) == was_zero
            other[0] = kept
    require(is_apart, f"`{name}` and `{other_name}` need to be different arrays")
