"""What the suite imports as the peer: emberjit, and the private names that the suite needs.

Each either answers from emberjit's real state or is only there to be imported. None stands in for
a result: a case that inspects the peer's internals fails.
"""

import functools
import importlib.util
import inspect
import operator
import os
import sys
import traceback
import types
from pathlib import Path

import pytest

import emberjit as ti
from emberjit import compat

compat.install()
PEER = os.environ["CONFORMANCE_PEER"]


def load_test_tools():
    """Helpers for the suite that the peer keeps in its package, taken from the checkout."""
    folder = Path(os.environ["CONFORMANCE_CHECKOUT"], f"python/{PEER}/_test_tools")
    spec = importlib.util.spec_from_file_location(f"{PEER}._test_tools", folder / "__init__.py")
    ti._test_tools = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(ti._test_tools)


def count_kernels():
    return sum(ti.cache.stats()[name] for name in ("source_hits", "ir_hits", "compiles"))


def init(*arguments, _test_mode=False, _init=ti.init, **options):
    _init(*arguments, **options)
    runtime.earlier_kernels = count_kernels()
    return ti.cfg if _test_mode else None


runtime = ti.lang.impl.get_runtime()
runtime.earlier_kernels = 0
runtime.get_num_compiled_functions = lambda: count_kernels() - runtime.earlier_kernels
type(runtime).__getattr__ = lambda self, name: private()


def private(*arguments, **keywords):
    raise AttributeError("this is private to the peer")


def is_not_for_a_missing_feature(error):
    """With wording ignored, a name or a feature that we lack must not pass for the wanted error."""
    text = "".join(traceback.format_exception(error))
    signs = "emberjit does not", "module 'emberjit", "private to the peer", "data_oriented() got"
    return not any(sign in text for sign in signs)


def ignoring_wording(expect, **extra):
    @functools.wraps(expect)
    def relaxed(expected, *call, **keywords):
        if call:
            return expect(expected, *call, **keywords)
        return expect(expected, **(keywords | extra | {"match": None}))

    return relaxed


pytest.raises = ignoring_wording(pytest.raises, check=is_not_for_a_missing_feature)
pytest.warns = ignoring_wording(pytest.warns)


def importable(path, *names):
    """Makes a module of the peer's, with names that fail when they are called."""
    module = ti
    for part in path.split("."):
        if part not in vars(module):
            setattr(module, part, types.ModuleType(f"{module.__name__}.{part}"))
        vars(module).setdefault("__path__", [])
        module = getattr(module, part)
    vars(module).update(dict.fromkeys(names, private))


ti.init = init
ti.lang.misc.get_host_arch_list = lambda: [ti.cpu]
ti.lang.misc.is_arch_supported = lambda arch: arch == ti.cpu
ti._lib.utils = types.SimpleNamespace(
    import_ti_python_core=lambda: ti._lib.core, import_qd_python_core=lambda: ti._lib.core
)
ti.lang.ops.add = operator.add
importable("lang.ops", "logical_not")
importable("lang._kernel_types", "KernelBatchedArgType", "SrcLlCacheObservations")
if PEER == "quadrants":
    ti.Ndarray._qd_layout = property(lambda x: x.layout)
    ti.Ndarray._physical_shape = property(
        lambda x: tuple(x.shape[axis] for axis in x.layout or range(len(x.shape)))
    )
    ti.Tensor._impl = property(ti.Tensor._unwrap)
    ti.lang.misc.is_extension_supported = lambda *given: ti._lib.core.is_extension_supported(*given)
    ti.lang.Kernel = ti.lang.impl.Kernel = ti._native.Kernel
    importable("_tensor", "_with_layout")
    importable("lang.ast", "transform_tree")
    importable("lang.ast.ast_transformers", "graph_api")
    importable("lang._perf_dispatch", "PerformanceDispatcher", "_parse_force_map")
    defaults = inspect.signature(ti.perf_dispatch).parameters
    vars(ti.lang._perf_dispatch).update(
        DEFAULT_REPEAT_AFTER_COUNT=ti._dispatch.DEFAULT_CALLS_BETWEEN_TRIALS,
        NUM_FIRST_WARMUP=defaults["first_warmup"].default,
    )
vars(ti._lib.core).update(
    get_max_num_indices=lambda: 12,
    get_version_major=lambda: ti._session.LANGUAGE_VERSION[0],
    get_version_minor=lambda: ti._session.LANGUAGE_VERSION[1],
    get_version_patch=lambda: ti._session.LANGUAGE_VERSION[2],
    with_metal=lambda: False,
    # This only selects cases. It selects those that the peer runs on x64, to pass or fail here.
    is_extension_supported=lambda arch, extension: extension != ti.extension.bls,
)
load_test_tools()
