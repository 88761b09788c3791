"""The listings in the README and the docs."""

import re
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]


def listings(page, heading=None):
    """The language and text of each listing on a page, or under one second-level heading."""
    text = (REPOSITORY / page).read_text()
    if heading:
        text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def readme_example():
    return next(text for language, text in listings("README.md") if language == "python")


def check_readme_output(output):
    """With no speed at first, the energy is that of a million pendulums at angles from 0 to 3."""
    assert abs(float(output) / 952_960 - 1) < 1e-3
