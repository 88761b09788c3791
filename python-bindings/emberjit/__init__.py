"""emberjit: data-parallel kernels in Python, compiled for every vector lane and cached on disk."""

import enum as _enum

from emberjit import _host, _matrix, _native, cache, math, types
from emberjit._annotations import Template, template
from emberjit._definition import data_oriented, func, kernel
from emberjit._errors import (
    ArgumentError,
    CompilationError,
    KernelAssertionError,
    KernelNameError,
    KernelSyntaxError,
    KernelTypeError,
)
from emberjit._loops import grouped, loop_config, ndrange, static_assert
from emberjit._matrix import Matrix, Vector
from emberjit._native import (
    abs,
    acos,
    asin,
    atan2,
    atomic_add,
    atomic_and,
    atomic_max,
    atomic_min,
    atomic_mul,
    atomic_or,
    atomic_sub,
    atomic_xor,
    bit_cast,
    bit_shr,
    cast,
    ceil,
    cos,
    exp,
    floor,
    log,
    max,
    min,
    pow,
    raw_div,
    raw_mod,
    round,
    rsqrt,
    select,
    sin,
    sqrt,
    static,
    tan,
    tanh,
)
from emberjit._ndarray import MatrixNdarray, Ndarray, ScalarNdarray, VectorNdarray, ndarray
from emberjit._session import Arch, cfg, init, reset, sync
from emberjit.types import (
    f16,
    f32,
    f64,
    float16,
    float32,
    float64,
    i8,
    i16,
    i32,
    i64,
    int8,
    int16,
    int32,
    int64,
    u1,
    u8,
    u16,
    u32,
    u64,
    uint1,
    uint8,
    uint16,
    uint32,
    uint64,
)

__version__: str = _native.VERSION

cpu = x64 = Arch.x64
gpu = cuda = Arch.cuda

_native.register(
    ArgumentError=ArgumentError,
    CompilationError=CompilationError,
    KernelAssertionError=KernelAssertionError,
    KernelNameError=KernelNameError,
    KernelSyntaxError=KernelSyntaxError,
    KernelTypeError=KernelTypeError,
    Enum=_enum.Enum,
    Matrix=Matrix,
    MatrixView=_matrix.over,
    construct=_matrix.construct,
    grouped=grouped,
    ndrange=ndrange,
    host_ops=_host.OPS,
    start=init,
)
