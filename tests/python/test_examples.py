"""The examples, at small sizes."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"
DEMO = EXAMPLES / "demo.py"


def test_demo_compiles_once_conserves_energy_and_draws(tmp_path):
    picture = tmp_path / "galaxies.png"
    command = [sys.executable, DEMO, "--stars", "301", "--steps", "20", "--output", picture]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert re.search(r"Cold start .* 3 compiled, 0 from the cache", output)
    assert re.search(r"Warm start .* 0 compiled, 3 from the cache", output)
    assert float(re.search(r"energy changed by ([0-9.]+)%", output)[1]) < 0.1
    pixels = np.asarray(Image.open(picture))
    assert pixels.shape == (720, 1280, 3)
    assert np.median(pixels) < 20 and pixels.max() > 150


def drawn(name, steps, folder):
    command = [sys.executable, EXAMPLES / f"{name}.py", "--size", "64", "--steps", str(steps)]
    subprocess.run(command, check=True, cwd=folder)
    pixels = np.asarray(Image.open(folder / f"{name}.png"), float)
    assert pixels.shape == (64, 64, 3)
    return pixels


def test_fluid_bends_the_stripes_and_keeps_the_paint(tmp_path):
    before, after = (drawn("fluid", steps, tmp_path) for steps in (1, 30))
    assert after.std(axis=1).mean() > 2 * before.std(axis=1).mean()
    np.testing.assert_allclose(after.mean(axis=(0, 1)), before.mean(axis=(0, 1)), rtol=0.1)


def test_cloth_comes_to_hang_from_the_ball(tmp_path):
    pixels = drawn("cloth", 4000, tmp_path)
    rows_with_red = np.flatnonzero((pixels[..., 0] > 1.5 * pixels[..., 1]).any(axis=1))
    assert 8 < rows_with_red.min() < 20 and rows_with_red.max() > 45


def test_renderer_converges_on_a_colourful_picture(tmp_path):
    rough, better, best = (drawn("renderer", steps, tmp_path) for steps in (4, 32, 256))
    assert abs(better - best).mean() < 0.6 * abs(rough - best).mean()
    assert (np.ptp(best, axis=2) > 80).mean() > 0.02


def test_soft_throw_learns_and_plots(tmp_path):
    command = [sys.executable, EXAMPLES / "soft_throw.py", "--side", "12", "--iterations", "5"]
    output = subprocess.run(command, check=True, cwd=tmp_path, capture_output=True, text=True)
    losses = [float(x) for x in re.findall(r"loss (\S+)", output.stdout)]
    assert len(losses) == 5 and losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 10
    plot = np.asarray(Image.open(tmp_path / "soft_throw.png"))[:, 480:]
    assert (plot == (255, 0, 0)).all(axis=2).any(axis=0).sum() > 400
