"""The options of `ti.init` that the extension does not hold, and reading any option."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from emberjit import _native

LOG_LEVELS = ("trace", "debug", "info", "warn", "error", "critical")

_ON = """
    advanced_optimization cache_loop_invariant_global_vars cfg_optimization cpu_block_dim_adaptive
    demote_dense_struct_fors demote_no_access_mesh_fors detect_read_only lower_access
    make_block_local make_cpu_multithreading_loop make_mesh_block_local make_thread_local
    mesh_localize_to_end_mapping optimize_mesh_reordered_mapping print_ir_dbg_info
    quant_opt_atomic_demotion quant_opt_store_fusion real_matrix_scalarize
    simplify_after_lower_access simplify_before_lower_access src_keyed_cache src_ll_cache
    use_llvm verbose
"""
_OFF = """
    ad_stack_experimental_enabled experimental_auto_mesh_local flatten_if force_scalarize_matrix
    gdb_trigger half2_vectorization mesh_localize_all_attr_mappings
    mesh_localize_from_end_mapping move_loop_invariant_outside_if print_accessor_ir
    external_metal_command_queue_is_torch_queue print_kernel_amdgcn
    print_non_pure print_preprocessed_ir print_struct_llvm_ir raise_on_templated_floats timeline
    verbose_kernel_launches
"""

# Switches of the peers' compilers. A program may set and read them, and they change nothing.
INERT: dict[str, Any] = {
    **dict.fromkeys(_ON.split(), True),
    **dict.fromkeys(_OFF.split(), False),
    "ad_stack_size": 0,
    "ad_stack_sparse_threshold_bytes": 100 << 20,
    "auto_mesh_local_default_occupacy": 4,
    "cpu_fixed_block_dim": 32,
    "cpu_per_worker_min_block_dim": 512,
    "debug_dump_path": "",
    "default_cpu_block_dim": 32,
    "default_gpu_block_dim": 128,
    "device_memory_GB": 1.0,
    "device_memory_fraction": 0.0,
    "external_metal_command_queue": 0,
    "gpu_max_reg": 0,
    "max_block_dim": 1024,
    "num_compile_threads": 4,
    "offline_cache_cleaning_factor": 0.25,
    "offline_cache_cleaning_policy": "lru",
    "opt_level": 1,
    "saturating_grid_dim": 0,
    "unrolling_limit": 32,
    "vk_api_version": "",
}
# Switches of gstaichi's that add stages to the option `show`.
SHOWN_STAGES = {
    "print_ir": "lowered,passes",
    "print_kernel_llvm_ir": "llvm",
    "print_kernel_llvm_ir_optimized": "llvm",
    "print_kernel_asm": "asm",
}
DEFAULTS = (
    INERT
    | dict.fromkeys(SHOWN_STAGES, False)
    | {"kernel_profiler": False, "log_level": "info", "print_full_traceback": False}
)


_PREFIXES = "QD_", "TI_"


def variable(option: str) -> tuple[str, str]:
    """The first variable that is set for an option, and its text; or else two empty strings."""
    names = (prefix + option.upper() for prefix in _PREFIXES)
    return next(((name, text) for name in names if (text := os.environ.get(name))), ("", ""))


def choose(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Each option that has a value: its argument, or else the text of its variable."""
    names = (*DEFAULTS, *(name for name in _native.OPTIONS if name != "arch"))
    for name in arguments:
        if name not in names:
            import difflib

            hint = "".join(
                f"; did you mean {n!r}?" for n in difflib.get_close_matches(name, names, 1)
            )
            raise KeyError(f"ti.init has no option {name!r}{hint}")
    chosen = {name: value for name, value in arguments.items() if value is not None}
    for name in names if any(key.startswith(_PREFIXES) for key in os.environ) else ():
        source, text = variable(name)
        if text and name in chosen:
            warnings.warn(f"ti.init({name}=...) overrides {source}={text}", stacklevel=3)
        elif text:
            chosen[name] = _parse(source, text, DEFAULTS.get(name, ""))
    if "log_level" in chosen:
        chosen["log_level"] = log_level(chosen["log_level"])
    if stages := [stage for name, stage in SHOWN_STAGES.items() if chosen.get(name)]:
        chosen["show"] = ",".join(filter(None, [chosen.get("show"), *stages]))
    return chosen


def _parse(variable: str, text: str, default: Any) -> Any:
    is_flag = isinstance(default, bool)
    try:
        return bool(int(text)) if is_flag else type(default)(text)
    except ValueError:
        needs = "0 or 1" if is_flag else "a number"
        raise ValueError(f"{variable} needs {needs}, but got {text!r}") from None


def log_level(name: object) -> str:
    level = str(name).lower()
    if level not in LOG_LEVELS:
        raise ValueError(f"a log level is one of {', '.join(LOG_LEVELS)}, but got {name!r}")
    return level


def encode(name: str, value: Any) -> bytes:
    """An option's value as the extension takes it."""
    if isinstance(value, bool):
        return b"%d" % value
    if name in ("default_fp", "default_ip") and str(value).isdigit():
        value = f"{name[-2]}{value}"
    return os.fsencode(value if isinstance(value, bytes | os.PathLike) else str(value))
