"""What the language's functions do with Python's own numbers, in a kernel or outside one."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._convert import as_cast
from emberjit._matrix import Matrix, as_floats, compare, compute, unwrap, wrap


def _like(operands: tuple[Any, ...], result: Any) -> Any:
    """Outside kernels, NumPy's arrays give another; anything else gives a number or a Matrix."""
    is_numpy = any(isinstance(x, np.ndarray) and x.ndim for x in operands)
    has_matrix = any(isinstance(x, Matrix) for x in operands)
    return result if is_numpy and not has_matrix and not _native.in_kernel() else wrap(result)


def _on_floats(apply: Callable[..., Any], *operands: Any) -> Any:
    return apply(*map(as_floats, operands))


def _as_unwrapped(apply: Callable[..., Any], *operands: Any) -> Any:
    return apply(*map(unwrap, operands))


def _as_selected(apply: Callable[..., Any], condition: Any, *choices: Any) -> Any:
    return compute(functools.partial(apply, unwrap(condition)), *choices)


def _per_element(
    on_arrays: Callable[..., Any],
    on_numbers: Callable[..., Any] | None = None,
    rule: Callable[..., Any] = _on_floats,
) -> Callable[..., Any]:
    """`rule` says in which type the components of a vector or matrix are given to `on_arrays`."""

    def apply(*operands: Any) -> Any:
        if on_numbers and not any(isinstance(x, Matrix | np.ndarray) for x in operands):
            return on_numbers(*operands)
        has_matrix = any(isinstance(x, Matrix) for x in operands)
        with np.errstate(all="ignore"):
            return _like(
                operands, rule(on_arrays, *operands) if has_matrix else on_arrays(*operands)
            )

    return apply


def _rounding(on_arrays: Callable[..., Any], on_numbers: Callable[..., Any]) -> Callable[..., Any]:
    def on_floats(values: Any) -> Any:
        values = np.asarray(values)
        return on_arrays(values) if values.dtype.kind == "f" else values.copy()

    rounded = _per_element(on_floats, on_numbers, _as_unwrapped)
    to_cast = _per_element(on_floats, None, _as_unwrapped)

    def apply(value: Any, dtype: Any = None) -> Any:
        if dtype is None:
            return rounded(value)
        whole = np.asarray(unwrap(to_cast(value)))
        return _like((value,), as_cast(whole, _native.numpy_type(dtype)))

    return apply


def _round(values: Any) -> Any:
    """Ties go away from zero, as in a kernel. NumPy's and Python's go to the even number."""
    fraction, whole = np.modf(values)
    return np.where(abs(fraction) >= 0.5, whole + np.sign(fraction), whole)


def _round_number(number: Any) -> int:
    return int(number if isinstance(number, int | np.integer) else _round(float(number)))


def _choose(choose: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return _per_element(lambda *operands: functools.reduce(choose, operands), rule=compute)


def _raw_mod(a: Any, b: Any) -> Any:
    if np.result_type(a, b).kind == "O":  # Python's integers, which np.fmod does not take
        return np.sign(a) * (abs(a) % abs(b))
    return np.fmod(a, b)


def _raw_div(a: Any, b: Any) -> Any:
    are_integers = np.result_type(a, b).kind != "f"
    return (a - _raw_mod(a, b)) // b if are_integers else np.divide(a, b)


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
    "abs": _per_element(np.abs, builtins.abs, compute),
    "pow": _per_element(np.power, builtins.pow, compute),
    "min": _choose(np.fmin),
    "max": _choose(np.fmax),
    "sum": _per_element(np.sum, rule=compute),
    "eq": _per_element(np.equal, rule=compare),
    "ne": _per_element(np.not_equal, rule=compare),
    "select": _per_element(np.where, rule=_as_selected),
    "raw_div": _per_element(_raw_div, rule=compute),
    "raw_mod": _per_element(_raw_mod, rule=compute),
    "floor": _rounding(np.floor, math.floor),
    "ceil": _rounding(np.ceil, math.ceil),
    "round": _rounding(_round, _round_number),
    "static": lambda *values: values[0] if len(values) == 1 else list(values),
    "kernel_matrix": lambda *arguments: None,
}
