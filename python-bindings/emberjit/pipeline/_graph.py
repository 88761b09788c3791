"""The stages and edges of a recording, which every tick must repeat."""

from collections import defaultdict
from collections.abc import Iterator

from emberjit._caller import caller
from emberjit._memory import Memory, MemoryMap, digest
from emberjit._ndarray import Array
from emberjit.pipeline._errors import ExportError, Use
from emberjit.pipeline._history import BufferHistory, InputHistory, Values, made_anew, values_of
from emberjit.pipeline._origins import Edge
from emberjit.pipeline._outside import Outside, PortName
from emberjit.pipeline._program import Kind, Port, Program, state_output
from emberjit.pipeline._samples import Sample, Samples


class Stage:
    def __init__(self, program: Program, sample_count: int) -> None:
        self.name = program.name
        self.program = self.last = program  # of the first tick, and of the latest
        self.sources: dict[str, Edge | None] = {}  # by input
        self.samples = Samples(sample_count)
        self.given = defaultdict[str, InputHistory](InputHistory)
        self.carried = defaultdict[int, BufferHistory](BufferHistory)

    @property
    def restarted(self) -> set[int]:
        """The buffers that the program gives their first values before each tick."""
        return {number for number, history in self.carried.items() if history.is_restarted}

    def is_constant(self, port: Port) -> bool:
        """Whether an input is a module's array that nothing changes, and so needs no port."""
        return port.kind is Kind.MEMBER and self.sources[port.name] is None

    @property
    def inputs(self) -> list[Port]:
        return [port for port in self.program.inputs if not self.is_constant(port)]


def _has_state_output(program: Program, port: Port) -> bool:
    return any(x.name == state_output(port.name) for x in program.outputs)


class Graph:
    """Its methods raise ExportError."""

    def __init__(self, outside: Outside, sample_count: int) -> None:
        self.stages: dict[str, Stage] = {}
        self._outside, self._origins = outside, outside.origins
        self._done = 0  # stages of this tick
        self._sample_count = sample_count
        self._computed: Use | None = None  # a frozen value that the program makes on each tick

    @property
    def tick(self) -> int:
        return self._outside.tick

    def begin(self, name: str) -> None:
        """A tick ends when the first stage comes round again."""
        order = list(self.stages)
        if self._done == len(order) and name == next(iter(order), None):
            self._done = 0
            self._outside.advance()
        is_new = not self.tick and name not in self.stages
        if not is_new and order[self._done : self._done + 1] != [name]:
            raise ExportError(
                f"it comes out of turn; each tick must run {', '.join(order)}, once each and in "
                f"that order{caller()}"
            )
        if self._outside.late_read:
            raise ExportError(self._outside.late_read)

    def _source(self, stage: Stage, port: Port) -> Edge | None:
        edge = self._origins.source(port)
        if edge or not self.tick or port.kind not in (Kind.STATE, Kind.MEMBER):
            return edge
        last = next(x for x in stage.last.inputs if x.name == port.name)
        is_same = last.memory == port.memory and digest(last.values) == digest(port.values)
        if _has_state_output(stage.last, port) or not is_same:
            raise ExportError(
                f"its state `{port.name}` was changed outside the stages; pass on what the stage "
                f"left, or declare it with input_tensors{port.place}"
            )
        return None

    def _check_undeclared(self, program: Program) -> None:
        """What a stage finds in a buffer is saved, and so cannot be another's results."""
        for buffer in program.buffers:
            use = buffer.constant or (buffer.carried if buffer.is_read_first else None)
            for memory in buffer.memories if use else ():
                if use and (maker := self._origins.maker(memory, not buffer.constant)):
                    raise ExportError(
                        f"{use.array} of {use.user} would be saved as a constant; declare it with "
                        f"input_tensors{use.place}\nsince it comes from {maker}"
                    )

    def _latest_outputs(self) -> dict[Values, set[PortName]]:
        """By their values. One that only repeats an input of this tick is left out."""
        found = defaultdict[Values, set[PortName]](set)
        for stage in self.stages.values():
            for port in stage.last.outputs:
                found[values_of(port)].add(PortName(stage.name, port.name))
        for stage in list(self.stages.values())[: self._done]:
            for port in stage.last.inputs:
                if not stage.sources[port.name]:
                    found.pop(values_of(port), None)
        return found

    def _compare_with_earlier(self, stage: Stage, program: Program) -> None:
        outputs = self._latest_outputs()
        for before, now in zip(stage.last.inputs, program.inputs):
            stage.given[now.name].add(before, now, outputs)
        buffers = zip(stage.program.buffers, stage.last.buffers, program.buffers)
        for number, (first, last, buffer) in enumerate(buffers):
            if (use := buffer.constant) and buffer.ancestors != last.ancestors:
                raise ExportError(
                    f"{use.array} of {use.user} would be saved as a constant, but is made before "
                    "the stage on each tick, perhaps from an input; make it once or in the stage, "
                    f"or declare it with input_tensors{use.place}"
                )
            if buffer.carried:
                stage.carried[number].add(first, last, buffer, self._origins)
        self._computed = self._computed or made_anew(stage.last, program)

    def add(self, program: Program) -> None:
        stage = self.stages.setdefault(program.name, Stage(program, self._sample_count))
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
        inputs, outputs = ({x.name: x.values for x in xs} for xs in program.ports())
        stage.samples.append(Sample(inputs, outputs, program.random_state))
        stage.last = program
        self._done += 1

    def finish(self, is_dry: bool) -> None:
        if not self.stages:
            raise ExportError("no stage was recorded; see annotate.input_tensors")
        if self._done < len(self.stages):
            missing = list(self.stages)[self._done]
            raise ExportError(f"the recording stops in the middle of a tick, before `{missing}`")
        self._check_constants()
        if not self.tick:
            raise ExportError(
                "one tick cannot show what feeds back, or which values are constant; record two or "
                f"more, with other inputs in each{next(iter(self.stages.values())).program.place}"
            )
        if is_dry:
            return
        for stage in self.stages.values():
            for number, history in stage.carried.items():
                buffer = stage.program.buffers[number]
                if buffer.carried and not buffer.is_scratch:
                    history.check(stage.name, buffer.carried)
        self._check_inputs()
        self._check_edits()

    def _check_inputs(self) -> None:
        """Python can make a constant from an input before its stage begins, where nothing watches.
        Only a second value of the input shows that."""
        given = [
            (PortName(stage.name, port.name), port, stage.given[port.name])
            for stage in self.stages.values()
            for port in stage.inputs
            if not stage.sources[port.name]
        ]
        is_any_varied = any(history.has_varied for _, _, history in given)
        for name, port, history in given:
            if history.has_varied and history.twins and history.is_telling:
                raise ExportError(
                    f"the input {name} always equals {min(history.twins)}, but is not a plain copy "
                    "of it; pass on that array or a copy, and do any other work on it in a stage"
                    f"{port.place}"
                )
            is_set = history.has_moved or name in self._outside.handled
            if history.has_varied or not is_set:
                continue
            if port.is_number or not is_any_varied or self._computed:
                subject = f"the input {name} is always the same"
                if port.is_number:
                    subject = f"the number {name} is always {port.values}"
                suspect = self._computed
                such = f", such as {suspect.array} of {suspect.user}," if suspect else ""
                raise ExportError(
                    f"{subject}, so whatever Python makes of it{such} would be frozen unnoticed; "
                    f"record a tick with another value, or leave it out of the inputs{port.place}"
                )

    def _check_edits(self) -> None:
        """The program may reset an output of the pipeline, or give it back as an input."""
        inputs = {port.memory for stage in self.stages.values() for port in stage.last.inputs}
        for name, story in self._outside.edits.items():
            stage = self.stages[name.stage]
            port = next(x for x in stage.last.outputs if x.name == name.port)
            is_taken = port.memory in inputs or port.buffer in stage.restarted
            if name.port in self.outputs().get(name.stage, ()) and not is_taken:
                raise ExportError(
                    f"the output {name} is changed after its stage, so the bundle would give other "
                    "values than the program uses; do that in the stage, or to a copy. It is "
                    f"written by {story}"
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
            for use, memory in stage.last.constants():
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
