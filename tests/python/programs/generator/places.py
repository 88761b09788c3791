"""Chooses arrays, the indices at which to access them, and the parts of their elements."""

import math

import numpy as np

from programs.datatypes import F16, F32, F64, I16, I32, I64, U1, U8, U16, StructType, Type
from programs.generator.arrays import Array, Content, Kind
from programs.generator.indices import Index, as_index
from programs.generator.scope import Role, Use

MOST_ELEMENTS = 20_000  # Past this, an array's indices are wrapped round instead of growing it.


# Arrays


def any_element(scope, content=Content.ANYTHING):
    dice, program = scope.dice, scope.program
    if content is Content.ANYTHING:
        dtype = U1 if dice.chance(0.03) else dice.pick(*program.dtypes)
    else:
        dtype = dice.pick(F32, F32, F64)
    form = dice.weighted({"scalar": 12, "shaped": 3, "struct": content is Content.ANYTHING})
    if form == "struct":
        return program.struct
    return Type(dtype, dice.pick(*program.shapes) if form == "shaped" and dtype is not U1 else ())


def new_array(scope, element, axes, role, content=Content.ANYTHING, kind=None):
    dice, program = scope.dice, scope.program
    needs_field = isinstance(element, StructType) or not axes
    kind = kind or dice.weighted(
        {
            Kind.NUMPY: not needs_field and 7,
            Kind.NDARRAY: not needs_field and 1,
            Kind.FIELD: 1,
            Kind.CAPTURED_FIELD: 1,
            Kind.VARIABLE: not axes and isinstance(element, Type) and not scope.in_func and 3,
        }
    )
    array = Array(program.fresh("a"), kind, element, content, (0,) * axes, [])
    if array.is_field:
        if content is not Content.PERMUTATION and dice.chance(0.3):
            array.least = tuple(dice.pick(0, -1, -1, -2, -5) for _ in range(axes))
        if axes > 1 and dice.chance(0.4):
            array.order = tuple(dice.shuffled(range(axes)))
        array.is_soa = (isinstance(element, StructType) or element.shape) and dice.chance(0.5)
    elif kind is not Kind.VARIABLE:
        array.name = f"d.{array.name}" if program.has_dataclass else array.name
        if program.has_twins and dice.chance(0.5):
            array.twin = f"{array.name}_twin"
    if kind is Kind.NUMPY and dice.weighted({"compact": 6, "strided": 1}) == "strided":
        _make_strided(dice, array)
    array.high = [np.zeros(len(program.launches), int) for _ in range(axes)]
    program.arrays.append(array)
    if role:
        scope.loop.roles[array] = role
    return array


def _make_strided(dice, array):
    count = array.axes + len(array.element.shape)
    moved = count if dice.chance(0.2) else array.axes
    steps = [1] * count
    if moved > 1 and dice.chance(0.5):
        array.order = (*dice.shuffled(range(moved)), *range(moved, count))
    if not array.order or dice.chance(0.4):
        steps[dice.randrange(moved)] = dice.pick(2, 3, -1, -1, -2)
    array.order, array.steps = array.order or tuple(range(count)), tuple(steps)


def claim(scope, indices, role, content=Content.ANYTHING, element=None):
    """An array with no role in this loop that can take these indices: an earlier loop's, or new."""

    def suits(array):
        return (
            array not in scope.loop.roles
            and (array.axes, array.content, array.ends) == (len(indices), content, None)
            and (array.element == element if element else _is_usual(array))
            and can_reach(scope, array)
            and not _is_too_large(scope, array, indices)
        )

    earlier = list(filter(suits, scope.program.arrays))
    if earlier and scope.dice.chance(0.7):
        array = scope.dice.pick(*earlier)
        scope.loop.roles[array] = role
        return array
    return new_array(scope, element or any_element(scope, content), len(indices), role, content)


def _is_usual(array):
    """Whether `any_element` could have given its element. Sums of f16 would not be exact."""
    return array.content is Content.ANYTHING or array.element.dtype is not F16


def claim_subject(scope, role):
    """Usually the array that the loop runs over, if there is one and it has no role yet."""
    subject = scope.loop.subject
    if not subject or subject in scope.loop.roles or scope.dice.chance(0.2):
        return None
    scope.loop.roles[subject] = role
    return subject


def can_reach(scope, array):
    return array.kind is not Kind.VARIABLE or not scope.in_func


def _is_too_large(scope, array, indices):
    extents = (int(high.max()) + 1 for high in array.grown(indices, scope.live))
    return math.prod(extents) > MOST_ELEMENTS


def element_at(scope, array, indices, writes=False, may_use_twin=True):
    """The text of an element, at indices that the array has or can grow to have."""
    for index, least in zip(indices, array.least, strict=True):
        assert scope.always(index.low >= least)
    for index, end in zip(indices, array.ends or ()):
        assert scope.always(index.high < end.high)
    array.high = array.grown(indices, scope.live)
    array.is_written |= writes
    if array.kind is Kind.VARIABLE:
        return f"{array.name}_value"
    name = array.twin if array.twin and may_use_twin and scope.dice.chance(0.5) else array.name
    return f"{name}[{_subscript(scope, indices)}]"


def _subscript(scope, indices):
    """In a grouped loop, this is `I` or `I` plus a constant vector where it can be."""
    texts, counters = [index.text for index in indices], scope.loop.counters
    may_differ = scope.in_func and scope.loop.is_ordered  # A call may pass on other counters.
    if scope.loop.is_grouped and len(texts) == len(counters) and not may_differ:
        nearby = [{(c.index + step).text: step for step in range(-3, 4)} for c in counters]
        steps = [near.get(text) for near, text in zip(nearby, texts)]
        if None not in steps:
            return f"I + ti.Vector({steps})" if any(steps) else "I"
    return ", ".join(texts) or "None"


def guarded(scope, array, indices, guards):
    """The same indices, under the tests that this adds to `guards` to keep them in range."""
    safe = []
    for axis, index in enumerate(indices):
        least, end = as_index(array.least[axis]), array.ends and array.ends[axis]
        if not scope.always(index.low >= least.low):
            guards.append(scope.dice.pick(f"{index} >= {least}", f"{index} > {least - 1}"))
            index = index.known_at_least(least)
        if end and not scope.always(index.high < end.high):
            guards.append(f"{index} < {end}")
            index = index.known_at_most(end - 1)
        safe.append(index)
    return safe


def fitted(scope, array, indices):
    """Indices like these, but clamped, moved or wrapped round where they would not fit."""
    safe = []
    for axis, index in enumerate(indices):
        least, end = as_index(array.least[axis]), array.ends and array.ends[axis]
        if not scope.always(index.low >= least.low):
            moved = index + (least.low - scope.least(index))
            index = scope.dice.pick(moved, moved, index.raised_to(least))
        if end and not scope.always(index.high < end.high):
            index = scope.dice.pick(index.lowered_to(end - 1), index % (end - least) + least)
        safe.append(index)
    for axis in range(0 if array.ends else array.axes):
        if _is_too_large(scope, array, safe) and not scope.always(safe[axis].high < 4):
            safe[axis] %= scope.dice.pick(2, 3, 4)
    return safe


# Indices that any number of iterations may share


def uniform_index(scope):
    dice, uniform = scope.dice, scope.program.uniform
    constant, last = as_index(dice.pick(0, 0, 1, 2)), dice.pick(*scope.loop.counters).span - 1
    return dice.pick(constant, constant, uniform("t"), uniform("t") + 1, last)


def divisor(scope):
    """A positive number that is the same for all iterations."""
    spans = [counter.span for counter in scope.loop.counters]
    constant = as_index(scope.dice.pick(2, 3, 4, 4, 7, 8, 16))
    return scope.dice.pick(constant, constant, scope.program.uniform("gap"), *spans)


def one_to_one(scope, counter):
    """An index, never negative, that differs for each value of the counter."""
    dice, index = scope.dice, counter.index
    form = dice.weighted({"unit": 10, "moved": 3, "reversed": 2, "strided": 3})
    if form == "moved":
        index += dice.pick(1, 1, 2, 5, -1, scope.program.uniform("t"), scope.program.uniform("gap"))
    elif form == "reversed":
        index = counter.span - 1 - counter.position
    elif form == "strided":
        factor = dice.randint(2, 5) if len(scope.loop.counters) == 1 else 2
        index = index << 1 if factor == 2 and dice.chance(0.4) else index * factor
        index += dice.randrange(factor)
    return scope.natural(index)


def flat_index(scope):
    """The loop's counters as one index, such as `i * columns + j` or `i * 64 + j`."""
    counters = scope.loop.counters
    counters = counters[::-1] if scope.dice.chance(0.15) else counters
    flat = counters[0].position
    for counter in counters[1:]:
        longest = max(int(np.max(counter.span.high)), 1)
        power = (longest - 1).bit_length()
        padded = [flat * longest, flat * 2**power, flat << power, flat * max(longest, 64)]
        padded = [row for row in padded if scope.greatest(row) < MOST_ELEMENTS // 4]
        flat = scope.dice.pick(*[flat * counter.span] * 3, *padded) + counter.position
    return flat


def looked_up(scope, at, bound, content=Content.INDICES):
    """An index below `bound` that is read from a new array."""
    narrow = [I16, U16] * (scope.greatest(bound) < 2**15) + [U8] * (scope.greatest(bound) < 2**8)
    dtype = scope.dice.pick(I32, I32, I32, I32, I64, *narrow)
    kind = scope.dice.pick(Kind.FIELD, Kind.CAPTURED_FIELD) if not at else None
    table = new_array(scope, Type(dtype), len(at), Role(Use.RESERVED), content, kind)
    table.bound = bound
    text = element_at(scope, table, at)
    text = f"ti.cast({text}, ti.i32)" if dtype in narrow else text
    return Index(text, 0, np.maximum(bound.high, 1) - 1, dtype is I64)


def computed_index(scope, bound=None):
    """An index that no analysis can predict."""
    dice, bound = scope.dice, as_index(bound or divisor(scope))
    names = [name for name, kind in scope.writable.items() if kind in (Type(I32), Type(I64))]
    if names and dice.chance(0.5):
        name = dice.pick(*names)
        return Index(name, 0, 0, scope.writable[name] == Type(I64)) % bound
    if not scope.counters:
        return looked_up(scope, dice.pick([], [as_index(0)]), bound)
    at = dice.pick([flat_index(scope)], [scope.natural(c.index) for c in scope.counters])
    return looked_up(scope, at, bound)


def any_index(scope):
    dice = scope.dice
    varies = bool(scope.counters)
    form = dice.weighted(
        {
            "counter": varies and 8,
            "neighbour": varies and 3,
            "flat": len(scope.counters) > 1 and 3,
            "divided": varies and 2,
            "inner": bool(scope.inner) and 4,
            "window": varies and bool(scope.inner) and 5,
            "known": bool(scope.known) and 8,
            "uniform": 2,
            "computed": 3,
        }
    )
    counter = dice.pick(*scope.loop.counters)
    if form == "counter":
        return one_to_one(scope, counter)
    if form == "neighbour":
        return counter.index + dice.pick(-1, -1, 1, 1, -2, 3, scope.program.uniform("u"))
    if form == "flat":
        return flat_index(scope) + dice.pick(0, 0, 1, -1)
    if form == "divided":
        by = divisor(scope)
        return dice.pick(counter.index // by, counter.index % by, (counter.index + 1) % by)
    if form == "window":
        pitch = dice.pick(1, 2, 3, scope.program.uniform("width"), scope.program.uniform("width"))
        return counter.index * pitch + dice.pick(*scope.inner)
    if form in ("inner", "known"):
        return dice.pick(*getattr(scope, form))
    return uniform_index(scope) if form == "uniform" else computed_index(scope)


def any_indices(scope, axes=None):
    """An index for each axis. Most often they are the counters, as in `a[i, j]` or `a[i, k]`."""
    dice = scope.dice
    terms = [counter.index for counter in scope.counters] + scope.inner[-1:]
    if axes is None:
        axes = dice.pick(len(terms), len(terms), len(terms), len(terms), 1, 1, 2)
    if axes == 2 and len(terms) == 1 and dice.chance(0.4):
        by = divisor(scope)
        return [terms[0] // by, terms[0] % by]
    if dice.chance(0.45 if axes == 1 else 0.2):
        return [any_index(scope) for _ in range(axes)]
    while len(terms) > axes:
        terms.pop(dice.randrange(len(terms)))
    terms = [term + dice.pick(1, -1, 2) if dice.chance(0.15) else term for term in terms]
    while len(terms) < axes:
        terms.insert(dice.pick(0, len(terms)), dice.pick(as_index(0), uniform_index(scope)))
    return dice.shuffled(terms) if dice.chance(0.15) else terms


def index_below(scope, bound):
    """An index for a short axis, such as a vector's."""
    dice, bound = scope.dice, as_index(bound)
    if scope.inner and dice.chance(0.7):
        index = scope.inner[-1]
        return index if scope.always(index.high < bound.high) else index % bound
    if dice.chance(0.55):
        return as_index(dice.randrange(max(scope.least(bound), 1)))
    terms = [scope.program.uniform("u"), *(counter.index for counter in scope.counters)]
    return computed_index(scope, bound) if dice.chance(0.4) else dice.pick(*terms) % bound


# Indices that belong to one iteration


def own_indices(scope):
    """A function from a scope to indices that no other iteration gets from it.

    An iteration may own many elements, such as a row, and the function then picks among them.
    """
    dice, top = scope.dice, scope.loop.top
    if len(top.counters) > 1 and dice.chance(0.25):
        indices = [flat_index(top)]
    else:
        indices = [one_to_one(top, counter) for counter in top.counters]
        indices = dice.shuffled(indices) if dice.chance(0.15) else indices
    is_one = len(indices) == 1
    is_modest = math.prod(top.greatest(index) + 1 for index in indices) < MOST_ELEMENTS // 4
    many = is_modest and (12 if scope.inner else 1)
    form = dice.weighted(
        {
            "one": 14,
            "scattered": is_one and 2,
            "split": is_one and 1,
            "in a column": 1,
            "in a row": is_modest,
            "a row": many,
            "a column": many / 3,
            "a run": many / 2,
        }
    )
    if form == "scattered":
        (at,) = indices
        count = Index("", at.high + 1, at.high + 1)
        indices = [looked_up(top, [at], count, Content.PERMUTATION)]
    elif form == "split":
        by = divisor(top)
        indices = [indices[0] // by, indices[0] % by]
    elif form == "in a column":
        indices.append(as_index(0))
    elif form == "in a row":
        indices.insert(0, scope.program.uniform("t") + dice.pick(0, 1))
    elif form != "one":
        length = scope.program.uniform("width")
        length = length if scope.inner and dice.chance(0.7) else dice.randint(2, 5)
        *outer, last = indices
        return {
            "a row": lambda at: [*indices, index_below(at, length)],
            "a column": lambda at: [index_below(at, length), *indices],
            "a run": lambda at: [*outer, last * length + index_below(at, length)],
        }[form]
    return lambda at: indices


def new_own_element(scope, content=Content.ANYTHING, element=None, use=Use.OWNED):
    """An array that this loop has not used yet, and the text of an element that is ours alone."""
    counters = [counter.index for counter in scope.loop.counters]
    if content is Content.ANYTHING and not element:
        if subject := claim_subject(scope, Role(use, lambda at: counters)):
            return subject, element_at(scope, subject, counters, writes=True)
    role = Role(use, own_indices(scope))
    indices = role.own_indices(scope)
    array = claim(scope, indices, role, content, element)
    return array, element_at(scope, array, indices, writes=True)


def own_element(scope, content=Content.ANYTHING):
    """An array and the text of an element that can be written with no regard to order."""
    uses = (Use.OWNED, Use.SHARED)
    arrays = [a for a in scope.loop.arrays(*uses) if a.content is content and can_reach(scope, a)]
    if not arrays or scope.dice.chance(0.5):
        return new_own_element(scope, content)
    array = scope.dice.pick(*arrays)
    return array, element_at(scope, array, indices_for(scope, array), writes=True)


def indices_for(scope, array):
    """Indices that suit the array's role in the loop."""
    role = scope.loop.roles[array]
    if role.use is Use.OWNED:
        return role.own_indices(scope)
    return fitted(scope, array, any_indices(scope, array.axes))


def readable_array(scope, wanted):
    """An array that an expression may read, some part of whose element has the wanted shape.

    Floats that the loop writes are left out. Reading one could by chance make `x = x + e`, which
    the compiler may regroup.
    """

    def suits(array):
        shapes = [member.shape for member in array.element.members.values()]
        has_part = not wanted.shape or wanted.shape in shapes
        is_number = array.content in (Content.ANYTHING, Content.WHOLE, Content.POWERS)
        return has_part and is_number and can_reach(scope, array)

    def has_dtype(array):
        return any(member.dtype is wanted.dtype for member in array.element.members.values())

    dice, loop = scope.dice, scope.loop
    written = loop.arrays(Use.OWNED, Use.SHARED) if scope.counters else []
    used = loop.arrays(Use.INPUT) + [array for array in written if not array.has_floats]
    unused = [array for array in scope.program.arrays if array not in loop.roles]
    if dice.chance(0.7):
        used, unused = ([a for a in arrays if has_dtype(a)] for arrays in (used, unused))
    for arrays, probability in ((unused, 0.35), (used, 0.65)):
        if (arrays := list(filter(suits, arrays))) and dice.chance(probability):
            array = dice.pick(*arrays)
            loop.roles.setdefault(array, Role(Use.INPUT))
            return array
    element = wanted if wanted.shape or dice.chance(0.75) else any_element(scope)
    terms = len(scope.counters) + bool(scope.inner)
    axes = dice.pick(terms, terms, terms, terms, terms, 1, 1, 2)
    return new_array(scope, element, axes, Role(Use.INPUT))


# Parts of elements


def member_of(scope, kind, shape=()):
    """The suffix that names one member of a struct, and its type. Other types are left whole."""
    members = [item for item in kind.members.items() if not shape or item[1].shape == shape]
    name, member = scope.dice.pick(*members)
    return name and f".{name}", member


def component_of(scope, kind, is_constant=False):
    """The suffix that names one number in a value of this type, and that number's type."""
    suffix, member = member_of(scope, kind)
    if member.shape:
        choose = scope.dice.randrange if is_constant else lambda bound: index_below(scope, bound)
        suffix += f"[{', '.join(str(choose(extent)) for extent in member.shape)}]"
    return suffix, Type(member.dtype)


def part_of(scope, kind, is_constant=False):
    """The suffix and type of a number, a vector or a matrix in a value of this type."""
    if scope.dice.chance(0.5):
        return member_of(scope, kind)
    return component_of(scope, kind, is_constant)
