"""`lang.impl.get_runtime()`, and its class, whose methods programs replace."""

from types import SimpleNamespace

import emberjit
from emberjit import _native, _session


class PyQuadrants:
    """Quadrants allocates new fields all at once, in `materialize`, just before they are used.

    Fields here have memory from the start. But programs replace that method to fill theirs, and
    `clear` to forget them at a reset, so both are looked up and called at those times.
    """

    prog = SimpleNamespace(synchronize=emberjit.sync, config=lambda: emberjit.cfg)

    @property
    def default_fp(self) -> _native.Type:
        kind: _native.Type = emberjit.cfg.default_fp
        return kind

    @property
    def default_ip(self) -> _native.Type:
        kind: _native.Type = emberjit.cfg.default_ip
        return kind

    def materialize(self) -> None:
        """Is called after a field is made, before the next launch or use of any field."""

    def clear(self) -> None:
        """Is called at each reset."""


_RUNTIME = PyQuadrants()


def get_runtime() -> PyQuadrants:
    return _RUNTIME


def _materialize() -> None:
    _RUNTIME.materialize()


def attach() -> None:
    _session.field_hooks.append(lambda: _native.defer(_materialize))
    _session.reset_hooks.append(lambda: _RUNTIME.clear())
