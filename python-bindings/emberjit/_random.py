"""Random numbers that are not uniform."""

from math import tau
from typing import Any

from emberjit import _native


def randn(dt: Any = None) -> Any:
    """A float from the standard normal distribution, by the Box-Muller transform."""
    dt = float if dt is None else dt
    dtype = _native.numpy_type(dt)
    if dtype is None or dtype.kind != "f":
        raise TypeError(f"ti.randn needs a float type, but got {dt!r}")
    radius = _native.sqrt(-2 * _native.log(1 - _native.random(dt)))
    return radius * _native.cos(tau * _native.random(dt))
