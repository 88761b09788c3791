"""The arrays whose values depend on a tick's inputs.

They are the stages' own arrays, and whatever is made from those by work that is not recorded, such
as NumPy's. That work is free to run, as a simulator or a logger does. But what it makes must not
get into the bundle as a constant, or decide which launches Python makes.
"""

import dataclasses
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from emberjit._guard import is_tensor
from emberjit._memory import Memory, MemoryMap


class Dependence(NamedTuple):
    tick: int
    is_result: bool  # it depends on what a stage computed, and not only on inputs
    name: str  # of the stage's array that it comes from
    story: str = ""  # the unrecorded work that made it, if any did


def _allocation(owner: Any) -> object | None:
    """An object that lives just as long as the memory of a NumPy array or a tensor does."""
    if isinstance(owner, np.ndarray):
        return owner if owner.flags.owndata else None
    if is_tensor(owner):
        storage = owner.untyped_storage()
        return storage if storage is owner.untyped_storage() else None  # as it is from PyTorch 2.1
    return None


class Dependents:
    """An entry lasts until the end of the next tick, and keeps its address from being used again.
    A simulator's temporary arrays would fill the memory, so theirs end with the array instead."""

    def __init__(self) -> None:
        self._known = MemoryMap[tuple[Dependence, object]]()
        self._freed: list[Memory] = []

    def _overlapping(self, memory: Memory) -> list[tuple[Memory, Dependence]]:
        while self._freed:
            if (freed := self._freed.pop()) in self._known.values:
                del self._known[freed]
        return [(known, entry[0]) for known, entry in self._known.overlapping(memory)]

    def of(self, memories: Iterable[Memory]) -> Dependence | None:
        """The latest, and of those a result if there is one."""
        return max((x for memory in memories for _, x in self._overlapping(memory)), default=None)

    def made_outside(self, memory: Memory) -> Dependence | None:
        return max((x for _, x in self._overlapping(memory) if x.story), default=None)

    def forget(self, memory: Memory) -> None:
        """Every element has a new value."""
        for known, _ in self._overlapping(memory):
            if memory.covers(known):
                del self._known[known]

    def add(self, memory: Memory, dependence: Dependence) -> None:
        self.forget(memory)
        alarm, freed = None, self._freed
        if (allocation := _allocation(memory.owner)) is not None:
            memory = dataclasses.replace(memory, owner=None)
            alarm = weakref.ref(allocation, lambda _: freed.append(memory))
        self._known[memory] = dependence, alarm

    def keep_tick(self, tick: int) -> None:
        self._known = MemoryMap(x for x in self._known.values.items() if x[1][0].tick == tick)
