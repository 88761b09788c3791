"""Where the values in an array came from, which is how the edges between stages are found.

A stage marks its outputs. A copy carries a mark along, and a write removes it. A mark keeps its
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


class _Doubt(NamedTuple):
    """Unrecorded work may have written a part of an array that had a mark."""

    tick: int  # of the mark
    story: str


class Origins:
    def __init__(self) -> None:
        self._marks = MemoryMap[_Mark]()
        self._doubts = MemoryMap[_Doubt]()
        self._tick = 0

    def advance(self) -> None:
        self._marks = MemoryMap(x for x in self._marks.values.items() if x[1].tick == self._tick)
        self._doubts = MemoryMap(x for x in self._doubts.values.items() if x[1].tick == self._tick)
        self._tick += 1

    def clear(self, memory: Memory) -> None:
        """It has new values."""
        for found in self._marks, self._doubts:
            for known, _ in found.overlapping(memory):
                if memory.covers(known):
                    del found[known]

    def spoil(self, memory: Memory, story: str) -> None:
        """Unrecorded work may have written any part of it."""
        for known, mark in self._marks.overlapping(memory):
            del self._marks[known]
            if not mark.is_borrowed:
                self._doubts[known] = _Doubt(mark.tick, story)

    def overwrite(self, memory: Memory, story: str) -> None:
        """Unrecorded work has written all of it, which may be only a part of a marked array."""
        self.clear(memory)
        self.spoil(memory, story)

    def copy(self, target: Memory, source: Memory, story: str) -> None:
        mark = self._marks.values.get(source)
        self.overwrite(target, story)
        if mark:
            self._marks[target] = mark._replace(is_borrowed=False)

    def doubt(self, memory: Memory) -> _Doubt | None:
        return max((doubt for _, doubt in self._doubts.overlapping(memory)), default=None)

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
            is_result_now = mark.tick == self._tick and name
            if not mark.is_borrowed and (is_result_now or not of_results_now):
                return f"`{mark.stage}/{name}`" if name else mark.story
        return None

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
        wants_state = port.kind in (Kind.STATE, Kind.MEMBER)
        if mark is None:
            # What a simulator makes of the tick before is a new input. Anything else is lost.
            doubt, made = self.doubt(port.memory), port.made_by
            for lost in doubt, made if made and (made.is_result or wants_state) else None:
                if lost and (wants_state or lost.tick == self._tick):
                    raise ExportError(
                        f"its input `{port.name}` depends on work that is in no stage; do that "
                        f"with kernels, in a stage{place}\nIt comes from {lost.story}"
                    )
            for known, other in self._marks.overlapping(port.memory):
                self._refuse_part(port, known, other)
            return None
        is_feedback = mark.tick < self._tick
        if is_feedback and mark.is_borrowed:
            return None
        is_intact = mark.digest == digest(port.values)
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
