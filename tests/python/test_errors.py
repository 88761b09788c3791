"""Mistakes in kernels: the class of the error, and where it points."""

import textwrap

import pytest

import emberjit as ti
from support import Ints, quotes, raises_mentioning, zeros

pytestmark = pytest.mark.usefixtures("native")

KERNEL = """\
import emberjit as ti

@ti.func
def add(a, b):
    return a + b

@ti.kernel
def other():
    pass

@ti.kernel
def faulty(x: ti.types.NDArray[ti.i32, 1], n: ti.i32, t: ti.f32):
    v = ti.Vector([1, 2, 3])
    m = ti.Matrix([[1, 2], [3, 4]])
"""

# Each completes the kernel above. Where there are several lines, "#!" marks the faulty one.
MISTAKES = {
    ti.KernelNameError: {
        "undefined_name": "x[0] = missing + 1",
        "name_from_a_branch": "if n:\n    y = 1\nx[0] = y #!",
        "loop_variable_after_its_loop": "for i in x:\n    pass\nx[0] = i #!",
    },
    ti.KernelTypeError: {
        "float_condition": "if t: #!\n    pass",
        "float_in_bitwise_operator": "x[0] = n & t",
        "float_in_logical_operator": "x[0] = not t",
        "float_index": "x[t] = 1",
        "integer_in_sine": "y = ti.sin(n)",
        "literal_too_large": "y = n + 2**40",
        "float_as_integer_literal": "y = ti.i32(1.5)",
    },
    ti.KernelSyntaxError: {
        "break_in_parallel_loop": "for i in x:\n    break #!",
        "assignment_to_parameter": "n = 1",
        "loop_variable_shadows_local": "for v in range(3): #!\n    pass",
        "is_operator": "y = n is n",
        "lambda": "y = lambda: 1",
        "nested_def": "def inner(): #!\n    pass",
        "try": "try: #!\n    pass\nfinally:\n    pass",
        "with": "with n: #!\n    pass",
        "loop_else": "while n: #!\n    pass\nelse:\n    pass",
        "static_break_under_branch": "for k in ti.static(range(2)):\n    if n:\n        break #!",
    },
    ti.CompilationError: {
        "too_many_indices": "x[0, 1] = 1",
        "too_few_matrix_indices": "y = m[0]",
        "negative_constant_index": "y = v[-1]",
        "swizzle_past_vector": "y = v.xw",
        "shapes_differ": "y = v + m",
        "product_shapes_differ": "y = m @ v",
        "vector_stored_in_scalar": "x[0] = v",
        "vector_changes_length": "v = ti.Vector([1, 2])",
        "ragged_matrix": "y = ti.Matrix([[1, 2], [3]])",
        "vector_condition": "if v: #!\n    pass",
        "unpacking_too_few": "a, b = v",
        "inverse_too_large": "y = ti.Matrix.identity(ti.f32, 13).inverse()",
        "unknown_method": "y = v.length()",
        "static_of_kernel_value": "y = ti.static(n)",
        "run_time_index_of_list": "y = [1, 2][n]",
        "string_in_arithmetic": "y = n + 'one'",
        "calling_a_number": "y = n(1)",
        "atomic_on_a_value": "ti.atomic_add(n + 1, 1)",
        "struct_for_rank": "for i, j in x: #!\n    pass",
        "range_without_bounds": "for i in range(): #!\n    pass",
        "missing_func_argument": "y = add(1)",
        "extra_func_argument": "y = add(1, 2, 3)",
        "unknown_func_keyword": "y = add(1, 2, c=3)",
        "kernel_calls_kernel": "other()",
        "result_without_annotation": "return n",
        "python_exception": "y = 1 // 0",
    },
}


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        pytest.param(kind, body, id=name)
        for kind, bodies in MISTAKES.items()
        for name, body in bodies.items()
    ],
)
def test_a_mistake_is_reported_at_its_line(kind, body, load_module, tmp_path):
    source = KERNEL + textwrap.indent(body if "\n" in body else f"{body} #!", "    ")
    line = source[: source.index("#!")].count("\n") + 1
    with pytest.raises(kind) as caught:
        load_module(source).faulty(zeros(4), 1, 1.0)
    places = [(quote.path, quote.line, quote.function) for quote in quotes(caught.value)]
    assert (str(tmp_path / "loaded.py"), line, "faulty") in places


@pytest.mark.parametrize(
    "parameters", ["amount", "amount: ti.i32 = 1", "*amount: ti.i32", "amount: str"]
)
def test_a_parameter_that_kernels_cannot_have_is_refused(parameters, load_module):
    source = f"import emberjit as ti\n@ti.kernel\ndef faulty({parameters}):\n    pass\n"
    with raises_mentioning(ti.CompilationError, "amount"):
        load_module(source).faulty(1)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("y = np.exp(t)", "ti.exp"),
        ("y = len(x)", ".shape[0]"),
        ("y = ti.Vector(n, n)", "ti.Vector([x, y])"),
    ],
)
def test_an_error_says_what_to_write_instead(body, advice, load_module):
    source = f"import numpy as np\n{KERNEL}    {body}"
    with raises_mentioning(ti.CompilationError, advice):
        load_module(source).faulty(zeros(4), 1, 1.0)


def test_compile_errors_are_also_the_matching_python_errors():
    bases = {
        ti.KernelSyntaxError: SyntaxError,
        ti.KernelTypeError: TypeError,
        ti.KernelNameError: NameError,
    }
    for kind, base in bases.items():
        assert issubclass(kind, base)
        assert issubclass(kind, ti.CompilationError)


def test_the_caret_underlines_the_culprit_and_the_cause_follows():
    @ti.kernel
    def faulty(größe: ti.i32) -> ti.i32:
        return größe * größe + missing * 2

    with pytest.raises(ti.KernelNameError) as caught:
        faulty(1)
    assert [quote.underlined for quote in quotes(caught.value)] == ["missing"]
    assert "missing" in str(caught.value).rpartition("^")[2]


def test_a_type_error_says_what_was_found():
    @ti.kernel
    def faulty(t: ti.f64) -> ti.i32:
        return t << 1

    with raises_mentioning(ti.KernelTypeError, "f64"):
        faulty(1.0)


def test_an_error_in_a_func_quotes_each_call_on_the_way():
    @ti.func
    def inner(x):
        return x | 1

    @ti.func
    def outer(x):
        return inner(1) + inner(x)

    @ti.kernel
    def faulty(t: ti.f32) -> ti.i32:
        return outer(t)

    with pytest.raises(ti.KernelTypeError) as caught:
        faulty(1.0)
    path = {quote.function: quote.underlined for quote in quotes(caught.value)}
    assert path == {"faulty": "outer(t)", "outer": "inner(x)", "inner": "x | 1"}


def test_an_exception_from_a_plain_callable_is_reported_with_its_message():
    def refuse():
        raise LookupError("no such material")

    @ti.kernel
    def faulty() -> ti.i32:
        return ti.static(refuse())

    with raises_mentioning(ti.CompilationError, "no such material") as caught:
        faulty()
    assert quotes(caught.value)[0].function == "faulty"


def test_a_plain_callable_cannot_branch_on_a_kernel_value():
    def sign(x):
        return 1 if x > 0 else -1

    @ti.kernel
    def faulty(x: ti.i32) -> ti.i32:
        return sign(x)

    with pytest.raises(ti.CompilationError):
        faulty(-5)


def test_a_kernel_value_kept_past_its_kernel_raises_when_used():
    kept = []

    def keep(x):
        kept.append(x)
        return x

    @ti.kernel
    def leak(x: ti.i32) -> ti.i32:
        return keep(x + 1)

    @ti.kernel
    def reuse() -> ti.i32:
        return kept[0] + 1

    assert leak(1) == 2
    with pytest.raises(ti.CompilationError):
        reuse()
    with pytest.raises((ti.CompilationError, RuntimeError, TypeError)):
        kept[0] + 1


def test_an_annotated_kernel_must_return_on_every_path():
    @ti.kernel
    def never(x: Ints) -> ti.i32:
        x[0] = 1

    @ti.kernel
    def sometimes(x: Ints) -> ti.i32:
        if x[0]:
            return 1

    for kernel in (never, sometimes):
        with raises_mentioning(ti.CompilationError, "return"):
            kernel(zeros(1))


def test_a_parallel_iteration_cannot_return_from_the_kernel():
    @ti.kernel
    def faulty(x: Ints) -> ti.i32:
        for i in x:
            if x[i]:
                return i
        return -1

    with pytest.raises(ti.KernelSyntaxError):
        faulty(zeros(4))


def test_recursion_without_a_static_end_is_an_error():
    @ti.func
    def at_run_time(n):
        return 1 if n == 0 else n * at_run_time(n - 1)

    @ti.func
    def without_end(n: ti.template()):
        return without_end(n + 1)

    @ti.kernel
    def faulty(func: ti.template()) -> ti.i32:
        return func(5)

    for func in (at_run_time, without_end):
        with pytest.raises(ti.CompilationError):
            faulty(func)


def test_a_func_cannot_be_called_from_python():
    @ti.func
    def double(x):
        return x * 2

    with pytest.raises(ti.KernelSyntaxError):
        double(1)


def test_a_kernel_that_failed_works_once_the_cause_is_gone(load_module):
    module = load_module("""
        import emberjit as ti

        @ti.kernel
        def read() -> ti.i32:
            return late
    """)
    for _ in range(2):
        with pytest.raises(ti.KernelNameError):
            module.read()
    module.late = 4
    assert module.read() == 4


def test_init_names_an_option_or_a_value_that_it_does_not_know():
    with raises_mentioning(KeyError, "fast_maths"):
        ti.init(arch=ti.cpu, fast_maths=True)
    with raises_mentioning((ValueError, RuntimeError), "avx3"):
        ti.init(arch=ti.cpu, cpu_target="avx3")
