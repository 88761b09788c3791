"""Edits a program of three modules at random, and compares cached results with uncached ones.

After each edit the program runs three ways: in a new process with the cache off, in a new process
with it on, and in a process that lasts and reloads only the edited module. Edits keep each file's
modification time, and often its size.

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

def run():
    return [staged(3), typed(3.5), configured(2), inherited(library.Derived(), $template)]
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


def run_fresh(connection, options):
    ti.init(arch=ti.cpu, **options)
    before = ti.cache.stats()
    results = importlib.import_module("program").run()
    connection.send((results, {name: n - before[name] for name, n in ti.cache.stats().items()}))


def run_lasting(connection, options):
    ti.init(arch=ti.cpu, **options)
    program = importlib.import_module("program")
    while True:
        for name in connection.recv():
            importlib.reload(sys.modules[name])
        results = [program.run() for _ in range(12)]  # enough for a shortcut
        connection.send(results[0] if results[0] == results[-1] else results)


def start(target, **options):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(theirs, options), daemon=True)
    process.start()
    theirs.close()
    return process, ours


def fresh(**options):
    process, connection = start(run_fresh, **options)
    with connection:
        outcome = connection.recv()
    process.join()
    return outcome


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
    _, lasting = start(run_lasting, **cached)
    lasting.send([])
    distinct = {tuple(lasting.recv())}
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
        (expected, _), (results, counters) = fresh(offline_cache=False), fresh(**cached)
        lasting.send(changed)
        reloaded = lasting.recv()
        if not expected == results == reloaded:
            raise AssertionError(
                f"edit {number}, of {slot}: {expected=}, {results=}, {reloaded=}, with {chosen}"
            )
        totals.update(counters, edits=1)
        distinct.add(tuple(expected))
    return totals | collections.Counter(distinct_results=len(distinct))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--edits", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(explore(Path(scratch), arguments.edits, arguments.seed)))
