"""Runs a program's text with a stand-in for `ti`."""

import ast
import dataclasses
import itertools
import math
import operator
from types import SimpleNamespace

import numpy as np

from programs.datatypes import DTYPES, I32, I64
from programs.model import scalars
from programs.model.matrices import Matrix, elementwise
from programs.model.memory import Struct, copied
from programs.model.scalars import Number, as_number, cast

ATOMICS = {
    "atomic_add": operator.add,
    "atomic_sub": operator.sub,
    "atomic_mul": operator.mul,
    "atomic_and": operator.and_,
    "atomic_or": operator.or_,
    "atomic_xor": operator.xor,
    "atomic_min": elementwise(scalars.minimum),
    "atomic_max": elementwise(scalars.maximum),
    "atomic_exchange": elementwise(lambda old, value: value),
    "atomic_cas": lambda old, expected, desired: desired if old == expected else old,
}


def _updated(atomic, old, *operands):
    return ATOMICS[atomic](old, *operands)


def _update_item(atomic, container, key, *operands):
    old = container[key]
    container[key] = _updated(atomic, old, *operands)
    return old


def _update_member(atomic, struct, name, *operands):
    old = getattr(struct, name)
    setattr(struct, name, _updated(atomic, old, *operands))
    return old


def _call(function, *arguments):
    return ast.Call(ast.Name(function.__name__, ast.Load()), list(arguments), [])


class _Rewriter(ast.NodeTransformer):
    """Spells out where the language differs from Python: in what is a value and what a place."""

    def visit_Assign(self, node):
        """Assigning a vector, a matrix or a struct to a variable copies it."""
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Name | ast.Tuple):
            node.value = _call(copied, node.value)
        return node

    def visit_Call(self, node):
        """The first argument of an atomic is a place."""
        self.generic_visit(node)
        if getattr(node.func, "attr", None) not in ATOMICS:
            return node
        atomic, (place, *operands) = ast.Constant(node.func.attr), node.args
        if isinstance(place, ast.Subscript):
            return _call(_update_item, atomic, place.value, place.slice, *operands)
        if isinstance(place, ast.Attribute):
            return _call(_update_member, atomic, place.value, ast.Constant(place.attr), *operands)
        variable = ast.Name(place.id, ast.Store())
        new = ast.NamedExpr(variable, _call(_updated, atomic, place, *operands))
        return ast.Subscript(ast.Tuple([place, new], ast.Load()), ast.Constant(0), ast.Load())

    def visit_For(self, node):
        """A loop can run over an array, and its counters have a type."""
        self.generic_visit(node)
        node.iter = ast.Call(ast.Name("_iterations", ast.Load()), [node.iter], [])
        return node


class _Box:
    """The iterations of a loop: a range for each axis, and the axes from slowest to fastest."""

    def __init__(self, ranges, order=None):
        bounds = [as_number(bound) for bounds in ranges for bound in bounds]
        dtype = I64 if any(bound.dtype is I64 for bound in bounds) else I32
        self.axes = [[Number(dtype, index) for index in range(*bounds)] for bounds in ranges]
        self.order = order or range(len(ranges))
        self.is_grouped = False

    @classmethod
    def over(cls, space):
        if isinstance(space, cls):
            return space
        ranges = [(first, first + extent) for first, extent in zip(space.offset, space.shape)]
        return cls(ranges, space.order)

    def targets(self):
        if len(self.axes) == 1 and not self.is_grouped:
            return self.axes[0]
        places = [list(self.order).index(axis) for axis in range(len(self.axes))]
        points = itertools.product(*(self.axes[axis] for axis in self.order))
        points = ([point[place] for place in places] for point in points)
        return [Matrix((len(p),), p) if self.is_grouped else p for p in points]


def _grouped(space):
    box = _Box.over(space)
    box.is_grouped = True
    return box


def _ndrange(*axes):
    return _Box([axis if type(axis) is tuple else (axis,) for axis in axes])


def _func(function):
    return lambda *arguments: function(*map(copied, arguments))


def _kernel(function):
    def launch(*arguments):
        pairs = zip(function.__annotations__.values(), arguments)
        return function(*(kind(x) if type(kind) is _TypeName else x for kind, x in pairs))

    return launch


def _vector(items):
    return Matrix((len(items),), list(map(as_number, items)))


def _matrix(rows):
    return Matrix((len(rows), len(rows[0])), [item for row in rows for item in row])


class _TypeName:
    """Stands for `ti.i32` and its kin, which are called to type a literal."""

    def __init__(self, dtype):
        self.dtype = dtype

    def __call__(self, literal):
        return cast(literal, self.dtype)


def _converting(convert):
    def apply(value, to):
        if type(value) is Matrix:
            return Matrix(value.shape, [convert(item, to.dtype) for item in value.items])
        return convert(value, to.dtype)

    return apply


def _stand_in():
    functions = {
        "min": scalars.minimum,
        "max": scalars.maximum,
        "raw_div": scalars.raw_div,
        "raw_mod": scalars.raw_mod,
        "bit_shr": scalars.bit_shr,
        "rsqrt": scalars.rsqrt,
        "round": scalars.exactly(scalars.round_away_from_zero),
        "select": lambda condition, chosen, other: chosen if condition else other,
        "zero": lambda number: cast(0, number.dtype),
    }
    for name in ("sqrt", "floor", "ceil"):
        functions[name] = scalars.exactly(getattr(np, name))
    for name in ("sin", "cos", "tan", "asin", "acos", "atan2", "tanh", "exp", "log"):
        functions[name] = scalars.approximate(getattr(math, name))
    return SimpleNamespace(
        **{dtype.name: _TypeName(dtype) for dtype in DTYPES},
        **{name: elementwise(function) for name, function in functions.items()},
        math=SimpleNamespace(
            popcnt=elementwise(scalars.popcnt),
            ffs=elementwise(scalars.ffs),
            clz=elementwise(scalars.clz),
            isnan=elementwise(lambda x: x != x),
            isinf=elementwise(lambda x: abs(x) == math.inf),
        ),
        types=SimpleNamespace(
            **dict.fromkeys(("ndarray", "vector", "matrix"), lambda *description: None),
            struct=lambda **types: lambda **members: Struct(members),
        ),
        template=lambda: None,
        kernel=_kernel,
        func=_func,
        loop_config=lambda serialize: None,
        static=lambda value: value,
        ndrange=_ndrange,
        grouped=_grouped,
        Vector=_vector,
        Matrix=_matrix,
        cast=_converting(cast),
        bit_cast=_converting(scalars.bit_cast),
        random=lambda: as_number(0.5),  # Programs ask only whether it is in its range.
    )


def interpret(source, reorder=iter):
    """The globals of a generated program, run as plain Python. Its prints go to `printed`.

    `reorder` is given a list of each parallel loop's iterations, and gives them in the order in
    which to run them.
    """
    printed = []
    names = {function.__name__: function for function in (_update_item, _update_member, _updated)}
    names |= {
        "ti": _stand_in(),
        "dataclasses": dataclasses,
        "copied": copied,
        "range": lambda *bounds: _Box([bounds]),
        "_iterations": lambda space: _Box.over(space).targets(),
        "_reorder": reorder,
        "print": lambda number: printed.append(str(int(number))),
        "printed": printed,
    }
    tree = _Rewriter().visit(ast.parse(source))
    for loop in _parallel_loops(tree.body[-1]):
        loop.iter = ast.Call(ast.Name("_reorder", ast.Load()), [loop.iter], [])
    exec(compile(ast.fix_missing_locations(tree), "<random program>", "exec"), names)
    return names


def _parallel_loops(kernel):
    """The kernel's top-level loops, less those that follow a call of `ti.loop_config`."""
    for before, statement in zip([None, *kernel.body], kernel.body):
        is_serialised = isinstance(before, ast.Expr)
        if isinstance(statement, ast.For) and not is_serialised:
            yield statement
