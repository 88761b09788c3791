"""Runs a peer's own tests on emberjit, and counts the cases that both pass, tier by tier."""

import argparse
import csv
import json
import sys
import tempfile
from pathlib import Path

from tests.conformance.suite import HERE, PREFIXES, Suite
from tests.conformance.verdict import judge, read_known_failures

# The tiers that are claimed, whose failures need a reason.
KNOWN_FAILURES = {"core": "known_failures.tsv", "autodiff": "known_failures_autodiff.tsv"}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.conformance", description=__doc__)
    add = parser.add_argument
    add("--peer", choices=PREFIXES, required=True, help="whose tests to run")
    add("--checkout", type=Path, required=True, help="of gstaichi v4.6.0, or Quadrants v1.3.0")
    add("--python", type=Path, required=True, help="a Python with the group `conformance`")
    add("--output", type=Path, required=True, help="a folder for logs and the peer's results")
    add("--tier", action="append", help="run only this tier (may be repeated)")
    add("--jobs", type=int, default=1, help="how many cases run at once")
    add("cases", nargs="*", help="run only these, such as test_abs.py, and show pytest's report")
    return parser.parse_args()


def read_table(path):
    with path.open(newline="") as table:
        return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


def passed_by_peer(suite, tier, files, output):
    """The peer takes many minutes, so its results are kept."""
    kept = output / f"{tier}-{suite.peer}.json"
    if not kept.exists():
        with kept.with_suffix(".log").open("w") as log:
            kept.write_text(json.dumps(suite.on_peer(files, log), indent=0))
    return [case for case, (how, _) in json.loads(kept.read_text()).items() if how == "passed"]


def run_tier(suite, tier, files, output):
    """Prints the tier's lines, and tells whether it ran as the tables say that it should."""
    cases = passed_by_peer(suite, tier, files, output)
    table = KNOWN_FAILURES.get(tier)
    known = read_known_failures(read_table(HERE / suite.peer / table)) if table else None
    is_as_expected = True
    with tempfile.TemporaryDirectory() as cache:
        for run, title in (("cold", tier), ("warm", f"{tier} (warm cache)")):
            with (output / f"{tier}-{run}.log").open("w") as log:
                results = suite.on_emberjit(files, log, cache)
            verdict = judge(cases, results, known)
            print(
                f"{title}: {verdict.passed}/{len(cases)}", *verdict.lines(), sep="\n  ", flush=True
            )
            is_as_expected &= not verdict.surprises
    return is_as_expected


def main():
    arguments = parse_arguments()
    peer, checkout = arguments.peer, arguments.checkout.resolve()
    suite = Suite(checkout, peer, arguments.python.absolute(), arguments.jobs)
    for folder in "tests/python", f"python/{peer}":
        if not (checkout / folder).is_dir():
            sys.exit(f"{checkout} is not a checkout of {peer}: it has no {folder}")
    if arguments.cases:
        with tempfile.TemporaryDirectory() as cache:
            results = suite.on_emberjit(arguments.cases, None, cache)
        return bool(results) and all(how in ("passed", "skipped") for how, _ in results.values())
    tiers = {}
    for row in read_table(HERE / suite.peer / "tiers.tsv"):
        tiers.setdefault(row["tier"], []).append(row["file"])
    if unknown := set(arguments.tier or ()) - set(tiers):
        sys.exit(f"the tiers are {', '.join(tiers)}, but got {', '.join(unknown)}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    verdicts = [run_tier(suite, t, tiers[t], arguments.output) for t in arguments.tier or tiers]
    return all(verdicts)


sys.exit(0 if main() else 1)
