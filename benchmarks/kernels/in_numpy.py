"""Whole-array operations, each of which allocates its result, as NumPy does them."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.eager import UNARY
from benchmarks.kernels import Launch
from benchmarks.references import Array

VERSION = np.__version__


def binders(library: Any, to_own: Callable[[Array], Any]) -> dict[str, Any]:
    """For a library that spells these as NumPy does. The last argument is what is expected."""

    def bind(function: Callable[..., Any], *arguments: Any) -> Launch:
        own = tuple(to_own(x) if isinstance(x, np.ndarray) else x for x in arguments[:-1])
        held = list(own)  # or NumPy would take an operand for a temporary, and write over it
        return Launch(function, own, (held,), lambda _: np.atleast_1d(np.asarray(function(*own))))

    functions = {name: getattr(library, name) for name in (*UNARY, "atan2")} | {
        "exp_f64": library.exp,
        "add": operator.add,
        "scale": operator.mul,
        "broadcast": operator.add,
        "quotient": operator.floordiv,
        "cast": operator.methodcaller("astype" if library is np else "cast", np.float64),
        **dict.fromkeys(("pow", "powers", "pow_f64"), operator.pow),
        "sum": operator.methodcaller("sum"),
        "max": operator.methodcaller("max"),
        "row_sums": operator.methodcaller("sum", 1),
        "row_maxima": operator.methodcaller("max", 1),
        "column_sums": operator.methodcaller("sum", 0),
    }
    return {f"bind_eager_{name}": partial(bind, function) for name, function in functions.items()}


def sync() -> None:
    pass


globals().update(binders(np, np.copy))
