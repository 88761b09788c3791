"""Starting and ending a session."""

import enum
import os
import warnings
from collections.abc import Sequence
from typing import Any

from emberjit import _native


class Arch(enum.Enum):
    x64 = 0
    cuda = 1


def _encode(name: str, value: Any) -> bytes:
    if isinstance(value, bool):
        return b"%d" % value
    if name in ("default_fp", "default_ip") and str(value).isdigit():
        value = f"{name[-2]}{value}"
    return os.fsencode(value if isinstance(value, bytes | os.PathLike) else str(value))


def init(
    arch: Arch | Sequence[Arch] | None = None, *, enable_fallback: bool = True, **options: Any
) -> None:
    """Resets, and starts again with these options. Each is also read from TI_<NAME>."""
    for name in options:
        if name not in _native.OPTIONS:
            raise KeyError(f"ti.init has no option {name!r}; it has {', '.join(_native.OPTIONS)}")
    wanted = [Arch.x64] if arch is None else [arch] if isinstance(arch, Arch) else arch
    if not isinstance(wanted, list | tuple) or not all(isinstance(a, Arch) for a in wanted):
        raise TypeError(f"arch needs to be ti.cpu, ti.cuda or a list of them, but got {arch!r}")
    if Arch.x64 not in wanted:
        if not enable_fallback:
            raise RuntimeError("emberjit has no CUDA back end yet")
        warnings.warn("emberjit has no CUDA back end yet, so it uses the CPU", stacklevel=2)
    settings = {}
    for name in _native.OPTIONS:
        value = options.get(name)
        if value is None:
            value = os.environ.get(f"TI_{name.upper()}") or None
        if value is not None:
            settings[name] = _encode(name, value)
    _native.start(settings)


def reset() -> None:
    """Frees every ndarray, drops compiled code and restores the default options."""
    _native.reset()


def sync() -> None:
    """Waits for launched kernels. On the CPU, each has finished by the time its call returns."""


class _Config:
    """The options of this session, as attributes."""

    arch = Arch.x64

    def __getattr__(self, name: str) -> Any:
        return _native.option(name)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"options are read-only; call ti.init({name}=...)")


cfg = _Config()
