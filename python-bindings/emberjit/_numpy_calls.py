"""NumPy's functions, given values that are known only when the kernel runs.

NumPy sees such a vector or matrix as an array of objects, one for each component. The functions
that only add, multiply and move those objects then compute the right thing. The rest are refused,
since some would give a wrong answer without complaint: `np.nan_to_num` leaves objects as they are.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._errors import KernelTypeError
from emberjit._matrix import Matrix

_ALLOWED = frozenset(
    """append array asanyarray asarray atleast_1d atleast_2d column_stack concatenate copy cross
    cumprod cumsum diag diagonal diff dot flip hstack inner kron ndim outer polyval prod ravel
    reshape roll shape size squeeze stack sum tensordot trace transpose vstack""".split()
)


def _kernel_values(value: Any) -> Iterator[Any]:
    if isinstance(value, _native.KernelValue):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _kernel_values(item)
    elif isinstance(value, np.ndarray) and value.dtype.hasobject:
        yield from _kernel_values(list(value.flat))


def check(function: Any, values: tuple[object, ...]) -> None:
    """Raises unless this function of NumPy's is right for these arguments."""
    if next(_kernel_values(values), None) is None or isinstance(function, np.ufunc):
        return  # a ufunc applies Python's operator to each object, or raises
    if function.__name__ not in _ALLOWED or function is not getattr(np, function.__name__):
        raise KernelTypeError(
            f"NumPy's `{function.__name__}` cannot compute with values that are known only when "
            "the kernel runs; use the functions of ti and ti.math, or a vector's methods"
        )


def as_array(value: Any) -> Any:
    """A kernel value's `__array__`. The components are those that it holds now."""
    kind = np.dtype(_native.numpy_type(value.dtype))
    if kind.kind != "f" and kind.itemsize < 4:  # NumPy would widen a sum, which a kernel does not
        raise KernelTypeError(
            f"NumPy cannot compute with run-time values of {value.dtype}; cast them to a wider type"
        )
    array = np.empty(value.get_shape(), object)
    for index in np.ndindex(array.shape):
        array[index] = value[index] if index else value
    return array


def apply(function: Callable[..., Any], values: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """A kernel value's `__array_function__`."""
    check(function, (*values, *options.values()))

    def convert(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(convert, value))
        return np.asarray(value) if isinstance(value, _native.KernelValue) else value

    result = function(*convert(values), **{k: convert(v) for k, v in options.items()})
    if not isinstance(result, np.ndarray) or result.ndim > 2:
        return result
    return Matrix(result.tolist()) if result.ndim else result.item()
