"""How kernels run on CUDA: when they wait, how they fail, and the shape of their launches."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, FloatGrid, Floats, Ints, floats, ints, quotes, raises_mentioning


def on_device(values, dtype=None):
    array = ti.ndarray(dtype or values.dtype.type, values.shape[: 1 if dtype else None])
    array.from_numpy(values)
    return array


@ti.kernel
def saxpy(a: ti.f32, x: Floats, y: Floats):
    for i in range(x.shape[0]):
        y[i] += a * x[i]


@ti.kernel
def mark(x: Ints, at: ti.i32):
    for i in range(2):
        x[at * i] = 1


@pytest.mark.parametrize("length", [1, 31, 127, 128, 129, 1023, 1025, 70_001])
def test_a_streaming_loop_reaches_each_element_once(cuda, length):
    x, y = ints(length).astype(np.float32), ints(length, seed=1).astype(np.float32)
    result = on_device(y)
    saxpy(2, on_device(x), result)
    np.testing.assert_array_equal(result.to_numpy(), y + 2 * x)


@pytest.mark.parametrize("shape", [(3, 3), (3, 700), (700, 3), (130, 67)])
def test_a_stencil_reaches_each_element_once(cuda, shape):
    @ti.kernel
    def smooth(x: FloatGrid, y: FloatGrid):
        for i, j in ti.ndrange((1, x.shape[0] - 1), (1, x.shape[1] - 1)):
            y[i, j] += x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]

    x = ints(shape).astype(np.float32)
    y, expected = np.zeros_like(x), np.zeros_like(x)
    expected[1:-1, 1:-1] = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]
    smooth(x, y)
    np.testing.assert_array_equal(y, expected)


def test_a_loop_may_be_as_long_as_an_earlier_one_decides(cuda):
    @ti.kernel
    def compact(x: Ints, kept: Ints) -> ti.i32:
        count = 0
        for i in x:
            if x[i] > 0:
                kept[ti.atomic_add(count, 1)] = x[i]
        for i in range(count):
            kept[i] *= 2
        return count

    x, kept = ints(5000), np.zeros(5000, np.int32)
    assert compact(x, kept) == (x > 0).sum()
    assert sorted(kept[kept != 0]) == sorted(2 * x[x > 0])


@pytest.mark.parametrize("count", [200, 700])
def test_hundreds_of_arrays_go_in_one_launch(cuda, count):
    names = [f"a{k}" for k in range(count)]
    Many = dataclasses.make_dataclass("Many", [(name, Ints) for name in names], frozen=True)

    @ti.kernel
    def number(many: Many, at: ti.i32):
        for i in range(at, at + 1):
            for k in ti.static(range(count)):
                getattr(many, names[k])[i] = k

    arrays = [ti.ndarray(ti.i32, 2 + (k < count - 1)) for k in range(count)]
    number(Many(*arrays), 1)
    assert [array[1] for array in arrays] == list(range(count))
    number(Many(*arrays), 2)
    with raises_mentioning(IndexError, names[-1], "shape is (2,)"):
        ti.sync()


# ---- Faults ----


@pytest.mark.parametrize("wait", [ti.sync, ti.Ndarray.to_numpy, lambda x: x[0]])
def test_a_fault_is_raised_once_at_the_next_wait_and_the_gpu_goes_on(cuda, wait):
    x, other = ti.ndarray(ti.i32, 3), ti.ndarray(ti.i32, 3)
    mark(x, 9)
    mark(x, 8)
    mark(other, 2)
    with raises_mentioning(IndexError, "index 9", "`x`", "shape is (3,)") as caught:
        wait() if wait is ti.sync else wait(x)
    assert quotes(caught.value)[0].underlined == "x[at * i]"
    assert other.to_numpy().tolist() == [1, 0, 1]
    mark(x, 7)
    with raises_mentioning(IndexError, "index 7"):
        ti.sync()


def test_debug_raises_a_fault_at_its_launch(cuda):
    cuda(debug=True)
    with pytest.raises(IndexError):
        mark(ti.ndarray(ti.i32, 3), 9)


def test_a_fault_outlives_its_kernel_and_its_session(cuda):
    @ti.kernel
    def brief(x: Ints):
        x[5] = 1

    brief(ti.ndarray(ti.i32, 3))
    del brief
    with raises_mentioning(IndexError, "index 5", "brief"):
        ti.reset()
    assert ti.cfg.arch == ti.cpu


def test_a_fault_that_nothing_waits_for_is_shown_at_exit(cuda, tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import emberjit as ti\n"
        "ti.init(arch=ti.cuda, enable_fallback=False)\n"
        "@ti.kernel\n"
        "def bad(x: ti.types.ndarray()):\n"
        "    x[5] = 1\n"
        "bad(ti.ndarray(ti.i32, 3))\n"
    )
    done = subprocess.run([sys.executable, program], capture_output=True, text=True, check=False)
    assert "index 5 is out of bounds" in done.stderr


def test_a_program_that_waits_through_another_library_still_hears_of_a_fault(double):
    x = ti.ndarray(ti.i32, 3)
    mark(x, 9)
    with raises_mentioning(IndexError, "index 9"):
        for _ in range(100):
            mark(x, 1)
            double.call("cuCtxSynchronize")


def test_a_fault_ends_a_wait_for_the_thread_that_failed(target):
    @ti.kernel
    def hand_over(flag: Ints, at: ti.i32):
        for i in range(2):
            if i == 0:
                flag[at] = 1
            while ti.atomic_or(flag[0], 0) == 0:
                pass

    with pytest.raises(IndexError):
        hand_over(np.zeros(1, np.int32), 5)


# ---- Arrays ----


def test_an_element_on_the_gpu_is_read_and_written_in_place(cuda):
    x = ti.Matrix.ndarray(2, 2, ti.i32, 3)
    held = x[1]
    x[1][0, 1] = 5
    x[1][1][0] = 6
    (held + 1)[0, 0] = 9
    assert held.to_list() == [[0, 5], [6, 0]]
    assert x.to_numpy().sum() == 11


@pytest.mark.parametrize("value", [(0.0,) * 3, (1.5,) * 3, (1.0, 2.0, 3.0)])
@pytest.mark.parametrize("dtype", [ti.f16, ti.f32, ti.f64])
def test_a_fill_reaches_the_last_element(cuda, dtype, value):
    for length in (1, 40_001):
        x = ti.Vector.ndarray(3, dtype, length)
        x.fill(7)
        x.fill(value)
        assert (x.to_numpy() == value).all()


def test_numpy_gets_a_copy_and_says_when_it_needs_more(cuda):
    x = on_device(ints(5))
    np.testing.assert_array_equal(np.asarray(x), ints(5))
    with raises_mentioning(ValueError, "GPU"):
        x.__array__(copy=False)


def test_our_own_exports_pass_back_in_place(cuda):
    class ByDlpack:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    class ByInterface:
        def __init__(self, array):
            self.__cuda_array_interface__ = array.__cuda_array_interface__

    @ti.kernel
    def number(x: AnyArray):
        for i, j in x:
            x[i, j] += 10 * i + j

    field = ti.field(ti.i32, (2, 3), order="ji")
    number(ByDlpack(field))
    number(ByInterface(field))
    assert field.to_numpy().tolist() == [[0, 2, 4], [20, 22, 24]]


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_librarys_arrays_pass_in_place_on_its_side_stream(cuda, driver_double, library):
    module = pytest.importorskip(library)
    if driver_double or not module.cuda.is_available():
        pytest.skip(f"{library} has no GPU")
    is_torch = library == "torch"
    side = module.cuda.stream(module.cuda.Stream()) if is_torch else module.cuda.Stream(True)
    ours = ti.ndarray(ti.f32, 1 << 22)
    with side:
        x = module.ones(1 << 22, dtype=module.float32, **({"device": "cuda"} if is_torch else {}))
        for _ in range(20):
            x += 1
            saxpy(1, x, ours)
            saxpy(0, ours, x[:])
        saxpy(1, x[1::2], x[::2])
        assert float(x[0]) == 42
        assert float(module.from_dlpack(ours)[-1]) == sum(range(2, 22))


# ---- The shape of launches ----


def test_a_checked_loop_is_one_launch_that_does_not_wait(double):
    x, y = on_device(floats(1000)), on_device(floats(1000))
    saxpy(1, x, y)
    before = {name: double.calls(name) for name in ("cuLaunchKernel", "cuStreamSynchronize")}
    saxpy(1, x, y)
    assert [double.calls(name) - count for name, count in before.items()] == [1, 0]


def test_a_reduction_makes_one_atomic_for_each_block(double):
    @ti.kernel
    def add_up(x: Ints, total: Ints):
        for i in x:
            total[0] += x[i]

    x, total = on_device(ints(100_000)), ti.ndarray(ti.i32, 1)
    before = double["global_atomics"]
    add_up(x, total)
    assert total[0] == ints(100_000).sum()
    assert double["global_atomics"] - before == double["last_grid"] < 100


def test_an_ordered_loop_of_independent_iterations_uses_the_grid(double):
    @ti.kernel
    def run(x: Ints, back: ti.template()):
        ti.loop_config(serialize=True)
        for i in range(1, x.shape[0]):
            x[i] = x[i - back] + 1

    for back, threads in (0, range(32, 257)), (1, [1]):
        x = ti.ndarray(ti.i32, 1000)
        run(x, back)
        assert x[999] == (999 if back else 1)
        assert double["last_block"] in threads


def test_a_numpy_array_is_copied_back_only_if_written_and_without_its_gaps(double):
    x, y = floats(10_000)[::100], floats(50)
    saxpy(1, x[:50], y)
    before = double["bytes_to_device"], double["bytes_to_host"]
    saxpy(1, x[:50], y)
    assert (double["bytes_to_device"] - before[0], double["bytes_to_host"] - before[1]) == (
        400,
        200,
    )


def test_an_aligned_element_is_one_wide_load(tmp_path):
    source = tmp_path / "scale.ej"
    source.write_text(
        "kernel scale(x: array(vector(4, f32), 1), y: array(vector(4, f32), 1)) {\n"
        "    for i in x { y[i] = x[i] * 2.0 }\n"
        "}\n"
    )
    command = [sys.executable, "-m", "emberjit", "compile", source, "--emit", "ptx"]
    ptx = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert ".target sm_75" in ptx
    assert "ld.global.nc.v4" in ptx or "ld.global.v4" in ptx
    assert "st.global.v4" in ptx
