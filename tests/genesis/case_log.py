"""The log of a run of Genesis's tests: a line of JSON for each event, [case, outcome, message]."""

import json


def read_log(path):
    """Gives {case: (outcome, message)}, from the last line about each."""
    lines = path.read_text().splitlines() if path.exists() else ()
    return {case: (outcome, message) for case, outcome, message in map(json.loads, lines)}
