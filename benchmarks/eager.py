"""Operations on whole arrays, beside NumPy's. `kernels/in_numpy.py` has what is timed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.references import Array

SIZES = {"small": 16, "medium": 1 << 22, "large": 1 << 25}
SYSTEMS = "emberjit-eager", "numpy"
UNARY = "sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "tanh"
MATH = *UNARY, "atan2", "pow", "powers", "exp_f64", "pow_f64"


def values(*shape: int) -> Array:
    return np.random.default_rng(shape).random(shape, np.float32) * 0.9 + 0.05


def square(count: int) -> Array:
    rows = 1 << count.bit_length() // 2
    return values(rows, count // rows)


# For each: its title, its operands for a size, and what it gives.
OPERATIONS: dict[str, tuple[str, Callable[[int], tuple[Any, ...]], Callable[..., Any]]] = {
    "add": ("a + b", lambda n: (values(n), 2 * values(n)), np.add),
    "scale": ("a * 2.5", lambda n: (values(n), 2.5), np.multiply),
    "broadcast": ("Rows of 4 plus a row", lambda n: (values(n // 4, 4), values(4)), np.add),
    "quotient": ("a // 7, u8", lambda n: ((255 * values(n)).astype("u1"), 7), np.floor_divide),
    "cast": ("A cast to f64", lambda n: (values(n),), lambda a: a.astype(float)),
    **{name: (name, lambda n: (values(n),), getattr(np, name)) for name in UNARY},
    "atan2": ("atan2", lambda n: (values(n), 1 - values(n)), np.atan2),
    "pow": ("a ** 1.7", lambda n: (values(n), 1.7), np.power),
    "powers": ("a ** b", lambda n: (values(n), 2 * values(n)), np.power),
    "exp_f64": ("exp, f64", lambda n: (values(n).astype(float),), np.exp),
    "pow_f64": ("a ** 1.7, f64", lambda n: (values(n).astype(float), 1.7), np.power),
    "sum": ("sum", lambda n: (values(n),), lambda a: a.sum(dtype=float, keepdims=True)),
    "max": ("max", lambda n: (values(n),), lambda a: a.max(keepdims=True)),
    "row_sums": ("Sums of rows", lambda n: (square(n),), lambda a: a.sum(1, float)),
    "row_maxima": ("Maxima of rows", lambda n: (square(n),), lambda a: a.max(1)),
    "column_sums": ("Sums of columns", lambda n: (square(n),), lambda a: a.sum(0, float)),
}


def arguments(name: str, count: int) -> tuple[Any, ...]:
    """The operands, and then the result."""
    _, make, compute = OPERATIONS[name]
    operands = make(count)
    return *operands, compute(*operands)
