"""The command line of the examples that draw one picture, and saving that picture."""

import argparse
from pathlib import Path
from typing import Any

import emberjit as ti


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs to be at least 1, but is {text}")
    return int(text)


def command_line(description: str | None, steps: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--size", type=_count, default=720, help="of the picture, in pixels")
    parser.add_argument("--steps", type=_count, default=steps)
    parser.add_argument("--output", type=Path, default=Path(parser.prog).with_suffix(".png"))
    return parser.parse_args()


def save(light: Any, path: Path) -> None:
    """Saves a field of linear RGB, indexed by x and y from the bottom left."""
    ti.tools.imwrite(ti.max(light, 0) ** (1 / 2.2), path)
    print(f"The picture is in {path}")
