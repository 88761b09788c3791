"""Running files of a peer's test suite, on that peer or on emberjit."""

import dataclasses
import importlib.util
import json
import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SECONDS_PER_CASE = 120
PREFIXES = {"gstaichi": "TI_", "quadrants": "QD_"}  # of each peer's variables


@dataclasses.dataclass
class Suite:
    checkout: Path
    peer: str
    python: Path  # has the peer, and all that the suite imports
    jobs: int

    def on_peer(self, files, log):
        with tempfile.TemporaryDirectory() as cache:
            return self._run(
                files, log, {}, {f"{PREFIXES[self.peer]}OFFLINE_CACHE_FILE_PATH": cache}
            )

    def on_emberjit(self, selection, log, cache):
        """`selection` is files or cases. With no `log`, pytest reports to the terminal."""
        links = {
            "emberjit": Path(importlib.util.find_spec("emberjit").origin).parent,
            f"{self.peer}.py": HERE / "shims.py",
        }
        return self._run(selection, log, links, {"EMBERJIT_CACHE_DIR": str(cache)})

    def _run(self, selection, log, links, variables):
        """Gives {case: (outcome, message)}. A file that cannot be imported is one case."""
        tests = self.checkout / "tests"
        with tempfile.TemporaryDirectory() as folder:
            # Some cases start a child with PYTHONPATH=".", which has to find the same system.
            for name, target in (links | {"tests": tests, "plugin.py": HERE / "plugin.py"}).items():
                Path(folder, name).symlink_to(target)
            results = Path(folder, "results.json")
            prefixes = tuple(PREFIXES.values())
            environment = {k: v for k, v in os.environ.items() if not k.startswith(prefixes)} | {
                "PYTHONPATH": f"{folder}{os.pathsep}{tests}",
                f"{PREFIXES[self.peer]}WANTED_ARCHS": "cpu",
                # Some cases rewrite a module within a second, which a .pyc file cannot tell.
                "PYTHONDONTWRITEBYTECODE": "1",
                "CONFORMANCE_PEER": self.peer,
                "CONFORMANCE_RESULTS": str(results),
                "CONFORMANCE_CHECKOUT": str(self.checkout),
            }
            command = [
                self.python, "-m", "pytest", "-q", "--tb=short", "--disable-warnings",
                "-p", "plugin", "-p", "no:cacheprovider", "-p", "no:quadrants",
                f"--rootdir={tests}",
                "--continue-on-collection-errors", f"-n{self.jobs}", "--max-worker-restart=1000",
                "-o", f"faulthandler_timeout={SECONDS_PER_CASE}",
                "-o", "faulthandler_exit_on_timeout=true",
                *(f"{tests}/python/{item}" for item in selection),
            ]  # fmt: skip
            subprocess.run(command, cwd=folder, env=environment | variables, stdout=log, stderr=log)
            return json.loads(results.read_text())
