"""The Python side of the hook that every launch, fill and copy passes."""

import contextlib
from collections.abc import Iterator
from typing import Any, Protocol

from emberjit import _native


class Observer(Protocol):
    """It sees its own thread alone, and is not told of what its methods do."""

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        """Runs a kernel, and gives its result. There is one argument for each parameter."""

    def read_element(self, storage: _native.Storage, key: Any) -> None:
        """Comes before the host reads one element."""

    def write(self, storage: _native.Storage, key: Any, source: Any) -> None:
        """Comes before the host writes the element `key`, or with `...` all of them. `source` is
        the array that is copied in, or the element's value, or None."""


@contextlib.contextmanager
def suspended() -> Iterator[Any]:
    """Hides what runs inside from this thread's observer, and gives that, or None."""
    observer = _native.observe(None)
    try:
        yield observer
    finally:
        _native.observe(observer)
