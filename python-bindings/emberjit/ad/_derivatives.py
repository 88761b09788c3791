"""Finding and clearing arrays' derivatives. A `kind` is "grad" or "dual"."""

import threading
from typing import Any
from weakref import WeakKeyDictionary

from emberjit import _field, _observer
from emberjit._autograd import gradient_of
from emberjit._memory import Memory
from emberjit._native import Storage
from emberjit._ndarray import Ndarray, is_real


def stored(array: Any) -> Any:
    return array._storage if isinstance(array, _field.Field) else array


def derivative_of(array: Any, kind: str) -> Any:
    """That of a field, an ndarray or a tensor, or None."""
    if isinstance(array, _field.DenseField | Storage):
        found = getattr(array, kind, None)
        return (
            found
            if found is not None and getattr(stored(found), "shape", None) is not None
            else None
        )
    return gradient_of(array) if kind == "grad" else None


def owner_of(storage: Storage) -> Any:
    """The ndarray or the field of floats that has this memory, or else the whole storage."""
    whole = storage._whole
    return _field.primals.get(id(whole), whole)


def stored_derivative(storage: Any, kind: str) -> Storage | None:
    """The memory of the derivative of some storage, which may be part of an array; or None."""
    if not isinstance(storage, Storage):
        return None
    whole: Storage | None = stored(derivative_of(owner_of(storage), kind))
    return whole if whole is None or storage._whole is storage else storage._same_part_of(whole)


def has_floats(array: Any) -> bool:
    if isinstance(array, Storage):
        return is_real(array.element_type)
    return Memory.of(array).dtype.kind == "f"


def name_of(array: Any, path: str = "") -> str:
    """For a message. `path` is what a kernel calls it."""
    owner = owner_of(array) if isinstance(array, Storage) else array
    if name := path or getattr(owner, "_name", ""):
        return f"`{name}`"
    kind = "a field" if isinstance(owner, _field.Field) else "an array"
    return f"{kind} of shape {tuple(owner.shape)}"


def fill(array: Any, value: float) -> None:
    """It takes an ndarray, a field or a tensor."""
    if isinstance(array, Storage | _field.DenseField):
        array.fill(value)
    else:
        array.detach().fill_(value)


# The ndarrays that each kind of scope has used, with the thread that it last ran on. Threads that
# differentiate their own ndarrays so leave each other's alone.
_used: dict[str, "WeakKeyDictionary[Ndarray, int]"] = {
    kind: WeakKeyDictionary() for kind in _field.DERIVATIVES
}


def note_use(array: Ndarray, kind: str) -> None:
    _used[kind][array] = threading.get_ident()


def clear(kind: str) -> list[Ndarray]:
    """Zeroes those of every field, and of the ndarrays that this thread's scopes have used. Gives
    those ndarrays."""
    own = threading.get_ident()
    ndarrays = [
        x for key in _used[kind].keyrefs() if (x := key()) is not None and _used[kind][x] == own
    ]
    with _observer.suspended():
        for array in *_field.primals.values(), *ndarrays:
            if (derivative := derivative_of(array, kind)) is not None:
                stored(derivative).fill(0)
    return ndarrays


def clear_all_gradients() -> None:
    """Zeroes the `grad` of every field, and of each ndarray that this thread's tapes have used."""
    clear("grad")
