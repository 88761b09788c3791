"""Follows the work that a bundle will not repeat, on any thread: all that happens between stages,
and whatever NumPy, PyTorch and Python do at any time. It judges the work by what it reads and
writes, and never by whether a value changed, since a limit may not act while it is recorded."""

import dataclasses
from typing import NamedTuple

from emberjit._caller import caller
from emberjit._guard import Access
from emberjit._memory import Memory, MemoryMap
from emberjit.pipeline._dependents import Dependence, Dependents
from emberjit.pipeline._errors import Use
from emberjit.pipeline._origins import Origins
from emberjit.pipeline._program import Kind, Program


class PortName(NamedTuple):
    stage: str
    port: str

    def __str__(self) -> str:
        return f"`{self.stage}/{self.port}`"


@dataclasses.dataclass
class _Arrays:
    """Those that one stage used the last time that it ran."""

    inputs: MemoryMap[PortName]
    outputs: MemoryMap[PortName]
    constants: MemoryMap[Use]


class Outside:
    def __init__(self) -> None:
        self.tick = 0
        self.origins, self.dependents = Origins(), Dependents()
        self.late_read: str | None = None  # Python has read this tick's values since the last stage
        self.handled: set[PortName] = set()  # inputs that the program has written or read
        self.edits: dict[PortName, str] = {}  # outputs that it has changed in place, and how
        self._stages: dict[str, _Arrays] = {}
        self._sources = MemoryMap[Memory]()  # of the copies since the last stage, by target

    def advance(self) -> None:
        """A tick has ended."""
        self.origins.advance()
        self.dependents.keep_tick(self.tick)
        self.tick, self.late_read = self.tick + 1, None

    def is_watched(self, memory: Memory) -> bool:
        return self.dependents.of([memory]) is not None or any(
            arrays.constants.overlapping(memory)
            or arrays.inputs.overlapping(memory)
            or arrays.outputs.overlapping(memory)
            for arrays in self._stages.values()
        )

    # ---- What stages do ----

    def begin_stage(self, name: str) -> None:
        if name in self._stages:  # it may now write its outputs again
            self._stages[name].outputs = MemoryMap()

    def claim(self, name: str, memory: Memory, is_result: bool) -> None:
        """A stage has declared an array or written it."""
        if memory.owner is None:  # it is an eager operation's own, which Python cannot reach
            return
        before = self.dependents.of([memory])
        is_result = is_result or bool(before and before.tick == self.tick and before.is_result)
        claimed = Dependence(self.tick, is_result, name)
        self.dependents.add(memory, claimed)
        # After `x.from_numpy(reading)`, a test of `reading` is a test of the input `x`.
        if (source := self._sources.values.get(memory)) and not self.dependents.of([source]):
            self.dependents.add(source, claimed._replace(is_result=False))

    def end_stage(self, program: Program) -> None:
        name = program.name
        for port in program.outputs:
            if port.kind is not Kind.STATIC:
                is_result = bool(program.backend.model_path)
                self.claim(f"`{name}/{port.name}`", port.memory, is_result)
        self._stages[name] = _Arrays(
            MemoryMap((x.memory, PortName(name, x.name)) for x in program.inputs),
            MemoryMap((x.memory, PortName(name, x.name)) for x in program.outputs),
            MemoryMap(
                (memory, use) for use, memory in program.constants() if memory.owner is not None
            ),
        )
        self._sources = MemoryMap()

    # ---- What anything else does ----

    def note(self, access: Access, sets_all: bool = True) -> Dependence | None:
        """Gives what it reads. Without `sets_all`, it may leave some of the elements that it does
        not read as they were, as a kernel may."""
        found = self.dependents.of(access.read)
        if access.escapes:
            self._note_handling(access.read)
        self._note_handling(access.written)
        for memory in access.written:
            self._write(access, memory, found, sets_all and memory not in access.read)
        return found

    def note_between_stages(self, access: Access, sets_all: bool = True) -> None:
        """Whether the tick has ended is known only later."""
        found = self.note(access, sets_all)
        if access.escapes and found and found.tick == self.tick and not self.late_read:
            self.late_read = (
                f"{access.title} gives Python values from {found.name} before the tick has ended, "
                "and the bundle would lack what Python decides by them; branch in a kernel, or "
                f"keep a copy and read it after the last stage{caller()}"
            )

    def _note_handling(self, memories: list[Memory]) -> None:
        for arrays in self._stages.values():
            self.handled.update(
                x for memory in memories for _, x in arrays.inputs.overlapping(memory)
            )

    def _write(
        self, access: Access, memory: Memory, read: Dependence | None, is_whole: bool
    ) -> None:
        story = f"{access.title}, which is not recorded{caller()}"
        source = access.read[0] if access.is_copy and is_whole else None
        if source and (source.dtype, source.shape) == (memory.dtype, memory.shape):
            self.origins.copy(memory, source, story)
        elif is_whole:
            self.origins.overwrite(memory, story)
        else:
            self.origins.spoil(memory, story)
        if source:
            self._sources[memory] = source
        for arrays in self._stages.values():
            for known, name in arrays.outputs.overlapping(memory):
                if (read and read.is_result) or (is_whole and not memory.covers(known)):
                    self.edits.setdefault(name, story)
            for _, use in arrays.constants.overlapping(memory):
                read = read or Dependence(self.tick, False, use.array)
        if read:
            self.dependents.add(memory, read._replace(story=(source and read.story) or story))
        elif is_whole:
            self.dependents.forget(memory)
