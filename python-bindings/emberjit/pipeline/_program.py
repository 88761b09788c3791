"""A stage with no addresses left in it: what a bundle will run, and what each tick must repeat."""

import dataclasses
import enum
import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from emberjit import _native
from emberjit._caller import Place
from emberjit._memory import Memory, Shape
from emberjit._ndarray import Array
from emberjit.pipeline._dependents import Dependence
from emberjit.pipeline._errors import Use


class Backend(NamedTuple):
    model_path: Path | None = None  # of an ONNX model that stands for the stage
    as_operator: bool = False

    @classmethod
    def of(cls, export_with: str | None, parameters: Mapping[str, Any] | None) -> Self:
        if export_with not in (None, "emberjit", "onnx"):
            raise ValueError(f"export_with needs 'emberjit' or 'onnx', but got {export_with!r}")
        for key in (parameters or {}).keys() - {"model_path"}:
            raise ValueError(f"backend_params takes only 'model_path', but got {key!r}")
        if parameters:
            return cls(Path(os.fsdecode(parameters["model_path"])).absolute())
        return cls(as_operator=export_with == "onnx")


class View(NamedTuple):
    buffer: int
    offset_bytes: int
    dtype: np.dtype[Any]
    shape: Shape
    strides_bytes: Shape


class Kernel:
    """Equal to another that has the same IR."""

    def __init__(self, lowered: _native.LoweredKernel) -> None:
        self.lowered, self._identity = lowered, lowered.identity()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


class Argument(NamedTuple):
    name: str
    value: Memory | View | bytes | None  # Memory until its stage has closed
    dtype: np.dtype[Any] | None = None

    def shown(self) -> str:
        if not isinstance(self.value, bytes):
            return "another array, or one of another shape"
        return ", ".join(map(str, np.frombuffer(self.value, self.dtype)))


class Step(NamedTuple):
    """A launch. With no kernel, it sets its first argument to its second, an array or element."""

    title: str
    place: Place
    kernel: Kernel | None
    arguments: tuple[Argument, ...]


class Kind(enum.Enum):
    INPUT = enum.auto()
    ARGUMENT = enum.auto()  # of annotate.method: an input if it is read, an output if it is written
    STATE = enum.auto()
    MEMBER = enum.auto()  # of a module: state, unless nothing ever changes it
    OUTPUT = enum.auto()
    STATIC = enum.auto()


@dataclasses.dataclass
class Port:
    name: str
    kind: Kind
    memory: Memory
    values: Array  # on this tick
    semantics: dict[str, Any]
    place: Place
    buffer: int = 0
    is_number: bool = False
    made_by: Dependence | None = (
        None  # if it is an input that unrecorded work made from the stages'
    )

    def form(self) -> str:
        return f"`{self.name}`, {self.memory}"


@dataclasses.dataclass
class Buffer:
    size_bytes: int
    initial: bytes | None = None
    constant: Use | None = None  # if the stage only reads it
    carried: Use | None = None  # if it is no input, and yet may hold values of the tick before
    changed: Array | bool = (
        False  # if it is carried: for each element, whether the stage changed it
    )
    is_scratch: bool = False
    is_written: bool = False
    is_read_first: bool = False
    memories: set[Memory] = dataclasses.field(default_factory=set)
    # If it is a constant: itself, or the arrays that NumPy or PyTorch made it from in the stage.
    ancestors: set[Memory] = dataclasses.field(default_factory=set)


def state_output(name: str) -> str:
    return f"{name}_out"


@dataclasses.dataclass
class Program:
    name: str
    backend: Backend
    inputs: list[Port]
    outputs: list[Port]
    buffers: list[Buffer]
    steps: list[Step]
    random_state: tuple[int, int]
    place: Place  # of its end
    frozen: list[tuple[Use, object]]  # the objects that were passed by value

    def ports(self) -> tuple[list[Port], list[Port]]:
        return self.inputs, self.outputs

    def constants(self) -> list[tuple[Use, Memory]]:
        return [(x.constant, y) for x in self.buffers if x.constant for y in x.memories]

    def difference(self, later: "Program") -> str | None:
        """What another run of the stage did that replaying this one would not."""
        if self.backend != later.backend:
            return f"it is exported in another way{later.place}"
        for old, new in itertools.zip_longest(self.steps, later.steps):
            if found := _step_difference(old, new, later.place):
                return found
        for ports in zip(self.ports(), later.ports()):
            for first, second in itertools.zip_longest(*ports):
                was, now = (port.form() if port else "no port" for port in (first, second))
                if was != now:
                    return f"it has {now} where it had {was}{(second or first).place}"
                if first.buffer != second.buffer:
                    return f"`{second.name}` is another of its arrays{second.place}"
                if first.kind is Kind.STATIC and first.values.tobytes() != second.values.tobytes():
                    return f"the static output `{second.name}` has changed{second.place}"
        for before, after in zip(self.buffers, later.buffers):
            if (use := after.constant) and before.initial != after.initial:
                return (
                    f"{use.array} of {use.user} has other values, but would be saved as a "
                    f"constant; declare it with input_tensors or state_tensors{use.place}"
                )
        return None


def _step_difference(old: Step | None, new: Step | None, end: Place) -> str | None:
    if old is None:
        return new and f"it runs {new.title}, which it did not before{new.place}"
    if new is None:
        return f"it does not run {old.title}{old.place}\nbefore it ends{end}"
    if old.title != new.title:
        return f"it runs {new.title}{new.place}\nwhere it ran {old.title}{old.place}"
    if old.kernel != new.kernel:
        return (
            f"{new.title} is compiled anew, for a changed template, captured value or array "
            f"type{new.place}"
        )
    for was, now in zip(old.arguments, new.arguments):
        if isinstance(was.value, bytes) and was.value != now.value:
            return (
                f"{now.name} of {new.title} is {now.shown()}, but would be frozen at "
                f"{was.shown()}; declare it with input_tensors{new.place}"
            )
        if was.value != now.value:
            return f"{now.name} of {new.title} is {now.shown()}{new.place}"
    return None
