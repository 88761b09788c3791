"""Programs that are too repetitive to write by hand, in each system's language."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.systems import OURS, System
from benchmarks.workloads import MANY_ARRAYS, TICK_KERNELS

# ---- A kernel that uses every member of a struct ----

MEMBERS = [f"a{k}" for k in range(MANY_ARRAYS)]
MANY_IN_TI = "def many(s: State):\n    for i in range(s.a0.shape[0]):"
MANY_IN_NUMBA = f"def many(s):\n    {', '.join(MEMBERS)} = s\n    for i in range(len(a0)):"
MANY_IN_WARP = "def many(s: State):\n        i = wp.tid()"
TICK_IN_TI = "def {}(x: Floats, y: Floats):\n    for i in x:"
TICK_IN_WARP = "def {}(x: Floats, y: Floats):\n        i = wp.tid()"


def load_many(head: str, prefix: str = "s.", **names: Any) -> Any:
    """The kernel that sums the other members into the last. It is imported with `names` bound."""
    first, *others, last = (f"{prefix}{name}[i]" for name in MEMBERS)
    body = [f"t = {first}", *(f"t += {other}" for other in others), f"{last} = t"]
    return load("many", "@kernel\n" + "\n        ".join([head, *body]) + "\n", names).many


def load_tick(head: str, **names: Any) -> list[Any]:
    """A pipeline's kernels, each with a constant of its own. `head` has a place for the name."""
    kernels = {f"step{n}": f"y[i] = 0.9 * y[i] + {n / 8} * x[i]" for n in range(TICK_KERNELS)}
    source = "".join(f"@kernel\n{head.format(k)}\n        {body}\n" for k, body in kernels.items())
    module = load("tick", source, names)
    return [getattr(module, name) for name in kernels]


def load(name: str, source: str, names: dict[str, Any]) -> Any:
    path = Path(os.environ["BENCHMARK_FOLDER"], f"{name}.py")
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module).update(names)
    spec.loader.exec_module(module)
    return module


# ---- Whole programs, for benchmarks.program_worker ----
#
# Importing one defines its kernels, and `run()` calls each once. `y` must then equal `expected()`.


class Template(NamedTuple):
    head: str
    kernel: str
    call: str
    cache_hits: str


ARRAYS = """
import numpy as np
x = np.arange(64, dtype=np.float32)
y = np.zeros_like(x)
"""

TI_HEAD = "import {package} as ti\nti.init(arch=ti.cpu)\nFloats = ti.types.NDArray[ti.f32, 1]"
TI = Template(
    TI_HEAD,
    """
@ti.kernel(fastcache=True)
def kernel_{k}(x: Floats, y: Floats):
    for i in range(x.shape[0]):
        y[i] += ti.sqrt(x[i] + {k}.0)
""",
    "kernel(x, y)\n    ti.sync()",
    "sum(k._primal.src_ll_cache_observations.cache_loaded for k in kernels)",
)
TEMPLATES = {
    OURS: TI._replace(cache_hits="ti.cache.stats()['source_hits']"),
    "gstaichi": TI,
    "quadrants": TI,
    # Serial, since Numba loads a serial kernel faster than a parallel one.
    "numba": Template(
        "import numba",
        """
@numba.njit(cache=True, fastmath=True)
def kernel_{k}(x, y):
    for i in range(x.shape[0]):
        y[i] += np.sqrt(x[i] + np.float32({k}.0))
""",
        "kernel(x, y)",
        "sum(k.stats.cache_hits.total() for k in kernels)",
    ),
    # Warp caches a whole module at once, and tells of a hit only in its log.
    "warp": Template(
        "import warp as wp\nwp.config.enable_backward = False\nwp.set_device('cpu')\n"
        "inputs = [wp.array(array, copy=False) for array in (x, y)]",
        """
@wp.kernel
def kernel_{k}(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = y[i] + wp.sqrt(x[i] + {k}.0)
""",
        "wp.launch(kernel, x.shape, inputs)\n    wp.synchronize()",
        "None",
    ),
}
SUM_OF_ROOTS = "def expected():\n    return np.sqrt(x[:, None] + np.arange({count})).sum(axis=1)"


def many_kernels(system: System, count: int) -> str:
    template = TEMPLATES[system.package]
    parts = [
        ARRAYS,
        template.head.format(package=system.package),
        *(template.kernel.format(k=k) for k in range(count)),
        f"kernels = [{', '.join(f'kernel_{k}' for k in range(count))}]",
        f"def run():\n    for kernel in kernels:\n        {template.call}",
        f"def cache_hits():\n    return {template.cache_hits}",
        SUM_OF_ROOTS.format(count=count),
    ]
    return "\n".join(parts) + "\n"


# For each way in which a kernel can be large: how its body begins, and one of its parts. An index
# read from an array keeps a check in each part.
LARGE_BODIES = {
    "loops": (
        "",
        "    for i in y:\n        if x[i] >= 0:\n            y[i] += ti.sqrt(x[int(x[i])] + {k})",
    ),
    "branches": (
        "    for i in y:",
        "        if y[i] >= 0:\n            y[i] += ti.sqrt(x[int(x[i])] + {k})",
    ),
    "statements": ("    for i in y:", "        y[i] += ti.sqrt(x[i] + {k})"),
}


def large_kernel(shape: str, count: int) -> str:
    """A first kernel starts the compiler, so that `run()` pays for the large one alone."""
    opening, part = LARGE_BODIES[shape]
    parts = [
        ARRAYS,
        TI_HEAD.format(package=OURS),
        TI.kernel.format(k=0),
        "kernel_0(x, y.copy())",
        "@ti.kernel\ndef large(x: Floats, y: Floats):",
        opening,
        *(part.format(k=k) for k in range(count)),
        "def run():\n    large(x, y)",
        "def cache_hits():\n    return None",
        SUM_OF_ROOTS.format(count=count),
    ]
    return "\n".join(parts) + "\n"
