"""A pytest plugin that records what became of each case, under a name that both systems share."""

import gc
import json
import os
import time
from pathlib import Path

import pytest

_results = {}
_started = {}


def pytest_make_parametrize_id(val, argname):
    """pytest would name some objects after their `__name__`, which differs between systems."""
    if type(val).__name__ == "Arch":  # which is an integer in only some
        return f"Arch.{val.name}"
    return None if isinstance(val, str | int | float | None) else argname


def pytest_collection_finish():
    # The suite collects garbage twice after each case, which is slow once PyTorch is imported.
    gc.freeze()
    # Where this is set, Quadrants' suite ends its process after a failure, for the sake of GPUs.
    os.environ.pop("PYTEST_XDIST_WORKER", None)


def _record(report, outcome, message):
    _results[report.nodeid.removeprefix("python/")] = outcome, message


def _cause(report):
    crash = getattr(report.longrepr, "reprcrash", None)
    return crash.message if crash else str(report.longrepr)


def pytest_collectreport(report):
    if report.failed:
        _record(report, "failed", _cause(report).strip().splitlines()[-1])


def pytest_runtest_logstart(nodeid):
    _started[nodeid] = time.monotonic()


@pytest.hookimpl(optionalhook=True)
def pytest_handlecrashitem(report, sched):
    limit = float(sched.config.getini("faulthandler_timeout"))
    has_hung = time.monotonic() - _started.get(report.nodeid, time.monotonic()) >= limit
    _record(report, "hung" if has_hung else "crashed", "")


def pytest_runtest_logreport(report):
    if report.when == "call" or (report.when in ("setup", "teardown") and not report.passed):
        _record(report, report.outcome, "" if report.passed else _cause(report))


def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        Path(os.environ["CONFORMANCE_RESULTS"]).write_text(json.dumps(_results, indent=0))
