"""Inputs, comparisons and process plumbing that the tests share."""

import contextlib
import ctypes
import dataclasses
import json
import mmap
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import emberjit as ti

TARGETS = {
    "width1": {"vectorize": False},
    "sse4.2": {"cpu_target": "sse4.2"},
    "avx2": {"cpu_target": "avx2"},
    "avx512": {"cpu_target": "avx512"},
}

# Either side of 4, 8, 16 and 32 lanes, then several vectors and a tail.
LENGTHS = (0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 67)

# Enough iterations for the thread pool, and a multiple of no vector width.
LONG = 200_003

INTEGER_TYPES = {
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
}
FLOAT_TYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
NUMBER_TYPES = INTEGER_TYPES | FLOAT_TYPES

AnyArray = ti.types.ndarray()
Ints = ti.types.NDArray[ti.i32, 1]
Floats = ti.types.NDArray[ti.f32, 1]
IntGrid = ti.types.NDArray[ti.i32, 2]
FloatGrid = ti.types.NDArray[ti.f32, 2]


def init_target(name, **options):
    """Starts emberjit on one of TARGETS, and tells whether this CPU has it."""
    if name == "cuda":
        ti.init(arch=ti.cuda, enable_fallback=False, verify_passes=True, **options)
        return True
    try:
        ti.init(arch=ti.cpu, verify_passes=True, **TARGETS[name], **options)
    except RuntimeError:
        if name not in ("avx2", "avx512"):
            raise
        return False
    return True


def ints(shape, low=-50, high=50, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape, dtype=np.int32)


def floats(shape, low=-4.0, high=4.0, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def zeros(shape):
    return np.zeros(shape, np.int32)


def wrap(value, numpy_type):
    """The Python integer that `value` becomes when it is stored in `numpy_type`."""
    info = np.iinfo(numpy_type)
    return (value - info.min) % 2**info.bits + info.min


def edge_values(numpy_type):
    """The extremes of an integer type, the values around zero, and a few others."""
    info = np.iinfo(numpy_type)
    values = (info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 100, info.max // 2 + 1, info.max)
    return np.array(sorted({wrap(value, numpy_type) for value in values}), numpy_type)


def all_pairs(left, right):
    return np.repeat(left, len(right)), np.tile(right, len(left))


def fenced(values, side="end"):
    """A copy of `values` whose "start" or "end" touches a page that faults on any access."""
    page = mmap.PAGESIZE
    usable = (values.nbytes // page + 1) * page
    memory = np.frombuffer(mmap.mmap(-1, usable + 2 * page), np.uint8)
    for offset in (0, page + usable):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page if side == "start" else page + usable - values.nbytes
    copy = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


@ti.kernel
def _map_one(func: ti.template(), a: AnyArray, out: AnyArray):
    for i in range(out.shape[0]):
        out[i] = func(a[i])


@ti.kernel
def _map_two(func: ti.template(), a: AnyArray, b: AnyArray, out: AnyArray):
    for i in range(out.shape[0]):
        out[i] = func(a[i], b[i])


def mapped(func, *operands, dtype=None):
    """Applies a func to the elements of one or two arrays, in a parallel loop."""
    out = np.zeros(len(operands[0]), dtype or operands[0].dtype)
    (_map_one if len(operands) == 1 else _map_two)(func, *operands, out)
    return out


def assert_matches_python(function, reference=None):
    """Compares a function of one integer, compiled as a func, with itself interpreted."""
    func = ti.func(function)
    mixed = [ints(length, 0, 40, seed=length) for length in LENGTHS]
    alike = [np.full(17, value, np.int32) for value in (0, 39)]
    for values in (*mixed, *alike, np.arange(40, dtype=np.int32)):
        assert mapped(func, values).tolist() == list(map(reference or function, values.tolist()))


@contextlib.contextmanager
def counting():
    """Gives a dict that, after the block, holds how far each cache counter moved within it."""
    counts, before = {}, ti.cache.stats()
    yield counts
    for name in ("source_hits", "ir_hits", "compiles"):
        counts[name] = ti.cache.stats()[name] - before[name]


@contextlib.contextmanager
def raises_mentioning(kind, *facts):
    with pytest.raises(kind) as caught:
        yield caught
    for fact in facts:
        assert fact in str(caught.value)


@contextlib.contextmanager
def interrupted(seconds):
    """Raises KeyboardInterrupt from a signal's handler, as Ctrl-C does, and expects it."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@dataclasses.dataclass
class Quote:
    """One block of an error message."""

    path: str
    line: int
    function: str
    source: str
    underlined: str


def quotes(error):
    """The blocks of an error's message, each checked against the file that it names."""
    found = []
    pattern = r'File "(.+)", line (\d+), in (\w+).*\n(.*)\n( *)(\^+)'
    for path, line, function, source, indent, carets in re.findall(pattern, str(error)):
        in_file = Path(path).read_text(encoding="utf-8").split("\n")[int(line) - 1]
        assert source.strip() == in_file.strip()
        underlined = source[len(indent) : len(indent) + len(carets)]
        found.append(Quote(path, int(line), function, source.strip(), underlined))
    assert found, f"no file, line and caret in: {error}"
    return found


@dataclasses.dataclass
class Run:
    """What a fresh process gave, and what it had to do."""

    result: object
    source_hits: int
    ir_hits: int
    compiles: int
    opened_llvm: bool

    @property
    def counters(self):
        return self.source_hits, self.ir_hits, self.compiles


class Project:
    """A folder of modules with a cache of its own, whose `main.main()` runs in fresh processes."""

    PRELUDE = "import emberjit as ti\n"
    DRIVER = """
import json, sys
folder, options, arguments = json.loads(sys.argv[1])
sys.path.insert(0, folder)
import emberjit as ti
ti.init(arch=ti.cpu, **options)
import main
result = main.main(*arguments)
stats = ti.cache.stats()
with open("/proc/self/maps") as maps:
    opened_llvm = "libemberjit_llvm" in maps.read()
print(json.dumps([result, stats["source_hits"], stats["ir_hits"], stats["compiles"], opened_llvm]))
"""

    def __init__(self, root):
        self.folder = root / "source"
        self.folder.mkdir()
        self.cache = root / "cache"
        self.environment = os.environ | {
            "EMBERJIT_CACHE_DIR": str(self.cache),
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def write(self, **modules):
        for name, source in modules.items():
            (self.folder / f"{name}.py").write_text(self.PRELUDE + textwrap.dedent(source))

    def edit(self, module, old, new):
        """Replaces text and keeps the file's times, so that only its content tells."""
        path = self.folder / f"{module}.py"
        text, status = path.read_text(), path.stat()
        assert old in text
        path.write_text(text.replace(old, new))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def run(self, *arguments, **options):
        request = json.dumps([str(self.folder), options, arguments])
        child = subprocess.run(
            [sys.executable, "-c", self.DRIVER, request],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert child.returncode == 0, child.stderr
        return Run(*json.loads(child.stdout.splitlines()[-1]))
