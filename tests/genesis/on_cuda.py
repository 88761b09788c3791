"""The rigid solver for CUDA: a scene runs on the double of the driver, and all of it assembles."""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from tests.genesis.systems import HERE

STEPS = 30  # until the box has landed
MOST_DIFFERENCE = 1e-12
OLDEST_GPU = {"CUDA_DOUBLE_COMPUTE_CAPABILITY": "75"}  # whose PTX is assembled for newer ones too


def cuda(ours, theirs, double):
    reference, _ = theirs.scene("franka", reuse=True)
    ptxas = Path(sysconfig.get_path("platlib"), "nvidia/cuda_nvcc/bin/ptxas")
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as ptx:
        variables = {"LD_LIBRARY_PATH": str(double.resolve()), "CUDA_DOUBLE_PTX_DIR": ptx}
        fresh = ours.on_cache(cache)
        found, _ = fresh.scene(f"franka --cuda --steps {STEPS}", variables=variables)
        difference = np.abs(found - reference[:STEPS]).max()
        print(f"On the double of the CUDA driver: a difference of {difference:.1e}")
        compiles = fresh.run([HERE / "rigid_kernels.py"], variables | OLDEST_GPU) == 0
        print(
            (ours.output / "log.txt").read_text().splitlines()[-1], "ptxas:", sep="\n", flush=True
        )
        assemble = [sys.executable, HERE.parent / "cuda/assemble.py", ptx, "--ptxas", ptxas]
        assembles = subprocess.run(assemble).returncode == 0
    return compiles and assembles and bool(difference <= MOST_DIFFERENCE)
