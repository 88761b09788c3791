"""The systems under comparison, and how to start a process of one."""

import os
import subprocess
import sys
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

OURS = "emberjit"
ROOT = Path(__file__).parent.parent
SETTINGS = ("TI_", "QD_", "EMBERJIT_", "NUMBA_", "WARP_", "OMP_", "PYTHONDONTWRITEBYTECODE")
THREAD_VARIABLES = "TI_CPU_MAX_NUM_THREADS QD_CPU_MAX_NUM_THREADS NUMBA_NUM_THREADS OMP_NUM_THREADS"
CACHE_VARIABLES = """
    EMBERJIT_CACHE_DIR TI_OFFLINE_CACHE_FILE_PATH QD_OFFLINE_CACHE_FILE_PATH NUMBA_CACHE_DIR
    WARP_CACHE_PATH CUPY_CACHE_DIR TRITON_CACHE_DIR
"""


@dataclass(frozen=True)
class System:
    package: str  # that its Python must have
    language: str  # its kernels are in benchmarks.kernels.in_LANGUAGE
    variables: dict[str, str] = field(default_factory=dict)
    fields: bool = False
    on_gpu: bool = False


def storages(name: str, system: System) -> dict[str, System]:
    return {name: system, f"{name}-fields": replace(system, fields=True)}


ON_CPU = {
    **storages(OURS, System(OURS, "ti")),
    "emberjit-unchecked": System(OURS, "ti", {"TI_CHECK_OUT_OF_BOUND": "0"}),
    "emberjit-avx2": System(OURS, "ti", {"TI_CPU_TARGET": "avx2"}),
    "emberjit-c": System(OURS, "embedded"),
    **storages("gstaichi", System("gstaichi", "ti")),
    **storages("quadrants", System("quadrants", "ti")),
    "numba": System("numba", "numba"),
    "numba-avx2": System("numba", "numba", {"NUMBA_CPU_FEATURES": "-avx512f"}),
    "warp": System("warp", "warp"),
    "emberjit-eager": System(OURS, "eager"),
    "numpy": System(OURS, "numpy"),
    "c": System(OURS, "c"),
    "c-avx2": System(OURS, "c", {"BENCHMARK_CFLAGS": "-mno-avx512f"}),
}
ON_GPU = {
    **storages("emberjit-cuda", System(OURS, "ti", on_gpu=True)),
    **storages(
        "quadrants-cuda", System("quadrants", "ti", {"QD_DEVICE_MEMORY_GB": "8"}, on_gpu=True)
    ),
    "cuda-c": System(OURS, "cuda_c", on_gpu=True),
    "numba-cuda": System("numba", "numba_cuda", on_gpu=True),
    "cupy": System("cupy", "cupy", on_gpu=True),
    "triton": System("triton", "triton", on_gpu=True),
}
SYSTEMS = ON_CPU | ON_GPU


def current() -> System:
    """The system that this process runs."""
    return SYSTEMS[os.environ["BENCHMARK_SYSTEM"]]


def variables(name: str, folder: Path) -> dict[str, str]:
    """What makes a process run the system `name`, with its files in `folder`."""
    caches = dict.fromkeys(CACHE_VARIABLES.split(), str(folder / "cache"))
    own = {"BENCHMARK_SYSTEM": name, "BENCHMARK_FOLDER": str(folder)}
    return caches | own | SYSTEMS[name].variables


@dataclass(frozen=True)
class Machine:
    peers: tuple[Path, ...]  # virtual environments
    threads: int

    @cached_property
    def pythons(self) -> dict[str, str]:
        """For each package, the first Python that has it: ours, or one of the peers'."""
        packages = {system.package for system in SYSTEMS.values()}
        program = f"from importlib.util import find_spec; print(*filter(find_spec, {packages}))"
        found: dict[str, str] = {}
        for python in sys.executable, *(str(x.absolute() / "bin/python") for x in self.peers):
            if Path(python).exists():
                for package in subprocess.check_output([python, "-c", program], text=True).split():
                    found.setdefault(package, python)
        return found

    def environment(self, name: str, folder: Path) -> dict[str, str]:
        """Every system gets its default options, its bytecode caches and the same threads."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS)}
        paths = [str(ROOT), str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
        version = "python{}.{}".format(*sys.version_info)
        sites = [str(peer.absolute() / "lib" / version / "site-packages") for peer in self.peers]
        return (
            inherited
            | dict.fromkeys(THREAD_VARIABLES.split(), str(self.threads))
            | {"PYTHONPATH": ":".join(paths), "BENCHMARK_PEER_SITES": ":".join(sites)}
            | variables(name, folder)
        )
