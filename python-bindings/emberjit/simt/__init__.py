"""What the threads of a GPU do together. Kernels that use it need `arch=ti.cuda`."""

from emberjit import _unsupported
from emberjit.simt import block, grid, warp

__all__ = ["block", "grid", "warp"]


def __getattr__(name: str) -> _unsupported.Missing:
    return _unsupported.attribute(__name__, name)
