"""What the language's functions do with Python's own numbers, in a kernel or outside one."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._matrix import Matrix, unwrap, wrap


def _like(operands: tuple[Any, ...], result: Any) -> Any:
    """Outside kernels, NumPy's arrays give another; anything else gives a number or a Matrix."""
    is_numpy = any(isinstance(x, np.ndarray) and x.ndim for x in operands)
    has_matrix = any(isinstance(x, Matrix) for x in operands)
    return result if is_numpy and not has_matrix and not _native.in_kernel() else wrap(result)


def _per_element(
    on_arrays: Callable[..., Any], on_numbers: Callable[..., Any] | None = None
) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        if on_numbers and not any(isinstance(x, Matrix | np.ndarray) for x in operands):
            return on_numbers(*operands)
        if recorder := _native.recorder():
            recorder.leave_to_numpy(operands)
        with np.errstate(all="ignore"):
            return _like(operands, on_arrays(*map(unwrap, operands)))

    return apply


def _rounding(on_arrays: Callable[..., Any], on_numbers: Callable[..., Any]) -> Callable[..., Any]:
    rounded = _per_element(on_arrays, on_numbers)

    def apply(value: Any, dtype: Any = None) -> Any:
        if dtype is None:
            return rounded(value)
        return _like((value,), np.asarray(unwrap(rounded(value))).astype(_native.numpy_type(dtype)))

    return apply


def _raw_div(a: Any, b: Any) -> Any:
    are_integers = np.result_type(a, b).kind != "f"
    return (a - np.fmod(a, b)) // b if are_integers else np.divide(a, b)


OPS: dict[str, Callable[..., Any]] = {
    "sin": _per_element(np.sin),
    "cos": _per_element(np.cos),
    "tan": _per_element(np.tan),
    "asin": _per_element(np.arcsin),
    "acos": _per_element(np.arccos),
    "atan2": _per_element(np.arctan2),
    "tanh": _per_element(np.tanh),
    "exp": _per_element(np.exp),
    "log": _per_element(np.log),
    "sqrt": _per_element(np.sqrt),
    "rsqrt": _per_element(lambda x: 1 / np.sqrt(x)),
    "isnan": _per_element(np.isnan),
    "isinf": _per_element(np.isinf),
    "abs": _per_element(np.abs, builtins.abs),
    "pow": _per_element(np.power, builtins.pow),
    "min": _per_element(lambda *operands: functools.reduce(np.fmin, operands)),
    "max": _per_element(lambda *operands: functools.reduce(np.fmax, operands)),
    "sum": _per_element(np.sum),
    "eq": _per_element(np.equal),
    "ne": _per_element(np.not_equal),
    "select": _per_element(np.where),
    "raw_div": _per_element(_raw_div),
    "raw_mod": _per_element(np.fmod),
    "floor": _rounding(np.floor, math.floor),
    "ceil": _rounding(np.ceil, math.ceil),
    "round": _rounding(np.round, builtins.round),
    "static": lambda *values: values[0] if len(values) == 1 else list(values),
    "kernel_matrix": lambda *arguments: None,
}
