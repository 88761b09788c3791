"""`kernel.grad` with no tape must notice when its own kernel overwrites a value that it needs."""

import random

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, quotes, raises_mentioning


def real(values):
    values = np.asarray(values, np.float64)
    array = ti.ndarray(ti.f64, values.shape, needs_grad=True)
    array.from_numpy(values)
    return array


def indices(values):
    return np.asarray(values, np.int32)


def gradient(kernel, x, *others):
    """Of the kernel's last parameter, which is the loss."""
    loss = real(0)
    kernel(x, *others, loss)
    loss.grad[None] = 1
    kernel.grad(x, *others, loss)
    return x.grad.to_numpy()


def assert_refused(line, *launch):
    with raises_mentioning(ti.KernelAssertionError, "overwrite") as caught:
        gradient(*launch)
    assert quotes(caught.value)[-1].source == line


@ti.kernel
def read_then_pin(x: AnyArray, read: AnyArray, pinned: AnyArray, loss: AnyArray):
    for i in read:
        loss[None] += x[read[i]] ** 2
    for i in pinned:
        x[pinned[i]] = 0


@pytest.mark.parametrize("length", [10, 700_000])
def test_a_later_loop_may_write_any_element_that_was_not_read(target, length):
    even, odd = indices(range(0, length, 2))[:: length // 10], indices(range(1, length, 2))
    expected = np.zeros(length)
    expected[even] = 2
    assert (gradient(read_then_pin, real(np.ones(length)), even, odd) == expected).all()
    odd[len(odd) // 2] = even[-1]
    assert_refused("x[pinned[i]] = 0", read_then_pin, real(np.ones(length)), even, odd)


def test_a_chain_may_run_only_ahead_of_its_reads(target):
    @ti.kernel
    def tree(x: AnyArray, parents: AnyArray, loss: AnyArray):
        for batch in range(x.shape[1]):
            for k in range(1, x.shape[0]):
                x[k, batch] = x[parents[k], batch] ** 2
            loss[None] += x[3, batch]

    start = np.full((4, 19), 2.0)
    assert (gradient(tree, real(start), indices([0, 0, 1, 1])).T == [32, 0, 0, 0]).all()
    line = "x[k, batch] = x[parents[k], batch] ** 2"
    assert_refused(line, tree, real(start), indices([0, 2, 0, 1]))


@pytest.mark.parametrize("length", [3, 35])
def test_components_count_one_by_one(native, length):
    @ti.kernel
    def run(x: AnyArray, row: int, component: int, loss: AnyArray):
        loss[None] = x[1][1:].norm_sqr()
        x[row][component] = 0

    x = ti.ndarray(ti.types.vector(length, ti.f64), 3, needs_grad=True)
    x.fill(1)
    assert gradient(run, x, 1, 0).sum() == 2 * (length - 1)
    gradient(run, x, 2, 1)
    assert_refused("x[row][component] = 0", run, x, 1, length - 1)


def test_rows_that_are_arguments_decide(native):
    @ti.kernel
    def step(x: AnyArray, source: int, target: int, loss: AnyArray):
        for i in range(1, x.shape[1]):
            x[target, i - 1] = x[source, i] ** 2
            loss[None] += x[target, i - 1]

    assert gradient(step, real(np.ones((2, 3))), 0, 1).tolist() == [[0, 2, 2], [0, 0, 0]]
    assert_refused("x[target, i - 1] = x[source, i] ** 2", step, real(np.ones((2, 3))), 1, 1)


def test_a_constant_that_the_gradient_needs_counts_too(native):
    @ti.kernel
    def cap(x: AnyArray, weights: AnyArray, loss: AnyArray):
        for i in x:
            loss[None] += weights[i] * x[i]
        for i in range(2):
            if weights[2 * i] > 1:
                weights[2 * i] = 1

    assert_refused("weights[2 * i] = 1", cap, real([1, 1, 1]), np.array([3.0, 3, 3]))


def test_a_write_that_cannot_be_found_again_is_refused(native):
    @ti.kernel
    def shake(x: AnyArray, weights: AnyArray, loss: AnyArray):
        loss[None] = weights[0] * x[0]
        weights[int(ti.random() * 2)] = 0

    assert_refused("weights[int(ti.random() * 2)] = 0", shake, real([1]), np.ones(2))


def test_one_array_as_input_and_output_is_noticed(native):
    @ti.kernel
    def shift(x: AnyArray, y: AnyArray, loss: AnyArray):
        for i in range(3):
            y[i] = x[i + 1] ** 2
        loss[None] = y[2]

    x = real([1, 2, 3, 4])
    assert gradient(shift, x, real(np.zeros(4))).tolist() == [0, 0, 0, 8]
    assert_refused("y[i] = x[i + 1] ** 2", shift, x, x)


def test_a_row_for_each_step_is_not_tested_at_run_time(native, capsys):
    ti.init(arch=ti.cfg.arch, show="lowered")

    @ti.kernel
    def steps(x: AnyArray, t: int, loss: AnyArray):
        for i in range(1, x.shape[1]):
            x[t + 1, i] = x[t, i] * x[t, i - 1]
        for i in range(x.shape[1]):
            for k in range(t + 1, x.shape[0] - 1):
                x[k + 1, i] = ti.sin(x[k, i])
            loss[None] += x[x.shape[0] - 1, i]

    assert gradient(steps, real(np.ones((4, 3))), 0)[0].all()
    shown = "".join(capsys.readouterr())
    assert "steps_grad" in shown and "overwrites" not in shown


def random_kernel(seed):
    """Its text, which is also plain Python: loops that square one element into another."""
    rng = random.Random(seed)

    def element(counters):
        row = rng.choice(["i", "i", "i + 1", "7 - i", "table[i]", "i // 2", "shift"])
        return (
            f"x[{row}, {rng.choice([*counters, *(f'{k} + 1' for k in counters), '0', '3', '4'])}]"
        )

    lines = ["def run(x, table, shift, loss):"]
    for _ in range(rng.randint(1, 2)):
        lines.append(f"    for i in range({rng.randint(2, 7)}):")
        depth, counters = 2, []
        for _ in range(rng.randint(1, 2)):
            if not counters and rng.random() < 0.5:
                lines.append("    " * depth + "for k in range(3):")
                depth, counters = depth + 1, ["k"]
            if rng.random() < 0.3:
                lines.append("    " * depth + f"if table[i] > {rng.randint(1, 5)}:")
                depth += 1
            lines.append("    " * depth + f"{element(counters)} = {element(counters)} ** 2")
    return "\n".join(lines) + "\n"


class Watched(dict):
    """Stands for `x`, with its derivative along one direction, and notes any overwrite."""

    def __init__(self, values):
        super().__init__(np.ndenumerate(values))
        self.read, self.is_overwritten = set(), False

    def __getitem__(self, key):
        self.read.add(key)
        return super().__getitem__(key)

    def __setitem__(self, key, value):
        self.is_overwritten |= key in self.read
        super().__setitem__(key, value)


@pytest.mark.parametrize("seed", range(24))
def test_random_loops_raise_only_if_they_overwrite(native, load_module, seed):
    text, generator = random_kernel(seed), np.random.default_rng(seed)
    typed = "x: AnyArray, table: AnyArray, shift: int, loss: AnyArray"
    header = "import emberjit as ti\nfrom support import AnyArray\n@ti.kernel\n"
    kernel = load_module(header + text.replace("x, table, shift, loss", typed)).run
    start, direction, weights = generator.uniform(0.99, 1, (3, 8, 5))
    table, scope = indices(generator.permutation(8)), {}
    exec(text, scope)
    model = Watched(start + 1e-30j * direction)
    scope["run"](model, table.tolist(), 3, None)

    x, loss = real(start), real(0)
    kernel(x, table, 3, loss)
    x.grad.from_numpy(weights)
    try:
        kernel.grad(x, table, 3, loss)
        ti.sync()
    except ti.KernelAssertionError:
        assert model.is_overwritten, text
    else:
        expected = sum(weights[key] * value.imag for key, value in model.items()) * 1e30
        assert (x.grad.to_numpy() * direction).sum() == pytest.approx(expected, rel=1e-10), text


def test_an_element_that_is_copied_to_itself_is_not_overwritten(native):
    @ti.kernel
    def spread(x: AnyArray, sources: AnyArray, loss: AnyArray):
        ti.loop_config(serialize=True)
        for i in x:
            x[i] = x[sources[i]]
            loss[None] += x[i] ** 2

    assert gradient(spread, real([2, 3, 5]), indices([0, 0, 2])).tolist() == [8, 0, 10]
    with raises_mentioning(ti.KernelAssertionError, "overwrit", "`x`"):
        gradient(spread, real([2, 3, 5]), indices([1, 2, 2]))
