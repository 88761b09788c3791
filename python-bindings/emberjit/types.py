"""Types: of numbers, vectors and matrices, and of the arrays that kernels take."""

from typing import TYPE_CHECKING, Any, TypeAlias

from emberjit import _lazy, _native
from emberjit._annotations import OpenShape, Template, ndarray, ref, subscripts, template
from emberjit._native import Type

__all__ = [
    "Matrix", "NDArray", "SupportsArray", "SupportsCudaArray", "SupportsDLPack", "Template",
    "TensorLike", "Type", "Vector", "f16", "f32", "f64", "float16", "float32", "float64", "i8",
    "i16", "i32", "i64", "int8", "int16", "int32", "int64", "is_integral", "is_real", "is_signed",
    "is_tensor", "matrix", "ndarray", "ref", "struct", "template", "u1", "u8", "u16", "u32", "u64",
    "uint1", "uint8", "uint16", "uint32", "uint64", "vector",
]  # fmt: skip

# A checker takes only classes as annotations, so it is shown the classes of the values.
if TYPE_CHECKING:
    from emberjit._protocols import (
        ArrayParameter,
        SupportsArray,
        SupportsCudaArray,
        SupportsDLPack,
        TensorLike,
    )

    NDArray = ArrayParameter
    Vector = _native._Shaped
    Matrix = _native._Shaped
    f16: TypeAlias = float
    f32: TypeAlias = float
    f64: TypeAlias = float
    i8: TypeAlias = int
    i16: TypeAlias = int
    i32: TypeAlias = int
    i64: TypeAlias = int
    u1: TypeAlias = int
    u8: TypeAlias = int
    u16: TypeAlias = int
    u32: TypeAlias = int
    u64: TypeAlias = int
else:
    from emberjit._annotations import NDArray
    from emberjit._native import f16, f32, f64, i8, i16, i32, i64, u1, u8, u16, u32, u64

    class Matrix:
        """`Matrix[ti.f32, Literal[2], Literal[3]]` is `matrix(2, 3, ti.f32)`, for type checkers."""

        def __class_getitem__(cls, arguments: Any) -> Any:
            dtype, *extents = subscripts(arguments)
            return matrix(*extents, dtype=dtype)

    class Vector:
        """`Vector[ti.f32, Literal[3]]` is `vector(3, ti.f32)`, for type checkers."""

        def __class_getitem__(cls, arguments: Any) -> Any:
            dtype, *extents = subscripts(arguments)
            return vector(*extents, dtype=dtype)

    __getattr__ = _lazy.exports(
        globals(), {"_protocols": "SupportsArray SupportsCudaArray SupportsDLPack TensorLike"}
    )

float16: TypeAlias = f16
float32: TypeAlias = f32
float64: TypeAlias = f64
int8: TypeAlias = i8
int16: TypeAlias = i16
int32: TypeAlias = i32
int64: TypeAlias = i64
uint1: TypeAlias = u1
uint8: TypeAlias = u8
uint16: TypeAlias = u16
uint32: TypeAlias = u32
uint64: TypeAlias = u64


def vector(n: int | None = None, dtype: Any = None, *, unpacked: bool = False) -> Any:
    """The type of a vector of `n` components. With no dtype, it takes any.

    With no `n`, it can only annotate the elements of an array, and takes any length. `unpacked`
    changes nothing: a vector whose indices are all constants is always kept as separate scalars.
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


def is_integral(dtype: Type | type) -> bool:
    return dtype in (u1, u8, u16, u32, u64) or is_signed(dtype)


def is_signed(dtype: Type | type) -> bool:
    """Whether `dtype` is a signed integer type."""
    return dtype in (i8, i16, i32, i64)


def is_real(dtype: Type | type) -> bool:
    return dtype in (f16, f32, f64)


def is_tensor(dtype: Type | type) -> bool:
    """Whether `dtype` is a vector or matrix type."""
    return isinstance(dtype, Type) and dtype.ndim > 0
