"""The `emberjit` command, which is a program in C beside this file."""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    if "run" in sys.argv[1:]:
        from .pipeline._bundle import onnxruntime_library

        os.environ.setdefault("EMBERJIT_ONNXRUNTIME", onnxruntime_library() or "")
    os.execv(os.path.join(os.path.dirname(__file__), "emberjit"), ["emberjit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
