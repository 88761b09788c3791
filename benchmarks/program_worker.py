"""Times the import and the run of the `program` module on PYTHONPATH (see benchmarks.programs).

It imports little beforehand, because a standard module that is already loaded would be a gift to
the systems that need it.
"""

import os
import time

import numpy as np  # not part of the time


def peak_bytes() -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a system prints goes to its log
    start = time.perf_counter()
    program = __import__("program")
    before_bytes, imported = peak_bytes(), time.perf_counter()
    program.run()
    end, after_bytes = time.perf_counter(), peak_bytes()

    import json

    np.testing.assert_allclose(program.y, program.expected(), rtol=1e-4)
    figures = {
        "seconds": end - start,
        "run_seconds": end - imported,
        "peak_bytes": after_bytes,
        "run_bytes": after_bytes - before_bytes,
        "cache_hits": program.cache_hits(),
    }
    print(json.dumps(figures), file=replies, flush=True)


if __name__ == "__main__":
    main()
