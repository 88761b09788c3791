"""Writes random kernels whose results are fully determined.

Every index is in range and every divisor nonzero *where it is evaluated*, though often not in the
lanes beside it. An iteration of a parallel loop writes only elements of its own, or accumulates
integers, so order cannot matter; a serialised loop may read and write `d.own` anywhere. Floats use
only correctly rounded operations. Each block folds its locals into the checksum `h`, so that a
wrong value is seen even if no store happens to use it.

Names in a program: `d` holds the arrays; `n`, `rows`, `columns`, `u` and `w` are uniform; `i` is
the flat index of the outermost loop, and `r` and `c` are its axes when it has two.
"""

import dataclasses
import random

import numpy as np

from program_model import F32, F64, FLOATS, I32, I64, INTEGERS, U8, U32, U64, DType, promote

BINS = 5
VECTOR_LENGTH = 3
MOST_NESTED_BLOCKS = 4
MOST_NESTED_LOOPS = 2

INPUTS = {dtype: f"in_{dtype.name}" for dtype in INTEGERS + FLOATS}

# The element type and the shape of each array; a string is one of the kernel's parameters.
ARRAYS = {name: (dtype, ("n",)) for dtype, name in INPUTS.items()} | {
    "order": (I32, ("n",)),
    "triples": (I32, ("n", VECTOR_LENGTH)),
    "table": (I32, ("rows", "columns")),
    "trace": (U64, ("n",)),
    "own": (I32, ("n",)),
    "own_bytes": (U8, ("n",)),
    "own_floats": (F32, ("n",)),
    "backwards": (F64, ("n",)),
    "shuffled": (I64, ("n",)),
    "pairs": (I32, ("n", 2)),
    "grid": (I32, ("rows", "columns")),
    "bins": (I32, (BINS,)),
    "parities": (U32, (BINS,)),
    "least": (I64, (BINS,)),
    "greatest": (I32, (BINS,)),
}


def make_arrays(seed, rows, columns):
    """Contents for ARRAYS: mostly small numbers, so that zeros and equal values are common."""
    rng = np.random.default_rng([seed, rows, columns])
    extents = {"n": rows * columns, "rows": rows, "columns": columns}
    arrays = {}
    for name, (dtype, axes) in ARRAYS.items():
        shape = [extents.get(axis, axis) for axis in axes]
        rare = rng.normal(0, 30, shape) if dtype.is_float else rng.integers(-(2**63), 2**63, shape)
        values = np.where(rng.random(shape) < 0.3, rare, rng.integers(-2, 6, shape))
        arrays[name] = values.astype(dtype.numpy)
    arrays["order"] = rng.permutation(extents["n"]).astype(np.int32)
    return arrays


@dataclasses.dataclass
class Func:
    name: str
    parameters: list[DType]
    result: DType | None  # A func with a result has no effects; one without has nothing else.


@dataclasses.dataclass
class Scope:
    """What the code being written can see and do."""

    readable: dict[str, DType]
    uniform: dict[str, DType]  # The readable names that all lanes are likely to agree on.
    writable: dict[str, DType] = dataclasses.field(default_factory=dict)
    vectors: dict[str, DType] = dataclasses.field(default_factory=dict)
    func: Func | None = None
    has_index: bool = True  # Whether `i` may be used to load, or passed to a func.
    in_index: bool = False
    ordered: bool = False
    blocks: int = 0
    loops: int = 0

    def nested(self, **changes):
        tables = ("readable", "uniform", "writable", "vectors")
        copies = {name: dict(getattr(self, name)) for name in tables}
        return dataclasses.replace(self, **{**copies, "blocks": self.blocks + 1, **changes})

    def uniform_part(self):
        return Scope(self.uniform, self.uniform, has_index=False)

    @property
    def may_store(self):
        return self.func is None or self.func.result is None


def indented(lines):
    return [f"    {line}" for line in lines]


def cast(text, actual, wanted):
    if actual is wanted:
        return text
    if actual.is_float and not wanted.is_float:
        # Only a value in range has a defined result, and the bounds also replace a NaN.
        low = -100.0 if wanted.least else 0.0
        text = f"ti.min(ti.max({low}, {text}), 100.0)"
    return f"ti.cast({text}, {wanted})"


def bits_of(text, dtype):
    """A value as u64. NaNs count as one, since their sign and payload are unspecified."""
    if not dtype.is_float:
        return cast(text, dtype, U64)
    known = f"ti.select({text} == {text}, {text}, {dtype}(1.0))"
    return f"ti.bit_cast({cast(known, dtype, F64)}, ti.u64) % 1000003"


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.funcs = []
        self.names = 0
        # A few types for each program, so that values often meet without a cast.
        self.integers = [I32, I32, *self.random.sample(INTEGERS, 2)]
        self.types = [*self.integers, self.random.choice(FLOATS)]

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def weighted(self, weights):
        """One of the keys, each as likely as its value; a value of False rules its key out."""
        return self.random.choices(list(weights), list(weights.values()))[0]

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    # Expressions. Each of these methods that takes a `dtype` gives text of exactly that type.

    def expression(self, scope, dtype, depth=2):
        callable_here = scope.has_index and any(func.result for func in self.funcs)
        forms = {self.variable: 6, self.literal: 1, self.load: scope.has_index and 3}
        if depth > 0:
            forms |= {
                self.arithmetic: 12,
                self.unary: 2,
                self.choice: 2,
                self.truth: 1,
                self.division: 2,
                self.shift: not dtype.is_float and 2,
                self.guarded_load: scope.has_index and 2,
                self.component: bool(scope.vectors) and 4,
                self.call: callable_here and 3,
            }
        return self.weighted(forms)(scope, dtype, depth - 1)

    def literal(self, scope, dtype, depth):
        if dtype.is_float:
            return f"{dtype}({self.random.randint(-20, 20) / 8})"
        value = self.pick(0, 1, 2, 3, -1, dtype.least, dtype.least - 1, self.random.getrandbits(64))
        return f"{dtype}({dtype(value).value})"

    def variable(self, scope, dtype, depth):
        names = list(scope.readable)
        name = self.pick(*names, *names[-3:], *scope.writable)
        return cast(name, scope.readable[name], dtype)

    def arithmetic(self, scope, dtype, depth):
        left_type = self.pick(dtype, dtype, *self.integers[2:])
        left, right = self.expression(scope, left_type, depth), self.expression(scope, dtype, depth)
        result = promote(left_type, dtype)
        if self.chance(0.25):
            right, result = self.random.randint(1, 9), promote(left_type, I32)
        forms = ["({} + {})", "({} - {})", "({} * {})"] * 2
        if not result.is_float:
            forms += ["({} & {})", "({} | {})", "({} ^ {})", "ti.min({}, {})", "ti.max({}, {})"]
        return cast(self.pick(*forms).format(left, right), result, dtype)

    def unary(self, scope, dtype, depth):
        if dtype.is_float:
            forms = ("(-{})", "abs({})", "ti.sqrt(abs({}))", "ti.floor({})", "ti.ceil({})")
        else:
            forms = ("(-{})", "(~{})", "abs({})")
        return self.pick(*forms).format(self.expression(scope, dtype, depth))

    def division(self, scope, dtype, depth):
        left, right = self.expression(scope, dtype, depth), self.expression(scope, dtype, 0)
        if dtype.is_float:
            return f"({left} / {right})"
        symbol = self.pick("//", "%")
        if self.chance(0.4):
            return f"({left} {symbol} {dtype}({self.random.randint(1, 9)}))"
        return f"({left} {symbol} {right} if {right} != 0 else {self.expression(scope, dtype, 0)})"

    def shift(self, scope, dtype, depth):
        count = self.pick(self.random.randrange(dtype.bits), self.expression(scope, I32, 0))
        return f"({self.expression(scope, dtype, depth)} {self.pick('<<', '>>')} {count})"

    def choice(self, scope, dtype, depth):
        form = self.pick("({1} if {0} else {2})", "ti.select({0}, {1}, {2})")
        arms = [self.expression(scope, dtype, depth) for _ in range(2)]
        return form.format(self.condition(scope, depth), *arms)

    def truth(self, scope, dtype, depth):
        return f"ti.cast({self.condition(scope, depth)}, {dtype})"

    def below(self, scope, bound):
        """An i32 from 0 up to, but not including, `bound`."""
        scope = scope.uniform_part() if self.chance(0.3) else scope
        # An index may hold a load, but that load's index may not: expressions must end.
        nested = scope.in_index
        scope = dataclasses.replace(scope, in_index=True, has_index=scope.has_index and not nested)
        return f"{self.expression(scope, I32, 0 if nested else self.pick(0, 0, 1))} % {bound}"

    def index(self, scope):
        """Any index of an array of length `n`."""
        linear = ("i", "i", "i", "n - 1 - i", "ti.max(i - 1, 0)", "(i + 2) % n", "i // 2")
        return self.pick(*linear, "0", "n - 1", "d.order[i]", self.below(scope, "n"))

    def load(self, scope, dtype, depth):
        source = self.pick(dtype, dtype, *self.types)
        options = [(f"d.{INPUTS[source]}[{self.index(scope)}]", source)] * 5
        component = self.pick(1, self.below(scope, VECTOR_LENGTH))
        options.append((f"d.triples[{self.index(scope)}][{component}]", I32))
        options.append((f"d.own[{self.index(scope) if scope.ordered else 'i'}]", I32))
        if "r" in scope.readable:
            axes = self.pick("r, c", "rows - 1 - r, c", "r, columns - 1 - c", "r, 0", "0, c")
            options += [(f"d.table[{axes}]", I32)] * 3
        return cast(*self.pick(*options), dtype)

    def guarded_load(self, scope, dtype, depth):
        offset = self.random.randint(1, 5)
        at = self.pick(f"i + {offset}", f"i - {offset}", "i * 2", "u", self.variable(scope, I32, 0))
        otherwise = self.expression(scope, dtype, depth)
        return f"(d.{INPUTS[dtype]}[{at}] if 0 <= {at} < n else {otherwise})"

    def component(self, scope, dtype, depth):
        name = self.pick(*scope.vectors)
        return cast(f"{name}[{self.below(scope, VECTOR_LENGTH)}]", scope.vectors[name], dtype)

    def call(self, scope, dtype, depth):
        func = self.pick(*(func for func in self.funcs if func.result))
        return cast(self.call_of(scope, func), func.result, dtype)

    def call_of(self, scope, func):
        scopes = [self.pick(scope, scope.uniform_part()) for _ in func.parameters]
        arguments = map(self.expression, scopes, func.parameters, [0] * len(scopes))
        return f"{func.name}(d, n, u, i, {', '.join(arguments)})"

    def condition(self, scope, depth=1):
        scope = scope.uniform_part() if self.chance(0.15) else scope
        if depth > 0 and self.chance(0.3):
            form = self.pick("({} and {})", "({} or {})", "(not ({} and {}))")
            return form.format(self.condition(scope, depth - 1), self.condition(scope, depth - 1))
        if self.chance(0.4):
            return f"({self.below(scope, self.pick(2, 3, 5))} {self.pick('==', '!=')} 0)"
        left, right = (self.expression(scope, self.pick(*self.types), depth) for _ in range(2))
        return f"({left} {self.pick('<', '<=', '>', '>=', '==', '!=')} {right})"

    # Statements. Each gives a list of lines, from about `size` statements.

    def block(self, scope, size):
        outer_names = {*scope.writable, *scope.vectors}
        lines = []
        while size > 0:
            share = self.random.randint(1, size)
            nests = share > 1 and scope.blocks < MOST_NESTED_BLOCKS
            loops = nests and scope.loops < MOST_NESTED_LOOPS
            compound = {self.branch: nests and 8, self.for_: loops and 4, self.while_: loops and 3}
            simple = {
                self.declare: 4,
                self.declare_vector: 1,
                self.assign: bool(scope.writable) and 7,
                self.assign_component: bool(scope.vectors) and 3,
                self.exchange: bool(scope.writable) and scope.may_store and 3,
                self.store: scope.may_store and 3,
                self.accumulate: scope.may_store and 2,
                self.call_for_effect: scope.may_store and self.has_procedure() and 5,
                self.guarded_jump: 4 if scope.loops else 1,
            }
            form = self.weighted(compound | simple)
            lines += form(scope, share - 1) if form in compound else form(scope)
            size -= share if form in compound else 1
        observed = [item for item in scope.writable.items() if item[0] not in outer_names]
        for name in sorted(scope.vectors.keys() - outer_names):
            observed += [(f"{name}[{k}]", scope.vectors[name]) for k in range(VECTOR_LENGTH)]
        lines += [f"h = h * 31 + {bits_of(*item)}" for item in observed]
        return lines or [f"h = h * 31 + {self.random.randint(1, 99)}"]

    def has_procedure(self):
        return any(func.result is None for func in self.funcs)

    def declare(self, scope):
        name, dtype = self.fresh("x"), self.pick(*self.types)
        value = self.expression(scope.uniform_part() if self.chance(0.4) else scope, dtype)
        scope.readable[name] = scope.writable[name] = dtype
        return [f"{name} = {value}"]

    def declare_vector(self, scope):
        name, dtype = self.fresh("v"), self.pick(*self.types)
        source = self.pick(scope, scope.uniform_part())
        items = [self.expression(source, dtype, 0) for _ in range(VECTOR_LENGTH)]
        scope.vectors[name] = dtype
        return [f"{name} = ti.Vector([{', '.join(items)}])"]

    def write(self, scope, place, dtype):
        value = self.expression(scope.uniform_part() if self.chance(0.25) else scope, dtype)
        return [f"{place} {self.pick('=', '=', '+=', '-=')} {value}"]

    def assign(self, scope):
        return self.write(scope, *self.pick(*scope.writable.items()))

    def assign_component(self, scope):
        name, dtype = self.pick(*scope.vectors.items())
        return self.write(scope, f"{name}[{self.below(scope, VECTOR_LENGTH)}]", dtype)

    def exchange(self, scope):
        """A value that is loaded before a store, and used after it."""
        variable, dtype = self.pick(*scope.writable.items())
        places = [f"d.{x}[i]" for x in ("own", "own_bytes", "own_floats") if ARRAYS[x][0] == dtype]
        vectors = [name for name, kind in scope.vectors.items() if kind == dtype]
        places += [f"{name}[i % {VECTOR_LENGTH}]" for name in vectors]
        if not places:
            return self.assign(scope)
        place = self.pick(*places)
        pairs = self.pick((place, variable), (variable, place))
        return [f"{pairs[0]}, {pairs[1]} = {pairs[1]}, {pairs[0]}"]

    def store(self, scope):
        places = [("own", "i"), ("own_bytes", "i"), ("own_floats", "i"), ("backwards", "n - 1 - i")]
        places += [("shuffled", "d.order[i]"), ("pairs", f"i, {self.below(scope, 2)}")]
        if scope.ordered:
            places += [("own", self.index(scope))] * 6
        if "r" in scope.readable:
            places += [("grid", "r, c")] * 3
        name, at = self.pick(*places)
        return self.write(scope, f"d.{name}[{at}]", ARRAYS[name][0])

    def accumulate(self, scope):
        forms = [
            ("d.bins[{}] += {}", I32),
            ("d.bins[{}] -= {}", I32),
            ("d.parities[{}] ^= {}", U32),
            ("ti.atomic_min(d.least[{}], {})", I64),
            ("ti.atomic_max(d.greatest[{}], {})", I32),
        ]
        form, dtype = self.pick(*forms, *[("total += {1}", I64)] * (0 if scope.func else 3))
        value = self.expression(self.pick(scope, scope, scope.uniform_part()), dtype, 1)
        return [form.format(self.pick(0, self.below(scope, BINS)), value)]

    def call_for_effect(self, scope):
        return [self.call_of(scope, self.pick(*(func for func in self.funcs if not func.result)))]

    def finish(self, scope):
        """Makes the checksum visible, at the end of an iteration or a func."""
        result = scope.func and scope.func.result
        if not result:
            return ["d.trace[i] = d.trace[i] * 31 + h"]
        return [f"return {self.expression(scope, result, 1)} + ti.cast(h % 101, {result})"]

    def early_return(self, scope):
        return self.finish(scope) + ([] if scope.func.result else ["return"])

    def jump(self, scope):
        if scope.loops and (not scope.func or self.chance(0.7)):
            return [self.pick("break", "continue")]
        return self.early_return(scope) if scope.func else [*self.finish(scope), "continue"]

    def guarded_jump(self, scope):
        return [f"if {self.condition(scope)}:", *indented(self.jump(scope))]

    def branch(self, scope, size):
        headers = [f"if {self.condition(scope)}:"]
        headers += [f"elif {self.condition(scope)}:"] if self.chance(0.2) else []
        headers += ["else:"] if self.chance(0.5) else []
        lines = []
        for header in headers:
            body = self.block(scope.nested(), size // len(headers))
            lines += [header, *indented(body + (self.jump(scope) if self.chance(0.15) else []))]
        return lines

    def loop_body(self, scope, counter, size):
        inner = scope.nested(loops=scope.loops + 1)
        inner.readable[counter] = inner.uniform[counter] = I32
        return indented(self.block(inner, size))

    def stepped_bounds(self, scope):
        low, high = self.below(scope, 3), self.below(scope, 7)
        return self.pick(f"{low}, {high}, 2", f"{high}, {low}, -2", f"0, 4, {low} + 1")

    def for_(self, scope, size):
        counter, end = self.fresh("k"), self.below(scope, 5)
        bounds = self.pick("3", end, f"{self.below(scope, 3)}, {end}", self.stepped_bounds(scope))
        return [f"for {counter} in range({bounds}):", *self.loop_body(scope, counter, size)]

    def while_(self, scope, size):
        counter = self.fresh("k")
        test = self.pick(
            f"{counter} < {self.below(scope, 5)}", f"{counter} < 3 and {self.condition(scope)}"
        )
        head = self.pick(
            [f"while {test}:"], ["while True:", f"    if not ({test}):", "        break"]
        )
        step = f"    {counter} += 1"
        return [f"{counter} = ti.i32(0)", *head, step, *self.loop_body(scope, counter, size)]

    # Definitions.

    def func(self):
        parameters = {self.fresh("p"): self.pick(*self.types) for _ in range(self.pick(1, 2, 3))}
        func = Func(
            self.fresh("f"), list(parameters.values()), self.pick(None, None, None, *self.types)
        )
        uniform = {"n": I32, "u": I32}
        scope = Scope(uniform | {"i": I32} | parameters, uniform, dict(parameters), func=func)
        # Sizes on both sides of the limit for inlining.
        body = ["h = ti.u64(1)", *self.block(scope, self.pick(0, 2, 5, 18)), *self.finish(scope)]
        self.funcs.append(func)
        signature = f"{func.name}(d: Data, n, u, i, {', '.join(parameters)})"
        return ["", "@ti.func", f"def {signature}:", *indented(body)]

    def outer_loop(self, kernel_scope):
        scope = kernel_scope.nested(writable={}, has_index=True, blocks=0)
        form = self.weighted({"flat": 4, "ordered": 1, "grid": 2})
        if form == "grid":
            head = [f"for r, c in {self.pick('ti.ndrange(rows, columns)', 'd.grid')}:"]
            head.append("    i = r * columns + c")
            scope.readable |= {"r": I32, "c": I32}
        elif form == "ordered":
            head = ["ti.loop_config(serialize=True)", "for i in range(n):"]
            scope.ordered = True
        else:
            head = [f"for i in {self.pick('range(n)', 'range(1, n)', 'range(n - 1)', 'd.own')}:"]
        scope.readable["i"] = I32
        body = ["h = ti.u64(1)", *self.declare(scope)]
        ((first, dtype),) = scope.writable.items()
        body += self.block(scope, self.random.randint(4, 20))
        return head + indented([*body, f"h ^= {bits_of(first, dtype)}", *self.finish(scope)])

    def kernel(self):
        uniform = {"n": I32, "rows": I32, "columns": I32, "u": I32, "w": F32}
        parameters = ", ".join(f"{name}: {dtype}" for name, dtype in uniform.items())
        scope = Scope(uniform, uniform, has_index=False)
        body = ["total = ti.i64(0)"]
        for _ in range(self.pick(1, 1, 2)):
            body += self.declare(scope) + self.outer_loop(scope)
            body += self.assign(scope) + self.assign_from_total(scope)
        body.append("return total")
        return ["", "@ti.kernel", f"def run(d: Data, {parameters}) -> ti.i64:", *indented(body)]

    def assign_from_total(self, scope):
        name, dtype = self.pick(*scope.writable.items())
        return [f"{name} += {cast('total % 7', I64, dtype)}"]

    def program(self):
        lines = ["@dataclasses.dataclass", "class Data:"]
        for name, (dtype, axes) in ARRAYS.items():
            layout = (dtype, len(axes))
            if name == "triples":
                layout = (f"ti.types.vector({VECTOR_LENGTH}, {dtype})", 1)
            lines.append("    {}: ti.types.ndarray({}, {})".format(name, *layout))
        for _ in range(self.random.randint(0, 4)):
            lines += self.func()
        return "\n".join([*lines, *self.kernel(), ""])


def generate(seed):
    """The text of a module, less its imports, that defines `Data` and the kernel `run`."""
    return Generator(seed).program()
