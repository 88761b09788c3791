"""A radix sort, from the least significant byte to the most.

In each pass, each chunk of keys counts how often it has each value of the byte. A scan of those
counts, by value and then by chunk, says where each chunk puts its keys of each value. Keys keep
their order within a pass, so the sort is stable.
"""

import operator
from typing import Any

from emberjit import _native
from emberjit._definition import func
from emberjit._loops import loop_config
from emberjit._native import Type, cast, i32, static, u32
from emberjit.algorithms._arguments import (
    Ref,
    bits_in,
    check_alike,
    check_integers,
    check_scalars,
    checked_count,
    kind_of,
    require_apart,
    require_length,
    unsigned_like,
)
from emberjit.algorithms._ranks import decoded, encoded, rank_of
from emberjit.algorithms._scan import (
    Scan,
    chunk_bounds,
    chunk_length,
    levels_for,
    packed,
    run_scan,
    scratch_for,
)
from emberjit.algorithms._scratch import chunks_in

DIGIT_BITS = 8
DIGITS = 2**DIGIT_BITS


def _digit(rank: Any, shift: int) -> Any:
    return cast(rank >> shift, i32) & (DIGITS - 1)


def _uses_codes(dtype: Type, has_values: bool, end_bit: int) -> bool:
    """Whether the keys are floats that can be replaced by codes, which would drop a derivative."""
    is_whole_float = kind_of(dtype) == "f" and end_bit == bits_in(dtype) >= 32
    return is_whole_float and not has_values and not _native.derivative_mode()


def _passes(end_bit: Any, dtype: Type) -> int:
    if isinstance(end_bit, _native.KernelValue):
        raise TypeError("end_bit needs to be known at compile time")
    if operator.index(end_bit) not in range(DIGIT_BITS, bits_in(dtype) + 1, DIGIT_BITS):
        raise ValueError(
            f"end_bit needs to be a multiple of {DIGIT_BITS}, from {DIGIT_BITS} to the "
            f"{bits_in(dtype)} bits of a key, but is {end_bit}"
        )
    return operator.index(end_bit) // DIGIT_BITS


def _counters_scan(log256_max_n: Any) -> Scan:
    """A CPU has so few counters that one thread scans them."""
    levels = levels_for(log256_max_n)
    return Scan("add", i32, _counter, _store_place, levels if _native.device() else 1)


def slots_for(n: Any, log256_max_n: Any) -> Any:
    """How much scratch a sort uses."""
    counters = chunks_in(n, chunk_length()) * DIGITS
    return counters + scratch_for(_counters_scan(log256_max_n), counters)


# A chunk's counters lie together, so that threads do not share cache lines. The scan takes them in
# the other order.


@func
def _counter(data: Ref, i: Any) -> Any:
    counters, chunks = static(data)
    return counters[i % chunks * DIGITS + i // chunks]


@func
def _store_place(data: Ref, i: Any, before: Any, count: Any) -> None:
    counters, chunks = static(data)
    counters[i % chunks * DIGITS + i // chunks] = before


@func
def _sort_by_digit(
    sources: Ref, targets: Ref, counters: Ref, n: Any, shift: Ref, rank: Ref, scan: Ref
) -> None:
    """Moves the elements of each source to its target. The first source has the keys."""
    keys = static(sources[0])
    chunks = chunks_in(n, chunk_length())
    loop_config(parallelize=2)
    for chunk in range(chunks):
        for digit in range(DIGITS):
            counters[chunk * DIGITS + digit] = 0
        begin, end = chunk_bounds(chunk, n)
        for i in range(begin, end):
            counters[chunk * DIGITS + _digit(rank(keys[i]), shift)] += 1
    run_scan(scan, (counters, chunks), chunks * DIGITS, counters, chunks * DIGITS)
    loop_config(parallelize=2)
    for chunk in range(chunks):
        begin, end = chunk_bounds(chunk, n)
        for i in range(begin, end):
            key = keys[i]
            counter = chunk * DIGITS + _digit(rank(key), shift)
            place = cast(counters[counter], i32)
            counters[counter] = place + 1
            targets[0][place] = key
            for k in static(range(1, len(sources))):
                targets[k][place] = sources[k][i]


@func(requires_top_level=True)
def sort(
    keys: Ref,
    tmp_keys: Ref,
    values: Ref,
    tmp_values: Ref,
    scratch: Ref,
    n: Ref,
    key_dtype: Ref,
    has_values: Ref,
    end_bit: Ref,
    log256_max_n: Ref,
) -> None:
    """Sorts the first n keys in place, ascending by their low `end_bit` bits. Ties keep their
    order. With `has_values`, each value moves with its key. `n` may be an array with no axes."""
    check_scalars("keys", keys, key_dtype)
    dtype = static(keys.dtype)
    passes, scan = static(_passes(end_bit, dtype), _counters_scan(log256_max_n))
    check_scalars("tmp_keys", tmp_keys, dtype)
    check_integers("scratch", scratch, 32)
    count = checked_count(n, "keys", keys)
    require_length("tmp_keys", tmp_keys, count)
    require_length("scratch", scratch, slots_for(count, log256_max_n))
    if static(has_values):
        check_alike("values", values, "tmp_values", tmp_values)
        require_length("values", values, count)
        require_length("tmp_values", tmp_values, count)
        require_apart("values", values, "tmp_values", tmp_values)
    require_apart("keys", keys, "tmp_keys", tmp_keys)
    homes = static((keys, values) if has_values else (keys,))
    spares = static((tmp_keys, tmp_values) if has_values else (tmp_keys,))
    uses_codes = static(_uses_codes(dtype, has_values, end_bit))
    rank = static(packed if uses_codes else rank_of)
    if static(uses_codes):
        for i in range(count):
            keys[i] = encoded(keys[i])

    # Two passes bring the keys home again, so they can be skipped if all keys agree on both bytes.
    varying = cast(0, unsigned_like(dtype))
    for i in range(count):
        varying |= rank(keys[i]) ^ rank(keys[0])
    for shift in static(range(0, (passes - 1) * DIGIT_BITS, 2 * DIGIT_BITS)):
        moved = count if cast(varying >> shift, u32) & (DIGITS**2 - 1) else 0
        _sort_by_digit(homes, spares, scratch, moved, shift, rank, scan)
        _sort_by_digit(spares, homes, scratch, moved, shift + DIGIT_BITS, rank, scan)
    if static(passes % 2):
        _sort_by_digit(homes, spares, scratch, count, end_bit - DIGIT_BITS, rank, scan)
        for i in range(count):
            for k in static(range(len(homes))):
                homes[k][i] = spares[k][i]
    if static(uses_codes):
        for i in range(count):
            keys[i] = decoded(keys[i])
