"""One process of a kernel row: compiles, checks and times one workload on one system.

Usage: python -m benchmarks.kernel_worker SYSTEM WORKLOAD SIZE EXPECTED.npy
"""

import importlib
import json
import statistics
import sys
import time
from itertools import repeat
from types import ModuleType

import numpy as np

from benchmarks.kernels import Launch
from benchmarks.systems import LANGUAGES
from benchmarks.workloads import WORKLOADS, check

TINY_SIZE = 4
BATCH_SECONDS = 0.05
BATCHES = 7


def time_calls(kernels: ModuleType, launch: Launch, calls: int) -> float:
    function, arguments, _ = launch
    start = time.perf_counter()
    for _ in repeat(None, calls):
        function(*arguments)
    kernels.sync()
    return time.perf_counter() - start


def main(system: str, name: str, size: str, expected_path: str) -> None:
    if LANGUAGES[system] == "ti":
        sys.modules["emberjit"] = importlib.import_module(system)
    kernels = importlib.import_module(f"benchmarks.kernels.in_{LANGUAGES[system]}")
    kernel, workload = getattr(kernels, name), WORKLOADS[name]

    # On a tiny input, the time of the first call is the time to compile.
    compile_seconds = time_calls(kernels, kernels.bind(kernel, workload.arguments(TINY_SIZE)), 1)

    launch = kernels.bind(kernel, workload.arguments(int(size)))
    time_calls(kernels, launch, 1)
    check(launch.result(), np.load(expected_path), workload.outliers)

    calls = 1
    while time_calls(kernels, launch, calls) < BATCH_SECONDS:
        calls *= 2
    seconds = statistics.median(time_calls(kernels, launch, calls) / calls for _ in range(BATCHES))
    print(json.dumps({"seconds": seconds, "compile_seconds": compile_seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
