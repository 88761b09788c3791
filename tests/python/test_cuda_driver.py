"""The host's side of CUDA, against the double of the driver: failures, lifetimes and streams."""

import contextlib
import ctypes
import dataclasses
import gc
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import emberjit as ti
from emberjit.pipeline import InferenceManager
from pipelines import SIZE, export, summing
from support import Ints, raises_mentioning

ROOT = Path(__file__).parents[2]
ERROR_UNKNOWN = 999


@ti.kernel
def add(a: Ints, amount: ti.i32):
    for i in a:
        a[i] += amount


@ti.kernel
def total(a: Ints) -> ti.i32:
    result = 0
    for i in a:
        result += a[i]
    return result


def counted(length):
    made = ti.ndarray(ti.i32, length)
    made.from_numpy(np.arange(length, dtype=np.int32))
    return made


def live_without_a_session(double):
    with contextlib.suppress(IndexError):  # a fault that a failed call left unreported
        ti.reset()
    gc.collect(0)
    return double.live()


@pytest.fixture
def foreign(double):
    """Makes another library's array, which has a stream of its own."""
    from tests.cuda.double import DeviceArray

    return lambda values, **where: DeviceArray(double, np.array(values, np.int32), **where)


@pytest.fixture
def process(double, project):
    """A project that starts on the CPU, and may import the double's controls."""
    project.environment["PYTHONPATH"] = str(ROOT)
    return project


# ---- Starting ----

START = """
import warnings

def main():
    try:
        ti.init(arch=ti.cuda, enable_fallback=False)
    except RuntimeError as error:
        message = str(error)
    with warnings.catch_warnings(record=True) as warned:
        ti.init(arch=ti.cuda)
    return message, [str(warning.message) for warning in warned], ti.cfg.arch.name
"""


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("LD_LIBRARY_PATH", None, "there is no NVIDIA driver"),
        ("CUDA_DOUBLE_DEVICE_COUNT", "0", "there is no CUDA device"),
        ("TI_VISIBLE_DEVICE", "1", "there is no CUDA device 1"),
        ("CUDA_DOUBLE_DRIVER_VERSION", "11080", "too old: it has CUDA 11.8"),
        ("CUDA_DOUBLE_COMPUTE_CAPABILITY", "61", "too old: it has compute capability 6.1"),
        ("CUDA_DOUBLE_MEMORY_POOLS", "0", "not supported"),
    ],
)
def test_a_machine_that_cannot_run_cuda_says_why(process, variable, value, cause):
    (process.folder / "libcuda.so.1").touch()  # hides a real driver too
    process.environment[variable] = value or str(process.folder)
    process.write(main=START)
    message, warned, arch = process.run().result
    assert cause in message
    assert (warned, arch) == ([f"{message}; so it uses the CPU"], "x64")


@pytest.mark.parametrize("function", ["cuInit", "cuDevicePrimaryCtxRetain"])
def test_a_failed_first_start_can_be_tried_again(process, function):
    process.environment["CUDA_DOUBLE_FAIL"] = f"{function}:1:803"
    process.write(main=START)
    message, warned, arch = process.run().result
    assert function in message and "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" in message
    assert (warned, arch) == ([], "cuda")


def test_a_forked_child_is_told_why_it_cannot_use_cuda(process):
    process.write(
        main="""
        import multiprocessing

        @ti.kernel
        def add(a: ti.types.ndarray()):
            a[0] += 1

        def child(a, pipe):
            for use in (
                lambda: add(a),
                lambda: a[0],
                a.to_numpy,
                lambda: a.fill(1),
                lambda: ti.ndarray(ti.i32, 1),
                ti.sync,
                lambda: ti.init(arch=ti.cuda, enable_fallback=False),
            ):
                try:
                    pipe.send(repr(use()))
                except RuntimeError as error:
                    pipe.send(str(error))
            ti.init(arch=ti.cpu)
            add(a := ti.ndarray(ti.i32, 1))
            pipe.send(a[0])

        def main():
            ti.init(arch=ti.cuda, enable_fallback=False)
            add(a := ti.ndarray(ti.i32, 1))
            ours, theirs = multiprocessing.Pipe()
            multiprocessing.get_context("fork").Process(target=child, args=(a, theirs)).start()
            theirs.close()
            return [ours.recv() for _ in range(8)], a[0]
        """
    )
    (*messages, on_cpu), in_parent = process.run().result
    assert all("after fork" in message for message in messages), messages
    assert (on_cpu, in_parent) == (1, 1)


# ---- The cache ----

WARM = """
from tests.cuda.double import Double

@ti.kernel
def square(x: ti.i32) -> ti.i32:
    return x * x

def main():
    ti.init(arch=ti.cuda, enable_fallback=False)
    return square(7), Double("libcuda.so.1")["ptx_compilations"]
"""


def test_a_warm_start_runs_neither_llvm_nor_the_drivers_compiler(process):
    process.write(main=WARM)
    cold, warm = process.run(), process.run()
    assert (cold.result, cold.opened_llvm) == ([49, 1], True)
    assert (warm.result, warm.opened_llvm, warm.counters) == ([49, 0], False, (1, 0, 0))

    process.environment["CUDA_DOUBLE_REFUSE_CUBINS"] = "1"
    refused = process.run()
    assert (refused.result, refused.opened_llvm) == ([49, 1], False)


@pytest.mark.parametrize(
    ("capability", "version"),
    [(75, 12000), (86, 12000), (89, 12000), (90, 12000), (100, 12080), (120, 12080), (130, 13000)],
)
def test_each_gpu_gets_code_that_its_oldest_driver_takes(cuda, double, capability, version):
    with double.configured(compute_capability=capability, driver_version=version):
        cuda()
        assert total(counted(10)) == 45


# ---- Failures and lifetimes ----


def test_running_out_of_memory_leaves_the_session_usable(double):
    with double.configured(memory_bytes=double["used_bytes"] + (1 << 20)):
        kept = counted(200_000)
        with raises_mentioning(MemoryError, "out of memory", "are free"):
            ti.ndarray(ti.i32, 200_000)
        with raises_mentioning(MemoryError, "out of memory"):
            add(np.zeros(200_000, np.int32), 1)
        assert kept[199_999] == 199_999
        del kept
        assert total(ti.ndarray(ti.i32, 200_000)) == 0


@ti.real_func
def triangle(n: ti.i32) -> ti.i32:
    if n == 0:
        return 0
    return n + triangle(n - 1)


@ti.kernel
def show(a: Ints):
    ti.loop_config(block_dim=32)
    for i in range(1):
        shared = ti.simt.block.SharedArray((1,), ti.i32)
        shared[0] = triangle(a[3])
        print(shared[0])


def use_everything(restart, other):
    restart()
    a, on_host = counted(8), np.zeros(8, np.int32)
    wide = ti.ndarray(ti.f64, 8)
    for array, value in ((wide, 1.5), (a, 3), (a, 0)):
        array.fill(value)
    a[3] = 4
    add(a, 1)
    add(on_host, 2)
    add(other, 0)
    show(a)
    assert (total(a), a[3], on_host[7], wide.to_numpy()[7]) == (12, 5, 2, 1.5)
    with pytest.raises(IndexError):
        show(counted(1))
    a.__dlpack__(stream=other.stream)
    ti.sync()


def replay_and_rebind(restart, bundle):
    restart()
    with contextlib.closing(InferenceManager(bundle)) as manager:
        assert manager.run_policy({"a/x": np.ones(SIZE, np.float32)})["a/out"][0] == 2
        manager.bind_output("a/out", out := ti.ndarray(ti.f32, SIZE))
        manager.run()
        assert out[0] == 4


def test_nothing_is_live_after_a_reset(cuda, double, foreign):
    other = foreign([1])
    before = live_without_a_session(double)
    use_everything(cuda, other)
    assert double.live() != before
    assert live_without_a_session(double) == before


def driver_functions():
    """Those that the runtime calls, less the ones that a second session does not."""
    header = ROOT / "runtime/cuda/driver.h"
    names = set(re.findall(r"X\((cu\w+),", header.read_text())) if header.exists() else set()
    once = {"cuDriverGetVersion", "cuInit", "cuDevicePrimaryCtxRetain"}
    return sorted(names - once - {"cuGetErrorName", "cuGetErrorString", "cuMemGetInfo_v2"})


# What freeing calls. It has no one to tell of a failure, and gives up.
FREEING = re.compile("Free|Destroy|Unload|Synchronize|Current")
ONLY_FOR_GRAPHS = re.compile("Graph|Capture|StreamCreate|StreamDestroy")


@pytest.mark.parametrize("function", driver_functions())
def test_each_call_of_the_driver_can_fail(cuda, double, foreign, function, tmp_path):
    """It is raised by name and leaks nothing, or it is worked around and the answers are right."""
    other, compiles = foreign([1]), "Link" in function
    bundle = export(tmp_path, summing()) if ONLY_FOR_GRAPHS.search(function) else None

    def attempt(nth):
        live = live_without_a_session(double)
        with double.context():
            double.call("cuCtxSetLimit", 0, 1024)
        double.call("cuCtxSetCurrent", None)
        before, is_raised = double.calls(function), False
        double.fail(function, ERROR_UNKNOWN, nth)
        try:
            if bundle:
                replay_and_rebind(cuda, bundle)
            else:
                use_everything(lambda: cuda(offline_cache=not compiles), other)
        except RuntimeError as error:
            assert f"{function} failed" in str(error)
            is_raised = True
        if live_without_a_session(double) != live:
            assert FREEING.search(function)
            assert not is_raised or function in ("cuLinkDestroy", "cuGraphDestroy")
        double.recover()
        return double.calls(function) - before

    calls = attempt(0)
    assert calls > 0
    for nth in range(1, 1 + (1 if compiles else calls)):
        attempt(nth)


def test_a_lost_context_is_reported_and_the_cpu_still_works(process):
    process.write(
        main="""
        from tests.cuda.double import Double

        TRAP = b".version 8.0 .target sm_75 .address_size 64 .entry k() { trap; }"

        def main():
            ti.init(arch=ti.cuda, enable_fallback=False)
            a, double = ti.ndarray(ti.i32, 1), Double("libcuda.so.1")
            module = double.create("cuModuleLoadData", TRAP)
            trap = double.create("cuModuleGetFunction", module, b"k")
            double.call("cuLaunchKernel", trap, 1, 1, 1, 1, 1, 1, 0, None, None, None)
            try:
                a.to_numpy()
            except RuntimeError as error:
                ti.init(arch=ti.cpu)
                return str(error), ti.ndarray(ti.i32, 1)[0]
        """
    )
    message, on_cpu = process.run().result
    assert "CUDA_ERROR_LAUNCH_FAILED" in message and on_cpu == 0


# ---- Launching ----


def test_a_launch_only_queues_and_copies_nothing(double):
    a = counted(100)
    add(a, 1)
    ti.sync()
    copies = double.calls("cuMemcpyAsync")
    add(a, 1)
    assert (double["queued"], double.calls("cuMemcpyAsync")) == (1, copies)


def test_a_host_array_comes_back_only_if_written(double):
    a = np.arange(1000, dtype=np.int32)
    before = double["bytes_to_host"]
    assert total(a) == a.sum()
    assert double["bytes_to_host"] - before == 4
    add(a, 1)
    assert double["bytes_to_host"] - before == 4 + a.nbytes


def test_more_slots_than_a_parameter_holds(double, load_module):
    names = [f"a{i}" for i in range(300)]
    module = load_module(
        "import dataclasses, emberjit as ti\n@dataclasses.dataclass\nclass Many:\n"
        + "".join(f"    {name}: ti.types.NDArray[ti.i32, 1]\n" for name in names)
        + "@ti.kernel\ndef bump(many: Many, by: ti.i32):\n    for i in range(2):\n"
        + "".join(f"        many.{name}[i] += by + {i}\n" for i, name in enumerate(names))
    )
    first, second = (module.Many(*(ti.ndarray(ti.i32, 2) for _ in names)) for _ in range(2))
    module.bump(first, 1)
    module.bump(second, 1000)  # while the first is still queued
    for many, by in ((first, 1), (second, 1000)):
        got = [getattr(many, field.name)[1] for field in dataclasses.fields(many)]
        assert got == list(range(by, by + 300))


def test_another_current_context_is_left_as_it_was(cuda, double, foreign):
    other = foreign([1])
    with double.configured(device_count=2), double.context(1):
        theirs = double.create("cuCtxGetCurrent")
        use_everything(cuda, other)
        ti.reset()
        assert double.create("cuCtxGetCurrent") == theirs


def test_threads_share_a_device(double):
    shared = ti.ndarray(ti.i32, 100)

    def work(number):
        own = counted(10)
        for _ in range(10):
            add(own, number)
            add(shared, 1)
        return total(own)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [45 + 100 * number for number in range(8)]
    assert total(shared) == 8000


# ---- Other libraries ----


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDlpack], ids=["interface", "dlpack"])
def test_a_foreign_array_is_used_in_place_and_in_order(double, foreign, wrap):
    other = foreign([1, 2, 3])
    copied = double["bytes_to_host"]
    add(wrap(other), 10)
    assert double["bytes_to_host"] == copied
    assert other.get().tolist() == [11, 12, 13]
    other.set(5)
    assert total(wrap(other)) == 15
    assert other.exports == 0


def test_an_array_of_another_device_is_refused(double, foreign):
    with double.configured(device_count=2):
        other = foreign([1], device=1)
        with raises_mentioning(ValueError, "on CUDA device 1", "run on device 0"):
            add(other, 1)
        del other
        gc.collect()


def read_on(double, stream, address, length):
    values = np.empty(length, np.int32)
    with double.context():
        double.call("cuMemcpyAsync", values.ctypes.data, address, values.nbytes, stream)
    return values.tolist()


def address_in(capsule):
    get = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)
    return get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")[0]


def test_an_export_is_ordered_with_its_consumer(double, foreign):
    a, consumer = counted(3), foreign([0])
    add(a, 10)
    address = address_in(a.__dlpack__(stream=consumer.stream))
    assert read_on(double, consumer.stream, address, 3) == [10, 11, 12]
    add(a, 10)
    interface = a.__cuda_array_interface__
    assert read_on(double, interface["stream"], interface["data"][0], 3) == [20, 21, 22]


def test_an_export_outlives_a_reset_and_its_consumers_queued_work(double, foreign):
    consumer = foreign([0, 0, 0])
    before = live_without_a_session(double)
    ti.init(arch=ti.cuda, enable_fallback=False)
    capsule = counted(3).__dlpack__(stream=consumer.stream)
    ti.reset()
    with double.context():
        double.call("cuMemcpyAsync", consumer.pointer, address_in(capsule), 12, consumer.stream)
    del capsule
    assert consumer.get().tolist() == [0, 1, 2]
    assert double.live() == before


def test_work_follows_pytorchs_current_stream(process):
    process.write(
        main="""
        import sys
        from types import SimpleNamespace as Namespace

        import numpy as np

        from tests.cuda.double import DeviceArray, Double

        @ti.kernel
        def add(a: ti.types.ndarray()):
            a[0] += 1

        def main():
            ti.init(arch=ti.cuda, enable_fallback=False)
            double, a = Double("libcuda.so.1"), ti.ndarray(ti.i32, 1)
            address = a.__cuda_array_interface__["data"][0]
            current, seen = [0], []
            sys.modules["torch"] = Namespace(
                Tensor=type("Tensor", (), {}),
                cuda=Namespace(is_initialized=lambda: True),
                _C=Namespace(_cuda_getCurrentRawStream=lambda device: current[0]),
            )
            kept = [DeviceArray(double, np.zeros(1, np.int32)) for _ in range(5)]
            for other in kept[:2]:  # PyTorch reads what we wrote
                add(a)
                current[0] = other.stream
                add(a)
                double.call("cuMemcpyAsync", other.pointer, address, 4, other.stream)
                seen.append(int(other.get()[0]))
            reads = (lambda: a[0], lambda: a.to_numpy()[0], lambda: (ti.sync(), a[0])[1])
            for value, (other, read) in enumerate(zip(kept[2:], reads), 7):  # and the reverse
                current[0] = other.stream
                double.call("cuMemsetD32Async", address, value, 1, other.stream)
                seen.append(int(read()))
            ti.reset()
            return seen, double.take_violations()
        """
    )
    assert process.run().result == [[2, 4, 7, 8, 9], []]
