"""The workloads in each system's own language.

A module has one kernel for each workload it runs, under the workload's name, and these:

    bind(kernel, arguments)  a Launch, with NumPy arguments copied to the system's own arrays
    sync()                   waits until every launch has finished
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Launch(NamedTuple):
    """`function(*arguments)` runs the kernel, and `result()` reads its last argument."""

    function: Callable[..., object]
    arguments: tuple[object, ...]
    result: Callable[[], NDArray[Any]]
