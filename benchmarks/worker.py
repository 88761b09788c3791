"""The process of one system. It answers each line of JSON, `[method, *arguments]`, with another."""

import gc
import importlib
import json
import os
import pickle
import statistics
import sys
import time
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any

from benchmarks.kernels import BURST, Launch, Unsupported
from benchmarks.program_worker import peak_bytes
from benchmarks.systems import OURS, current
from benchmarks.workloads import FEATURES, GRADIENTS, OUTSIDE, WORKLOADS, Case


class Timer:
    """Holds one case at a time."""

    launch: Launch

    def __init__(self) -> None:
        self.system = current()
        if self.system.language == "ti":
            sys.modules[OURS] = importlib.import_module(self.system.package)
        self.kernels = importlib.import_module(f"benchmarks.kernels.in_{self.system.language}")

    def version(self) -> str:
        version = getattr(self.kernels, "VERSION", None)
        version = version or importlib.import_module(self.system.package).__version__
        text = version if isinstance(version, str) else ".".join(map(str, version))
        return "{} on Python {}.{}".format(text, *sys.version_info)

    def binder(self, name: str) -> Any:
        module = self.kernels
        if name in OUTSIDE and self.system.language in ("ti", "numba", "warp"):
            module = importlib.import_module(f"benchmarks.kernels.outside_{self.system.language}")
        if name in FEATURES and self.system.language == "ti":
            module = importlib.import_module("benchmarks.kernels.features")
        if name in ("tick", "open_bundle") and self.system.language == "ti":
            module = importlib.import_module("benchmarks.kernels.pipelines")
        if name in GRADIENTS and self.system.language in ("ti", "warp"):
            module = importlib.import_module(f"benchmarks.kernels.gradients_{self.system.language}")
        if hasattr(module, f"bind_{name}"):
            return getattr(module, f"bind_{name}")
        if hasattr(module, name):
            return partial(self.kernels.bind, getattr(module, name))
        raise Unsupported(f"this system does not run {name}")

    def bind(self, name: str, arguments: tuple[Any, ...]) -> None:
        self.launch = self.binder(name)(*arguments)
        self.times_the_host, self.calls = WORKLOADS[name].times_the_host, 1
        self.kernels.sync()

    def check(self, case: Case) -> float:
        """Binds a case, checks the result of its first call, and gives that call's seconds."""
        self.bind(case.name, case.arguments)
        function, arguments, outputs, read, repeats = self.launch
        once = arguments if repeats == 1 else (*arguments[:-1], 1)
        start = time.perf_counter()
        function(*once)
        self.kernels.sync()
        seconds = time.perf_counter() - start
        case.check([read(output) for output in outputs[-len(case.expected) :]])
        return seconds

    def load(self, name: str, path: str) -> float | None:
        try:
            self.binder(name)  # before the file is read, which may hold a gigabyte
            with open(path, "rb") as file:
                return self.check(pickle.load(file))
        except Unsupported:
            return None

    def run(self, calls: int) -> float:
        function, arguments = self.launch[:2]
        start = time.perf_counter()
        for _ in repeat(None, calls):
            function(*arguments)
        launched = time.perf_counter()
        self.kernels.sync()
        return (launched if self.times_the_host else time.perf_counter()) - start

    def sample(self, seconds: float) -> float:
        """Runs for about `seconds`, in batches, and gives the median batch's seconds for a call."""
        limit = BURST // self.launch.repeats if self.times_the_host else sys.maxsize
        end = time.perf_counter() + seconds
        times: list[float] = []
        while not times or time.perf_counter() < end:
            batch_s = self.run(self.calls)
            if batch_s < seconds / 8 and self.calls < limit:
                self.calls = min(self.calls * 4, limit)
            else:
                times.append(batch_s / self.calls / self.launch.repeats)
        return statistics.median(times)

    def mean(self, seconds: float) -> float:
        """The mean seconds for a call, which unlike a median counts every stall."""
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            self.run(8)
            calls += 8
        return elapsed / calls

    def idle_share(self, pauses: int, pause_s: float) -> float:
        """The cores that this process keeps busy while it sleeps between launches."""
        self.run(1)  # which may start threads
        clocks, burnt = thread_clocks(), 0.0
        for _ in range(pauses):
            self.run(1)
            burnt += burnt_during(pause_s, clocks)
        return burnt / (pauses * pause_s)

    def peak_bytes(self) -> int:
        return peak_bytes()

    def release(self) -> None:
        self.__dict__.pop("launch", None)
        gc.collect()
        if self.system.fields:
            self.kernels.restart()


def thread_clocks() -> list[int]:
    """Linux's CPU clock of each thread. The process's own lags by a tick for running threads."""
    return [~int(thread) << 3 | 6 for thread in os.listdir("/proc/self/task")]


def burnt_during(pause_s: float, clocks: list[int]) -> float:
    start = sum(map(time.clock_gettime, clocks))
    time.sleep(pause_s)
    return sum(map(time.clock_gettime, clocks)) - start


def settle() -> None:
    """Waits until this process's threads stop spinning, so that they slow no other system."""
    with suppress(OSError):  # a thread has ended
        clocks = thread_clocks()
        for _ in range(150):
            if burnt_during(0.001, clocks) < 0.0003:
                return


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a system prints goes to its log
    timer = Timer()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        reply = getattr(timer, method)(*arguments)
        settle()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
