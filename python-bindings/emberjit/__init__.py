"""emberjit: data-parallel kernels in Python, compiled for every vector lane and cached on disk."""

import enum as _enum
import typing as _typing

from emberjit import _element, _host, _identity, _lazy, _matrix, _native, _ndarray, cache, types
from emberjit._annotations import RuntimeTyped, Template, ref, template
from emberjit._definition import data_oriented, func, kernel, pure, pyfunc, real_func
from emberjit._errors import (
    ArgumentError,
    CallError,
    CompilationError,
    GsTaichiAssertionError,
    GsTaichiCompilationError,
    GsTaichiIndexError,
    GsTaichiNameError,
    GsTaichiRuntimeError,
    GsTaichiRuntimeTypeError,
    GsTaichiSyntaxError,
    GsTaichiTypeError,
    KernelAssertionError,
    KernelIndexError,
    KernelNameError,
    KernelSyntaxError,
    KernelTypeError,
    QuadrantsAssertionError,
    QuadrantsCompilationError,
    QuadrantsIndexError,
    QuadrantsNameError,
    QuadrantsRuntimeError,
    QuadrantsRuntimeTypeError,
    QuadrantsSyntaxError,
    QuadrantsTypeError,
    TaichiAssertionError,
    TaichiCompilationError,
    TaichiIndexError,
    TaichiNameError,
    TaichiRuntimeError,
    TaichiRuntimeTypeError,
    TaichiSyntaxError,
    TaichiTypeError,
)
from emberjit._loops import grouped, loop_config, ndrange, static_assert, static_print
from emberjit._matrix import Matrix, Vector
from emberjit._native import (
    abs,
    acos,
    asin,
    atan2,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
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
    eq,
    exp,
    floor,
    global_thread_idx,
    log,
    max,
    min,
    ne,
    one,
    pow,
    random,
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
    zero,
)
from emberjit._native import sum as sum  # not in __all__, where it would hide Python's
from emberjit._ndarray import MatrixNdarray, Ndarray, ScalarNdarray, VectorNdarray, ndarray
from emberjit._session import Arch, Extension, cfg, init, is_extension_enabled, reset, sync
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

if _typing.TYPE_CHECKING:
    from emberjit import ad, algorithms, graph, linalg, math, pipeline, profiler, simt, tools
    from emberjit._decompose import eig, make_spd, polar_decompose, solve, svd, sym_eig
    from emberjit._dispatch import perf_dispatch
    from emberjit._field import Field, Layout, MatrixField, ScalarField, StructField, field
    from emberjit._graph import (
        GraphStatus,
        checkpoint,
        graph_do_while,
        graph_parallel,
        graph_parallel_context,
        stream_parallel,
    )
    from emberjit._intrinsics import assume_in_range, block_local, cache_read_only, frexp, get_addr
    from emberjit._logging import (
        CRITICAL,
        DEBUG,
        ERROR,
        INFO,
        TRACE,
        WARN,
        is_logging_effective,
        set_logging_level,
    )
    from emberjit._random import randn
    from emberjit._snode import (
        FieldsBuilder,
        SNode,
        axes,
        i,
        ij,
        ijk,
        ijkl,
        ijl,
        ik,
        ikl,
        il,
        j,
        jk,
        jkl,
        jl,
        k,
        kl,
        l,
        rescale_index,
        root,
    )
    from emberjit._streams import Event, Stream, create_event, create_stream
    from emberjit._struct import Struct, StructType, dataclass
    from emberjit._tensor import Backend, MatrixTensor, Tensor, VectorTensor, tensor, wrap
    from emberjit.ad import stop_grad
else:
    __getattr__ = _lazy.exports(
        globals(),
        {
            "_decompose": "eig make_spd polar_decompose solve svd sym_eig",
            "_dispatch": "perf_dispatch",
            "_field": "Field Layout MatrixField ScalarField StructField field",
            "_graph": "GraphStatus checkpoint graph_do_while graph_parallel graph_parallel_context"
            " stream_parallel",
            "_intrinsics": "assume_in_range block_local cache_read_only frexp get_addr",
            "_logging": "_logging CRITICAL DEBUG ERROR INFO TRACE WARN is_logging_effective"
            " set_logging_level",
            "_random": "randn",
            "_snode": "FieldsBuilder SNode axes rescale_index root i j k l ij ik il jk jl kl"
            " ijk ijl ikl jkl ijkl",
            "_streams": "Event Stream create_event create_stream",
            "_struct": "Struct StructType dataclass",
            "_tensor": "Backend MatrixTensor Tensor VectorTensor tensor wrap",
            "ad": "ad stop_grad",
            "algorithms": "algorithms",
            "graph": "graph",
            "linalg": "linalg",
            "math": "math",
            "pipeline": "pipeline",
            "profiler": "profiler",
            "simt": "simt",
            "tools": "tools",
        },
    )

__all__ = [
    "CRITICAL", "DEBUG", "ERROR", "FIELD_METADATA_CACHE_VALUE", "INFO", "TRACE", "WARN", "Arch",
    "ArgumentError", "Backend", "CallError", "CompilationError", "Field", "FieldsBuilder",
    "GsTaichiAssertionError", "GsTaichiCompilationError", "GsTaichiIndexError", "GsTaichiNameError",
    "GsTaichiRuntimeError", "GsTaichiRuntimeTypeError", "GsTaichiSyntaxError", "GsTaichiTypeError",
    "KernelAssertionError", "KernelIndexError", "KernelNameError", "KernelSyntaxError",
    "KernelTypeError", "Layout", "Matrix", "MatrixField", "MatrixNdarray", "MatrixTensor",
    "Ndarray", "QuadrantsAssertionError", "QuadrantsCompilationError", "QuadrantsIndexError",
    "QuadrantsNameError", "QuadrantsRuntimeError", "QuadrantsRuntimeTypeError",
    "QuadrantsSyntaxError", "QuadrantsTypeError", "RuntimeTyped", "SNode", "ScalarField",
    "ScalarNdarray", "Struct", "StructField", "StructType", "TaichiAssertionError",
    "TaichiCompilationError", "TaichiIndexError", "TaichiNameError", "TaichiRuntimeError",
    "TaichiRuntimeTypeError", "TaichiSyntaxError", "TaichiTypeError", "Template", "Tensor",
    "Vector", "VectorNdarray", "VectorTensor", "abs", "acos", "ad", "algorithms", "amdgpu", "arm64",
    "asin", "assume_in_range", "atan2", "atomic_add", "atomic_and", "atomic_cas", "atomic_exchange",
    "atomic_max", "atomic_min", "atomic_mul", "atomic_or", "atomic_sub", "atomic_xor", "axes",
    "bit_cast", "bit_shr", "block_local", "cache", "cache_read_only", "cast", "ceil", "cfg", "cos",
    "cpu", "cuda", "data_oriented", "dataclass", "eig", "eq", "exp", "extension", "f16", "f32",
    "f64", "field", "float16", "float32", "float64", "floor", "frexp", "func", "get_addr",
    "global_thread_idx", "gpu", "grouped", "i", "i8", "i16", "i32", "i64", "ij", "ijk", "ijkl",
    "ijl", "ik", "ikl", "il", "init", "int8", "int16", "int32", "int64", "is_extension_enabled",
    "is_logging_effective", "j", "jk", "jkl", "jl", "k", "kernel", "kl", "l", "linalg", "log",
    "loop_config", "make_spd",
    "math", "max", "metal", "min", "ndarray", "ndrange", "ne", "one", "pipeline",
    "polar_decompose", "pow", "profiler", "pure", "pyfunc", "randn", "random", "raw_div", "raw_mod",
    "real_func", "ref", "rescale_index", "reset", "root", "round", "rsqrt", "select",
    "set_logging_level", "simt", "sin", "solve", "sqrt", "static", "static_assert", "static_print",
    "stop_grad", "svd", "sym_eig", "sync", "tan", "tanh", "template", "tensor", "tools", "types",
    "u1", "u8", "u16", "u32", "u64", "uint1", "uint8", "uint16", "uint32", "uint64", "vulkan",
    "wrap", "x64", "x86_64", "zero",
]  # fmt: skip
__all__ += [
    "Event", "GraphStatus", "Stream", "checkpoint", "create_event", "create_stream", "graph",
    "graph_do_while", "graph_parallel", "graph_parallel_context", "perf_dispatch",
    "stream_parallel",
]  # fmt: skip

__version__: str = _native.VERSION

cpu = x64 = x86_64 = Arch.x64
arm64, cuda, metal, vulkan, amdgpu = Arch.arm64, Arch.cuda, Arch.metal, Arch.vulkan, Arch.amdgpu
gpu = [cuda, metal, vulkan, amdgpu]
extension = Extension

# The key of dataclass metadata with which gstaichi is told that a member's value shapes the code.
FIELD_METADATA_CACHE_VALUE = "add_value_to_cache_key"

_native.register(
    ArgumentError=ArgumentError,
    CallError=CallError,
    CompilationError=CompilationError,
    KernelAssertionError=KernelAssertionError,
    KernelIndexError=KernelIndexError,
    KernelNameError=KernelNameError,
    KernelSyntaxError=KernelSyntaxError,
    KernelTypeError=KernelTypeError,
    Enum=_enum.Enum,
    Matrix=Matrix,
    identities=_identity.ANSWERS,
    MatrixView=_matrix.over,
    element=_element.element,
    construct=_matrix.construct,
    grouped=grouped,
    ndrange=ndrange,
    Viewable=_ndarray.Viewable,
    host_ops=_host.OPS,
    ndarray_classes=(ScalarNdarray, VectorNdarray, MatrixNdarray),
    start=init,
)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
