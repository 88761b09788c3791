"""Runs one kernel, and checks its result and that it bumped the cache counter named in argv."""

import sys

import numpy as np

import emberjit as ti


@ti.kernel
def total_of_sines(x: ti.types.NDArray[ti.f32, 1]) -> ti.f32:
    total = 0.0
    for i in x:
        total += ti.sin(x[i])
    return total


ti.init(arch=ti.cpu)
angles = np.linspace(0, 3, 1000, dtype=np.float32)
np.testing.assert_allclose(total_of_sines(angles), np.sin(angles).sum(), rtol=1e-4)
assert ti.cache.stats()[sys.argv[1]] == 1, ti.cache.stats()
