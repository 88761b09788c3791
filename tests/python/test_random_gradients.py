"""Random kernels, whose derivatives in both modes must agree with finite differences."""

import os
import random

import numpy as np
import pytest

import emberjit as ti

SEEDS = int(os.environ.get("EMBERJIT_GRADIENT_SEEDS", "4"))
LENGTH = 19  # more than any vector's lanes, with a tail

# Each stays small, whatever its operands.
FORMS = (
    "ti.sin({0} + {1})",
    "ti.cos({0}) * ti.tanh({1})",
    "0.6 * {0} - 0.3 * {1}",
    "{0} / (1.5 + {1} * {1})",
    "ti.sqrt(1 + {0} ** 2) - 1",
    "ti.rsqrt(1 + {0} ** 2)",
    "ti.log(1 + {0} * {0})",
    "ti.exp(-abs({0} + 0.1))",
    "min({0}, 0.31 + {1})",
    "max({0} - 0.17, {1})",
    "ti.atan2({0}, 2 + ti.sin({1}))",
    "ti.asin(0.5 * ti.sin({0})) - ti.acos(0.4 * ti.cos({1}))",
    "ti.tan(0.5 * ti.sin({0}))",
    "(1.5 + ti.sin({0})) ** ti.cos({1})",
    "ti.select({0} > 0.123, {1}, -{0})",
    "({0} + 0.05) % 0.7",
    "helper({0}, {1})",
)

HEADER = """
import emberjit as ti

x = ti.field(ti.f64, {n}, needs_grad=True, needs_dual=True)
y = ti.field(ti.f64, {n}, needs_grad=True, needs_dual=True)
z = ti.Vector.field(2, ti.f64, {n}, needs_grad=True, needs_dual=True)
loss = ti.field(ti.f64, (), needs_grad=True, needs_dual=True)

@ti.func
def helper(p, q):
    for k in range(3):
        if p > 0.4321 * k + 0.01:
            return p * ti.cos(q)
        p = ti.sin(p + q) + 0.3
    return p - q

@ti.kernel
def run():
    shared = x[0] * x[1]
    total = 0.0
"""


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.names, self.arrays = [], 0, ["x[{}]"]
        self.loop("y[i] = {}", "z[(i * 7) % 5] += ti.Vector([{}, b])", "total += {}")
        self.say(1, "shared = ti.sin(shared + 0.1 * total)")
        self.arrays += ["y[{}]", "z[{}][0]", "z[{}][i % 2]"]
        if self.random.random() < 0.3:
            self.say(1, "ti.loop_config(serialize=True)")
        self.loop("loss[None] += {} + a * b + v.sum()")

    def say(self, depth, line):
        self.lines.append("    " * depth + line)

    def loop(self, *endings):
        self.say(1, f"for i in range({LENGTH}):")
        self.say(2, "a, b, v = x[i], shared, ti.Vector([x[i], 0.5, shared])")
        self.block(2, ["i"])
        for ending in endings:
            self.say(2, ending.format(self.value(["i"])))

    def place(self, counters):
        return self.random.choice(["a", "b", "v[1]", f"v[{self.random.choice(counters)} % 3]"])

    def value(self, counters, depth=2):
        if depth and self.random.random() < 0.7:
            operands = (f"({self.value(counters, depth - 1)})" for _ in range(2))
            return self.random.choice(FORMS).format(*operands)
        if self.random.random() < 0.7:
            return self.place(counters)
        index = f"(i + {self.random.choice(counters)}) % {LENGTH}"
        return self.random.choice(self.arrays).format(self.random.choice(["i", index]))

    def condition(self, counters):
        if self.random.random() < 0.3:
            return f"{self.random.choice(counters)} % 3 == 1"
        return f"{self.value(counters, 1)} > {self.random.uniform(-0.3, 0.6)}"

    def block(self, depth, counters):
        for _ in range(self.random.randint(2, 3)):
            self.statement(depth, counters)

    def statement(self, depth, counters):
        kinds = ["set", "set", "add", "exit"] + ["if", "for", "while"] * (depth < 4)
        kind = self.random.choice(kinds)
        self.names += 1
        name = f"k{self.names}"
        if kind == "set":
            self.say(depth, f"{self.place(counters)} = {self.value(counters)}")
        elif kind == "add":
            self.say(depth, f"{self.place(counters)} += 0.1 * ti.sin({self.value(counters)})")
        elif kind in ("exit", "if"):
            self.say(depth, f"if {self.condition(counters)}:")
            if kind == "exit":
                exits = ["continue"] + ["break"] * (len(counters) > 1)
                self.say(depth + 1, self.random.choice(exits))
                return
            self.block(depth + 1, counters)
            self.say(depth, "else:")
            self.statement(depth + 1, counters)
        elif kind == "for":
            end = self.random.choice(["3", "i % 4", "1, i + 2" if len(counters) == 1 else "2"])
            self.say(depth, f"for {name} in range({end}):")
            self.block(depth + 1, [*counters, name])
        else:
            self.say(depth, f"{name} = 0")
            self.say(depth, f"while {name} < 4 and {self.condition(counters)}:")
            self.say(depth + 1, f"{name} += 1")
            self.block(depth + 1, [*counters, name])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_both_modes_agree_with_finite_differences(target, load_module, seed):
    target(default_fp=ti.f64)
    module = load_module(HEADER.format(n=LENGTH) + "\n".join(Program(seed).lines) + "\n")
    generator = np.random.default_rng(seed)
    start = generator.uniform(-1, 1, LENGTH)

    def reset(values):
        module.x.from_numpy(values)
        for field in (module.y, module.z, module.loss):
            field.fill(0)

    def loss_at(values):
        reset(values)
        module.run()
        return module.loss[None]

    reset(start)
    with ti.ad.Tape(module.loss):
        module.run()
    gradient = module.x.grad.to_numpy()
    assert module.loss[None] == pytest.approx(loss_at(start), rel=1e-9)
    differences = [(loss_at(start + n) - loss_at(start - n)) / 2e-7 for n in np.eye(LENGTH) * 1e-7]
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-5)

    ti.ad.clear_all_gradients()
    loss_at(start)
    module.loss.grad[None] = 1
    module.run.grad()
    np.testing.assert_allclose(module.x.grad.to_numpy(), gradient, rtol=1e-9, atol=1e-10)

    direction = generator.uniform(-1, 1, LENGTH)
    reset(start)
    with ti.ad.FwdMode(module.loss, module.x, direction):
        module.run()
    assert module.loss.dual[None] == pytest.approx(gradient @ direction, rel=1e-8, abs=1e-10)
