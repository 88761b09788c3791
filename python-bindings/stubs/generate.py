"""Writes the stub of the extension, or the reference page, from the built extension.

Its builtins carry the op table's names, descriptions and flags. `_native.pyi` beside this file has
the types that the table cannot give, and gets its docstrings here.
"""

import argparse
import ast
import importlib.util
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

FOLDER = Path(__file__).parent
HEADER = """\
# Generated from the table of operations by emberjit's build.
# mypy: disable-error-code="overload-overlap, override"
# pyright: reportOverlappingOverload=false, reportIncompatibleMethodOverride=false
# pyright: reportIncompatibleVariableOverride=false
"""
ON_ARRAYS = "Outside kernels it also takes whole arrays, which broadcast, and can write into `out`."
ON_ONE_ARRAY = "Given one array, it reduces that along `axis`, or else to a number."
REDUCTIONS = "sum", "min", "max"
SPECIAL_METHODS = {
    "bit_and": "and", "bit_or": "or", "bit_xor": "xor", "bit_shl": "lshift", "bit_sar": "rshift",
    "bit_not": "invert",
}  # fmt: skip

# What the operands of an overload may be, and what it then gives. The first to match is chosen, so
# an array in any position gives an array.
LARGER_OPERANDS = {
    "_Constant": "_Shaped",
    "_Constant | _NumPyArray": "_NumPyArray",
    "_Operand": "Ndarray",
}


def load(path: Path) -> ModuleType:
    """The extension alone, since the package around it is not installed yet."""
    spec = importlib.util.spec_from_file_location("_native", path)
    if not spec:
        raise ImportError(f"{path} is not an extension module")
    return importlib.util.module_from_spec(spec)


def builtins_of(native: ModuleType) -> dict[str, Any]:
    return {name: x for name, x in vars(native).items() if isinstance(x, native.Builtin)}


def public_names() -> dict[str, str]:
    """The names that the package takes from the extension, and how a program spells each."""
    found: dict[str, str] = {}
    for file, prefix in ("math.py", "ti.math"), ("__init__.py", "ti"):
        for node in ast.parse((FOLDER.parent / "emberjit" / file).read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.module == "emberjit._native":
                found |= {alias.name: f"{prefix}.{alias.name}" for alias in node.names}
    return found


def operands_of(builtin: Any) -> list[str]:
    parameters = inspect.signature(builtin).parameters.values()
    return [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]


def description_of(builtin: Any) -> str:
    remarks = [ON_ARRAYS] * ("ARRAYS" in builtin.traits and builtin.__name__ != "sum")
    remarks += [ON_ONE_ARRAY] * (builtin.__name__ in REDUCTIONS)
    return "\n\n".join([builtin.__doc__, *remarks])


# ---- Signatures ----


def scalar_overloads(builtin: Any) -> dict[str, str]:
    traits = set(builtin.traits)
    if "COMPARES" in traits or builtin.__name__ in ("isnan", "isinf"):
        return {"_Number": "bool"}
    integers = {} if traits & {"FLOATS", "TO_FLOAT"} else {"_Integer": "int"}
    return integers | ({} if "INTEGERS" in traits else {"_Number": "float"})


def reduction_signatures(before: str, after: str, number: str, array: str) -> list[str]:
    """`before` and `after` are the parameters on either side of `axis`."""
    whole = f"({before}axis: None = None, {after}keepdims: Literal[False] = False"
    partial = f"({before}axis: _Axis = None, {after}keepdims: bool = False"
    return [
        f"{whole}, out: None = None) -> {number}",
        f"{partial}, out: None = None) -> {array}",
        f"{partial}, out: _Out) -> _Out",
    ]


def reduction_function_signatures() -> Iterator[str]:
    for kind, result in ("_NumPyArray", "_NumPyArray"), ("_Array", "Ndarray"):
        yield from reduction_signatures(f"x: {kind}, /, *, ", "", "Any", result)


def signatures(builtin: Any) -> Iterator[str]:
    """Those of a public function, in the order in which a checker must try them."""
    name, operands = builtin.__name__, operands_of(builtin)
    parameters = inspect.signature(builtin).parameters
    if "ARRAYS" not in builtin.traits:
        values = "".join(f"{operand}: _Constant, " for operand in operands[1:])
        yield f"(place: _T, {values}/) -> _T" if operands else "() -> int"
        return
    if name == "sum":
        yield "(x: _Constant, /) -> Any"
        yield from reduction_function_signatures()
        return
    dtype = parameters.get("dtype")
    is_optional = dtype is not None and dtype.default is None

    def given(kind: str, rest: str = "") -> str:
        listed = "".join(f"{operand}: {kind}, " for operand in operands)
        if "others" not in parameters:
            return f"({listed}/{rest}"
        is_whole_array = kind not in ("_Integer", "_Number", "_Constant")
        return (
            f"({listed}{f'y: {kind}, ' * is_whole_array}/, *others: {kind}{rest.replace(', *', '')}"
        )

    if dtype is None or is_optional:
        for kind, result in scalar_overloads(builtin).items():
            yield given(kind, ", dtype: None = None" * is_optional) + f") -> {result}"
    if dtype is not None:
        yield given("_Number", ", dtype: type[_T]") + ") -> _T"
        yield given("_Number", ", dtype: _DType") + ") -> Any"
    cast = "" if dtype is None else ", dtype: _DType" + " | None = None" * is_optional
    for kind, result in LARGER_OPERANDS.items():
        yield given(kind, cast + ", *, out: None = None" * (kind != "_Constant")) + f") -> {result}"
    yield given("_Operand", f"{cast}, *, out: _Out") + ") -> _Out"
    if name in REDUCTIONS:
        yield from reduction_function_signatures()


def define(name: str, forms: list[str], description: str) -> list[ast.stmt]:
    decorator = "@overload\n" * (len(forms) > 1)
    return ast.parse(
        "".join(f"{decorator}def {name}{form}:\n    {description!r}\n" for form in forms)
    ).body


def untyped_signature(builtin: Any) -> str:
    signature = inspect.signature(builtin)
    parameters = [p.replace(annotation=Any) for p in signature.parameters.values()]
    text = str(signature.replace(parameters=parameters, return_annotation=Any))
    return text.replace("typing.", "")


def operators(native: ModuleType, is_for_arrays: bool) -> Iterator[ast.stmt]:
    """Those of ndarrays, or of vectors and matrices."""
    other, result = ("_Operand", "Ndarray") if is_for_arrays else ("_Constant", "_Shaped")
    for name, builtin in builtins_of(native).items():
        is_operator = (builtin.symbol and not builtin.symbol.isalpha()) or name == "abs"
        if not is_operator or name in ("eq", "ne", "matmul"):
            continue
        special = SPECIAL_METHODS.get(name, name)
        if len(operands_of(builtin)) == 1:
            yield from define(f"__{special}__", [f"(self) -> {result}"], builtin.__doc__)
            continue
        forms = {"": result} | ({} if "COMPARES" in builtin.traits else {"r": result})
        forms |= {"i": "Self"} if is_for_arrays and "r" in forms else {}
        for prefix, gives in forms.items():
            modulus = "mod: None = None, " * (name == "pow")
            form = f"(self, other: {other}, {modulus}/) -> {gives}"
            yield from define(f"__{prefix}{special}__", [form], builtin.__doc__)


# ---- The stub ----


def document(body: list[ast.stmt], owner: object) -> None:
    """Gives each declaration the docstring of the live object."""
    for node in list(body):
        if not isinstance(node, ast.FunctionDef | ast.ClassDef) or node.name.startswith("__"):
            continue
        live = getattr(owner, node.name, None)
        if live is None:
            continue
        if isinstance(node, ast.ClassDef):
            document(node.body, live)
        if isinstance(live.__doc__, str):
            rest = [x for x in node.body if not isinstance(x, ast.Expr)]
            node.body = [ast.Expr(ast.Constant(live.__doc__)), *rest]


def stub(native: ModuleType) -> str:
    tree, public = ast.parse((FOLDER / "_native.pyi").read_text()), public_names()
    document(tree.body, native)
    declared = {x.name: x for x in tree.body if isinstance(x, ast.FunctionDef | ast.ClassDef)}
    declared["Storage"].body += operators(native, is_for_arrays=True)
    for name in *REDUCTIONS, "any", "all":
        number = "Any" if name in REDUCTIONS else "bool"
        forms = reduction_signatures("self, ", "*, ", number, "Ndarray")
        declared["Storage"].body += define(name, forms, getattr(native.Storage, name).__doc__)
    declared["_Shaped"].body += operators(native, is_for_arrays=False)
    for name, builtin in builtins_of(native).items():
        if name not in declared:
            forms = list(signatures(builtin)) if name in public else [untyped_signature(builtin)]
            tree.body += define(name, forms, description_of(builtin))
    return f"{HEADER}\n{ast.unparse(tree)}\n"


# ---- The reference page ----


def table(heading: str, introduction: str, first: str, rows: dict[str, str]) -> str:
    lines = [f"| `{form}` | {text} |".replace("x | y", r"x \| y") for form, text in rows.items()]
    return "\n".join([f"## {heading}\n\n{introduction}\n\n| {first} | Result |\n|---|---|", *lines])


def reference(native: ModuleType) -> str:
    builtins, public = builtins_of(native), public_names()
    anywhere: dict[str, str] = {}
    in_kernels: dict[str, str] = {}
    for name in sorted(public, key=public.__getitem__):
        builtin = builtins[name]
        rows = anywhere if "ARRAYS" in builtin.traits else in_kernels
        rows[public[name] + builtin.__text_signature__] = builtin.__doc__
    symbols = {
        f"x {x.symbol} y" if len(operands_of(x)) == 2 else f"{x.symbol} x": x.__doc__
        for x in builtins.values()
        if x.symbol
    }
    methods = {
        f"x.{name}({', '.join(map(str, rest))})": method.__doc__
        for name, method in sorted(native.METHODS.items())
        for _, *rest in [inspect.signature(method).parameters.values()]
    }
    sections = [
        "# Reference\n\nThis page is generated from the table of operations, by `make reference`.\n"
        "[The language](language.md) has the rules for types, and [the library](library.md) the "
        "functions\nthat are written in it.",
        table(
            "Operators",
            "In kernels they apply to each component, `@` aside. Ndarrays have all but `@`, `and`, "
            "`or` and\n`not`, though `==` and `!=` of two of them "
            "[tell identity](arrays.md#truth-and-equality).",
            "Operator",
            symbols,
        ),
        table(
            "Functions",
            "Kernels give these numbers, vectors and matrices. Python can give them\n"
            "[whole arrays](arrays.md#eager-operations), "
            "and only then `out`, `axis` and `keepdims`.",
            "Function",
            anywhere,
        ),
        table("Functions for kernels", "These take no arrays.", "Function", in_kernels),
        table("Methods of vectors and matrices", "`x` is a vector or a matrix.", "Method", methods),
    ]
    return "\n\n".join(sections) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extension", type=Path)
    parser.add_argument("output", type=Path, help="a .pyi or a .md file")
    options = parser.parse_args()
    write = stub if options.output.suffix == ".pyi" else reference
    options.output.write_text(write(load(options.extension)))


if __name__ == "__main__":
    main()
