"""emberjit through its C API."""

from pathlib import Path
from typing import Any

import emberjit
from benchmarks.kernels import Launch
from benchmarks.kernels.compiled import bind, build, repeated
from benchmarks.systems import ROOT

PACKAGE = Path(emberjit.__file__).parent
FLAGS = "-fPIC", f"-I{ROOT}/include", f"-L{PACKAGE}", f"-Wl,-rpath,{PACKAGE}", "-lemberjit"
library, _ = build("cc", "embedded.c", *FLAGS)


def bind_launch(*arguments: Any) -> Launch:
    launch = bind(library.launch, *arguments)
    library.prepare(*launch.arguments)
    return repeated(launch._replace(arguments=()))


def sync() -> None:
    """A launch is finished when it returns."""
