"""Makes a bundle in a folder of its own, and moves it into place only once it is known to work."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from emberjit import _native
from emberjit.pipeline import _bundle, _picture
from emberjit.pipeline._errors import ExportError
from emberjit.pipeline._ports import as_plain_data
from emberjit.pipeline._recorder import Recorder
from emberjit.pipeline._stages import Compiler, resolve_targets
from emberjit.pipeline._validate import Tolerance, validate

OPERATOR_SUFFIX = ".operator.onnx"


def _write(recording: Recorder, folder: Path, targets: list[str], configs: dict[str, Any]) -> Path:
    graph, compiler = recording.graph, Compiler([] if recording.dry_run else targets)
    stages = []
    for recorded in graph.stages.values():
        stages.append(stage := compiler.stage(recorded))
        if recorded.program.backend.as_operator and not recording.dry_run:
            assert isinstance(stage, _bundle.KernelStage)
            name = _bundle.file_stem(stage.name) + OPERATOR_SUFFIX
            (folder / name).write_bytes(_bundle.onnx_operator_model(stage))
    random_seed, random_position = next(iter(graph.stages.values())).program.random_state
    return _bundle.write_bundle(
        folder,
        recording.name,
        stages,
        data_flow=graph.flow(is_feedback=False),
        feedback_flow=graph.flow(is_feedback=True),
        inputs=graph.inputs(),
        outputs=graph.outputs(),
        initial_values=graph.initial_values(),
        configs=configs,
        random_seed=random_seed,
        random_position=random_position,
        dry_run=recording.dry_run,
        other_files=sorted(folder.iterdir()),
    )


def _read_description(path: Path) -> tuple[set[str], bool]:
    """The files that an earlier export left there and that have not changed since, and whether they
    run. There are none, unless the description is as that export left it."""
    import yaml

    try:
        if not _bundle.is_as_exported(text := path.read_bytes()):
            return set(), False
        whole = yaml.safe_load(text)
        own = whole["emberjit"]
        sums = dict(own.get("other_files", {}))
        sums[whole["pipeline"].get("initial_values")] = own.get("initial_values_xxh128sum")
        for model in whole["models"].values():
            name, checksum = map(model["parameters"].get, ("model_path", "xxh128sum"))
            sums[name] = checksum
        there = (path.parent / name for name in sums.keys() & os.listdir(path.parent))
        names = {x.name for x in there if _native.xxh128sum(x.read_bytes()) == sums[x.name]}
    except OSError:
        return set(), False
    return names | {path.name}, not own.get("dry_run")


def _install(made: Path, folder: Path, aside: Path, is_dry: bool) -> None:
    """Replaces the files of the bundle that is there, and no others. A failure puts them back."""
    old, runs = _read_description(folder / made.name)
    if runs and is_dry:
        raise ExportError(f"a dry run would replace the bundle in {folder}; give it another name")
    new = sorted(made.parent.iterdir(), key=lambda path: path == made)  # the description last
    for path in reversed(new):
        if path.name not in old and os.path.lexists(there := folder / path.name):
            if not there.is_file() or there.read_bytes() != path.read_bytes():
                raise ExportError(
                    f"{there} is in the way, and is not as an export left it; move "
                    f"{'its folder, or export to another' if path == made else 'it'}"
                )
    is_new_folder = not folder.exists()
    folder.mkdir(exist_ok=True)
    moves = [(folder / name, aside / name) for name in old]
    moves += [(x, folder / x.name) for x in new if x.name in old or not (folder / x.name).exists()]
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        if is_new_folder:
            folder.rmdir()
        raise


def export(
    recording: Recorder,
    targets: str | Sequence[str] | None,
    configs: Mapping[str, Any] | None,
    tolerance: Tolerance | None,
    visualize: bool,
) -> Path:
    if targets is None:
        targets = "cuda" if recording.on_cuda else "x64"
    resolved = resolve_targets(targets)
    if recording.problem:
        raise ExportError(f"`{recording.name}` cannot be exported: {recording.problem}")
    folder = recording.save_path / _bundle.file_stem(recording.name)
    recording.save_path.mkdir(parents=True, exist_ok=True)
    nearby = folder if folder.is_dir() else recording.save_path  # on the same file system
    with tempfile.TemporaryDirectory(prefix=".export-", dir=nearby) as scratch:
        new, aside = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        aside.mkdir()
        described = new / _bundle.description_name(recording.name)
        _picture.write(recording.name, recording.graph, described, renders=visualize)
        made = _write(recording, new, resolved, as_plain_data(configs or {}))
        if tolerance and not recording.dry_run:
            validate(made, recording.graph, resolved, tolerance)
        _install(made, folder, aside, recording.dry_run)
    return folder / made.name
