"""Streams and events.

A session's kernels run in one order, whatever their streams. On CUDA, a launch on a stream waits
for what the stream holds, and the stream then waits for the launch. On a CPU there is nothing to
wait for, and every handle is 0.
"""

from typing import Any, Self

from emberjit import _native
from emberjit._errors import ArgumentError


class _Handle:
    def __init__(self, handle: int, owner: object = None) -> None:
        self._handle = handle
        self._owner = owner  # which destroys the driver's object when it is dropped

    @property
    def handle(self) -> int:
        """The driver's handle; 0 on a CPU, and once it has been destroyed."""
        return self._handle

    def destroy(self) -> None:
        """Releases the driver's object, unless it is another library's. Queued work still runs."""
        if self._owner:
            self._handle, self._owner = 0, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()


class Stream(_Handle):
    """A queue of work, which a launch takes as `qd_stream`. `Stream(handle)` borrows one."""

    def synchronize(self) -> None:
        """Waits for its work and for every launched kernel, and raises the first fault of those."""
        if self._handle:
            _native.follow_stream(self._handle)
        _native.sync(True)


def _handle_of(stream: object) -> int:
    if stream is not None and not isinstance(stream, Stream):
        raise ArgumentError(f"qd_stream needs a ti.Stream or None, but got {stream!r}")
    return stream._handle if stream else 0


class Event(_Handle):
    """A point in a stream's work. With no `qd_stream`, its methods use the session's own stream."""

    def record(self, qd_stream: Stream | None = None) -> None:
        """Marks all that the stream holds now."""
        _native.record_event(self._handle, _handle_of(qd_stream))

    def wait(self, qd_stream: Stream | None = None) -> None:
        """Makes the stream's later work wait for what was marked."""
        _native.wait_for_event(self._handle, _handle_of(qd_stream))

    def synchronize(self) -> None:
        """Waits for what was marked, and as `ti.sync` does."""
        self.wait()
        _native.sync(True)


def create_stream() -> Stream:
    """A new stream. It is a context manager, which destroys it."""
    return Stream(*_native.create_handle(False))


def create_event() -> Event:
    """A new event. It is a context manager, which destroys it."""
    return Event(*_native.create_handle(True))


def launch(kernel: Any, /, *arguments: Any, qd_stream: Stream | None, **keywords: Any) -> Any:
    """A call of a kernel that names a stream."""
    handle = _handle_of(qd_stream)
    if qd_stream:
        if kernel._is_derivative:
            raise RuntimeError("qd_stream is not compatible with autodiff")
        if _native.own_observer() and not _native.recorder():
            raise RuntimeError("qd_stream is not compatible with autograd Tape or FwdMode")
        if kernel._definition.traits & _native.TRAIT_GRAPH:
            raise RuntimeError("qd_stream is not compatible with graph=True")
    if not handle:
        return kernel._launch(*arguments, **keywords)
    _native.follow_stream(handle)
    try:
        return kernel._launch(*arguments, **keywords)
    finally:
        _native.lead_stream(handle)
