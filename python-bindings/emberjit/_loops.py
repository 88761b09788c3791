"""What `for` runs over in a kernel, and other statements that take effect at compile time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._errors import KernelSyntaxError, KernelTypeError
from emberjit._matrix import has_components, over


def _pair(bound: Any) -> tuple[Any, Any]:
    if not has_components(bound):
        return 0, bound
    if len(bound) != 2:
        raise KernelSyntaxError(
            f"ti.ndrange needs an end or (begin, end), but got {len(bound)} values"
        )
    return bound[0], bound[1]


def _box(bounds: tuple[tuple[int, int], ...]) -> Iterator[tuple[int, ...]]:
    """As itertools.product, which would first store every axis."""
    if not bounds:
        yield ()
    elif all(begin < end for begin, end in bounds):
        for first in _box(bounds[:-1]):
            for last in range(*bounds[-1]):
                yield (*first, last)


class ndrange:
    """The indices of a box, the last varying fastest. Each axis is an end or (begin, end).

    `axes` nests the axes in another order, outermost first. The indices keep their own order.
    """

    def __init__(self, *bounds: Any, axes: Any = None) -> None:
        self.bounds = tuple(map(_pair, bounds))
        if isinstance(axes, tuple) and bool in map(type, axes):
            raise KernelTypeError(f"`axes` needs integers, but got {axes}")
        try:
            self.axes = _native.axis_order(axes, len(bounds))
        except ValueError as error:
            raise KernelSyntaxError(f"ti.ndrange: {error}") from None
        except TypeError as error:
            raise KernelTypeError(f"`axes` needs integers known at compile time: {error}") from None

    def __iter__(self) -> Iterator[Any]:
        if not all(isinstance(end, int | np.integer) for pair in self.bounds for end in pair):
            raise KernelTypeError(f"expected integers known at compile time, but got {self.bounds}")
        if (axes := self.axes) is not None:
            nested = _box(tuple(self.bounds[axis] for axis in axes))
            return (tuple(index[axes.index(axis)] for axis in sorted(axes)) for index in nested)
        indices = _box(self.bounds)
        return indices if len(self.bounds) != 1 else (i for (i,) in indices)


class grouped:
    """The indices of an array or an ndrange, each as one vector."""

    def __init__(self, indices: Any) -> None:
        self.over = indices

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self.over, ndrange):
            raise KernelTypeError("only ti.grouped(ti.ndrange(...)) can be unrolled")
        return (over(np.array(index, ndmin=1)) if self.over.bounds else None for index in self.over)


def loop_config(
    *,
    block_dim: int | None = None,
    serialize: bool = False,
    parallelize: int | None = None,
    block_dim_adaptive: bool = True,
    name: str | None = None,
) -> None:
    """Configures the next loop. `serialize=True` or `parallelize=1` runs it in ascending order.

    A greater `parallelize` says that the order does not matter, so that it uses every thread even
    if it is short or its iterations depend on each other. On CUDA, its blocks have exactly
    `block_dim` threads. `ti.profiler.print_loop_report` shows its `name`.
    """
    is_ordered = serialize or parallelize == 1
    _native.configure_next_loop(is_ordered, block_dim, parallelize is not None, name)


def static_assert(condition: object, message: str = "static assertion failed") -> None:
    """Stops compilation unless a condition known at compile time holds."""
    if not condition:
        raise AssertionError(message)


def static_print(*values: object, **options: Any) -> None:
    """Prints at compile time, and so not when the kernel comes from the cache."""
    print(*values, **options)
