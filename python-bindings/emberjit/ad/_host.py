"""Follows values that leave the kernels for Python, in case they come back.

A number that Python reads is a marked float (see native/watch/marked.c), which keeps its mark
through arithmetic. Values can also *escape* to where no mark follows: into a NumPy array, or
through `math.sin`. From then on any float that Python gives to the kernels may have been computed
from them. It counts as a constant only if it is known to be older: it is a literal, or the program
held that very number, or an array with those values, at the moment of the escape.
"""

import dataclasses
import dis
import functools
import gc
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from emberjit import _native, _observer
from emberjit._caller import Place, caller, is_in_library
from emberjit._guard import is_tensor
from emberjit._matrix import Matrix
from emberjit._memory import Memory, MemoryMap
from emberjit._ndarray import Viewable
from emberjit._struct import Struct
from emberjit.ad._marks import Cut

# These bound the time that an escape takes. What they leave out is not known to be a constant.
SEARCH_DEPTH = 5  # from a variable, where an attribute may take two steps
MOST_SEARCHED = 20_000  # objects
MOST_COPIED_BYTES = 16 << 20

_REMEDY = (
    "Do the computation in a kernel. If the value is meant as a constant, pass ti.stop_grad(value) "
    "in its place, or read it in a @ti.ad.no_grad function."
)


class Read:
    """The mark of the numbers that one line reads from one array or kernel."""

    def __init__(self, story: str, on_escape: Callable[[str], None]) -> None:
        self.story, self._on_escape = story, on_escape

    def escape(self, is_converted: bool) -> None:
        """`is_converted` says that C code asks for it as a float."""
        frame = sys._getframe(1)
        if not (is_converted and _only_shows_or_tests(frame.f_code, frame.f_lasti)):
            self._on_escape(self.story)


@functools.lru_cache(maxsize=256)
def _only_shows_or_tests(code: CodeType, offset: int) -> bool:
    """Whether an instruction is the `%` of `"%.3f" % x`, or the call of `if math.isnan(x)`."""
    instructions = list(dis.get_instructions(code))
    own = [x for x in instructions if x.offset <= offset][-1]
    skipped = ("EXTENDED_ARG", "CALL") if own.opname == "PRECALL" else ("EXTENDED_ARG",)
    later = (x.opname for x in instructions if x.offset > offset and x.opname not in skipped)
    is_tested = next(later, "").startswith(("POP_JUMP", "TO_BOOL", "UNARY_NOT"))
    return (own.opname, own.argrepr) == ("BINARY_OP", "%") or ("CALL" in own.opname and is_tested)


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if not is_in_library(frame):
            yield frame
        frame = frame.f_back


def _is_array_of_floats(value: Any) -> bool:
    if is_tensor(value):
        return value.is_floating_point() and value.layout is sys.modules["torch"].strided
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _held_by(frame: FrameType) -> Iterator[Any]:
    """The floats and the arrays that the variables of a stack of calls lead to, nearest first."""
    frames = list(_frames(frame))
    scopes = [x.f_locals for x in frames] + [x.f_globals for x in frames]
    return _within(
        [x for scope in {id(s): s for s in scopes}.values() for x in list(scope.values())]
    )


def _within(level: list[Any]) -> Iterator[Any]:
    seen: dict[int, Any] = {}
    for depth in range(SEARCH_DEPTH):
        holders = []
        for value in level[: MOST_SEARCHED - len(seen)]:
            if id(value) in seen:
                continue
            seen[id(value)] = value
            kind = type(value)
            if issubclass(kind, float | np.floating) or _is_array_of_floats(value):
                yield value
            elif issubclass(kind, ModuleType | type):  # only for its settings, as in `config.DT`
                yield from (x for x in list(vars(value).values()) if not depth and type(x) is float)
            elif not issubclass(kind, FunctionType | Viewable | _native.Function):
                holders.append(value)
        level = gc.get_referents(*holders)


def _is_literal(number: object, constants: tuple[Any, ...]) -> bool:
    return any(x is number or (type(x) is tuple and _is_literal(number, x)) for x in constants)


class HostValues:
    """`on_escape` is called at the first escape."""

    def __init__(self, on_escape: Callable[[], None]) -> None:
        self.escaped: str | None = None  # the story of the first escape
        self.is_active = False  # some value has left the kernels
        self._on_escape, self._thread = on_escape, threading.get_ident()
        self._has_escaped_for_good = False
        self._copies: list[
            tuple[int, int, weakref.ref[Any]]
        ] = []  # else the bytes that they are in
        self._reads: dict[tuple[Place, str], Read] = {}
        self._numbers: dict[int, Any] = {}  # the known constants, by id
        self._arrays = MemoryMap[bytes]()  # and with a copy of the bytes that they span

    def close(self) -> None:
        if self._reads:
            _native.unmark(set(self._reads.values()))
        self._reads, self._numbers, self._arrays = {}, {}, MemoryMap()

    # ---- Leaving ----

    def give(self, value: Any, what: str) -> Any:
        """What Python is to get for a value that it reads from `what`, and that has a
        derivative."""
        if type(value) is tuple:
            return tuple(self.give(item, what) for item in value)
        if isinstance(value, int):
            return value
        key = caller(), what
        if key not in self._reads:
            self._reads[key] = Read(f"Python reads {what}{key[0]}", self.escape)
        if type(value) is not float:
            self.escape(
                self._reads[key].story, value.entries if isinstance(value, Matrix) else None
            )
            return value
        self.is_active = True
        return _native.MarkedFloat(value, self._reads[key])

    def escape(self, story: str, copy: Any = None) -> None:
        """`copy` is the array that the values are in, if they are in one."""
        if copy is None:
            self._has_escaped_for_good = True
        elif not self._has_escaped_for_good:
            memory = Memory.of(copy)
            self._copies.append((memory.begin, memory.end, weakref.ref(copy)))
        if self.escaped:
            return
        self.escaped, self.is_active = story, True
        with _observer.suspended():
            room = MOST_COPIED_BYTES
            for value in _held_by(sys._current_frames()[self._thread]):
                size = 0 if isinstance(value, float | np.floating) else value.nbytes
                if size <= room:
                    room -= size
                    self.add_constant(value)
            self._on_escape()

    def take_back(self, value: Any) -> None:
        """The program says that an array is constant. If that is all that escaped, nothing has."""
        if self._copies and (memory := _memory_of(value)):
            self._copies = [
                x for x in self._copies if x[:2] != (memory.begin, memory.end) or x[2]() is None
            ]
            if not (self._copies or self._has_escaped_for_good):
                self.escaped = None

    def add_constants_in(self, value: Any) -> None:
        for found in _within([value]):
            self.add_constant(found)

    def add_constant(self, value: Any) -> None:
        if isinstance(value, float | np.floating):
            self._numbers[id(value)] = value
        elif memory := _memory_of(value):
            self._arrays[memory] = memory.content()

    def forget(self, written: Memory) -> None:
        for known, _ in self._arrays.overlapping(written):
            del self._arrays[known]

    # ---- Coming back ----

    def cut_of(self, value: Any, use: str) -> Cut | None:
        """The cut, if a value that Python gives to the kernels may depend on one that left them."""
        if type(value) is _native.MarkedFloat:
            return Cut(f"{value._mark.story}\nand then {use}{caller()}", _REMEDY)
        if (parts := _parts_of(value)) is not None:
            return next((cut for part in parts if (cut := self.cut_of(part, use))), None)
        if not self.escaped or self._is_constant(value):
            return None
        return Cut(
            f"{self.escaped}\nand then {use}, with values that may have been computed from "
            f"those{caller()}",
            _REMEDY,
        )

    def cut_of_captured(self, value: Any, use: str) -> Cut | None:
        """A plain float that none of the program's variables lead to is a library's, and old."""
        cut = self.cut_of(value, use)
        if cut and type(value) is float and not any(x is value for x in _held_by(sys._getframe())):
            self.add_constant(value)
            return None
        return cut

    def _is_constant(self, value: Any) -> bool:
        if isinstance(value, float | np.floating):
            codes = (frame.f_code for frame in _frames(sys._getframe()))
            return id(value) in self._numbers or any(_is_literal(value, x.co_consts) for x in codes)
        memory = _memory_of(value)
        return not memory or any(
            known.begin <= memory.begin
            and memory.end <= known.end
            and memory.within(content, known.begin).tobytes() == memory.values().tobytes()
            for known, content in self._arrays.overlapping(memory)
        )


def _memory_of(value: Any) -> Memory | None:
    """That of another library's array of floats, if it has elements."""
    if isinstance(value, Viewable | _native.Storage | int | str | None):
        return None
    try:
        memory = Memory.of(value)
    except TypeError:  # it is no array, or none that kernels take
        return None
    return memory if memory.dtype.kind == "f" and memory.size_bytes else None


def _parts_of(value: Any) -> list[Any] | None:
    """The numbers and small arrays in a value that kernels take whole, or None if it is not one."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Matrix):
        return [value.entries]
    if isinstance(value, Struct):
        return list(value.entries.values())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        members = (getattr(value, field.name, None) for field in dataclasses.fields(value))
        return [member for member in members if not _memory_of(member)]  # arrays are leaves
    return None
