"""Edits a program of three modules at random, and compares cached results with uncached ones.

After each edit the program is imported anew and run from the cache, in a process that is often
replaced; and it is run in a process that lasts and reloads only the edited module. Both must give
what it gives with the cache off. Edits keep each file's modification time, and often its size.

    python tests/python/random_edits.py --edits 10000 --seed 1
"""

import argparse
import collections
import importlib
import json
import multiprocessing
import os
import random
import string
import sys
import tempfile
import warnings
from pathlib import Path

import emberjit as ti

MODULES = {
    "settings": """$gap
import enum
import numpy as np
import emberjit as ti

GAIN = $gain
SIZES = $sizes
TABLE = {"a": $entry, "b": 2}
WEIGHTS = np.array([1, $weight])
AXIS = ti.Vector([$axis, 2])
UNUSED = $unused
number = ti.$number

class Mode(enum.IntEnum):
    SLOW = 1
    FAST = $fast

MODE = Mode.$mode

def offset(scale=$plain_default):
    return $plain_body
""",
    "library": """$shift
import emberjit as ti
import settings

$shadow

@ti.func
def scaled(x, by=$default):  # $comment
    return x $operator settings.GAIN + by

@ti.func
def narrowed(x: ti.$parameter):
    y: settings.number = x * 100
    return y

def make(step):
    @ti.func
    def stepped(x):
        return x * 2 + step
    return stepped

@ti.func
def sized(x):
    return abs(x - 9)

STAGES = [$stages]

@ti.dataclass
class Box:
    side: ti.$side

    @ti.func
    def volume(self):
        return self.side * $volume

class Base:
    bonus = $bonus

    @property
    def extra(self):
        return $extra

    @ti.func
    def level(self):
        return 10

class Derived(Base):
    $override
""",
    "program": """$indent
import emberjit as ti
import library, settings

@ti.kernel
def staged(x: ti.i32) -> ti.f32:
    a = library.scaled(x)  # $remark
    b = x
    for stage in ti.static(library.STAGES):
        b = ti.cast(stage(b), ti.i32)
    return a * 1000 + b + $literal

@ti.kernel
def typed(x: ti.f32) -> ti.f32:
    return library.narrowed(x) * 100 + library.Box(x).volume()

@ti.kernel
def configured(x: ti.i32) -> ti.i32:
    total = settings.offset() * 1000 + (settings.AXIS * x).sum() * 10
    for size in ti.static(settings.SIZES):
        total += size * settings.WEIGHTS[1]
    if ti.static(settings.MODE == settings.Mode.FAST):
        total += settings.MODE * 10000
    return total

@ti.kernel
def inherited(owner: ti.template(), x: ti.template()) -> ti.i32:
    return owner.level() * x + owner.bonus * 100 + owner.extra * 1000

CALLS = {
    "staged": lambda: staged(3),
    "typed": lambda: typed(3.5),
    "configured": lambda: configured(2),
    "inherited": lambda: inherited(library.Derived(), $template),
}
""",
}

# The first choice is where each starts.
CHOICES = {
    **dict.fromkeys(("gap", "shift", "indent"), ("", "\n\n", "# A heading.\n")),
    **dict.fromkeys(("comment", "remark"), ("one", "two", "a longer\n    # comment")),
    **dict.fromkeys(("entry", "weight", "axis", "unused", "plain_default", "default"), "135"),
    **dict.fromkeys(("volume", "bonus", "literal", "template"), "124"),
    "gain": ("2", "3", "2.5", "True"),
    "sizes": ("[1, 2]", "[2, 3]", "(1, 2)", "[1, 2, 4]", "[]"),
    "number": ("i32", "u8", "i8"),
    "fast": "234",
    "mode": ("SLOW", "FAST"),
    "plain_body": ("scale", "scale * TABLE['a']", "scale + len(SIZES)", "int(GAIN * 2)"),
    # A reloaded module keeps its old globals, so it must drop this one itself.
    "shadow": (
        "globals().pop('abs', None)",
        "abs = ti.abs",
        "abs = lambda x: -2 * x",
        "abs = lambda x: -3 * x",
    ),
    "operator": "*+-",
    "parameter": ("i32", "u16"),
    "stages": ("make(1)", "make(2)", "make(1), make(2)", "sized", "sized, make(1)", "scaled"),
    "side": ("i32", "f32"),
    "extra": ("1", "self.bonus", "settings.TABLE['a']"),
    "override": ("pass", "bonus = 7", "extra = 8", "@ti.func\n    def level(self): return 20"),
}

# An uncached result is used again while these stay the same. To leave one out fails the comparison.
DEPENDS_ON = {
    "staged": "gain default operator stages shadow literal",
    "typed": "number parameter side volume",
    "configured": "gain sizes entry weight axis fast mode plain_default plain_body",
    "inherited": "entry bonus extra override template",
}
EDITS_PER_PROCESS = 20


def write(folder, chosen):
    """Gives the modules whose text has changed."""
    changed = []
    for name, template in MODULES.items():
        path, text = folder / f"{name}.py", string.Template(template).substitute(chosen)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
            os.utime(path, (0, 0))
            changed.append(name)
    return changed


def run_afresh(connection, options):
    """For each list of kernels, imports the program anew, in a new session."""
    while (kernels := connection.recv()) is not None:
        for name in MODULES:
            sys.modules.pop(name, None)
        ti.init(arch=ti.cpu, **options)
        calls, before = importlib.import_module("program").CALLS, ti.cache.stats()
        results = {name: calls[name]() for name in kernels}
        connection.send((results, {name: n - before[name] for name, n in ti.cache.stats().items()}))


def run_lasting(connection, options):
    """For each list of modules, reloads those."""
    ti.init(arch=ti.cpu, **options)
    program = importlib.import_module("program")
    while (modules := connection.recv()) is not None:
        for name in modules:
            importlib.reload(sys.modules[name])
        # Enough calls for a shortcut. They must all agree.
        connection.send({n: {call() for _ in range(12)} for n, call in program.CALLS.items()})


class Worker:
    def __init__(self, target, **options):
        context = multiprocessing.get_context("fork")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=target, args=(theirs, options), daemon=True)
        self._process.start()
        theirs.close()

    def ask(self, request):
        self._connection.send(request)
        return self._connection.recv()

    def stop(self):
        self._connection.send(None)
        self._process.join()


@ti.kernel
def open_the_compiler():
    pass


def explore(folder, edits, seed):
    """Gives the totals of the cached processes' counters. Raises at the first difference."""
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    warnings.filterwarnings("ignore", "storing|kernel .* is compiled again")
    ti.init(arch=ti.cpu, offline_cache=False)
    open_the_compiler()  # once, and not in each child

    cached = {"offline_cache_file_path": str(folder / "cache")}
    chosen = {slot: choices[0] for slot, choices in CHOICES.items()}
    write(folder, chosen)
    uncached, known = Worker(run_afresh, offline_cache=False), {}
    fresh, lasting = Worker(run_afresh, **cached), Worker(run_lasting, **cached)
    lasting.ask([])
    generator, undone, totals = random.Random(seed), [], collections.Counter()
    for number in range(edits):
        if undone and generator.random() < 0.4:
            slot, choice = undone.pop()
        else:
            slot = generator.choice(list(CHOICES))
            choice = generator.choice([c for c in CHOICES[slot] if c != chosen[slot]])
            undone.append((slot, chosen[slot]))
        chosen[slot] = choice
        changed = write(folder, chosen)
        keys = {n: (n, *map(chosen.get, slots.split())) for n, slots in DEPENDS_ON.items()}
        if unknown := [name for name, key in keys.items() if key not in known]:
            known |= {keys[name]: result for name, result in uncached.ask(unknown)[0].items()}
        if number % EDITS_PER_PROCESS == 0:
            fresh.stop()
            fresh = Worker(run_afresh, **cached)
        expected = {name: known[key] for name, key in keys.items()}
        (results, counters), reloaded = fresh.ask(list(keys)), lasting.ask(changed)
        if results != expected or reloaded != {name: {r} for name, r in expected.items()}:
            raise AssertionError(
                f"edit {number}, of {slot}: {expected=}, {results=}, {reloaded=}, with {chosen}"
            )
        totals.update(counters, edits=1)
    return totals | collections.Counter(uncached_compiles=len(known))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--edits", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(explore(Path(scratch), arguments.edits, arguments.seed)))
