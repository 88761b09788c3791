"""The profiler, the report on loops, and names for perf."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import emberjit as ti
from support import FloatGrid, Floats, Ints, floats, ints, zeros


@ti.kernel
def count(x: Ints):
    for i in x:
        x[i] += 1


@ti.kernel
def idle():
    pass


def test_launches_are_counted_and_timed_by_name(target, capsys):
    target(kernel_profiler=True)
    for length in (1, 100_000, 10):
        count(zeros(length))
    idle()
    found = ti.profiler.query_kernel_profiler_info("count")
    assert found.counter == 3
    assert 0 < found.min <= found.avg <= found.max
    others = ti.profiler.query_kernel_profiler_info("idle").avg
    assert ti.profiler.get_kernel_profiler_total_time() == pytest.approx(
        (3 * found.avg + others) / 1e3
    )

    ti.profiler.print_kernel_profiler_info()
    assert re.search(r" 3 .* count\n", capsys.readouterr().out)
    ti.profiler.print_kernel_profiler_info("trace")
    assert capsys.readouterr().out.split()[3::2] == ["count", "count", "count", "idle"]
    ti.profiler.clear_kernel_profiler_info()
    assert ti.profiler.query_kernel_profiler_info("count").counter == 0


def test_eager_operations_are_counted(target):
    target(kernel_profiler=True)
    x = ti.ndarray(ti.f32, 100)
    ti.sqrt(x + x + 1)
    assert ti.profiler.query_kernel_profiler_info("add").counter == 2
    assert ti.profiler.query_kernel_profiler_info("sqrt").total > 0


def test_the_profiler_says_when_it_is_off(native):
    count(zeros(1))
    with pytest.warns(UserWarning, match="kernel_profiler=True"):
        assert ti.profiler.get_kernel_profiler_total_time() == 0


def report(capsys):
    ti.profiler.print_loop_report()
    return re.findall(r"(for .*):\n.*\n +runs (.*)", capsys.readouterr().out)


def test_the_report_says_how_each_loop_runs_and_why_from_the_cache_too(capsys):
    @ti.kernel
    def several(x: Floats, bins: Ints, start: Ints, dots: Floats):
        for a in x:
            bins[int(x[a])] += 1
        ti.loop_config(serialize=True)
        for b in range(1, x.shape[0]):
            x[b] += x[b - 1]
        for c in range(start.shape[0] - 1):
            dot = 0.0
            for k in range(start[c], start[c + 1]):
                dot += x[bins[k]]
            dots[c] = dot

    for _ in range(2):
        ti.init(kernel_profiler=True, cpu_target="sse4.2")
        several(np.zeros(4, np.float32), zeros(4), zeros(2), np.zeros(1, np.float32))
        (_, scatter), (line, ordered), (_, sparse) = report(capsys)
        assert "in parallel, on 4 lanes; without atomics, where that pays, for `bins`" in scatter
        assert line == "for b in range(1, x.shape[0])"
        assert "on one thread, one iteration at a time because neighbouring iterations" in ordered
        assert "because lanes would mostly gather" in sparse


def test_only_a_loop_that_would_lose_updates_is_kept_to_one_thread(capsys):
    @ti.kernel
    def rewrite(x: Ints, out: Ints):
        for i in x:
            if x[i] > out[0]:
                out[0] = x[i] - 1
        for i in x:
            if x[i] and not out[1]:
                out[1] = 1
        for i in x:
            if i == 0:
                out[2] = out[2] // 2 + x[i]

    ti.init(kernel_profiler=True)
    rewrite(ints(9), zeros(3))
    assert ["on one thread" in how for _, how in report(capsys)] == [True, False, False]


def test_an_axis_of_one_element_is_not_what_crosses_the_lanes(capsys):
    @ti.kernel
    def scale(x: FloatGrid, widths: Ints):
        for i, j in x:
            x[i, j] *= 2
        for j in range(widths[0]):
            x[0, j] += 1

    ti.init(kernel_profiler=True)
    x = floats((37, 1))
    scale(x, np.int32([1]))
    np.testing.assert_array_equal(x, floats((37, 1)) * 2 + np.float32(np.arange(37) == 0)[:, None])
    (_, rows), (_, column) = report(capsys)
    assert "lanes" in rows
    assert "an axis that has one element" in column
    with pytest.raises(IndexError, match=r"`x`, whose shape is \(37, 1\)"):
        scale(x, np.int32([2]))
    wide = floats((3, 2))
    scale(wide, np.int32([0]))
    np.testing.assert_array_equal(wide, floats((3, 2)) * 2)


def test_an_inner_loop_along_a_row_takes_the_lanes(capsys):
    @ti.kernel
    def double(x: FloatGrid):
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                x[i, j] *= 2

    ti.init(kernel_profiler=True)
    double(floats((3, 40)))
    ((_, how),) = report(capsys)
    assert "a loop in it runs across the lanes" in how


def test_perf_is_given_a_name_for_each_task():
    ti.init(perf_map=True)
    count(ints(3))
    ti.reset()
    path = Path(f"/tmp/perf-{os.getpid()}.map")
    lines = path.read_text().splitlines()
    path.unlink()
    assert all(re.match(r"[0-9a-f]+ [0-9a-f]+ \S", line) for line in lines)
    assert [line.split()[2] for line in lines[:2]] == ["ej_count_0", "ej_count_1"]


def test_the_cli_reports_on_the_loops_of_a_file(tmp_path):
    source = tmp_path / "sums.ej"
    source.write_text(
        "kernel sums(x: array(f32, 1)) {\n"
        "    for i in x { x[i] *= 2.0 }\n"
        "    ordered for i in 1..x.shape[0] { x[i] += x[i - 1] }\n"
        "}\n"
    )
    command = [sys.executable, "-m", "emberjit", "compile", source, "--emit=loops", "--target=avx2"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[:2] == ["kernel sums", "  line 2: in parallel, on 8 lanes"]
    assert lines[2].startswith("  line 3: on one thread, one iteration at a time because")


def test_the_report_shows_a_loops_name_from_the_cache_too(capsys):
    @ti.kernel
    def two_loops(x: Floats):
        ti.loop_config(name="first sweep")
        for i in x:
            x[i] = 1
        for j in x:
            x[j] = 2

    for _ in range(2):
        ti.init(kernel_profiler=True)
        two_loops(np.zeros(4, np.float32))
        ti.profiler.print_loop_report()
        lines = re.findall(r"for (\w).*\n.*\n +(.*)runs", capsys.readouterr().out)
        assert lines == [("i", "`first sweep` "), ("j", "")]
