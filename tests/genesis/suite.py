"""Genesis's own tests. gstaichi is slow to compile them, so it runs only our new failures."""

import collections
import csv

from tests.genesis.case_log import read_log
from tests.genesis.systems import HERE

# The others need a display, downloads or another simulator throughout, or are benchmarks.
FILES = """
    bvh deformable_physics entity_naming fem grad gstaichi hybrid integration mesh pbd recorders
    rigid_physics scene_destroy sensors sph utils
"""
SECONDS_PER_CASE = 3600  # a few spend most of that on meshes, until Genesis has cached them


def _run(system, checkout, selection):
    """Runs the cases that are not in the system's log, starting again after each crash."""
    log = system.output / f"{system.name}.jsonl"
    arguments = [
        "-m", "pytest", "-p", "progress", "-p", "no:cacheprovider", "-n0", "-q", "--color=no",
        "--tb=short", "--show-capture=no", "--disable-warnings", "-o", "log_cli=false",
        "-o", f"faulthandler_timeout={SECONDS_PER_CASE}", "-o", "faulthandler_exit_on_timeout=true",
        *selection,
    ]  # fmt: skip
    results = read_log(log)
    while selection:
        variables = {"GENESIS_LOG": str(log), "HF_HUB_OFFLINE": "1"}
        status = system.run(arguments, variables, checkout, [HERE])
        before, results = results, read_log(log)
        if status == 0 or results.keys() == before.keys():
            break
    return results


def _known_reason(case, message):
    with (HERE / "known_failures.tsv").open(newline="") as table:
        rows = csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
        matches = (r for r in rows if r["test"] == case and r["evidence"] in message)
        return next((row["reason"] for row in matches), None)


def suite(ours, theirs, checkout):
    results = _run(ours, checkout, [f"tests/test_{name}.py" for name in FILES.split()])
    reasons = {
        case: _known_reason(case, message)
        for case, (how, message) in results.items()
        if how not in ("passed", "skipped")
    }
    reference = _run(theirs, checkout, [case for case, reason in reasons.items() if not reason])
    missed = [case for case in reasons if reference.get(case, ("passed",))[0] == "passed"]
    counts = collections.Counter(how for how, _ in results.values())
    print(f"Genesis's tests: {counts['passed']}/{counts['passed'] + len(missed)}")
    print(f"  {counts['skipped']} are skipped, and {len(reasons) - len(missed)} fail on both")
    for case in missed:
        how, message = results[case]
        print(f"  {case}: {reasons[case] or f'UNEXPLAINED, {how}: {message[-200:]!r}'}")
    return counts["passed"] > 0 and all(reasons[case] for case in missed)
