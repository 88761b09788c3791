"""Sorting the results of a run into passes, known failures and surprises."""

import collections
import dataclasses

REASONS = {
    "private": "need the peer's private API",
    "tier": "need another tier",
    "dropped": "need a feature that the peer has since dropped",
    "missing": "need something that emberjit lacks",
    "differs": "assert something that emberjit does differently on purpose",
}


@dataclasses.dataclass
class Verdict:
    passed: int = 0
    explained: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    surprises: list = dataclasses.field(default_factory=list)

    def lines(self):
        counts = (f"{self.explained[r]} {text}" for r, text in REASONS.items() if self.explained[r])
        return [*counts, *self.surprises]


def read_known_failures(rows):
    """Gives {test function: [(reason, text that the failure's message must hold)]}."""
    known = {}
    for row in rows:
        if row["reason"] not in REASONS or not row["evidence"]:
            raise ValueError(f"{row['test']} needs evidence and one of the reasons {[*REASONS]}")
        known.setdefault(row["test"], []).append((row["reason"], row["evidence"]))
    return known


def judge(cases, results, known):
    """A crash or a hang is always a surprise. Other failures are, unless `known` is None or lists
    the test with evidence that is in the message, so that a new cause cannot hide behind an old.
    """
    verdict, failing = Verdict(), set()
    for case in cases:
        test, file = case.partition("[")[0], case.partition("::")[0]
        outcome, message = results.get(case) or results.get(file) or ("failed", "did not run")
        if outcome == "passed":
            verdict.passed += 1
            continue
        failing.add(test)
        if outcome in ("crashed", "hung"):
            verdict.surprises.append(f"{outcome}: {case}")
        elif known is not None:
            if reason := next((r for r, text in known.get(test, ()) if text in message), None):
                verdict.explained[reason] += 1
            else:
                summary = " ".join(message.split())[-160:]
                verdict.surprises.append(f"unexplained: {case}: {summary}")
    passing = {case.partition("[")[0] for case in cases} - failing
    verdict.surprises += [f"listed, but passes: {test}" for test in known or () if test in passing]
    return verdict
