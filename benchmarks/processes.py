"""Starting the systems' processes, and talking to them."""

import json
import select
import subprocess
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from benchmarks.systems import SYSTEMS, Machine

# For one answer, the slowest of which take about 10 s. A GPU run must outlast a system that hangs.
PATIENCE_S, GPU_PATIENCE_S = 180, 60


class Failure(Exception):
    """A system is missing, raised, crashed or hung. The run goes on without it."""


class Process:
    """A module, run by a system's Python with its kernel cache in `folder`, that prints JSON."""

    def __init__(self, machine: Machine, system: str, folder: Path, module: str) -> None:
        package = SYSTEMS[system].package
        if package not in machine.pythons:
            raise Failure(f"{package} is not installed")
        self.patience_s = GPU_PATIENCE_S if SYSTEMS[system].on_gpu else PATIENCE_S
        self.log = folder / "log.txt"
        with self.log.open("w") as log:
            self.child = subprocess.Popen(
                [machine.pythons[package], "-m", module],
                env=machine.environment(system, folder),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def send(self, *request: object) -> None:
        assert self.child.stdin
        try:
            self.child.stdin.write(json.dumps(request).encode() + b"\n")
        except BrokenPipeError:
            self.receive()

    def receive(self) -> Any:
        assert self.child.stdout
        if not select.select([self.child.stdout], [], [], self.patience_s)[0]:
            self.child.kill()
            self.close()
            raise Failure(f"no answer in {self.patience_s} s")
        if line := self.child.stdout.readline():
            return json.loads(line)
        status = self.close()
        lines = self.log.read_text(errors="replace").strip().splitlines()
        raise Failure("\n".join([*lines[-30:], f"(exit status {status})"]))

    def ask(self, *request: object) -> Any:
        self.send(*request)
        return self.receive()

    def close(self) -> int:
        """Lets the process end by itself, since a system may write its cache at exit."""
        try:
            if self.child.returncode is None:
                self.child.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            self.child.kill()
        return self.child.wait()


class Workers:
    """A lasting benchmarks.worker for each system. Each starts on an empty cache."""

    def __init__(self, machine: Machine, scratch: Path) -> None:
        self.machine, self.scratch = machine, scratch
        self.running: dict[str, Process] = {}
        self.versions: dict[str, str] = {}
        self.broken: dict[str, Failure] = {}  # those that cannot start, and are not tried again

    def __getitem__(self, system: str) -> Process:
        """One that has failed since it started is replaced."""
        if system in self.broken:
            raise self.broken[system]
        if system not in self.running or self.running[system].child.returncode is not None:
            try:
                folder = Path(mkdtemp(dir=self.scratch))
                worker = Process(self.machine, system, folder, "benchmarks.worker")
                self.versions[system] = worker.ask("version")
            except Failure as failure:
                self.broken[system] = failure
                raise
            self.running[system] = worker
        return self.running[system]

    def close(self) -> None:
        while self.running:
            self.running.popitem()[1].close()
