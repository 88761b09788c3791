"""Where the values in an array came from, which is how the edges between stages are found.

A stage marks its outputs. A copy carries a mark along, and a write replaces it. A mark keeps its
memory alive, so an address cannot come to mean another array; it is dropped a tick later.
"""

from collections.abc import Container, Iterable
from typing import NamedTuple

from emberjit._memory import Memory, MemoryMap, digest
from emberjit.pipeline._errors import ExportError
from emberjit.pipeline._program import Kind, Port


class Edge(NamedTuple):
    stage: str
    port: str
    is_feedback: bool

    def __str__(self) -> str:
        return f"`{self.stage}/{self.port}`" + " of the tick before" * self.is_feedback


class _Mark(NamedTuple):
    tick: int
    stage: str
    digest: int | None
    output: str | None = None
    state: str | None = None  # the name of the same array as the stage's state
    story: str = ""  # with neither name: how it came by values that no port has
    is_borrowed: bool = False  # it is the host's array, which a stage only passed on


class Origins:
    def __init__(self) -> None:
        self._marks = MemoryMap[_Mark]()
        self._tick = 0
        self.doubts = MemoryMap[int]()  # when work in no stage may have written a stage's array

    def advance(self) -> None:
        self._marks = MemoryMap(x for x in self._marks.values.items() if x[1].tick == self._tick)
        self.doubts = MemoryMap(x for x in self.doubts.values.items() if x[1] == self._tick)
        self._tick += 1

    def clear(self, memory: Memory) -> None:
        """The host gives it new values."""
        if memory in self.doubts.values:
            del self.doubts[memory]
        for known, _ in self._marks.overlapping(memory):
            if memory.begin <= known.begin and known.end <= memory.end:
                del self._marks[known]

    def copy(self, target: Memory, source: Memory) -> None:
        mark = self._marks.values.get(source)
        self.clear(target)
        if mark:
            self._marks[target] = mark._replace(is_borrowed=False)

    def is_fresh(self, memory: Memory) -> bool:
        """Whether it holds what a stage made in this tick."""
        marks = (mark for _, mark in self._marks.overlapping(memory))
        return any(mark.tick == self._tick and not mark.is_borrowed for mark in marks)

    def is_marked(self, memory: Memory) -> bool:
        """It is not, once the host has been seen to write it."""
        return bool(self._marks.overlapping(memory))

    def maker(self, memory: Memory, of_results_now: bool) -> str | None:
        """Where its values come from, if that is a stage. `of_results_now` leaves out the tick
        before, and what a stage wrote only for itself."""
        for _, mark in self._marks.overlapping(memory):
            name = mark.output or mark.state
            is_result_now = mark.tick == self._tick and (name or not mark.stage)
            if not mark.is_borrowed and (is_result_now or not of_results_now):
                return f"`{mark.stage}/{name}`" if name else mark.story
        return None

    def compute(self, read: Iterable[Memory], written: Iterable[Memory], story: str) -> None:
        """Work between stages. In the same tick, what it makes of their results is not replayed."""
        is_fresh = any(map(self.is_fresh, read))
        for memory in written:
            was_marked = self.is_marked(memory)
            self.clear(memory)
            if was_marked:
                self.doubts[memory] = self._tick
            if is_fresh:
                self._marks[memory] = _Mark(self._tick, "", None, story=story)

    def hide(self, stage: str, memory: Memory, story: str, has_changed: bool) -> None:
        """A stage has written an array that it does not give out. If that was the host's and did
        not change, the same values on the next tick do not show that it is state."""
        left = digest(memory.values()) if has_changed else None
        self._marks[memory] = _Mark(self._tick, stage, left, story=story)

    def publish(self, stage: str, ports: Iterable[Port], unwritten: Container[Memory]) -> None:
        made: dict[Memory, _Mark] = {}
        for port in ports:
            mark = made.get(port.memory) or _Mark(self._tick, stage, digest(port.values))
            is_state = port.kind in (Kind.STATE, Kind.MEMBER)
            made[port.memory] = mark._replace(
                state=port.name if is_state else mark.state,
                output=mark.output if is_state else port.name,
            )
        for memory, mark in made.items():
            is_borrowed = memory in unwritten and not mark.state and not self.is_fresh(memory)
            self._marks[memory] = mark._replace(is_borrowed=is_borrowed)

    def source(self, port: Port) -> Edge | None:
        """The output that an input is. Raises if it depends on one in a way that no edge says."""
        mark, place = self._marks.values.get(port.memory), port.place
        if mark is None:
            for known, other in self._marks.overlapping(port.memory):
                self._refuse_part(port, known, other)
            return None
        is_feedback = mark.tick < self._tick
        if is_feedback and mark.is_borrowed:
            return None
        is_intact = mark.digest == digest(port.values)
        wants_state = port.kind in (Kind.STATE, Kind.MEMBER)
        if mark.story and (is_intact or wants_state or not is_feedback):
            raise ExportError(f"its input `{port.name}`{place}\ncomes from {mark.story}")
        name = (mark.state or mark.output) if wants_state else (mark.output or mark.state)
        if name and not is_intact and not is_feedback:
            raise ExportError(
                f"its input `{port.name}` is `{mark.stage}/{name}`, which was changed between the "
                f"two stages; do that in one of them{place}"
            )
        return Edge(mark.stage, name, is_feedback) if name and is_intact else None

    def _refuse_part(self, port: Port, known: Memory, mark: _Mark) -> None:
        place = port.place
        if mark.story and mark.tick == self._tick:
            raise ExportError(f"its input `{port.name}`{place}\ncomes from {mark.story}")
        if (name := mark.output or mark.state) and mark.digest == digest(known.values()):
            raise ExportError(
                f"its input {port.form()}, is a part or another view of `{mark.stage}/{name}`, "
                f"{known}; an edge joins whole arrays of one type and shape{place}"
            )
