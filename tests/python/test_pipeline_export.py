"""The files of an export, InferenceManager, ONNX, and the example."""

import pathlib
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import emberjit as ti
from emberjit import pipeline
from emberjit.pipeline import ExportError, InferenceManager, TensorSemantics, annotate
from manual import REPOSITORY, listings
from pipelines import SIZE, compile_quickly, described, export, own, readings, record, summing
from support import AnyArray, floats, raises_mentioning
from test_embedding import build_project, install, run

pytestmark = pytest.mark.usefixtures("recording")
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="it needs Graphviz")


@pytest.fixture
def onnxruntime():
    return pytest.importorskip("onnxruntime")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.x64_only("it is about the CPU's levels")
def test_one_bundle_holds_several_targets(native, tmp_path):
    record(tmp_path, summing())
    path, x = pipeline.compile_graph(targets=["x64", "cuda"]), floats(SIZE)
    assert InferenceManager(path, "x64").target == ti.cfg.cpu_target
    for target in "sse4.2", ti.cfg.cpu_target:
        manager = InferenceManager(path.parent, target)
        assert manager.target == target
        np.testing.assert_array_equal(manager({"a/x": x})["a/out"], 2 * x)
    with pytest.raises(ExportError, match="validate=False"):
        pipeline.compile_graph(targets="cuda")
    with pytest.raises(ValueError, match="avx512"):
        pipeline.compile_graph(targets=["neon"])


def test_a_gpus_recording_runs_on_the_cpu_too(cuda, tmp_path):
    path, x = export(tmp_path, summing(), targets=["avx2", "sse4.2", "cuda"]), floats(SIZE)
    assert InferenceManager(path).target == "sm_75"
    np.testing.assert_array_equal(InferenceManager(path, "x64")({"a/x": x})["a/out"], 2 * x)


def test_semantics_static_outputs_and_configs(native, tmp_path):
    names = [f"joint {n}" for n in range(SIZE)]

    def tick(x):
        given = TensorSemantics("x", x, kind="joint/position", element_names=names, extra={"id": 3})
        out = ti.abs(annotate.input_tensors("a", [given]))
        annotate.output_tensors("a", {"out": out}, static_outputs={"gains": floats(4), "count": 7})

    path = export(tmp_path, tick, graph_configs={"frequency": 50})
    form = {"name": "x", "dtype": "float32", "shape": [SIZE], "type": "tensor"}
    semantics = {"kind": "joint/position", "element_names": names, "id": 3}
    assert described(path)["models"]["a"]["inputs"] == [form | semantics]
    assert described(path)["pipeline"]["configs"] == {"frequency": 50}
    manager = InferenceManager(path)
    results = manager.run_policy(manager.get_mock_input())
    assert results["a/count"] == 7 and (results["a/gains"] == floats(4)).all()


def test_a_dry_run_has_the_graph_and_no_code(native, tmp_path):
    def tick(x):
        annotate.input_tensors("a", {"x": x})
        y = annotate.output_tensors("a", {"y": x * 2})
        annotate.input_tensors("b", {"y": y})
        annotate.output_tensors("b", {"z": y + 1}, backend_params={"model_path": "absent.onnx"})

    record(tmp_path, tick, dry_run=True)
    path = compile_quickly()
    assert {x.name for x in path.parent.iterdir()} == {"test.yaml", "test.dot"}
    assert described(path)["pipeline"]["data_flow"] == {"a/y": ["b/y"]}
    with pytest.raises(ValueError, match="dry run"):
        InferenceManager(path)


@pytest.mark.parametrize("name", ['.."> ] }; <b>&amp; \\N é: #x', "null", "-rf"])
@needs_graphviz
def test_names_stay_text(native, tmp_path, name):
    folder = tmp_path / "inner"
    record(folder, summing(name, f"../{name}"), name=f"../{name}")
    path, x = compile_quickly(visualize=True), floats(SIZE)
    assert list(tmp_path.iterdir()) == [folder] and list(folder.iterdir()) == [path.parent]
    assert described(path)["pipeline"]["inputs"] == {name: [f"../{name}"]}
    assert (InferenceManager(path)({f"{name}/../{name}": x})[f"{name}/out"] == 2 * x).all()
    picture = ElementTree.parse(path.with_suffix(".svg"))
    texts = [node.text for node in picture.iterfind(".//{*}text")]
    assert texts.count(f"../{name}") == 2 and name in texts
    assert path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_without_graphviz_there_is_still_dot(native, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    path = export(tmp_path, summing(), visualize=True)
    assert "style=dashed" in path.with_suffix(".dot").read_text()
    assert not path.with_suffix(".svg").exists()


def test_an_export_replaces_its_own_files_and_no_others(native, tmp_path):
    path = export(tmp_path, summing("old"), visualize=True)
    mine = {"notes.txt", "test.png", "old.operator.onnx"}
    for name in mine:
        (path.parent / name).write_text("mine")
    export(tmp_path, summing("new"))
    names = {re.sub(r"\.[0-9a-f]{8}\.", ".", x.name) for x in path.parent.iterdir()}
    ours = {"test.yaml", "test.dot", "test_initial_values.safetensors", "new.ejstage"}
    assert names == ours | mine
    record(tmp_path, summing("new"), dry_run=True)
    with pytest.raises(ExportError, match="dry run would replace"):
        compile_quickly()
    (swapped := next(path.parent.glob("*.ejstage"))).write_text("retrained")
    export(tmp_path, summing("newer"))
    assert swapped.read_text() == "retrained"
    path.write_text("mine: too")
    before = contents(tmp_path)
    with pytest.raises(ExportError, match="in the way"):
        compile_quickly()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("edit", [("50", "200"), ("models:", "# tuned\nmodels:")])
def test_an_export_keeps_an_edited_description(native, tmp_path, edit):
    path = export(tmp_path, summing(), graph_configs={"frequency": 50})
    head, _, body = path.read_text().partition("\n")
    path.write_text(f"{head}\n" + edit[1].join(body.rsplit(edit[0], 1)))
    before = contents(tmp_path)
    with raises_mentioning(ExportError, str(path), "move its folder"):
        export(tmp_path, summing("other"))
    assert contents(tmp_path) == before


def test_a_failed_export_changes_nothing(native, tmp_path, monkeypatch):
    export(tmp_path, summing("old"))
    before, rename, moves = contents(tmp_path), pathlib.Path.rename, []
    no_model = annotate.method("a", backend_params={"model_path": __file__})(lambda x: x + 1)
    with pytest.raises(ExportError, match="not a whole ONNX model"):
        export(tmp_path, no_model)
    assert contents(tmp_path) == before

    def failing(source, target):
        moves.append(source)
        if len(moves) == 7:
            raise OSError("the disk is full")
        return rename(source, target)

    record(tmp_path, summing("new"))
    monkeypatch.setattr(pathlib.Path, "rename", failing)
    with pytest.raises(OSError, match="full"):
        compile_quickly()
    assert contents(tmp_path) == before


def test_inference_manager(native, tmp_path):
    x = floats(SIZE)
    with InferenceManager(export(tmp_path, summing())) as manager:
        with raises_mentioning(ValueError, "no value yet", "a/x"):
            manager.run_policy({})
        for wrong in floats(3), x.astype(np.float64), "text":
            with raises_mentioning(ValueError, "a/x"):
                manager.run_policy({"a/x": wrong})
        with raises_mentioning(ValueError, "'a/y'", "'a/x'"):
            manager.run_policy({"a/y": x})
        np.testing.assert_array_equal(manager.run_policy({"a/x": own(x)})["a/out"], 2 * x)
        np.testing.assert_array_equal(manager.run_policy({})["a/out"], 4 * x)
        manager.set_input_value("a", "total", [1] * SIZE)
        np.testing.assert_array_equal(manager.run_policy({})["a/out"], 2 * (x + 1))

        manager.reset()
        bound, out = own(x), ti.ndarray(ti.f32, SIZE)
        manager.bind_input("a/x", bound)
        manager.bind_output("a/out", out)
        with raises_mentioning(ValueError, "a/x", "is bound"):
            manager.run_policy({"a/x": x})
        bound.fill(3)
        del bound
        manager.run()
        assert (out.to_numpy() == 6).all()
    with pytest.raises(RuntimeError, match="closed"):
        manager.run()


def test_of_outputs_that_are_one_array_one_can_be_bound(native, tmp_path):
    def tick(x):
        y = annotate.input_tensors("a", {"x": own(x)}) * 2
        annotate.output_tensors("a", {"y": y, "again": y})

    manager, out = InferenceManager(export(tmp_path, tick)), ti.ndarray(ti.f32, SIZE)
    manager.bind_output("a/y", out)
    with raises_mentioning(ValueError, "`a/again` is the same array as `a/y`"):
        manager.bind_output("a/again", ti.ndarray(ti.f32, SIZE))
    manager.bind_output("a/again", None)
    assert (manager({"a/x": [1] * SIZE})["a/again"] == 2).all()
    assert (out.to_numpy() == 2).all()


def test_a_failed_write_of_an_output_keeps_the_old_file(native, tmp_path):
    path, saved = export(tmp_path, summing()), tmp_path / "out.npy"
    saved.write_text("mine")
    command = ["emberjit", "run", path, "--zeros", "--output", f"a/out={saved}", "--ticks", "1000"]
    before = contents(tmp_path)
    for line, words in (
        (["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh", *command], "cannot write"),
        ([*command, "--output", f"a/total_out={saved}"], "two outputs"),
    ):
        assert words in subprocess.run(line, capture_output=True, text=True, check=False).stderr
        assert contents(tmp_path) == before
    saved.chmod(0o600)
    subprocess.run(command, capture_output=True, check=True)
    assert (np.load(saved).shape, saved.stat().st_mode & 0o777) == ((1000, SIZE), 0o600)


def test_a_fault_in_a_bundle_names_its_line(native, tmp_path):
    @ti.kernel
    def pick(x: AnyArray, out: AnyArray):
        out[0] = x[int(abs(x[0]))]

    def tick(x):
        pick(annotate.input_tensors("a", {"x": x}), out := ti.ndarray(ti.f32, 1))
        annotate.output_tensors("a", {"out": out})

    line = test_a_fault_in_a_bundle_names_its_line.__code__.co_firstlineno + 3
    with raises_mentioning(IndexError, f"test_pipeline_export.py:{line}", "99"):
        InferenceManager(export(tmp_path, tick))({"a/x": np.full(SIZE, 99, np.float32)})


@pytest.mark.x64_only("the operator runs on the CPU")
def test_a_stage_as_an_onnx_operator(onnxruntime, native, tmp_path):
    path = export(tmp_path, summing(export_with="onnx"))
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(pipeline.onnx_operator_library())
    session = onnxruntime.InferenceSession(path.with_name("a.operator.onnx"), options)
    total = expected = np.zeros(SIZE, np.float32)
    for x in readings(4):
        out, total = session.run(["out", "total_out"], {"x": x, "total": total})
        np.testing.assert_array_equal(out, 2 * (expected := expected + x))


@pytest.mark.x64_only("the operator runs on the CPU")
def test_the_operator_keeps_the_name_of_a_states_output(onnxruntime, native, tmp_path):
    from onnx import load

    level = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        annotate.input_tensors("a", {"x": x})
        ti.max(annotate.state_tensors("a", {"level": level}), x, out=level)
        annotate.output_tensors("a", {"level": level * 2}, export_with="onnx")

    graph = load(export(tmp_path, tick).with_name("a.operator.onnx")).graph
    assert [output.name for output in graph.output] == ["level_out_out", "level_out"]


def test_a_models_weights_in_another_file_go_into_the_bundle(onnxruntime, native, tmp_path):
    from onnx import TensorProto, helper, numpy_helper, save

    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [SIZE]) for n in "xy")
    weights = numpy_helper.from_array(np.full(SIZE, 3, np.float32), "w")
    graph = helper.make_graph([helper.make_node("Mul", "xw", "y")], "scale", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w", size_threshold=0)

    def tick(x):
        y = annotate.input_tensors("a", {"x": x}) * 3
        annotate.output_tensors("a", {"y": y}, backend_params={"model_path": tmp_path / "m.onnx"})

    path = export(tmp_path, tick)
    (tmp_path / "w").unlink()
    assert (InferenceManager(path)({"a/x": [2] * SIZE})["a/y"] == 6).all()


def test_an_onnx_stage_with_state_is_checked_against_the_recording(onnxruntime, native, tmp_path):
    from onnx import TensorProto, helper, save

    x, h, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [SIZE]) for n in ("x", "h", "h_out")
    )
    graph = helper.make_graph([helper.make_node("Add", ["x", "h"], ["h_out"])], "sum", [x, h], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    save(model, tmp_path / "sum.onnx")

    def program(operation):
        state = [floats(SIZE)]

        def tick(x):
            annotate.input_tensors("a", {"x": x})
            h = annotate.state_tensors("a", {"h": state[0]})
            state[0] = annotate.update_state("a", {"h": operation(x, h)})
            annotate.output_tensors("a", {}, backend_params={"model_path": tmp_path / "sum.onnx"})

        return tick

    assert InferenceManager(export(tmp_path, program(np.add))).feedback_inputs == ["a/h"]
    with raises_mentioning(ExportError, "`a/h_out` gives", "tick 1"):
        export(tmp_path, program(np.subtract))
    with pytest.warns(RuntimeWarning, match="a/h_out"):
        compile_quickly(strict=False)


def test_the_guides_first_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("first.py").write_text(listings("docs/pipelines.md", "Record and replay")[0][1])
    assert run(sys.executable, "first.py") == "[1. 1. 1.]\n[1.5 1.5 1.5]\n"


def test_the_example_replays_in_c_without_python_or_llvm(onnxruntime, tmp_path):
    example = REPOSITORY / "examples" / "pipeline"
    run(sys.executable, example / "controller.py", "--output", tmp_path)
    actions = np.fromfile(tmp_path / "actions.f32", np.float32).reshape(1000, 6)
    assert np.abs(np.diff(actions, axis=0)).max() == pytest.approx(0.05, rel=1e-4)
    assert np.ptp(actions, axis=0).min() > 0.2

    prefix = install(tmp_path / "prefix")
    replay = build_project(example, tmp_path / "build", prefix) / "replay"
    assert not re.search("python|llvm|libemberjit.so", run("ldd", replay).lower())
    shutil.move(tmp_path / "controller", tmp_path / "moved")
    files = (tmp_path / name for name in ("moved", "readings.f32", "actions.f32"))
    library = next(pathlib.Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    assert run(replay, *files, EMBERJIT_ONNXRUNTIME=library).startswith("1000 ticks")
