"""Random programs of kernels, Python, views, threads and PyTorch, on a tape and in forward mode.

Each agrees with finite differences or raises, and one that has only the steps that are followed
does not raise. Set EMBERJIT_RANDOM_TAPES to the number of seeds for a longer run.
"""

import math
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import emberjit as ti
from gradients import scale, total
from support import AnyArray

try:
    import torch
except ImportError:
    torch = None

SEEDS = int(os.environ.get("EMBERJIT_RANDOM_TAPES", "250"))
SIZE = 3
DATA = np.arange(1.0, 1 + SIZE) / 4


@ti.kernel
def wave(x: AnyArray, y: AnyArray):
    for i in x:
        y[i] = ti.sin(x[i]) + 0.5 * x[SIZE - 1 - i]


@ti.kernel
def accumulate(x: AnyArray, y: AnyArray):
    for i in x:
        y[i] += 0.7 * x[i]


@ti.kernel
def set_first(y: AnyArray):
    y[0] = 0.3


@ti.kernel
def mean(x: AnyArray) -> ti.f64:
    return (x[0] + x[1] + x[2]) / 3


def on_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


class Slot:
    """An array, with the views of it that were made before the tape."""

    def __init__(self, kind):
        self.kind = kind
        if kind == "tensor":
            self.array = torch.zeros(SIZE, dtype=torch.float64, requires_grad=True)
        elif kind == "numpy":
            self.array = np.zeros(SIZE)
        else:
            self.array = ti.ndarray(ti.f64, SIZE, kind != "plain", kind != "plain")
        self.view = np.asarray(self.array) if kind == "viewed" else None


OURS = "followed", "viewed", "plain"
ANY = (*OURS, "tensor", "numpy")

# Each takes a source, a target and an index. With it are the kinds that the two may have.
FOLLOWED = [
    (lambda a, b, i: scale(a.array, b.array, 0.5 + i), ANY, ANY),
    (lambda a, b, i: accumulate(a.array, b.array), ANY, ANY),
    (lambda a, b, i: b.array.copy_from(a.array), OURS, OURS),
    (lambda a, b, i: b.array.fill(0.25 * i), ANY, OURS),
    (lambda a, b, i: b.array.from_numpy(DATA), ANY, OURS),
    (lambda a, b, i: b.array.__setitem__(i, 0.1 * i), ANY, OURS),
    (lambda a, b, i: ti.ad.no_grad(set_first)(b.array), ANY, ANY),
    (lambda a, b, i: f"{a.array[i]:.2f} {a.array} {mean(a.array)}", OURS, ANY),
]
OTHERS = [
    (lambda a, b, i: wave(a.array, b.array), ANY, ANY),
    (lambda a, b, i: b.array.__setitem__(i, 2 * a.array[i]), OURS, OURS),
    (lambda a, b, i: b.array.fill(math.tanh(mean(a.array))), ANY, OURS),
    (lambda a, b, i: scale(DATA, b.array, mean(a.array)), ANY, ANY),
    (lambda a, b, i: b.array.from_numpy(np.sin(a.array.to_numpy())), OURS, OURS),
    (lambda a, b, i: a.array.to_numpy(), OURS, ANY),
    (lambda a, b, i: ti.algorithms.parallel_sort(b.array), ANY, OURS),
    (lambda a, b, i: on_another_thread(accumulate, a.array, b.array), ANY, ANY),
    (lambda a, b, i: on_another_thread(set_first, b.array), ANY, ANY),
    (lambda a, b, i: scale(np.asarray(a.array)[::-1], b.array, 2), OURS, ANY),
    (lambda a, b, i: accumulate(a.array, np.asarray(b.array)), ANY, OURS),
    (lambda a, b, i: np.asarray(b.array).__setitem__(i, 0), ANY, OURS),
    (lambda a, b, i: np.multiply(a.view, 2, out=b.view), ["viewed"], ["viewed"]),
    (lambda a, b, i: b.view.__imul__(1.5), ANY, ["viewed"]),
    (lambda a, b, i: b.array.fill(float(a.view[i])), ["viewed"], OURS),
    (lambda a, b, i: np.add(a.array.to_numpy(), 1, out=b.array), OURS, ["numpy"]),
    (lambda a, b, i: np.copyto(b.view, a.array), ["numpy"], ["viewed"]),
    (lambda a, b, i: scale(a.array * 2, b.array, 1), ["numpy", "plain", "tensor"], ANY),
    (lambda a, b, i: ti.max(a.array, -9, out=b.array), ["numpy", "plain"], OURS),
]
WITH_TORCH = [
    (lambda a, b, i: scale(a.array.flip(0).sin(), b.array, 1), ["tensor"], ANY),
    (lambda a, b, i: accumulate(a.array[:2], b.array), ["tensor"], ANY),
    (lambda a, b, i: scale(a.array, b.array[:], 2), ANY, ["tensor"]),
    (lambda a, b, i: torch.no_grad()(b.array.mul_)(2), ANY, ["tensor"]),
    (lambda a, b, i: (mean(a.array), b.array.from_torch(a.array)), ["tensor"], OURS),
    (lambda a, b, i: b.array.from_torch(a.array.to_torch() * 2), OURS, OURS),
    (lambda a, b, i: torch.from_dlpack(b.array).mul_(2), ANY, OURS),
    (lambda a, b, i: scale(torch.sin(a.array), b.array, 1), OURS, ANY),
]


def generate(seed):
    dice = random.Random(seed)
    is_tape, is_followed = dice.random() < 0.7, dice.random() < 0.3
    has_torch = is_tape and torch is not None
    kinds = ["followed", "followed", "viewed", *["tensor"] * has_torch]
    kinds += ["plain", "numpy"] * (not is_followed)
    kinds = [dice.choice([x for x in kinds if x not in ("plain", "numpy")])] + dice.choices(
        kinds, k=3
    )
    steps, count = [], dice.randint(2, 6)
    while len(steps) < count:
        is_odd = not is_followed and dice.random() < 0.4
        step, sources, targets = dice.choice(
            OTHERS + WITH_TORCH * has_torch if is_odd else FOLLOWED
        )
        source, target = dice.randrange(4), dice.randrange(1, 4)
        if source != target and kinds[source] in sources and kinds[target] in targets:
            steps.append((step, source, target, dice.randrange(SIZE)))
    return kinds, steps, dice.sample(range(1, 4), 2), is_tape, is_followed


def run(kinds, steps, measured, start, scope):
    """Gives the loss, and the slot that holds `start`."""
    slots, loss = [Slot(kind) for kind in kinds], ti.ndarray(ti.f64, (), True, True)
    ti.cast(start, ti.f64, out=slots[0].array.detach() if kinds[0] == "tensor" else slots[0].array)
    with scope(loss, slots[0].array):
        for step, source, target, index in steps:
            step(slots[source], slots[target], index)
        for number in measured:
            total(slots[number].array, loss)
    return loss, slots[0].array


def check(seed):
    """Gives whether the program was differentiated."""
    kinds, steps, measured, is_tape, is_followed = generate(seed)
    start, direction = np.array([0.9, -0.4, 0.55]), np.array([1.0, 0.3, -2])

    def scope(loss, x):
        return ti.ad.Tape(loss) if is_tape else ti.ad.FwdMode(loss, x, direction)

    def unwatched(*_):
        return torch.no_grad() if torch else ti.ad.no_validation()

    try:
        loss, x = run(kinds, steps, measured, start, scope)
    except (ti.ad.LostGradientError, ti.KernelAssertionError, ti.ArgumentError) as error:
        assert not is_followed, f"seed {seed} raised {error}"
        return False
    gradient = np.zeros(SIZE) if x.grad is None else np.asarray(x.grad)
    found = gradient @ direction if is_tape else loss.dual[None]
    above, below = (
        run(kinds, steps, measured, start + h * direction, unwatched)[0][None]
        for h in (1e-6, -1e-6)
    )
    expected = (above - below) / 2e-6
    assert found == pytest.approx(expected, 1e-5, 1e-6), f"seed {seed}: {found}, not {expected}"
    return True


@pytest.mark.x64_only
@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_each_agrees_with_finite_differences_or_raises(native):
    differentiated = sum(map(check, range(SEEDS)))
    assert 0.5 * SEEDS < differentiated < 0.95 * SEEDS
