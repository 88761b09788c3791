"""The graph in DOT, and through Graphviz in SVG and PNG. Users' names appear only in labels."""

import html
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path

from emberjit.pipeline._graph import Graph, Stage
from emberjit.pipeline._program import Port

SUFFIXES = ".dot", ".svg", ".png"
MOST_PORTS = 32  # of a side of a stage; a simulator's state would fill the page


def _text(name: object) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return html.escape(printable.replace("\\", "\\\\"))


def _cell(anchor: str, port: Port) -> str:
    facts = f"{port.memory.dtype} {list(port.memory.shape)}"
    if "kind" in port.semantics:
        facts += f", {port.semantics['kind']}"
    small = f'<font point-size="9" color="gray35">{_text(facts)}</font>'
    return f'<td port="{anchor}">{_text(port.name)}<br/>{small}</td>'


def _side(letter: str, ports: list[Port]) -> list[str]:
    cells = [_cell(f"{letter}{n}", port) for n, port in enumerate(ports[:MOST_PORTS])]
    if rest := len(ports) - len(cells):
        cells.append(f'<td port="{letter}{MOST_PORTS}">and {rest} more</td>')
    return cells


def _table(stage: Stage) -> str:
    is_onnx = stage.program.backend.model_path
    title = f"<b>{_text(stage.name)}</b> ({'ONNX' if is_onnx else 'kernels'})"
    colour = "lightblue" if is_onnx else "moccasin"
    rows = [f'<td colspan="2" bgcolor="{colour}">{title}</td>']
    sides = _side("i", stage.inputs), _side("o", stage.program.outputs)
    for row in range(max(map(len, sides))):
        rows.append("".join(side[row] if row < len(side) else "<td></td>" for side in sides))
    body = "".join(f"\n    <tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellborder="1" cellspacing="0" cellpadding="4">{body}</table>'


def _lines(name: str, graph: Graph) -> Iterator[str]:
    yield f'graph [label=<{_text(name)}>, labelloc=t, rankdir=LR, fontname="sans-serif"]'
    yield 'node [shape=plain, fontname="sans-serif", fontsize=11]'
    inputs, outputs = {}, {}
    for number, stage in enumerate(graph.stages.values()):
        yield f"s{number} [label=<{_table(stage)}>]"
        for n, port in enumerate(stage.inputs):
            inputs[stage.name, port.name] = f"s{number}:i{min(n, MOST_PORTS)}:w"
        for n, port in enumerate(stage.program.outputs):
            outputs[stage.name, port.name] = f"s{number}:o{min(n, MOST_PORTS)}:e"
    for edge, stage, port in graph.edges():
        style = " [style=dashed, color=firebrick, constraint=false]" if edge.is_feedback else ""
        yield f"{outputs[edge.stage, edge.port]} -> {inputs[stage.name, port.name]}{style}"
    ends = [
        (inputs[x, port], "{0} -> {1}") for x, ports in graph.inputs().items() for port in ports
    ]
    ends += [(outputs[x, p], "{1} -> {0}") for x, ports in graph.outputs().items() for p in ports]
    for number, (anchor, arrow) in enumerate(dict.fromkeys(ends)):
        yield f"e{number} [shape=point, width=0.1]"
        yield arrow.format(f"e{number}", anchor)


def write(name: str, graph: Graph, description: Path, renders: bool) -> None:
    """Writes beside the description. The SVG and the PNG need Graphviz's `dot` on the path."""
    source, *pictures = (description.with_suffix(suffix) for suffix in SUFFIXES)
    body = "".join(f"  {line}\n" for line in dict.fromkeys(_lines(name, graph)))
    source.write_text(f"digraph {{\n{body}}}\n", encoding="utf-8")
    if renders and (dot := shutil.which("dot")):
        options = [word for x in pictures for word in (f"-T{x.suffix[1:]}", f"-o{x}")]
        done = subprocess.run([dot, *options, source], capture_output=True, check=False)
        if done.returncode:
            for picture in pictures:
                picture.unlink(missing_ok=True)
            complaint = done.stderr.decode(errors="replace")
            warnings.warn(f"Graphviz drew no picture: {complaint}", RuntimeWarning, stacklevel=4)
