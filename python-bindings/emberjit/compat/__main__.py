"""python -m emberjit.compat SCRIPT [ARGUMENT ...] | -m MODULE [ARGUMENT ...]"""

import os
import runpy
import sys

from emberjit.compat import install


def main() -> None:
    match sys.argv[1:]:
        case ["-m", module, *arguments]:
            sys.argv[:] = [module, *arguments]
            install()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *arguments] if not script.startswith("-"):
            if not os.path.exists(script):
                sys.exit(f"emberjit.compat: there is no file {script!r}")
            sys.argv[:] = [script, *arguments]
            if not sys.flags.safe_path:
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            install()
            runpy.run_path(os.path.abspath(script), run_name="__main__")
        case _:
            sys.exit(f"usage: {__doc__}")


if __name__ == "__main__":
    main()
