"""Random controllers, each recorded and then replayed beside the live program on other inputs.

    make test-recordings                     the seeds from 0 up to 2,000
    make test-recordings ARGS="5000 6000"    those from 5,000 up to 6,000
    make test-recordings ARGS=17             one seed, with its source

A controller is a few stages of kernels and eager operations on ndarrays, NumPy arrays and
tensors, with logging and a simulator around them. Such a controller must be exported. Half of them
also have a hazard: a limit, a guard or a stop that the bundle cannot hold, and that never acts on
the small inputs which are recorded. Those may be refused. Whatever is exported must agree with the
live program on inputs that are large enough for the hazard to act.
"""

import importlib.util
import random
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import emberjit as ti
from emberjit import pipeline
from emberjit.pipeline import annotate  # noqa: F401 (the controllers use it)

SIZE, LIMIT = 4, 100.0
HAS_TORCH = importlib.util.find_spec("torch") is not None
AnyArray = ti.types.NDArray


@ti.kernel
def mix(a: AnyArray, b: AnyArray, out: AnyArray, gain: ti.f32):
    for i in out:
        out[i] = gain * a[i] + 0.25 * b[i]


@ti.kernel
def add_to(a: AnyArray, total: AnyArray):
    for i in total:
        total[i] += 0.25 * a[i]


@ti.kernel
def latch(a: AnyArray, alarm: AnyArray):
    for i in alarm:
        if a[i] > LIMIT:
            alarm[i] = 1


@ti.kernel
def clamp(a: AnyArray):
    for i in a:
        a[i] = ti.math.clamp(a[i], -LIMIT, LIMIT)


@ti.kernel
def peak(a: AnyArray) -> ti.f32:
    most = 0.0
    for i in a:
        ti.atomic_max(most, abs(a[i]))
    return most


def on_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


# In these, {a} is an array of any kind. {a}_n and {a}_t are NumPy's and PyTorch's views of it,
# which were made before the recording.
WRITES = [
    "np.clip({a}_n, -LIMIT, LIMIT, out={a}_n)",
    "np.clip({a}_n[1:3], -LIMIT, LIMIT, out={a}_n[1:3])",
    "{a}_n[np.abs({a}_n) > LIMIT] = 0",
    "{a}_n[:] = np.where({a}_n > LIMIT, 0, {a}_n)",
    "np.asarray({a})[...] = np.minimum({a}_n, LIMIT)",
    "{a}[0] = min(float({a}[0]), LIMIT)",
    "{a}_t.clamp_(-LIMIT, LIMIT)",
    "{a}_t[2:].copy_({a}_t[2:].clamp(max=LIMIT))",
    "clamp({a})",
    "ti.min({a}, LIMIT, out={a})",
    "on_a_thread(lambda: clamp({a}))",
    "on_a_thread(lambda: ti.min({a}, LIMIT, out={a}))",
    "on_a_thread(lambda: {a}_n.clip(-LIMIT, LIMIT, {a}_n))",
]
TESTS = [
    "np.abs({a}_n).max() > LIMIT",
    "np.linalg.norm(np.asarray({a})) > LIMIT",
    "max(np.array({a}_n).tolist()) > LIMIT",
    "{a}[1] > LIMIT",
    "np.flatnonzero({a}_n > LIMIT).size",
    "len({a}_t[{a}_t > LIMIT])",
    "({a}_t.clone() > LIMIT).any()",
    "peak({a}) > LIMIT",
    "on_a_thread(lambda: peak({a})) > LIMIT",
    "on_a_thread(lambda: ({a}_n * 1).max()) > LIMIT",
]
FLAGS = [  # of zeros while recording
    "({a}_n > LIMIT).astype('f')",
    "np.maximum({a}_n - LIMIT, 0)",
    "torch.relu({a}_t - LIMIT)",
]
COPIES = ["{b}_n[:] = {a}_n", "np.copyto({b}_n, {a}_n.copy())", "{b}_t.copy_({a}_t.clone())"]
CLEARS = ["{a}_n[:] = 0", "{a}_n.fill(0)", "{a}_t.zero_()"]
HARMLESS = [
    "log.append({a}_n.copy())",
    "log.append({a}_t.clone() * 2)",
    "log.append(str({a}_n) + str({a}.shape))",
    "log.append(np.arange(3.0).max())",
    "on_a_thread(lambda: clamp(np.zeros(SIZE, 'f')))",
]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.setup, self.tick, self.kinds = [], [], {}
        self.places = []  # for a hazard: a line, the arrays so far, and if the tick has ended
        self.sensors, self.results = [], {}

    def choose(self, options):
        return self.random.choice(
            [x for x in options if HAS_TORCH or not re.search(r"}_t|torch", x)]
        )

    def array(self, values="np.zeros(SIZE, 'f')"):
        name = f"v{len(self.kinds)}"
        kind = self.kinds[name] = self.choose(["ndarray", "ndarray", "numpy", "torch"])
        if kind == "ndarray":
            self.setup += [f"{name} = ti.ndarray(ti.f32, SIZE)", f"{name}.from_numpy({values})"]
        else:
            self.setup.append(
                f"{name} = {'torch.tensor' if kind == 'torch' else 'np.array'}({values})"
            )
        self.setup.append(f"{name}_n = np.asarray({name})")
        self.setup += [f"{name}_t = torch.from_numpy({name}_n)"] * HAS_TORCH
        return name

    def is_ours(self, name):
        return self.kinds[name] == "ndarray"

    def copy(self, target, source):
        ours = ["{b}.from_numpy({a}_n)"] * self.is_ours(target)
        ours += ["{b}_n[:] = {a}.to_numpy()"] * self.is_ours(source)
        self.tick.append(self.choose(COPIES + ours).format(a=source, b=target))

    def pause(self, arrays, has_ended=False):
        if self.random.random() < 0.3:
            self.tick.append(self.choose(HARMLESS).format(a=self.choose(arrays)))
        self.places.append((len(self.tick), list(arrays), has_ended))

    def inputs(self, stage, earlier):
        """A sensor's, or else an earlier stage's output."""
        if earlier:
            source = earlier if self.random.random() < 0.5 else self.array()
            if source != earlier:
                self.copy(source, earlier)
            return source
        self.sensors.append(f"{stage}/x")
        sensor = self.array()
        write = "{}.from_numpy({})" if self.is_ours(sensor) else "{}_n[:] = {}"
        self.tick.append(write.format(sensor, f"readings['{stage}/x']"))
        return sensor

    def stage(self, name, earlier, feedback, used):
        x, out, weights = (
            self.inputs(name, earlier),
            self.array(),
            self.array("np.float32([1, -1, 2, 0])"),
        )
        outputs, state = {"y": out}, self.array() if self.random.random() < 0.5 else None
        if self.random.random() < 0.3:
            outputs["alarm"] = alarm = self.array()
            if self.random.random() < 0.7:
                clears = CLEARS + ["{a}.fill(0)"] * self.is_ours(alarm)
                self.tick.append(self.choose(clears).format(a=alarm))
        ports = f"'x': {x}" + f", 'last': {feedback}" * bool(feedback)
        self.tick.append(f"annotate.input_tensors('{name}', {{{ports}}})")
        self.tick += [f"annotate.state_tensors('{name}', {{'h': {state}}})"] * bool(state)
        used += [x] + [state] * bool(state)
        self.pause(used)
        self.tick.append(f"mix({x}, {feedback or weights}, {out}, 0.75)")
        used.append(out)
        steps = [f"ti.max({out}, {x}, out={out})", f"add_to(ti.abs({x}), {out})"]
        steps += [f"add_to({x}, {state})", f"add_to({state}, {out})"] * bool(state)
        for step in self.random.sample(steps, self.random.randint(0, len(steps))):
            self.pause(used)
            self.tick.append(step)
        self.tick += [f"add_to({out}, {state})"] * bool(state)
        self.tick += [f"latch({out}, {outputs.get('alarm')})"] * ("alarm" in outputs)
        self.pause(used)
        ports = ", ".join(f"'{port}': {array}" for port, array in outputs.items())
        self.tick.append(f"annotate.output_tensors('{name}', {{{ports}}})")
        self.results |= {f"{name}/{port}": array for port, array in outputs.items()}
        return out

    def hazard(self):
        line, arrays, has_ended = self.random.choice(self.places)
        a, b = self.choose(arrays), self.choose(arrays)
        kind = "write" if has_ended else self.choose(["write", "write", "test", "test", "flag"])
        if kind == "write":
            by_version = ["on_a_thread(lambda: {a}[1:].clamp_(-LIMIT, LIMIT))"] * 3
            text = self.choose(WRITES + by_version * (self.kinds[a] == "torch")).format(a=a)
        elif kind == "test":
            text = f"if {self.choose(TESTS).format(a=a)}: {b}_n[:] = 0"
        else:
            text = f"add_to({self.choose(FLAGS).format(a=a)}, {b})"
        self.tick.insert(line, text + "  # the hazard")

    def source(self, has_hazard):
        feedback = self.array() if self.random.random() < 0.5 else None
        out, used, count = None, [], self.random.randint(1, 3)
        for number in range(count):
            self.results.pop(f"s{number - 1}/y", None)
            out = self.stage(f"s{number}", out, None if number else feedback, used)
            self.pause(used, has_ended=number == count - 1)
        if feedback:
            self.copy(feedback, out)
            self.pause([feedback], has_ended=True)
        if self.random.random() < 0.5:  # a simulator
            self.tick.append(f"log.append(float(np.clip({out}_n * 2, -1, 1).sum()))")
        if has_hazard:
            self.hazard()
        results = ", ".join(f"'{port}': {x}_n.copy()" for port, x in self.results.items())
        body = "".join(f"    {line}\n" for line in [*self.tick, f"return {{{results}}}"])
        return "\n".join(
            ["import torch"] * HAS_TORCH + ["log = []", *self.setup, "def tick(readings):", body]
        )


def started(source):
    names = dict(globals())
    exec(source, names)
    return names["tick"]


def check(seed):
    """Gives whether the controller was exported."""
    has_hazard, generator = seed % 2 == 1, Generator(seed)
    source, numbers = generator.source(has_hazard), np.random.default_rng(seed)

    def readings(size):
        return {x: numbers.uniform(-size, size, SIZE).astype("f") for x in generator.sensors}

    with tempfile.TemporaryDirectory() as folder:
        tick = started(source)
        pipeline.start("random", folder, max_cached_io=2)
        try:
            for _ in range(generator.random.randint(2, 4)):
                tick(readings(1))
        finally:
            pipeline.stop()
        try:
            path = pipeline.compile_graph(visualize=False, targets="sse4.2")
        except pipeline.ExportError as error:
            assert has_hazard, f"seed {seed} is refused: {error}\n{source}"
            return False
        tick = started(source)
        with pipeline.InferenceManager(path) as manager:
            assert manager.inputs == generator.sensors, f"seed {seed}: {manager.inputs}\n{source}"
            for size in 1, 5000, 1, 5000, 5000, 1:
                given = readings(size)
                got = manager.run_policy(given)
                for port, expected in tick(given).items():
                    words = f"{port} of seed {seed}\n{source}"
                    np.testing.assert_allclose(got[port], expected, 1e-4, 1e-2, err_msg=words)
    return True


def main(first, end=None):
    ti.init(arch=ti.cpu)
    if end is None:
        print(Generator(first).source(first % 2 == 1))
    seeds, exported, failures = range(first, end or first + 1), 0, 0
    for seed in seeds:
        try:
            exported += check(seed)
        except AssertionError as error:
            failures += 1
            print(error)
    print(f"{len(seeds)} seeds: {exported} exported and agree, {failures} wrong, the rest refused")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
