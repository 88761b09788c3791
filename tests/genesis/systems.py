"""Running Genesis in a child process, on a peer or on emberjit."""

import dataclasses
import importlib.util
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent


@dataclasses.dataclass
class System:
    name: str  # "quadrants", "gstaichi" or "emberjit"
    python: Path  # has a release of Genesis
    output: Path
    cache: Path

    def run(self, arguments, variables=(), folder=None, imports=()):
        """Gives the exit status. `imports` go ahead of the installed packages."""
        environment = {
            k: v for k, v in os.environ.items() if not k.startswith(("QD_", "TI_", "GS_"))
        }
        environment |= {"PYOPENGL_PLATFORM": "egl", "PYGLET_HEADLESS": "1", **dict(variables)}
        command = [self.python]
        with tempfile.TemporaryDirectory() as links, (self.output / "log.txt").open("a") as log:
            if self.name == "emberjit":
                package = Path(importlib.util.find_spec("emberjit").origin).parent
                Path(links, "emberjit").symlink_to(package)
                command += ["-m", "emberjit.compat"]
                environment["EMBERJIT_CACHE_DIR"] = str(self.cache)
            else:
                prefix = "QD" if self.name == "quadrants" else "TI"
                environment[f"{prefix}_OFFLINE_CACHE_FILE_PATH"] = str(self.cache)
            environment["PYTHONPATH"] = os.pathsep.join(map(str, (links, *imports)))
            command += arguments
            print("$", *command, file=log, flush=True)
            child = subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log)
        return child.returncode

    def scene(self, options, reuse=False, **how):
        """Gives the trajectory and the costs of `step.py OPTIONS`."""
        stem = self.output / "_".join((self.name, *options.replace("--", "").split()))
        arguments = [HERE / "step.py", *options.split(), "--output", stem]
        if not (reuse and stem.with_suffix(".json").exists()) and self.run(arguments, **how):
            raise SystemExit(f"`{options}` failed on {self.name}; see {self.output / 'log.txt'}")
        return np.load(f"{stem}.npy"), json.loads(stem.with_suffix(".json").read_text())

    def on_cache(self, cache):
        return dataclasses.replace(self, cache=Path(cache))
