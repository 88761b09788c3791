"""Why an export was refused, and where in the user's program."""

from typing import NamedTuple

from emberjit._caller import Place


class ExportError(RuntimeError):
    """A bundle could not reproduce what was recorded."""


class Use(NamedTuple):
    """One use of an array."""

    user: str  # "kernel `step`"
    array: str  # "`state.position`"
    place: Place
