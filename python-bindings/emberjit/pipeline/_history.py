"""How a stage's inputs and buffers vary from tick to tick, and what that proves.

A value that is the same on every tick is saved in the bundle. That is safe only if the recording
would have shown it to vary, had it depended on an input.
"""

import dataclasses
import enum
from collections.abc import Mapping

import numpy as np

from emberjit._memory import digest
from emberjit._ndarray import Array
from emberjit.pipeline._errors import ExportError, Use
from emberjit.pipeline._origins import Origins
from emberjit.pipeline._outside import PortName
from emberjit.pipeline._program import Buffer, Port, Program

Values = tuple[str, tuple[int, ...], int]


def values_of(port: Port) -> Values:
    return port.memory.dtype.name, port.memory.shape, digest(port.values)


class Start(enum.Enum):
    """How a later tick found a buffer that may carry values."""

    KEPT = enum.auto()  # as the tick before had left it, or a new array with other values
    RESTORED = enum.auto()  # the program had given all of it its first values again
    PATCHED = enum.auto()  # with its first values, after work that may have written only a part
    CHANGED = enum.auto()  # the program had given it other values


@dataclasses.dataclass
class BufferHistory:
    starts: set[Start] = dataclasses.field(default_factory=set)
    was_reset: Array | bool = False  # for each element: whether it was seen to change and go back

    def add(self, first: Buffer, last: Buffer, now: Buffer, origins: Origins) -> None:
        is_same_array = now.memories == last.memories
        is_patched = any(map(origins.doubt, now.memories))
        is_written = is_patched or not any(map(origins.is_marked, now.memories))
        if now.initial != first.initial:
            start = Start.CHANGED if is_same_array and is_written else Start.KEPT
        elif is_same_array and not is_written and not np.any(last.changed):
            start = Start.KEPT
        else:
            start = Start.PATCHED if is_patched else Start.RESTORED
            self.was_reset = self.was_reset | last.changed
        self.starts.add(start)

    @property
    def is_restarted(self) -> bool:
        """Whether the program gives it its first values before each tick."""
        return self.starts <= {Start.RESTORED, Start.PATCHED}

    def check(self, stage: str, use: Use) -> None:
        subject = f"in stage `{stage}`, {use.array} of {use.user}"
        if Start.CHANGED in self.starts:
            raise ExportError(
                f"{subject} is given other values between ticks, which the kernel may leave in "
                f"place; fill it in the stage, or declare it as an input too{use.place}"
            )
        if self.is_restarted and Start.PATCHED in self.starts and not np.all(self.was_reset):
            raise ExportError(
                f"{subject} never changes in some elements, so whether the work on it between "
                "ticks clears them is not known; fill it in the stage, or record a tick that "
                f"changes them{use.place}"
            )


@dataclasses.dataclass
class InputHistory:
    has_varied: bool = False
    has_moved: bool = False  # to another array
    # The outputs that it has equalled on every tick, and whether that is more than chance.
    twins: set[PortName] | None = None
    is_telling: bool = False

    def add(self, last: Port, now: Port, outputs: Mapping[Values, set[PortName]]) -> None:
        self.has_varied |= digest(now.values) != digest(last.values)
        self.has_moved |= now.memory != last.memory
        equal = outputs.get(values_of(now), set())
        self.twins = equal if self.twins is None else self.twins & equal
        has_fraction = now.memory.dtype.kind == "f" and np.any(now.values != np.rint(now.values))
        self.is_telling |= bool(has_fraction or now.made_by)


def made_anew(last: Program, now: Program) -> Use | None:
    """A constant or a frozen argument that is another object on each tick, and so was computed."""
    for (use, before), (_, after) in zip(last.frozen, now.frozen):
        if before is not after:
            return use
    pairs = zip(last.buffers, now.buffers)
    return next((y.constant for x, y in pairs if y.constant and x.memories != y.memories), None)
