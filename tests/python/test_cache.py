"""The cache on disk, as fresh processes see it. Counters are (source hits, IR hits, compiles)."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

SOURCE_HIT, IR_HIT, COMPILED = (1, 0, 0), (0, 1, 0), (0, 0, 1)


@pytest.fixture
def scaler(project):
    """A kernel that gives `x * 5 + 100`, through a func and a constant in another module."""
    project.write(
        helpers="""
        FACTOR = 5
        UNREAD = 1

        @ti.func
        def scaled(x):
            return x * FACTOR  # the func

        @ti.func
        def uncalled(x):
            return x - 1
        """,
        main="""
        import helpers

        @ti.kernel
        def compute(x: ti.i32) -> ti.i32:
            return helpers.scaled(x) + 100  # the kernel

        def main(x=2):
            return compute(x)
        """,
    )
    return project


@pytest.fixture
def warm(scaler):
    assert outcome(scaler.run()) == (110, COMPILED)
    return scaler


def outcome(run):
    return run.result, run.counters


def cache_files(project):
    return [path for path in project.cache.rglob("*") if path.is_file()]


def test_a_second_process_neither_lowers_nor_opens_llvm(scaler):
    cold, second = scaler.run(2), scaler.run(3)
    assert (cold.result, cold.counters, cold.opened_llvm) == (110, COMPILED, True)
    assert (second.result, second.counters, second.opened_llvm) == (115, SOURCE_HIT, False)


@pytest.mark.parametrize(
    ("module", "old", "new", "result"),
    [
        ("main", "+ 100", "+ 200", 210),
        ("main", "x: ti.i32", "x: ti.f32", 110),
        ("helpers", "x * FACTOR", "x + FACTOR", 107),
        ("helpers", "FACTOR = 5", "FACTOR = 6", 112),
        ("helpers", "FACTOR = 5", "FACTOR = 5.0", 110),
    ],
    ids=["kernel", "annotation", "callee", "constant", "constants_type"],
)
def test_an_edit_compiles_and_undoing_it_hits_again(warm, module, old, new, result):
    warm.edit(module, old, new)
    assert outcome(warm.run()) == (result, COMPILED)
    warm.edit(module, new, old)
    assert outcome(warm.run()) == (110, SOURCE_HIT)


@pytest.mark.parametrize(("module", "comment"), [("main", "the kernel"), ("helpers", "the func")])
def test_editing_a_comment_compiles_nothing(warm, module, comment):
    warm.edit(module, comment, "reworded,\n    # and longer")
    edited = warm.run()
    assert (edited.result, edited.compiles, edited.opened_llvm) == (110, 0, False)
    assert outcome(warm.run()) == (110, SOURCE_HIT)


def test_editing_what_the_kernel_did_not_read_is_a_source_hit(warm):
    warm.edit("helpers", "UNREAD = 1", "UNREAD = 2")
    warm.edit("helpers", "x - 1", "x - 2")
    assert outcome(warm.run()) == (110, SOURCE_HIT)


def test_moving_the_project_is_a_source_hit(warm, tmp_path):
    warm.folder = warm.folder.rename(tmp_path / "elsewhere")
    assert outcome(warm.run()) == (110, SOURCE_HIT)


def test_a_cached_fault_is_reported_where_its_line_now_is(project):
    project.write(
        main="""
        @ti.func
        def divide(x):
            return 100 // x

        @ti.kernel
        def compute(x: ti.i32) -> ti.i32:
            return divide(x)

        def main():
            try:
                compute(0)
            except ZeroDivisionError as error:
                return str(error)
        """
    )
    assert "line 5," in project.run().result
    project.edit("main", "@ti.func", "\n\n\n@ti.func")
    shifted = project.run()
    assert ("line 8," in shifted.result, shifted.counters) == (True, SOURCE_HIT)
    project.edit("main", "    return 100", "    # A comment.\n    return 100")
    commented = project.run()
    assert ("line 9," in commented.result, commented.compiles) == (True, 0)


@pytest.mark.parametrize(
    "option",
    [
        {"fast_math": False},
        {"check_out_of_bound": False},
        {"vectorize": False},
        {"cpu_target": "sse4.2"},
    ],
    ids=str,
)
def test_an_option_that_shapes_code_is_part_of_the_key(warm, option):
    assert warm.run(**option).source_hits == 0
    assert outcome(warm.run()) == (110, SOURCE_HIT)


def test_types_templates_and_layouts_are_in_the_key_but_extents_are_not(project):
    project.write(
        main="""
        import numpy as np

        @ti.kernel
        def add_up(x: ti.types.ndarray(), scale: ti.template()) -> ti.f32:
            total = 0.0
            for i in x:
                total += x[i] * scale
            return total

        def main(length=4, dtype="int32", scale=1, step=1):
            return add_up(np.arange(length, dtype=dtype)[::step], scale)
        """
    )
    assert outcome(project.run()) == (6, COMPILED)
    assert outcome(project.run(100)) == (4950, SOURCE_HIT)
    assert outcome(project.run(4, "float64")) == (6, COMPILED)
    assert outcome(project.run(4, "int32", 2)) == (12, COMPILED)
    assert outcome(project.run(4, "int32", 1, 2)) == (2, COMPILED)


def test_dataclass_arguments_hit_and_follow_their_definition(project):
    project.write(
        main="""
        import dataclasses

        @dataclasses.dataclass
        class Inner:
            low: ti.i32
            high: ti.i32

        @dataclasses.dataclass
        class Outer:
            inner: Inner
            scale: ti.template()

        @ti.kernel
        def span(outer: Outer) -> ti.i32:
            return (outer.inner.high - outer.inner.low) * outer.scale

        def main(scale):
            return span(Outer(Inner(1, 10), scale))
        """
    )
    assert outcome(project.run(1)) == (9, COMPILED)
    assert outcome(project.run(1)) == (9, SOURCE_HIT)
    assert outcome(project.run(2)) == (18, COMPILED)
    project.edit("main", "low: ti.i32\n    high: ti.i32", "high: ti.i32\n    low: ti.i32")
    assert project.run(1).result == -9


def test_methods_hit_and_follow_their_instance(project):
    project.write(
        main="""
        @ti.data_oriented
        class Spring:
            def __init__(self, stiffness):
                self.stiffness = stiffness

            @ti.func
            def force(self, x):
                return -self.stiffness * x

            @ti.kernel
            def pull(self, x: ti.i32) -> ti.i32:
                return self.force(x)

        def main(stiffness):
            return Spring(stiffness).pull(10)
        """
    )
    assert outcome(project.run(2)) == (-20, COMPILED)
    assert outcome(project.run(3)) == (-30, COMPILED)
    assert outcome(project.run(2)) == (-20, SOURCE_HIT)


def test_a_kernel_that_ran_plain_python_is_lowered_again_in_each_process(project):
    project.write(
        main="""
        import os

        def setting():
            return int(os.environ["SETTING"])

        @ti.kernel
        def read() -> ti.i32:
            return ti.static(setting())

        def main():
            return read()
        """
    )
    for setting, counters in [(1, COMPILED), (1, IR_HIT), (2, COMPILED)]:
        project.environment["SETTING"] = str(setting)
        assert outcome(project.run()) == (setting, counters)


def test_cached_code_finds_the_math_library_and_the_thread_pool(project):
    project.write(
        main="""
        @ti.kernel
        def add_up(n: ti.i32) -> ti.f64:
            total = ti.f64(0.0)
            for i in range(n):
                total += ti.sin(i * 0.5) ** 2 + ti.cos(i * 0.5) ** 2
            return total

        def main():
            return round(add_up(200_000))
        """
    )
    project.run()
    second = project.run()
    assert (second.result, second.counters, second.opened_llvm) == (200_000, SOURCE_HIT, False)


def test_with_the_cache_off_nothing_is_read_or_written(scaler):
    assert outcome(scaler.run(offline_cache=False)) == (110, COMPILED)
    assert not cache_files(scaler)
    scaler.run()
    assert outcome(scaler.run(offline_cache=False)) == (110, COMPILED)


def test_the_folder_is_the_option_else_the_variable_else_the_xdg_home(scaler, tmp_path):
    scaler.environment["XDG_CACHE_HOME"] = str(tmp_path / "xdg")
    folders = [tmp_path / "chosen", scaler.cache, tmp_path / "xdg" / "emberjit"]
    scaler.run(offline_cache_file_path=str(folders[0]))
    assert [folder.exists() for folder in folders] == [True, False, False]
    scaler.run()
    assert [folder.exists() for folder in folders] == [True, True, False]
    del scaler.environment["EMBERJIT_CACHE_DIR"]
    scaler.run()
    assert folders[2].exists()


def test_a_copy_of_the_folder_serves_hits(warm, tmp_path):
    copied = shutil.copytree(warm.cache, tmp_path / "copied")
    assert outcome(warm.run(offline_cache_file_path=str(copied))) == (110, SOURCE_HIT)


def test_processes_can_fill_one_cache_at_once(scaler):
    with ThreadPoolExecutor(4) as pool:
        assert [run.result for run in pool.map(scaler.run, range(4))] == [100, 105, 110, 115]
    assert outcome(scaler.run()) == (110, SOURCE_HIT)


def test_a_cache_that_is_not_a_database_costs_a_compile(warm):
    for path in cache_files(warm):
        path.write_text("not a database\n" * 1000)
    assert outcome(warm.run()) == (110, COMPILED)
    assert warm.run().result == 110


@pytest.mark.parametrize("spacing", [97, 509, 2039])
def test_flipped_bits_never_change_a_result(warm, spacing):
    for path in cache_files(warm):
        data = bytearray(path.read_bytes())
        data[4200::spacing] = bytes(byte ^ 4 for byte in data[4200::spacing])  # Spares the schema.
        path.write_bytes(data)
    assert warm.run().result == 110


def test_a_folder_that_cannot_be_made_costs_a_compile(scaler):
    scaler.cache.write_text("a file in the way")
    assert outcome(scaler.run()) == (110, COMPILED)


def test_a_full_cache_drops_its_oldest_entries(project):
    project.write(
        main="""
        @ti.kernel
        def scale(x: ti.i32, factor: ti.template()) -> ti.i32:
            return x * factor

        def main(first, last):
            return [scale(1, factor) for factor in range(first, last)]
        """
    )
    limit = {"offline_cache_max_size_of_files": 64 * 1024}
    assert project.run(0, 120, **limit).result == list(range(120))
    assert outcome(project.run(119, 120, **limit)) == ([119], SOURCE_HIT)
    assert outcome(project.run(0, 1, **limit)) == ([0], COMPILED)
