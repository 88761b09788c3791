"""Decompositions of small matrices, in kernels.

Up to 3x3, each does the same operations whatever its input, so that vector lanes never diverge.
Matrices are first scaled to about 1, so that squares neither overflow nor vanish.
"""

from itertools import combinations
from typing import Any

from emberjit import _native
from emberjit._annotations import Template
from emberjit._definition import func
from emberjit._loops import ndrange
from emberjit._matrix import Matrix, Vector, shape_of
from emberjit._native import cast, f32, f64, hint, rsqrt, select, sqrt, static

Ref: Any = Template()

_SYMMETRIC_SIZES = 2, 3, 4, 5, 6
_MOST_SWEEPS = 24  # far more than Jacobi's quadratic convergence needs


def _square(name: str, A: Any, dt: Any, sizes: tuple[int, ...] = (2, 3)) -> Any:
    """A, checked and converted to the type to compute in."""
    if shape_of(A) not in [(n, n) for n in sizes]:
        wanted = " or ".join(f"{n}x{n}" for n in sizes) + " matrix"
        if len(sizes) > 3:
            wanted = f"square matrix from {sizes[0]}x{sizes[0]} up to {sizes[-1]}x{sizes[-1]}"
        raise TypeError(f"ti.{name} needs a {wanted}, but got the shape {shape_of(A)}")
    if dt is None:
        dt = f64 if isinstance(A, _native.KernelValue) and A.dtype == f64 else float
    if dt not in (float, f32, f64):
        raise TypeError(f"ti.{name} computes in ti.f32 or ti.f64, but dt is {dt!r}")
    return cast(A, dt)


def _vector_for(A: Any, b: Any) -> Any:
    if shape_of(b) != (A.n,):
        raise TypeError(f"ti.solve needs a vector of length {A.n}, but got the shape {shape_of(b)}")
    return cast(b, A.dtype)


def _pairs(n: int) -> list[tuple[int, int]]:
    return list(combinations(range(n), 2))


def _sweeps(A: Any) -> int:
    """How many rounds of Jacobi rotations, one for each pair of axes, reach full precision."""
    return 1 if A.n == 2 else 5 if A.dtype == f64 else 4


def _roundoff(x: Any) -> float:
    return 2.0**-53 if x.dtype == f64 else 2.0**-24


def _diagonal(v: Any) -> Any:
    return Matrix([[v[i] if i == j else 0 for j in range(v.n)] for i in range(v.n)])


@func
def _size(A: Any) -> Any:
    """The largest magnitude of an element, or 1 if all are zero."""
    largest = abs(A).max()
    return select(largest == 0, 1, largest)


@func
def _direction(x: Any, y: Any) -> Any:
    """The unit vector along (x, y), or (1, 0) if that is zero."""
    v = Vector([select((x == 0) & (y == 0), 1, x), y])
    v /= abs(v).max()
    return v / v.norm()


@func
def _jacobi(a: Any, b: Any, d: Any) -> Any:
    """The cosine and sine of the least rotation that makes [[a, b], [b, d]] diagonal."""
    gap, twice = a - d, 2 * b
    square = gap * gap + twice * twice
    matters = abs(b) > _roundoff(b) * max(abs(a), abs(d), _roundoff(b))
    scale = rsqrt(select(matters, square, 1))  # gives the cosine and sine of twice the angle
    cosine_squared = 0.5 + 0.5 * abs(gap) * scale
    secant = rsqrt(cosine_squared)
    sine = select(gap < 0, -b, b) * scale * secant
    return select(matters, Vector([cosine_squared * secant, sine]), Vector([1, 0]))


@func
def _rotate(M: Ref, p: Ref, q: Ref, turn: Any) -> None:
    """Turns column p towards column q, by a cosine and a sine."""
    M[:, p], M[:, q] = turn.x * M[:, p] + turn.y * M[:, q], turn.x * M[:, q] - turn.y * M[:, p]


@func
def _swap_if(condition: Any, M: Ref, p: Ref, q: Ref) -> None:
    """Exchanges two columns and negates one, which keeps the determinant."""
    M[:, p], M[:, q] = select(condition, -M[:, q], M[:, p]), select(condition, M[:, p], M[:, q])


@func
def _rotation_svd(A: Any) -> Any:
    """Rotations U and V, and the singular values, of which the last has the determinant's sign."""
    size = _size(A)
    B = A / size
    U, V = Matrix.identity(A.dtype, A.n), Matrix.identity(A.dtype, A.n)
    sweep = 0
    while sweep < _sweeps(A):  # one-sided Jacobi: B = A V gets orthogonal columns
        sweep += 1
        for p, q in static(_pairs(A.n)):
            turn = _jacobi(B[:, p].norm_sqr(), B[:, p].dot(B[:, q]), B[:, q].norm_sqr())
            _rotate(B, p, q, turn)
            _rotate(V, p, q, turn)
    for p, q in static(_pairs(A.n)):
        is_shorter = B[:, p].norm_sqr() < B[:, q].norm_sqr()
        _swap_if(is_shorter, B, p, q)
        _swap_if(is_shorter, V, p, q)
    L = B.transpose()
    for p, q in static(_pairs(A.n)):  # QR, which finds U even where a column of B is zero
        turn = _direction(L[p, p], L[p, q])
        _rotate(L, p, q, turn)
        _rotate(U, p, q, turn)
    return U, size * Vector([L[i, i] for i in range(A.n)]), V


# The iterations' own derivatives are wrong wherever a rotation is skipped, as for any diagonal
# matrix. So hints tell differentiation what the results are, and it works from that alone.


@func
def _rotation_change(M: Any, U: Any, values: Any, V: Any) -> Any:
    """A matrix that has the derivative of U @ V.transpose(). Equal values are no trouble to this
    one, and it is cheaper than what the compiler would work out."""
    fixed_U, fixed_V, fixed_values = _constant(U), _constant(V), _constant(values)
    change = fixed_U.transpose() @ M @ fixed_V
    turns = Matrix.zero(M.dtype, M.n, M.n)
    for p, q in static(_pairs(M.n)):
        total = fixed_values[p] + fixed_values[q]
        turns[p, q] = select(total == 0, 0, (change[p, q] - change[q, p]) / total)
        turns[q, p] = -turns[p, q]
    return fixed_U @ turns @ fixed_V.transpose()


def _constant(x: Any) -> Any:
    return _native.bit_cast(
        _native.bit_cast(x, _native.i64 if x.dtype == f64 else _native.i32), x.dtype
    )


@func
def svd(A: Ref, dt: Ref = None) -> Any:
    """U, S and V with A = U @ S @ V.transpose(), and S diagonal in falling order of magnitude.

    V is a rotation. A negative determinant goes to U in 2D, and to the last of S in 3D.
    """
    M = _square("svd", A, dt)
    U, values, V = _rotation_svd(M)
    if static(M.n == 2):
        U[:, 1] = select(values[1] < 0, -U[:, 1], U[:, 1])
        values = abs(values)
    return (
        hint(_native.HINT_LEFT_VECTORS, U, M, values, V, U),
        _diagonal(hint(_native.HINT_VALUES, values, M, values, V, U)),
        hint(_native.HINT_RIGHT_VECTORS, V, M, values, V, U),
    )


@func
def polar_decompose(A: Ref, dt: Ref = None) -> Any:
    """An orthogonal R and a symmetric S with A = R @ S.

    A negative determinant goes to R in 2D, and to S in 3D.
    """
    M = _square("polar_decompose", A, dt)
    R = M
    if static(M.n == 2):
        B = M / _size(M)
        hand = select(B.determinant() < 0, -1, 1)
        c, s = _direction(B[0, 0] + hand * B[1, 1], B[1, 0] - hand * B[0, 1])
        R = Matrix([[c, -hand * s], [s, hand * c]])
    else:
        U, values, V = _rotation_svd(M)
        R = U @ V.transpose()
        if static(_native.derivative_mode()):
            R = hint(_native.HINT_ADDS, _constant(R), _rotation_change(M, U, values, V))
    S = R.transpose() @ M
    return R, (S + S.transpose()) / 2


@func
def _is_unfinished(D: Any, sweep: Any) -> Any:
    """Whether another round of rotations is needed. A large matrix is seldom slow to converge, so
    it is worth a test."""
    if static(D.n <= 3):
        return sweep < _sweeps(D)
    off_diagonal = Vector([D[p, q] for p, q in _pairs(D.n)])
    return (sweep < _MOST_SWEEPS) & (abs(off_diagonal).max() > _roundoff(D))


@func
def _rotation_eig(name: Ref, M: Any) -> Any:
    """The eigenvalues of a symmetric matrix in any order, and a rotation with the eigenvectors."""
    size = _size(M)
    D = M / size
    assert not abs(D - D.transpose()).max() > 1e-4, f"ti.{name} needs a symmetric matrix"
    V = Matrix.identity(M.dtype, M.n)
    sweep = 0
    while _is_unfinished(D, sweep):
        sweep += 1
        for p, q in static(_pairs(M.n)):
            turn = _jacobi(D[p, p], D[p, q], D[q, q])
            _rotate(D, p, q, turn)
            # The rows turn too. Away from the diagonal, they are then the same as the columns.
            corner = Matrix([[D[p, p], D[q, p]], [D[p, q], D[q, q]]])
            _rotate(corner, 0, 1, turn)
            D[p, :], D[q, :] = D[:, p], D[:, q]
            D[p, p], D[q, q] = corner[0, 0], corner[1, 1]
            D[p, q], D[q, p] = 0, 0
            _rotate(V, p, q, turn)
    return size * Vector([D[i, i] for i in range(M.n)]), V


@func
def sym_eig(A: Ref, dt: Ref = None) -> Any:
    """The eigenvalues of a symmetric matrix of up to 6x6, and a rotation whose columns are the
    eigenvectors. The values fall in 2D, and otherwise rise."""
    M = _square("sym_eig", A, dt, _SYMMETRIC_SIZES)
    values, V = _rotation_eig("sym_eig", M)
    for p, q in static(_pairs(M.n)):
        a, b = values[p], values[q]
        swaps = a < b if static(M.n == 2) else a > b
        values[p], values[q] = select(swaps, b, a), select(swaps, a, b)
        _swap_if(swaps, V, p, q)
    return (
        hint(_native.HINT_VALUES, values, M, values, V),
        hint(_native.HINT_RIGHT_VECTORS, V, M, values, V),
    )


@func
def _clamped_change(M: Any, values: Any, V: Any) -> Any:
    """A matrix that has the derivative of `make_spd(M)`. In the basis of the eigenvectors, each
    element of a change is scaled by the mean slope of max(x, 0) between its two eigenvalues."""
    fixed_V, fixed_values = _constant(V), _constant(values)
    change = fixed_V.transpose() @ ((M + M.transpose()) / 2) @ fixed_V
    for p, q in static(ndrange(M.n, M.n)):
        a, b = fixed_values[p], fixed_values[q]
        span = abs(a) + abs(b)
        change[p, q] *= select(span == 0, 0, (max(a, 0) + max(b, 0)) / span)
    return fixed_V @ change @ fixed_V.transpose()


@func
def make_spd(A: Ref, dt: Ref = None) -> Any:
    """A symmetric matrix of up to 6x6 with its negative eigenvalues made 0, which is the nearest
    positive semidefinite matrix."""
    M = _square("make_spd", A, dt, _SYMMETRIC_SIZES)
    values, V = _rotation_eig("make_spd", M)
    kept = select(values < 0, 0, values)  # A NaN stays.
    R = (V * Matrix.rows([kept] * M.n)) @ V.transpose()
    for p, q in static(_pairs(M.n)):
        R[q, p] = R[p, q]
    if static(_native.derivative_mode()):
        R = hint(_native.HINT_ADDS, _constant(R), _clamped_change(M, values, V))
    return R


@func
def _eigenvector(B: Any, root: Any, axis: Ref) -> Any:
    """For the eigenvalue trace / 2 + root. A multiple of the identity gets the given axis."""
    half = (B[0, 0] - B[1, 1]) / 2
    # Each row of B - eigenvalue gives a candidate, and the longer has lost fewer digits.
    one = Vector([root.x + half, root.y, B[1, 0], 0])
    other = Vector([B[0, 1], 0, root.x - half, root.y])
    v = select(abs(one).max() >= abs(other).max(), one, other)
    return select((v == 0).all(), Vector.unit(4, 2 * axis), v / _size(v)).normalized()


@func
def eig(A: Ref, dt: Ref = None) -> Any:
    """The eigenvalues of a 2x2 matrix as rows (real, imaginary), and its unit eigenvectors as
    columns (real x, imaginary x, real y, imaginary y)."""
    M = _square("eig", A, dt, (2,))
    size = _size(M)
    B = M / size
    square = ((B[0, 0] - B[1, 1]) / 2) ** 2 + B[0, 1] * B[1, 0]
    root = sqrt(select(square < 0, Vector([0, -square]), Vector([square, 0])))
    mean = Vector([B.trace() / 2, 0])
    vectors = Matrix.cols([_eigenvector(B, root, 0), _eigenvector(B, -root, 1)])
    values = size * Matrix.rows([mean + root, mean - root])
    is_simple, is_diagonal = square != 0, (B[0, 1] == 0) & (B[1, 0] == 0)
    return (
        hint(_native.HINT_NEEDS_SIMPLE_ROOTS, values, is_simple | is_diagonal, M),
        hint(_native.HINT_NEEDS_SIMPLE_ROOTS, vectors, is_simple, M),
    )


@func
def solve(A: Ref, b: Ref, dt: Ref = None) -> Any:
    """The vector x with A @ x = b, by Gaussian elimination with partial pivoting."""
    M = _square("solve", A, dt, (2, 3, 4))
    x = _vector_for(M, b)
    for p in static(range(M.n)):
        for q in static(range(p + 1, M.n)):
            swaps = abs(M[q, p]) > abs(M[p, p])
            M[p, :], M[q, :] = select(swaps, M[q, :], M[p, :]), select(swaps, M[p, :], M[q, :])
            x[p], x[q] = select(swaps, x[q], x[p]), select(swaps, x[p], x[q])
        assert M[p, p] != 0, "ti.solve needs a matrix that is not singular"
        for q in static(range(p + 1, M.n)):
            factor = M[q, p] / M[p, p]
            M[q, :] = M[q, :] - factor * M[p, :]
            x[q] = x[q] - factor * x[p]
    for p in static(range(M.n - 1, -1, -1)):
        for q in static(range(p + 1, M.n)):
            x[p] = x[p] - M[p, q] * x[q]
        x[p] = x[p] / M[p, p]
    return x
