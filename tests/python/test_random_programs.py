"""Random programs give the same results in plain Python, on each target and under random plans.

This is a sample of the seeds. `make test-programs` checks many more, and random_programs.py says
how to repeat one alone. The tests at the end are of the generator and the model themselves.
"""

import ast
import functools
import math
import random
import re
from pathlib import Path

import pytest

from programs import comparison
from programs.datatypes import DTYPES
from programs.generator.arrays import Kind
from programs.generator.kernels import AXES, MOST_ORDERED_ITERATIONS, generate
from programs.generator.scope import Dependences
from programs.inputs import make_memories
from programs.model.interpreter import interpret

OPS_HEADER = Path(__file__).parents[2] / "include" / "emberjit" / "ops.h"

# Each of these ops comes from a construct of the language, and not from an operator or a function.
STRUCTURE_PATTERNS = {
    "CONST": r"ti\.i32\(\d",
    "ARGUMENT": r"def run\(.*\bu: ti\.i32",
    "ARRAY": r"def run\(.*ti\.types\.ndarray",
    "EXTENT": r"\.shape\[",
    "SEED": r"ti\.random\(",
    "CAST": r"ti\.cast\(",
    "BIT_CAST": r"ti\.bit_cast\(",
    "VAR": r"\bx\d+ = ",
    "LOAD": r"= a\d+\[",
    "STORE": r"\ba\d+\[i\] = ",
    "ATOMIC": r"= ti\.atomic_\w+\(a",
    "RANDOM": r"ti\.random\(",
    "PRINT": r"\bprint\(",
    "CHECK": r"// \(\w+ \| ",  # A divisor that is not a constant is checked.
    "CHECK_INDEX": r"\ba\d+\[a\d+\[",
    "IF": r"\bif .*:\n",
    "BLOCK": r"\n {8,}return\b",  # An early return leaves a block.
    "LOOP": r"\bwhile ",
    "FOR": r"\bfor ",
    "INDEX": r"\[i\]",
    "BREAK": r"\bbreak\n",
    "CONTINUE": r"\bcontinue\n",
    "PARAM": r"def f\d+\(.*\bp\d+",
    "CALL": r"  f\d+\(",
    "RESULT": r"= f\d+\(",
    "RETURN": r"\breturn h",
}

# The ops that no program has, by group or by name, and why.
NEVER_GENERATED = {
    "THREAD": "These run on CUDA alone, and their results depend on how threads are grouped.",
    "TURNS": "A pass makes it, round accesses that may depend on each other.",
    "HINT": "Only the decompositions make it, and differentiation removes it.",
    "SHARED": "It is the storage of a CUDA block, which a CPU does not have.",
}


def check(seed, on_cuda):
    # pytest shows what a test printed if it fails.
    print(comparison.describe(generate(seed, is_certain=on_cuda)))
    comparison.check(seed, on_cuda)


@pytest.mark.parametrize("seed", range(140))
def test_every_target_agrees_with_python(seed):
    check(seed, on_cuda=False)


@pytest.mark.parametrize("seed", range(100))
def test_cuda_agrees_with_python(seed, cuda):
    check(seed, on_cuda=True)


@functools.cache
def many_programs():
    return [generate(seed) for seed in range(1000)]


def table_of_ops():
    """The group, identifier, name, symbol, least number of operands and flags of each op."""
    for group, rows in re.findall(
        r"#define EJ_(\w+)_OPS\(X\)(.*?)\n\n", OPS_HEADER.read_text(), re.S
    ):
        for row in re.findall(r'X\((\w+), +"(\w+)", +"(.*?)", +(\d+), +\w+, +([^,]+),', rows):
            yield group, *row


def spellings_in(source):
    """The class of each operator in a program, and the name of each function and method called."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp):
            if not isinstance(getattr(node, "operand", None), ast.Constant):
                yield type(node.op)
        elif isinstance(node, ast.Compare):
            yield from map(type, node.ops)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            yield node.func.id
        elif isinstance(node, ast.Call):
            owner = node.func.value
            is_function = getattr(getattr(owner, "value", owner), "id", None) == "ti"
            yield node.func.attr if is_function else f".{node.func.attr}"


def test_every_op_is_generated():
    sources = [program.source for program in many_programs()]
    spelt = {spelling for source in sources for spelling in spellings_in(source)}
    table, missing = list(table_of_ops()), []
    assert len(table) == len(re.findall(r"^ +X\(", OPS_HEADER.read_text(), re.M))
    for group, op, name, symbol, operands, flags in table:
        if group in NEVER_GENERATED or op in NEVER_GENERATED:
            continue
        if op in STRUCTURE_PATTERNS:
            is_generated = any(re.search(STRUCTURE_PATTERNS[op], source) for source in sources)
        elif symbol:
            example = f"x {symbol} y" if operands == "2" else f"{symbol} x"
            is_generated = next(spellings_in(example)) in spelt
        else:
            is_generated = (f".{name}" if "EJ_METHOD" in flags else name) in spelt
        if not is_generated:
            missing.append(op)
        if "EJ_UPDATES" in flags and f"atomic_{op.lower()}" not in spelt:
            missing.append(f"atomic {op}")
    assert missing == []
    assert {"atomic_exchange", "atomic_cas"} <= spelt


def test_every_kind_of_array_is_written():
    arrays = [array for program in many_programs() for array in program.arrays if array.is_written]
    members = [member for array in arrays for member in array.element.members.values()]
    assert {array.kind for array in arrays} == set(Kind)
    assert {member.dtype for member in members} == set(DTYPES)
    assert {len(member.shape) for member in members} == {0, 1, 2}
    for feature in ("twin", "host", "order", "steps", "is_soa"):
        assert any(getattr(array, feature) for array in arrays), feature
    assert any(any(array.least) for array in arrays)


def test_only_short_loops_have_uncertain_dependences():
    lengths = {dependences: [] for dependences in Dependences}
    for program in many_programs():
        for launch in program.launches:
            sizes = [launch[name] for name in {*AXES[1], *AXES[3]} & launch.keys()]
            lengths[program.dependences].append(math.prod(sizes))
    assert max(lengths[Dependences.ANY]) <= MOST_ORDERED_ITERATIONS
    assert min(max(lengths[Dependences.NONE]), max(lengths[Dependences.CERTAIN])) > 1500


def depends_on_order(seed, dependences):
    """Whether shuffling the iterations of the parallel loops changes the model's results."""
    program = generate(seed, dependences=dependences)
    launch = min(1, len(program.launches) - 1)
    inputs, dice = make_memories(program, seed, launch), random.Random(seed)
    in_order, shuffled = (
        comparison.run_model(program, interpret(program.source, reorder), launch, inputs)
        for reorder in (iter, lambda iterations: dice.sample(iterations, len(iterations)))
    )
    return comparison.difference(shuffled, in_order) is not None


def test_ordinary_statements_and_near_misses_do_not_depend_on_order():
    assert [seed for seed in range(60) if depends_on_order(seed, Dependences.NONE)] == []


def test_dependences_often_show_in_the_results():
    assert sum(depends_on_order(seed, Dependences.ANY) for seed in range(30)) >= 8


def test_a_seed_always_gives_the_same_program():
    assert generate(1).source == generate(1).source != generate(2).source
