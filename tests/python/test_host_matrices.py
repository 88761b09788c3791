"""Vectors and matrices in Python scope, against NumPy."""

import copy
import operator
import pickle

import numpy as np
import pytest

import emberjit as ti
from support import floats, ints, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift eq ne lt le gt ge"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_work_per_component(name):
    apply, a, b = getattr(operator, name), ints((2, 3), 1, 6), ints((2, 3), 1, 6, seed=1)
    for other in ti.Matrix(b), b, b.tolist(), 3, np.int32(3):
        assert apply(ti.Matrix(a), other).to_list() == apply(a, np.asarray(other)).tolist()
        assert apply(other, ti.Matrix(a)).to_list() == apply(np.asarray(other), a).tolist()


def test_unary_operators():
    v = ti.Vector([1, -2])
    assert [x.to_list() for x in (-v, +v, ~v, abs(v))] == [[-1, 2], [1, -2], [-2, 1], [1, 2]]


def test_constructors():
    assert ti.Matrix.diag(2, 1.5).to_list() == [[1.5, 0], [0, 1.5]]
    assert ti.Matrix.identity(int, 2).to_list() == [[1, 0], [0, 1]]
    assert ti.Vector.unit(3, 1).to_list() == [0, 1, 0]
    assert ti.Matrix.one(ti.u8, 1, 2).to_numpy().dtype == np.uint8
    columns = [ti.Vector([1, 2]), [3, 4], ti.Vector([5, 6])]
    assert ti.Matrix.cols(columns).to_list() == [[1, 3, 5], [2, 4, 6]]
    assert ti.Vector([1.9, -1.9]).cast(int).to_list() == [1, -1]


def test_shapes():
    v, m = ti.Vector([1, 2, 3]), ti.Matrix([[1, 2, 3]])
    assert (v.n, v.m, v.ndim, v.get_shape(), len(v)) == (3, 1, 1, (3,), 3)
    assert (m.n, m.m, m.ndim, m.get_shape(), list(m)) == (1, 3, 2, (1, 3), [[1, 2, 3]])
    assert str(v) == "[1 2 3]"
    element = ti.types.matrix(3, 4, ti.i16)
    assert (element.element_type(), element.shape(), ti.f32.shape()) == (ti.i16, [3, 4], [])


def test_linear_algebra():
    a, u, v = floats((3, 3)).astype(float), floats(3, seed=1), floats(3, seed=2)
    m, x, y = ti.Matrix(a), ti.Vector(u), ti.Vector(v)
    pairs = [
        (m @ x, a @ u),
        (x @ m, u @ a),
        (m.inverse() @ m, np.eye(3)),
        (m.determinant(), np.linalg.det(a)),
        (m.transpose(), a.T),
        (m.trace(), a.trace()),
        (m.norm(), np.linalg.norm(a)),
        (x.dot(y), u @ v),
        (x.cross(y), np.cross(u, v)),
        (x.cross(v.tolist()), np.cross(u, v)),
        (x.xy.cross(y.xy), np.cross(u, v)[2]),
        (x.outer_product(y), np.outer(u, v)),
        (x.normalized(), u / np.linalg.norm(u)),
        (np.sqrt(abs(x)), np.sqrt(abs(u))),
    ]
    for ours, expected in pairs:
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-6)


def test_slices_and_swizzles_can_be_assigned():
    v, m = ti.Vector([1, 2, 3, 4]), ti.Matrix.zero(int, 2, 2)
    v.wx = v.rg
    m[1, :] = v[1:3]
    assert (v.to_list(), m.to_list()) == ([2, 2, 3, 1], [[0, 0], [2, 3]])


def test_names_alias_and_copies_do_not():
    v = alias = ti.Vector([1, 2])
    copies = [copy.copy(v), copy.deepcopy(v), pickle.loads(pickle.dumps(v))]
    alias.x = 5
    alias += 1
    assert (v.to_list(), {v: "found"}[v]) == ([5, 2], "found")
    assert [c.to_list() for c in copies] == [[1, 2]] * 3


def test_bad_matrices():
    v = ti.Vector([1, 2])
    with raises_mentioning(TypeError, "(2,)", "(3,)"):
        v + ti.Vector([1, 2, 3])
    with raises_mentioning(TypeError, "(2, 2)", "(2,)"):
        ti.Matrix.zero(int, 2, 2).fill(v)
    with raises_mentioning(TypeError, "cross"):
        v.cross(ti.Vector([1, 2, 3]))
    with raises_mentioning(TypeError, "square", "(3, 2)"):
        ti.Matrix.zero(int, 3, 2).trace()
    with raises_mentioning(ti.CompilationError, "'z'"):
        v.z = 1
    for name in "z", "xg", "xxxxx":
        with raises_mentioning(AttributeError, name):
            getattr(v, name)
    for rows in 3, ["a"], [[[1]]], [[1, 2], [3]]:
        with pytest.raises(TypeError):
            ti.Matrix(rows)


def test_python_matrices_meet_kernel_values():
    v = ti.Vector([1.0, 2.0, 3.0])

    @ti.kernel
    def mix(w: ti.types.vector(3, ti.f32), scale: ti.f32) -> ti.types.matrix(3, 3, ti.f32):
        return v.outer_product(v.cross(w)) * v.dot(w) + ti.Matrix.diag(3, scale)

    w = [0, 1, 5]
    assert np.array_equal(mix(w, 2), np.outer(v, np.cross(v, w)) * 17 + 2 * np.eye(3))
