"""The Franka scene's kernels for CUDA: run on the double of the driver, and assembled."""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from tests.genesis.systems import HERE

STEPS = 30  # until the box has landed
MOST_DIFFERENCE = 1e-12


def cuda(ours, theirs, double):
    reference, _ = theirs.scene("franka", reuse=True)
    ptxas = Path(sysconfig.get_path("platlib"), "nvidia/cuda_nvcc/bin/ptxas")
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as ptx:
        variables = {"LD_LIBRARY_PATH": str(double.resolve()), "CUDA_DOUBLE_PTX_DIR": ptx}
        found, _ = ours.on_cache(cache).scene(f"franka --cuda --steps {STEPS}", variables=variables)
        difference = np.abs(found - reference[:STEPS]).max()
        print(
            f"On the double of the CUDA driver: a difference of {difference:.1e}; ptxas:",
            flush=True,
        )
        assemble = [sys.executable, HERE.parent / "cuda/assemble.py", ptx, "--ptxas", ptxas]
        return subprocess.run(assemble).returncode == 0 and bool(difference <= MOST_DIFFERENCE)
