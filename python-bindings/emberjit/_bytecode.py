"""What a plain Python function may look at, as its bytecode tells."""

import dis
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_CELL_LOADS = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
# What follows `getattr` or `hasattr` in a call such as `getattr(self.config, "scale", 1)`.
_PATH = r"LOAD_(FAST|GLOBAL|DEREF)\w*( LOAD_ATTR)*"
_LITERAL_NAME = re.compile(
    rf"(PUSH_NULL )?{_PATH} LOAD_CONST"
    rf"( (PRE)?CALL2| (LOAD_CONST|{_PATH}) (PRE)?CALL3) "
)

# A name, and what is taken from it in a row. `a.b["c"]` is ("a", "b", "[c"): a key has a bracket.
Chain = tuple[str, ...]


@dataclass
class Summary:
    """It covers the functions and comprehensions inside too. Dicts serve as ordered sets."""

    globals: dict[Chain, None] = field(default_factory=dict)
    variables: dict[Chain, None] = field(default_factory=dict)  # parameters, locals and cells
    attributes: dict[str, None] = field(default_factory=dict)  # of anything else
    strings: dict[str, None] = field(default_factory=dict)
    assigned: set[str] = field(default_factory=set)
    imports: dict[str, None] = field(default_factory=dict)
    plain_probes: set[str] = field(default_factory=set)  # `getattr` or `hasattr`, of literal names
    compares: bool = False  # two things, of which the second is no constant
    probes: bool = False  # for attributes that may be missing, by those, `try` or `match`
    doubt: str | None = None  # what it does that no record can follow


def strings_in(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for item in constant:
            yield from strings_in(item)


def _note(summary: Summary, instruction: dis.Instruction, previous: str, top: CodeType) -> None:
    operation, value = instruction.opname, instruction.argval
    if operation in _ATTRIBUTE_LOADS or operation == "IMPORT_FROM":
        summary.attributes[value] = None
    elif operation == "IMPORT_NAME":
        summary.imports |= dict.fromkeys((value, value.partition(".")[0]))
        summary.doubt = f"imports `{value}`"
    elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF"):
        summary.assigned.add(value)
        if operation.endswith("GLOBAL") or value in top.co_freevars:
            summary.doubt = f"assigns to `{value}`"
    elif operation.startswith("STORE_FAST"):
        summary.assigned.update(strings_in(value))
    elif operation in ("STORE_ATTR", "DELETE_ATTR"):
        summary.doubt = f"assigns to `.{value}`"
    elif operation in ("PUSH_EXC_INFO", "MATCH_CLASS"):
        summary.probes = True
        if operation == "MATCH_CLASS":
            summary.attributes["__match_args__"] = None
    elif operation in ("IS_OP", "COMPARE_OP", "CONTAINS_OP") and previous != "LOAD_CONST":
        summary.compares = True
        if operation == "IS_OP":
            summary.doubt = "compares objects with `is`"


def _is_plain_probe(instructions: list[dis.Instruction], at: int) -> bool:
    first = instructions[at]
    if first.opname != "LOAD_GLOBAL" or first.argval not in ("getattr", "hasattr"):
        return False
    following = instructions[at + 1 : at + 16]
    words = (i.opname + (str(i.arg) if i.opname.endswith("CALL") else "") for i in following)
    return bool(_LITERAL_NAME.match(" ".join(words) + " "))


def _is_literal_subscript(pair: list[dis.Instruction]) -> bool:
    return [i.opname for i in pair if not i.is_jump_target] == [
        "LOAD_CONST",
        "BINARY_SUBSCR",
    ] and type(pair[0].argval) is str


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Two instructions that Python 3.14 renamed get their earlier names."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_SMALL_INT":
            yield instruction._replace(opname="LOAD_CONST")
        elif instruction.opname == "BINARY_OP" and instruction.argrepr == "[]":
            yield instruction._replace(opname="BINARY_SUBSCR")
        else:
            yield instruction


def _add(summary: Summary, code: CodeType, top: CodeType) -> None:
    chain: Chain = ()
    chains, previous = summary.variables, ""
    instructions = list(_instructions(code))
    for at, instruction in enumerate(instructions):
        operation = instruction.opname
        if operation == "EXTENDED_ARG" and not instruction.is_jump_target:
            continue
        if chain and operation in _ATTRIBUTE_LOADS[:2] and not instruction.is_jump_target:
            chain += (instruction.argval,)
            continue
        if chain and _is_literal_subscript(instructions[at : at + 2]):
            chain += (f"[{instruction.argval}",)
            continue
        if (
            chain
            and operation == "BINARY_SUBSCR"
            and _is_literal_subscript(instructions[at - 1 : at + 1])
        ):
            continue
        if chain:
            chains[chain], chain = None, ()
        is_global = operation in ("LOAD_GLOBAL", "LOAD_NAME")
        if _is_plain_probe(instructions, at):
            summary.plain_probes.add(instruction.argval)
            summary.probes = True
        elif is_global or "LOAD_FAST" in operation or operation in _CELL_LOADS:
            chains = summary.globals if is_global else summary.variables
            *others, last = strings_in(instruction.argval)  # one instruction may load two
            chains.update(dict.fromkeys((name,) for name in others))
            chain = (last,)
        _note(summary, instruction, previous, top)
        previous = operation
    for constant in code.co_consts:
        summary.strings.update(dict.fromkeys(strings_in(constant)))
        if isinstance(constant, CodeType):
            summary.assigned.update(constant.co_varnames)  # they may hide the outer function's
            _add(summary, constant, top)


@functools.lru_cache(1024)
def summarise(code: CodeType) -> Summary:
    summary = Summary()
    _add(summary, code, code)
    return summary
