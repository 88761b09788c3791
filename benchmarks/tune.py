"""Times one workload in this process, for tuning and for `perf record`. TI_* variables apply."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.report import duration
from benchmarks.systems import OURS, SYSTEMS, variables
from benchmarks.worker import Timer
from benchmarks.workloads import WORKLOADS, make_case


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tune", description=__doc__)
    add = parser.add_argument
    add("workload", choices=WORKLOADS)
    add("sizes", nargs="*", default=["large"], help="small, medium, large, gpu, or a number")
    add("--system", choices=SYSTEMS, default=OURS, help="a peer needs its own Python")
    add("--seconds", type=float, default=0.5, help="to run each size for (default: 0.5)")
    add("--no-check", action="store_true", help="keep the reference out of a profile")
    options = parser.parse_args()
    name, workload = options.workload, WORKLOADS[options.workload]
    if unknown := [x for x in options.sizes if x not in workload.sizes and not x.isdigit()]:
        parser.error(f"{name} has no size {unknown[0]}; it has {', '.join(workload.sizes)}")

    with TemporaryDirectory() as folder:
        os.environ.update(variables(options.system, Path(folder)))
        timer = Timer()
        for size in (workload.sizes.get(x) or int(x) for x in options.sizes):
            if options.no_check:
                timer.bind(name, workload.arguments(size))
                first_s = timer.run(1)
            else:
                first_s = timer.check(make_case(name, size))
            seconds = timer.sample(options.seconds)
            traffic = workload.traffic_bytes
            rate = f", {traffic(size) / seconds / 1e9:.1f} GB/s" if traffic else ""
            title = workload.title.format(size)
            print(f"{title}: {duration(seconds)}{rate} (first call {duration(first_s)})")


if __name__ == "__main__":
    main()
