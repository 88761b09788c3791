"""The benchmark's kernels at their small sizes, and how it judges and reports."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.report import Report
from benchmarks.results import PEERS, Ratio, Results, Target
from benchmarks.systems import OURS, ROOT
from benchmarks.workloads import GRADIENTS, LAUNCHES, OUTSIDE, SUITE, make_case


def test_every_workload_agrees_with_numpy_and_is_reported(tmp_path):
    rows = "suite outside gradients launches startup"
    options = f"--rows {rows} --sizes small --systems emberjit --rounds 1 --output"
    command = [sys.executable, "-m", "benchmarks", *options.split(), tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    results = Results(**json.loads((tmp_path / "results.json").read_text()))
    small = [f"{name}/small" for name in SUITE | OUTSIDE | GRADIENTS | LAUNCHES]
    for key in *small, "compile/svd", "startup/seconds":
        assert results.best(key, OURS) > 0
    report = (tmp_path / "report.md").read_text()
    assert "| 3x3 SVD, 128 matrices " in report
    assert "| Edit distance, 100 words " in report.partition("## Kernels outside the suite")[2]
    compared = "\n".join(x for x in report.splitlines() if "to open a bundle" not in x)
    assert "not measured" in compared and " met" not in compared
    assert ElementTree.parse(tmp_path / "chart.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("spoil", [lambda y: y + 0.01, lambda y: y * np.nan, lambda y: y[:, None]])
def test_a_wrong_result_is_refused(spoil):
    case = make_case("saxpy", 16)
    case.check([case.expected[0]])
    with pytest.raises(ValueError, match="NumPy's"):
        case.check([spoil(case.expected[0])])


def test_a_speedup_is_over_the_fastest_peer_and_tells_of_a_failed_one():
    row = {system: 9.0 for group in PEERS.values() for system in group} | {OURS: 2.0, "warp": None}
    figures = {"whole": row | {"gstaichi-fields": 6.0}, "part": row | {"numba": "it crashed"}}
    results = Results({}, figures)
    assert results.speedup("whole", OURS, PEERS) == Ratio(3.0)
    assert results.speedup("part", OURS, PEERS) == Ratio(4.5, is_partial=True)
    assert results.speedup("absent", OURS, PEERS) is None


def test_a_target_is_judged_by_its_worst_row_or_its_mean():
    ratios = {"a": Ratio(2.0), "b": Ratio(8.0)}
    assert Target("", "≥", 3, ratios).judge() == ("2 (a; 1 of 2 miss)", "MISSED")
    assert Target("", "≤", 9, ratios).judge() == ("8 (b)", "met")
    assert Target("", "≥", 3, ratios, is_mean=True).judge() == ("4", "met")
    assert Target("", "≥", 1, ratios | {"c": None}).judge()[1].startswith("met, on part")


def test_an_eager_operation_has_one_row_with_a_column_for_each_size():
    figures = {
        "eager_add/small": {"emberjit-eager": 1e-7, "numpy": 2e-7},
        "eager_add/large": {"emberjit-eager": 5e-3},
    }
    (table,) = filter(None, Report(Results({}, figures)).cpu_tables())
    assert [" ".join(line.split()) for line in table.splitlines()[2::2]] == [
        "| | 16 elements | 33,554,432 elements |",
        "| a + b | 100 ns (2.00x) | 5 ms |",
    ]
