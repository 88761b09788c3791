"""How long each algorithm's scratch array must be.

These work in Python and in kernels. Their figures are Quadrants', so that one program can allocate
for either. They allow for chunks of 256 elements, which a GPU uses; a CPU's are longer, and so
need less.
"""

import operator
from typing import Any

from emberjit import _native

SHORTEST_CHUNK = 256
MOST_LEVELS = 4


def chunks_in(n: Any, length: int) -> Any:
    """How many chunks of a length cover n elements. It cannot overflow."""
    return (n - 1) // length + 1


def levels_of(log256_max_n: Any) -> int:
    """The argument, checked."""
    if isinstance(log256_max_n, _native.KernelValue):
        raise TypeError("log256_max_n needs to be known at compile time")
    if not 1 <= operator.index(log256_max_n) <= MOST_LEVELS:
        raise ValueError(f"log256_max_n needs to be 1 to {MOST_LEVELS}, but is {log256_max_n}")
    return operator.index(log256_max_n)


def _count(n: Any) -> Any:
    return n if isinstance(n, _native.KernelValue) else operator.index(n)


def _totals(n: Any, log256_max_n: int | None) -> Any:
    """One slot for each chunk, one for each chunk of those slots, and so on."""
    slots = 0
    for _ in range(1, MOST_LEVELS if log256_max_n is None else levels_of(log256_max_n)):
        n = chunks_in(n, SHORTEST_CHUNK)
        slots = slots + (n * (n > 1) if log256_max_n is None else n)
    return slots


def reduce_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """The length of scratch for `reduce_add`, `reduce_min` and `reduce_max` of up to n elements."""
    return _native.max(_totals(_count(n), log256_max_n), 1)


def exclusive_scan_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """The length of scratch for an exclusive scan of up to n elements."""
    return reduce_scratch_slots(n, log256_max_n)


def select_scratch_slots(n: Any) -> Any:
    """The length of scratch for `select` among up to n elements."""
    chunks = chunks_in(_count(n), SHORTEST_CHUNK)
    return _native.max(_count(n) + chunks + _totals(chunks, None), 1)


def reduce_by_key_scratch_slots(n: Any) -> Any:
    """The length of scratch for `reduce_by_key_add` of up to n elements."""
    return _native.max(_count(n) + _totals(_count(n), None), 1)


def sort_scratch_slots(n: Any, log256_max_n: int | None = None) -> Any:
    """The length of scratch for `sort` of up to n keys."""
    counters = chunks_in(_count(n), SHORTEST_CHUNK) * SHORTEST_CHUNK
    return _native.max(counters + _totals(counters, log256_max_n), 1)
