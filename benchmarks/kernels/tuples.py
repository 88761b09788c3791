"""What Numba's kernels share between the CPU and CUDA. Each compiles these functions itself.

A bare float is f64 in Numba, so constants and scalars are made f32. Small vectors are tuples, since
arrays would be allocated.
"""

from typing import Any

import numpy as np

f32 = np.float32
ZERO, HALF, ONE, TWO = map(f32, (0, 0.5, 1, 2))


def dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def mix(s: Any, a: Any, t: Any, b: Any) -> Any:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


def locate(place: Any) -> Any:
    """Along one axis: the first node near a place, the way from it, and three nodes' weights."""
    base = int(place - HALF)
    f = place - f32(base)
    a, b, c = f32(1.5) - f, f - ONE, f - HALF
    return base, f, (HALF * a * a, f32(0.75) - b * b, HALF * c * c)
