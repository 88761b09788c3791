"""Scans, on which selection and sorting are built too.

The elements are cut into chunks, each of which one thread walks in order. A first loop finds the
total of each chunk. Those totals are scanned in the same way, a level up, and a last loop walks
each chunk again from the total of all before it. The chunks do not depend on the number of threads,
so neither does the rounding.
"""

from typing import Any, NamedTuple

from emberjit import _native
from emberjit._definition import func
from emberjit._loops import loop_config
from emberjit._matrix import Vector
from emberjit._native import Type, bit_cast, cast, static
from emberjit.algorithms._arguments import (
    Ref,
    bits_in,
    check_integers,
    check_scalars,
    checked_count,
    kind_of,
    require_apart,
    require_length,
    unsigned_like,
)
from emberjit.algorithms._reduce import identity_of
from emberjit.algorithms._scratch import SHORTEST_CHUNK, chunks_in, levels_of

_COMBINE: dict[str, Any] = {"add": _native.add, "min": _native.min, "max": _native.max}
_PARTS = 8


def chunk_length() -> int:
    """A GPU needs many threads. A CPU needs enough work in a chunk to pay for waking one."""
    return SHORTEST_CHUNK if _native.device() else 32768


def levels_for(log256_max_n: Any) -> int:
    """The top level is one chunk, however long, so any number of levels gives the right result."""
    return min(levels_of(log256_max_n), 4 if _native.device() else 2)


class Scan(NamedTuple):
    """What a scan does. Its funcs take a tuple of the caller's, which has their arrays."""

    op: str
    dtype: Type
    term: Any  # term(data, i) gives element i
    emit: Any  # emit(data, i, before, term) takes the total of the elements before i
    levels: int


def _upper_levels(scan: Scan) -> Scan:
    return Scan(scan.op, scan.dtype, _stored_total, _store_running_total, scan.levels - 1)


def _is_serial(scan: Scan) -> bool:
    """Scratch holds integers, which would drop a derivative. So a derivative takes one level."""
    return scan.levels == 1 or bool(_native.derivative_mode() and kind_of(scan.dtype) == "f")


def scratch_for(scan: Scan, n: Any) -> Any:
    """How many slots it uses. Nothing needs the total of the last chunk."""
    slots = 0
    for _ in range(1, scan.levels):
        n = _native.max(chunks_in(n, chunk_length()) - 1, 0)
        slots = slots + n
    return slots


def packed(value: Any) -> Any:
    return bit_cast(value, unsigned_like(value.dtype))


def unpacked(slot: Any, dtype: Type) -> Any:
    return bit_cast(cast(slot, unsigned_like(dtype)), dtype)


@func
def _stored_total(data: Ref, i: Any) -> Any:
    scratch, start, scan = static(data)
    return unpacked(scratch[start + i], scan.dtype)


@func
def _store_running_total(data: Ref, i: Any, before: Any, term: Any) -> None:
    scratch, start, scan = static(data)
    scratch[start + i] = packed(_COMBINE[scan.op](before, term))


@func
def chunk_bounds(chunk: Any, n: Any) -> Any:
    begin = chunk * chunk_length()
    return begin, begin + min(chunk_length(), n - begin)


@func
def _walk(scan: Ref, data: Ref, begin: Any, end: Any, total: Any) -> Any:
    for i in range(begin, end):
        term = cast(scan.term(data, i), scan.dtype)
        scan.emit(data, i, total, term)
        total = _COMBINE[scan.op](total, term)
    return total


@func
def _total_of(scan: Ref, data: Ref, chunk: Any) -> Any:
    """The total of a full chunk. Several parts are kept, so that no step waits for the last. As a
    `while`, the loop is not spread over the lanes with other chunks', which would need gathers."""
    parts = Vector([identity_of(scan.op, scan.dtype)] * _PARTS)
    i = chunk * chunk_length()
    while i < (chunk + 1) * chunk_length():
        terms = Vector([cast(scan.term(data, i + k), scan.dtype) for k in range(_PARTS)])
        parts = _COMBINE[scan.op](parts, terms)
        i += _PARTS
    total = parts[0]
    for k in static(range(1, _PARTS)):
        total = _COMBINE[scan.op](total, parts[k])
    return total


@func
def run_scan(scan: Ref, data: Ref, n: Any, scratch: Ref, start: Any) -> Any:
    """Scans n elements with the slots of scratch from `start` on, and gives the total of all."""
    none = identity_of(scan.op, scan.dtype)
    result = none
    if static(_is_serial(scan)):
        if n > 0:  # which makes the loop within a serial one
            result = _walk(scan, data, 0, n, none)
    else:
        last = chunks_in(n, chunk_length()) - 1
        loop_config(parallelize=2)
        for chunk in range(last):
            scratch[start + chunk] = packed(_total_of(scan, data, chunk))
        run_scan(_upper_levels(scan), (scratch, start, scan), last, scratch, start + last)
        loop_config(parallelize=2)
        for chunk in range(last + 1):
            total = unpacked(scratch[start + chunk - 1], scan.dtype) if chunk > 0 else none
            begin, end = chunk_bounds(chunk, n)
            total = _walk(scan, data, begin, end, total)
            if chunk == last:
                result = total
    return result


# ---- Scans of one array into another ----


@func
def _element(data: Ref, i: Any) -> Any:
    return data[0][i]


@func
def _store_exclusive(data: Ref, i: Any, before: Any, term: Any) -> None:
    data[1][i] = cast(before, data[1].dtype)


@func
def _store_inclusive(data: Ref, i: Any, before: Any, term: Any) -> None:
    data[1][i] = cast(_native.add(before, term), data[1].dtype)


def _array_scan(op: str, dtype: Type, emit: Any, log256_max_n: Any) -> Scan:
    """Narrow numbers are summed in 32 bits, so that an f16 is rounded only as it is stored."""
    if op == "add" and bits_in(dtype) < 32:
        dtype = _native.f32 if kind_of(dtype) == "f" else _native.u32
    elif kind_of(dtype) == "b":
        dtype = _native.u8
    return Scan(op, dtype, _element, emit, levels_for(log256_max_n))


@func
def _scan_array(
    op: Ref, emit: Ref, arr: Ref, out: Ref, scratch: Ref, n: Ref, dtype: Ref, log256_max_n: Ref
) -> None:
    check_scalars("arr", arr, dtype)
    scan = static(_array_scan(op, arr.dtype, emit, log256_max_n))
    check_scalars("out", out, dtype)
    check_integers("scratch", scratch, bits_in(scan.dtype))
    count = checked_count(n, "arr", arr)
    require_apart("arr", arr, "out", out, may_be_same=True)
    require_length("out", out, count)
    require_length("scratch", scratch, scratch_for(scan, count))
    run_scan(scan, (arr, out), count, scratch, 0)


@func
def inclusive_scan_add(arr: Ref, scratch: Ref, n: Ref, log256_max_n: Ref) -> None:
    _scan_array("add", _store_inclusive, arr, arr, scratch, n, arr.dtype, log256_max_n)


@func(requires_top_level=True)
def exclusive_scan_add(
    arr: Ref, out: Ref, scratch: Ref, n: Ref, dtype: Ref, log256_max_n: Ref
) -> None:
    """Stores the sum of the elements before `arr[i]` in `out[i]`, for each i below n."""
    _scan_array("add", _store_exclusive, arr, out, scratch, n, dtype, log256_max_n)


@func(requires_top_level=True)
def exclusive_scan_min(
    arr: Ref, out: Ref, scratch: Ref, n: Ref, dtype: Ref, log256_max_n: Ref
) -> None:
    """Stores the least of the elements before `arr[i]` in `out[i]`, for each i below n."""
    _scan_array("min", _store_exclusive, arr, out, scratch, n, dtype, log256_max_n)


@func(requires_top_level=True)
def exclusive_scan_max(
    arr: Ref, out: Ref, scratch: Ref, n: Ref, dtype: Ref, log256_max_n: Ref
) -> None:
    """Stores the greatest of the elements before `arr[i]` in `out[i]`, for each i below n."""
    _scan_array("max", _store_exclusive, arr, out, scratch, n, dtype, log256_max_n)
