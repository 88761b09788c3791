"""Writes statements by which iterations depend on each other, and near misses that only seem to.

Each pattern has two parts that vary independently: which elements meet, and what is done with
them. In a loop that may have any dependence, the patterns use computed indices, run-time distances
and guards, and a near miss is often moved just far enough to hit. In any other loop they keep to
what is certain, or to true misses.
"""

import dataclasses

from programs.datatypes import U1, Type
from programs.generator import places, updates
from programs.generator.arrays import Array, Content
from programs.generator.expressions import (
    INTEGER,
    condition,
    expression,
    may_round,
    value_for,
)
from programs.generator.indices import Index, as_index
from programs.generator.scope import Dependences, Role, Scope, Use, indented


@dataclasses.dataclass
class Shared:
    """An array that iterations meet in, and the part of its elements that they use."""

    scope: Scope
    array: Array
    suffix: str
    kind: Type

    @classmethod
    def claim(cls, scope, indices, element=None, may_be_subject=False):
        dice, is_ordered = scope.dice, scope.loop.is_ordered
        role = Role(Use.RESERVED)
        content = Content.WHOLE if not element and dice.chance(0.12) else Content.ANYTHING
        array = may_be_subject and places.claim_subject(scope, role)
        array = array or places.claim(scope, indices, role, content, element)
        if is_ordered and not array.has_floats and dice.chance(0.25):
            role.use = Use.SHARED
        is_constant = not is_ordered or dice.chance(0.6)
        return cls(scope, array, *places.part_of(scope, array.element, is_constant))

    def at(self, indices):
        # A dependence through two parameters is not certain, since they might be two arrays.
        may_use_twin = self.scope.loop.is_ordered
        element = places.element_at(
            self.scope, self.array, indices, writes=True, may_use_twin=may_use_twin
        )
        return element + self.suffix

    def near(self, indices):
        return self.at(places.fitted(self.scope, self.array, indices))

    def value(self):
        if self.kind == INTEGER and self.scope.dice.chance(0.25):
            return "ti.i32(1)"
        depth = self.scope.dice.pick(0, 0, 1)
        return value_for(self.scope, self.kind, self.array.content, depth)

    def derived(self, *sources):
        """A new value that depends on these. Any sum in it is exact, in case it is regrouped."""
        dice, dtype = self.scope.dice, self.kind.dtype
        old = sources[0]
        for source in sources[1:]:
            old = f"ti.max({old}, {source})" if dtype.is_float else f"({old} ^ {source})"
        forms = [
            updates.combined(atomic, *operands)
            for atomic in updates.atomics_for(self.kind, self.array.content)
            for operands in ([old, "{}"], ["{}", old])
        ]
        if dtype.is_float and self.array.content is Content.ANYTHING:
            forms += [f"{old} * {dtype}(0.75) + {{}}"] * 8 * may_round(self.scope, self.kind)
        elif dtype is not U1 and not dtype.is_float:
            forms += [f"{old} * {dtype}(3) + {{}}"] * 8
        return dice.pick(*forms).replace("{}", self.value())


def _interlude(scope):
    """Sometimes an unrelated statement, to stand between the two ends of a dependence."""
    return updates.store(scope) if scope.dice.chance(0.25) else []


def _carry(shared, target, *sources):
    """Statements that write `target` and read `sources`, in one order or another."""
    scope, kind = shared.scope, shared.kind
    dice, name = scope.dice, scope.program.fresh("x")
    form = dice.weighted(
        {"at once": 8, "read first": 3, "write first": 2, "atomic": not kind.dtype.is_float and 2}
    )
    if form == "at once":
        return [f"{target} = {shared.derived(*sources)}"]
    if form == "atomic":
        atomic = dice.pick(*updates.atomics_for(kind, Content.ANYTHING))
        return [updates.atomic_statement(scope, atomic, target, shared.derived(*sources))]
    read = [f"{name} = {sources[0]}"]
    if form == "write first":
        written = [f"{target} = {shared.derived(target, *sources[1:])}"]
        return [*written, *_interlude(scope), *read, *updates.observe(scope, name, kind)]
    lines = [*read, *_interlude(scope), f"{target} = {shared.derived(name, *sources[1:])}"]
    return lines + (updates.observe(scope, name, kind) if dice.chance(0.5) else [])


def _under(scope, tests, lines, are_bounds=False):
    """Runs lines only if all the tests pass, by an `if` or by skipping the rest of the body.

    Skipping guards whatever follows too, which stays certain only if the tests are of bounds.
    """
    if not tests:
        return lines
    test = " and ".join(dict.fromkeys(tests))
    may_skip = are_bounds or scope.loop.dependences is not Dependences.CERTAIN
    if may_skip and not scope.loops and scope.dice.chance(0.3):
        return [f"if not ({test}):", *indented(scope.leave), *lines]
    if scope.dice.chance(0.15):
        return [f"if not ({test}):", "    pass", "else:", *indented(lines)]
    return [f"if {test}:", *indented(lines)]


def _colour_test(scope, colours=2):
    """The test that picks the cells of one colour on a chequered board."""
    total = sum((counter.index for counter in scope.counters[1:]), scope.counters[0].index)
    colour = scope.dice.pick(0, 1, scope.program.uniform("t") % colours)
    if colours == 2 and scope.dice.chance(0.3):
        return f"({total}) & 1 {scope.dice.pick('==', '!=')} {colour}"
    return f"{total % colours} == {colour}"


def _uncertain_tests(scope):
    """No test or one, of a kind that makes a dependence uncertain."""
    if not scope.loop.is_ordered or scope.dice.chance(0.6):
        return []
    if scope.dice.chance(0.3):
        return [_colour_test(scope, scope.dice.pick(2, 3))]
    return [condition(scope, scope.dice.pick(0, 1))]


# Dependences


def chain(scope):
    """Each iteration reads what an earlier one wrote, or what a later one will: `h[i - k]`."""
    dice, program, counters = scope.dice, scope.program, scope.counters
    is_ordered = scope.loop.is_ordered
    is_flat = is_ordered and len(counters) > 1 and dice.chance(0.2)
    is_plain = not is_flat and dice.chance(0.6)
    if is_flat:
        target, units = [places.flat_index(scope)], [dice.pick(1, counters[-1].span)]
    else:
        factors = [1 if is_plain else dice.pick(1, 1, 2, 3, -1) for _ in counters]
        target = [
            counter.span - 1 - counter.position if factor < 0 else counter.index * factor
            for counter, factor in zip(counters, factors)
        ]
        units = [counter.step * abs(factor) for counter, factor in zip(counters, factors)]

    def source():
        along, moved = dice.randrange(len(target)), []
        for axis, (index, unit) in enumerate(zip(target, units)):
            far = dice.pick(2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64)
            distance = as_index(dice.pick(1, 1, 2, far) if axis == len(target) - 1 else 1)
            if is_ordered and dice.chance(0.3):
                distance = program.uniform(dice.pick("gap", "gap", "u", "t"))
            distance = distance * unit if axis == along or dice.chance(0.3) else 0
            moved.append(index - distance if dice.chance(0.65) else index + distance)
        return moved

    accesses = [target, *(source() for _ in range(dice.pick(1, 1, 1, 2)))]
    shared = Shared.claim(scope, accesses[-1], may_be_subject=is_plain)
    if not shared.array.ends and dice.chance(0.5):  # Leave a margin, so that no test is needed.
        margins = [max(0, *(-scope.least(index) for index in axis)) for axis in zip(*accesses)]
        accesses = [[i + margin for i, margin in zip(access, margins)] for access in accesses]
    tests = []
    texts = [shared.at(places.guarded(scope, shared.array, a, tests)) for a in accesses]
    if dice.chance(0.25):
        texts[0], texts[1] = texts[1], texts[0]
    tests += _uncertain_tests(scope)
    return _under(scope, tests, _carry(shared, *texts), are_bounds=not is_ordered)


def crossing(scope):
    """Two accesses at no fixed distance: `h[2 * i]` and `h[i]`, or `m[j, i]` and `m[i, j]`."""
    dice = scope.dice
    target = [places.one_to_one(scope, counter) for counter in scope.counters]
    form = dice.weighted({"scaled": 3, "anywhere": 3, "transposed": len(target) > 1 and 3})
    if form == "scaled":
        source = [places.one_to_one(scope, counter) for counter in scope.counters]
    else:
        source = target[::-1] if form == "transposed" else places.any_indices(scope, len(target))
    shared = Shared.claim(scope, target, may_be_subject=True)
    first, second = dice.shuffled([shared.near(target), shared.near(source)])
    form = dice.weighted({"carry": 6, "swap": 1, "two stores": 1})
    if form == "carry":
        lines = _carry(shared, first, second)
    elif form == "swap" and not shared.array.has_floats:
        lines = [f"{first}, {second} = {second}, {first}"]
    else:
        lines = [f"{first} = {shared.value()}", f"{second} = {shared.value()}"]
    return _under(scope, _uncertain_tests(scope), lines)


def _rewritten(shared, place, may_test=True, prize=None):
    """Statements that read one place and assign to it.

    They may do so only if a new value beats the old one, and then also run what `prize` gives.
    """
    scope, kind = shared.scope, shared.kind
    dice, name = scope.dice, scope.program.fresh("x")
    can_compare = may_test and not kind.shape and kind.dtype is not U1
    form = dice.weighted({"at once": 6, "old value": 2, "new value": 1, "test": can_compare and 3})
    if form == "at once":
        return [f"{place} = {shared.derived(place)}"]
    if form == "old value":
        lines = [f"{name} = {place}", *_interlude(scope), f"{place} = {shared.derived(name)}"]
        return lines + (updates.observe(scope, name, kind) if dice.chance(0.6) else [])
    if form == "new value":
        return [f"{place} = {shared.derived(place)}", *updates.observe_value(scope, place, kind)]
    test = dice.pick(f"{name} > {place}", f"{name} < {place}", f"{place} <= {name}")
    body = [f"{place} = {name}", *(prize() if prize and dice.chance(0.6) else _interlude(scope))]
    return [f"{name} = {shared.value()}", f"if {test}:", *indented(body)]


def fixed_element(scope):
    """All iterations rewrite one element or variable."""
    dice = scope.dice
    indices = [places.uniform_index(scope) for _ in range(dice.pick(0, 0, 1, 1, 2))]
    indices = indices[:1] + [as_index(dice.pick(0, 1)) for _ in indices[1:]]
    shared = Shared.claim(scope, indices)
    lines = _rewritten(shared, shared.at(indices))
    if dice.chance(0.15):
        lines += _rewritten(shared, shared.at(indices))
    return _under(scope, [condition(scope)] if dice.chance(0.25) else [], lines)


def fewer_axes(scope):
    """The iterations along some axes rewrite one element, as in `m[i] = m[i] + v[i, j]`."""
    dice = scope.dice
    kept = dice.sample(scope.counters, dice.randint(1, len(scope.counters) - 1))
    indices = [places.one_to_one(scope, counter) for counter in kept]
    shared = Shared.claim(scope, indices)
    lines = _rewritten(shared, shared.at(indices), may_test=scope.loop.is_ordered)
    return _under(scope, _uncertain_tests(scope), lines)


def _colliding_index(scope):
    """An index that some iterations have in common."""
    dice, counter = scope.dice, scope.dice.pick(*scope.counters)
    form = dice.weighted({"remainder": 3, "quotient": 2, "looked up": 5, "named": 1, "sum": 1})
    if form == "remainder":
        return counter.index % places.divisor(scope)
    if form == "quotient":
        return scope.natural(counter.index // places.divisor(scope))
    if form == "sum":
        others = [other.index for other in scope.counters if other is not counter] + scope.inner
        return scope.natural(counter.index + dice.pick(*others, places.computed_index(scope, 3)))
    return places.computed_index(scope if form == "looked up" else scope.uniform_part())


def _maybe_in_variable(scope, index, lines):
    if scope.dice.chance(0.5):
        return index
    name = scope.program.fresh("x")
    lines.append(f"{name} = {index}")
    return index.named(name)


def colliding_element(scope):
    """Iterations rewrite elements that they may share: `c[i % 4]`, or a pixel's depth."""
    lines = []
    indices = [_maybe_in_variable(scope, _colliding_index(scope), lines)]
    if scope.dice.chance(0.2):
        indices.insert(scope.dice.pick(0, 1), places.index_below(scope, 3))
    shared = Shared.claim(scope, indices)

    def paint():
        colour = Shared.claim(scope, indices)
        return [f"{colour.at(indices)} = {colour.value()}"]

    lines += _rewritten(shared, shared.at(indices), prize=paint)
    return _under(scope, _uncertain_tests(scope), lines)


def named_by_inner_loop(scope):
    """Every iteration rewrites each element in turn, or those of a window that moves."""
    header, body = updates.inner_loop(scope, prefers_rows=True)
    moving = scope.natural(scope.dice.pick(*scope.counters).index) * scope.dice.pick(1, 2, 3)
    indices = [moving + body.inner[-1] if scope.dice.chance(0.4) else body.inner[-1]]
    shared = Shared.claim(body, indices)
    return [header, *indented(_rewritten(shared, shared.at(indices)))]


def last_store_wins(scope):
    """Plain stores to elements that several iterations may choose."""
    dice = scope.dice
    choices = [_colliding_index, _colliding_index, _colliding_index, places.uniform_index]
    indices = [dice.pick(*choices)(scope) for _ in range(dice.pick(1, 2, 2, 3))]
    shared, lines = Shared.claim(scope, indices[:1]), []
    for index in indices:
        store = [f"{shared.at([index])} = {shared.value()}"]
        lines += _under(scope, _uncertain_tests(scope), store) + _interlude(scope)
    return lines


def scratch(scope):
    """Each iteration fills the same scratch space, and reads it back or reads what was left."""
    dice, length = scope.dice, scope.dice.pick(0, 0, 2, 3, 4)
    counter = Index(scope.program.fresh("k"), 0, length - 1)
    indices = [counter] if length else dice.pick([], [places.uniform_index(scope)])
    shared = Shared.claim(scope, indices)
    space = dice.pick(f"range({length})", f"ti.static(range({length}))")

    def throughout(lines):
        return [f"for {counter} in {space}:", *indented(lines)] if length else lines

    fill = throughout([f"{shared.at(indices)} = {shared.value()}"])
    if length and dice.chance(0.5):
        place = shared.at([places.index_below(scope, length)])
        read = updates.observe_value(scope, place, shared.kind)
    else:
        read = throughout(updates.observe_value(scope, shared.at(indices), shared.kind))
    fill = _under(scope, _uncertain_tests(scope), fill)
    first, second = (fill, read) if dice.chance(0.75) else (read, fill)
    return first + _interlude(scope) + second


def append(scope):
    """Adds to the end of a list. The plain form rewrites a fixed element, and so is certain."""
    dice, name, count = scope.dice, scope.program.fresh("x"), updates.new_count(scope)
    form = dice.weighted({"atomic": scope.loop.is_ordered and 3, "variable": 1, "direct": 1})
    slot = updates.next_slot(scope, count if form == "direct" else name)
    items = places.new_array(scope, places.any_element(scope), 1, Role(Use.RESERVED))
    item = places.element_at(scope, items, [slot], writes=True)
    store = f"{item} = {expression(scope, items.element, 0)}"
    if form == "atomic":
        lines = [f"{name} = ti.atomic_add({count}, 1)", store]
    elif form == "variable":
        lines = [f"{name} = {count}", *dice.shuffled([store, f"{count} = {name} + 1"])]
    else:
        is_atomic = scope.loop.is_ordered and dice.chance(0.5)
        lines = [store, f"{count} += 1" if is_atomic else f"{count} = {count} + 1"]
    return _under(scope, [condition(scope)] if dice.chance(0.75) else [], lines)


def ordered_atomics(scope):
    """Atomics whose order shows: the old value is used, or the kinds differ, or a load looks."""
    dice = scope.dice
    indices = dice.pick([], [places.uniform_index(scope)], *[[_colliding_index(scope)]] * 2)
    shared = Shared.claim(scope, indices)
    atomics = updates.atomics_for(shared.kind, shared.array.content)

    def atomic():
        if dice.chance(0.3):
            return updates.swap(scope, shared.at(indices), shared.kind, shared.value())
        return f"ti.atomic_{dice.pick(*atomics)}({shared.at(indices)}, {shared.value()})"

    form = dice.weighted({"used": 5, "two kinds": 2, "watched": 2, "reset": 1})
    if form == "used":
        lines = updates.observe_value(scope, atomic(), shared.kind)
    elif form == "two kinds":
        lines = [atomic(), *_interlude(scope), atomic()]
    else:
        if form == "watched":
            other = updates.observe_value(scope, shared.at(indices), shared.kind)
        else:
            store = f"{shared.at(indices)} = {shared.value()}"
            other = [f"if {condition(scope, 0)}:", *indented([store])]
        first, second = dice.shuffled([[atomic()], other])
        lines = first + second
    return _under(scope, _uncertain_tests(scope), lines)


def any_dependence(scope):
    is_ordered = scope.loop.is_ordered
    forms = {
        chain: 8,
        fixed_element: 3,
        fewer_axes: len(scope.counters) > 1 and 5,
        append: 1.5,
        crossing: is_ordered and 3,
        colliding_element: is_ordered and 4,
        named_by_inner_loop: is_ordered and scope.runs < updates.MOST_RUNS and 1.5,
        last_store_wins: is_ordered and 2,
        scratch: is_ordered and 2,
        ordered_atomics: is_ordered and 3,
    }
    return scope.dice.weighted(forms)(scope)


# Near misses. With `hits`, each is changed as little as it takes to have a dependence.


def _along_one_axis(scope):
    """A counter, and a function that puts an index in its place among the other counters."""
    counter = scope.dice.pick(*scope.counters, scope.counters[-1])

    def among(index):
        return [index if other is counter else other.position for other in scope.counters]

    return counter, among


def _anywhere_along(scope, counter):
    """An index from 0 up to the counter's span."""
    position, span = counter.position, counter.span
    form = scope.dice.weighted({"same": 1, "next": 2, "opposite": 2, "computed": 2})
    if form == "computed":
        return places.computed_index(scope, span)
    following = scope.dice.pick((position + 1) % span, (position - 1).raised_to(as_index(0)))
    return {"same": position, "next": following, "opposite": span - 1 - position}[form]


def interleaved(scope, hits):
    """One writes `a[3 * i]`, say, and the other reads `a[3 * i + 4]`."""
    dice, (counter, among) = scope.dice, _along_one_axis(scope)
    factor = dice.randint(2, 5)
    written, read = dice.sample(range(factor), 2)
    read = (written if hits else read) + factor * dice.pick(0, 1, 1, 2)
    target = among(counter.position * factor + written + factor * dice.pick(0, 0, 1))
    other = dice.pick(counter.position, counter.position * 2, _anywhere_along(scope, counter))
    shared = Shared.claim(scope, target)
    return _carry(shared, shared.at(target), shared.at(among(other * factor + read)))


def halves(scope, hits):
    """The elements that are written begin just where those that are read end, or the reverse."""
    dice, (counter, among) = scope.dice, _along_one_axis(scope)
    distance = counter.span - (dice.pick(1, 1, 2) if hits else 0)
    target = counter.position
    source = target if dice.chance(0.6) else _anywhere_along(scope, counter)
    if dice.chance(0.2):  # A single element, on the edge of those that are written.
        target, source = target + (not hits), as_index(0)
    elif dice.chance(0.5):
        target += distance
    else:
        source += distance
    margin = max(0, -scope.least(target), -scope.least(source))
    target, source = among(target + margin), among(source + margin)
    shared = Shared.claim(scope, target)
    return _carry(shared, shared.at(target), shared.at(source))


def rows(scope, hits):
    """One row is read and another is written or added to, as in a step from `t` to `t + 1`."""
    dice, (counter, among) = scope.dice, _along_one_axis(scope)
    t, gap = scope.program.uniform("t"), scope.program.uniform("gap")
    apart = [(t + 1, t), (t + 1, t), (t, t + 2), (t % 2, (t + 1) % 2), (t, t + gap % 3 + 1)]
    written, read = dice.pick((t, gap % 3), (t + 1, t * 2), (t, t)) if hits else dice.pick(*apart)
    is_first = dice.chance(0.8)

    def in_row(row, index):
        return [row, *among(index)] if is_first else [*among(index), row]

    shared = Shared.claim(scope, in_row(written, counter.position))
    source = shared.at(in_row(read, _anywhere_along(scope, counter)))
    if "add" not in updates.atomics_for(shared.kind, shared.array.content) or dice.chance(0.4):
        return _carry(shared, shared.at(in_row(written, counter.position)), source)
    name, lines = scope.program.fresh("x"), []
    for _ in range(dice.pick(1, 2, 3)):
        index = dice.pick(counter.position + dice.randrange(3), _anywhere_along(scope, counter))
        term = shared.value() if shared.kind.dtype.is_float else shared.derived(name)
        lines.append(f"{shared.at(in_row(written, index))} += {term}")
    return [f"{name} = {source}", *lines, *updates.observe(scope, name, shared.kind)]


def components(scope, hits):
    """One component of an element is written, and another of its neighbour's is read."""
    dice, (counter, among) = scope.dice, _along_one_axis(scope)
    length = dice.randint(2, 4)
    target, source = among(counter.position), among(_anywhere_along(scope, counter))
    kind = Type(dice.pick(*scope.program.dtypes))
    shared = Shared.claim(scope, target, Type(kind.dtype, (length,)))
    shared.suffix, shared.kind = "", kind
    written, read = dice.sample(range(length), 2)
    if hits:
        read = dice.pick(written, counter.index % length, scope.program.uniform("t") % length)
    elif dice.chance(0.3):
        written, read = ((scope.program.uniform("t") + c) % length for c in (written, read))
    return _carry(shared, f"{shared.at(target)}[{written}]", f"{shared.at(source)}[{read}]")


def members(scope, hits):
    """One member of a struct is written, and a neighbour's whole struct or other member is read."""
    counter, among = _along_one_axis(scope)
    struct = scope.program.struct
    target, source = among(counter.position), among(_anywhere_along(scope, counter))
    shared = Shared.claim(scope, target, struct)
    written, read = scope.dice.sample(list(struct.members), 2)
    shared.suffix, shared.kind = "", struct.members[written]
    text, kind = shared.at(source), struct
    if not hits:
        text, kind = f"{text}.{read}", struct.members[read]
    store = [f"{shared.at(target)}.{written} = {shared.value()}"]
    first, second = scope.dice.shuffled([store, updates.observe_value(scope, text, kind)])
    return first + second


def red_black(scope, hits):
    """The cells of one colour are written from their neighbours, which have another."""
    dice, colours = scope.dice, scope.dice.pick(2, 2, 2, 3)
    target = [counter.index for counter in scope.counters]
    sources = []
    for number in range(dice.pick(1, 2, 2, 4)):
        steps = [0] * len(target)
        steps[dice.randrange(len(steps))] = dice.pick(-1, 1, -1, 1, colours + 1)
        if hits and not number:
            steps[dice.randrange(len(steps))] += dice.pick(1, -1) * colours - sum(steps)
        sources.append([index + step for index, step in zip(target, steps)])
    shared, tests = Shared.claim(scope, target, may_be_subject=True), []
    texts = [shared.at(places.guarded(scope, shared.array, a, tests)) for a in (target, *sources)]
    tests.insert(dice.pick(0, len(tests)), _colour_test(scope, colours))
    return _under(scope, tests, _carry(shared, *texts))


def mirror(scope, hits):
    """One half of an array is written from the other: its far end, or its other triangle."""
    dice, (counter, among) = scope.dice, _along_one_axis(scope)
    target = [other.position for other in scope.counters]
    if len(target) == 2 and max(map(scope.greatest, target)) < 140 and dice.chance(0.6):
        source, near, far = target[::-1], *target
    else:
        near, far = counter.position, counter.span - 1 - counter.position
        source = among(far)
    shared = Shared.claim(scope, target)
    test = dice.pick(f"{near} != {far}", f"{near} < {far + 3}") if hits else f"{near} < {far}"
    return _under(scope, [test], _carry(shared, shared.at(target), shared.at(source)))


def single_iteration(scope, hits):
    """A fixed element is rewritten under a test that only one iteration passes."""
    dice = scope.dice
    tests = [f"{c.index} == {dice.pick(c.first, c.last, c.first + 1)}" for c in scope.counters]
    if hits:
        counter = scope.counters[-1]
        same = f"{places.computed_index(scope, counter.span)} == {counter.position}"
        loose = [f"{counter.position // 2} == 1", f"{counter.position % 4} == 0", same]
        tests = tests[1:] if tests[1:] and dice.chance(0.6) else [*tests[:-1], dice.pick(*loose)]
    indices = dice.pick([], [places.uniform_index(scope)])
    shared = Shared.claim(scope, indices)
    return _under(scope, tests, _rewritten(shared, shared.at(indices)))


def overlapping_runs(scope, hits):
    """Each iteration rewrites a run of elements, which ends just where the next one's begins."""
    header, body = updates.inner_loop(scope, prefers_rows=True)
    width, inner = scope.program.uniform("width"), body.inner[-1]
    longest = as_index(max(body.greatest(inner), 0) + 1)
    pitch = width if body.always(inner.high < width.high) else longest
    indices = [places.flat_index(scope) * (pitch - 1 if hits else pitch) + inner]
    shared = Shared.claim(body, indices)
    return [header, *indented(_rewritten(shared, shared.at(indices)))]


def near_miss(scope):
    forms = {
        interleaved: 3,
        halves: 3,
        rows: 4,
        components: 2,
        members: 1,
        red_black: 4,
        mirror: 2,
        single_iteration: 2,
        overlapping_runs: scope.runs < updates.MOST_RUNS and 2,
    }
    hits = scope.loop.is_ordered and scope.dice.chance(0.7)
    return scope.dice.weighted(forms)(scope, hits)
