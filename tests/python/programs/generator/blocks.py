"""Writes blocks of statements: locals, branches, inner loops, and funcs with their calls."""

import re

from programs.datatypes import F64, I64, U1, U32, U64, StructType, Type
from programs.generator import places, updates
from programs.generator.arrays import Content, Kind
from programs.generator.expressions import (
    INTEGER,
    call_of,
    callable_funcs,
    condition,
    expression,
    may_round,
)
from programs.generator.scope import Dependences, Func, Use, indented

MOST_NESTED_BLOCKS = 4
MOST_NESTED_LOOPS = 2

# Each step is four nodes, so a func with these is past the inliner's limit of 300.
PADDING_STEPS = 80


def names_in(lines):
    return set(re.findall(r"(?<![\w.])[A-Za-z]\w*", "\n".join(lines)))


def block(scope, size):
    """About `size` statements. The scope needs a checksum, which the block's locals go into."""
    dice, outer_names, lines = scope.dice, set(scope.writable), []
    while size > 0:
        share = dice.randint(1, size)
        nests = share > 1 and scope.blocks < MOST_NESTED_BLOCKS
        loops = nests and scope.loops < MOST_NESTED_LOOPS and scope.runs < updates.MOST_RUNS // 4
        has_locals, funcs = bool(scope.writable), callable_funcs(scope)
        compound = {_branch: nests and 8, _for: loops and 4, _while: loops and 3}
        simple = {
            _declare: 5,
            _declare_as_literal: 1,
            _assign: has_locals and 8,
            _update_twice: has_locals and 1,
            _exchange: has_locals and scope.may_store and 1.5,
            updates.any_update: scope.may_store and 6,
            _call: scope.may_store and any(not func.is_pure for func in funcs) and 4,
            _guarded_jump: 4 if scope.loops else _may_leave(scope),
        }
        form = dice.weighted(compound | simple)
        lines += form(scope, share - 1) if form in compound else form(scope)
        size -= share if form in compound else 1
    for name, kind in scope.writable.items():
        if name not in outer_names:
            lines += updates.observe(scope, name, kind)
    return lines or updates.observe(scope, f"ti.i32({dice.randint(1, 99)})", INTEGER)


def _declare(scope):
    name, kind = scope.program.fresh("x"), places.any_element(scope)
    value = expression(scope.sometimes_uniform(0.3), kind, _depth_for(kind))
    scope.readable[name] = scope.writable[name] = kind
    return [f"{name} = {value}"]


def _declare_as_literal(scope):
    """A variable that starts as a literal, and is then given a wider value."""
    dice, name = scope.dice, scope.program.fresh("x")
    kind = Type(dice.pick(I64, U64, F64))
    start = dice.pick(0, 3, *[0.5] * kind.dtype.is_float)
    value = expression(scope, kind, 1)
    scope.readable[name] = scope.writable[name] = kind
    return [f"{name} = {start}", f"{name} = ti.max({name}, {value})"]


def _depth_for(kind):
    return 1 if isinstance(kind, StructType) or kind.shape else 2


def _local_place(scope):
    name, whole = scope.dice.pick(*scope.writable.items())
    suffix, kind = places.part_of(scope, whole)
    return name + suffix, kind


def _assign(scope):
    dice, (place, kind) = scope.dice, _local_place(scope)
    value = expression(scope.sometimes_uniform(0.25), kind, _depth_for(kind))
    if dice.chance(0.5):
        return [f"{place} = {value}"]
    atomics = updates.atomics_for(kind, Content.ANYTHING)
    if kind.dtype.is_float and may_round(scope, kind):
        atomics += ["add", "add", "sub", "mul"]
    atomic = dice.pick(*atomics)
    if dice.chance(0.05):
        return updates.observe_value(scope, updates.swap(scope, place, kind, value), kind)
    if dice.chance(0.15):
        return updates.observe_value(scope, f"ti.atomic_{atomic}({place}, {value})", kind)
    return [updates.atomic_statement(scope, atomic, place, value)]


def _update_twice(scope):
    """An augmented assignment whose value changes its target, which must have been read by then."""
    place, kind = _local_place(scope)
    if kind.dtype.is_float or kind.dtype is U1:
        return _assign(scope)
    arrays = [a for a in scope.loop.arrays(Use.OWNED) if a.element == kind]
    if arrays and scope.may_store:
        array = scope.dice.pick(*arrays)
        place = places.element_at(scope, array, places.indices_for(scope, array), writes=True)
    symbol = scope.dice.pick(*"+-*^")
    return [f"{place} {symbol}= ti.atomic_add({place}, {expression(scope, kind, 0)})"]


def _exchange(scope):
    """A value that is loaded before a store, and used after it."""
    place, kind = _local_place(scope)
    if kind.dtype.is_float:  # See `readable_array`.
        return _assign(scope)
    arrays = [a for a in scope.loop.arrays(Use.OWNED) if a.element == kind]
    if arrays:
        array = scope.dice.pick(*arrays)
        element = places.element_at(scope, array, places.indices_for(scope, array), writes=True)
    else:
        _, element = places.new_own_element(scope, element=kind)
    first, second = scope.dice.shuffled([place, element])
    return [f"{first}, {second} = {second}, {first}"]


def _may_leave(scope):
    """Leaving early under a test of data would make the rest of the body's chains uncertain."""
    return scope.loop.dependences is not Dependences.CERTAIN


def _jump(scope):
    returns = scope.in_func and _may_leave(scope) and scope.dice.chance(0.3)
    if scope.loops and not returns:
        return [scope.dice.pick("break", "continue")]
    return scope.leave if _may_leave(scope) else []


def _guarded_jump(scope):
    return [f"if {condition(scope)}:", *indented(_jump(scope))]


def _branch(scope, size):
    dice = scope.dice
    headers = [f"if {condition(scope)}:"]
    headers += [f"elif {condition(scope)}:"] if dice.chance(0.2) else []
    headers += ["else:"] if dice.chance(0.5) else []
    lines = []
    for header in headers:
        body = block(scope.nested(), size // len(headers))
        jumps = header != "else:" and dice.chance(0.2)
        lines += [header, *indented(body + (_jump(scope) if jumps else []))]
    return lines


def _for(scope, size):
    header, body = updates.inner_loop(scope)
    return [header, *indented(block(body, size))]


def _while(scope, size):
    dice, counter = scope.dice, scope.program.fresh("k")
    if dice.chance(0.5):
        test = f"{counter} < {places.index_below(scope, 5)}"
    else:
        test = f"{counter} < 3 and {condition(scope)}"
    head = dice.pick([f"while {test}:"], ["while True:", f"    if not ({test}):", "        break"])
    body = scope.nested(loops=scope.loops + 1, runs=scope.runs * 2)
    body.readable[counter] = body.uniform[counter] = INTEGER
    return [f"{counter} = ti.i32(0)", *head, *indented([f"{counter} += 1", *block(body, size)])]


def start_checksum(scope):
    """Gives the scope a checksum of its own, and gives the line that declares it."""
    scope.checksum = name, dtype = scope.program.fresh("h"), scope.dice.pick(U32, U32, U64)
    return [f"{name} = {dtype}(1)"]


# Funcs


def _padding(scope):
    """Arithmetic that makes a func too large to inline. Few calls run it, to spare the model."""
    name, dtype = scope.checksum
    counter = scope.program.fresh("k")
    step = f"{name} = ({name} ^ ({name} >> 7)) * 5 + ti.cast({counter} + 1, {dtype})"
    loop = [f"for {counter} in ti.static(range({PADDING_STEPS})):", *indented([step])]
    # The loop's counters keep the steps from being folded into a constant.
    start = f"{name} += ti.cast({' + '.join(c.index.text for c in scope.counters)}, {dtype})"
    return [start, f"if {name} & 31 == 3:", *indented(loop)]


def _passed_on(scope, lines):
    """The parameters by which a func gets the caller's names that its lines use.

    An array may come as two parameters, so this gives the lines too, with some uses renamed.
    """
    dice, used = scope.dice, names_in(lines)
    outer = [*scope.loop.top.readable, *(["I"] * scope.loop.is_grouped)]

    def rename(match):
        return match[0] + dice.pick("", "_again")

    parameters = {name: name for name in outer if name in used}
    if "d" in used:
        parameters["d: Data"] = "d"
    for array in scope.program.arrays:
        annotation = "ti.template()" if array.is_field or dice.chance(0.3) else "ti.types.ndarray()"
        for name in (array.name, array.twin):
            if name not in used or array.kind is Kind.CAPTURED_FIELD:
                continue
            parameters[f"{name}: {annotation}"] = name
            if dice.chance(0.1):
                parameters[f"{name}_again: {annotation}"] = name
                lines = [re.sub(rf"\b{name}\b", rename, line) for line in lines]
    return parameters, lines


def define(scope, write_body, is_large=False, is_pure=False, index=None):
    """Adds a func to the program, with the statements that `write_body` gives for its scope.

    If it has a checksum it returns that, after `index` if one is given.
    """
    dice, program = scope.dice, scope.program
    values = {program.fresh("p"): places.any_element(scope) for _ in range(dice.pick(0, 1, 1, 2))}
    inner = scope.loop.top.nested(in_func=True, may_store=not is_pure, runs=scope.runs * 2)
    inner.readable |= values
    inner.writable |= values
    has_checksum = is_large or write_body is filler or dice.chance(0.3)
    lines = start_checksum(inner) if has_checksum else []
    results = [str(index)] if index else []
    results += [inner.checksum[0]] if has_checksum else []
    inner.leave = [f"return {', '.join(results)}".strip()]
    parts = [write_body(inner)]
    if is_large:
        parts = dice.shuffled([*parts, _padding(inner)])
    lines += [line for part in parts for line in part]
    for name, kind in values.items() if has_checksum else ():
        lines += updates.observe(inner, name, kind)
    parameters, lines = _passed_on(scope, lines + (inner.leave if results else []))
    result = Type(inner.checksum[1]) if has_checksum else None
    func = Func(program.fresh("f"), parameters, list(values.values()), result, is_pure, is_large)
    signature = f"def {func.name}({', '.join([*parameters, *values])}):"
    program.definitions += ["", "@ti.func", signature, *indented(lines)]
    return func


def filler(scope):
    """The body of a func that has no dependence."""
    return block(scope, scope.dice.pick(1, 2, 3, 4))


def call_statement(scope, func):
    """A call for its effects. In a loop that runs in order, it may be for another iteration."""
    dice, replaced = scope.dice, {}
    if scope.loop.is_ordered and not func.is_pure and dice.chance(0.2):
        counter = dice.pick(*scope.counters)
        other = dice.pick(counter.mirrored, (counter.index - 1).raised_to(counter.first))
        replaced[counter.index.text] = other.text
    call = call_of(scope, func, replaced)
    return updates.observe_value(scope, call, func.result) if func.result else [call]


def _call(scope):
    funcs = [func for func in callable_funcs(scope) if not func.is_pure]
    return call_statement(scope, scope.dice.pick(*funcs))


def through_func(scope, write_body, is_large):
    """Puts statements in a func, or in a func that another calls, and gives the calls."""
    dice = scope.dice
    func = define(scope, write_body, is_large)

    def calls(caller):
        count = 2 if is_large else dice.pick(1, 1, 2)
        return [line for _ in range(count) for line in call_statement(caller, func)]

    if dice.chance(0.75):
        return calls(scope)
    if is_large and dice.chance(0.5):
        outer = define(scope, lambda caller: call_statement(caller, func), is_large)
        callees = dice.shuffled([outer, outer, func])
        return [line for callee in callees for line in call_statement(scope, callee)]
    return call_statement(scope, define(scope, calls))


def _returned_index(scope, index, is_large):
    """Calls of a new func that returns this index, and the index as the last call's result."""
    func, lines = define(scope, filler, is_large, index=index), []
    for _ in range(1 + is_large):
        name, checksum = scope.program.fresh("x"), scope.program.fresh("x")
        lines.append(f"{name}, {checksum} = {call_of(scope, func)}")
        lines += updates.observe(scope, checksum, func.result)
    return lines, index.named(name)


def through_returned_counter(scope, write_body, is_large):
    """Statements that get one of the loop's counters back from a func, with a constant added."""
    counter, offset = scope.dice.pick(*scope.counters), scope.dice.pick(0, 0, 1, -2)
    lines, returned = _returned_index(scope, counter.index + offset, is_large)
    spelling = f"({returned - offset})" if offset else returned.text
    return lines + [re.sub(rf"\b{counter.index}\b", spelling, line) for line in write_body(scope)]


def learn_index(scope, is_large):
    """Gets an index of any form from a func, for later statements to use."""
    lines, returned = _returned_index(scope, places.any_index(scope.loop.top), is_large)
    scope.known.append(returned)
    return lines
