"""Reductions, scans, selection and sorting, over arrays of one axis.

Most are funcs for a kernel's top level. `parallel_sort` and `PrefixSumExecutor` are for Python.
"""

from emberjit.algorithms._compact import reduce_by_key_add, select
from emberjit.algorithms._host import PrefixSumExecutor, parallel_sort
from emberjit.algorithms._reduce import reduce_add, reduce_max, reduce_min
from emberjit.algorithms._scan import exclusive_scan_add, exclusive_scan_max, exclusive_scan_min
from emberjit.algorithms._scratch import (
    exclusive_scan_scratch_slots,
    reduce_by_key_scratch_slots,
    reduce_scratch_slots,
    select_scratch_slots,
    sort_scratch_slots,
)
from emberjit.algorithms._sort import sort

__all__ = [
    "PrefixSumExecutor", "exclusive_scan_add", "exclusive_scan_max", "exclusive_scan_min",
    "exclusive_scan_scratch_slots", "parallel_sort", "reduce_add", "reduce_by_key_add",
    "reduce_by_key_scratch_slots", "reduce_max", "reduce_min", "reduce_scratch_slots", "select",
    "select_scratch_slots", "sort", "sort_scratch_slots",
]  # fmt: skip
