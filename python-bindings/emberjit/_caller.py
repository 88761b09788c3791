"""Places in the user's program, for error messages."""

import linecache
import sys
from types import FrameType
from typing import NamedTuple

_LIBRARIES = "emberjit", "numpy", "torch", "contextlib"


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f'\n  File "{self.file}", line {self.line}' + (text and f"\n    {text}")


def is_in_library(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES


def caller() -> Place:
    """The innermost line that is not emberjit's, NumPy's or PyTorch's."""
    frame = sys._getframe()
    while frame.f_back and is_in_library(frame):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno)
