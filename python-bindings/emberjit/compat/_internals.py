"""The peers' inner modules that programs import from, though they are not their public API."""

import builtins
import enum
import functools
import importlib.util
import sys
import warnings
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

import emberjit
from emberjit import _definition, _native
from emberjit._ndarray import as_tensor
from emberjit.compat import _runtime

# Each of these holds a part of the public API there, and all of it here.
_VIEWS = """
    lang lang.exception lang.field lang.kernel_impl lang.matrix lang.misc lang.ops lang.snode
    lang.stream lang.struct types.annotations _lib _lib.core lang._template_mapper
"""


def _public(name: str) -> Any:
    if name not in emberjit.__all__:
        raise AttributeError(f"{name!r} is private to the peer, and emberjit does not have it")
    return getattr(emberjit, name)


def _add(path: str, **members: Any) -> None:
    *parents, name = path.split(".")
    parent = functools.reduce(getattr, parents, emberjit)
    module = ModuleType(f"emberjit.{path}")
    vars(module).update(members, __path__=[], __getattr__=_public, __builtins__=vars(builtins))
    vars(parent).setdefault("__path__", [])
    setattr(parent, name, module)
    sys.modules[module.__name__] = module  # where `from module import name` looks for a submodule


def _to_numpy_type(dtype: _native.Type) -> Any:
    numpy_type = _native.numpy_type(dtype)
    if numpy_type is None:
        raise TypeError(f"expected a type such as ti.f32, but got {dtype!r}")
    return numpy_type.type


def _to_pytorch_type(dtype: _native.Type) -> Any:
    return getattr(importlib.import_module("torch"), _to_numpy_type(dtype).__name__.rstrip("_"))


def _copy_out(source: Any, target: Any, *layout: object) -> None:
    """Copies a field or an ndarray into a NumPy array or a tensor, whose shape tells the layout."""
    values = source.to_numpy().reshape(target.shape)
    target[...] = values if isinstance(target, np.ndarray) else as_tensor(values, target.device)


def _experimental_real_func(function: Any) -> Any:
    warnings.warn("use ti.real_func, which is not experimental", DeprecationWarning, stacklevel=2)
    return emberjit.real_func(function)


class _Primal:
    """`kernel._primal`, which tells what the cache did for that kernel."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    @property
    def src_ll_cache_observations(self) -> SimpleNamespace:
        counters = self._kernel._counters
        is_hit = "source_hits" in counters
        return SimpleNamespace(
            cache_key_generated=bool(counters), cache_validated=is_hit, cache_loaded=is_hit
        )

    @property
    def fe_ll_cache_observations(self) -> SimpleNamespace:
        return SimpleNamespace(cache_hit="ir_hits" in self._kernel._counters)


def attach() -> None:
    """Makes each an attribute of its parent, from `emberjit` down."""
    _definition.kernel_hooks.append(lambda kernel: vars(kernel).update(_primal=_Primal(kernel)))
    for path in _VIEWS.split():
        _add(path)
    _add(
        "types.enums",
        AutodiffMode=enum.Enum("AutodiffMode", "FORWARD REVERSE NONE VALIDATION"),
        SNodeGradType=enum.Enum("SNodeGradType", "PRIMAL ADJOINT DUAL ADJOINT_CHECKBIT"),
    )
    _add("experimental", real_func=_experimental_real_func)
    copies = ("tensor", "matrix", "ndarray", "ndarray_matrix")
    _add("_kernels", **{f"{kind}_to_ext_arr": _copy_out for kind in copies})
    _runtime.attach()
    _add(
        "lang.impl",
        current_cfg=lambda: emberjit.cfg,
        get_runtime=_runtime.get_runtime,
        PyQuadrants=_runtime.PyQuadrants,
    )
    reals = [emberjit.f16, emberjit.f32, emberjit.f64, float]
    integers = [*(getattr(emberjit, f"{s}{n}") for s in "iu" for n in (8, 16, 32, 64)), emberjit.u1]
    _add(
        "types.primitive_types",
        real_types=reals,
        integer_types=[*integers, int, bool],
        all_types=[*reals, *integers, int, bool],
    )
    _add(
        "lang.util",
        has_pytorch=lambda: importlib.util.find_spec("torch") is not None,
        to_numpy_type=_to_numpy_type,
        to_pytorch_type=_to_pytorch_type,
    )
