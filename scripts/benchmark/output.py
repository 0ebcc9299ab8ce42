"""The Markdown table, and the plots of the sweeps."""

import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path

from figures import Figure, size_name

COLOURS = ("#c2410c", "#1d4ed8", "#4b5563")  # Dapple's, then those of its rivals


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def row(figure: Figure, label: str, verdict: str) -> str:
    others = "; ".join(
        f"{name}: {number(v)}" for name, v in (figure.rivals | figure.context).items()
    )
    percentiles = ", ".join(f"{name} {number(v)}" for name, v in figure.percentiles.items())
    target = ""
    if figure.target is not None:
        sign = "≥" if figure.higher_is_better else "≤"
        target = f"{sign} {figure.target:g} {'×' if figure.rivals else figure.unit}"
    spread = ""
    if len(figure.ratios) > 1:
        spread = f": {number(min(figure.ratios))} to {number(max(figure.ratios))}"
    cells = [
        label,
        f"{number(figure.ours)} {figure.unit}" + (f" ({percentiles})" if percentiles else ""),
        others,
        f"{figure.ratio:.2f}" if figure.rivals else "",
        target,
        verdict if target else "",
        f"{len(figure.ratios)}{spread}",
        number(figure.line),
    ]
    return "| " + " | ".join(cells) + " |"


def by_label(figures: list[Figure]) -> Iterator[list[Figure]]:
    return (list(group) for _, group in itertools.groupby(figures, lambda figure: figure.label))


def table(figures: list[Figure], failures: dict[str, str], each_size: bool) -> str:
    """A sweep has a row for each size, or else one row for its worst."""
    lines = [
        "| Case | Dapple | Peers and limits | Ratio | Target | Met | Rounds | Cache line, µs |"
    ]
    lines.append("|---" * 8 + "|")
    for points in by_label(figures):
        if each_size or not points[0].size:
            for point in points:
                label = f"{point.label}, {size_name(point.size)}" if point.size else point.label
                lines.append(row(point, label, "yes" if point.met else "**no**"))
            continue
        worst = (min if points[0].higher_is_better else max)(points, key=lambda p: p.ratio)
        misses = ", ".join(size_name(point.size) for point in points if not point.met)
        label = f"{worst.label}, worst of {len(points)} sizes: {size_name(worst.size)}"
        lines.append(row(worst, label, f"**no**: {misses}" if misses else "yes"))
    for name, reason in failures.items():
        text = " ".join(reason.replace("|", "/").split())
        lines.append(f"| {name} | | {text} | | | **not measured** | | |")
    return "\n".join(lines) + "\n"


def plot(points: list[Figure], path: Path) -> None:
    series = {"Dapple": [point.ours for point in points]}
    for point in points:
        for build, value in point.rivals.items():
            # A library's curve joins the points of whichever build was better.
            series.setdefault(build.split()[0], []).append(value)
    marks = points[:: len(points) // 8 + 1]
    tics = ", ".join(f"'{size_name(point.size)}' {point.size}" for point in marks)
    curves = ", ".join(
        f"'-' title '{name}' with linespoints lw 2 pt 7 ps 0.5 lc rgb '{colour}'"
        for name, colour in zip(series, COLOURS)
    )
    script = [
        "set terminal svg size 640,380 font 'sans-serif,13' background 'white'",
        "set encoding utf8",
        f"set title '{points[0].label}'",
        f"set ylabel '{points[0].unit}'",
        "set logscale x 2" if points[0].higher_is_better else "set logscale xy",
        f"set xtics ({tics})",
        "set grid lc rgb '#d1d5db'",
        "set key top left",
        f"plot {curves}",
    ]
    for values in series.values():
        script += [f"{point.size} {value}" for point, value in zip(points, values)] + ["e"]
    with path.open("wb") as svg:
        subprocess.run(["gnuplot"], input="\n".join(script).encode(), stdout=svg, check=True)


def draw_sweeps(figures: list[Figure], directory: Path) -> None:
    for points in by_label(figures):
        if len(points) > 1:
            plot(points, directory / f"{points[0].label.replace(' ', '-')}.svg")
