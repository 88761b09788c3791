"""Writes whole programs: the launches, the top-level loops and the kernel around them.

The kernel is `run`. Its scalar parameters have the same names in every program:

- `n`, or `layers`, `rows` and `columns`, are the lengths of the loops' axes.
- `width` is the length of the rows that inner loops walk along.
- `t` is the number of a row, and `gap` a distance of 1 or more.
- `u` is a small integer of either sign, `w` a float, and `far` an integer too large for an i32.

The counters of a top-level loop are `i`, `j` and `l`. Arrays are `a1`, `a2` and so on, and likewise
`x` begins the name of a local, `k` of an inner counter, `h` of a checksum and `f` of a func.
"""

import math

import numpy as np

from programs.datatypes import F16, F32, F64, I32, I64, INTEGERS, U1, StructType, Type
from programs.generator import blocks, dependences, places, updates
from programs.generator.arrays import Content, Kind
from programs.generator.expressions import INTEGER, condition
from programs.generator.indices import Counter, Index, as_index
from programs.generator.scope import Dependences, Dice, Loop, Program, Scope, Use, indented

# A CPU runs a parallel loop of up to this many iterations as if in ascending order.
MOST_ORDERED_ITERATIONS = 512

AXES = {1: ("n",), 2: ("rows", "columns"), 3: ("layers", "rows", "columns")}
SCALARS = {"width": I32, "t": I32, "gap": I32, "u": I32, "w": F32, "far": I64}

# Either side of 4, 8, 16, 32 and 64 lanes. A program takes at most one length from each group.
LENGTHS = [(1, 2, 3, 4, 5), (7, 8, 9, 15, 16, 17), (31, 32, 33, 47), (63, 64, 65, 67, 70)]
LONGER_LENGTHS = (127, 128, 129, 131, 150, 193, 257, MOST_ORDERED_ITERATIONS)


# Launches


def _sizes(dice, axes, length, most, style):
    """Lengths for the axes, one of which has `length`, with a product near `most` at the most."""
    sizes = [1] * axes
    along = {"wide": axes - 1, "tall": 0, "column": max(axes - 2, 0)}[style]
    if style == "tall" and axes > 1:
        sizes[-1] = 2  # An array with a last axis of 1 would need another compilation.
        length = min(length, MOST_ORDERED_ITERATIONS // 2) if most < 1000 else length
    sizes[along] = max(length, 2) if axes > 1 else length
    for axis in dice.shuffled(range(axes - (style == "column"))):
        if axis != along:
            room = most * sizes[axis] // max(math.prod(sizes), 1)
            sizes[axis] = max(sizes[axis], min(room, dice.pick(2, 3, 3, 4, 5, 9)))
    return sizes


def _launches(dice, size, is_long, has_constant_sizes):
    axes = dice.weighted({1: 6, 2: 4, 3: 1.5})
    style = dice.pick("wide", "wide", "wide", "wide", "tall", "column")
    most = {"small": 200, "medium": 140, "large": 70}[size]
    lengths = [dice.pick(*group) for group in LENGTHS]
    if size != "small":
        del lengths[dice.randrange(3)]
    if dice.chance(0.4 if size == "small" else 0.1):
        lengths[dice.pick(-1, -2)] = dice.pick(*LONGER_LENGTHS)
    all_sizes = [_sizes(dice, axes, length, most, style) for length in lengths]
    if is_long:
        total = dice.randint(1500, 3000)
        long_sizes = _sizes(dice, axes, dice.pick(*LENGTHS[2], *LENGTHS[3]), 600, style)
        axis = dice.randrange(axes - (style == "column" and axes > 1))
        long_sizes[axis] = -(-total // (math.prod(long_sizes) // long_sizes[axis]))
        all_sizes = [long_sizes, dice.pick(*all_sizes[:2])]
    if has_constant_sizes:
        all_sizes = [all_sizes[0]] if is_long else [dice.pick(*all_sizes[1:], all_sizes[-1])] * 2
    elif dice.chance(0.5):
        all_sizes.append(list(all_sizes[-1 if is_long else 0]))
        all_sizes[-1][dice.randrange(axes - (style == "column" and axes > 1))] = 0
    launches = []
    for sizes in all_sizes:
        widths = (2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 65, 70)
        launches.append(
            dict(zip(AXES[axes], sizes))
            | {
                "width": dice.pick(2, *(w for w in widths if w * math.prod(sizes) <= 8 * most)),
                "t": dice.randint(0, 3),
                "gap": dice.pick(1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64),
                "u": dice.randint(-2, 4),
                "w": dice.randint(-24, 24) / 8,
                "far": dice.pick(2**31 - 3, 2**32 - 20, 2**40, -(2**31) - 9),
            }
        )
    return launches


# Top-level loops


def _axis_sizes(program):
    names = [name for name in program.launches[0] if name not in SCALARS]
    if program.has_constant_sizes:
        return [as_index(program.launches[0][name]) for name in names]
    return list(map(program.uniform, names))


def _counter(name, first, last, span, origin=0, step=1, is_i64=False):
    first, last = as_index(first), as_index(last)
    index = Index(name, first.low, last.high, is_i64)
    return Counter(index, first, last, span, as_index(origin), step)


def _bounded_axis(program, name, size, is_i64):
    """A counter that goes up by one, and the begin and the end of its range."""
    dice = program.dice
    form = dice.weighted({"whole": 6, "trimmed": np.median(size.high) > 4 and 3, "displaced": 1.5})
    begin, end, origin = as_index(0), size, 0
    if form == "trimmed":
        begin, end = as_index(dice.pick(0, 1, 1, 2)), size - dice.pick(0, 1, 1)
    elif form == "displaced":
        begin = origin = as_index(dice.pick(-3, -1, 1, 5, program.uniform("u")))
        end = size + begin
    return _counter(name, begin, end - 1, size, origin, is_i64=is_i64), begin, end


def _stepped_axis(program, size, allowed, is_i64):
    """A counter with a step, and the arguments of its range."""
    dice, begin = program.dice, as_index(program.dice.pick(0, 0, 1, 3))
    step = as_index(dice.pick(2, 2, 3, 4, -1, -1, -2))
    # With a step that is not a constant, no chain would have a constant distance.
    if allowed is not Dependences.CERTAIN and dice.chance(0.2):
        step = program.uniform("t") + 1
    stride = abs(step.constant or 1)
    span = size * (stride if step.constant else step)
    last = span + begin - 1
    counter = _counter("i", begin, last, span, begin, stride, is_i64)
    return counter, [last, begin - 1, step] if np.min(step.low) < 0 else [begin, last + 1, step]


def _range_loop(program, allowed):
    """The counters of a loop over ranges, and the text of what it runs over."""
    dice, sizes = program.dice, _axis_sizes(program)
    if len(sizes) > 1 and dice.chance(0.12):
        sizes = [math.prod(sizes[1:], start=sizes[0])]
    is_i64 = dice.chance(0.12)

    def spelt(end):
        return f"ti.cast({end}, ti.i64)" if is_i64 else str(end)

    if len(sizes) == 1 and is_i64 and dice.chance(0.4):
        counter = _counter("i", 0, sizes[0] - 1, sizes[0], is_i64=True)
        return [counter], f"range(far, far + {sizes[0]})"
    if len(sizes) == 1 and dice.chance(0.2):
        counter, (begin, end, step) = _stepped_axis(program, sizes[0], allowed, is_i64)
        return [counter], f"range({begin}, {spelt(end)}, {step})"
    axes = [_bounded_axis(program, name, size, is_i64) for name, size in zip("ijl", sizes)]
    bounds = [spelt(e) if b.constant == 0 else f"({b}, {spelt(e)})" for _, b, e in axes]
    space = f"ti.ndrange({', '.join(bounds)})"
    if len(sizes) == 1 and dice.chance(0.85):
        ((_, begin, end),) = axes
        space = f"range({spelt(end)})" if begin.constant == 0 else f"range({begin}, {spelt(end)})"
    return [counter for counter, _, _ in axes], space


def _array_loop(scope):
    """The counters of a loop over a new array, which becomes the loop's subject."""
    dice, program, sizes = scope.dice, scope.program, _axis_sizes(scope.program)
    element, kind = places.any_element(scope), Kind.NUMPY
    if program.has_constant_sizes:
        kind = None
    elif isinstance(element, StructType):
        element = INTEGER
    array = scope.loop.subject = places.new_array(scope, element, len(sizes), None, kind=kind)
    if array.is_field and dice.chance(0.15):
        array.least = tuple(dice.pick(0, 1, 3) for _ in sizes)
    array.ends = tuple(size + least for size, least in zip(sizes, array.least))
    array.high = [np.broadcast_to(end.high - 1, len(program.launches)) for end in array.ends]
    if not program.has_constant_sizes and dice.chance(0.5):
        texts = [f"{array.name}.shape[{axis}]" for axis in range(array.axes)]
        sizes = [size.named(text) for size, text in zip(sizes, texts)]
    axes = zip("ijl", array.least, array.ends, sizes)
    return [_counter(name, least, end - 1, size, least) for name, least, end, size in axes]


def _open_loop(program, allowed):
    """The first lines of a top-level loop, and the scope of its body."""
    dice = program.dice
    scalars = {name: Type(SCALARS.get(name, I32)) for name in program.launches[0]}
    if program.has_constant_sizes:
        scalars = {name: kind for name, kind in scalars.items() if name in SCALARS}
    iterations = np.broadcast_to(
        math.prod(size.high for size in _axis_sizes(program)), len(program.launches)
    )
    loop = Loop(allowed, [], iterations)
    scope = Scope(program, loop, [], iterations > 0, int(iterations.sum()), dict(scalars), scalars)
    if dice.chance(0.5 if program.has_constant_sizes else 0.2):
        counters, space = _array_loop(scope), loop.subject.name
    else:
        counters, space = _range_loop(program, allowed)
    loop.counters = scope.counters = counters
    for counter in counters:
        scope.live = scope.live & (counter.index.low <= counter.index.high)
        scope.readable[counter.index.text] = Type(I64 if counter.index.is_i64 else I32)
    loop.top = scope.nested(blocks=0)
    names = [counter.index.text for counter in counters]
    if space.startswith("range(far"):
        return [f"for beyond in {space}:", "    i = beyond - far"], scope
    if space.startswith("range") or dice.chance(0.7):
        return [f"for {', '.join(names)} in {space}:"], scope
    loop.is_grouped = True
    unpacked = [f"{name} = I[{axis}]" for axis, name in enumerate(names)]
    return [f"for I in ti.grouped({space}):", *indented(unpacked)], scope


def _in_some_setting(scope, write):
    """What `write` gives, as it is or inside a branch, an inner loop or a func."""
    dice, program = scope.dice, scope.program
    is_certain = write is dependences.any_dependence and not scope.loop.is_ordered
    setting = dice.weighted(
        {
            "bare": 14,
            "branch": not is_certain and 2,
            "inner loop": not is_certain and scope.runs < updates.MOST_RUNS // 4 and 1,
            "func": 4,
            "returned counter": not is_certain and 1,
        }
    )
    is_large = dice.chance(0.25 if program.size == "small" else 0.5)
    if setting == "func":
        return blocks.through_func(scope, write, is_large)
    if setting == "returned counter":
        return blocks.through_returned_counter(scope, write, is_large)
    if setting == "branch":
        return [f"if {condition(scope)}:", *indented(write(scope.nested()))]
    if setting == "inner loop":
        header, body = updates.inner_loop(scope)
        return [header, *indented(write(body))]
    return write(scope)


def _ordinary_statements(scope):
    least, most = (2, 6) if scope.program.size == "medium" else (8, 18)
    return blocks.block(scope, scope.dice.randint(least, most))


def _loop_body(scope):
    """The dependence or near miss that the loop is to have, if any, among other statements."""
    dice, loop, size = scope.dice, scope.loop, scope.program.size
    writers = []
    if loop.dependences is not Dependences.NONE:
        may_be_near = loop.is_ordered and dice.chance(0.3)
        writers.append(dependences.near_miss if may_be_near else dependences.any_dependence)
        writers += [dependences.any_dependence] * dice.chance(0.15)
    if dice.chance(0.35 if loop.dependences is Dependences.NONE else 0.08):
        writers.append(dependences.near_miss)
    writers += [updates.any_update] * dice.pick(*((0, 0, 1) if writers else (1, 1, 2, 3)))
    lines, ending = [], []
    if size != "small":
        lines += blocks.start_checksum(scope)
        name, dtype = scope.checksum
        _, element = places.new_own_element(scope, element=Type(dtype), use=Use.RESERVED)
        ending = [f"{element} = {name}"]
    scope.leave = [*ending, "continue"]
    if size != "small":
        for _ in range(dice.pick(0, 0, 1) if size == "medium" else dice.pick(1, 2, 3)):
            func = blocks.define(scope, blocks.filler, dice.chance(0.3), is_pure=dice.chance(0.4))
            loop.funcs.append(func)
        lines += blocks.learn_index(scope, dice.chance(0.3)) if dice.chance(0.15) else []
        writers.append(_ordinary_statements)
    for write in dice.shuffled(writers):
        lines += write(scope) if write is _ordinary_statements else _in_some_setting(scope, write)
    for func in loop.funcs:  # A func that is called once is inlined, however large it is.
        while "\n".join(lines).count(f"{func.name}(") < 1 + func.is_large:
            lines += blocks.call_statement(scope, func)
    return lines + ending


def _top_level_loop(program, allows_dependences):
    dice = program.dice
    form = dice.pick(*["parallel"] * 22, "serialised", "serialised", "under a test")
    allowed = program.dependences if allows_dependences else Dependences.NONE
    head, scope = _open_loop(program, allowed if form == "parallel" else Dependences.ANY)
    lines = head + indented(_loop_body(scope))
    if form == "under a test":  # A loop inside a run-time branch is serial.
        return ["if u < 4:", *indented(lines)]
    return ["ti.loop_config(serialize=True)"] * (form == "serialised") + lines


def _serial_statements(program):
    """Changes some of the variables that an earlier loop used, before the next loop."""
    return [
        f"{array.name}_value ^= ti.cast({array.name}_value * 3 + u, {array.element.dtype})"
        for array in program.arrays
        if (array.kind, array.content) == (Kind.VARIABLE, Content.ANYTHING)
        if array.element.dtype in INTEGERS and program.dice.chance(0.5)
    ]


# The kernel


def _overlap(program):
    """Lays a NumPy array that the kernel writes and another one in the same memory."""
    dice = program.dice
    arrays = [a for a in program.arrays if (a.kind, a.content) == (Kind.NUMPY, Content.ANYTHING)]
    pairs = [
        (first, second)
        for first in arrays
        for second in arrays
        if first is not second and first.is_written and first.element.dtype is second.element.dtype
    ]
    if not pairs:
        return
    host, guest = dice.shuffled(dice.pick(*pairs))
    are_flat = all(array.axes == 1 and not array.element.shape for array in (host, guest))
    if program.dependences is Dependences.ANY:
        row = math.prod(guest.shape(0)[1:] + guest.element.shape)
        guest.host, guest.shift = host, dice.pick(0, 1, 1, 2, 3, 4, 8, 16) * dice.pick(1, row)
    elif are_flat:  # One has the even cells and the other the odd ones, so they never meet.
        guest.host, guest.shift = host, 1
        host.order, host.steps = guest.order, guest.steps = (0,), (2,)


def _annotation(array):
    if array.is_field:
        return "ti.template()"
    return f"ti.types.ndarray({array.element}, {len(array.shape(0))})"


def _write_source(program, loops):
    dice = program.dice
    variables = [array for array in program.arrays if array.kind is Kind.VARIABLE]
    body = []
    for array in variables:
        is_zeroed = array.content is not Content.POWERS and dice.chance(0.4)
        start = f"ti.zero({array.name}[0])" if is_zeroed else f"{array.name}[0]"
        body.append(f"{array.name}_value = {start}")
    body += loops + [f"{array.name}[0] = {array.name}_value" for array in variables]
    counts = [a for a in variables if a.element in [Type(dtype) for dtype in INTEGERS]]
    body += [f"return {array.name}_value" for array in counts[:1]]

    used = blocks.names_in(body)
    annotations = {
        name: _annotation(array)
        for array in program.arrays
        for name in (array.name, array.twin)
        if name and array.kind is not Kind.CAPTURED_FIELD
    }
    members = [f"{name[2:]}: {text}" for name, text in annotations.items() if name[:2] == "d."]
    parameters = {"d": "Data"} if members else {}
    parameters |= {name: text for name, text in annotations.items() if name[:2] != "d."}
    parameters |= {name: SCALARS.get(name, I32) for name in program.launches[0] if name in used}
    program.parameters = list(parameters)

    struct, lines = program.struct, []
    has_structs = any(array.element is struct for array in program.arrays)
    if has_structs or struct.name in used | blocks.names_in(program.definitions):
        listed = ", ".join(f"{name}={kind}" for name, kind in struct.members.items())
        lines.append(f"{struct} = ti.types.struct({listed})")
    if members:
        lines += ["", "@dataclasses.dataclass", "class Data:", *indented(members)]
    signature = ", ".join(f"{name}: {text}" for name, text in parameters.items())
    result = f" -> {counts[0].element}" if counts else ""
    lines += [*program.definitions, "", "@ti.kernel", f"def run({signature}){result}:"]
    program.source = "\n".join([*lines, *indented(body), ""])


def _new_program(dice, is_certain, dependences):
    is_long = dice.chance(0.08)
    size = dice.choices(["small", "medium", "large"], [8, 2, 0] if is_long else [62, 28, 10])[0]
    weights = [5, 5, 0] if is_long or is_certain else [3, 1, 6]
    dependences = dependences or dice.choices(list(Dependences), weights)[0]
    has_constant_sizes = dice.chance(0.2)
    dtypes = [I32, I32, *dice.sample(INTEGERS, 2), *[dice.pick(F32, F32, F32, F64, F64, F16)] * 2]
    if dice.chance(0.25):  # With one type alone, a loop has the most lanes and no conversions.
        dtypes = [dice.pick(*dtypes)]
    length = dice.pick(2, 2, 3, 3, 3, 4)
    shapes = [(length,)] * 3 + [dice.pick((2, 2), (2, 2), (3, 3), (2, 3), (3, 2), (5,))]
    members = {
        "mass": Type(dice.pick(*dtypes)),
        "place": Type(dice.pick(*dtypes), shapes[0]),
        "tag": Type(dice.pick(*INTEGERS, U1)),
    }
    return Program(
        dice=dice,
        dependences=dependences,
        launches=_launches(dice, size, is_long, has_constant_sizes),
        fast_math=dice.chance(0.35),
        dtypes=dtypes,
        shapes=shapes,
        struct=StructType("Body", members),
        size=size,
        has_constant_sizes=has_constant_sizes,
        has_dataclass=dice.chance(0.12),
        has_twins=dice.chance(0.12),
    )


def generate(seed, is_certain=False, dependences=None):
    """A program, whose `source` is the text of a module, less its imports.

    With `is_certain`, its result is the same on a GPU: its parallel loops have only the dependences
    that are certain, and use no atomic's old value where order would matter. Long programs are
    always so. `dependences` can narrow that to `Dependences.NONE`.
    """
    dice = Dice(seed)
    program = _new_program(dice, is_certain, dependences)
    count = dice.pick(1, 1, 1, 1, 2) if program.size != "large" else dice.pick(1, 1, 2)
    # An overlap brings dependences enough, which others in the same loop would hide.
    overlaps = dice.chance(0.2)
    is_plain = overlaps and program.dependences is Dependences.ANY and dice.chance(0.8)
    if is_plain:
        program.dtypes = program.dtypes[-1:] if dice.chance(0.3) else program.dtypes[:1]
    loops = []
    for _ in range(count):
        loops += _serial_statements(program) + _top_level_loop(program, not is_plain)
    if overlaps:
        _overlap(program)
    _write_source(program, loops)
    return program
