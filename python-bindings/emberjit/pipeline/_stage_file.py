"""What a stage is made of, and the file that holds it. docs/bundle-format.md has the layout."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

STAGE_FORMAT = 1
KERNEL_ABI = 2  # EJ_KERNEL_ABI, in base/artifact.h


@dataclass(frozen=True)
class Buffer:
    """Memory of one stage, which lasts from tick to tick."""

    size_bytes: int
    initial: bytes | None = None  # None for zeros


@dataclass(frozen=True)
class Port:
    """A whole buffer, row-major."""

    name: str
    dtype: str  # NumPy's name
    shape: tuple[int, ...]
    buffer: int = 0
    semantics: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class View:
    """An array in a buffer or, with no axes, a value that is read there at each launch."""

    buffer: int
    offset_bytes: int
    shape: tuple[int, ...]
    strides_bytes: tuple[int, ...]


@dataclass(frozen=True)
class Code:
    artifact: bytes
    places: tuple[str, ...] = ()  # in the source, of each of its sites


@dataclass(frozen=True)
class Launch:
    code: Code
    arguments: Sequence[View | bytes | None]  # for each leaf; None if the code does not use it


@dataclass(frozen=True)
class Fill:
    buffer: int
    offset_bytes: int
    size_bytes: int
    element: bytes


@dataclass(frozen=True)
class Copy:
    to_buffer: int
    to_offset_bytes: int
    from_buffer: int
    from_offset_bytes: int
    size_bytes: int


Step = Launch | Fill | Copy


@dataclass(frozen=True)
class KernelStage:
    name: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    buffers: Sequence[Buffer]
    steps: Mapping[str, Sequence[Step]]  # by target


def _words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def _blob(data: bytes) -> bytes:
    return _words(len(data)) + data


def _string(text: str) -> bytes:
    return _blob(text.encode(errors="replace") + b"\0")


def _list(items: Iterable[bytes]) -> bytes:
    parts = list(items)
    return b"".join([_words(len(parts)), *parts])


def _buffer(buffer: Buffer) -> bytes:
    initial = buffer.initial or b""
    if initial.count(0) == len(initial):
        initial = b""
    return struct.pack("<QI", buffer.size_bytes, bool(initial)) + initial


def _port(port: Port) -> bytes:
    shape = _words(len(port.shape), *port.shape)
    return _string(port.name) + _string(port.dtype) + shape + _words(port.buffer)


def _argument(argument: View | bytes | None) -> bytes:
    if argument is None:
        return _words(0)
    if isinstance(argument, bytes):
        return _words(1) + _blob(argument)
    ndim = len(argument.shape)
    place = (argument.buffer, argument.offset_bytes)
    return struct.pack(
        f"<IIQI{ndim}I{ndim}q", 2, *place, ndim, *argument.shape, *argument.strides_bytes
    )


def _shortest(element: bytes) -> bytes:
    """A byte or a word, which a GPU can repeat by itself, if `element` is made of one."""
    for size in (1, 4):
        if element[:size] * (len(element) // size) == element:
            return element[:size]
    return element


def _step(step: Step, codes: dict[Code, int]) -> bytes:
    if isinstance(step, Launch):
        index = codes.setdefault(step.code, len(codes))
        return _words(0, index) + _list(map(_argument, step.arguments))
    if isinstance(step, Fill):
        where = struct.pack("<IIQQ", 1, step.buffer, step.offset_bytes, step.size_bytes)
        return where + _blob(_shortest(step.element))
    where = struct.pack("<IIQQ", 2, step.to_buffer, step.to_offset_bytes, step.size_bytes)
    return where + struct.pack("<IQ", step.from_buffer, step.from_offset_bytes)


def _program(steps: Sequence[Step]) -> bytes:
    codes: dict[Code, int] = {}
    listed = _list(_step(step, codes) for step in steps)
    return _list(_blob(code.artifact) + _list(map(_string, code.places)) for code in codes) + listed


def stage_file(stage: KernelStage) -> bytes:
    return b"".join(
        [
            b"EJSTAGE\0",
            _words(STAGE_FORMAT, KERNEL_ABI),
            _list(map(_buffer, stage.buffers)),
            _words(len(stage.inputs), len(stage.outputs)),
            *map(_port, [*stage.inputs, *stage.outputs]),
            _list(_string(name) + _blob(_program(steps)) for name, steps in stage.steps.items()),
        ]
    )
