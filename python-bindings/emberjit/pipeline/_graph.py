"""The stages and edges of a recording, which every tick must repeat."""

import dataclasses
import enum
from collections.abc import Iterator
from typing import NamedTuple

from emberjit._memory import Memory, MemoryMap, digest
from emberjit._ndarray import Array
from emberjit.pipeline._errors import ExportError, caller
from emberjit.pipeline._origins import Edge, Origins
from emberjit.pipeline._program import Kind, Port, Program, state_output


class Sample(NamedTuple):
    """What one stage got and gave on one tick, by port."""

    inputs: dict[str, Array]
    outputs: dict[str, Array]
    random_state: tuple[int, int]


class Start(enum.Enum):
    """How a later tick found a buffer that may carry values."""

    RESTORED = enum.auto()  # the program had given it its first values again
    OTHER = enum.auto()  # as the tick before had left it, or with new values
    UNKNOWN = enum.auto()  # with its first values, which work in no stage may have written


@dataclasses.dataclass
class Stage:
    program: Program  # of the first tick
    last: Program
    sources: dict[str, Edge | None] = dataclasses.field(default_factory=dict)  # by input
    samples: list[Sample] = dataclasses.field(default_factory=list)
    varied: set[str] = dataclasses.field(default_factory=set)  # numbers that had a second value
    starts: dict[int, set[Start]] = dataclasses.field(default_factory=dict)  # by carried buffer

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def restarted(self) -> set[int]:
        """The buffers that the program gives their first values before each tick."""
        fresh = {Start.RESTORED}, {Start.RESTORED, Start.UNKNOWN}
        return {number for number, starts in self.starts.items() if starts in fresh}

    def is_constant(self, port: Port) -> bool:
        """Whether an input is a module's array that nothing changes, and so needs no port."""
        return port.kind is Kind.MEMBER and self.sources[port.name] is None

    @property
    def inputs(self) -> list[Port]:
        return [port for port in self.program.inputs if not self.is_constant(port)]


def _own_state(program: Program, port: Port) -> Port | None:
    if port.kind not in (Kind.STATE, Kind.MEMBER):
        return None
    return next((x for x in program.outputs if x.name == state_output(port.name)), None)


class Graph:
    """Its methods raise ExportError."""

    def __init__(self, sample_count: int) -> None:
        self.stages: dict[str, Stage] = {}
        self.origins = Origins()
        self.tick = 0
        self._done = 0  # stages of this tick
        self._sample_count = sample_count

    def begin(self, name: str) -> None:
        """A tick ends when the first stage comes round again."""
        order = list(self.stages)
        if self._done == len(order) and name == next(iter(order), None):
            self.tick, self._done = self.tick + 1, 0
            self.origins.advance()
        is_new = not self.tick and name not in self.stages
        if not is_new and order[self._done : self._done + 1] != [name]:
            raise ExportError(
                f"it comes out of turn; each tick must run {', '.join(order)}, once each and in "
                f"that order{caller()}"
            )

    def _source(self, stage: Stage, port: Port) -> Edge | None:
        edge = self.origins.source(port)
        if edge or not self.tick or port.kind not in (Kind.STATE, Kind.MEMBER):
            return edge
        own = _own_state(stage.last, port)
        before = own or next(x for x in stage.program.inputs if x.name == port.name)
        was_rewritten = own and own.memory == port.memory and not self.origins.is_marked(own.memory)
        if was_rewritten or digest(before.values) != digest(port.values):
            raise ExportError(
                f"its state `{port.name}` was changed outside the stages; pass on what the stage "
                f"left, or declare it with input_tensors{port.place}"
            )
        return Edge(stage.name, own.name, is_feedback=True) if own else None

    def _check_undeclared(self, program: Program) -> None:
        """What a stage finds in a buffer is saved, and so cannot be another's results."""
        for buffer in program.buffers:
            use = buffer.constant or (buffer.carried if buffer.is_read_first else None)
            for memory in buffer.memories if use else ():
                if use and (maker := self.origins.maker(memory, not buffer.constant)):
                    raise ExportError(
                        f"{use.array} of {use.user} would be saved as a constant; declare it with "
                        f"input_tensors{use.place}\nsince it comes from {maker}"
                    )

    def _compare_with_earlier(self, stage: Stage, program: Program) -> None:
        for first, now in zip(stage.program.inputs, program.inputs):
            if now.is_number and digest(now.values) != digest(first.values):
                stage.varied.add(now.name)
        buffers = zip(stage.program.buffers, stage.last.buffers, program.buffers)
        for number, (earliest, last, buffer) in enumerate(buffers):
            if not buffer.carried:
                continue
            is_same = buffer.memories == last.memories and hash(buffer.initial) == last.left
            start = Start.RESTORED if buffer.initial == earliest.initial else Start.OTHER
            if start is Start.RESTORED and is_same:
                if any(map(self.origins.doubts.overlapping, buffer.memories)):
                    start = Start.UNKNOWN
                elif any(map(self.origins.is_marked, buffer.memories)):
                    start = Start.OTHER
            stage.starts.setdefault(number, set()).add(start)

    def add(self, program: Program) -> None:
        stage = self.stages.setdefault(program.name, Stage(program, program))
        if self.tick and (difference := stage.program.difference(program)):
            raise ExportError(difference)
        if self.tick:
            self._compare_with_earlier(stage, program)
        self._check_undeclared(program)
        for port in program.inputs:
            edge = self._source(stage, port)
            known = stage.sources.setdefault(port.name, edge)
            if self.tick == 1 and not known and edge and edge.is_feedback:
                stage.sources[port.name] = edge
            elif edge != known:
                raise ExportError(
                    f"its input `{port.name}` comes from {edge or 'outside'}, but came from "
                    f"{known or 'outside'}{port.place}"
                )
        if self.tick < self._sample_count:
            inputs, outputs = ({x.name: x.values for x in xs} for xs in program.ports())
            stage.samples.append(Sample(inputs, outputs, program.random_state))
        stage.last = program
        self._done += 1

    def finish(self, checks_numbers: bool) -> None:
        if not self.stages:
            raise ExportError("no stage was recorded; see annotate.input_tensors")
        if self._done < len(self.stages):
            missing = list(self.stages)[self._done]
            raise ExportError(f"the recording stops in the middle of a tick, before `{missing}`")
        self.origins.advance()
        self._check_constants()
        self._check_starts()
        if checks_numbers:
            self._check_numbers()
        for stage in () if self.tick else self.stages.values():
            self._join_state(stage)

    def _check_starts(self) -> None:
        for stage in self.stages.values():
            for number, starts in stage.starts.items():
                if starts == {Start.UNKNOWN} and (use := stage.program.buffers[number].carried):
                    raise ExportError(
                        f"in stage `{stage.name}`, {use.array} of {use.user} never changes, so "
                        "whether the work on it between ticks clears it is not known; "
                        f"fill it in the stage, or record a tick that changes it{use.place}"
                    )

    def _check_numbers(self) -> None:
        """Python can use a number unseen, as math.sqrt does. Only a second value shows that."""
        for stage in self.stages.values():
            for port in stage.program.inputs:
                if port.is_number and port.name not in stage.varied:
                    raise ExportError(
                        f"the number `{stage.name}/{port.name}` is always {port.values}, so "
                        "whatever Python makes of it would be frozen unnoticed; record a tick "
                        f"with another value, or leave it out of the inputs{port.place}"
                    )

    def _join_state(self, stage: Stage) -> None:
        """With one tick, state must be followed to where a second would have found it."""
        for port in stage.program.inputs:
            if port.kind in (Kind.STATE, Kind.MEMBER) and not stage.sources[port.name]:
                own = _own_state(stage.program, port)
                memory = (own or port).memory
                later = dataclasses.replace(port, memory=memory, values=memory.values())
                edge = self.origins.source(later)
                stage.sources[port.name] = edge or (
                    Edge(stage.name, own.name, True) if own else None
                )

    def _varying(self) -> Iterator[tuple[Memory, str]]:
        for stage in self.stages.values():
            for buffer in stage.last.buffers:
                for memory in buffer.memories if buffer.is_written else ():
                    yield memory, f"written by stage `{stage.name}`"
            for port in *stage.last.inputs, *stage.last.outputs:
                if port.kind not in (Kind.MEMBER, Kind.STATIC):
                    yield port.memory, f"`{stage.name}/{port.name}`"

    def _check_constants(self) -> None:
        """What one stage only reads, another may not change."""
        varying = MemoryMap(self._varying())
        for stage in self.stages.values():
            own = {port.memory for ports in stage.last.ports() for port in ports}
            uses = [(x.constant, y) for x in stage.last.buffers if x.constant for y in x.memories]
            for use, memory in uses:
                for known, what in varying.overlapping(memory):
                    if known not in own:
                        raise ExportError(
                            f"in stage `{stage.name}`, {use.array} of {use.user} is {what}, but "
                            "would be saved as a constant; declare it with input_tensors"
                            f"{use.place}"
                        )

    # ---- As the bundle describes it ----

    def edges(self) -> Iterator[tuple[Edge, Stage, Port]]:
        for stage in self.stages.values():
            for port in stage.inputs:
                if edge := stage.sources[port.name]:
                    yield edge, stage, port

    def flow(self, is_feedback: bool) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for edge, stage, port in self.edges():
            if edge.is_feedback == is_feedback:
                found.setdefault(f"{edge.stage}/{edge.port}", []).append(
                    f"{stage.name}/{port.name}"
                )
        return found

    def inputs(self) -> dict[str, list[str]]:
        found = {
            name: [port.name for port in stage.inputs if not stage.sources[port.name]]
            for name, stage in self.stages.items()
        }
        return {name: ports for name, ports in found.items() if ports}

    def outputs(self) -> dict[str, list[str]]:
        """Those that are not state, and that no later stage takes."""
        taken = self.flow(is_feedback=False)
        found = {
            name: [
                port.name
                for port in stage.program.outputs
                if port.kind in (Kind.OUTPUT, Kind.STATIC) and f"{name}/{port.name}" not in taken
            ]
            for name, stage in self.stages.items()
        }
        return {name: ports for name, ports in found.items() if ports}

    def initial_values(self) -> dict[str, Array]:
        return {
            f"{stage.name}/{port.name}": port.values
            for edge, stage, port in self.edges()
            if edge.is_feedback
        }
