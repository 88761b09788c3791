"""Types: of numbers, vectors and matrices, and of the arrays that kernels take."""

from typing import TYPE_CHECKING, Any

from emberjit import _lazy, _native
from emberjit._annotations import NDArray, OpenShape, Template, ndarray, ref, template
from emberjit._native import Type, f16, f32, f64, i8, i16, i32, i64, u1, u8, u16, u32, u64

__all__ = [
    "NDArray", "Template", "Type", "f16", "f32", "f64", "float16", "float32", "float64", "i8",
    "i16", "i32", "i64", "int8", "int16", "int32", "int64", "is_integral", "is_real", "is_signed",
    "is_tensor", "matrix", "ndarray", "ref", "struct", "template", "u1", "u8", "u16", "u32", "u64",
    "uint1", "uint8", "uint16", "uint32", "uint64", "vector",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__ = _lazy.exports(globals(), {})  # for the names of missing features

float16, float32, float64 = f16, f32, f64
int8, int16, int32, int64 = i8, i16, i32, i64
uint1, uint8, uint16, uint32, uint64 = u1, u8, u16, u32, u64


def vector(n: int | None = None, dtype: Any = None) -> Any:
    """The type of a vector of `n` components. With no dtype, it takes any.

    With no `n`, it can only annotate the elements of an array, and takes any length.
    """
    return OpenShape(1, dtype) if n is None else _native.shaped_type(dtype, n)


def matrix(n: int | None = None, m: int | None = None, dtype: Any = None) -> Any:
    """The type of a matrix of `n` rows and `m` columns. Omissions are as for `vector`."""
    if n is None and m is None:
        return OpenShape(2, dtype)
    if n is None or m is None:
        raise TypeError("a matrix type needs both n and m, or neither")
    return _native.shaped_type(dtype, n, m)


def struct(**members: Any) -> Any:
    """The type of a struct with these members, each given as `name=type`."""
    from emberjit._struct import StructType

    return StructType(members)


def is_integral(dtype: Type) -> bool:
    return dtype in (u1, u8, u16, u32, u64) or is_signed(dtype)


def is_signed(dtype: Type) -> bool:
    """Whether `dtype` is a signed integer type."""
    return dtype in (i8, i16, i32, i64)


def is_real(dtype: Type) -> bool:
    return dtype in (f16, f32, f64)


def is_tensor(dtype: Type) -> bool:
    """Whether `dtype` is a vector or matrix type."""
    return dtype.ndim > 0
