"""The `emberjit` command, which is a program in C beside this file."""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    os.execv(os.path.join(os.path.dirname(__file__), "emberjit"), ["emberjit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
