"""Where kernels spend their time, and how their loops were compiled.

It needs `ti.init(kernel_profiler=True)`, which makes each launch on a GPU wait for its end.
"""

import collections
import dataclasses
import math
import textwrap
import warnings

from emberjit import _native, _unsupported
from emberjit._session import cfg

_MOST_TRACED = 100_000


@dataclasses.dataclass
class KernelProfilerQueryResult:
    """A kernel's launches, with times in milliseconds."""

    counter: int = 0
    min: float = math.inf
    max: float = 0.0
    total: float = 0.0

    @property
    def avg(self) -> float:
        return self.total / self.counter if self.counter else 0.0


_kernels: dict[str, KernelProfilerQueryResult] = collections.defaultdict(KernelProfilerQueryResult)
_trace: collections.deque[tuple[str, float]] = collections.deque(maxlen=_MOST_TRACED)
_loops: dict[tuple[str, str], None] = {}  # a set, in order


def _note(name: str, seconds: float, loops: list[tuple[str, str]] | None) -> None:
    ms, kernel = 1e3 * seconds, _kernels[name]
    kernel.counter += 1
    kernel.total += ms
    kernel.min, kernel.max = min(kernel.min, ms), max(kernel.max, ms)
    _trace.append((name, ms))
    _loops.update(dict.fromkeys(loops or ()))


def _start() -> None:
    clear_kernel_profiler_info()
    _loops.clear()
    _native.profile_with(_note)


def _is_on() -> bool:
    if not cfg.kernel_profiler:
        warnings.warn("the profiler needs ti.init(kernel_profiler=True)", stacklevel=3)
    return bool(cfg.kernel_profiler)


def clear_kernel_profiler_info() -> None:
    """Forgets the times so far."""
    _kernels.clear()
    _trace.clear()


def get_kernel_profiler_total_time() -> float:
    """The time in all kernels, in seconds."""
    return sum(kernel.total for kernel in _kernels.values()) / 1e3 if _is_on() else 0.0


def query_kernel_profiler_info(name: str) -> KernelProfilerQueryResult:
    """The launches of the kernels that have this name."""
    if _is_on() and name in _kernels:
        return dataclasses.replace(_kernels[name])
    return KernelProfilerQueryResult(min=0.0)


def print_kernel_profiler_info(mode: str = "count") -> None:
    """Prints each kernel's times, costliest first; or for "trace", the last 100,000 launches."""
    if mode not in ("count", "trace"):
        raise ValueError(f"mode is 'count' or 'trace', but got {mode!r}")
    if not _is_on():
        return
    if mode == "trace":
        print(f"{'ms':>10}  kernel")
        print(*(f"{ms:10.3f}  {name}" for name, ms in _trace), sep="\n")
        return
    whole_ms = 1e3 * get_kernel_profiler_total_time()
    print(f"{'share':>6} {'total ms':>10} {'calls':>8} {'min':>9} {'mean':>9} {'max':>9}  kernel")
    for name, k in sorted(_kernels.items(), key=lambda item: -item[1].total):
        times = " ".join(f"{ms:9.3f}" for ms in (k.min, k.avg, k.max))
        print(f"{k.total / whole_ms:6.1%} {k.total:10.3f} {k.counter:8} {times}  {name}")


def print_loop_report() -> None:
    """Prints how each top-level loop that has been launched runs, and why if not on lanes."""
    for place, description in _loops if _is_on() else ():
        print(place, textwrap.indent(description, "    "), sep="\n")


def set_kernel_profiler_toolkit(toolkit_name: str = "default") -> bool:
    """Whether that toolkit is now in use. There is only the default one."""
    return toolkit_name == "default"


def __getattr__(name: str) -> _unsupported.Missing:
    return _unsupported.attribute(__name__, name)
