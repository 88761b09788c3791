"""Bundles as files, through `emberjit run`: re-saved, damaged, foreign and mismatched ones."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from emberjit import _native
from emberjit.pipeline import _bundle
from emberjit.pipeline._bundle import Buffer, Copy, Fill, KernelStage, Port
from manual import REPOSITORY

COMMAND = Path(sys.executable).with_name("emberjit")
KEPT = REPOSITORY / "tests/bundles/format1"


def run(*arguments, status=0):
    command = [COMMAND, "run", "--target", "x64", *map(str, arguments)]
    child = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert child.returncode == status, child.stderr
    return child.stderr if status else child.stdout


def printed(text):
    rows = (line.rsplit(": ", 1) for line in text.splitlines())
    return {name: json.loads(values) for name, values in rows}


@pytest.fixture
def steady(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(KEPT / "steady", "bundle")) / "steady.yaml"


def steady_outputs(rows):
    mean, y = np.ones(8), np.full(8, 2.0)
    for x in rows:
        mean = 0.5 * mean + 0.25 * x * np.arange(1, 9) + 0.25 * y
        y = np.sin(mean)
        yield y


def test_a_missing_input_is_an_error_unless_zeros_are_asked_for(steady):
    np.save("x.npy", x := np.ones(8, np.float32))
    flags = "--input", "filter/x=x.npy", "--output", "filter/y=y.npy"
    assert "the input `count/index` has no value" in run(steady, *flags, status=1)
    assert not Path("y.npy").exists()
    (y,) = steady_outputs([x])
    assert printed(run(steady, *flags, "--zeros"))["count/one"] == pytest.approx(3 * y[:1])


@pytest.mark.parametrize("order", "CF")
def test_rows_are_ticks(steady, order):
    rows = np.random.default_rng(0).random((50, 8), np.float32).copy(order)
    np.save("x=1.npy", rows)
    np.save("index.npy", np.int32([5]))
    inputs = ("--input", "filter/x=x=1.npy", "--input", "count/index=index.npy")
    output = run(steady.parent, *inputs, "--output", "filter/y=y.npy")
    wanted = np.array(list(steady_outputs(rows)))
    np.testing.assert_allclose(np.load("y.npy"), wanted, atol=1e-5)
    assert printed(output)["count/one"] == pytest.approx([3 * wanted[-1, 5]], abs=1e-5)
    run(steady, *inputs, "--output", "filter/y=y.npy", "--ticks", 7)
    np.testing.assert_allclose(np.load("y.npy"), wanted[:7], atol=1e-5)


def test_describing_lists_the_ports(steady):
    assert "feedback   filter/echo  float32 [8]\n" in run(steady, "--describe")


def test_a_kernel_prints(steady):
    np.save("level.npy", np.int32(3))
    assert run(KEPT / "lively", "--input", "say/level=level.npy").startswith("level 3 ")


@pytest.mark.parametrize(
    ("value", "flags", "message"),
    [
        (np.zeros(8), "filter/x=v.npy", "`filter/x` needs float32 [8], but got float64 [8]"),
        (np.zeros((2, 7), "f4"), "filter/x=v.npy", "needs float32 [8], but got float32 [7]"),
        (np.zeros(8, ">f4"), "filter/x=v.npy", "byte order"),
        (np.zeros((0, 8), "f4"), "filter/x=v.npy", "v.npy has 0 rows"),
        (np.zeros((2, 8), "f4"), "filter/x=v.npy --ticks 3", "has 2 rows, and 3 are needed"),
        (np.zeros(8, "f4"), "x=v.npy", "there is no input `x`; the pipeline has `filter/x`"),
        (np.zeros(8, "f4"), "count/y=v.npy", "is fed by a stage"),
        (np.zeros(8, "f4"), "filter/x=v.npy --input filter/x=v.npy", "is given twice"),
        (np.zeros(8, "f4"), "filter/x=bundle/steady.yaml", "it is not a .npy file"),
        (np.int32([[0], [9]]), "count/index=v.npy", "tick 1: stage `count`, kernel gather"),
    ],
)
def test_a_wrong_input_is_named_and_nothing_is_written(steady, value, flags, message):
    np.save("v.npy", value)
    assert message in run(
        steady, "--zeros", "--output", "filter/y=y.npy", "--input", *flags.split(), status=1
    )
    assert not Path("y.npy").exists()


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "comments": lambda text: ("# é\n---\n" + text.replace(":\n", ":  # why\n\n") + "...").encode(),
    "sorted": lambda text: yaml.safe_dump(yaml.safe_load(text), indent=4).encode(),
    "quoted": lambda text: yaml.safe_dump(yaml.safe_load(text), default_style='"').encode(),
    "json": lambda text: json.dumps(yaml.safe_load(text)).encode(),
    "further keys": lambda text: (text + "notes: {by: [me]}\n").encode(),
}


@pytest.mark.parametrize("way", RESAVED)
def test_a_resaved_description_gives_the_same_result(steady, way):
    before = run(steady, "--zeros", "--ticks", 3)
    steady.write_bytes(RESAVED[way](steady.read_text()))
    assert run(steady, "--zeros", "--ticks", 3) == before


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("emberjit", ..., "not a whole bundle that emberjit exported"),
        ("emberjit.format", 2, "it is of bundle format 2"),
        ("emberjit.dry_run", True, "from a dry run"),
        (
            "emberjit.order",
            ["count", "filter"],
            "`count/y` is needed before `filter/y` is computed",
        ),
        ("emberjit.order", ["count", "count"], "has `count` twice"),
        ("emberjit.order", ["count"], "`order` has 1 stages, but `models` has 2"),
        ("models.count.parameters.backend", "jit", "must be emberjit or onnx, but is `jit`"),
        ("models.count.parameters.model_path", "../x", "in the bundle's own folder"),
        ("models.count.parameters.model_path", "..", "not a plain file"),
        ("models.count.parameters.model_path", "gone", "gone: cannot read it: No such file"),
        ("models.filter.inputs.0.shape", [9], "of float32 [8] is described as `x` of float32 [9]"),
        ("models.filter.inputs.0.shape", [-1], "an extent must be a number from 0"),
        ("models.filter.inputs.0.shape", [2**30] * 3, "a port has at most 1 TiB"),
        ("models.filter.inputs.0.shape", 8, "`shape` must be a list, but is text"),
        ("models.filter.inputs.0.dtype", "complex64", "no port can have the dtype `complex64`"),
        ("models.filter.inputs.0.name", "echo", "two ports have the name `filter/echo`"),
        ("pipeline.data_flow", None, "nothing feeds the input `count/y`"),
        ("pipeline.data_flow.filter/y", ["count/z"], "there is no input `count/z`"),
        ("pipeline.data_flow.filter/y", ["count/index"], "but `count/index` needs int32 [1]"),
        ("pipeline.inputs.count", ["index", "y"], "the input `count/y` is fed twice"),
        ("pipeline.initial_values", ..., "`initial_values` is missing"),
    ],
)
def test_a_wrong_description_is_refused(steady, path, value, message):
    whole = owner = yaml.safe_load(steady.read_text())
    *keys, last = path.split(".")
    for key in keys:
        owner = owner[int(key) if key.isdigit() else key]
    owner[last] = value
    if value is ...:
        del owner[last]
    steady.write_text(yaml.safe_dump(whole))
    error = run(steady, status=1)
    assert message in error and error.startswith(f"emberjit: {steady}: ")


@pytest.mark.parametrize("pattern", ["filter.*", "count.*", "*.safetensors"])
def test_a_changed_file_is_refused(steady, pattern):
    (file,) = steady.parent.glob(pattern)
    contents = bytearray(file.read_bytes())
    contents[-9] ^= 1
    file.write_bytes(contents)
    assert f"{file.name}: it is damaged" in run(steady, status=1)


def test_a_target_that_it_lacks_is_refused(steady):
    assert "avx512, sm_75; the target asked for is sm_90" in run(
        steady, "--target", "sm_90", status=1
    )


def test_a_folder_needs_one_description(steady):
    shutil.copy(steady, steady.with_name("other.yaml"))
    assert "the folder has 2 .yaml files" in run(steady.parent, status=1)


def test_a_description_past_the_limit_is_refused(steady):
    with steady.open("ab") as file:
        file.truncate(2**24 + 1)
    assert "more than 16777216 bytes" in run(steady, status=1)


def test_the_checksum_is_what_xxh128sum_prints():
    assert _native.xxh128sum(b"") == "99aa06d3014798d86001c324468d497f"


def write(stages, **flows):
    flows = {"data_flow": {}, "feedback_flow": {}, "inputs": {}, "initial_values": {}} | flows
    outputs = {stage.name: [port.name for port in stage.outputs] for stage in stages}
    return _bundle.write_bundle(Path("made"), stages[0].name, stages, outputs=outputs, **flows)


def pair(name, buffer):
    return Port(name, "int32", (2,), buffer)


@pytest.mark.parametrize("name", ["..", "-rf", "null", "1e3", "a: b #c", "{x}", "é 名", "*x", "'"])
def test_names_stay_text(steady, name):
    buffers = [Buffer(8), Buffer(8)]
    port = f"../{name}"
    stage = KernelStage(
        name, [pair(port, 0)], [pair(port, 1)], buffers, {"sse4.2": [Copy(1, 0, 0, 0, 8)]}
    )
    whole = f"{name}/{port}"
    path = write([stage], feedback_flow={whole: [whole]}, initial_values={whole: np.int32([4, 5])})
    assert printed(run(path)) == {whole: [4, 5]}
    assert sorted(each.name for each in Path().iterdir()) == ["bundle", "made"]


def test_a_stage_that_writes_its_input_leaves_the_source_alone(steady):
    seven = np.int32(7).tobytes()
    source = KernelStage(
        "a", [], [pair("v", 0)], [Buffer(8, np.int32([1, 2]).tobytes())], {"sse4.2": []}
    )
    writer = KernelStage(
        "b", [pair("v", 0)], [pair("v", 0)], [Buffer(8)], {"sse4.2": [Fill(0, 4, 4, seven)]}
    )
    passer = KernelStage("c", [pair("v", 0)], [pair("v", 0)], [Buffer(8)], {"sse4.2": []})
    path = write([source, writer, passer], data_flow={"a/v": ["b/v", "c/v"]})
    assert printed(run(path, "--ticks", 2)) == {"a/v": [1, 2], "b/v": [1, 7], "c/v": [1, 2]}


@pytest.mark.parametrize(("ticks", "wanted"), [(1, [[1, 2], [3, 4]]), (2, [[3, 4], [1, 2]])])
def test_crossed_feedback_swaps(steady, ticks, wanted):
    ports = [pair("p", 0), pair("q", 1)]
    path = write(
        [KernelStage("s", ports, ports, [Buffer(8)] * 2, {"sse4.2": []})],
        feedback_flow={"s/p": ["s/q"], "s/q": ["s/p"]},
        initial_values={"s/p": np.int32([1, 2]), "s/q": np.int32([3, 4])},
    )
    assert list(printed(run(path, "--ticks", ticks)).values()) == wanted


@pytest.mark.parametrize("dtype", "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split())
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_dtype_and_shape_is_carried(steady, dtype, shape):
    value = (np.arange(np.prod(shape, dtype=int)) - 2).astype(dtype).reshape(shape)
    given, state = (Port(name, value.dtype.name, shape, n) for n, name in enumerate("xs"))
    buffers = [Buffer(value.nbytes)] * 2
    path = write(
        [KernelStage("k", [given, state], [given, state], buffers, {"sse4.2": []})],
        inputs={"k": ["x"]},
        feedback_flow={"k/s": ["k/s"]},
        initial_values={"k/s": value},
    )
    np.save("x.npy", value)
    output = run(path, "--input", "k/x=x.npy", "--output", "k/x=y.npy")
    assert printed(output) == {"k/s": value.tolist()}
    np.testing.assert_array_equal(np.load("y.npy"), value[None], strict=True)
