"""The Python side of the hook that every launch, fill, copy and read passes.

A tape or a recording is the observer of its own thread. What any other thread does goes to the
bystander, but only while some watcher has asked to be told of it.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from emberjit import _native

# For each array: its name in the kernel or "", its storage or the other library's array, and
# whether it is written.
Uses: TypeAlias = Sequence[tuple[str, Any, bool]]
Watcher: TypeAlias = Callable[[str, Uses], None]


class Observer(Protocol):
    """It is not told of what its own methods do."""

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        """Runs a kernel, and gives its result. There is one argument for each parameter."""

    def operate(self, name: str, result: Any, operands: tuple[Any, ...]) -> None:
        """Comes before an eager operation. `result` is None if that is a Python number."""

    def read(self, storage: _native.Storage, copy: Any = None) -> None:
        """The host has got a copy of all of it, or else is about to get a view."""

    def read_element(self, storage: _native.Storage, key: Any) -> Any:
        """Reads one element for the host, and gives it."""

    def write(self, storage: _native.Storage, key: Any, source: Any) -> None:
        """Comes before the host writes the element `key`, or with `...` all of them. `source` is
        the array that is copied in, or the value that is stored."""


@contextlib.contextmanager
def observed_by(observer: Any) -> Iterator[Any]:
    """Gives this thread another observer for a while, and yields the one before, or None."""
    previous = _native.observe(observer)
    try:
        yield previous or None
    finally:
        _native.observe(previous)


def suspended() -> contextlib.AbstractContextManager[Any]:
    """Hides what runs inside from every observer, and yields this thread's, or None."""
    return observed_by(False)


def _own() -> Any:
    observer = _native.observe(False)
    _native.observe(observer)
    return observer


def is_suspended() -> bool:
    return _own() is False


def current() -> Any:
    """This thread's own observer, or None."""
    return _own() or None


def unaudited() -> contextlib.AbstractContextManager[Any]:
    """Hides what runs inside from the checks of `kernel.grad`, but from no observer or watcher."""
    return observed_by(_Bystander() if _own() is None and watchers else _own() or False)


watchers: dict[Watcher, None] = {}  # in the order that they came


def tell_watchers(title: str, uses: Uses, but: Watcher | None = None) -> None:
    for watcher in tuple(watchers):
        if watcher != but:
            watcher(title, uses)


class _Bystander:
    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        held = kernel._hold(0, arguments)
        tell_watchers(f"kernel `{kernel.__name__}`", held.arrays())
        return held.run()

    def operate(self, name: str, result: Any, operands: tuple[Any, ...]) -> None:
        uses = [("", result, True), *(("", operand, False) for operand in operands)]
        tell_watchers(f"the operation `{name}`", [use for use in uses if is_array(use[1])])

    def read(self, storage: _native.Storage, copy: Any = None) -> None:
        tell_watchers("Python", [("", storage, False)])

    def read_element(self, storage: _native.Storage, key: Any) -> Any:
        self.read(storage)
        return storage[key]

    def write(self, storage: _native.Storage, key: Any, source: Any) -> None:
        sources = [("", source, False)] if isinstance(source, _native.Storage) else []
        title = "Python" if key is not ... else "a copy" if is_array(source) else "a fill"
        tell_watchers(title, [("", storage, True), *sources])


def is_array(operand: Any) -> bool:
    """Whether an operand of an eager operation is memory, and not a number or a vector."""
    return isinstance(operand, _native.Storage | _native.DeviceView | np.ndarray)


def watch_other_threads(watcher: Watcher) -> None:
    """Has `watcher(title, uses)` told of whatever threads with no observer do to arrays."""
    watchers[watcher] = None
    _native.set_bystander(_Bystander())


def unwatch_other_threads(watcher: Watcher) -> None:
    watchers.pop(watcher, None)
    if not watchers:
        _native.set_bystander(None)
