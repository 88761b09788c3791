"""The package's names, `ti.init` and its variables, logging, and features that are missing."""

import subprocess
import sys

import pytest

import emberjit as ti
from support import raises_mentioning


@pytest.fixture(autouse=True)
def fresh_session():
    yield
    ti.reset()


def test_every_exported_name_resolves_and_is_kept():
    for module in (ti, ti.types):
        for name in module.__all__:
            assert getattr(module, name) is vars(module)[name]
    with raises_mentioning(AttributeError, "kernal"):
        ti.kernal


def test_a_program_loads_only_the_modules_that_it_uses():
    program = "import sys, emberjit as ti; ti.init(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    for name in ("math", "linalg", "algorithms", "compat", "_decompose", "_snode", "_logging"):
        assert f"emberjit.{name}" not in loaded


def test_exceptions_answer_to_the_names_of_both_ancestors(native):
    @ti.kernel
    def takes_an_int(n: int):
        return undefined

    for prefix in ("GsTaichi", "Taichi"):
        with pytest.raises(getattr(ti, f"{prefix}NameError")) as caught:
            takes_an_int(1)
        assert isinstance(caught.value, getattr(ti, f"{prefix}CompilationError"))
        for name in ("AssertionError", "RuntimeTypeError"):
            assert issubclass(getattr(ti, prefix + name), getattr(ti, f"{prefix}RuntimeError"))


def test_options_last_until_the_next_reset():
    ti.init(ti.cpu, ti.f64, ti.i64, cfg_optimization=False, device_memory_GB=0.5)
    assert (ti.cfg.default_fp, ti.cfg.default_ip) == (ti.f64, ti.i64)
    assert (ti.cfg.cfg_optimization, ti.cfg.device_memory_GB) == (False, 0.5)
    ti.reset()
    assert (ti.cfg.default_fp, ti.cfg.cfg_optimization) == (ti.f32, True)


def test_a_refused_option_leaves_the_session_as_it_was():
    ti.init(opt_level=3)
    with raises_mentioning(KeyError, "fast_maths", "'fast_math'"):
        ti.init(fast_maths=True)
    with raises_mentioning(ValueError, "loud"):
        ti.init(log_level="loud")
    assert ti.cfg.opt_level == 3


def test_only_options_without_effect_can_be_assigned():
    ti.cfg.verbose = False
    assert not ti.cfg.verbose
    with raises_mentioning(AttributeError, "ti.init(debug="):
        ti.cfg.debug = True


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("default_fp", "64", ti.f64),
        ("fast_math", "0", False),
        ("fast_math", "", True),
        ("flatten_if", "1", True),
        ("device_memory_GB", "2.5", 2.5),
        ("unrolling_limit", "100", 100),
        ("log_level", "WARN", ti.WARN),
    ],
)
def test_options_are_read_from_variables(monkeypatch, name, text, value):
    monkeypatch.setenv(f"TI_{name.upper()}", text)
    ti.init()
    assert getattr(ti.cfg, name) == value


def test_an_argument_overrides_its_variable_with_a_warning(monkeypatch):
    monkeypatch.setenv("TI_DEBUG", "1")
    with pytest.warns(UserWarning, match="TI_DEBUG") as caught:
        ti.init(debug=False)
    assert not ti.cfg.debug
    assert caught[0].filename == __file__


@pytest.mark.parametrize("variable", ["TI_FLATTEN_IF", "TI_OPT_LEVEL", "TI_ARCH"])
def test_a_bad_variable_is_named(monkeypatch, variable):
    monkeypatch.setenv(variable, "yes")
    with raises_mentioning(ValueError, variable, "yes"):
        ti.init()


@pytest.mark.parametrize("arch", [ti.metal, ti.vulkan, [ti.amdgpu, ti.arm64]])
def test_a_missing_arch_falls_back_unless_told_not_to(arch):
    with pytest.warns(UserWarning, match="CPU"):
        ti.init(arch=arch)
    assert ti.cfg.arch == ti.cpu == ti.Arch(int(ti.cfg.arch))
    with pytest.raises(RuntimeError):
        ti.init(arch=arch, enable_fallback=False)


def test_a_list_needs_one_arch_that_works():
    ti.init(arch=[ti.metal, ti.cpu], enable_fallback=False)
    assert ti.cfg.arch == ti.x64
    for arch in ("cpu", [], [ti.cpu, None]):
        with pytest.raises(TypeError):
            ti.init(arch=arch)


def test_the_arch_variable_overrides_the_argument(monkeypatch):
    monkeypatch.setenv("TI_ARCH", "x64")
    ti.init(arch=ti.metal, enable_fallback=False)
    assert ti.cfg.arch == ti.x64


def test_require_version_is_compared_with_the_language_that_we_follow():
    for version in ("1.7", "4.6.0", "4.5.9rc1"):
        ti.init(require_version=version)
    with raises_mentioning(RuntimeError, "4.6.1", "4.6.0"):
        ti.init(require_version="4.6.1")
    with pytest.raises(ValueError):
        ti.init(require_version="latest")


def test_messages_below_the_log_level_are_hidden(capsys):
    ti.init(log_level=ti.WARN)
    ti._logging.info("hidden")
    ti._logging.warn("{} of {total}", 1, total=2)
    ti.set_logging_level(ti.TRACE)
    ti._logging.info("shown")
    assert capsys.readouterr().err == "[emberjit warn] 1 of 2\n[emberjit info] shown\n"
    ti.init()
    assert ti.is_logging_effective(ti.INFO) and not ti.is_logging_effective(ti.DEBUG)


@pytest.mark.parametrize(
    ("function", "feature"),
    [
        (ti.types.quant.int, "quantised"),
        (ti.Mesh.tri, "meshes"),
        (ti.types.sparse_matrix_builder, "sparse matrices"),
        (ti.deactivate_all_snodes, "sparse layouts"),
        (ti.GUI, "GUI"),
    ],
)
def test_a_missing_feature_is_named_when_it_is_called(function, feature):
    with raises_mentioning(NotImplementedError, feature, function.__name__):
        function()


@pytest.mark.x64_only("CUDA has the feature")
def test_a_missing_feature_matters_only_in_a_branch_that_is_compiled(native):
    @ti.kernel
    def run(on_gpu: ti.template()) -> int:
        if ti.static(on_gpu):
            ti.simt.block.sync()
        return 1

    assert run(False) == 1
    with raises_mentioning(ti.CompilationError, "arch=cuda", "ti.simt.block.sync()"):
        run(True)


def test_extensions_tell_what_is_there():
    assert ti.is_extension_enabled(ti.extension.data64)
    assert not ti.is_extension_enabled(ti.extension.sparse)


def test_kinds_of_type():
    kinds = ti.types.is_integral, ti.types.is_signed, ti.types.is_real, ti.types.is_tensor
    assert [kind(ti.u8) for kind in kinds] == [True, False, False, False]
    assert [kind(ti.i64) for kind in kinds] == [True, True, False, False]
    assert [kind(ti.f16) for kind in kinds] == [False, False, True, False]
    assert [kind(ti.types.vector(2, ti.f32)) for kind in kinds] == [False, False, False, True]


def test_an_array_annotation_can_leave_the_size_of_its_elements_open(native):
    @ti.kernel
    def rows(x: ti.types.NDArray[ti.types.matrix(), 1], y: ti.types.ndarray(ti.types.vector())):
        x[0][0, 0] = x[0].n + y[0].n

    for n in (2, 3):
        x, y = ti.Matrix.ndarray(n, 2, ti.i32, 1), ti.Vector.ndarray(n, ti.f32, 1)
        rows(x, y)
        assert x[0][0, 0] == 2 * n
    with pytest.raises(ti.ArgumentError):
        rows(y, x)
    with raises_mentioning(TypeError, "both"):
        ti.types.matrix(2)


def test_a_variable_of_quadrants_comes_before_one_of_taichi(monkeypatch):
    monkeypatch.setenv("TI_RANDOM_SEED", "3")
    monkeypatch.setenv("QD_RANDOM_SEED", "4")
    monkeypatch.setenv("QD_DEBUG", "1")
    ti.init()
    assert (ti.cfg.random_seed, ti.cfg.debug) == (4, True)
