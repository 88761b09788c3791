"""Sorting and prefix sums for Python, which allocate their own scratch.

Their kernels take a field's memory as an ndarray. So they ignore its offset, and one compiled
kernel serves every field and length.
"""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

from emberjit import _observer
from emberjit._definition import kernel
from emberjit._field import StructField, _leaves
from emberjit._native import Storage, i32, u32, u64
from emberjit._ndarray import Ndarray, Viewable, unwrapped
from emberjit.algorithms._arguments import bits_in
from emberjit.algorithms._scan import chunk_length, inclusive_scan_add
from emberjit.algorithms._sort import slots_for, sort
from emberjit.types import NDArray

Array: Any = NDArray
Count: Any = i32
_LEVELS = 3  # of a GPU's scans; longer arrays than 256**3 only give the top one more to do


@kernel
def _sum_up(array: Array, scratch: Array, n: Count) -> None:
    inclusive_scan_add(array, scratch, n, _LEVELS)


@kernel
def _sort_keys(keys: Array, spare: Array, scratch: Array, n: Count) -> None:
    sort(keys, spare, keys, spare, scratch, n, keys.dtype, False, bits_in(keys.dtype), _LEVELS)


@kernel
def _find_order(
    keys: Array, spare: Array, order: Array, spare_order: Array, scratch: Array, n: Count
) -> None:
    for i in range(n):
        order[i] = i
    sort(
        keys, spare, order, spare_order, scratch, n, keys.dtype, True, bits_in(keys.dtype), _LEVELS
    )


@kernel
def _reorder(array: Array, spare: Array, order: Array, n: Count) -> None:
    for i in range(n):
        spare[i] = array[order[i]]
    for i in range(n):
        array[i] = spare[i]


@kernel
def _copy(source: Array, target: Array, n: Count) -> None:
    for i in range(n):
        target[i] = source[i]


def _allocate(element: Any, length: int) -> Storage:
    """As `ti.ndarray`, whose checks take as long as a short sort."""
    return Ndarray(element, (length,))


def _memories(name: str, array: Any) -> list[Storage]:
    """That of an array, or of each member of a field of structs."""
    array = unwrapped(array)
    if (
        not isinstance(array, (Viewable, StructField))
        or len(getattr(array, "shape", None) or ()) != 1
    ):
        raise TypeError(f"{name} needs to be a field or an ndarray with one axis, but is {array!r}")
    return [
        leaf._memory() for leaf in (_leaves(array) if isinstance(array, StructField) else [array])
    ]


def _numbers(name: str, array: Any) -> Storage:
    memory = _memories(name, array)[0]
    if isinstance(unwrapped(array), StructField) or memory.element_type.ndim:
        raise TypeError(f"{name} needs to hold scalars, but is {array!r}")
    return memory


def _checked_count(count: int, memories: list[Storage]) -> int:
    count = operator.index(count)
    if count < 0:
        raise ValueError(f"count cannot be negative, but it is {count}")
    if (length := min(memory._form()[0][0] for memory in memories)) < count:
        raise ValueError(f"expected at least {count} elements, but got {length}")
    return count


@contextlib.contextmanager
def _undifferentiated(title: str, memories: list[Storage]) -> Iterator[None]:
    """Has a tape or forward mode mark the arrays, in place of following the kernels inside."""
    observer = _observer.current()
    if not hasattr(observer, "rewrite"):
        yield
        return
    with _observer.suspended():
        observer.rewrite(title, memories)
        yield


def parallel_sort(keys: Any, values: Any = None, count: int | None = None) -> None:
    """Sorts keys into ascending order, and moves each value with its key. The sort is stable. With
    a `count`, only so many elements take part, from the first."""
    numbers = _numbers("keys", keys)
    members = [] if values is None else _memories("values", values)
    if count is None and members and values.shape != keys.shape:
        raise ValueError(f"there are {keys.shape[0]} keys, but {values.shape[0]} values")
    n = _checked_count(keys.shape[0] if count is None else count, [numbers, *members])
    if n < 2:
        return
    with _undifferentiated("parallel_sort", [numbers, *members]):
        spare, scratch = _allocate(keys.dtype, n), _allocate(u32, slots_for(n, _LEVELS))
        if not members:
            _sort_keys(numbers, spare, scratch, n)
            return
        # The keys may be a part of the values, so it is a copy of them that is sorted.
        copied, order = _allocate(keys.dtype, n), _allocate(i32, n)
        _copy(numbers, copied, n)
        _find_order(copied, spare, order, _allocate(i32, n), scratch, n)
        for member in members:
            _reorder(member, _allocate(member.element_type, n), order, n)
        _copy(copied, numbers, n)


class PrefixSumExecutor:
    """Computes inclusive prefix sums over the first `length` elements of an array."""

    def __init__(self, length: int) -> None:
        if length < 0:
            raise ValueError(f"length cannot be negative, but it is {length}")
        self.length = length

    def run(self, input_arr: Any, count: int | None = None) -> None:
        """Replaces each element with the sum of those up to and including it. A `count` takes the
        place of `length`."""
        numbers = _numbers("input_arr", input_arr)
        n = _checked_count(self.length if count is None else count, [numbers])
        with _undifferentiated("PrefixSumExecutor", [numbers]):
            _sum_up(numbers, _allocate(u64, 2 * (n // chunk_length()) + 1), n)
