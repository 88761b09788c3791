"""The two modes behind `ti.ad.no_grad`, which zero the derivatives of what a kernel assigns."""

import numpy as np
import pytest

import emberjit as ti
from emberjit import _native
from support import quotes, raises_mentioning

N = 37
each_kind = pytest.mark.parametrize("kind", ["grad", "dual"])


def field():
    made = ti.field(ti.f32, N, needs_grad=True, needs_dual=True)
    for part in (made, made.grad, made.dual):
        part.fill(1)
    return made


def cut(kind, kernel):
    return kernel._hold(_native.CUT_REVERSE if kind == "grad" else _native.CUT_FORWARD, ()).run()


@each_kind
def test_only_assigned_elements_lose_their_derivative(target, kind):
    assigned, added, clamped, source = (field() for _ in range(4))
    is_pinned = ti.field(ti.i32, N)
    is_pinned.from_numpy(np.arange(N, dtype=np.int32) % 3)

    @ti.kernel
    def run() -> int:
        for i in source:
            added[i] += source[i]
            if i < 5:
                ti.atomic_max(clamped[i], 2 * source[i])
            if not is_pinned[i]:
                continue
            assigned[i] = 2 + ti.random() * source[i]
        return 7

    assert cut(kind, run) == (7 if kind == "dual" else None)
    assert (getattr(assigned, kind).to_numpy() == (np.arange(N) % 3 == 0)).all()
    assert (getattr(clamped, kind).to_numpy() == (np.arange(N) >= 5)).all()
    for kept in (added, source):
        assert (getattr(kept, kind).to_numpy() == 1).all()
    assert added[0] == clamped[0] == (2 if kind == "dual" else 1)


@each_kind
def test_a_cut_kernel_may_recurse_and_read_gradients(native, kind):
    x = field()

    @ti.real_func
    def factorial(n: int) -> int:
        if n < 2:
            return 1
        return n * factorial(n - 1)

    @ti.kernel
    def run():
        for i in range(4):
            x[i] = factorial(i) + x.grad[i + 4]

    cut(kind, run)
    assert (getattr(x, kind).to_numpy() == (np.arange(N) >= 4)).all()
    assert x[3] == (7 if kind == "dual" else 1)


def test_elements_that_cannot_be_found_again_are_refused_in_reverse(native):
    x, plain = field(), ti.field(ti.f32, N)

    @ti.kernel
    def scatter(into: ti.template()):
        into[int(ti.random() * N)] = 0

    scatter._hold(_native.CUT_REVERSE, (plain,)).run()
    scatter._hold(_native.CUT_FORWARD, (x,)).run()
    assert (x.dual.to_numpy() == x.to_numpy()).all() and x.to_numpy().sum() == N - 1
    with raises_mentioning(ti.KernelAssertionError, "random") as caught:
        scatter._hold(_native.CUT_REVERSE, (x,))
    assert quotes(caught.value)[0].underlined == "ti.random()"
