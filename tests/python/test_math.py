"""ti.math, in kernels and in Python, and ti.randn."""

import cmath
import math

import numpy as np
import pytest

import emberjit as ti
from emberjit import math as tm
from support import LONG, AnyArray, floats, mapped, raises_mentioning

ROOT_HALF = math.sqrt(0.5)
Z, W = complex(-3, 4), complex(0.5, -2)


def parts(z):
    return [z.real, z.imag]


def transform(linear, shift=(0, 0, 0)):
    return np.vstack([np.column_stack([linear, shift]), [0, 0, 0, 1]])


def clockwise(axis, angle):
    i, j = (axis + 1) % 3, (axis + 2) % 3
    turn = np.eye(4)
    turn[i, i] = turn[j, j] = math.cos(angle)
    turn[i, j], turn[j, i] = math.sin(angle), -math.sin(angle)
    return turn


# A function, its arguments and its result. A list stands for a vector or a matrix.
CASES = [
    ("mix", ([1, 2], [3, 6], 0.25), [1.5, 3]),
    ("clamp", ([-2, 0.5, 7], 0, [1, 1, 3]), [0, 0.5, 3]),
    ("step", (1, [0.5, 1, 2]), [0, 1, 1]),
    ("smoothstep", (2, 6, [1, 3, 4, 9]), [0, 0.15625, 0.5, 1]),
    ("sign", ([-3, 0, 0.1],), [-1, 0, 1]),
    ("fract", ([-1.25, 2.5],), [0.75, 0.5]),
    ("mod", ([-0.5, 3.5, 1], [2, 2, -3]), [1.5, 1.5, -2]),
    ("mod", (-7, 3), 2),
    ("log2", ([8, 0.25, 3],), [3, -2, math.log2(3)]),
    ("degrees", (1,), math.degrees(1)),
    ("radians", (30,), math.pi / 6),
    ("dot", ([1, 2], [3, 4]), 11),
    ("cross", ([1, 0, 0], [0, 2, 0]), [0, 0, 2]),
    ("cross", ([1, 2], [3, 4]), -2),
    ("length", ([3, 4],), 5),
    ("distance", ([1, 1], [4, 5]), 5),
    ("normalize", ([3, 4],), [0.6, 0.8]),
    ("reflect", ([1, -2, 3], [0, 1, 0]), [1, 2, 3]),
    ("refract", ([0.6, -0.8], [0, 1], 4 / 3), [0.8, -0.6]),
    ("refract", ([0.8, -0.6], [0, 1], 1.5), [0, 0]),
    ("vdir", (1,), [math.cos(1), math.sin(1)]),
    ("eye", (3,), np.eye(3)),
    ("determinant", ([[1, 2], [3, 4]],), -2),
    ("inverse", ([[1.0, 2], [3, 4]],), [[-2, 1], [1.5, -0.5]]),
    ("translate", (1, 2, 3), transform(np.eye(3), (1, 2, 3))),
    ("scale", (2, 3, 4), transform(np.diag([2, 3, 4]))),
    ("rotation2d", (math.pi / 4,), [[ROOT_HALF, -ROOT_HALF], [ROOT_HALF, ROOT_HALF]]),
    ("rot_by_axis", ([0, 2, 0], 0.3), clockwise(1, 0.3)),
    ("rot_by_axis", ([1, 1, 1], math.tau / 3), transform(np.roll(np.eye(3), 1, axis=1))),
    ("rot_yaw_pitch_roll", (1, 2, 3), clockwise(2, 3) @ clockwise(0, 2) @ clockwise(1, 1)),
    ("rotation3d", (1, 2, 3), clockwise(2, 2) @ clockwise(0, 1) @ clockwise(1, 3)),
    ("cconj", (parts(Z),), parts(Z.conjugate())),
    ("cmul", (parts(Z), parts(W)), parts(Z * W)),
    ("cdiv", (parts(Z), parts(W)), parts(Z / W)),
    ("cinv", (parts(Z),), parts(1 / Z)),
    ("cexp", (parts(W),), parts(cmath.exp(W))),
    ("clog", ([-3, 4],), parts(cmath.log(Z))),
    ("cpow", (parts(W), -1.5), parts(W**-1.5)),
    ("cpow", ([0, 0], -1), [0, 0]),
    ("csqrt", (parts(Z),), [1, 2]),
    ("csqrt", ([-4, 0],), [0, 2]),
    ("csqrt", ([0, 0],), [0, 0]),
    ("isnan", ([math.nan, math.inf, 1],), [1, 0, 0]),
    ("isinf", ([math.nan, -math.inf, 1],), [0, 1, 0]),
]
each_case = pytest.mark.parametrize(("name", "given", "expected"), CASES, ids=[c[0] for c in CASES])


def operands(given):
    return tuple(ti.Matrix(x) if isinstance(x, list) else x for x in given)


@each_case
@pytest.mark.parametrize(("dtype", "tolerance"), [(ti.f32, 1e-6), (ti.f64, 1e-14)], ids=str)
def test_in_a_kernel(native, name, given, expected, dtype, tolerance):
    ti.init(default_fp=dtype, verify_passes=True)
    function, arguments, shape = getattr(tm, name), operands(given), np.shape(expected)
    Result = (
        ti.f64 if not shape else (ti.types.vector, ti.types.matrix)[len(shape) - 1](*shape, ti.f64)
    )

    @ti.kernel
    def run() -> Result:
        return function(*arguments)

    np.testing.assert_allclose(run(), expected, rtol=tolerance, atol=tolerance)


@each_case
def test_in_python(native, name, given, expected):
    np.testing.assert_allclose(getattr(tm, name)(*operands(given)), expected, rtol=1e-6, atol=1e-6)


def test_f64_operands_keep_their_precision_when_the_default_is_f32(target):
    @ti.func
    def blend(x):
        turned = tm.rot_by_axis(ti.Vector([0, 0, x]), x)[0, 0]
        return tm.log2(x) + tm.degrees(x) + tm.csqrt(ti.Vector([x, 0]))[0] + turned

    x = floats(67, 0.5, 4).astype(np.float64)
    expected = np.log2(x) + np.degrees(x) + np.sqrt(x) + np.cos(x)
    np.testing.assert_allclose(mapped(blend, x), expected, rtol=1e-14)


def test_types_follow_the_defaults(native):
    assert tm.vec3(1).to_numpy().dtype == tm.mat2(1).to_numpy().dtype == np.float32
    assert (tm.ivec2(1).to_numpy().dtype, tm.uvec4(1).to_numpy().dtype) == (np.int32, np.uint32)
    ti.init(default_fp=ti.f64, default_ip=ti.i64)
    assert (tm.vec3(1).to_numpy().dtype, tm.ivec2(1).to_numpy().dtype) == (np.float64, np.int64)


@ti.kernel
def draw_normal(dt: ti.template(), out: AnyArray):
    for i in out:
        out[i] = ti.randn(dt)


@pytest.mark.parametrize("dt", [None, ti.f64], ids=str)
def test_randn_is_normal(native, dt):
    drawn = np.zeros(LONG)
    draw_normal(dt, drawn)
    for bound in (-3, -2, -1, 0, 0.5, 1.5):
        assert (drawn < bound).mean() == pytest.approx(math.erfc(-bound * ROOT_HALF) / 2, abs=0.005)
    assert (drawn == drawn.astype(np.float32)).all() == (dt is None)


def test_randn_refuses_integers(native):
    with raises_mentioning(ti.KernelTypeError, "ti.randn", "i32"):
        draw_normal(ti.i32, np.zeros(1))
