"""Derivatives through svd, polar_decompose, sym_eig and eig, above all where values are equal.

The references are closed forms, in f64, that are stable for any gap between the values."""

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, quotes, raises_mentioning

TYPES = {ti.f32: np.float32, ti.f64: np.float64}
TOLERANCES = {ti.f32: 5e-4, ti.f64: 1e-9}
each_form = pytest.mark.parametrize("n, dtype", [(2, ti.f64), (3, ti.f32)], ids=str)
GAPS = [0, *(10.0**-k for k in (1, 2, 3, 4, 5, 6, 7, 9, 12, 15, 20))]


def transposed(A):
    return A.swapaxes(-1, -2)


def rotations(n, count, seed):
    Q = np.linalg.qr(np.random.default_rng(seed).normal(size=(count, n, n)))[0]
    return Q * np.where(np.arange(n) == 0, np.linalg.det(Q)[:, None, None], 1)


def with_values(rows, dtype, is_symmetric):
    """For each row of values, the diagonal matrix and one that is turned."""
    D = np.asarray(rows, float)[:, None] * np.eye(len(rows[0]))
    U, V = (rotations(D.shape[1], len(D), seed) for seed in (0, 0 if is_symmetric else 1))
    turned = U @ D @ transposed(V)
    if is_symmetric:
        turned = (turned + transposed(turned)) / 2
    return np.concatenate([D, turned]).astype(TYPES[dtype])


def clusters(n, centre, spread=1):
    """Rows in which all the values, or two of them, are each of GAPS apart."""
    together = [centre + spread * gap * np.arange(n) for gap in GAPS]
    pairs = [centre + spread * np.array([0.5, gap, 0]) for gap in GAPS]
    return together + (pairs if n == 3 else [])


@ti.kernel
def apply(function: ti.template(), A: AnyArray, out: AnyArray):
    for i in A:
        out[i] = function(A[i])


def assert_derivatives(function, A, linearised, tolerance=None, apply=apply):
    """`linearised(A, change)` gives the change of the results. Checks values and both modes."""
    dtype = ti.f32 if A.dtype == np.float32 else ti.f64
    n, tolerance = A.shape[1], tolerance or TOLERANCES[dtype]
    given, out = (
        ti.ndarray(ti.types.matrix(n, n, dtype), len(A), needs_grad=True, needs_dual=True)
        for _ in range(2)
    )
    given.from_numpy(A)
    units = np.eye(n * n).reshape(-1, n, n)
    jacobian = np.stack([linearised(A.astype(float), unit) for unit in units], -1)
    jacobian = jacobian.reshape(len(A), n * n, n * n)
    size = abs(jacobian).max(axis=(1, 2))[:, None] + 1e-30
    seed = np.random.default_rng(2).uniform(-1, 1, A.shape).astype(A.dtype)

    def assert_near(found, expected):
        error = abs(found.to_numpy().reshape(len(A), -1) - expected) / np.maximum(size, 0.1)
        assert error.max() < tolerance, A[np.argmax(error.max(axis=1))]

    apply(function, given, out)
    plain = out.to_numpy()
    slack = (
        16
        * np.finfo(A.dtype).eps
        * np.maximum(abs(plain), size[:, None]).max((1, 2), keepdims=True)
    )
    with ti.ad.Tape() as tape:
        apply(function, given, out)
    assert (abs(out.to_numpy() - plain) <= slack).all()
    out.grad.from_numpy(seed)
    tape.grad()
    assert_near(given.grad, np.einsum("ki,kij->kj", seed.reshape(len(A), -1), jacobian))
    with ti.ad.FwdMode(out, given, seed):
        apply(function, given, out)
    assert (abs(out.to_numpy() - plain) <= slack).all()
    assert_near(out.dual, np.einsum("kij,kj->ki", jacobian, seed.reshape(len(A), -1)))


def divided_difference(slope, a, b):
    """(f(a) - f(b)) / (a - b), as the mean of f' between the two."""
    places, weights = np.polynomial.legendre.leggauss(40)
    return slope(a[..., None] + (b - a)[..., None] * (places + 1) / 2) @ weights / 2


def of_symmetric(slope):
    """The derivative of V f(w) V^T."""

    def linearised(A, change):
        w, V = np.linalg.eigh(A)
        inside = transposed(V) @ (change + change.T) / 2 @ V
        w = np.broadcast_to(w[:, None], A.shape)
        return V @ (divided_difference(slope, w, transposed(w)) * inside) @ transposed(V)

    return linearised


def signed_svd(A):
    U, s, V = np.linalg.svd(A)
    if A.shape[1] == 3:
        sign = np.sign(np.linalg.det(U) * np.linalg.det(V))
        U[:, :, 2] *= sign[:, None]
        s[:, 2] *= sign
    return U, s, transposed(V)


def of_general(slope, f=None):
    """The derivative of U f(S) V^T. With no `f`, that is odd."""

    def linearised(A, change):
        U, s, V = signed_svd(A)
        inside = transposed(U) @ change @ V
        a = np.broadcast_to(s[:, None], A.shape)
        b = transposed(a)
        across = (
            divided_difference(slope, a, -b)
            if f is None
            else (f(a) + f(b)) / (a + b + np.diag([np.inf] * len(change)))
        )
        result = divided_difference(slope, a, b) * (inside + transposed(inside))
        return U @ (result + across * (inside - transposed(inside))) @ transposed(V) / 2

    return linearised


def by_eigenvalues(f):
    @ti.func
    def function(A):
        w, V = ti.sym_eig((A + A.transpose()) / 2)
        D = ti.Matrix.zero(A.dtype, A.n, A.n)
        for k in ti.static(range(A.n)):
            D[k, k] = f(w[k])
        return V @ D @ V.transpose()

    return function


def by_singular_values(f):
    @ti.func
    def function(A):
        U, S, V = ti.svd(A)
        for k in ti.static(range(A.n)):
            S[k, k] = f(S[k, k])
        return U @ S @ V.transpose()

    return function


@ti.func
def strain(w):
    return ti.log(1 + 2 * w) / 2


@each_form
@pytest.mark.parametrize(
    "f, slope, places",
    [
        (ti.exp, np.exp, [(0, 1), (1, 1), (-2, 1)]),
        (strain, lambda w: 1 / (1 + 2 * w), [(0, 1), (1, 1)]),
        (ti.sqrt, lambda w: 0.5 / np.sqrt(w), [(1, 1), (1e-12, 1e-12)]),
    ],
    ids=["exp", "log", "sqrt"],
)
def test_a_function_of_a_symmetric_matrix(native, n, dtype, f, slope, places):
    rows = [row for place in places for row in clusters(n, *place)]
    assert_derivatives(by_eigenvalues(f), with_values(rows, dtype, True), of_symmetric(slope))


@pytest.mark.x64_only
def test_a_function_of_a_larger_symmetric_matrix(native):
    A = with_values(clusters(4, 1), ti.f64, True)
    given, out = (ti.Matrix.ndarray(4, 4, ti.f64, len(A), needs_grad=True) for _ in range(2))
    seed = np.random.default_rng(0).normal(size=(4, 4))
    given.from_numpy(A)
    out.grad.fill(ti.Matrix(seed))
    apply.grad(by_eigenvalues(ti.exp), given, out)
    # The derivative of a function of a symmetric matrix is its own transpose.
    np.testing.assert_allclose(given.grad.to_numpy(), of_symmetric(np.exp)(A, seed), atol=1e-8)


def test_make_spd_where_values_are_equal(native):
    @ti.func
    def project(A):
        return ti.make_spd((A + A.transpose()) / 2)

    def in_numpy(A):
        w, V = np.linalg.eigh((A + transposed(A)) / 2)
        return V * np.maximum(w, 0)[:, None] @ transposed(V)

    def linearised(A, change):
        return (in_numpy(A + 1e-5 * change) - in_numpy(A - 1e-5 * change)) / 2e-5

    A = with_values([(1, 1, 1), (-1, -1, 2), (-3, 1, 1), (-2, 0.5, 4)], ti.f64, True)
    assert_derivatives(project, A, linearised, tolerance=1e-8)


@each_form
def test_a_function_of_singular_values(native, n, dtype):
    A = with_values(clusters(n, 1) + clusters(n, 1e-6, 1e-6), dtype, False)
    assert_derivatives(by_singular_values(ti.log), A, of_general(np.reciprocal, np.log))


@each_form
def test_inverted_and_rank_deficient_matrices(native, n, dtype):
    rows = clusters(n, 0) + [row * [1, -1, 1][:n] for row in clusters(n, 1) + clusters(n, 0)]
    A = with_values(rows, dtype, False)
    assert_derivatives(by_singular_values(ti.sin), A, of_general(np.cos))


@ti.func
def rotation_by_svd(A):
    U, _, V = ti.svd(A)
    return U @ V.transpose()


@ti.func
def rotation_by_polar(A):
    return ti.polar_decompose(A)[0]


@each_form
@pytest.mark.parametrize("function", [rotation_by_svd, rotation_by_polar])
def test_the_nearest_rotation(native, n, dtype, function):
    rows = clusters(n, 1) + [[1, 1, last][-n:] for last in (0.5, -0.5, 0 if n == 3 else 2)]
    A = with_values(rows, dtype, False)
    assert_derivatives(function, A, of_general(np.zeros_like, np.ones_like))


@ti.func
def clamp_by_extremes(s):
    return min(max(s, 0.975), 1.0045)


@ti.func
def clamp_by_branches(s):
    if s < 0.975:
        return s.dtype(0.975)
    return s.dtype(1.0045) if s > 1.0045 else s


def by_differences(reference, step=1e-6):
    return lambda A, change: (
        (reference(A + step * change) - reference(A - step * change)) / 2 / step
    )


@pytest.mark.parametrize("clamp, dtype", [(clamp_by_extremes, ti.f32), (clamp_by_branches, ti.f64)])
def test_a_plastic_clamp(native, dtype, clamp):
    def reference(A):
        U, s, V = signed_svd(A)
        return U * np.clip(s, 0.975, 1.0045)[:, None] @ transposed(V)

    rows = [[1, 1, 1], [1.1, 1.1, 1.1], [1.1, 1, 1], [1.1, 1.1, 0.9], [1.005, 1.004, 1.004]]
    function, A = by_singular_values(clamp), with_values(rows, dtype, False)
    assert_derivatives(function, A, by_differences(reference), max(TOLERANCES[dtype], 1e-6))


@ti.func
def with_loops(A):
    w, V = ti.sym_eig((A + A.transpose()) / 2)
    total = ti.Matrix.zero(A.dtype, 3, 3)
    for k in range(3):
        for i, j in ti.ndrange(3, 3):
            total[i, j] += V[i, k] * V[j, k] * ti.exp(w[k])
    return total


@ti.func
def with_branches(A):
    w, V = ti.Vector.zero(A.dtype, 3), ti.Matrix.identity(A.dtype, 3)
    if A.trace() < 100:
        w, V = ti.sym_eig((A + A.transpose()) / 2)
    total = ti.Matrix.zero(A.dtype, 3, 3)
    for k in ti.static(range(3)):
        if w[k] > -100:
            total += V[:, k].outer_product(V[:, k]) * ti.exp(w[k])
    return total


@ti.func
def with_two_calls(A):
    B = (A + A.transpose()) / 2
    half = ti.sym_eig(B)[1] * ti.Matrix.rows([ti.exp(ti.sym_eig(B)[0] / 2)] * 3)
    return half @ half.transpose()


exponential, logarithm = by_eigenvalues(ti.exp), by_singular_values(ti.log)


@ti.func
def in_a_chain(A):
    B = A
    for _ in range(2):
        B = logarithm(exponential(B) * 3) - ti.Matrix.diag(3, ti.log(A.dtype(3.0)))
    return exponential(B)


@pytest.mark.parametrize("function", [with_loops, with_branches, with_two_calls, in_a_chain])
def test_however_the_factors_are_combined(native, function):
    A = with_values(clusters(3, 0) + clusters(3, 0.5), ti.f32, True)
    assert_derivatives(function, A, of_symmetric(np.exp))


@ti.kernel
def in_memory(static_loop: ti.template(), A: AnyArray, out: AnyArray):
    for i in out:
        out[i] = 0
    for i in range(A.shape[0] + 1):
        w, V = ti.sym_eig((A[i % A.shape[0]] + A[i % A.shape[0]].transpose()) / 2)
        if ti.static(static_loop):
            for k in ti.static(range(3)):
                if i < A.shape[0]:
                    out[i] += ti.exp(w[k]) * V[:, k].outer_product(V[:, k])
        elif i < A.shape[0]:
            for k, p, q in ti.ndrange(3, 3, 3):
                out[i][p, q] += ti.exp(w[k]) * V[p, k] * V[q, k]


@pytest.mark.parametrize("static_loop", [False, True])
def test_terms_may_be_summed_in_an_array(native, static_loop):
    A = with_values(clusters(3, 0) + clusters(3, 0.5), ti.f32, True)
    assert_derivatives(static_loop, A, of_symmetric(np.exp), apply=in_memory)


def test_a_nonlinear_use_of_a_tiny_strain(native):
    """The gradient is as small as the gaps, so it must not be taken anywhere nearby."""

    @ti.func
    def squares(A):
        return (2**16 * (exponential(A) - ti.Matrix.identity(ti.f64, 3))) ** 2

    def linearised(A, change):
        return 2**33 * (A + A @ A / 2) * of_symmetric(np.exp)(A, change)

    A = with_values([[0, 1e-5, 2e-5], [1e-5, 1e-5, 0]], ti.f64, True)
    assert_derivatives(squares, A, linearised)


def test_one_vector_has_its_derivative_while_its_value_stands_apart(native):
    @ti.func
    def normal(A):
        direction = ti.sym_eig((A + A.transpose()) / 2)[1][:, 0]
        return direction.outer_product(direction)

    def linearised(A, change):
        w, V = np.linalg.eigh(A)
        inside = (transposed(V) @ (change + change.T) / 2 @ V)[:, 1:, :1]
        turn = V[:, :, 1:] @ (inside / (w[:, :1] - w[:, 1:])[..., None]) @ transposed(V[:, :, :1])
        return turn + transposed(turn)

    rows = [[0, 1, 1], [1e-9, 2e-9, 2e-9], [0.99, 1, 2]]
    assert_derivatives(normal, with_values(rows, ti.f32, True), linearised)


@each_form
def test_an_energy_at_tiny_strains(native, n, dtype):
    @ti.func
    def energy(A):
        S, total = ti.svd(A)[1], A.dtype(0.0)
        for k in ti.static(range(n)):
            total += (ti.log(S[k, k]) if S[k, k] > 1 else S[k, k] - 1) ** 2
        return ti.Matrix.diag(n, 1e5 * total)

    def linearised(A, change):
        s = A.diagonal(0, 1, 2)
        stress = 2e5 * np.where(s > 1, np.log(s) / s, s - 1)
        return (stress @ change.diagonal())[:, None, None] * np.eye(n)

    rows = [1 + size * np.arange(-1, n - 1) for size in (0, 2**-22, 2**-17, 2**-10)]
    assert_derivatives(energy, with_values(rows, dtype, False)[:4], linearised)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_stored_vectors_have_a_derivative_only_while_the_values_differ(native, mode):
    A, U, S, V, out = (
        ti.Matrix.field(2, 2, ti.f32, 1, needs_grad=True, needs_dual=True) for _ in range(5)
    )

    @ti.kernel
    def run():
        for i in A:
            U[i], S[i], V[i] = ti.svd(A[i])
        for i in A:
            out[i] = U[i] @ S[i] @ V[i].transpose()

    def derivative(matrix):
        A[0] = matrix
        if mode == "forward":
            with ti.ad.FwdMode(out, A, [1, 2, 3, 4]):
                run()
            return out.dual.to_numpy()
        run()
        out.grad[0] = [[1, 2], [3, 4]]
        run.grad()
        return A.grad.to_numpy()

    np.testing.assert_allclose(derivative([[2, 1], [0, 1]]).ravel(), [1, 2, 3, 4], rtol=1e-5)
    with raises_mentioning(ti.KernelAssertionError, "are equal", "store only the result") as caught:
        derivative([[1, 0], [0, 1]])
    assert "U[i], S[i], V[i]" in quotes(caught.value)[0].source


def test_a_stored_projection_is_refused_only_where_it_has_no_derivative(native):
    A, P = (ti.Matrix.field(3, 3, ti.f32, (), needs_grad=True) for _ in range(2))

    @ti.kernel
    def project():
        V = A[None]
        if V[2, 2] > 0:
            V = ti.sym_eig(V)[1]
        P[None] = V[:, 0].outer_product(V[:, 0]) + V[:, 1].outer_product(V[:, 1])

    def gradient(*values):
        A[None], A.grad[None] = np.diag(values), np.zeros((3, 3))
        P.grad.fill(1)
        project.grad()
        return A.grad.to_numpy()

    assert gradient(1, 1, 2).tolist() == [[0, 0, -1], [0, 0, -1], [-1, -1, 0]]
    assert gradient(1, 1, -1).tolist() == [[2, 2, 0]] * 3
    with raises_mentioning(ti.KernelAssertionError, "are equal"):
        gradient(1, 2, 2)


def test_eig_refuses_a_derivative_at_equal_eigenvalues(native):
    A = ti.Matrix.field(2, 2, ti.f32, (), needs_grad=True)
    loss = ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def determinant():
        values = ti.eig(A[None])[0]
        loss[None] = values[0, 0] * values[1, 0]

    def gradient(matrix):
        A[None] = matrix
        with ti.ad.Tape(loss):
            determinant()
        return A.grad.to_numpy()

    np.testing.assert_allclose(gradient([[3, 1], [2, 1]]), [[1, -2], [-1, 3]], rtol=1e-5)
    np.testing.assert_allclose(gradient([[2, 0], [0, 2]]), [[2, 0], [0, 2]])
    with raises_mentioning(ti.KernelAssertionError, "ti.eig has no derivative"):
        gradient([[2, 1], [0, 2]])
