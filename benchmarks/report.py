"""Formats the times as a table."""

from benchmarks.rows import Row, Times
from benchmarks.systems import LANGUAGES, OURS


def duration(seconds: float) -> str:
    for unit, scale in ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def cell(system: str, times: Times) -> str:
    if system not in times:
        return "-"
    if system == OURS:
        return duration(times[system])
    ratio = times[system] / times[OURS]
    return f"{duration(times[system])} ({ratio:.{2 if ratio < 10 else 0}f}x)"


def verdict(row: Row, times: Times, cpu_target: str) -> str:
    target = row.target.get(cpu_target) if isinstance(row.target, dict) else row.target
    if target is None:
        return "none"
    rival = min(row.rivals, key=times.__getitem__)
    met = times[rival] >= target * times[OURS]
    return f"{target:g}x {rival}: {'met' if met else 'MISSED'}"


def table(results: list[tuple[Row, dict[str, Times]]], cpu_target: str) -> str:
    def line(title: str, times: Times, target: str) -> list[str]:
        return [title, *(cell(system, times) for system in LANGUAGES), target]

    lines = [["Time (and its ratio to emberjit's)", *LANGUAGES, "target"]]
    for row, figures in results:
        times = figures["seconds"]
        lines.append(line(row.title, times, verdict(row, times, cpu_target)))
    compiles = [
        line(row.title, figures["compile_seconds"], "")
        for row, figures in results
        if "compile_seconds" in figures
    ]
    if compiles:
        lines += [[""], ["First compile in a process"], *compiles]

    widths = [max(len(cells[i]) for cells in lines if i < len(cells)) for i in range(len(lines[0]))]
    return "\n".join("   ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines)
