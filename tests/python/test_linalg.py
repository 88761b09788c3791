"""The matrix-free solvers, against NumPy's dense one."""

import numpy as np
import pytest

import emberjit as ti
from emberjit.linalg import LinearOperator, MatrixFreeBICGSTAB, MatrixFreeCG
from support import counting, floats, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")
each_solver = pytest.mark.parametrize("solver", [MatrixFreeCG, MatrixFreeBICGSTAB])

N = 41


def tridiagonal(below, on, above, first=0):
    """The same matrix as an operator and as an array."""

    @ti.kernel
    def multiply(x: ti.template(), Ax: ti.template()):
        for i in x:
            Ax[i] = on * x[i]
            Ax[i] += below * x[i - 1] if i > first else 0
            Ax[i] += above * x[i + 1] if i < first + N - 1 else 0

    return LinearOperator(multiply), below * np.eye(N, k=-1) + on * np.eye(N) + above * np.eye(
        N, k=1
    )


def vectors(dtype=ti.f64, first=0):
    b, x = (ti.field(dtype, N, offset=first) for _ in range(2))
    b.from_numpy(floats(N))
    x.from_numpy(floats(N, seed=1))
    return b, x


@pytest.mark.parametrize(("solver", "above"), [(MatrixFreeCG, -1), (MatrixFreeBICGSTAB, -0.25)])
@pytest.mark.parametrize(("dtype", "tol", "first"), [(ti.f32, 1e-5, 0), (ti.f64, 1e-12, -5)])
def test_solution(solver, above, dtype, tol, first):
    A, dense = tridiagonal(-1, 2.5, above, first)
    b, x = vectors(dtype, first)
    assert solver(A, b, x, tol=tol, maxiter=2 * N) is True
    np.testing.assert_allclose(x.to_numpy(), np.linalg.solve(dense, b.to_numpy()), atol=4 * tol)


@each_solver
def test_grids_are_vectors_too_and_one_step_can_be_exact(solver):
    @ti.kernel
    def double(x: ti.template(), Ax: ti.template()):
        for I in ti.grouped(x):
            Ax[I] = 2 * x[I]

    b, x = (ti.field(float, (3, 4, 5)) for _ in range(2))
    b.fill(6)
    assert solver(LinearOperator(double), b, x, tol=0)
    assert (x.to_numpy() == 3).all()


@each_solver
def test_maxiter_bounds_the_steps(solver, capsys):
    assert solver(tridiagonal(-1, 2, -1)[0], *vectors(), maxiter=3, quiet=False) is False
    assert capsys.readouterr().out.splitlines()[-1].startswith("step 3: residual")


@each_solver
@pytest.mark.parametrize("on", [0, np.nan])
def test_a_hopeless_matrix_fails_and_leaves_the_guess(solver, on):
    b, x = vectors()
    guess = x.to_numpy()
    assert solver(tridiagonal(0, on, 0)[0], b, x) is False
    assert (x.to_numpy() == guess).all()


@each_solver
def test_solving_again_compiles_nothing(solver):
    A, _ = tridiagonal(-1, 3, -1)
    solver(A, *vectors())
    with counting() as counts:
        assert solver(A, *vectors())
    assert counts["compiles"] == counts["ir_hits"] == 0


@each_solver
def test_unsuitable_arguments_are_refused(solver):
    (A, dense), (b, x) = tridiagonal(-1, 3, -1), vectors()
    with raises_mentioning(TypeError, "LinearOperator"):
        solver(dense, b, x)
    for other in (ti.field(ti.f32, N), ti.ndarray(ti.f64, N), ti.Vector.field(2, ti.f64, N)):
        with raises_mentioning(TypeError, "fields of f32"):
            solver(A, b, other)
    with raises_mentioning(ValueError, "(41,)", "(5,)"):
        solver(A, b, ti.field(ti.f64, 5))
    with raises_mentioning(ValueError, "offset", "(3,)"):
        solver(A, b, ti.field(ti.f64, N, offset=3))


def test_sparse_matrices_are_named_as_missing():
    solver = ti.linalg.SparseSolver
    with raises_mentioning(NotImplementedError, "SparseSolver", "sparse matrices"):
        solver()
    assert not hasattr(ti.linalg, "anything_else")


@each_solver
@pytest.mark.parametrize(("tol", "can_be_met"), [(1e-2, True), (1e-7, False), (0, False)])
def test_success_means_that_the_true_residual_is_within_tol(solver, tol, can_be_met, capsys):
    A, dense = tridiagonal(-1, 2, -1)
    b, x = vectors(ti.f32)
    assert solver(A, b, x, tol=tol, quiet=False) is can_be_met
    residual = np.linalg.norm(dense @ x.to_numpy() - b.to_numpy())
    assert residual <= 1e-2 and (residual <= tol) == can_be_met
    reported = float(capsys.readouterr().out.split()[-1])
    assert reported == pytest.approx(residual, abs=1e-4)
