"""Writes a bundle's files, as docs/bundle-format.md describes them."""

import hashlib
import importlib
import importlib.util
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import _native
from ._errors import ExportError
from ._stage_file import (
    Buffer,
    Code,
    Copy,
    Fill,
    KernelStage,
    Launch,
    Port,
    Step,
    View,
    stage_file,
)

__all__ = [
    "Buffer",
    "Code",
    "Copy",
    "Fill",
    "KernelStage",
    "Launch",
    "OnnxStage",
    "Port",
    "Step",
    "View",
    "check_name",
    "description_name",
    "file_stem",
    "is_as_exported",
    "onnx_operator_library",
    "onnx_operator_model",
    "onnx_stage",
    "onnxruntime_library",
    "require_writers",
    "write_bundle",
]

BUNDLE_FORMAT = 1
MOST_NAME_BYTES = 255

Names = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class OnnxStage:
    name: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    model: bytes
    model_inputs: Sequence[str] = ()  # the model's own names for its ports, in its order
    model_outputs: Sequence[str] = ()


def _require(extra: str, *modules: str) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            message = f"this export needs {error.name}: pip install 'emberjit[{extra}]'"
            raise ModuleNotFoundError(message, name=error.name) from None


def require_writers() -> None:
    """Raises unless the libraries that write_bundle needs are installed."""
    _require("pipelines", "yaml", "safetensors")


def check_name(name: str, *, of_stage: bool) -> None:
    if not (name and name.isprintable() and len(name.encode()) <= MOST_NAME_BYTES):
        raise ValueError(f"a name needs 1 to {MOST_NAME_BYTES} bytes of printable text: {name!r}")
    if of_stage and "/" in name:
        raise ValueError(f"a stage's name cannot hold '/', which ends it in a port's: {name!r}")


def file_stem(name: str) -> str:
    """A name for a file that stays in its folder. Different names give different ones."""
    safe = re.sub(r"[^A-Za-z0-9_-]|^-", "_", name)[:64]
    if safe == name and name:
        return name
    return f"{safe}.{_native.xxh128sum(name.encode(errors='surrogatepass'))[:12]}"


def description_name(name: str) -> str:
    return f"{file_stem(name)}.yaml"


def _plain(value: Any) -> Any:
    """Only what YAML has a form for, and no object twice, which would be written as an alias."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(f"a bundle's description cannot hold the {type(value).__name__} {value!r}")


def _describe_port(port: Port) -> dict[str, Any]:
    check_name(port.name, of_stage=False)
    described = {"name": port.name, "dtype": port.dtype, "shape": port.shape, "type": "tensor"}
    if taken := sorted(described.keys() & port.semantics.keys()):
        raise ValueError(f"the semantics of {port.name!r} cannot have the key {taken[0]!r}")
    return {**described, **port.semantics}


def _describe_stage(stage: KernelStage | OnnxStage, files: dict[str, bytes] | None) -> Any:
    """Adds its file to `files`, which is None in a dry run."""
    check_name(stage.name, of_stage=True)
    is_onnx = isinstance(stage, OnnxStage)
    parameters = {"backend": "onnx" if is_onnx else "emberjit"}
    if files is not None:
        contents = stage.model if isinstance(stage, OnnxStage) else stage_file(stage)
        checksum = _native.xxh128sum(contents)
        # Another bundle in the folder may have a stage of the same name.
        path = f"{file_stem(stage.name)}.{checksum[:8]}.{'onnx' if is_onnx else 'ejstage'}"
        files[path] = contents
        parameters |= {
            "model_path": path,
            "md5sum": hashlib.md5(contents, usedforsecurity=False).hexdigest(),
            "sha256sum": hashlib.sha256(contents).hexdigest(),
            "xxh128sum": checksum,
        }
    described: dict[str, Any] = {
        "inputs": [_describe_port(port) for port in stage.inputs],
        "outputs": [_describe_port(port) for port in stage.outputs],
    }
    if isinstance(stage, OnnxStage) and stage.model_outputs:
        described |= {"model_inputs": stage.model_inputs, "model_outputs": stage.model_outputs}
    return described | {"parameters": parameters}


def _with_checksum(text: bytes) -> bytes:
    line = f"# The xxh128sum of the lines below, as exported, is {_native.xxh128sum(text)}.\n"
    return line.encode() + text


def is_as_exported(description: bytes) -> bool:
    return description == _with_checksum(description.partition(b"\n")[2])


def write_bundle(
    folder: Path,
    name: str,
    stages: Sequence[KernelStage | OnnxStage],
    *,
    data_flow: Names,
    feedback_flow: Names,
    inputs: Names,
    outputs: Names,
    initial_values: Mapping[str, npt.NDArray[Any]],
    configs: Mapping[str, Any] | None = None,
    random_seed: int = 0,
    random_position: int = 0,
    dry_run: bool = False,
    other_files: Sequence[Path] = (),
) -> Path:
    """Gives the path of the YAML file. Nothing is written unless all of it can be put together."""
    require_writers()
    import safetensors.numpy
    import yaml

    files: dict[str, bytes] = {}
    models = {stage.name: _describe_stage(stage, None if dry_run else files) for stage in stages}
    pipeline: dict[str, Any] = {
        "data_flow": data_flow,
        "feedback_flow": feedback_flow,
        "inputs": inputs,
        "outputs": outputs,
    }
    own: dict[str, Any] = {
        "format": BUNDLE_FORMAT,
        "order": [stage.name for stage in stages],
        "random_seed": random_seed % 2**64,
        "random_position": random_position,
    }
    if other_files:
        own["other_files"] = {x.name: _native.xxh128sum(x.read_bytes()) for x in other_files}
    if dry_run:
        own["dry_run"] = True
    elif initial_values:
        tensors = {port: np.array(value, order="C") for port, value in initial_values.items()}
        path = pipeline["initial_values"] = f"{file_stem(name)}_initial_values.safetensors"
        files[path] = safetensors.numpy.save(tensors)
        own["initial_values_xxh128sum"] = _native.xxh128sum(files[path])
    if configs:
        pipeline["configs"] = configs
    system = {
        "emberjit version": _native.VERSION,
        "python version": platform.python_version(),
        "os": platform.system(),
    }
    whole = {"emberjit": own, "models": models, "pipeline": pipeline, "system information": system}
    text = yaml.safe_dump(
        _plain(whole), sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )
    described = description_name(name)
    files[described] = _with_checksum(text.encode())
    folder.mkdir(parents=True, exist_ok=True)
    for path, contents in files.items():
        (folder / path).write_bytes(contents)
    return folder / described


def onnx_stage(name: str, inputs: Sequence[Port], outputs: Sequence[Port], path: Path) -> OnnxStage:
    """Of the model in a file, with the weights that it keeps in other files put inside."""
    _require("onnx", "onnx")
    import onnx
    from google.protobuf.message import Error  # type: ignore[import-untyped, unused-ignore]

    try:
        model = onnx.load(path, "protobuf")
        contents = bytes(model.SerializeToString())
    except (Error, ValueError, onnx.checker.ValidationError) as error:
        raise ExportError(f"{path} is not a whole ONNX model of under 2 GiB: {error}") from error
    weights = {tensor.name for tensor in model.graph.initializer}  # which may be listed as inputs
    taken = [x.name for x in model.graph.input if x.name not in weights]
    given = [x.name for x in model.graph.output]
    for kind, ports, names in ("inputs", inputs, taken), ("outputs", outputs, given):
        if len(ports) != len(names):
            raise ExportError(
                f"stage `{name}` has the {kind} {[x.name for x in ports]}, but {path} has {names}"
            )
    return OnnxStage(name, inputs, outputs, contents, taken, given)


def onnx_operator_model(stage: KernelStage) -> bytes:
    """A model of one emberjit::Stage node. An output with an input's name gets `_out` after it."""
    _require("onnx", "onnx")
    from onnx import helper, numpy_helper

    names: list[str] = []
    values = []
    ports = [*stage.inputs, *stage.outputs]
    own_names = {port.name for port in ports}
    for port in ports:
        name = port.name
        while name in names or (name != port.name and name in own_names):
            name += "_out"
        names.append(name)
        element = helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
        values.append(helper.make_tensor_value_info(name, element, port.shape))
    count = len(stage.inputs)
    contents = stage_file(stage)
    node = helper.make_node(
        "Stage",
        names[:count],
        names[count:],
        name=stage.name,
        domain="emberjit",
        stage=numpy_helper.from_array(np.frombuffer(contents, np.uint8)),
        xxh128sum=_native.xxh128sum(contents),
    )
    model = helper.make_model(
        helper.make_graph([node], stage.name, values[:count], values[count:]),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("emberjit", 1)],
        ir_version=8,
        producer_name="emberjit",
        producer_version=_native.VERSION,
    )
    return bytes(model.SerializeToString())


def onnx_operator_library() -> str:
    """The path to give to ONNX Runtime's `SessionOptions.register_custom_ops_library`."""
    return str(Path(_native.__file__).with_name("libemberjit_onnx.so"))


def onnxruntime_library() -> str | None:
    """The library in the package onnxruntime, if that is installed."""
    spec = importlib.util.find_spec("onnxruntime")
    found = Path(spec.origin).parent.glob("capi/libonnxruntime.so*") if spec and spec.origin else ()
    return next(map(str, found), None)
