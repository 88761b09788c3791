"""References and memory are released on success and on every kind of failure."""

import contextlib
import dataclasses
import gc
import mmap
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import emberjit as ti
from support import Ints, zeros

pytestmark = pytest.mark.usefixtures("native")

MIB = 2**20


@dataclasses.dataclass
class Pair:
    source: Ints
    destination: Ints


@ti.kernel
def divide(pair: Pair, count: ti.i32, divisor: ti.i32) -> ti.f64:
    for i in range(count):
        pair.destination[i] = pair.source[i] // divisor
    return pair.destination[0]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def assert_leaks_nothing(action, watched, error=None, repeats=500):
    """Repeats `action`: neither the watched objects' references nor the heap may grow with it."""

    def repeat():
        for _ in range(repeats):
            with pytest.raises(error) if error else contextlib.nullcontext():
                action()
        gc.collect()
        return [sys.getrefcount(item) for item in watched], sys.getallocatedblocks()

    (references, blocks), (references_after, blocks_after) = repeat(), repeat()
    assert references_after == references
    assert blocks_after - blocks < repeats // 2


@pytest.mark.parametrize("make", [zeros, lambda n: ti.ndarray(ti.i32, n)], ids=["numpy", "ndarray"])
@pytest.mark.parametrize(
    ("count", "divisor", "error"),
    [
        (4, 1000, None),
        (5, 1000, IndexError),
        (4, 0, ZeroDivisionError),
        (4, 1.5, ti.ArgumentError),
        (4, 2**40, ti.ArgumentError),
    ],
    ids=["success", "bad_index", "zero_divisor", "wrong_type", "too_large"],
)
def test_a_launch_leaks_nothing(make, count, divisor, error):
    pair = Pair(make(4), make(4))
    watched = [pair, pair.source, pair.destination, divide]
    assert_leaks_nothing(lambda: divide(pair, count, divisor=divisor), watched, error)


def test_a_wrong_leaf_releases_the_leaves_before_it():
    pair = Pair(zeros(4), np.zeros(4))
    watched = [pair, pair.source, pair.destination]
    assert_leaks_nothing(lambda: divide(pair, 4, 1), watched, ti.ArgumentError)


def test_a_failed_lowering_leaks_nothing():
    settings = SimpleNamespace(sizes=[1.5, 2.5])

    @ti.func
    def broken(x):
        return [x + size for size in settings.sizes][1] & 1

    @ti.kernel
    def faulty(x: Ints):
        for i in x:
            x[i] = broken(x[i])

    x = zeros(4)
    watched = [x, settings, settings.sizes, broken, faulty]
    assert_leaks_nothing(lambda: faulty(x), watched, ti.KernelTypeError)


def test_kernels_made_and_dropped_leak_nothing():
    settings = SimpleNamespace(step=3)

    def make_and_launch():
        @ti.kernel
        def add(x: ti.i32) -> ti.i32:
            return x + settings.step

        return add(1)

    assert_leaks_nothing(make_and_launch, [settings])


def test_host_access_leaks_nothing():
    array, values = ti.Vector.ndarray(2, ti.i32, 3), zeros((3, 2))

    def access():
        array.from_numpy(values)
        array[1][0] = array[2][1] + 1000
        array.fill(7)
        return array.to_numpy(), array.shape

    assert_leaks_nothing(access, [array, values])
    assert_leaks_nothing(lambda: array[3], [array], IndexError)


def test_a_kernel_does_not_keep_the_arguments_of_its_first_call():
    pair = Pair(zeros(4), ti.ndarray(ti.i32, 4))
    references = [weakref.ref(item) for item in (pair, pair.source, pair.destination)]
    divide(pair, 4, 1)
    del pair
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_a_kernel_method_does_not_keep_its_instance_or_confuse_it_with_the_next():
    @ti.data_oriented
    class Constant:
        def __init__(self, value):
            self.value = value

        @ti.kernel
        def read(self) -> ti.i32:
            return self.value

    for value in range(3):
        instance = Constant(value)
        assert instance.read() == value
        reference = weakref.ref(instance)
        del instance
        gc.collect()
        assert reference() is None


def test_a_kernel_in_a_reference_cycle_is_collected():
    def make_cycle():
        @ti.kernel
        def read() -> ti.i32:
            return owner.value

        owner = type("Owner", (), {"value": 4, "kernel": [read]})
        assert read() == 4
        return weakref.ref(owner)

    reference = make_cycle()
    gc.collect()
    assert reference() is None


@pytest.mark.x64_only("it measures the memory of the process")
@pytest.mark.parametrize("release", [list.clear, lambda _: ti.reset()], ids=["dropped", "reset"])
def test_an_ndarrays_memory_is_returned(release):
    holder = [ti.ndarray(ti.u8, 128 * MIB)]
    holder[0].fill(1)
    before = resident_bytes()
    release(holder)
    assert before - resident_bytes() > 100 * MIB


def test_a_view_of_an_element_keeps_its_memory_alive():
    array = ti.Vector.ndarray(2, ti.i32, 8 * MIB)
    array[5] = [3, 4]
    element = array[5]
    del array
    gc.collect()
    assert (element[0], element[1]) == (3, 4)


def test_a_kernel_survives_a_reset_and_takes_the_new_options():
    @ti.kernel
    def third(x: ti.i32) -> ti.f64:
        return x / 3

    assert third(1) == float(np.float32(1 / 3))
    ti.init(arch=ti.cpu, default_fp=ti.f64)
    assert third(1) == 1 / 3


def test_repeated_init_does_not_pile_up_threads_or_open_files():
    def restart_and_count():
        ti.init(arch=ti.cpu)
        divide(Pair(zeros(MIB), zeros(MIB)), MIB, 1)
        return sum(len(list(Path("/proc/self", name).iterdir())) for name in ("task", "fd"))

    counts = [restart_and_count() for _ in range(12)]
    assert counts[-1] < counts[1] + 5


def growth_over(action, repeats):
    """The bytes that the process gains in the better of two rounds, after a short one to warm up.

    A leak shows in both, while Python may take one more arena or a larger table at any time.
    """
    sizes = []
    for count in (repeats // 10, repeats, repeats):
        for _ in range(count):
            action()
        gc.collect()
        sizes.append(resident_bytes())
    return min(sizes[1] - sizes[0], sizes[2] - sizes[1])


@pytest.mark.x64_only("it measures the memory of the process")
def test_memory_is_flat_over_a_million_launches():
    pair = Pair(zeros(4), ti.ndarray(ti.i32, 4))
    assert growth_over(lambda: divide(pair, 4, 1), 1_000_000) < MIB


@pytest.mark.x64_only("it measures the memory of the process")
@pytest.mark.parametrize("lowers", [False, True], ids=["source_hits", "lowered"])
def test_memory_is_flat_over_a_thousand_resets(lowers):
    def cycle():
        ti.init(arch=ti.cpu)
        field = ti.field(ti.i32, 50_000)

        @ti.kernel
        def fill():
            for i in field:
                field[i] = i + (id(field) * 0 if lowers else 0)

        fill()
        ti.reset()

    assert growth_over(cycle, 1000) < MIB
