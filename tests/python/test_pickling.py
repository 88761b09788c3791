"""Kernels, funcs, types and ndarrays, sent to other processes."""

import copy
import dataclasses
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

import emberjit as ti
from support import Ints, counting, ints, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

PROTOCOLS = range(2, pickle.HIGHEST_PROTOCOL + 1)


@dataclasses.dataclass(frozen=True)
class Pair:
    source: Ints
    target: Ints


@ti.kernel
def double(pair: Pair):
    for i in pair.source:
        pair.target[i] = pair.source[i] * 2


class Counter:
    def __init__(self, step):
        self.step = step

    @ti.kernel
    def advance(self, x: ti.i32) -> ti.i32:
        return x + self.step


def again(thing, protocol=None):
    return pickle.loads(pickle.dumps(thing, protocol))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_what_can_be_imported_comes_back_as_itself(protocol):
    things = [double, Counter.advance, ti.math.clamp, ti.sqrt, ti.u1, ti.f64, ti.math.vec3]
    things += [ti.types.matrix(2, 3, int), ti.types.vector(2), ti.math.uvec2]
    for thing in things:
        assert again(thing, protocol) is thing
    assert copy.deepcopy(double) is double


def test_a_method_takes_its_instance_along():
    assert again(Counter(3).advance)(1) == 4


@pytest.mark.parametrize("element", [ti.u1, ti.f16, ti.types.matrix(2, 3, ti.i64)], ids=str)
@pytest.mark.parametrize("shape", [(), (3, 2)])
def test_an_ndarray_keeps_its_type_shape_and_values(element, shape):
    array = ti.ndarray(element, shape)
    array.from_numpy(ints(shape + element.get_shape(), 0, 3))
    copied = again(array)
    assert (type(copied), copied.element_type, copied.shape) == (type(array), element, shape)
    np.testing.assert_array_equal(copied.to_numpy(), array.to_numpy())
    assert not np.shares_memory(copied, array)


def test_an_ndarray_keeps_its_gradient():
    array = ti.ndarray(ti.f32, 2, needs_grad=True)
    array.grad[1] = 5
    assert again(array).grad.to_numpy().tolist() == [0, 5]


def test_a_dataclass_of_ndarrays_runs_and_keeps_what_it_shares():
    shared = ti.ndarray(ti.i32, 2)
    shared.fill(4)
    pair = again(Pair(shared, shared))
    double(pair)
    assert (pair.source is pair.target, pair.source[1], shared[1]) == (True, 8, 4)


def test_what_cannot_be_sent_says_why():
    field, freed = ti.field(ti.i32, 1), ti.ndarray(ti.i32, 1)

    @ti.kernel
    def local():
        field[0] = 1

    with raises_mentioning((AttributeError, pickle.PicklingError), "local"):
        pickle.dumps(local)
    with raises_mentioning(TypeError, "field"):
        cloudpickle.dumps(local)
    ti.reset()
    with raises_mentioning(RuntimeError, "freed"):
        pickle.dumps(freed)


def test_a_kernel_that_is_sent_by_value_is_found_by_its_source():
    offset = 5

    @ti.kernel
    def shifted(x: ti.i32) -> ti.i32:
        return x + offset

    assert shifted(1) == 6
    copied = pickle.loads(cloudpickle.dumps(shifted))
    offset = 6
    with counting() as counts:
        assert pickle.loads(cloudpickle.dumps(copied))(1) == 6
    assert counts == {"source_hits": 1, "ir_hits": 0, "compiles": 0}
    assert (copied.__name__, pickle.loads(cloudpickle.dumps(shifted))(1)) == ("shifted", 7)


DEFINITIONS = """
import dataclasses, enum
import emberjit as ti
from emberjit import sqrt

small = ti.u8
Mode = enum.IntEnum("Mode", {"FAST": 1000})

@ti.real_func
def is_even(n: ti.i32) -> ti.i32:
    return 1 if n == 0 else is_odd(n - 1)

@ti.real_func
def is_odd(n: ti.i32) -> ti.i32:
    return 0 if n == 0 else is_even(n - 1)

@ti.dataclass
class Square:
    side: ti.i32

    @ti.func
    def area(self):
        return self.side**2

@dataclasses.dataclass
class State:
    values: ti.types.ndarray()

    @ti.func
    def first(self, scale=10):
        return self.values[0] * scale

@ti.kernel
def compute(state: State, square: Square) -> ti.i32:
    wrapped: small = square.side + 256
    return Mode.FAST + state.first() + is_even(wrapped) + int(sqrt(square.area())) // square.side

state = State(ti.ndarray(ti.i32, 1))
state.values[0] = 3
"""
SEND = "import cloudpickle; open('sent', 'wb').write(cloudpickle.dumps((compute, state, Square)))"
RECEIVE = """
import pickle, emberjit as ti
compute, state, Square = pickle.load(open("sent", "rb"))
print(compute(state, Square(4)), ti.cache.stats()["source_hits"])
try:
    compute(state, Square(0))
except ZeroDivisionError as error:
    print(error)
"""
IN_A_NOTEBOOK = f"""
from IPython.core.interactiveshell import InteractiveShell
for cell in {[DEFINITIONS, SEND]!r}:
    InteractiveShell.instance().run_cell(cell).raise_error()
"""


@pytest.mark.parametrize("text", [DEFINITIONS + SEND, IN_A_NOTEBOOK], ids=["script", "notebook"])
def test_cloudpickle_sends_a_main_program_to_a_process_that_lacks_its_source(project, text):
    def python(*arguments):
        environment = project.environment | {"IPYTHONDIR": str(project.folder)}
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=project.folder, env=environment, text=True
        )

    script = project.folder / "script.py"
    script.write_text(text)
    python(script)
    script.unlink()
    first, second = python("-c", RECEIVE), python("-c", RECEIVE)
    assert (first.split()[:2], second.split()[:2]) == (["1032", "0"], ["1032", "1"])
    assert "return Mode.FAST + state.first()" in second
