"""Records a robot's controller, and exports it for replay.c, which needs neither Python nor LLVM.

A filter with state smooths the joints' readings, an ONNX policy chooses an action, and a last stage
limits that. The limited action feeds back into the next tick's filter and limits.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import emberjit as ti
from emberjit import pipeline
from emberjit.pipeline import TensorSemantics, annotate

JOINTS = ["base", "shoulder", "elbow", "pitch", "roll", "yaw"]
COUNT, RATE_HZ, RECORDED_TICKS = len(JOINTS), 50, 5


@ti.kernel
def smooth(reading: ti.types.NDArray, angle: ti.types.NDArray, speed: ti.types.NDArray) -> None:
    for i in range(COUNT):
        predicted = angle[i] + speed[i] / RATE_HZ
        error = reading[i] - predicted
        angle[i] = predicted + 0.5 * error
        speed[i] += 0.1 * RATE_HZ * error


@ti.kernel
def observe(
    angle: ti.types.NDArray, speed: ti.types.NDArray, last: ti.types.NDArray, seen: ti.types.NDArray
) -> None:
    for i in range(COUNT):
        seen[i], seen[COUNT + i], seen[2 * COUNT + i] = ti.sin(angle[i]), 0.2 * speed[i], last[i]


@ti.kernel
def limit(wish: ti.types.NDArray, action: ti.types.NDArray, most_change: ti.f32) -> None:
    for i in range(COUNT):
        change = ti.math.clamp(wish[i] - action[i], -most_change, most_change)
        action[i] = ti.math.clamp(action[i] + change, -0.8, 0.8)


def write_policy(path: Path) -> None:
    """Random weights stand in for a trained network's."""
    random = np.random.default_rng(0)
    weights = {
        "w1": random.normal(0, 0.2, (3 * COUNT, 32)),
        "w2": random.normal(0, 0.2, (32, COUNT)),
    }
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["observation", "w1"], ["sums"]),
            helper.make_node("Tanh", ["sums"], ["hidden"]),
            helper.make_node("MatMul", ["hidden", "w2"], ["wish"]),
        ],
        "policy",
        [helper.make_tensor_value_info("observation", onnx.TensorProto.FLOAT, [3 * COUNT])],
        [helper.make_tensor_value_info("wish", onnx.TensorProto.FLOAT, [COUNT])],
        [numpy_helper.from_array(x.astype(np.float32), name) for name, x in weights.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )


class Controller:
    def __init__(self, policy: Path) -> None:
        self.policy, self.session = policy, onnxruntime.InferenceSession(policy)
        self.angle, self.speed, self.action = (ti.ndarray(ti.f32, COUNT) for _ in range(3))
        self.seen = ti.ndarray(ti.f32, 3 * COUNT)

    def tick(self, reading: Any) -> Any:
        joints = TensorSemantics("reading", reading, kind="joint/position", element_names=JOINTS)
        annotate.input_tensors("filter", joints)
        annotate.input_tensors("filter", {"last_action": self.action})
        annotate.state_tensors("filter", {"angle": self.angle, "speed": self.speed})
        smooth(reading, self.angle, self.speed)
        observe(self.angle, self.speed, self.action, self.seen)
        annotate.output_tensors("filter", {"observation": self.seen})

        annotate.input_tensors("policy", {"observation": self.seen})
        (wish,) = self.session.run(None, {"observation": self.seen.to_numpy()})
        annotate.output_tensors(
            "policy", {"wish": wish}, backend_params={"model_path": self.policy}
        )

        annotate.input_tensors("limits", {"wish": wish, "last_action": self.action})
        limit(wish, self.action, 0.05)
        annotate.output_tensors(
            "limits", TensorSemantics("action", self.action, element_names=JOINTS)
        )
        return self.action.to_numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("."), help="a folder")
    parser.add_argument("--ticks", type=int, default=1000)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    ti.init(arch=ti.cpu)
    write_policy(options.output / "policy.onnx")
    controller = Controller(options.output / "policy.onnx")
    seconds = np.arange(options.ticks)[:, None] / RATE_HZ
    noise = np.random.default_rng(1).normal(0, 0.02, (options.ticks, COUNT))
    readings = (np.sin(seconds * np.arange(1, COUNT + 1)) + noise).astype(np.float32)

    pipeline.start("controller", options.output)
    actions = [controller.tick(reading) for reading in readings[:RECORDED_TICKS]]
    pipeline.stop()
    print("Exported", pipeline.compile_graph(graph_configs={"frequency": RATE_HZ}))

    actions += [controller.tick(reading) for reading in readings[RECORDED_TICKS:]]
    readings.tofile(options.output / "readings.f32")
    np.array(actions).tofile(options.output / "actions.f32")


if __name__ == "__main__":
    main()
