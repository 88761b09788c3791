"""Noticing what a call at compile time changed in the objects that it was given."""

import collections
import operator
from collections.abc import Iterable, Iterator
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._errors import KernelSyntaxError

_COLLECTIONS = (list, tuple, set, collections.deque)
_OPAQUE = (type, ModuleType, FunctionType, _native.KernelValue, _native.FieldBase, _native.Func)


def _attributes(value: Any) -> dict[str, Any]:
    """Those that have a value. To fill in another is to remember a result, and changes nothing."""
    if isinstance(value, (*_OPAQUE, _native.StructBase)):
        return {}
    state: Any = object.__getstate__(value)  # None, a dict, or that and a dict of the slots
    tables = state if isinstance(state, tuple) else (state,)
    return {k: v for table in tables for k, v in (table or {}).items() if v is not None}


def _items(value: Any) -> tuple[Any, ...]:
    if isinstance(value, dict):
        return (*value, *value.values())
    return tuple(value) if isinstance(value, _COLLECTIONS) else ()


def _contents(value: Any) -> object:
    """The state that is not made of objects."""
    if isinstance(value, np.ndarray | bytearray):
        return hash(np.asarray(value).tobytes())
    if isinstance(value, GeneratorType):
        return (
            (value.gi_frame.f_lasti, list(map(id, value.gi_frame.f_locals.values())))
            if value.gi_frame
            else None
        )
    return operator.length_hint(value) if isinstance(value, Iterator) else None


def _within(roots: Iterable[Any]) -> Iterator[Any]:
    """The roots, their attributes, and all that collections among those hold."""
    seen, pending = set(), [(root, True) for root in roots]
    while pending:
        value, opens = pending.pop()
        if (id(value), opens) not in seen and not isinstance(value, (*_OPAQUE, int, float, str)):
            seen.add((id(value), opens))
            yield value
            pending += ((item, opens) for item in _items(value))
            if opens:
                pending += ((part, False) for part in _attributes(value).values())


class _Snapshot:
    def __init__(self, value: Any) -> None:
        self.value = value
        self._items, self._attributes = _items(value), _attributes(value)
        self._contents = _contents(value)

    def differs(self) -> bool:
        items, attributes = _items(self.value), _attributes(self.value)
        return (
            len(items) != len(self._items)
            or any(map(operator.is_not, items, self._items))
            or any(attributes.get(k) is not v for k, v in self._attributes.items())
            or _contents(self.value) != self._contents
        )


class Watch:
    """Made before the call. If `is_shallow`, the call can change nothing that the objects hold."""

    def __init__(self, given: list[Any], is_shallow: bool) -> None:
        self._given = given
        self._snapshots = list(map(_Snapshot, given if is_shallow else _within(given)))

    def suspects(self) -> list[Any]:
        """What has changed and what was given, or nothing if all is as it was."""
        self._changed = [snapshot.value for snapshot in self._snapshots if snapshot.differs()]
        return self._changed and self._changed + self._given

    def refuse_changes_in(self, older: list[Any]) -> None:
        changed = set(map(id, self._changed))
        for value in _within(older):
            if id(value) in changed:
                raise KernelSyntaxError(
                    f"this changes a {type(value).__name__} once, at compile time, however often "
                    "the run-time branch or loop around it runs; use a variable, a vector or an "
                    "array, or make the branch or loop static"
                )
