"""The systems under comparison, and how to start a process of one."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OURS = "emberjit"
LANGUAGES = {OURS: "ti", "gstaichi": "ti", "numba": "numba", "warp": "warp"}

# For each of emberjit's targets, what Numba gives up. It stays tuned for this CPU.
CPU_TARGETS = {"sse4.2": "-avx", "avx2": "-avx512f", "avx512": ""}
CACHE_VARIABLES = [
    "EMBERJIT_CACHE_DIR",
    "TI_OFFLINE_CACHE_FILE_PATH",
    "NUMBA_CACHE_DIR",
    "WARP_CACHE_PATH",
]
ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Runner:
    peers: Path  # their virtual environment
    threads: int
    cpu_target: str | None

    def environment(self, folder: Path) -> dict[str, str]:
        """Every system gets its default options, its bytecode caches and the same threads."""
        settings = ("TI_", "EMBERJIT_", "NUMBA_", "WARP_", "PYTHONDONTWRITEBYTECODE")
        variables = {k: v for k, v in os.environ.items() if not k.startswith(settings)}
        variables |= dict.fromkeys(CACHE_VARIABLES, str(folder / "cache"))
        variables |= {
            "PYTHONPATH": f"{ROOT}:{folder}",
            "TI_CPU_MAX_NUM_THREADS": str(self.threads),
            "NUMBA_NUM_THREADS": str(self.threads),
        }
        if self.cpu_target:
            variables["TI_CPU_TARGET"] = self.cpu_target
            variables["NUMBA_CPU_FEATURES"] = CPU_TARGETS[self.cpu_target]
        return variables

    def run(self, system: str, folder: Path, *arguments: object) -> Any:
        """Runs the system's Python with its kernel cache in `folder`; gives the JSON it prints."""
        python = sys.executable if system == OURS else self.peers.absolute() / "bin/python"
        command = [str(part) for part in (python, *arguments)]
        done = subprocess.run(command, env=self.environment(folder), capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{system} failed: {' '.join(command)}\n{done.stdout}{done.stderr}")
        return json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))

    def version(self, system: str, folder: Path) -> str:
        program = f"import json, {system} as s; print(json.dumps({{'version': s.__version__}}))"
        version = self.run(system, folder, "-c", program)["version"]
        return version if isinstance(version, str) else ".".join(map(str, version))
