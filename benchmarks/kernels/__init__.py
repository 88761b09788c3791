"""The workloads in each system's own language.

A module `in_LANGUAGE` has a function for each workload that it runs, under its name, and these:

    bind(function, *arguments)  a Launch, with NumPy arguments copied to the system's own arrays
    sync()                      waits until every launch has finished

A workload that needs a set-up of its own has `bind_NAME(*arguments)` instead.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.references import Array

BURST = 250  # launches whose host time is taken together: too few to fill a device's queue


class Launch(NamedTuple):
    """`function(*arguments)` runs the workload `repeats` times; `read` converts an output."""

    function: Callable[..., object]
    arguments: tuple[Any, ...]
    outputs: tuple[Any, ...]  # only the last ones are read
    read: Callable[[Any], Array]
    repeats: int = 1


class Unsupported(Exception):
    """The workload does not apply to this system."""


def element_shape(values: Array) -> tuple[int, ...]:
    """The last axes of length 2 or 3 are those of a vector or matrix element."""
    return tuple(length for length in values.shape[1:][-2:] if length in (2, 3))
