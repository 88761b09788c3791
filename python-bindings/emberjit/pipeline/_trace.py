"""One run of one stage, from its first annotation to its last."""

from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import numpy as np

from emberjit import _guard, _native
from emberjit._caller import caller
from emberjit._guard import Access, Guard
from emberjit._memory import Memory, MemoryMap
from emberjit.pipeline import _ports
from emberjit.pipeline._dependents import Dependence
from emberjit.pipeline._errors import Use
from emberjit.pipeline._layout import Layout
from emberjit.pipeline._model_stage import ModelCheck
from emberjit.pipeline._outside import Outside
from emberjit.pipeline._ports import Number, Tensor, TensorSemantics
from emberjit.pipeline._program import (
    Argument,
    Backend,
    Kernel,
    Kind,
    Port,
    Program,
    Step,
    state_output,
)
from emberjit.pipeline._regions import Region, Regions


class Leaf(NamedTuple):
    path: str
    given: object
    content: Memory | bytes
    dtype: np.dtype[Any]
    is_read: bool
    is_written: bool


class Launch:
    """See native/pipeline/capture.h. `leaves` has those that the code uses, by number."""

    def __init__(self, name: str, returns: bool, leaves: list[Any]) -> None:
        self.name, self.returns, self.leaf_count = name, returns, len(leaves)
        self.leaves: dict[int, Leaf] = {}
        for number, leaf in enumerate(leaves):
            if leaf:
                content = leaf[2] if isinstance(leaf[2], bytes) else Memory(*leaf[2])
                self.leaves[number] = Leaf(*leaf)._replace(content=content)

    def access(self, title: str, operation: str = "") -> Access:
        arrays = [(x, x.content) for x in self.leaves.values() if isinstance(x.content, Memory)]
        # An array that is passed by value is read too.
        given = [x.given for x in self.leaves.values() if isinstance(x.content, bytes)]
        read = [memory for leaf, memory in arrays if leaf.is_read] + _guard.memories_in(given)
        written = [memory for leaf, memory in arrays if leaf.is_written]
        return Access(title, read, written, operation, escapes=self.returns)


def _member_arrays(owner: object) -> dict[str, Memory]:
    found = {}
    for path, array in _ports.arrays_in(owner, "", repeats=True):
        try:
            found[path or "state"] = Memory.of(array)
        except TypeError:  # no kernel can have used it
            continue
    return {path: memory for path, memory in found.items() if memory.size_bytes}


class Trace:
    def __init__(self, name: str, outside: Outside, guard: Guard) -> None:
        self.name, self.place = name, caller()
        self.model_check = ModelCheck()  # in case a model stands for it
        self._outside, self._guard = outside, guard
        self.problems: list[str] = []  # why its kernels could not be replayed
        self.refuse = self.problems.append
        self.regions = Regions(self.refuse)
        self.kept: list[object] = []
        self._inputs: dict[str, Port] = {}
        self._outputs: dict[str, Port] = {}
        self._foreign: list[Port] = []  # inputs that are not ndarrays or fields
        self._made_outside: list[tuple[Memory, Use, Dependence]] = []  # which steps then used
        self._frozen: list[tuple[Use, object]] = []
        # For each array that unrecorded work made in the stage: the older ones that it came from.
        self._ancestors = MemoryMap[set[Memory]]()
        self._unwatchable: str | None = None
        self._updates: dict[str, Memory] = {}
        self._modules: dict[int, tuple[object, dict[str, Memory]]] = {}
        self._steps: list[Step] = []
        self._assigned: set[Memory] = set()  # written whole before anything read them
        self._random_state = _native.random_state()

    def name_of(self, memory: Memory) -> str:
        for port in self._inputs.values():
            if port.memory.overlaps(memory):
                return f"`{port.name}`"
        region = self.regions.find(memory)
        if region and region.last:
            return f"{region.last.array} of {region.last.user}"
        return str(memory)

    # ---- Annotations ----

    def _add(self, ports: dict[str, Port], tensor: Tensor, kind: Kind) -> Port:
        if tensor.name in ports:
            raise ValueError(f"stage `{self.name}` already has a port named `{tensor.name}`")
        if not (tensor.is_ours or kind is Kind.STATIC or _guard.can_watch(tensor.array)):
            library = type(tensor.array).__module__.partition(".")[0]
            self._unwatchable = self._unwatchable or (
                f"`{tensor.name}` is an array of {library}'s, and what Python does with those "
                "cannot be watched; use an ndarray, a field, a NumPy array or a PyTorch tensor"
                f"{caller()}"
            )
        self._guard.track(tensor.memory, tensor.array)
        values = tensor.memory.values()
        port = Port(tensor.name, kind, tensor.memory, values, tensor.semantics, caller())
        ports[tensor.name] = port
        return port

    def declare(self, entry: TensorSemantics, kind: Kind) -> Any:
        """Adds inputs, and gives what the stage must use for them."""
        given = value = entry.ref
        if kind is Kind.INPUT and _ports.is_number(given):
            given = _ports.stand_in(entry.name, given)
            value = given.cell
        for tensor in _ports.tensors_of(entry, value):
            if self.regions.find(tensor.memory) and (
                self.is_written(tensor.memory)
                or any(port.memory.overlaps(tensor.memory) for port in self._inputs.values())
            ):
                self.refuse(
                    f"the input `{tensor.name}` shares memory with {self.name_of(tensor.memory)}, "
                    f"which the stage has already declared or written{caller()}"
                )
            port = self._add(self._inputs, tensor, kind)
            port.is_number = value is not given
            port.made_by = self._outside.dependents.made_outside(port.memory)
            self._outside.claim(f"`{port.name}`", port.memory, kind is Kind.STATE)
            self.regions.touch(port.memory, Use("its declaration", f"`{port.name}`", port.place))
            if not tensor.is_ours:
                self._foreign.append(port)
        return given

    def update(self, entry: TensorSemantics) -> None:
        for name, memory, *_ in _ports.tensors_of(entry, entry.ref):
            state = self._inputs.get(name)
            if state is None or state.kind is not Kind.STATE:
                raise ValueError(f"stage `{self.name}` has no state named `{name}`")
            if (memory.dtype, memory.shape) != (state.memory.dtype, state.memory.shape):
                raise ValueError(f"the state {state.form()}, cannot become {memory}")
            self._updates[name] = memory

    def add_module(self, owner: object) -> None:
        if id(owner) not in self._modules:
            self._modules[id(owner)] = owner, _member_arrays(owner)

    def publish(self, outputs: list[TensorSemantics], statics: list[TensorSemantics]) -> None:
        for entry in outputs:
            for tensor in _ports.tensors_of(entry, entry.ref):
                self._add(self._outputs, tensor, Kind.OUTPUT)
        for entry in statics:
            is_number = _ports.is_number(entry.ref)
            value = _ports.stand_in(entry.name, entry.ref).cell if is_number else entry.ref
            for tensor in _ports.tensors_of(entry, value):
                self._add(self._outputs, tensor, Kind.STATIC)

    # ---- Steps ----

    def _touch(self, memory: Memory, use: Use, reads: bool, writes: bool, overwrites: bool) -> None:
        if (reads or not overwrites) and (made := self._outside.dependents.made_outside(memory)):
            self._made_outside.append((memory, use, made))
        if not self.regions.touch(memory, use, reads, writes, overwrites).reader and overwrites:
            self._assigned.add(memory)
        if writes:
            self._outside.claim(f"{use.array} of {use.user}", memory, is_result=True)

    def freeze(self, use: Use, given: object, read: list[Memory]) -> None:
        """Notes a value that goes into the bundle as it is now."""
        self._frozen.append((use, given))
        if found := self._outside.dependents.of(read):
            self._refuse_frozen(use, found)

    def _refuse_frozen(self, use: Use, found: Dependence) -> None:
        self.refuse(
            f"{use.array} of {use.user} would be saved as a constant; compute it in a kernel, or "
            f"declare it with input_tensors{use.place}\nsince it comes from "
            f"{found.story or found.name}"
        )

    def _value(self, use: Use, given: object, packed: bytes, dtype: Any) -> Memory | bytes:
        """An argument that is passed by value is frozen, unless it comes from a known array."""
        source = given.cell if isinstance(given, Number) else given
        read = _guard.memories_in(given)
        if not (isinstance(source, np.ndarray) and read and self.regions.find(read[0])):
            self.freeze(use, given, read)
            return packed
        memory = read[0]
        if memory.dtype != dtype or not source.flags.c_contiguous:
            self.refuse(
                f"{use.array} of {use.user} needs contiguous {dtype}, and Python converts it from "
                f"{self.name_of(memory)}, which is {memory.dtype}; give that as np.{dtype}"
                f"{use.place}"
            )
        self.regions.touch(memory, use, reads=True)
        return Memory(memory.address, memory.dtype, (), (), False, source)

    def launch(self, title: str, kernel: Kernel, launch: Launch, is_eager: bool) -> None:
        place = caller()
        if launch.returns:
            self.refuse(
                f"{title} returns a value to Python; write it to an array, as `out=` or "
                f"`keepdims=True` has a reduction do{place}"
            )
        arguments = [Argument("", None)] * launch.leaf_count
        # What it reads comes first, so that no such array seems to begin by being overwritten.
        for number, leaf in sorted(launch.leaves.items(), key=lambda item: item[1].is_written):
            use, value = Use(title, f"`{leaf.path}`", place), leaf.content
            if isinstance(value, bytes):
                value = self._value(use, leaf.given, value, leaf.dtype)
            elif value.size_bytes:
                overwrites = is_eager and leaf.is_written and not leaf.is_read
                self._touch(value, use, leaf.is_read, leaf.is_written, overwrites)
            arguments[number] = Argument(use.array, value, leaf.dtype)
        self._steps.append(Step(title, place, kernel, tuple(arguments)))

    def assign(self, title: str, target: Memory, source: Memory | bytes) -> None:
        place = caller()
        if isinstance(source, Memory):
            self._touch(source, Use(title, "the source", place), True, False, overwrites=False)
        self._touch(target, Use(title, "the target", place), False, True, overwrites=True)
        arguments = Argument("the target", target), Argument("the source", source, target.dtype)
        self._steps.append(Step(title, place, None, arguments))

    def _ancestors_of(self, memories: Iterable[Memory]) -> set[Memory]:
        found: set[Memory] = set()
        for memory in memories:
            made = self._ancestors.overlapping(memory)
            found.update(*(older for _, older in made))
            if not any(known.covers(memory) for known, _ in made):
                found.add(memory)
        return found

    def note_unrecorded(self, access: Access, is_on_its_thread: bool, sets_all: bool) -> None:
        """Work that is done while the stage is open, but is no step of it."""
        found = self._outside.note(access, sets_all)
        ancestors = self._ancestors_of(access.read)
        for memory in access.written:
            self._ancestors[memory] = ancestors
        for memory in filter(self.regions.find, access.written):
            self.refuse(
                f"{access.title} writes {self.name_of(memory)}, and the bundle would lack that; do "
                f"it with a kernel, a fill or a copy of emberjit's, on the stage's thread{caller()}"
            )
        # Another thread may well be logging an earlier tick.
        if access.escapes and found and (is_on_its_thread or found.tick == self._outside.tick):
            self.refuse(
                f"{access.title} gives Python values from {found.name}, and the bundle would lack "
                "what Python decides by them; branch in a kernel, or read them after the last "
                f"stage{caller()}"
            )

    # ---- Closing ----

    def is_written(self, memory: Memory) -> bool:
        region = self.regions.find(memory)
        return bool(region and region.writer)

    def _add_state_output(self, name: str, memory: Memory, kind: Kind) -> None:
        self._add(self._outputs, Tensor(state_output(name), memory, {}), kind)

    def _close_arguments(self) -> None:
        returned = {port.memory for port in self._outputs.values()}
        for port in [port for port in self._inputs.values() if port.kind is Kind.ARGUMENT]:
            region = self.regions[port.memory]
            if region.writer and port.memory not in returned:
                self._add(self._outputs, Tensor(port.name, port.memory, {}), Kind.OUTPUT)
            is_result = region.writer and (not region.reader or port.memory in self._assigned)
            if is_result or not (region.first or port.memory in returned):
                del self._inputs[port.name]

    def _close_module(self, owner: object, before: dict[str, Memory]) -> None:
        after = _member_arrays(owner)
        moved = {
            after[path] for path in before.keys() & after.keys() if after[path] != before[path]
        }
        moved |= {port.memory for port in self._outputs.values()}
        first_paths: dict[Memory, str] = {}
        for path, memory in before.items():
            first = first_paths.setdefault(memory, path)
            if after.get(path, memory) != after.get(first, memory):
                self.refuse(
                    f"`{first}` and `{path}` of its module start as one array and end as two; "
                    f"give each an array of its own{self.place}"
                )
        taken = {self.regions[port.memory] for port in self._inputs.values()}
        for path, memory in sorted(before.items(), key=lambda item: -item[1].size_bytes):
            if memory in moved and not self.regions.find(memory):
                self.regions.touch(memory, Use("the module", f"`{path}`", self.place))
            region = self.regions.find(memory)
            if region in taken:
                continue
            result = after.get(path, memory)
            while path in self._inputs or state_output(path) in self._outputs:
                path += "_"
            if region and (region.first or memory in moved) and region.initial is not None:
                region = self.regions.touch(memory, Use("the module", f"`{path}`", self.place))
                port = self._add(self._inputs, Tensor(path, memory, {}), Kind.MEMBER)
                port.values = memory.within(region.initial or b"", region.begin)
            if region:
                taken.add(region)
            if result != memory or self.is_written(memory):
                self._add_state_output(path, result, Kind.MEMBER)

    def _check_ports(self) -> None:
        for port in self._outputs.values():
            if port.kind is Kind.STATIC:
                continue
            if not self.regions.find(port.memory):
                self.refuse(
                    f"no kernel, fill or copy in the stage writes its output `{port.name}`; a "
                    f"constant belongs in static_outputs{port.place}"
                )
            self.regions.touch(port.memory, Use("the stage's end", f"`{port.name}`", port.place))
        published = {
            self.regions[x.memory] for x in self._outputs.values() if x.kind is Kind.OUTPUT
        }
        for port in self._foreign:
            region = self.regions[port.memory]
            if not region.first and region not in published:
                self.refuse(
                    f"no kernel or copy uses the input `{port.name}`, and what Python makes of it "
                    f"would be frozen; pass on what input_tensors gives{port.place}"
                )

    def _check_made_outside(self, scratch: Container[Region | None]) -> None:
        ports = MemoryMap((x.memory, x) for x in self._inputs.values() if x.kind is not Kind.MEMBER)
        for memory, use, made in self._made_outside:
            is_input = any(known.covers(memory) for known, _ in ports.overlapping(memory))
            if is_input or self.regions[memory] in scratch:
                continue
            if not self.is_written(memory):
                self._refuse_frozen(use, made)
                continue
            self.refuse(
                f"{use.user} may keep or use what it finds in {use.array}, and the bundle would "
                "lack the work that put it there; do that in the stage, or to a copy"
                f"{use.place}\nIt is written by {made.story}"
            )

    def close(self, backend: Backend, scratch: Iterable[Memory], is_dry: bool) -> Program:
        """In a dry run, or if a model stands for it, it has ports and no steps."""
        for region in self.regions:
            self.regions.check(region)
        for name, port in self._inputs.items():
            if port.kind is Kind.STATE:
                self._add_state_output(name, self._updates.get(name, port.memory), Kind.STATE)
        if not backend.model_path:
            self._close_arguments()
            for owner, before in self._modules.values():
                self._close_module(owner, before)
        inputs, outputs = list(self._inputs.values()), list(self._outputs.values())
        program = Program(
            self.name, backend, inputs, outputs, [], [], self._random_state, caller(), self._frozen
        )
        if is_dry or backend.model_path:
            self.problems.clear()
        if is_dry:
            return program
        if self._unwatchable:
            self.refuse(self._unwatchable)
        if backend.model_path:
            ends = ([port.memory for port in ports] for ports in program.ports())
            if problem := self.model_check.problem(*ends):
                self.refuse(problem)
            return program
        self._check_ports()
        declared = {self.regions.find(memory) for memory in scratch}
        self._check_made_outside(declared)
        layout = Layout(program, self.regions, declared)
        layout.lay_out(self._steps)
        given = MemoryMap((port.memory, port) for port in inputs)
        for buffer in program.buffers:
            saved = [x for x in buffer.memories if buffer.constant and not given.overlapping(x)]
            buffer.ancestors = self._ancestors_of(saved)
        allowed = declared | layout.with_ports
        for region in self.regions:
            if (use := region.writer) and region.initial is not None and region not in allowed:
                self.refuse(
                    f"{use.user} writes {use.array}, which is not declared. Make it an output, or "
                    "state (state_tensors, module), or, if no tick reads what the one before left "
                    f"in it, scratch (register_buffer, or a fill first){use.place}"
                )
        return program
