"""Starting and ending a session."""

import enum
import os
import warnings
from collections.abc import Sequence
from typing import Any

from emberjit import _native, _options

# The release of gstaichi whose language this is, which `require_version` is compared with.
LANGUAGE_VERSION = (4, 6, 0)


class Arch(enum.Enum):
    x64 = 0
    arm64 = 1
    cuda = 3
    metal = 4
    amdgpu = 6
    vulkan = 7

    def __int__(self) -> int:
        return self.value


class Extension(enum.Enum):
    """The optional features that a program can ask about."""

    adstack = enum.auto()
    assertion = enum.auto()
    bls = enum.auto()
    data64 = enum.auto()
    extfunc = enum.auto()
    mesh = enum.auto()
    quant = enum.auto()
    quant_basic = enum.auto()
    sparse = enum.auto()


def is_extension_enabled(extension: Extension) -> bool:
    return extension in (Extension.assertion, Extension.data64)


def _check_arch(arch: Arch | Sequence[Arch] | None, enable_fallback: bool) -> None:
    if name := os.environ.get("TI_ARCH"):
        if name not in Arch.__members__:
            raise ValueError(f"TI_ARCH is one of {', '.join(Arch.__members__)}, but got {name!r}")
        arch = Arch[name]
    wanted = [Arch.x64] if arch is None else [arch] if isinstance(arch, Arch) else arch
    if not (isinstance(wanted, list | tuple) and {type(a) for a in wanted} == {Arch}):
        raise TypeError(f"arch needs to be ti.cpu, ti.cuda or a list of them, but got {arch!r}")
    if Arch.x64 not in wanted:
        problem = f"emberjit has no back end for {' or '.join(a.name for a in wanted)}"
        if not enable_fallback:
            raise RuntimeError(problem)
        warnings.warn(f"{problem}, so it uses the CPU", stacklevel=3)


def _check_version(required: str) -> None:
    import re

    numbers = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", required)
    if not numbers:
        raise ValueError(f"require_version needs to be like '4.6.0', but got {required!r}")
    if tuple(map(int, numbers.groups("0"))) > LANGUAGE_VERSION:
        ours = ".".join(map(str, LANGUAGE_VERSION))
        raise RuntimeError(f"the program needs gstaichi {required}, and emberjit follows {ours}")


def init(
    arch: Arch | Sequence[Arch] | None = None,
    default_fp: _native.Type | None = None,
    default_ip: _native.Type | None = None,
    *,
    enable_fallback: bool = True,
    require_version: str | None = None,
    **options: Any,
) -> None:
    """Resets, and starts again with these options. Each is also read from TI_<NAME>.

    An arch that emberjit lacks gives way to the CPU, unless `enable_fallback` is False.
    """
    if require_version is not None:
        _check_version(require_version)
    chosen = _options.choose(options | {"default_fp": default_fp, "default_ip": default_ip})
    _check_arch(arch, enable_fallback)
    _native.start({n: _options.encode(n, v) for n, v in chosen.items() if n in _native.OPTIONS})
    vars(cfg).clear()
    vars(cfg).update((n, v) for n, v in chosen.items() if n not in _native.OPTIONS)


def reset() -> None:
    """Frees every field and ndarray, drops compiled code and restores the default options."""
    _native.reset()
    vars(cfg).clear()


def sync() -> None:
    """Waits for launched kernels. On the CPU, each has finished by the time its call returns."""


class _Config:
    """The options of this session, as attributes."""

    arch = Arch.x64

    def __getattr__(self, name: str) -> Any:
        if name in _native.OPTIONS:
            return _native.option(name)
        if name in _options.DEFAULTS:
            return _options.DEFAULTS[name]
        raise AttributeError(f"there is no option {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        if name not in _options.INERT:
            raise AttributeError(f"this option is read-only; call ti.init({name}=...)")
        vars(self)[name] = value


cfg = _Config()
