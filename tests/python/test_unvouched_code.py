"""Python code whose result the cache cannot vouch for is repeated and compared, or refused."""

import dataclasses
import functools
import gc
import itertools
import json
import logging
import os
import random
import sys
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import emberjit as ti
from support import Ints, counting, quotes, raises_mentioning, zeros

pytestmark = pytest.mark.usefixtures("native")

LAUNCHES = 12  # enough for a shortcut

# A kernel for each way of running the same expression at compile time.
PROGRAM = """
import collections, dataclasses, datetime, fractions, functools, itertools, json, math, operator
import os, random, secrets, sys, time, uuid
from pathlib import Path
import numpy as np
import emberjit as ti

def constant():
    return {0}

def added(x):
    return x + {0}

@ti.func
def in_func():
    return constant()

@ti.kernel
def directly(x: ti.f64) -> ti.f64:
    return x + {0}

@ti.kernel
def in_a_helper(x: ti.f64) -> ti.f64:
    return x + in_func()

@ti.kernel
def beside_values(x: ti.f64) -> ti.f64:
    return added(x)

@ti.kernel
def statically(x: ti.f64) -> ti.f64:
    return x + ti.static(constant())
"""
ROUTES = "directly", "in_a_helper", "beside_values", "statically"


@pytest.fixture
def program(load_module):
    def load(expression, **names):
        module = load_module(PROGRAM.format(expression))
        vars(module).update(names)
        return module

    return load


def assert_follows(kernels, set_level):
    for level in (1, 2, 1):
        set_level(level)
        for kernel in kernels:
            assert kernel(10) == 10 + level, kernel
            with counting() as counts:
                assert [kernel(20) for _ in range(LAUNCHES)] == [20 + level] * LAUNCHES, kernel
            assert counts["compiles"] == 0


@pytest.mark.parametrize(
    "expression",
    [
        "json.loads(text.read_text())",
        "int((folder / 'level').read_bytes())",
        "int(Path(str(text)).read_text())",
        "np.load(str(folder) + '/level.npy')[0]",
        "np.fromfile(text, np.uint8)[0] - 48",
        "1 + os.path.exists(str(folder) + '/extra')",
        "len(os.listdir(folder)) - 1",
        "len(list(folder.glob('[el]*l'))) + len(list(folder.glob('extra')))",
    ],
)
def test_a_file_is_followed(program, tmp_path, expression):
    folder = tmp_path / "data"
    folder.mkdir()

    def set_level(level):
        (folder / "level").write_text(str(level))
        np.save(folder / "level.npy", [level])
        (folder / "extra").touch()
        if level == 1:
            (folder / "extra").unlink()

    module = program(expression, folder=folder, text=folder / "level")
    assert_follows([getattr(module, route) for route in ROUTES], set_level)


@dataclasses.dataclass(slots=True)
class Slotted:
    level_1: int = 0


@pytest.mark.parametrize(
    "expression",
    [
        "globals()['LEVEL_' + str(1)]",
        "globals().get('level_1'.upper())",
        "getattr(config, 'level_' + str(1))",
        "getattr(config, 'level_1', 0)",
        "table['inner']['config'].level_1",
        "collections.ChainMap(table)['inner']['config'].level_1",
        "int('{0.level_1}'.format(config))",
        "vars(config)['level_' + str(1)]",
        "operator.attrgetter('level_' + str(1))(config)",
        "dataclasses.astuple(slotted)[0]",
        "eval('config.level_' + str(1), {'config': config})",
        "sys.modules['levels_' + str(1)].level_1",
        "int(os.environ['LEVEL_' + str(1)])",
        "int(os.path.expandvars('$LEVEL_1'))",
        "polynomial(0)",
        "series(0)",
        "(polynomial * 1)[0]",
        "masked.sum()",
        "objects[0].level_1",
        "cached()",
    ],
)
def test_state_out_of_sight_is_followed(program, monkeypatch, expression):
    config = SimpleNamespace()
    module = program(
        expression,
        config=config,
        table={"inner": {"config": config}},
        slotted=Slotted(),
        polynomial=np.poly1d([1.0, 1.0]),
        series=np.polynomial.Polynomial([1.0, 1.0]),
        masked=np.ma.array([1, 1], mask=[False, True]),
        objects=np.array([config]),
        cached=functools.cache(lambda: config.level_1),
    )

    def set_level(level):
        module.LEVEL_1 = config.level_1 = module.slotted.level_1 = level
        module.polynomial[0] = module.series.coef[0] = level
        module.masked.mask[1] = level == 1
        module.cached.cache_clear()
        monkeypatch.setenv("LEVEL_1", str(level))
        monkeypatch.setitem(sys.modules, "levels_1", SimpleNamespace(level_1=level))

    assert_follows([getattr(module, route) for route in ROUTES], set_level)


def test_a_cache_that_is_cleared_later_is_followed(program):
    config = SimpleNamespace(level=1)
    module = program("cached()", cached=functools.cache(lambda: config.level))
    assert module.directly(0) == 1
    config.level = 2
    assert module.directly(0) == 1
    module.cached.cache_clear()
    assert module.directly(0) == 2


def test_a_result_that_the_program_remembers_is_followed(program):
    class Model:
        scale, table = None, {}

        def level(self):
            self.scale = self.scale or 1
            return self.scale * self.table.setdefault("level", 1)

    module = program("model.level()", model=Model())
    assert module.directly(0) == 1
    module.model.scale = 2
    assert module.directly(0) == 2
    module.model.table["level"] = 3
    assert module.directly(0) == 6


def test_a_schedule_of_pytorchs_is_followed(program):
    torch = pytest.importorskip("torch")
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=4.0)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, step_size=1, gamma=0.5)
    module = program("schedule.get_last_lr()[0]", schedule=schedule)
    for rate in (4, 2, 1):
        assert [getattr(module, route)(0) for route in ROUTES] == [rate] * len(ROUTES)
        optimiser.step()
        schedule.step()


def test_what_a_repeated_call_loads_is_followed(tmp_path):
    path, settings = tmp_path / "settings", {"level": 1}

    def load():
        settings.update(json.loads(path.read_text()))

    def level():
        return settings["level"]

    @ti.kernel
    def read(x: ti.i32) -> ti.i32:
        load()
        return x + level()

    assert_follows([read], lambda level: path.write_text(json.dumps({"level": level})))


def test_an_array_that_a_file_chooses_is_followed(tmp_path):
    path, fields = tmp_path / "choice", [ti.field(ti.i32, ()) for _ in range(3)]
    fields[1][None], fields[2][None] = 1, 2

    def chosen():
        return fields[int(path.read_text())]

    @ti.kernel
    def read(x: ti.i32) -> ti.i32:
        return x + chosen()[None]

    assert_follows([read], lambda level: path.write_text(str(level)))


def test_a_gradient_follows_a_file(tmp_path):
    path, x, y = tmp_path / "scale", *(ti.field(ti.f32, (), needs_grad=True) for _ in range(2))

    def scaled(value):
        return value * float(path.read_text())

    @ti.kernel
    def compute():
        y[None] += scaled(x[None])

    for scale in (2, 3, 3):
        path.write_text(str(scale))
        with ti.ad.Tape(y):
            compute()
        assert x.grad[None] == scale


def test_a_file_that_has_gone_is_an_error(program, tmp_path):
    path = tmp_path / "level"
    module = program("int(path.read_text())", path=path)
    for route in ROUTES:
        path.write_text("1")
        assert getattr(module, route)(0) == 1
        path.unlink()
        with raises_mentioning(ti.CompilationError, "FileNotFoundError"):
            getattr(module, route)(0)


def test_a_call_is_repeated_once_for_each_launch_and_keeps_nothing_alive():
    calls = []

    class Owner:
        def process(self):
            calls.append(1)
            return os.getpid()

        @ti.kernel
        def fill(self, x: Ints):
            for k in ti.static(range(3)):
                x[k] = self.process()

    owner, x = Owner(), zeros(3)
    owner.fill(x)
    before = len(calls)
    for _ in range(LAUNCHES):
        owner.fill(x)
    assert (len(calls) - before, x.tolist()) == (LAUNCHES, [os.getpid()] * 3)
    watcher = weakref.ref(owner)
    del owner
    gc.collect()
    assert watcher() is None


@pytest.mark.parametrize("route", ["directly", "beside_values"])
def test_slow_repeats_give_one_warning(program, monkeypatch, route):
    monkeypatch.setattr("emberjit._repeat.SLOW_SECONDS", 0)
    monkeypatch.setattr("emberjit._repeat.SECONDS_BEFORE_WARNING", 0)
    kernel = getattr(program("os.getpid() * 0"), route)
    with pytest.warns(RuntimeWarning, match="runs `.*getpid.*` again") as caught:
        assert {kernel(1) for _ in range(LAUNCHES)} == {1}
    assert len(caught) == 1


@pytest.mark.parametrize(
    "expression",
    [
        "math.sqrt(4)",
        "np.linalg.norm(np.array([0, 2])) * np.cos(0)",
        "np.polynomial.legendre.leggauss(1)[1][0]",
        "float(fractions.Fraction(4, 2))",
        "len(collections.Counter('ab'))",
        "functools.reduce(operator.add, itertools.repeat(1, 2))",
        "getattr(config, 'level', 0) * hasattr(config, 'level')",
        "log.debug('compiling') or 2",
        "np.poly1d([1, 1])(1)",
        "settings['solver']['level']",
        "Slotted(2).level_1",
    ],
)
def test_pure_code_is_not_repeated(program, expression):
    calls = []

    def counted(value):
        calls.append(1)
        return value

    config, log = SimpleNamespace(level=2), logging.getLogger("kernels")
    module = program(f"counted({expression})", counted=counted, config=config, log=log)
    module.settings, module.Slotted = {"folder": Path(), "solver": {"level": 2}}, Slotted
    for route in ROUTES:
        assert getattr(module, route)(1) == 3
        calls.clear()
        assert (getattr(module, route)(2), calls) == (4, [])


def test_an_installed_package_of_helpers_is_followed_and_not_repeated(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    (folder / "shading.py").write_text(
        "import emberjit as ti\nLIMIT, calls = 1, []\n"
        "def limited(x):\n    calls.append(1)\n    return ti.min(x, LIMIT)\n"
    )
    monkeypatch.syspath_prepend(folder)
    shading = __import__("shading")
    del sys.modules["shading"]

    @ti.kernel
    def limit(x: ti.i32) -> ti.i32:
        return shading.limited(x)

    assert (limit(5), limit(5), len(shading.calls)) == (1, 1, 1)
    shading.LIMIT = 2
    assert limit(5) == 2


# ---- Results that are new each time ----


class Noise:
    def __init__(self):
        self.generator = np.random.default_rng(0)

    @property
    def shared(self):
        return random.randrange(2)

    @property
    def own(self):
        return self.generator.integers(2)


def importing():
    import numpy

    return numpy.random.randint(2)


UNSTEADY = [
    "random.random()",
    "(random.random() < 1e-9)",
    "random.SystemRandom().randrange(2)",
    "np.random.rand()",
    "np.random.randint(2)",
    "generator.binomial(1, 1e-9)",
    "np.random.default_rng().integers(2)",
    "secrets.randbits(1)",
    "uuid.uuid4().int % 1000",
    "time.time_ns() % 10**9",
    "time.perf_counter()",
    "datetime.datetime.now().microsecond",
    "next(counter)",
    "noise.shared",
    "noise.own",
    "importing()",
]


@pytest.mark.parametrize("expression", UNSTEADY)
def test_a_result_that_is_new_each_time_is_refused(program, expression):
    module = program(expression, noise=Noise(), importing=importing, counter=itertools.count())
    module.generator = np.random.default_rng(0)
    for route, line in zip(ROUTES, (expression, "constant()", "added(x)"), strict=False):
        with raises_mentioning(ti.KernelSyntaxError, "new result each time", "ti.random()", line):
            getattr(module, route)(0)


def test_the_refusal_quotes_the_call():
    @ti.kernel
    def scatter(x: Ints):
        for i in x:
            x[i] = random.randrange(100)

    with raises_mentioning(ti.KernelSyntaxError, "randrange`") as caught:
        scatter(zeros(3))
    assert quotes(caught.value)[0].underlined == "random.randrange(100)"


def test_random_numbers_of_pytorchs_are_refused(program):
    torch = pytest.importorskip("torch")
    module = program("(torch.rand(1) < 1e-9).item()", torch=torch)
    for route in ROUTES[:3]:
        with raises_mentioning(ti.KernelSyntaxError, "new result each time"):
            getattr(module, route)(0)


@pytest.mark.parametrize(
    "expression", ["np.random.default_rng(3).integers(99)", "random.Random(3).randrange(99)"]
)
def test_a_generator_with_a_seed_of_its_own_is_a_constant(program, expression):
    module = program(expression)
    assert [getattr(module, route)(0) for route in ROUTES] == [module.constant()] * len(ROUTES)


def test_a_helper_can_time_itself(program):
    def timed():
        start = time.perf_counter()
        return 2 + (time.perf_counter() < start)

    module = program("timed()", timed=timed)
    assert [getattr(module, route)(0) for route in ROUTES] == [2] * len(ROUTES)


def test_a_static_random_number_is_drawn_for_each_call(program):
    kernel = program("random.random()").statically
    assert len({kernel(0) for _ in range(3)}) == 3


def test_a_property_that_a_helper_reads_is_not_frozen(program):
    class Clock:
        ticks = itertools.count()

        @property
        def now(self):
            return next(self.ticks)

    kernel = program("clock.now", clock=Clock()).in_a_helper
    assert kernel(0) < kernel(0) < kernel(0)


@pytest.mark.parametrize("expression", ["eval('x')", "locals()['x']", "vars()['x']"])
def test_a_look_at_the_kernels_own_names_is_refused(program, expression):
    with raises_mentioning(ti.KernelSyntaxError, "cannot see the names in a kernel"):
        program(expression).directly(0)
