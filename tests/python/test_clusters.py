"""The examples for clusters, on this machine's loopback."""

import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(project, command, **variables):
    environment = project.environment | variables
    return subprocess.check_output(command, env=environment, text=True, timeout=240)


def test_heat_over_mpi_ranks_decays_at_the_exact_rate(project):
    # This launcher of MPICH's opens no port, and the ranks talk through shared memory.
    launcher = [Path(sys.executable).with_name("mpiexec.gforker"), "-n", "3"]
    command = [*launcher, sys.executable, EXAMPLES / "heat_mpi.py", "--size", "20", "--steps", "30"]
    exact = (1 - 0.8 * (1 - math.cos(math.pi / 21))) ** 30
    for compiles in ("[1-9]", "0"):
        output = output_of(project, command, UCX_TLS="self,sm", MPIR_CVAR_CH4_NETMOD="ucx")
        assert float(output.split()[0]) == pytest.approx(exact, rel=1e-6)
        assert re.search(f"3 ranks compiled {compiles} kernels", output)


def test_a_sweep_on_dask_finds_each_resonance(project):
    command = [sys.executable, EXAMPLES / "sweep_dask.py", "--frequencies", "61"]
    output = output_of(project, command, DASK_TEMPORARY_DIRECTORY=str(project.folder))
    rows = [list(map(float, re.findall(r"\d\.\d+", line))) for line in output.splitlines()]
    assert len(rows) == 5
    for damping, amplitude, frequency in rows:
        assert frequency == pytest.approx(math.sqrt(1 - damping**2 / 2), abs=0.011)
        assert amplitude == pytest.approx(1 / damping / math.sqrt(1 - damping**2 / 4), rel=0.01)
