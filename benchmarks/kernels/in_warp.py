"""Warp's kernels. Warp runs a CPU launch on one thread, so only the launch workload is here."""

from typing import Any

import numpy as np
import warp as wp

from benchmarks.kernels import Launch

wp.set_device("cpu")
sync = wp.synchronize


@wp.kernel
def launch(a: float, x: wp.array[float], y: wp.array[float]) -> None:
    i = wp.tid()
    y[i] = y[i] + a * x[i]


def bind(kernel: Any, arguments: tuple[Any, ...]) -> Launch:
    own = [wp.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
    return Launch(wp.launch, (kernel, own[-1].shape, own), own[-1].numpy)
