"""Whole-array operations in emberjit's eager mode."""

import emberjit as ti
from benchmarks.kernels.in_numpy import binders
from benchmarks.references import Array

ti.init(arch=ti.cpu)
sync = ti.sync


def to_own(values: Array) -> ti.Ndarray:
    array = ti.ndarray(values.dtype, values.shape)
    array.from_numpy(values)
    return array


globals().update(binders(ti, to_own))
