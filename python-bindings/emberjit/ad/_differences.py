"""A tape's `grad_check`: comparing gradients with finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emberjit._errors import KernelAssertionError
from emberjit._native import Storage
from emberjit._ndarray import Array, read, write
from emberjit._observer import Uses
from emberjit.ad._derivatives import stored

CHECKED_COMPONENTS = 64  # of each array, at most


class FiniteDifferences:
    def __init__(self, loss: Any, checked: Sequence[Any]) -> None:
        self._loss, self._checked = loss, list(checked)
        self._replays: list[Callable[[], object]] = []
        self._originals: dict[int, tuple[Storage, Array]] = {}

    def add(self, replay: Callable[[], object], uses: Uses) -> None:
        self._replays.append(replay)
        self.remember(uses)

    def remember(self, uses: Uses) -> None:
        """Keeps the values that arrays have before their first use."""
        for _, array, _ in uses:
            if isinstance(array, Storage) and id(array) not in self._originals:
                self._originals[id(array)] = array, read(array)

    def check(self) -> None:
        for array in self._checked:
            self._check(array)

    def _loss_with(self, memory: Storage | None, values: Any) -> float:
        for storage, original in reversed(self._originals.values()):
            write(storage, original)
        if memory is not None:
            write(memory, values)
        for replay in self._replays:
            replay()
        return float(self._loss.to_numpy().item())

    def _check(self, array: Any) -> None:
        memory = stored(array)
        start = self._originals.get(id(memory), (memory, read(memory)))[1]
        found = read(stored(array.grad)).ravel()
        step = float(np.finfo(start.dtype).eps) ** (1 / 3)
        count = min(start.size, CHECKED_COMPONENTS)
        for index in np.linspace(0, start.size - 1, count, dtype=int):
            nudge = np.zeros_like(start)
            nudge.flat[index] = width = step * max(1, abs(start.flat[index]))
            above, below = (self._loss_with(memory, np.asarray(start + n)) for n in (nudge, -nudge))
            expected = (above - below) / (2 * width)
            self._loss_with(None, None)
            if not np.isclose(found[index], expected, 100 * step, step * max(1, abs(above))):
                raise KernelAssertionError(
                    f"component {index} of the gradient of {array!r} is {found[index]}, but finite "
                    f"differences give {expected}"
                )
