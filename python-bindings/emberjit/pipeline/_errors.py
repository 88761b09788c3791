"""Why an export was refused, and where in the user's program."""

import linecache
import sys
from typing import NamedTuple

_LIBRARIES = "emberjit", "numpy", "torch", "contextlib"


class ExportError(RuntimeError):
    """A bundle could not reproduce what was recorded."""


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f'\n  File "{self.file}", line {self.line}' + (text and f"\n    {text}")


def caller() -> Place:
    """The innermost line that is not emberjit's, NumPy's or PyTorch's."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno)


class Use(NamedTuple):
    """One use of an array."""

    user: str  # "kernel `step`"
    array: str  # "`state.position`"
    place: Place
