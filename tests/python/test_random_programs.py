"""Random programs give the same bits in plain Python, at width 1, on each vector target and CUDA.

EMBERJIT_RANDOM_PROGRAMS=N runs seeds 0 to N - 1. To repeat seed 123 alone:

    EMBERJIT_RANDOM_PROGRAMS=124 pytest tests/python/test_random_programs.py -k "[123]"
"""

import os

import numpy as np
import pytest

import emberjit as ti
from program_generator import generate, make_arrays
from program_model import Array, as_number, interpret
from support import TARGETS, fenced, init_target

PROGRAMS = int(os.environ.get("EMBERJIT_RANDOM_PROGRAMS", "50"))

# Rows and columns, whose products and last axes fall on either side of 4, 8 and 16 lanes.
SHAPES = [(0, 3), (2, 0), (1, 1), (1, 3), (2, 2), (5, 1), (1, 7), (2, 4), (1, 9), (3, 5), (1, 16)]
SHAPES += [(17, 1), (2, 17)]


def scalars(seed, rows, columns):
    return rows * columns, rows, columns, (seed + rows + columns) % 7 - 2, 0.75 - rows


def run_in_python(program, seed, shape):
    arrays = make_arrays(seed, *shape)
    data = program.Data(**{name: Array(values) for name, values in arrays.items()})
    with np.errstate(all="ignore"):
        total = program.run(data, *map(as_number, scalars(seed, *shape)))
    return arrays | {"total": total.value}


def run_compiled(program, seed, shape):
    side = ("start", "end")[seed % 2]
    arrays = {name: fenced(values, side) for name, values in make_arrays(seed, *shape).items()}
    return arrays | {"total": program.run(program.Data(**arrays), *scalars(seed, *shape))}


def compare(seed, targets, load_module):
    source = generate(seed)
    print(f"# seed {seed}\n{source}")  # pytest shows it if the test fails.
    model = interpret(source)
    expected = {shape: run_in_python(model, seed, shape) for shape in SHAPES}
    program = load_module(f"import dataclasses\nimport emberjit as ti\n{source}")
    checks_indices = seed % 3 != 0
    for target in targets:
        options = {"fast_math": False, "check_out_of_bound": checks_indices}
        if not init_target(target, offline_cache=False, **options):
            continue
        for shape in SHAPES:
            for name, actual in run_compiled(program, seed, shape).items():
                if not np.array_equal(actual, expected[shape][name], equal_nan=True):
                    pytest.fail(
                        f"seed {seed} on {target} with {options}, shape {shape}: `{name}` is\n"
                        f"{actual}\nbut Python gives\n{expected[shape][name]}"
                    )
    ti.reset()


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_every_target_agrees_with_python(seed, load_module):
    compare(seed, TARGETS, load_module)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_cuda_agrees_with_python(seed, load_module, cuda):
    compare(seed, ["cuda"], load_module)


def test_a_seed_always_gives_the_same_program():
    assert generate(1) == generate(1) != generate(2)
