"""`inverse` and `determinant` past 4x4, where they pivot, and their derivatives."""

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, raises_mentioning

TYPES = {ti.f16: np.float16, ti.f32: np.float32, ti.f64: np.float64}


def holding(matrices, dtype, **options):
    array = ti.ndarray(ti.types.matrix(*matrices.shape[1:], dtype), len(matrices), **options)
    array.from_numpy(matrices)
    return array


@ti.kernel
def eliminate(A: AnyArray, inverses: AnyArray, determinants: AnyArray):
    for i in A:
        inverses[i] = A[i].inverse()
        determinants[i] = A[i].determinant()


def check(n, dtype):
    rng = np.random.default_rng(n)
    A = rng.normal(size=(37, n, n)).astype(TYPES[dtype])
    A[::2, range(n), range(n)] = 0  # so that it must pivot
    A[0] = np.eye(n)[rng.permutation(n)]
    inverses, determinants = holding(A, dtype), ti.ndarray(dtype, len(A))
    eliminate(holding(A, dtype), inverses, determinants)
    A = A.astype(float)
    allowed = 2 * np.finfo(TYPES[dtype]).eps * np.linalg.cond(A)
    error = np.linalg.norm(inverses.to_numpy() - np.linalg.inv(A), axis=(1, 2))
    assert (error <= allowed * np.linalg.norm(np.linalg.inv(A), axis=(1, 2))).all()
    assert (abs(determinants.to_numpy() / np.linalg.det(A) - 1) <= n * allowed).all()


def test_each_lane_has_its_own_pivots(native):
    check(5, ti.f64)


@pytest.mark.parametrize(("n", "dtype"), [(5, ti.f16), (12, ti.f32)], ids=str)
@pytest.mark.x64_only
def test_other_sizes_and_types(native, n, dtype):
    check(n, dtype)


@pytest.mark.x64_only
def test_the_derivative_of_an_inverse(native):
    @ti.kernel
    def invert(A: AnyArray, inverses: AnyArray):
        for i in A:
            inverses[i] = A[i].inverse()

    ti.init(vectorize=False)  # which compiles sooner
    A, weights = np.random.default_rng(0).normal(size=(2, 3, 5, 5))
    given, inverses = (holding(A, ti.f64, needs_grad=True) for _ in range(2))
    inverses.grad.from_numpy(weights)
    invert.grad(given, inverses)
    inverse = np.linalg.inv(A).swapaxes(1, 2)
    np.testing.assert_allclose(given.grad.to_numpy(), -inverse @ weights @ inverse, rtol=1e-8)


@pytest.mark.x64_only
def test_the_derivative_of_a_determinant_is_right_at_singular_matrices_too(native):
    @ti.kernel
    def measure(A: AnyArray, determinants: AnyArray):
        for i in A:
            determinants[i] = A[i].determinant()

    ti.init(vectorize=False)
    A = np.random.default_rng(0).normal(size=(3, 5, 5))
    A[1:, :, 0] = A[2, :, 1] = 0
    given, determinants = holding(A, ti.f64, needs_grad=True), ti.ndarray(ti.f64, 3, True)
    measure(given, determinants)
    assert (determinants.to_numpy()[1:] == 0).all()
    determinants.grad.fill(1)
    measure.grad(given, determinants)
    # A determinant is linear in each element.
    slopes = np.linalg.det(A[:, None] + np.eye(25).reshape(25, 5, 5)) - np.linalg.det(A)[:, None]
    np.testing.assert_allclose(given.grad.to_numpy(), slopes.reshape(A.shape), atol=1e-12)


def test_integers_have_an_inverse_but_no_large_determinant(native):
    @ti.kernel
    def invert() -> float:
        return (ti.Matrix.identity(int, 5) * 4).inverse()[4, 4]

    @ti.kernel
    def measure() -> int:
        return ti.Matrix.identity(int, 5).determinant()

    assert invert() == 0.25
    with raises_mentioning(ti.KernelTypeError, "needs floats", "larger than 4x4"):
        measure()
