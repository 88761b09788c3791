"""Writes statements that change arrays, and whose result is the same in any order of iterations.

Like all the functions that write statements, these give a list of lines.
"""

import itertools

from programs.datatypes import F16, F32, F64, U1, StructType, Type
from programs.generator import places
from programs.generator.arrays import Content
from programs.generator.expressions import (
    INTEGER,
    bits_of,
    cast,
    condition,
    expression,
    load,
    may_round,
    rough,
    value_for,
)
from programs.generator.indices import Index, as_index
from programs.generator.scope import Role, Use, indented

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}

# Inner loops are kept short enough that their bodies run about this often in all the launches.
MOST_RUNS = 9000


def any_content(scope):
    return scope.dice.weighted({Content.ANYTHING: 12, Content.WHOLE: 2, Content.ROUGH: 2})


def atomics_for(kind, content):
    """The atomics that give the same bits however they are grouped, or stay within tolerance."""
    if kind.dtype is U1:
        return ["and", "or", "xor"]
    if not kind.dtype.is_float:
        return ["add", "add", "add", "add", "sub", "mul", "min", "max", "and", "or", "xor"]
    if content is Content.ANYTHING:
        return ["min", "max"]
    return ["mul"] if content is Content.POWERS else ["add", "add", "add", "sub"]


def atomic_statement(scope, atomic, place, value):
    """An atomic whose result is not used. `*=` is not atomic, so it is never spelt that way."""
    if atomic in SYMBOLS and atomic != "mul" and scope.dice.chance(0.8):
        return f"{place} {SYMBOLS[atomic]}= {value}"
    return f"ti.atomic_{atomic}({place}, {value})"


def swap(scope, place, kind, value):
    """An exchange or a cas, which often finds what it expects."""
    if kind.shape or kind.dtype.is_float or scope.dice.chance(0.5):
        return f"ti.atomic_exchange({place}, {value})"
    seen = f"{place} & {expression(scope, kind, 0)}"
    return f"ti.atomic_cas({place}, {scope.dice.pick(place, seen, seen)}, {value})"


def combined(atomic, left, right):
    """What an atomic computes, as a plain expression."""
    if atomic in SYMBOLS:
        return f"{left} {SYMBOLS[atomic]} {right}"
    return f"ti.{atomic}({left}, {right})"


def observe(scope, name, kind, content=Content.ANYTHING):
    """Makes the value of a variable show in the results."""
    if not scope.checksum or content is Content.ROUGH:
        content = Content.ROUGH if content is Content.ROUGH else Content.ANYTHING
        _, element = places.new_own_element(scope, content, kind, Use.RESERVED)
        is_integer = isinstance(kind, Type) and not kind.dtype.is_float and kind.dtype is not U1
        repeats = scope.loops or scope.in_func
        return [f"{element} {'+=' if is_integer and repeats else '='} {name}"]
    checksum, dtype = scope.checksum
    words = []
    for member, part in kind.members.items():
        for position in itertools.product(*map(range, part.shape)):
            text = name + (member and f".{member}") + (str(list(position)) if position else "")
            text, actual = bits_of(text, part.dtype) if part.dtype.is_float else (text, part.dtype)
            words.append(cast(text, actual, dtype))
            if actual.bits > dtype.bits:
                words.append(cast(f"{text} >> 32", actual, dtype))
    return [f"{checksum} = {checksum} * 31 + ({checksum} >> 13) + {word}" for word in words]


def observe_value(scope, text, kind):
    name = scope.program.fresh("x")
    return [f"{name} = {text}", *observe(scope, name, kind)]


def store(scope):
    """Writes or updates all or part of an element that belongs to this iteration."""
    dice, content = scope.dice, any_content(scope)
    array, place = places.own_element(scope, content)
    if isinstance(array.element, StructType) and dice.chance(0.4):
        return [f"{place} = {expression(scope, array.element)}"]
    suffix, kind = places.part_of(scope, array.element)
    place += suffix
    depth = dice.pick(0, 1, 1, 2) if not kind.shape else dice.pick(0, 1)
    value = value_for(scope.sometimes_uniform(0.1), kind, content, depth)
    if dice.chance(0.6):
        return [f"{place} = {value}"]
    if kind.dtype.is_float and content is Content.ANYTHING and may_round(scope, kind):
        if dice.chance(0.7):
            return [f"{place} = {place} * {kind.dtype}(0.75) + {value}"]
    atomic = dice.pick(*atomics_for(kind, content))
    if dice.chance(0.25):
        return [f"{place} = {combined(atomic, place, value)}"]
    return [atomic_statement(scope, atomic, place, value)]


def copy(scope):
    """Moves an element with little or no arithmetic, so that the loop is all memory accesses."""
    dice = scope.dice
    element = places.any_element(scope)
    if isinstance(element, StructType) or dice.chance(0.7):
        source = places.new_array(scope, element, len(places.any_indices(scope)), Role(Use.INPUT))
        value = places.element_at(scope, source, places.indices_for(scope, source))
    else:
        value = load(scope, element)
    return [f"{places.new_own_element(scope, element=element)[1]} = {value}"]


def store_neighbours(scope):
    """Fills a few adjacent elements for each iteration, or most of them, in any order."""
    dice, length = scope.dice, scope.dice.randint(2, 5)
    kind, start = Type(dice.pick(*scope.program.dtypes)), places.flat_index(scope)
    is_flat = dice.chance(0.6)
    slots = dice.shuffled(range(length))[: dice.pick(length, length, length - 1)]

    def element(array, slot):
        indices = [start * length + slot] if is_flat else [start, as_index(slot)]
        return places.element_at(scope, array, indices, writes=array is target)

    target = places.new_array(scope, kind, 2 - is_flat, Role(Use.RESERVED))
    if dice.chance(0.5):
        return [f"{element(target, slot)} = {expression(scope, kind, 0)}" for slot in slots]
    source = places.new_array(scope, kind, 2 - is_flat, Role(Use.INPUT))
    return [f"{element(target, s)} = {element(source, dice.randrange(length))}" for s in slots]


def store_half_result(scope):
    """Math functions of f16 are too coarse to be summed, so their results are only stored."""
    _, element = places.new_own_element(scope, Content.ROUGH, Type(F16), Use.RESERVED)
    return [f"{element} = {rough(scope, Type(F16))}"]


def _accumulator_indices(scope):
    dice = scope.dice
    form = dice.weighted({"fixed": 4, "bins": 3, "rows": 1.5, "anywhere": 3})
    if form == "fixed":
        return dice.pick([], [places.uniform_index(scope)])
    if form == "bins":
        return [places.computed_index(scope) for _ in range(dice.pick(1, 1, 2))]
    if form == "rows":
        return [scope.program.uniform("t") + dice.pick(0, 1, 1, 2), places.any_index(scope)]
    return places.any_indices(scope)


def accumulate(scope, content=None, value=None, kind=None):
    """An atomic on an element that other iterations update too, with no use for the old value."""
    dice, loop = scope.dice, scope.loop
    content = content or (Content.POWERS if dice.chance(0.04) else any_content(scope))
    arrays = [
        array
        for array in loop.arrays(Use.ACCUMULATED)
        if array.content is content and kind in (None, array.element)
        if isinstance(array.element, Type) and places.can_reach(scope, array)
    ]
    if arrays and dice.chance(0.6):
        array = dice.pick(*arrays)
        indices = places.indices_for(scope, array)
    else:
        indices = [scope.natural(index) for index in _accumulator_indices(scope)]
        array = places.claim(scope, indices, Role(Use.ACCUMULATED), content, kind)
        indices = places.fitted(scope, array, indices)
    suffix, part = ("", kind) if kind else places.part_of(scope, array.element)
    role = loop.roles[array]
    atomic = role.atomic = role.atomic or dice.pick(*atomics_for(part, content))
    atomic = dice.pick("add", "add", "sub") if atomic in ("add", "sub") else atomic
    lines = []
    for _ in range(dice.pick(1, 1, 1, 2, 3) if indices and not value else 1):
        place = places.element_at(scope, array, indices, writes=True) + suffix
        term = value or value_for(scope.sometimes_uniform(0.15), part, content, dice.pick(0, 1))
        if atomic == "mul" and not part.dtype.is_float:  # Even factors would soon leave zero.
            term = f"({term} | {part.dtype}(1))"
        lines.append(atomic_statement(scope, atomic, place, term))
        indices = places.fitted(scope, array, [*indices[:-1], *(i + 1 for i in indices[-1:])])
    return lines


def accumulate_halves(scope):
    """A sum of f16, which is exact only up to 2,048, and so needs a scope that runs few times."""
    array = places.new_array(scope, Type(F16), 1, Role(Use.RESERVED), Content.COUNT)
    element = places.element_at(scope, array, [places.computed_index(scope)], writes=True)
    return [f"{element} += ti.cast({expression(scope, INTEGER, 0)} % 3 - 1, ti.f16)"]


def use_own_atomic(scope):
    """An atomic whose old value is used, on an element that belongs to this iteration."""
    content = scope.dice.pick(Content.ANYTHING, Content.ANYTHING, Content.WHOLE)
    array, place = places.own_element(scope, content)
    suffix, kind = places.part_of(scope, array.element)
    atomic, value = scope.dice.pick(*atomics_for(kind, content)), value_for(scope, kind, content, 0)
    if scope.dice.chance(0.3):
        return observe_value(scope, swap(scope, place + suffix, kind, value), kind)
    return observe_value(scope, f"ti.atomic_{atomic}({place}{suffix}, {value})", kind)


def next_slot(scope, name):
    """A variable that holds a count, as an index. At most one is taken by each run of the scope."""
    if scope.loops or scope.in_func:
        return Index(name, 0, 0) % 61
    return Index(name, 0, scope.loop.iterations - 1)


def new_count(scope):
    indices = scope.dice.pick([], [as_index(0)])
    count = places.new_array(scope, INTEGER, len(indices), Role(Use.RESERVED), Content.COUNT)
    return places.element_at(scope, count, indices, writes=True, may_use_twin=False)


def draw_ticket(scope):
    """Uses the old value of a shared count in a way that does not depend on who gets which."""
    name, test = scope.program.fresh("x"), condition(scope, 0)
    drawn = places.new_array(scope, INTEGER, 1, Role(Use.RESERVED))
    element = places.element_at(scope, drawn, [next_slot(scope, name)], writes=True)
    lines = [f"{name} = ti.atomic_add({new_count(scope)}, 1)", f"{element} += {name} + 1"]
    return [f"if {test}:", *indented(lines)] if scope.dice.chance(0.6) else lines


def claim_once(scope):
    """Counts the claims that find a shared element unclaimed, whichever iterations make them."""
    claims = places.new_array(scope, INTEGER, 1, Role(Use.RESERVED), Content.COUNT)
    element = places.element_at(scope, claims, [places.computed_index(scope)], writes=True)
    claim = scope.dice.pick(f"ti.atomic_exchange({element}, 7)", f"ti.atomic_cas({element}, 0, 7)")
    return [f"if {claim} == 0:", *indented([f"{new_count(scope)} += 1"])]


def print_value(scope):
    return [f"print({expression(scope, INTEGER, 1)})"]


def inner_loop(scope, prefers_rows=False):
    """The first line of a `for` inside a top-level loop, and the scope of its body."""
    dice, program = scope.dice, scope.program
    name, width = program.fresh("k"), program.uniform("width")
    has_room = scope.runs * scope.greatest(width) <= 2 * MOST_RUNS
    form = dice.weighted(
        {
            "row": has_room and (20 if prefers_rows else 2),
            "constant": 3,
            "unrolled": prefers_rows and 1,
            "varying": 4,
        }
    )
    begin, step = as_index(dice.pick(0, 0, 0, 0, 1)), dice.pick(1, 1, 1, 1, 1, 1, 2, -1, -2)
    if form == "row":
        end = width
    elif form == "varying":
        begin = places.index_below(scope, 3) if dice.chance(0.3) else begin
        end = dice.pick(program.uniform("t"), places.index_below(scope, dice.pick(5, 7)))
        step = places.index_below(scope, 2) + 1 if dice.chance(0.1) else step
    else:
        end = as_index(dice.pick(2, 3, 4, 8) if has_room and form == "constant" else 3)
    step = as_index(step)
    if step.constant == 1:
        bounds = [end] if begin.constant == 0 else [begin, end]
    else:
        bounds = [end - 1, begin - 1, step] if scope.least(step) < 0 else [begin, end, step]
    counter = Index(name, begin.low, end.high - 1, any(bound.is_i64 for bound in bounds))
    body = scope.nested(
        live=scope.live & (end.high > begin.low),
        runs=scope.runs * max(1, scope.greatest(end) * 2 // 3),
        loops=scope.loops + 1,
    )
    body.inner.append(counter)
    if not counter.is_i64:
        body.readable[name] = body.uniform[name] = INTEGER
    space = f"range({', '.join(map(str, bounds))})"
    return f"for {name} in {f'ti.static({space})' if form == 'unrolled' else space}:", body


def walk_row(scope):
    """A short inner loop that mostly reads and writes along each iteration's own row."""
    header, body = inner_loop(scope, prefers_rows=True)
    lines = []
    for _ in range(scope.dice.pick(1, 1, 2)):
        lines += scope.dice.weighted({store: 4, copy: 2, accumulate: 2})(body)
    if scope.dice.chance(0.15):
        lines = [f"if {condition(body, 0)}:", *indented(lines)]
    return [header, *indented(lines)]


def fold_row(scope):
    """An inner loop that folds a value into a variable: a sum, a least value and the like."""
    dice = scope.dice
    content = any_content(scope) if scope.may_store else Content.ANYTHING
    dtype = dice.pick(*scope.program.dtypes) if content is Content.ANYTHING else dice.pick(F32, F64)
    kind = Type(dtype, scope.program.shapes[0] if dice.chance(0.1) else ())
    atomics = atomics_for(kind, content) + ["min", "max"] * (content is not Content.ROUGH)
    # Without fast_math, a float sum in an inner loop keeps its order.
    atomic = dice.pick(*atomics, *["add"] * 3 * may_round(scope, kind))
    name = scope.program.fresh("x")
    start = value_for(scope, kind, Content.WHOLE if content is Content.ROUGH else content, 0)
    header, body = inner_loop(scope, prefers_rows=True)
    is_plain = content is Content.ANYTHING and dice.chance(0.5)
    term = load(body, kind) if is_plain else value_for(body, kind, content)
    if dice.chance(0.5):
        lines = [atomic_statement(scope, atomic, name, term)]
    else:
        lines = [f"{name} = {combined(atomic, name, term)}"]
    if dice.chance(0.15):
        lines = [f"if {condition(body, 0)}:", *indented(lines)]
    if content is not Content.ROUGH and dice.chance(0.15):  # A running total is no reduction.
        lines += observe(body, name, kind)
    if content is Content.ROUGH and dice.chance(0.4):
        ending = accumulate(scope, content, name, kind)
    else:
        ending = observe(scope, name, kind, content)
    return [f"{name} = {start}", header, *indented(lines), *ending]


def any_update(scope):
    has_room = scope.loops < 2 and scope.runs < MOST_RUNS
    is_seldom_run = not (scope.loops or scope.in_func) and scope.loop.iterations.max() < 1000
    forms = {
        store: 10,
        copy: 3,
        store_neighbours: 1,
        store_half_result: 0.15,
        accumulate: 6,
        accumulate_halves: is_seldom_run and 0.2,
        use_own_atomic: 1,
        draw_ticket: 0.5,
        claim_once: 0.4,
        print_value: 0.1,
        walk_row: has_room and 3,
        fold_row: has_room and 3,
    }
    return scope.dice.weighted(forms)(scope)
