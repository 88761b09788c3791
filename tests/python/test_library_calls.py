"""A library's function that is given run-time values computes the right thing, or is refused."""

import numpy as np
import pytest

import emberjit as ti
from support import raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

PROGRAM = """
import collections
import numpy as np
import emberjit as ti

TABLE = np.array([[1.0, 2, 0], [0, 1, 3], [4, 0, 1]])
Vector, Matrix = ti.types.vector(3, ti.f32), ti.types.matrix(3, 3, ti.f32)

def compute(s, v, w, m):
    return {0}

@ti.kernel
def directly(s: ti.f32, v: Vector, w: Vector, m: Matrix, out: ti.types.ndarray()):
    out[None] = {0}

@ti.kernel
def in_a_helper(s: ti.f32, v: Vector, w: Vector, m: Matrix, out: ti.types.ndarray()):
    out[None] = compute(s, v, w, m)
"""
VALUES = 2.0, np.array([1.0, 2, 3]), np.array([4.0, -1, 2]), np.arange(9.0).reshape(3, 3) ** 2


@pytest.mark.parametrize(
    "expression",
    [
        "np.dot(v, w)",
        "np.dot(m, v)",
        "np.dot(m, m)",
        "np.dot(s, v)",
        "np.dot(TABLE, v)",
        "TABLE.dot(v)",
        "np.dot([s, 1], [2, s])",
        "np.inner(v, w)",
        "np.outer(v, w)",
        "np.cross(v, w)",
        "np.sum(m, axis=0)",
        "np.prod(v) + np.trace(m)",
        "np.cumsum(v) + np.flip(w) + np.roll(v, 1) + np.diag(m)",
        "np.transpose(m) + np.diag(v)",
        "np.stack([v, w])",
        "np.concatenate([v, w])",
        "np.size(m) + np.ndim(m) + np.shape(v)[0]",
        "np.array([s, 2 * s]).sum()",
        "np.asarray(m).T",
        "np.polyval([1, 2, 3], s)",
    ],
)
def test_numpy_computes_what_it_would_for_arrays(load_module, expression):
    module = load_module(PROGRAM.format(expression))
    expected = np.asarray(module.compute(*VALUES))
    shaped = {1: ti.types.vector, 2: ti.types.matrix}.get(expected.ndim)
    for kernel in (module.directly, module.in_a_helper):
        out = ti.ndarray(shaped(*expected.shape, ti.f32) if shaped else ti.f32, ())
        kernel(*VALUES, out)
        np.testing.assert_allclose(out.to_numpy(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "expression",
    [
        "np.nan_to_num(s)",
        "np.array_equal(v, w)",
        "np.linalg.norm(v)",
        "np.max(v)",
        "np.mean(v)",
        "np.median([s, 1])",
        "np.zeros_like(v)[0]",
        "np.sqrt(s)",
        "np.sum(ti.cast(v, ti.u8))",
        "np.array([s], np.float32)[0]",
        "{2.0: 1}.get(s, 0)",
        "len(set([s, s + 0]))",
        "collections.Counter([s])[2.0]",
    ],
)
def test_what_would_be_wrong_is_refused(load_module, expression):
    module = load_module(PROGRAM.format(expression))
    for kernel in (module.directly, module.in_a_helper):
        with pytest.raises(ti.CompilationError):
            kernel(*VALUES, ti.ndarray(ti.f32, ()))


def test_the_refusal_names_the_function(load_module):
    module = load_module(PROGRAM.format("np.nan_to_num([s])[0]"))
    with raises_mentioning(ti.KernelTypeError, "`nan_to_num`", "ti.math"):
        module.directly(*VALUES, ti.ndarray(ti.f32, ()))


def test_numpy_takes_what_a_variable_holds_at_the_call():
    def reversed_copy(v):
        return np.array(v)[::-1]

    @ti.kernel
    def reverse(n: ti.i32) -> ti.types.vector(2, ti.i32):
        v = ti.Vector([n, n + 1])
        kept = reversed_copy(v)
        v[0] = 0
        return kept

    assert reverse(5).to_list() == [6, 5]
