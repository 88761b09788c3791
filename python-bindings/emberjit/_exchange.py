"""Other libraries' arrays as kernel arguments."""

import sys
from typing import Any

import numpy as np

from emberjit._ndarray import Array


def as_numpy(source: Any) -> Array:
    """A NumPy view of a PyTorch tensor, or of any object with DLPack or the buffer protocol."""
    name = type(source).__name__
    torch = sys.modules.get("torch")
    try:
        if torch and isinstance(source, torch.Tensor):
            # Unlike DLPack, this refuses a lazily negated tensor rather than dropping its sign.
            view: Array = source.detach().numpy()
            return view
        if hasattr(source, "__dlpack__"):
            return np.from_dlpack(source)
        if not isinstance(source, np.generic):
            return np.asarray(memoryview(source))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"a {name} cannot be used in place as an array: {error}") from error
    raise TypeError(f"a {name} is a number, not an array")
