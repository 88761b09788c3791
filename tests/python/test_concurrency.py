"""Launching from several threads, and after a fork."""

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


def test_forked_workers_launch_compile_and_store(project):
    project.write(
        main="""
        import multiprocessing

        @ti.kernel
        def count(n: ti.i32, step: ti.template()) -> ti.i32:
            total = 0
            for i in range(n):
                total += step + i % 2
            return total

        def work(step):
            return count(200_000, step) // 100_000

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
