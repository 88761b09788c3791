"""Algorithms that keep some of the elements. A scan counts how many are kept before each, which is
its place in the output."""

from typing import Any

from emberjit import _native
from emberjit._definition import func
from emberjit._loops import loop_config
from emberjit._native import i32, static
from emberjit.algorithms._arguments import (
    Ref,
    check_alike,
    check_integers,
    check_scalars,
    checked_count,
    require_apart,
    require_length,
)
from emberjit.algorithms._scan import (
    Scan,
    chunk_bounds,
    chunk_length,
    levels_for,
    run_scan,
    scratch_for,
)
from emberjit.algorithms._scratch import chunks_in


@func
def _is_flagged(data: Ref, i: Any) -> Any:
    return data[1][i] != 0


@func
def _keep_flagged(data: Ref, i: Any, before: Any, is_flagged: Any) -> None:
    arr, _, out = static(data)
    if is_flagged:
        out[before] = arr[i]


@func(requires_top_level=True)
def select(
    arr: Ref, flags: Ref, out: Ref, num_out: Ref, scratch: Ref, n: Ref, log256_max_n: Ref
) -> None:
    """Copies those of the first n elements whose flag is not 0 to the start of `out`, in order, and
    stores their number in `num_out[0]`."""
    scan = static(Scan("add", i32, _is_flagged, _keep_flagged, levels_for(log256_max_n)))
    check_alike("arr", arr, "out", out)
    check_integers("flags", flags)
    check_integers("num_out", num_out, 32)
    check_integers("scratch", scratch, 32)
    count = checked_count(n, "arr", arr)
    require_length("flags", flags, count)
    require_length("out", out, count)
    require_length("num_out", num_out, 1)
    require_length("scratch", scratch, scratch_for(scan, count))
    require_apart("arr", arr, "out", out)
    require_apart("flags", flags, "out", out)
    num_out[0] = run_scan(scan, (arr, flags, out), count, scratch, 0)


@func
def _starts_run(data: Ref, i: Any) -> Any:
    return (i == 0) | (data[0][i] != data[0][max(i - 1, 0)])


@func
def _open_run(data: Ref, i: Any, before: Any, starts_run: Any) -> None:
    keys_in, keys_out, values_out, runs = static(data)
    runs[i] = before + starts_run - 1
    if starts_run:
        keys_out[before] = keys_in[i]
        values_out[before] = 0


@func(requires_top_level=True)
def reduce_by_key_add(
    keys_in: Ref,
    values_in: Ref,
    keys_out: Ref,
    values_out: Ref,
    num_runs: Ref,
    scratch: Ref,
    n: Ref,
    value_dtype: Ref,
    log256_max_n: Ref,
) -> None:
    """For each run of equal keys among the first n, stores the key and the sum of its values. The
    number of runs goes in `num_runs[0]`."""
    scan = static(Scan("add", i32, _starts_run, _open_run, levels_for(log256_max_n)))
    check_scalars("keys_in", keys_in)
    check_scalars("keys_out", keys_out, keys_in.dtype)
    check_scalars("values_in", values_in, value_dtype)
    check_scalars("values_out", values_out, value_dtype)
    check_integers("num_runs", num_runs, 32)
    check_integers("scratch", scratch, 32)
    count = checked_count(n, "keys_in", keys_in)
    require_length("values_in", values_in, count)
    require_length("keys_out", keys_out, count)
    require_length("values_out", values_out, count)
    require_length("num_runs", num_runs, 1)
    require_length("scratch", scratch, _native.i64(count) + scratch_for(scan, count))
    require_apart("keys_in", keys_in, "keys_out", keys_out)
    require_apart("values_in", values_in, "values_out", values_out)
    # The first slots of scratch get the number of each element's run.
    num_runs[0] = run_scan(scan, (keys_in, keys_out, values_out, scratch), count, scratch, count)
    loop_config(parallelize=2)
    for chunk in range(chunks_in(count, chunk_length())):
        begin, end = chunk_bounds(chunk, count)
        total = _native.cast(0, values_in.dtype)
        for i in range(begin, end):
            total = _native.add(total, values_in[i])
            if i + 1 == end or scratch[i + 1] != scratch[i]:
                values_out[scratch[i]] += total  # A run may go on in the next chunk.
                total = 0
