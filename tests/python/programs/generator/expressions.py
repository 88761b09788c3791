"""Writes expressions. None has an effect, and each has exactly the type that was asked for."""

import math

from programs.datatypes import F16, F32, FLOATS, I32, INTEGERS, U1, StructType, Type, promote
from programs.generator import places
from programs.generator.arrays import Content
from programs.generator.indices import as_index
from programs.generator.scope import Role, Use

INTEGER = Type(I32)


def cast(text, actual, wanted):
    """Converts between two types of component."""
    return text if actual is wanted else f"ti.cast({text}, {wanted})"


def clamped(text, dtype, low, high):
    """A float kept between two bounds, which also replace a NaN."""
    return f"ti.min(ti.max({text}, {dtype}({float(low)})), {dtype}({float(high)}))"


def bits_of(text, dtype):
    """A float as an unsigned integer. NaNs count as one, since their bits are unspecified."""
    unsigned = next(other for other in INTEGERS if (other.bits, other.least) == (dtype.bits, 0))
    return f"ti.bit_cast(ti.select({text} == {text}, {text}, {dtype}(1.0)), {unsigned})", unsigned


def may_round(scope, kind):
    """Whether sums and products of this type are exact. fast_math fuses and regroups floats'."""
    return not (kind.dtype.is_float and scope.program.fast_math)


def expression(scope, kind, depth=2):
    dice = scope.dice
    if isinstance(kind, StructType):
        return _struct(scope, kind)
    if kind.dtype is U1:
        return condition(scope, depth - 1)
    is_float, is_exact = kind.dtype.is_float, may_round(scope, kind)
    forms = {_variable: 6 if scope.writable else 2, literal: 1, load: 6}
    if depth > 0:
        forms |= {
            _arithmetic: is_exact and 14,
            _extreme: 2,
            _unary: 3,
            _choice: 2,
            _truth: 1,
            _converted: 1,
            _bit_cast: 0.7,
            _division: is_exact and 2,
            _power: is_exact and 0.7,
            _shift: not is_float and 2,
            _guarded_load: not kind.shape and bool(scope.counters) and 1.5,
            _reduced: not kind.shape and is_exact and 1,
            _composed: bool(kind.shape) and is_exact and 8,
            _call: not kind.shape and bool(_pure_funcs(scope)) and 4,
        }
    return dice.weighted(forms)(scope, kind, depth - 1)


def _assembled(kind, component):
    """A value made from one call of `component` for each of its numbers."""
    items = [component() for _ in range(math.prod(kind.shape))]
    if len(kind.shape) < 2:
        return f"ti.Vector([{', '.join(items)}])" if kind.shape else items[0]
    rows = (items[start : start + kind.shape[1]] for start in range(0, len(items), kind.shape[1]))
    return "ti.Matrix([{}])".format(", ".join(f"[{', '.join(row)}]" for row in rows))


def literal(scope, kind, depth=0):
    dice, dtype = scope.dice, kind.dtype

    def component():
        if dtype.is_float:
            return f"{dtype}({dice.randint(-20, 20) / 8})"
        value = dice.pick(0, 1, 2, 3, -1, dtype.least, dtype.least - 1, dice.getrandbits(64))
        return f"{dtype}({dtype.wrap(value)})"

    return _assembled(kind, component)


def _part(scope, text, whole, wanted):
    """A part of a value that has the wanted shape, converted to the wanted type."""
    if wanted.shape:
        suffix, part = places.member_of(scope, whole, wanted.shape)
    else:
        suffix, part = places.component_of(scope, whole)
    return cast(text + suffix, part.dtype, wanted.dtype)


def _variable(scope, kind, depth):
    names = [
        name
        for name, whole in scope.readable.items()
        if not kind.shape or any(member.shape == kind.shape for member in whole.members.values())
    ]
    if not names:
        return _assembled(kind, lambda: _variable(scope, Type(kind.dtype), depth))
    recent = names[-3:] + [name for name in names if name in scope.writable]
    alike = [name for name in recent if scope.readable[name] == kind]
    name = scope.dice.pick(*names, *recent * 3, *alike * 3)
    return _part(scope, name, scope.readable[name], kind)


def load(scope, kind, depth=0):
    array = places.readable_array(scope, kind)
    element = places.element_at(scope, array, places.indices_for(scope, array))
    return _part(scope, element, array.element, kind)


def _guarded_load(scope, kind, depth):
    """A load whose index is out of range in the lanes that skip it."""
    dice, counter = scope.dice, scope.dice.pick(*scope.counters)
    array = places.new_array(scope, kind, 1, Role(Use.INPUT))
    index = counter.index * dice.pick(1, 1, 1, 2, -1) + dice.pick(-5, -2, -1, 1, 3)
    safe = index.known_at_most(counter.span - 1).known_at_least(as_index(0))
    element, otherwise = places.element_at(scope, array, [safe]), expression(scope, kind, depth)
    return f"({element} if 0 <= {index} < {counter.span} else {otherwise})"


def _struct(scope, kind):
    dice = scope.dice
    names = [name for name, other in scope.readable.items() if other is kind]
    if names and dice.chance(0.5):
        return dice.pick(*names)
    if dice.chance(0.5):
        array = places.new_array(scope, kind, dice.pick(1, 1, 2), Role(Use.INPUT))
        return places.element_at(scope, array, places.indices_for(scope, array))
    members = (f"{name}={expression(scope, member, 0)}" for name, member in kind.members.items())
    return f"{kind}({', '.join(members)})"


def _operands(scope, kind, depth):
    """Two operands, and the type that they are promoted to. One may be a scalar."""
    dice = scope.dice
    other = dice.pick(kind.dtype, kind.dtype, kind.dtype, *scope.program.dtypes)
    other = kind.dtype if other.is_float and not kind.dtype.is_float else other
    first = expression(scope, kind, depth)
    if dice.chance(0.2):
        second, other = dice.randint(1, 9), I32
    else:
        second = expression(scope, dice.pick(kind.of(other), Type(other)), depth)
    return *dice.shuffled([first, second]), promote(kind.dtype, other)


def _arithmetic(scope, kind, depth):
    left, right, dtype = _operands(scope, kind, depth)
    symbol = scope.dice.pick(*("+-*" if dtype.is_float else "++--**&|^"))
    return cast(f"({left} {symbol} {right})", dtype, kind.dtype)


def _extreme(scope, kind, depth):
    left, right, dtype = _operands(scope, kind, depth)
    return cast(f"ti.{scope.dice.pick('min', 'max')}({left}, {right})", dtype, kind.dtype)


def _unary(scope, kind, depth):
    if kind.dtype.is_float:
        forms = ["ti.floor({})", "ti.ceil({})", "ti.round({})"]
        forms += ["ti.sqrt(abs({}))"] * may_round(scope, kind)
    else:
        counts = (f"ti.math.{name}({{}})" for name in ("popcnt", "clz", "ffs"))
        forms = ["(~{})", *(cast(count, I32, kind.dtype) for count in counts)]
    return scope.dice.pick("(-{})", "abs({})", *forms).format(expression(scope, kind, depth))


def _division(scope, kind, depth):
    dice, dtype = scope.dice, kind.dtype
    left, right = expression(scope, kind, depth), expression(scope, Type(dtype), 0)
    forms = ["({} // {})", "({} % {})", "ti.raw_div({}, {})", "ti.raw_mod({}, {})"]
    if dtype.is_float:
        form = dice.pick(*forms, *["({} / {})"] * 4)
        if "//" in form:  # It agrees with Python's only while the quotient's digits all fit.
            left = clamped(left, dtype, -100, 100)
            right = clamped(right, dtype, *dice.pick((0.25, 100), (-100, -0.25)))
        return form.format(left, right)
    form = dice.pick(*forms)
    if dice.chance(0.4):
        value = dtype.wrap(dice.pick(-3, -1, 1, 2, 3, 4, 5, 7, 8, 10))
        return form.format(left, f"{dtype}({value})")
    if dice.chance(0.5):
        return form.format(left, f"({right} | {dtype}(1))")
    return f"({form.format(left, right)} if {right} != 0 else {expression(scope, kind, 0)})"


def _power(scope, kind, depth):
    """A power with an integer exponent, which is a product and so is exact."""
    dice = scope.dice
    varying = f"({expression(scope.sometimes_uniform(0.3), INTEGER, 0)} % 6)"
    exponents = [dice.randint(0, 5), varying]
    exponents += [dice.randint(-3, -1), f"({varying} - 2)"] * kind.dtype.is_float
    return f"({expression(scope, kind, depth)} ** {dice.pick(*exponents)})"


def _shift(scope, kind, depth):
    dice = scope.dice
    count = dice.randrange(kind.dtype.bits) if dice.chance(0.5) else expression(scope, INTEGER, 0)
    form = dice.pick("({} << {})", "({} >> {})", "ti.bit_shr({}, {})")
    return form.format(expression(scope, kind, depth), count)


def _choice(scope, kind, depth):
    form = scope.dice.pick("({1} if {0} else {2})", "ti.select({0}, {1}, {2})")
    is_by_component = kind.shape and "select" in form and scope.dice.chance(0.5)
    test = _comparison(scope, kind, 0) if is_by_component else condition(scope, depth)
    return form.format(test, expression(scope, kind, depth), expression(scope, kind, depth))


def _truth(scope, kind, depth):
    test = _comparison(scope, kind, 0) if kind.shape else condition(scope, depth)
    return f"ti.cast({test}, {kind.dtype})"


def _converted(scope, kind, depth):
    source = scope.dice.pick(*INTEGERS, *FLOATS)
    return cast(expression(scope, kind.of(source), depth), source, kind.dtype)


def _bit_cast(scope, kind, depth):
    dtype = kind.dtype
    sources = [other for other in INTEGERS + FLOATS if other.bits == dtype.bits and other != dtype]
    source = scope.dice.pick(*sources)
    text = expression(scope, kind.of(source), 0 if source.is_float else depth)
    if source.is_float:
        text, source = bits_of(text, source)
    return text if source is dtype else f"ti.bit_cast({text}, {dtype})"


def _reduced(scope, kind, depth):
    """A number that is made from vectors or a matrix."""
    dice, dtype = scope.dice, kind.dtype
    shape = dice.pick(*scope.program.shapes)
    forms = ["{}.sum()", "{}.min()", "{}.max()", "{}.norm_sqr()", "{}.frobenius_inner({})"]
    forms += ["{}.norm()", f"{{}}.norm({dtype}(0.5))"] * dtype.is_float
    if len(shape) == 1:
        forms += ["{}.dot({})"] * 2 + ["{}.cross({})"] * 2 * (shape == (2,))
    elif shape[0] == shape[1]:
        forms += ["{}.trace()", "{}.determinant()"] * 2
    form = dice.pick(*forms)
    operands = [expression(scope, Type(dtype, shape), depth) for _ in range(form.count("{}"))]
    return form.format(*operands)


def _composed(scope, kind, depth):
    """A vector or a matrix that is made from others, or from numbers."""
    dice, dtype, shape = scope.dice, kind.dtype, kind.shape
    inner = dice.pick(2, 2, 3)
    if len(shape) == 1:
        forms = [("({} @ {})", (*shape, inner), (inner,)), ("({} @ {})", (inner,), (inner, *shape))]
        forms += [("{}.cross({})", shape, shape)] * 2 * (shape == (3,))
        for eps in ("", f"{dtype}(0.125)") * dtype.is_float:
            forms.append((f"{{}}.normalized({eps})", shape))
    else:
        forms = [("{}.transpose()", shape[::-1]), ("{}.outer_product({})", shape[:1], shape[1:])]
        forms.append(("({} @ {})", (shape[0], inner), (inner, shape[1])))
        forms += [("{}.inverse()", shape)] * 3 * (dtype.is_float and shape[0] == shape[1])
    if len(shape) == 1 and dice.chance(0.25):
        return _assembled(kind, lambda: expression(scope, Type(dtype), 0))
    form, *shapes = dice.pick(*forms)
    return form.format(*(expression(scope, Type(dtype, other), 0) for other in shapes))


def callable_funcs(scope):
    """Calls are kept out of the deepest loops, where they would slow the model down."""
    if not scope.counters:
        return []
    return [func for func in scope.loop.funcs if scope.loops < (1 if func.is_large else 2)]


def _pure_funcs(scope):
    return [func for func in callable_funcs(scope) if func.is_pure]


def call_of(scope, func, replaced=None):
    """A call, in which the arguments that `replaced` names are given its values instead."""
    passed = [(replaced or {}).get(text, text) for text in func.arguments.values()]
    values = [expression(scope.sometimes_uniform(0.4), kind, -1) for kind in func.values]
    return f"{func.name}({', '.join(passed + values)})"


def _call(scope, kind, depth):
    func = scope.dice.pick(*_pure_funcs(scope))
    return cast(call_of(scope, func), func.result.dtype, kind.dtype)


def _comparison(scope, kind, depth):
    left, right = expression(scope, kind, depth), expression(scope, kind, 0)
    return f"({left} {scope.dice.pick('<', '<=', '>', '>=', '==', '!=')} {right})"


def condition(scope, depth=1):
    dice, scope = scope.dice, scope.sometimes_uniform(0.12)
    dtype = dice.pick(*scope.program.dtypes)
    form = dice.weighted(
        {
            "comparison": 10,
            "remainder": 5,
            "edge": bool(scope.counters) and 2,
            "logic": depth > 0 and 5,
            "flag": 1,
            "components": depth > 0 and 1,
            "class": depth > 0 and 0.7,
            "random": depth > 0 and 0.2,
        }
    )
    if form == "comparison":
        return _comparison(scope, Type(dtype), depth)
    if form == "remainder":
        return f"({expression(scope, INTEGER, 0)} % {dice.pick(2, 3, 5)} {dice.pick('==', '!=')} 0)"
    if form == "edge":
        counter = dice.pick(*scope.counters)
        edge = dice.pick(counter.first, counter.first + 2, counter.last, counter.span // 2)
        return f"({counter.index} {dice.pick('<', '>', '>=', '==', '!=')} {edge})"
    if form == "logic":
        form = dice.pick("({} and {})", "({} or {})", "(not ({} and {}))", "({} ^ {})")
        return form.format(condition(scope, depth - 1), condition(scope, depth - 1))
    if form == "flag":
        return load(scope, Type(U1))
    if form == "components":
        kind = Type(dtype, dice.pick(*scope.program.shapes))
        return f"{_comparison(scope, kind, 0)}.{dice.pick('any', 'all')}()"
    if form == "class":
        operand = expression(scope, Type(dtype if dtype.is_float else F32), 1)
        return f"(ti.math.{dice.pick('isnan', 'isinf')}({operand}) != 0)"
    return "(0.0 <= ti.random() < 1.0)"


# Values for arrays whose content is restricted

# Each operand of a math function is clamped to a range in which the result is finite.
MATH_FUNCTIONS = [
    ("ti.sin({})", (-100, 100)),
    ("ti.cos({})", (-100, 100)),
    ("ti.tan({})", (-1.5, 1.5)),
    ("ti.asin({})", (-1, 1)),
    ("ti.acos({})", (-1, 1)),
    ("ti.atan2({}, {})", (-50, 50), (-50, 50)),
    ("ti.tanh({})", (-20, 20)),
    ("ti.exp({})", (-4, 3)),
    ("ti.log({})", (0.125, 1000)),
    ("ti.rsqrt({})", (0.125, 1000)),
    ("({} ** {})", (0.5, 4), (-3, 3)),
    ("({} ** {})", (0, 4), (0.5, 3)),
]


def rough(scope, kind, depth=1):
    """The result of a math function, or a sum or a product with one."""
    dice, dtype = scope.dice, kind.dtype

    def operand(bounds, shape=kind.shape):
        return clamped(expression(scope, Type(dtype, shape), 0), dtype, *bounds)

    if depth > 0 and dtype is not F16 and dice.chance(0.3):
        other = rough(scope, kind, 0) if dice.chance(0.5) else operand((-8, 8))
        return f"({rough(scope, kind, 0)} {dice.pick('+', '-', '*')} {other})"
    form = dice.weighted({"function": 12, "constant power": 2, "norm": not kind.shape})
    if form == "constant power":
        return f"({operand((0.5, 4))} ** {dtype}({dice.pick(0.5, 1.5, 2.0, 3.0, 4.0, -1.0)}))"
    if form == "norm":
        return f"{operand((-8, 8), (dice.pick(2, 3),))}.norm_inv({dtype}(0.25))"
    text, *ranges = dice.pick(*MATH_FUNCTIONS)
    return text.format(*map(operand, ranges))


def value_for(scope, kind, content, depth=1):
    """A value to store in an array with this content, or to add to it or multiply it by."""
    if content is Content.ANYTHING or not kind.dtype.is_float:
        return expression(scope, kind, depth)
    if content is Content.ROUGH:
        return rough(scope, kind)
    if content is Content.POWERS:
        other = scope.dice.pick(-1.0, -1.0, 2.0, -2.0)
        return f"ti.select({condition(scope, 0)}, {kind.dtype}({other}), {kind.dtype}(1.0))"
    if not kind.shape and scope.dice.chance(0.2):
        return f"{kind.dtype}({scope.dice.pick(1.0, 1.0, 2.0, -3.0)})"
    return f"ti.cast({expression(scope, kind.of(I32), 0)} % 8 - 3, {kind.dtype})"
