"""A pytest plugin that logs each case of Genesis's suite as it ends, and omits those in the log."""

import functools
import gc
import json
import os
from pathlib import Path

import pytest
from case_log import read_log


def _record(case, outcome, message=""):
    with open(os.environ["GENESIS_LOG"], "a") as log:
        print(json.dumps([case, outcome, message]), file=log)


def _needs_gpu(item):
    backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
    return getattr(backend, "name", backend) == "gpu"


def pytest_configure():
    import cpuinfo
    import huggingface_hub

    huggingface_hub.snapshot_download = lambda **_: pytest.skip("needs a download")
    cpuinfo.get_cpu_info = functools.cache(cpuinfo.get_cpu_info)  # it starts a process each time


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    yield
    done = read_log(Path(os.environ["GENESIS_LOG"]))
    items[:] = [item for item in items if item.nodeid not in done and not _needs_gpu(item)]
    gc.freeze()  # the suite collects garbage three times for each case
    # What matters most comes first, in case the run is cut short.
    items.sort(key=lambda i: ("mj_sim" not in i.fixturenames, bool(i.get_closest_marker("slow"))))


def pytest_runtest_logstart(nodeid):
    _record(nodeid, "crashed")  # unless a later line says otherwise


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        crash = getattr(report.longrepr, "reprcrash", None)
        message = crash.message if crash else str(report.longrepr or "")
        _record(report.nodeid, report.outcome, message[-2000:])


def pytest_collectreport(report):
    if report.failed:
        _record(report.nodeid, "failed", str(report.longrepr)[-2000:])
