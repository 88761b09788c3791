"""Every legal plan gives the same result, and a user can see and force one."""

import re

import numpy as np
import pytest

import emberjit as ti
from manual import listings
from support import (
    LONG,
    AnyArray,
    FloatGrid,
    Floats,
    IntGrid,
    Ints,
    fenced,
    floats,
    init_target,
    ints,
    zeros,
)

Pairs = ti.types.NDArray[ti.types.vector(2, ti.i32), 1]


# Each array has one access, and is named after the form that the plan gives it.
@ti.kernel
def loads(
    contiguous: Ints, scalar: Ints, strided: Ints, gathered: Ints, words: AnyArray,
    interleaved: Pairs, quads: Pairs, transposed: IntGrid, out: Ints,
):  # fmt: skip
    for i in contiguous:
        at = contiguous[i]
        total = scalar[0] + strided[2 * i] + gathered[at] + words[at]
        total += interleaved[i].dot(quads[at])
        for k in range(transposed.shape[1]):
            total = total * 3 + transposed[i, k]
        out[i] = total


@ti.kernel
def writes(
    index: Ints, contiguous: Ints, scalar: Ints, strided: Ints, gathered: Ints, interleaved: Pairs,
    atomic: Ints, folded: Ints, reduced: Ints, batched: Ints, merged: Ints,
):  # fmt: skip
    for i in index:
        at = index[i]
        if at % 3:
            contiguous[i] = at
            scalar[0] = 7
            strided[2 * i] = at
            gathered[at] = 1
            interleaved[i] = [at, i]
            ti.atomic_max(atomic[at], i)
            folded[0] ^= i
            ti.atomic_max(reduced[0], i)
            batched[at] += 1
            merged[i] += 1
            merged[i + 1] += 1


def check_loads(count):
    index, grid, out = ints(count, 0, count), ints((count, 19)), zeros(count)
    a, pairs, small = ints(2 * count), ints((count, 2)), ints(count).astype(np.int8)
    loads(index, a, a, a, small, pairs, pairs, grid, out)
    total = a[0] + a[::2] + a[index] + small[index] + (pairs * pairs[index]).sum(1, np.int32)
    for column in grid.T:
        total = total * 3 + column
    np.testing.assert_array_equal(out, total)


def check_writes(count):
    index = ints(count, 0, count)
    found = [zeros((2 * count, 2) if place == 4 else 2 * count) for place in range(10)]
    expected = [array.copy() for array in found]
    writes(index, *found)
    (i,) = np.nonzero(index % 3)
    at = index[i]
    expected[0][i], expected[1][0], expected[2][2 * i], expected[3][at] = at, 7, at, 1
    expected[4][i] = np.stack([at, i], 1)
    np.maximum.at(expected[5], at, i)
    expected[6][0], expected[7][0] = np.bitwise_xor.reduce(i), i.max()
    np.add.at(expected[8], at, 1)
    np.add.at(expected[9], [*i, *i + 1], 1)
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("lanes", [4, 8, 16, 32, 64])
@pytest.mark.parametrize("name", ["sse4.2", "avx2", "avx512"])
@pytest.mark.parametrize(("check", "forms"), [(check_loads, 8), (check_writes, 10)])
def test_every_form_is_right_at_every_width(check, forms, name, lanes, capsys):
    """A form or a width is legal on every CPU, even where it is too slow to be chosen."""
    if not init_target(name, show="plan"):
        pytest.skip(f"this CPU lacks {name}")
    check(9)
    heading, loop = re.search(r"(kernel \w+).*\n(for \d+)", capsys.readouterr().out).groups()
    plan = f"{heading}\n{loop} lanes={lanes}\n"
    init_target(name, show="plan", plan=plan)
    check(9)
    accesses = re.findall(r"(\w+ \d+) form=.*# (?!index|out)(\w+),", capsys.readouterr().out)
    assert len({form for _, form in accesses}) == forms
    first = {form: node for node, form in reversed(accesses)}
    init_target(name, plan=plan + "".join(f"{node} form={form}\n" for form, node in first.items()))
    for count in (9, 67, LONG):
        check(count)


@ti.kernel
def scale(x: Floats, y: Floats):
    for i in x:
        y[i] = 2 * x[i]


def shown(capsys, **options):
    ti.init(**options)
    x, y = floats(9), floats(9)
    scale(x, y)
    np.testing.assert_array_equal(y, 2 * x)
    return capsys.readouterr().out


def test_a_printed_plan_can_be_given_back(capsys):
    for seed in range(1, 6):
        plan = shown(capsys, show="plan", plan_seed=seed)
        again = shown(capsys, show="plan", plan=plan)
        assert re.sub("#.*", "", again) == re.sub("#.*", "", plan)


def test_a_plan_is_part_of_the_caches_key(capsys):
    shown(capsys)
    compiles = ti.cache.stats()["compiles"]
    shown(capsys, plan="kernel other")
    assert ti.cache.stats()["compiles"] == compiles + 1


def test_a_malformed_plan_or_stage_is_refused_at_once():
    with pytest.raises(ValueError, match="line 2 of the plan needs a choice's name"):
        ti.init(plan="kernel k\nfor 0 width=4")
    with pytest.raises(ValueError, match="there is no stage 'plans'"):
        ti.init(show="ir,plans")


def test_a_plan_that_would_change_the_result_is_refused():
    @ti.kernel
    def chain(h: FloatGrid):
        for i in range(1, 9):
            h[0, i] = h[0, i - 1] + 1

    ti.init(plan="kernel chain\nfor 2 lanes=8", check_out_of_bound=False)
    with pytest.raises(Exception, match="line 2 of the plan"):
        chain(floats((1, 9)))


def test_stages_are_shown_whether_or_not_the_cache_has_the_kernel(capsys):
    for _ in range(2):
        text = shown(capsys, show="lowered,hoist_checks,plan,llvm,asm,times")
        headings = re.findall(r"^# scale: (.*)", text, re.M)
        assert headings == ["lowered", "after hoist_checks", "plan", "llvm", "asm", "times"]
        assert re.search(r"\d ms  hoist_checks\n(.*\n)*.*\d ms  generate code", text)
    assert shown(capsys) == ""


def test_print_ir_shows_each_pass(capsys):
    text = shown(capsys, print_ir=True)
    assert "# scale: lowered" in text
    assert "# scale: after inline" in text
    ti.init()
    ti.cfg.print_ir = True
    scale(floats(3), floats(3))
    assert capsys.readouterr().out == text
    ti.cfg.print_ir = False
    scale(floats(6)[::2], floats(3))
    assert capsys.readouterr().out == ""


def test_the_manuals_example_prints_a_plan(load_module, capsys):
    load_module(listings("docs/plans.md")[0][1])
    assert "lanes=4" in capsys.readouterr().out


def test_a_register_with_no_lane_in_it_is_not_loaded():
    """With 16 lanes that are 9 floats apart, some registers of 8 floats hold none of them."""

    @ti.kernel
    def copy(source: ti.types.NDArray[ti.math.mat3, 1], result: ti.types.NDArray[ti.math.mat3, 1]):
        for i in source:
            result[i][1, 0] = source[i][1, 0]
            result[i][1, 2] = source[i][1, 2]

    forms = "load 1 form=strided\nstore 2 form=strided\nload 3 form=strided\nstore 4 form=strided"
    plan = f"kernel copy\nfor 0 lanes=16\n{forms}"
    if not init_target("avx2", plan=plan, check_out_of_bound=False):
        pytest.skip("this CPU lacks avx2")
    source, result = fenced(floats((15, 3, 3))), fenced(np.zeros((15, 3, 3), np.float32))
    copy(source, result)
    np.testing.assert_array_equal(result[:, 1, ::2], source[:, 1, ::2])
