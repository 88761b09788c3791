"""svd, polar_decompose, sym_eig, eig and solve against NumPy, on easy and degenerate matrices."""

import itertools

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, counting, raises_mentioning

TYPES = {ti.f32: np.float32, ti.f64: np.float64}
each_type = pytest.mark.parametrize("dtype", TYPES, ids=str)
each_size = pytest.mark.parametrize("n", [2, 3])


def matrices(n, dtype):
    """Random, small whole numbers, near the identity, ill-conditioned, tiny and huge."""
    rng = np.random.default_rng(n)
    normal = rng.normal(size=(2000, n, n))
    if n <= 3:
        whole = np.reshape(list(itertools.product((-1, 0, 1), repeat=n * n)), (-1, n, n))
    else:
        whole = rng.integers(-1, 2, (2000, n, n)) * (rng.random((2000, n, n)) < 0.5)
    small = 10.0 ** rng.uniform(-17, 0, (2000, 1, n))
    turns = np.linalg.qr(normal)[0]
    extreme = np.finfo(TYPES[dtype]).max ** 0.8
    kinds = [normal, whole, np.eye(n) + normal * small[:, :, :1], normal * small]
    kinds += [turns, turns * small @ turns[::-1], normal * extreme, normal / extreme]
    return np.concatenate(kinds).astype(TYPES[dtype])


def transposed(A):
    return A.swapaxes(1, 2)


def decomposed(function, A, *shapes):
    """The results of a decomposition of each matrix, in f64."""
    dtype = ti.f32 if A.dtype == np.float32 else ti.f64
    Matrices = ti.types.NDArray[ti.types.matrix(*A.shape[1:], dtype), 1]

    @ti.kernel
    def run(A: Matrices, out: AnyArray):
        for i in A:
            parts = function(A[i])
            for k, shape in ti.static(enumerate(shapes)):
                for I in ti.static(ti.grouped(ti.ndrange(*shape))):
                    out[k, i, I[0], I[-1]] = parts[k][I]

    out = np.zeros((len(shapes), len(A), 6, 6))
    run(A, out)
    return [
        part[:, : shape[0], : shape[1]]
        if len(shape) == 2
        else part.diagonal(0, 1, 2)[:, : shape[0]]
        for part, shape in zip(out, shapes)
    ]


def assert_close(actual, expected, A, relative=True):
    """Within a few roundings, of the largest element of each matrix or else of 1."""
    error = abs(actual - expected).reshape(len(A), -1).max(axis=1)
    size = abs(A).max(axis=(1, 2)).astype(float) if relative else 1
    roundings = 32 if A.shape[1] <= 4 else 64
    assert (error <= roundings * float(np.finfo(A.dtype).eps) * size).all()


def assert_orthogonal(Q, A, is_rotation):
    assert_close(Q @ transposed(Q), np.eye(Q.shape[1]), A, relative=False)
    assert not is_rotation or (np.linalg.det(Q) > 0).all()


def check_svd(n, dtype):
    A = matrices(n, dtype)
    U, S, V = decomposed(ti.svd, A, (n, n), (n, n), (n, n))
    values = S.diagonal(0, 1, 2)
    assert_close(U @ S @ transposed(V), A, A)
    assert_close(abs(values), -np.sort(-abs(values)), A)
    assert_orthogonal(U, A, is_rotation=n == 3)
    assert_orthogonal(V, A, is_rotation=True)
    assert (S * np.eye(n) == S).all() and (values[:, :2] >= 0).all()


@each_size
def test_svd(target, n):
    check_svd(n, ti.f32)


@each_size
def test_svd_of_f64_keeps_its_precision(native, n):
    check_svd(n, ti.f64)


@each_size
@each_type
def test_polar_decompose(native, n, dtype):
    A = matrices(n, dtype)
    R, S = decomposed(ti.polar_decompose, A, (n, n), (n, n))
    assert_close(R @ S, A, A)
    assert (S == transposed(S)).all()
    assert_orthogonal(R, A, is_rotation=n == 3)
    assert_close(np.minimum(np.linalg.eigvalsh(S)[:, -2:], 0), 0, A)


def symmetric_matrices(n, dtype):
    A = matrices(n, dtype)
    return np.triu(A) + transposed(np.triu(A, 1))


@pytest.mark.parametrize(("n", "dtype"), [(2, ti.f64), (4, ti.f32)], ids=str)
def test_make_spd(native, n, dtype):
    @ti.func
    def projected(A):
        return (ti.make_spd(A),)

    A = symmetric_matrices(n, dtype)[::5]
    (R,) = decomposed(projected, A, (n, n))
    values, V = np.linalg.eigh(A.astype(float))
    assert_close(R, V * np.maximum(values, 0)[:, None] @ transposed(V), A)
    assert (R == transposed(R)).all()


@pytest.mark.parametrize(("n", "dtype"), [*itertools.product((2, 3), TYPES), (6, ti.f64)], ids=str)
def test_sym_eig(native, n, dtype):
    A = symmetric_matrices(n, dtype)[:: 1 if n <= 3 else 5]
    values, V = decomposed(ti.sym_eig, A, (n,), (n, n))
    assert_close(values, np.linalg.eigvalsh(A.astype(float))[:, :: -1 if n == 2 else 1], A)
    assert_close(V * values[:, None] @ transposed(V), A, A)
    assert_orthogonal(V, A, is_rotation=True)


@each_type
def test_eig(native, dtype):
    A = matrices(2, dtype)
    values, V = decomposed(ti.eig, A, (2, 2), (4, 2))
    values, V = values[..., 0] + 1j * values[..., 1], V[:, ::2] + 1j * V[:, 1::2]
    assert_close(A @ V, V * values[:, None], A)
    assert_close(values.sum(axis=1), A.trace(0, 1, 2), A)
    assert_close(np.linalg.norm(V, axis=1), 1, A, relative=False)
    assert (values[:, 0] >= values[:, 1]).all()


@pytest.mark.parametrize("n", [2, 3, 4])
@each_type
def test_solve_pivots(native, n, dtype):
    @ti.func
    def solution(A):
        return (ti.solve(A, ti.Vector([i + 1 for i in range(n)])),)

    A = np.random.default_rng(0).normal(size=(500, n, n)).astype(TYPES[dtype])
    A[::2, 0, 0] = 0
    (x,) = decomposed(solution, A, (n,))
    size = abs(x).max(axis=1, keepdims=True)
    assert_close(np.einsum("kij,kj->ki", A, x) / size, np.arange(1, n + 1) / size, A)


def test_dt_picks_the_precision_and_constants_are_accepted(native):
    A = ti.Matrix([[1, 2], [3, 4]])

    @ti.kernel
    def largest(dt: ti.template()) -> ti.f64:
        return ti.svd(A, dt)[1][0, 0]

    exact = np.linalg.norm(A.to_numpy(), 2)
    assert abs(largest(ti.f64) - exact) < 1e-14 < abs(largest(ti.f32) - exact) < 1e-5


@pytest.mark.parametrize(
    ("function", "arguments", "fact"),
    [
        (ti.svd, (ti.Matrix(np.eye(4)),), "2x2 or 3x3"),
        (ti.polar_decompose, (ti.Vector([1, 2]),), "(2,)"),
        (ti.sym_eig, (1.0,), "ti.sym_eig"),
        (ti.make_spd, (ti.Matrix(np.eye(7)),), "up to 6x6"),
        (ti.eig, (ti.Matrix(np.eye(3)),), "(3, 3)"),
        (ti.svd, (ti.Matrix(np.eye(2)), ti.i32), "i32"),
        (ti.solve, (ti.Matrix(np.eye(2)), ti.Vector([1, 2, 3])), "length 2"),
    ],
)
def test_unsuitable_arguments_are_refused(native, function, arguments, fact):
    @ti.kernel
    def run():
        function(*arguments)

    with raises_mentioning(ti.KernelTypeError, fact):
        run()


def test_a_cached_kernel_that_decomposes_is_not_lowered_again(native):
    @ti.kernel
    def run(A: ti.math.mat2) -> float:
        parts = ti.svd(A)[1], ti.polar_decompose(A)[1], ti.sym_eig(A)[1], ti.eig(A)[0]
        return sum([part.sum() for part in parts]) + ti.solve(A, A[0, :]).sum()

    first = run(ti.math.eye(2))
    ti.init(arch=ti.cfg.arch, verify_passes=True)
    with counting() as counts:
        assert run(ti.math.eye(2)) == first
    assert counts["source_hits"] == 1


def test_python_scope_is_refused(native):
    with raises_mentioning(ti.KernelSyntaxError, "svd", "kernel"):
        ti.svd(ti.Matrix(np.eye(2)))


def test_debugging_reports_singular_and_asymmetric_matrices(native):
    ti.init(debug=True)

    @ti.kernel
    def run(A: ti.math.mat2):
        ti.sym_eig(A)
        ti.solve(A, A[0, :])

    with raises_mentioning(AssertionError, "symmetric"):
        run(ti.Matrix([[1, 2], [3, 4]]))
    with raises_mentioning(AssertionError, "singular"):
        run(ti.Matrix([[1, 2], [2, 4]]))
