"""Types: of numbers, vectors and matrices, and of the arrays that kernels take."""

from typing import Any

from emberjit import _native
from emberjit._annotations import NDArray, Template, ndarray, template
from emberjit._native import Type, f16, f32, f64, i8, i16, i32, i64, u1, u8, u16, u32, u64

__all__ = [
    "f16", "f32", "f64", "i8", "i16", "i32", "i64", "u1", "u8", "u16", "u32", "u64",
    "float16", "float32", "float64", "int8", "int16", "int32", "int64",
    "uint1", "uint8", "uint16", "uint32", "uint64",
    "NDArray", "Template", "Type", "matrix", "ndarray", "template", "vector",
]  # fmt: skip

float16, float32, float64 = f16, f32, f64
int8, int16, int32, int64 = i8, i16, i32, i64
uint1, uint8, uint16, uint32, uint64 = u1, u8, u16, u32, u64


def vector(n: int, dtype: Any = None) -> Type:
    """The type of a vector of `n` components. With no dtype, it takes any."""
    return _native.shaped_type(dtype, n)


def matrix(n: int, m: int, dtype: Any = None) -> Type:
    """The type of a matrix of `n` rows and `m` columns. With no dtype, it takes any."""
    return _native.shaped_type(dtype, n, m)
