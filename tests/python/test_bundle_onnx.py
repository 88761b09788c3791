"""ONNX both ways: a model as a bundle's stage, and a stage as a model's operator."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml

from emberjit import _native
from emberjit.pipeline import _bundle
from emberjit.pipeline._bundle import Buffer, Copy, KernelStage, OnnxStage, Port
from manual import REPOSITORY

onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))
helper, numpy_helper = onnx.helper, onnx.numpy_helper

STEADY = REPOSITORY / "tests/bundles/format1/steady"


def model_of(node, inputs, outputs):
    domains = [helper.make_opsetid("", 17), helper.make_opsetid("emberjit", 1)]
    graph = helper.make_graph([node], "g", inputs, outputs)
    return helper.make_model(graph, opset_imports=domains, ir_version=8).SerializeToString()


def value(name, shape, dtype="float32"):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


SUBTRACT = model_of(
    helper.make_node("Sub", ["a", "b"], ["c"]),
    [value("a", ["n"]), value("b", [2])],
    [value("c", ["n"])],
)


def run_model(folder, names, *, dtype="float32", size=2, model=SUBTRACT, exported=(), **variables):
    """Each of its inputs is fed back from its output, and they start at 5 and 1."""
    stage = OnnxStage(
        "m",
        [Port(name, dtype, (size,)) for name in names],
        [Port("y", dtype, (size,))],
        model,
        list(exported),
        ["c"],
    )
    initial = {f"m/{name}": np.full(size, start, dtype) for name, start in zip(names, (5, 1))}
    path = _bundle.write_bundle(
        folder,
        "m",
        [stage],
        data_flow={},
        feedback_flow={"m/y": list(initial)},
        inputs={},
        outputs={"m": ["y"]},
        initial_values=initial,
    )
    command = [sys.executable, "-m", "emberjit", "run", path]
    child = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    return child.stdout + child.stderr


@pytest.mark.parametrize(("names", "result"), [("ab", 4), ("ba", -4), ("pq", 4), ("pa", -4)])
def test_ports_meet_the_models_by_name_or_else_in_order(tmp_path, names, result):
    assert run_model(tmp_path, names) == f"m/y: [{result}, {result}]\n"


@pytest.mark.parametrize(("exported", "result"), [("ab", 4), ("ba", -4), ("za", -4)])
def test_a_swapped_model_is_met_by_the_names_of_the_one_exported(tmp_path, exported, result):
    assert run_model(tmp_path, "pq", exported=exported) == f"m/y: [{result}, {result}]\n"


@pytest.mark.parametrize(
    ("names", "changes", "message"),
    [
        ("a", {}, "the stage has 1 inputs, but the model has 2"),
        ("ab", {"dtype": "int32"}, "`m/a` is int32 [2], but the model's `a` is float32 [-1]"),
        ("pq", {"exported": "uv"}, "the model has no `u` for `m/p`"),
        ("pq", {"exported": "u"}, "the stage has 2 ports there, but `model_inputs` has 1"),
        ("ab", {"size": 3}, "`m/b` is float32 [3], but the model's `b` is float32 [2]"),
        ("ab", {"model": b"no model"}, "ONNX Runtime says: "),
        ("ab", {"EMBERJIT_ONNXRUNTIME": "libnone.so"}, "it needs ONNX Runtime; install that"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(tmp_path, names, changes, message):
    assert message in run_model(tmp_path, names, **changes)


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(_bundle.onnx_operator_library())
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


def kept_stage(**changes):
    """The stage `count` of a kept bundle, which has ports of three dtypes, as a model."""
    described = yaml.safe_load((STEADY / "steady.yaml").read_text())["models"]["count"]
    contents = (STEADY / described["parameters"]["model_path"]).read_bytes()
    inputs, outputs = (
        [value(port["name"], port["shape"], port["dtype"]) for port in described[side]]
        for side in ("inputs", "outputs")
    )
    node = {
        "inputs": [each.name for each in inputs],
        "outputs": [each.name for each in outputs],
        "stage": numpy_helper.from_array(np.frombuffer(contents, np.uint8)),
        "xxh128sum": _native.xxh128sum(contents),
    }
    return model_of(helper.make_node("Stage", domain="emberjit", **node | changes), inputs, outputs)


def pick(session, y, index):
    return session.run(["one", "echo"], {"y": y, "index": np.int32([index])})


def test_the_operator_runs_a_stage_from_many_threads():
    session = session_of(kept_stage())
    rows = np.arange(1600, dtype=np.float32).reshape(-1, 8)
    with ThreadPoolExecutor(4) as threads:
        for y, (one, echo) in zip(rows, threads.map(lambda y: pick(session, y, 5), rows)):
            assert one == 3 * y[5] and (echo == y).all()


def test_the_operator_reports_a_fault_and_carries_on():
    session = session_of(kept_stage())
    with pytest.raises(Exception, match=r"emberjit::Stage: .*kernel gather.*index 8"):
        pick(session, np.ones(8, np.float32), 8)
    assert pick(session, np.ones(8, np.float32), 7)[0] == 3


def test_the_operator_refuses_a_damaged_stage_or_a_wrong_node():
    with pytest.raises(Exception, match="it is damaged"):
        session_of(kept_stage(xxh128sum="0" * 32))
    with pytest.raises(Exception, match="the node has 1 inputs and 3 outputs, but its stage has 2"):
        pick(session_of(kept_stage(inputs=["y"])), np.ones(8, np.float32), 0)
    with pytest.raises(Exception, match=r"`y` needs float32 \[8\], but got int32 \[1\]"):
        pick(session_of(kept_stage(inputs=["index", "y"])), np.ones(8, np.float32), 0)


def test_a_stage_becomes_a_valid_model_that_leaves_its_input_alone():
    port = Port("s", "int64", (2,))
    stage = KernelStage("k", [port], [port], [Buffer(16)], {"sse4.2": [Copy(0, 0, 0, 8, 8)]})
    model = _bundle.onnx_operator_model(stage)
    onnx.checker.check_model(model)
    given = np.int64([1, 2])
    assert session_of(model).run(["s_out"], {"s": given})[0].tolist() == [2, 2]
    assert given.tolist() == [1, 2]
