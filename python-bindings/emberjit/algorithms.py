"""Sorting and prefix sums, in place, over fields and ndarrays of one axis."""

from typing import Any

import numpy as np

__all__ = ["PrefixSumExecutor", "parallel_sort"]


def _read(name: str, array: Any) -> Any:
    if not hasattr(array, "from_numpy") or len(getattr(array, "shape", None) or ()) != 1:
        raise TypeError(f"{name} needs to be a field or an ndarray with one axis, but is {array!r}")
    return array.to_numpy()


def _read_numbers(name: str, array: Any) -> np.ndarray[Any, Any]:
    numbers = _read(name, array)
    if not isinstance(numbers, np.ndarray) or numbers.ndim != 1:
        raise TypeError(f"{name} needs to hold scalars, but is {array!r}")
    return numbers


def _reordered(items: Any, order: np.ndarray[Any, Any]) -> Any:
    if isinstance(items, dict):  # the members of a struct
        return {name: _reordered(member, order) for name, member in items.items()}
    return items[order]


def parallel_sort(keys: Any, values: Any = None) -> None:
    """Sorts keys into ascending order, and moves each value with its key. The sort is stable."""
    numbers = _read_numbers("keys", keys)
    if values is None:
        keys.from_numpy(np.sort(numbers))
        return
    items = _read("values", values)
    if values.shape != keys.shape:
        raise ValueError(f"there are {keys.shape[0]} keys, but {values.shape[0]} values")
    order = np.argsort(numbers, kind="stable")
    keys.from_numpy(numbers[order])
    values.from_numpy(_reordered(items, order))


class PrefixSumExecutor:
    """Computes inclusive prefix sums over the first `length` elements of an array."""

    def __init__(self, length: int) -> None:
        if length < 0:
            raise ValueError(f"length cannot be negative, but it is {length}")
        self.length = length

    def run(self, input_arr: Any) -> None:
        """Replaces each element with the sum of those up to and including it."""
        numbers = _read_numbers("input_arr", input_arr)
        if len(numbers) < self.length:
            raise ValueError(f"expected at least {self.length} elements, but got {len(numbers)}")
        summed = numbers[: self.length]
        np.cumsum(summed, dtype=summed.dtype, out=summed)
        input_arr.from_numpy(numbers)
