"""`print` in kernels, and the messages of asserts."""

import itertools
import re

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, Ints, edge_values, raises_mentioning


@pytest.mark.usefixtures("native")
def test_each_kind_of_value_prints_in_its_own_form(capsys):
    pair = ti.types.struct(count=ti.i32, at=ti.types.vector(2, ti.i32))

    @ti.kernel
    def show(n: ti.i32, t: ti.f32):
        print("n", n, t, ti.f64(t), ti.u64(2**64 - 1), n > 0)
        print(ti.Vector([n, 2]), ti.Matrix([[1, 2], [n, 4]]), [n, "a"], pair(n, [1, 2]), sep="|")
        print("no line", end="")

    show(-3, 0.5)
    assert capsys.readouterr().out.split("\n") == [
        "n -3 0.500000 0.500000000000 18446744073709551615 0",
        "[-3, 2]|[[1, 2], [-3, 4]]|[-3, a]|{'count': -3, 'at': [1, 2]}",
        "no line",
    ]


@pytest.mark.usefixtures("native")
def test_every_way_of_formatting_works_and_text_stays_text(capsys):
    @ti.kernel
    def show(n: ti.i32, t: ti.f32):
        print(f"{n:04d} {t:.2f} {ti.Vector([t, 1.0]):.1e} {-n:x} 100%d %n %s")
        print("{1:.1f} {0} {x}".format(n, t, x=n + 1))  # noqa: UP032
        print("%3d%% of %.1f" % (n, t))  # noqa: UP031
        print("50%% %d é")

    show(7, 0.25)
    assert capsys.readouterr().out.splitlines() == [
        "0007 0.25 [2.5e-01, 1.0e+00] fffffff9 100%d %n %s",
        "0.2 7 8",
        "  7% of 0.2",
        "50%% %d é",
    ]


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("spec", [".2f", "s", "n", "99999d"])
def test_a_format_that_does_not_suit_its_value_is_refused(spec):
    @ti.kernel
    def show(n: ti.i32):
        print(f"{n:{spec}}")

    with pytest.raises(ti.KernelTypeError):
        show(1)


@pytest.mark.usefixtures("target")
def test_a_parallel_loop_prints_whole_lines(capsys):
    @ti.kernel
    def show(n: ti.i32):
        for i in range(n):
            if i % 3:
                print("line", i)

    show(5000)
    lines = capsys.readouterr().out.splitlines()
    assert sorted(lines) == sorted(f"line {i}" for i in range(5000) if i % 3)


@pytest.mark.usefixtures("native")
def test_what_was_printed_before_a_fault_is_shown(capsys):
    @ti.kernel
    def divide(n: ti.i32) -> ti.i32:
        print("dividing by", n)
        return 1 // n

    with pytest.raises(ZeroDivisionError):
        divide(0)
    assert capsys.readouterr().out == "dividing by 0\n"


def test_an_assert_shows_the_values_of_the_lane_that_failed(target):
    target(debug=True)

    @ti.kernel
    def require_small(x: Ints, limit: ti.f32):
        for i in x:
            assert x[i] < limit, f"x[{i}] is {x[i]}, past {limit:.1f}"

    values = np.zeros(40, np.int32)
    require_small(values, 2.5)
    values[21] = 9
    with raises_mentioning(AssertionError, "x[21] is 9, past 2.5"):
        require_small(values, 2.5)


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("numpy_type", [np.int8, np.uint8])
def test_debug_mode_warns_of_exactly_the_results_that_wrap(numpy_type, capsys):
    @ti.kernel
    def combine(x: AnyArray):
        x[2] = x[0] + x[1]
        x[2] = x[0] - x[1]
        x[2] = x[0] * x[1]
        x[2] = x[0] << (x[1] & 7)

    ti.init(debug=True)
    info = np.iinfo(numpy_type)
    for a, b in itertools.product(edge_values(numpy_type).tolist(), repeat=2):
        combine(np.array([a, b, 0], numpy_type))
        exact = {"Addition": a + b, "Subtraction": a - b, "Multiplication": a * b}
        exact["Shift left"] = a << (b & 7)
        warned = re.findall(r"(.*) overflow detected in\n.*line \d+", capsys.readouterr().out)
        assert warned == [name for name, n in exact.items() if not info.min <= n <= info.max]


@pytest.mark.usefixtures("native")
def test_an_assert_runs_its_condition_but_cannot_fail_without_debug():
    @ti.kernel
    def count(x: Ints):
        assert ti.atomic_add(x[0], 1)

    counter = np.zeros(1, np.int32)
    count(counter)
    assert counter[0] == 1


@pytest.mark.usefixtures("native")
def test_arguments_are_read_in_order_and_text_can_be_passed_on(capsys):
    @ti.func
    def log(text):
        print("log:", text)

    @ti.kernel
    def show(x: Ints):
        print(x[0], ti.atomic_add(x[0], 1), x[0])
        log(f"{x[0] + 1}")
        print("%-3d|%5s|%i %s" % (3, "ab", x[0], [x[0], 2]), str(x[0]))  # noqa: UP031
        print("{}".format([x[0]]))  # noqa: UP032

    show(np.int32([7]))
    assert capsys.readouterr().out.splitlines() == [
        "7 7 8",
        "log: 9",
        "3  |   ab|8 [8, 2] 8",
        "[8]",
    ]
