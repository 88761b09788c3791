"""One process of the start-up row: times the import of the `program` module on PYTHONPATH.

It imports little beforehand, because a standard module that is already loaded would be a gift to
the systems that need it.
"""

import sys
import time

import numpy  # noqa: F401  (not part of the time)


def main() -> None:
    start = time.perf_counter()
    program = __import__("program")
    seconds = time.perf_counter() - start

    import json

    from benchmarks.startup_program import reference
    from benchmarks.workloads import check

    check(program.y, reference(program.x, int(sys.argv[1])))
    print(json.dumps({"seconds": seconds, "cache_hits": program.cache_hits()}))


if __name__ == "__main__":
    main()
