"""Writes, in each system's language, a program that calls many distinct kernels once each.

Importing the program runs it. It leaves its result in `y`, and `cache_hits()` counts the kernels
that came from the system's cache.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.workloads import Array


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

# emberjit accepts fastcache=True and ignores it.
TI_KERNEL = """
@ti.kernel(fastcache=True)
def kernel_{k}(x: ti.types.NDArray[ti.f32, 1], y: ti.types.NDArray[ti.f32, 1]):
    for i in range(x.shape[0]):
        y[i] += ti.sqrt(x[i] + {k}.0)
"""

# Serial, since Numba loads a serial kernel faster than a parallel one.
NUMBA_KERNEL = """
@numba.njit(cache=True, fastmath=True)
def kernel_{k}(x, y):
    for i in range(x.shape[0]):
        y[i] += np.sqrt(x[i] + np.float32({k}.0))
"""

WARP_KERNEL = """
@wp.kernel
def kernel_{k}(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = y[i] + wp.sqrt(x[i] + {k}.0)
"""

TEMPLATES = {
    "emberjit": Template(
        "import emberjit as ti\nti.init(arch=ti.cpu)",
        TI_KERNEL,
        "kernel(x, y)\nti.sync()",
        "ti.cache.stats()['source_hits']",
    ),
    "gstaichi": Template(
        "import gstaichi as ti\nti.init(arch=ti.cpu)",
        TI_KERNEL,
        "kernel(x, y)\nti.sync()",
        "sum(k._primal.src_ll_cache_observations.cache_loaded for k in kernels)",
    ),
    "numba": Template(
        "import numba",
        NUMBA_KERNEL,
        "kernel(x, y)",
        "sum(k.stats.cache_hits.total() for k in kernels)",
    ),
    # Warp caches a whole module at once, and tells of a hit only in its log.
    "warp": Template(
        "import warp as wp\nwp.set_device('cpu')\n"
        "inputs = [wp.array(array, copy=False) for array in (x, y)]",
        WARP_KERNEL,
        "wp.launch(kernel, x.shape, inputs)\nwp.synchronize()",
        "None",
    ),
}


def source(system: str, count: int) -> str:
    template = TEMPLATES[system]
    return "\n".join(
        [
            ARRAYS,
            template.head,
            *(template.kernel.format(k=k) for k in range(count)),
            f"kernels = [{', '.join(f'kernel_{k}' for k in range(count))}]",
            f"for kernel in kernels:\n    {template.call}",
            f"def cache_hits():\n    return {template.cache_hits}\n",
        ]
    )


def reference(x: Array, count: int) -> Array:
    return np.asarray(np.sqrt(x[:, None] + np.arange(count)).sum(axis=1))
