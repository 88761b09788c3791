"""Records a program's kernels, and exports them as a bundle that runs without Python or LLVM."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from emberjit.pipeline import _bundle, _recorder, annotate
from emberjit.pipeline._bundle import onnx_operator_library
from emberjit.pipeline._errors import ExportError
from emberjit.pipeline._export import export
from emberjit.pipeline._inference import InferenceManager
from emberjit.pipeline._ports import TensorSemantics, check_name
from emberjit.pipeline._validate import Tolerance

__all__ = [
    "ExportError",
    "InferenceManager",
    "TensorSemantics",
    "annotate",
    "compile_graph",
    "onnx_operator_library",
    "start",
    "stop",
]


def start(
    name: str,
    save_path: str | os.PathLike[str] = ".",
    dry_run: bool = False,
    max_cached_io: int = 5,
) -> None:
    """Starts recording this thread, for a bundle in the folder `save_path/name`.

    The values of every tick are kept, to validate the bundle with: those of the first
    `max_cached_io` in memory, and the rest in a temporary file. A dry run exports the description
    and the picture, and no code.
    """
    if max_cached_io < 1:
        raise ValueError(f"max_cached_io needs 1 or more, but got {max_cached_io}")
    check_name(name, "pipeline")
    _bundle.require_writers()
    _recorder.start(name, Path(save_path).absolute(), dry_run, max_cached_io)


def stop() -> None:
    """Ends the recording."""
    _recorder.stop()


def compile_graph(
    visualize: bool = True,
    validate: bool = True,
    rtol: float = 1e-3,
    atol: float = 1e-5,
    strict: bool = True,
    graph_configs: Mapping[str, Any] | None = None,
    targets: str | Sequence[str] | None = None,
) -> Path:
    """Writes the last recording's bundle, and gives the path of its YAML file.

    `targets` are among "sse4.2", "avx2", "avx512", "x64" (all three), "cuda" and GPU targets such
    as "sm_90"; the default is "x64", or "cuda" if the session is. Validation replays the recorded
    ticks on each target that this computer runs. A result beyond `rtol` and `atol` is an
    ExportError, or without `strict` a warning. After an error, no file has changed.
    """
    tolerance = Tolerance(rtol, atol, strict) if validate else None
    return export(_recorder.finished(), targets, graph_configs, tolerance, visualize)
