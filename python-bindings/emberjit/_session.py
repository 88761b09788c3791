"""Starting and ending a session."""

import enum
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from emberjit import _native, _options

# The release of gstaichi whose language this is, which `require_version` is compared with.
LANGUAGE_VERSION = (4, 6, 0)

field_hooks: list[Callable[[], None]] = []  # each is called when a field gets its memory
reset_hooks: list[Callable[[], None]] = []  # and each of these when all fields are freed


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
    return extension in (Extension.adstack, Extension.assertion, Extension.data64)


def _wanted_archs(arch: Arch | Sequence[Arch] | None) -> Sequence[Arch]:
    variable, name = _options.variable("arch")
    if name:
        if name not in Arch.__members__:
            raise ValueError(
                f"{variable} is one of {', '.join(Arch.__members__)}, but got {name!r}"
            )
        arch = Arch[name]
    wanted = [Arch.x64] if arch is None else [arch] if isinstance(arch, Arch) else arch
    if not (isinstance(wanted, list | tuple) and {type(a) for a in wanted} == {Arch}):
        raise TypeError(f"arch needs to be ti.cpu, ti.cuda or a list of them, but got {arch!r}")
    return wanted


def _start(wanted: Sequence[Arch], enable_fallback: bool, settings: dict[str, bytes]) -> None:
    """Starts on the first arch that works."""
    problem = f"emberjit has no back end for {' or '.join(a.name for a in wanted)}"
    for arch in wanted:
        if arch is Arch.x64:
            break
        if arch is Arch.cuda:
            try:
                return _start_cuda(settings)
            except RuntimeError as error:
                problem = f"emberjit cannot use CUDA: {error}"
    else:
        if not enable_fallback:
            raise RuntimeError(problem)
        warnings.warn(f"{problem}; so it uses the CPU", stacklevel=3)
    _native.start(settings)


def _start_cuda(settings: dict[str, bytes]) -> None:
    variable, is_enabled = _options.variable("enable_cuda")
    if is_enabled == "0":
        raise RuntimeError(f"{variable} is 0")
    device = os.fsencode(_options.variable("visible_device")[1] or "0")
    _native.start({"arch": b"cuda", "cuda_device": device} | settings)
    import atexit

    atexit.unregister(_native.sync)
    atexit.register(_native.sync, False)  # so that no fault goes unreported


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
    default_fp: _native.Type | type | None = None,
    default_ip: _native.Type | type | None = None,
    *,
    enable_fallback: bool = True,
    require_version: str | None = None,
    **options: Any,
) -> None:
    """Resets, and starts again with these options. Each is also read from the environment.

    An arch that cannot be used gives way to the CPU, unless `enable_fallback` is False.
    """
    if require_version is not None:
        _check_version(require_version)
    chosen = _options.choose(options | {"default_fp": default_fp, "default_ip": default_ip})
    settings = {n: _options.encode(n, v) for n, v in chosen.items() if n in _native.OPTIONS}
    _native.sync(False)
    _start(_wanted_archs(arch), enable_fallback, settings)
    _forget_session()
    vars(cfg).update((n, v) for n, v in chosen.items() if n not in _native.OPTIONS)
    if chosen.get("kernel_profiler"):
        from emberjit import profiler

        profiler._start()


def reset() -> None:
    """Frees every field and ndarray, drops compiled code and restores the default options."""
    try:
        _native.sync(False)
    finally:
        _native.reset()
        _forget_session()


def _forget_session() -> None:
    vars(cfg).clear()
    for hook in reset_hooks:
        hook()


def sync() -> None:
    """Waits for launched kernels, and raises the first fault among them.

    On the CPU, each has finished by the time its call returns.
    """
    _native.sync(True)


class _Config:
    """The options of this session, as attributes."""

    @property
    def arch(self) -> Arch:
        return Arch.x64 if _native.device() is None else Arch.cuda

    def __getattr__(self, name: str) -> Any:
        if name in _native.OPTIONS:
            return _native.option(name)
        if name in _options.DEFAULTS:
            return _options.DEFAULTS[name]
        raise AttributeError(f"there is no option {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        if stages := _options.SHOWN_STAGES.get(name):
            others = [s for s in (self.show or "").split(",") if s and s not in stages.split(",")]
            _native.set_show(",".join([*others, stages] if value else others))
        elif name not in _options.INERT:
            raise AttributeError(f"this option is read-only; call ti.init({name}=...)")
        vars(self)[name] = value


cfg = _Config()
