"""Iterative solvers of A x = b, where A is a kernel and the vectors are fields."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import emberjit as ti
from emberjit._unsupported import Missing

__all__ = ["LinearOperator", "MatrixFreeBICGSTAB", "MatrixFreeCG"]

Field: Any = ti.template()
Double: Any = ti.f64

# A run of a method that leaves more than this part of the residual has met the limit of precision.
_LEAST_GAIN = 0.5


@ti.kernel
def _dot(x: Field, y: Field) -> Double:
    total = ti.f64(0.0)
    for I in ti.grouped(x):
        total += ti.cast(x[I], ti.f64) * y[I]
    return total


@ti.kernel
def _blend(keep: Double, y: Field, add: Double, x: Field) -> None:
    """y = keep y + add x"""
    for I in ti.grouped(y):
        y[I] = ti.cast(keep, y.dtype) * y[I] + ti.cast(add, y.dtype) * x[I]


def _check_shapes(x: Field, y: Field) -> None:
    if x.shape != y.shape:
        raise ti.ArgumentError(f"expected fields of one shape, but got {x.shape} and {y.shape}")
    if x._offsets != y._offsets:
        raise ti.ArgumentError(f"expected one offset, but got {x._offsets} and {y._offsets}")


class LinearOperator:
    """A square matrix, given as a kernel that takes the fields x and Ax, and fills Ax."""

    def __init__(self, matvec_kernel: Callable[[Field, Field], object]) -> None:
        self._kernel = matvec_kernel

    def matvec(self, x: Field, Ax: Field) -> None:
        _check_shapes(x, Ax)
        self._kernel(x, Ax)


def _zeros_like(x: Field) -> Field:
    return ti.field(x.dtype, x.shape, offset=x._offsets)


# A method improves x and its residual r, and yields r.r after each step. It stops when it would
# divide by zero.
Method = Callable[[LinearOperator, Field, Field], Iterator[float]]


def _conjugate_gradients(A: LinearOperator, x: Field, r: Field) -> Iterator[float]:
    p, Ap = _zeros_like(x), _zeros_like(x)
    square = previous = _dot(r, r)
    while square:
        _blend(square / previous, p, 1, r)
        A.matvec(p, Ap)
        if not (curvature := _dot(p, Ap)):
            return
        _blend(1, x, square / curvature, p)
        _blend(1, r, -square / curvature, Ap)
        previous, square = square, _dot(r, r)
        yield square


def _bicgstab(A: LinearOperator, x: Field, r: Field) -> Iterator[float]:
    shadow, p, Ap, Ar = (_zeros_like(x) for _ in range(4))
    _blend(0, shadow, 1, r)
    previous = alpha = omega = 1.0
    while omega and (rho := _dot(shadow, r)):
        _blend(1, p, -omega, Ap)
        _blend(rho / previous * alpha / omega, p, 1, r)
        A.matvec(p, Ap)
        if not (overlap := _dot(shadow, Ap)):
            return
        previous, alpha = rho, rho / overlap
        _blend(1, x, alpha, p)
        _blend(1, r, -alpha, Ap)
        A.matvec(r, Ar)
        omega = _dot(Ar, r) / (_dot(Ar, Ar) or 1)
        _blend(1, x, omega, r)
        _blend(1, r, -omega, Ar)
        yield _dot(r, r)


def _find_residual(A: LinearOperator, b: Field, x: Field, r: Field) -> float:
    """Sets r to b - A x, and gives its norm."""
    A.matvec(x, r)
    _blend(-1, r, 1, b)
    return math.sqrt(_dot(r, r))


def _solve(
    method: Method, A: LinearOperator, b: Field, x: Field, tol: float, maxiter: int, quiet: bool
) -> bool:
    if not isinstance(A, LinearOperator):
        raise ti.ArgumentError(f"A needs to be a LinearOperator, but is {A!r}")
    are_fields = isinstance(b, ti.ScalarField) and isinstance(x, ti.ScalarField)
    if not are_fields or b.dtype != x.dtype or x.dtype not in (ti.f32, ti.f64):
        raise ti.ArgumentError(f"expected two fields of f32 or two of f64, but got {b!r} and {x!r}")
    _check_shapes(b, x)
    r, steps, has_stalled = _zeros_like(x), 0, False
    residual = _find_residual(A, b, x, r)
    # Rounding makes the residual that a method updates drift below the true one. So the true one is
    # found when the method stops, and the method starts again from it for as long as that helps.
    while True:
        if not quiet:
            print(f"step {steps}: residual {residual:e}")
        if residual <= tol or steps >= maxiter or has_stalled or not math.isfinite(residual):
            return residual <= tol
        for square in method(A, x, r):
            steps += 1
            if math.sqrt(square) <= tol or steps >= maxiter or not math.isfinite(square):
                break
            if not quiet:
                print(f"step {steps}: residual {math.sqrt(square):e}")
        before, residual = residual, _find_residual(A, b, x, r)
        has_stalled = residual > _LEAST_GAIN * before


def MatrixFreeCG(
    A: LinearOperator,
    b: Field,
    x: Field,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
) -> bool:
    """Solves for x, starting from its contents, where A is symmetric and positive definite.

    Tells whether the norm of b - A x fell to `tol` within `maxiter` steps.
    """
    return _solve(_conjugate_gradients, A, b, x, tol, maxiter, quiet)


def MatrixFreeBICGSTAB(
    A: LinearOperator,
    b: Field,
    x: Field,
    tol: float = 1e-6,
    maxiter: int = 5000,
    quiet: bool = True,
) -> bool:
    """As `MatrixFreeCG`, for an A that need not be symmetric."""
    return _solve(_bicgstab, A, b, x, tol, maxiter, quiet)


def __getattr__(name: str) -> Missing:
    if name in ("SparseCG", "SparseMatrix", "SparseMatrixBuilder", "SparseSolver"):
        return Missing(f"ti.linalg.{name}", "sparse matrices")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
