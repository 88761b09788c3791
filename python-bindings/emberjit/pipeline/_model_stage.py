"""Checks that an ONNX model can stand for what ran in its stage.

Validation compares the two on every tick. That exposes any arithmetic which the model lacks, but
not a limit that did not act. So the stage may only run the model, copy, and do arithmetic.
"""

import os
import sys
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

from emberjit._caller import Place, caller
from emberjit._guard import Access
from emberjit._memory import Memory, MemoryMap

# NumPy's, PyTorch's and emberjit's names for operations that treat all values alike.
_ARITHMETIC = """
    add sub subtract rsub mul multiply div divide true_divide truediv rtruediv rdiv radd rmul neg
    negative pow power square sqrt exp log sin cos tanh sigmoid softmax sum mean dot matmul rmatmul
    mm linear einsum c_einsum concatenate cat stack hstack repeat take getitem index_select flip
    cast fill zero
""".split()
_MODULE_FILE = os.path.join("torch", "nn", "modules", "module.py")


def _module_depth() -> int:
    """How many calls of a torch.nn.Module are under way."""
    frame: FrameType | None = sys._getframe()
    depth = 0
    while frame:
        code, frame = frame.f_code, frame.f_back
        depth += code.co_name == "_call_impl" and code.co_filename.endswith(_MODULE_FILE)
    return depth


def _is_arithmetic(access: Access) -> bool:
    if access.escapes:
        return False
    is_plain_fill = not access.read and access.operation
    return bool(access.is_copy or is_plain_fill or access.operation.strip("_") in _ARITHMETIC)


class _Entry(NamedTuple):
    access: Access
    place: Place | None  # if the model cannot stand for it


class ModelCheck:
    """ONNX Runtime's work is not seen, and a torch.nn.Module's is taken to be the model's."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._depth = _module_depth()

    def note(self, access: Access) -> None:
        is_allowed = _is_arithmetic(access) or _module_depth() > self._depth
        self._entries.append(_Entry(access, None if is_allowed else caller()))

    def problem(self, inputs: Iterable[Memory], outputs: Iterable[Memory]) -> str | None:
        """Only work that leads to an output counts, and work on those arrays or on the inputs."""
        related = MemoryMap((memory, None) for memory in outputs)
        for access, _ in reversed(self._entries):
            if any(map(related.overlapping, access.written)):
                for memory in access.read:
                    related[memory] = None
        for memory in inputs:
            related[memory] = None
        for access, place in self._entries:
            if not any(map(related.overlapping, access.read + access.written)):
                continue
            if place:
                return (
                    f"the model would replace {access.title}, and may not do the same for other "
                    "values; move that into a stage of kernels, or if it is part of the model, run "
                    f"the model with ONNX Runtime or as one torch.nn.Module{place}"
                )
            for memory in access.written:
                related[memory] = None
        return None
