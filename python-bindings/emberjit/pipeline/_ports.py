"""What annotations are given: names, arrays and the objects that hold them, numbers, semantics."""

import collections
import dataclasses
import enum
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from emberjit import _guard, _native
from emberjit._field import DenseField, Field, StructField
from emberjit._matrix import Matrix
from emberjit._memory import Memory
from emberjit._ndarray import unwrapped
from emberjit.pipeline import _bundle

RESERVED_KEYS = "name", "dtype", "shape", "type"


def check_name(name: object, kind: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"the name of a {kind} needs a string, but got {name!r}")
    _bundle.check_name(name, of_stage=kind == "stage")
    return name


# ---- Semantics ----


class TensorSemantics:
    """An array with its name, and with keys such as `kind`, `element_names` and `axes`.

    The keys, and those of `extra`, go to the port's YAML as they are, and change no computation.
    """

    def __init__(
        self, name: str, ref: Any, extra: Mapping[str, Any] | None = None, **keys: Any
    ) -> None:
        self.name, self.ref = name, ref
        self.keys = {k: v for k, v in keys.items() if v is not None} | dict(extra or {})


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {k: v for k, v in dataclasses.asdict(value).items() if v is not None}
    raise TypeError(f"YAML holds text, numbers, lists and dicts, but got {value!r}")


def as_plain_data(keys: Mapping[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = json.loads(json.dumps(dict(keys), default=_plain, allow_nan=False))
    return plain


def _check_semantics(name: str, keys: dict[str, Any], shape: tuple[int, ...]) -> None:
    for key in keys.keys() & RESERVED_KEYS:
        raise ValueError(f"`{key}` of `{name}` comes from its array, and cannot be a semantic key")
    labels, axes = keys.get("element_names", []), keys.get("axes", [])
    if not isinstance(labels, list) or not isinstance(axes, list):
        raise TypeError(f"element_names and axes of `{name}` need lists")
    by_axis = [[axis.get("names") if isinstance(axis, dict) else None for axis in axes]]
    if labels and all(isinstance(x, list | None) for x in labels):
        by_axis.append(labels)
    elif labels and len(labels) not in (*shape, np.prod(shape)):
        raise ValueError(f"`{name}` has shape {shape}, but {len(labels)} element names")
    for lists in by_axis:  # which may leave out leading axes, such as a batch's
        counts = tuple(None if x is None else len(x) for x in lists)
        fits = all(count in (None, extent) for count, extent in zip(counts[::-1], shape[::-1]))
        if len(counts) > len(shape) or not fits:
            raise ValueError(f"`{name}` has shape {shape}, but its axes have {counts} names")


# ---- Numbers ----


class Number(_guard.Scalar):
    """Stands for a number that is an input, so that a launch can tell it from a constant."""

    port: str  # whose memory is its `cell`


class _Float(Number, float):
    pass


class _Integer(Number, int):
    pass


def _reporting(operation: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        result = operation(self, *others)
        if result is not NotImplemented and (recorder := _native.recorder()):
            recorder.compute(self)
        return result

    return method


def _report_arithmetic(kind: type, base: type) -> None:
    binary = "add sub mul truediv floordiv mod divmod pow and or xor lshift rshift".split()
    others = "neg abs invert bool int float round trunc floor ceil lt le gt ge eq ne".split()
    for name in *binary, *(f"r{name}" for name in binary), *others:
        if operation := getattr(base, f"__{name}__", None):
            setattr(kind, f"__{name}__", _reporting(operation))


_report_arithmetic(_Float, float)
_report_arithmetic(_Integer, int)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def stand_in(name: str, value: Any) -> Number:
    is_real = isinstance(value, float | np.floating)
    number = _Float(value) if is_real else _Integer(value)
    if isinstance(value, Number):
        dtype: Any = value.cell.dtype
    elif isinstance(value, np.generic | bool):
        dtype = type(value)
    else:
        dtype = _native.numpy_type(_native.option("default_fp" if is_real else "default_ip"))
        dtype = dtype if is_real or np.iinfo(dtype).min <= value <= np.iinfo(dtype).max else "i8"
    number.port, number.cell = name, np.array(value, dtype)
    return number


# ---- Arrays ----


def is_array(value: object) -> bool:
    value = unwrapped(value)
    if isinstance(value, Field):
        return isinstance(value, DenseField) and value._is_live()
    if isinstance(value, _native.Storage):
        return value.shape is not None
    return any(hasattr(type(value), x) for x in ("__dlpack__", "__cuda_array_interface__"))


def _members(holder: Any) -> Iterable[tuple[object, Any]]:
    holder = unwrapped(holder)
    if isinstance(holder, StructField):
        return holder._members.items()
    if isinstance(holder, Mapping):
        return holder.items()
    if isinstance(holder, list | tuple | collections.deque):
        return zip(getattr(holder, "_fields", range(len(holder))), holder)
    if isinstance(holder, type | ModuleType | Field | Matrix):
        return ()
    if dataclasses.is_dataclass(holder):
        names = [field.name for field in dataclasses.fields(holder)]
    else:
        slots = (vars(kind).get("__slots__", ()) for kind in type(holder).__mro__)
        names = [name for group in slots for name in group]
    found = {name: getattr(holder, name, None) for name in names}
    return (found | dict(getattr(holder, "__dict__", {}))).items()


def arrays_in(root: Any, name: str, repeats: bool = False) -> Iterator[tuple[str, Any]]:
    """Each array that `root` is or holds, under a path such as "links.0.mass". Unless it `repeats`,
    only under the first."""
    pending, seen = [(name, root)], {}
    for path, value in pending:
        if id(value) in seen or isinstance(value, str | int | float | None):
            continue
        if not (repeats and is_array(value)):
            seen[id(value)] = value
        if is_array(value):
            yield path, value
        else:
            pending += [(f"{path}.{k}" if path else str(k), v) for k, v in _members(value)]


class Tensor(NamedTuple):
    name: str
    memory: Memory
    semantics: dict[str, Any]
    array: object = None  # as it was given, if it was

    @property
    def is_ours(self) -> bool:
        return self.array is None or isinstance(unwrapped(self.array), _native.Storage | Field)


Tensors: TypeAlias = (
    Mapping[str, Any] | TensorSemantics | list[TensorSemantics] | tuple[TensorSemantics, ...]
)


def entries(tensors: Tensors) -> list[TensorSemantics]:
    if isinstance(tensors, Mapping):
        return [TensorSemantics(name, ref) for name, ref in tensors.items()]
    listed = list(tensors) if isinstance(tensors, list | tuple) else [tensors]
    if not all(isinstance(entry, TensorSemantics) for entry in listed):
        raise TypeError(
            f"expected a dict of arrays by name, or TensorSemantics, but got {tensors!r}"
        )
    return listed


def tensors_of(entry: TensorSemantics, value: Any) -> list[Tensor]:
    """The ports of one entry, whose value is an array or holds some."""
    found = list(arrays_in(value, check_name(entry.name, "port")))
    if not found:
        raise TypeError(f"`{entry.name}` needs an array, or an object with some, but got {value!r}")
    semantics, made = as_plain_data(entry.keys), []
    for name, array in found:
        memory = Memory.of(array)
        if not 0 < memory.size_bytes <= memory.end - memory.begin:
            raise ValueError(f"`{name}` cannot be a port, since it is empty or a broadcast")
        _check_semantics(name, semantics, memory.shape)
        made.append(Tensor(name, memory, semantics, array))
    return made
