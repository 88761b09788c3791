"""Launching from several threads, and after a fork."""

import importlib.util
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import emberjit as ti
from support import LONG, Ints, zeros

pytestmark = pytest.mark.usefixtures("native")

THREADS = 4


@ti.kernel
def add_and_sum(x: Ints, amount: ti.i32, sign: ti.template()) -> ti.i32:
    total = 0
    for i in x:
        x[i] += 60 // amount * sign
        total += x[i]
    return total


def run_together(work):
    """Gives `work(k)` for each of THREADS threads, which start at the same moment."""
    start = threading.Barrier(THREADS)

    def wait_then_work(k):
        start.wait()
        return work(k)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(wait_then_work, range(THREADS)))


@pytest.mark.parametrize("length", [5, LONG])
def test_threads_that_compile_and_launch_at_once_keep_their_own_results(length):
    def work(k):
        x = zeros(length)
        return [add_and_sum(x, k + 1, (-1) ** k) for _ in range(20)]

    steps = [60, -30, 20, -15]
    assert run_together(work) == [[step * length * n for n in range(1, 21)] for step in steps]


@pytest.mark.x64_only("on CUDA, the next synchronisation raises a fault")
def test_a_fault_reaches_only_the_thread_that_caused_it():
    def count_faults(k):
        faults = 0
        for _ in range(20):
            try:
                add_and_sum(zeros(LONG), k, 1)
            except ZeroDivisionError:
                faults += 1
        return faults

    assert run_together(count_faults) == [20, 0, 0, 0]


def test_a_thread_can_lower_a_kernel_while_another_is_in_the_middle_of_one():
    def launch_elsewhere():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(add_and_sum, zeros(2), 6, 7).result(timeout=60)

    def offset(x):
        return x + launch_elsewhere() + x

    @ti.kernel
    def outer(x: ti.i32) -> ti.i32:
        return offset(x)

    assert outer(1) == 142


@pytest.mark.x64_only("on CUDA, a NumPy array is copied")
def test_other_threads_run_during_a_long_launch():
    @ti.kernel
    def count_up(progress: Ints, n: ti.i32):
        for _ in range(n):
            ti.atomic_xor(progress[1], ti.atomic_add(progress[0], 1))

    steps, progress = 20_000_000, zeros(2)
    launch = threading.Thread(target=count_up, args=(progress, steps))
    launch.start()
    seen_midway = False
    while launch.is_alive() and not seen_midway:
        seen_midway = 0 < progress[0] < steps
    launch.join()
    assert seen_midway
    assert progress[0] == steps


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_any_number_of_pool_threads_gives_the_same_result(threads):
    ti.init(arch=ti.cpu, cpu_max_num_threads=threads)
    x = np.arange(LONG, dtype=np.int32) % 100
    expected = x.sum() + LONG
    assert add_and_sum(x, 60, 1) == expected


COUNT = """
        @ti.kernel
        def count(n: ti.i32, step: ti.template()) -> ti.i32:
            total = 0
            for i in range(n):
                total += step + i % 2
            return total

        def work(step):
            return count(200_000, step) // 100_000
"""


def test_forked_workers_launch_compile_and_store(project):
    project.write(
        main=f"""{COUNT}
        import multiprocessing

        def main(in_workers):
            before = work(1)
            if in_workers:
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    middle = pool.map(work, [1, 2])
            else:
                middle = [work(1), work(2)]
            return [before, *middle, work(3)]
        """
    )
    assert project.run(True).result == [3, 3, 5, 7]
    second = project.run(False)
    assert (second.result, second.compiles) == ([3, 3, 5, 7], 0)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_script_sends_its_kernels_to_workers_of_any_start_method(project, method):
    project.write(
        script=f"""{COUNT}
        import multiprocessing

        if __name__ == "__main__":
            print(work(1))
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                print(pool.map(work, [1, 2]), pool.starmap(count, [(4, 1), (4, 3)]))
            print(work(3))
        """
    )
    command = [sys.executable, project.folder / "script.py"]
    output = subprocess.check_output(command, env=project.environment, text=True, timeout=120)
    assert output == "3\n[3, 5] [6, 14]\n7\n"


def test_a_fork_is_safe_while_other_threads_compile_and_launch(project):
    project.write(
        main=f"""{COUNT}
        import itertools, os, signal, threading

        def main():
            stop = threading.Event()

            def keep_busy(steps):
                for step in steps:
                    if stop.is_set():
                        return
                    assert work(step) == 2 * step + 1

            work(0)
            busy = [itertools.count(100), itertools.repeat(1)]
            threads = [threading.Thread(target=keep_busy, args=(steps,)) for steps in busy]
            for thread in threads:
                thread.start()
            statuses = []
            for step in range(2, 22):
                if (child := os.fork()) == 0:
                    signal.alarm(30)
                    os._exit(work(step) + work(1))
                statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            stop.set()
            for thread in threads:
                thread.join()
            return statuses
        """
    )
    assert project.run().result == [2 * step + 4 for step in range(2, 22)]


def test_threads_keep_their_results_while_another_resets():
    stop = threading.Event()

    def work(k):
        if not k:
            while not stop.wait(0.001):
                ti.init(arch=ti.cpu)
            return True
        try:
            return all(add_and_sum(zeros(LONG), 60, k) == k * LONG for _ in range(100))
        finally:
            stop.set()

    assert run_together(work) == [True] * THREADS


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


@needs("torch")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_kernels_run_in_pytorch_loader_workers(project, method):
    project.write(
        main=f"""{COUNT}
        import torch

        @ti.kernel
        def add(x: ti.types.ndarray(), amount: ti.i32):
            for i in x:
                x[i] += amount

        class Samples:
            def __len__(self):
                return 4

            def __getitem__(self, index):
                x = torch.zeros(2, dtype=torch.int32)
                add(x, work(index))
                return x

        def main():
            work(1)
            loader = torch.utils.data.DataLoader(
                Samples(), 2, num_workers=2, multiprocessing_context={method!r}
            )
            return [batch[:, 1].tolist() for _ in range(2) for batch in loader]
        """
    )
    assert project.run().result == [[1, 3], [5, 7]] * 2


@needs("numba")
@pytest.mark.parametrize("order", ["ours, theirs", "theirs, ours"])
def test_kernels_and_numba_compile_side_by_side(project, order):
    project.write(ours=f"{COUNT}\n        work(0)")
    (project.folder / "theirs.py").write_text(
        "import numba, numpy\n"
        "add_up = numba.njit(lambda x: x.sum(), parallel=True)\n"
        "add_up(numpy.ones(2))\n"
    )
    program = f"import numpy, {order}; print(ours.work(2), theirs.add_up(numpy.arange(5)))"
    command = [sys.executable, "-c", program]
    output = subprocess.check_output(command, cwd=project.folder, env=project.environment)
    assert output == b"5 10\n"
