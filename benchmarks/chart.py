"""Draws each workload's speed-up over its best peer, as SVG."""

import math
from html import escape

from benchmarks import results as r
from benchmarks.report import multiple, short_title
from benchmarks.results import Results
from benchmarks.systems import OURS
from benchmarks.workloads import SUITE

WIDTH, LEFT, RIGHT, TOP, BAR = 720, 150, 670, 76, 11
COLOURS = "#f6c28b", "#ec8b3a", "#b8400f"  # the last is the largest size's


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} font-size="{size}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def chart(results: Results) -> str:
    """Bars go from 1x, on a logarithmic axis."""
    on_gpu = "device" in results.facts
    names = r.GPU_STREAMS + r.GPU_KERNELS if on_gpu else tuple(SUITE)
    ours, rivals = (r.OURS_ON_GPU, r.GPU_PEERS) if on_gpu else (OURS, r.PEERS)
    colours = dict(zip(reversed(results.facts["sizes"]), reversed(COLOURS)))
    sizes = list(reversed(colours))
    ratios = {key: results.speedup(key, ours, rivals) for key in r.keys(names, sizes)}
    powers = [math.log2(ratio.value) for ratio in ratios.values() if ratio]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))
    pitch = BAR * len(sizes) + 10
    height = TOP + pitch * len(names) + 8

    def x_of(power: float) -> float:
        return LEFT + (RIGHT - LEFT) * (power - low) / (high - low)

    shapes = [
        box(0, 0, WIDTH, height, "white"),
        text(12, 22, "emberjit's speed-up over the best peer of each row", size=15),
        text(12, 42, results.facts["title"]),
    ]
    for k, size in enumerate(sizes):
        x = WIDTH - 75 * (len(sizes) - k)
        shapes += box(x, 12, BAR, BAR, colours[size]), text(x + BAR + 4, 22, size)
    for power in range(low, high + 1):
        colour = "#333" if power == 0 else "#ddd"
        shapes.append(box(x_of(power), TOP - 6, 1, height - TOP, colour))
        shapes.append(text(x_of(power), TOP - 11, f"{2.0**power:g}x", "middle"))
    for row, name in enumerate(names):
        top = TOP + pitch * row
        shapes.append(text(LEFT - 10, top + pitch / 2 - 1, short_title(name), "end"))
        for k, size in enumerate(sizes):
            if ratio := ratios[f"{name}/{size}"]:
                start, end = sorted([x_of(0), x_of(math.log2(ratio.value))])
                shapes.append(box(start, top + BAR * k, end - start, BAR - 1, colours[size]))
                shapes.append(text(end + 4, top + BAR * k + 9, multiple(ratio), size=10))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}"'
    return "\n".join([f'{head} font-family="sans-serif" fill="#222">', *shapes, "</svg>\n"])
