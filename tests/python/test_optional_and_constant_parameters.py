"""Parameters that may be None, constant members, and dataclasses that an argument chooses."""

import dataclasses
import enum
from typing import Final, Optional

import numpy as np
import pytest

import emberjit as ti
from support import raises_mentioning

ONES = np.ones(2, np.int32)


@pytest.mark.parametrize(
    "annotation",
    [
        ti.Tensor | None,
        ti.types.NDArray | None,
        None | ti.types.ndarray(ti.i32, 1),
        Optional[ti.types.NDArray[ti.i32, 1]],  # noqa: UP045
    ],
)
def test_none_gets_code_of_its_own(native, annotation):
    @ti.func
    def first(x: annotation):
        return -1 if ti.static(x is None) else x[0]

    @ti.kernel
    def read(x: annotation) -> int:
        return first(x) + ti.static(x is not None)

    assert [read(x) for x in (None, ONES, None, ti.ndarray(int, 2, fill=5))] == [-1, 2, -1, 6]


def test_a_member_that_is_only_tested_for_none_is_not_stale(native):
    @dataclasses.dataclass
    class State:
        x: ti.types.NDArray | None
        y: ti.Template | None

    @ti.kernel
    def count(state: State) -> int:
        return ti.static(state.x is not None) + 2 * ti.static(None is not state.y)

    given = (ONES, None), (None, None), (ONES, 0), (None, ti.field(int, 1))
    assert [count(State(*pair)) for pair in given] == [1, 0, 3, 2]


def test_none_is_refused_where_it_was_not_allowed(native):
    @ti.kernel
    def read(x: ti.types.NDArray, y: ti.types.NDArray | None):
        pass

    with raises_mentioning(ti.ArgumentError, "`x`", "None"):
        read(None, None)
    with raises_mentioning(ti.ArgumentError, "`y`", "or None"):
        read(ONES, ti.field(int, 1))


def test_is_only_compares_with_none_at_compile_time(native):
    @ti.kernel
    def outside_static(x: ti.Template) -> int:
        return x is None

    @ti.kernel
    def with_another(x: ti.Template) -> int:
        return ti.static(x is ONES)

    for kernel in outside_static, with_another:
        with raises_mentioning(ti.KernelSyntaxError, "None", "ti.static"):
            kernel(1)


class Mode(enum.Enum):
    ADD = 1
    SUBTRACT = 2


@dataclasses.dataclass(frozen=True)
class Settings:
    times: Final[int]
    mode: Final[Mode]
    step: int


@ti.kernel
def walk(settings: Settings) -> int:
    place = 0
    for _ in ti.static(range(settings.times)):
        place += settings.step if ti.static(settings.mode == Mode.ADD) else -settings.step
    return place


def test_a_final_member_is_a_constant(native):
    given = (2, Mode.ADD, 5), (3, Mode.ADD, 5), (3, Mode.SUBTRACT, 2), (2, Mode.ADD, 1)
    assert [walk(Settings(*members)) for members in given] == [10, 15, -6, 2]
    with raises_mentioning(ti.ArgumentError, "times", "constant int", "2.5"):
        walk(Settings(2.5, Mode.ADD, 1))


def test_a_runtime_typed_parameter_has_the_members_of_its_argument(native):
    @ti.func
    def doubled(state: ti.RuntimeTyped):
        return 2 * state.x[0] * state.scale

    @ti.kernel
    def read(state: ti.RuntimeTyped) -> ti.f32:
        return doubled(state) / 8 if ti.static(state.scale.dtype == ti.f32) else doubled(state)

    def state_of(kind):  # the two classes have one name
        return dataclasses.make_dataclass("State", [("x", ti.Tensor), ("scale", kind)])(ONES, 3)

    assert [read(state_of(kind)) for kind in (ti.i32, ti.f32, ti.i32)] == [6, 0.75, 6]
    with raises_mentioning(ti.ArgumentError, "`state`", "a dataclass"):
        read(ONES)
