"""Graph kernels: repeated tasks, parallel blocks and checkpoints."""

import numpy as np
import pytest

import emberjit as ti
from support import raises_mentioning

Array = ti.types.NDArray


@ti.func(requires_top_level=True)
def bump(x: Array):
    for i in x:
        x[i] += 1


@ti.func
def bump_indirectly(x: Array):
    bump(x)


def test_a_func_can_require_the_top_level(native):
    @ti.kernel(graph=True)
    def run(x: Array, nested: ti.Template):
        for _ in ti.static(range(2)):
            bump_indirectly(x)
        if ti.static(nested):
            if x[0] > 0:
                bump_indirectly(x)

    x = np.zeros(3, np.int32)
    run(x, False)
    assert x.tolist() == [2, 2, 2]
    with raises_mentioning(ti.KernelSyntaxError, "bump has requires_top_level=True"):
        run(x, True)


def test_checkpoints_need_a_graph():
    with pytest.raises(ti.KernelSyntaxError, match="requires graph=True"):
        ti.kernel(checkpoints=True)
