"""Marks on the arrays whose values depend on something that has a derivative, by a way that
differentiation does not follow. Such a way is a *cut*.

A mark goes wherever the values go. It does no harm on a picture or a log, and is an error only once
it reaches what is being differentiated.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from emberjit._memory import Memory, MemoryMap
from emberjit._native import HeldLaunch, Storage
from emberjit.ad._flows import Flows


class LostGradientError(RuntimeError):
    """A derivative would be wrong, since values took a way that cannot be differentiated."""


class Cut:
    """`story` says what happened and where, and `remedy` what would work."""

    def __init__(self, story: str, remedy: str) -> None:
        self.story, self.remedy = story, remedy

    def error(self) -> LostGradientError:
        return LostGradientError(f"a derivative is lost: {self.story}\n{self.remedy}")


def lost_in_array(kind: str, held: HeldLaunch, flows: Flows, leaf: int) -> Cut:
    path, place = flows.paths[leaf], held.quote(*flows.written[leaf].location)
    return Cut(
        f"`{path}` has no `{kind}`, but a kernel gives it values that have derivatives, and they "
        f"are used\n{place}",
        f"Make it with needs_{kind}=True (requires_grad=True for a tensor). If its values are "
        f"meant as constants, call ti.stop_grad({path}) in the kernels that read it.",
    )


class Marks:
    """A mark keeps its array alive, so that an address cannot come to mean another."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._own: dict[int, tuple[Storage, Cut]] = {}  # by the id of the whole storage
        self._foreign = MemoryMap[Cut]()
        self._constants: dict[int, Any] = {}  # arrays that are never marked, by id

    def __bool__(self) -> bool:
        return bool(self._own or self._foreign.values)

    def __iter__(self) -> Iterator[tuple[Any, Cut]]:
        yield from self._own.values()
        yield from ((memory.owner, cut) for memory, cut in self._foreign.values.items())

    def find(self, array: Any) -> Cut | None:
        if isinstance(array, Storage):
            found = self._own.get(id(array._whole))
            return found and found[1]
        if not self._foreign.values:
            return None
        return next((cut for _, cut in self._foreign.overlapping(Memory.of(array))), None)

    def add(self, array: Any, cut: Cut) -> None:
        if self.is_constant(array):
            return
        if isinstance(array, Storage):
            self._own.setdefault(id(array._whole), (array._whole, cut))
        else:
            self._foreign[Memory.of(array)] = cut

    def remove(self, array: Any) -> None:
        """All of it gets new values. Those of a part leave the whole array marked."""
        if not isinstance(array, Storage):
            if (memory := Memory.of(array)) in self._foreign.values:
                del self._foreign[memory]
        elif array._is_all_of_whole:
            self._own.pop(id(array._whole), None)

    def make_constant(self, array: Any) -> None:
        self.remove(array)
        self._constants[id(array)] = array

    def is_constant(self, array: Any) -> bool:
        return id(array._whole if isinstance(array, Storage) else array) in self._constants

    def pass_through(
        self, held: HeldLaunch, flows: Flows, given: Mapping[int, Cut]
    ) -> dict[int, Cut]:
        """By leaf, the cuts that reach the targets of a launch: its own, those of its marked
        arrays, and those that are `given`. Targets that were marked already are left out."""
        leaves = held.leaves()
        marked = {leaf: cut for leaf in flows.arrays if (cut := self.find(leaves[leaf]))}
        cuts, reached = {**given, **marked}, {}
        for target in flows.targets:
            if target.leaf in marked:
                continue
            lost_in = (x for x in target.lost_in if not self.is_constant(leaves[x]))
            if cut := next((cut for leaf, cut in cuts.items() if target.sources >> leaf & 1), None):
                reached[target.leaf] = cut
            elif (leaf := next(lost_in, None)) is not None:
                reached[target.leaf] = lost_in_array(self._kind, held, flows, leaf)
        return reached
