"""Figures, as a table and as a plot."""

import os
import platform
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, quantiles

from matplotlib.figure import Figure as Canvas

from quotatree.sandbox.binaries import KUBERNETES

_RESAMPLES = 2000


@dataclass(frozen=True)
class Figure:
    measure: str
    samples: Sequence[float]
    unit: str = ""  # Empty for a ratio or a count.
    detail: str = ""
    to_floor: Sequence[float] = ()  # Each round's ratio of our side to the webhook that allows.
    floors: tuple[float, ...] = ()  # The same ratio with no quota, and with a webhook that allows.
    series: Sequence[tuple[float, float]] = field(default_factory=list)


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 10 or value == int(value) else f"{value:.2f}"


def interval(samples: Sequence[float]) -> tuple[float, float]:
    """Return the bootstrap's 90% interval of the median. The same samples give the same one."""
    dice, ordered = random.Random(1), sorted(samples)
    medians = [median(dice.choices(ordered, k=len(ordered))) for _ in range(_RESAMPLES)]
    twentieths = quantiles(medians, n=20)
    return twentieths[0], twentieths[-1]


def _middle(samples: Sequence[float], unit: str = "") -> str:
    """Write the median, and its interval if there are several samples."""
    if not samples:
        return ""
    said = f"{_number(median(samples))} {unit}".rstrip()
    if len(samples) == 1:
        return said
    low, high = interval(samples)
    return f"{said} ({_number(low)} to {_number(high)})"


def table(figures: Sequence[Figure]) -> str:
    rows = ["| Measure | Median (90% interval) | Against the floor | Detail |", "|---|---|---|---|"]
    for figure in figures:
        middle, to_floor = _middle(figure.samples, figure.unit), _middle(figure.to_floor)
        rows.append(f"| {figure.measure} | {middle} | {to_floor} | {figure.detail} |")
    return "\n".join(rows) + "\n"


def hardware() -> str:
    model = (
        Path("/proc/cpuinfo")
        .read_text()
        .partition("model name")[2]
        .partition("\n")[0]
        .strip("\t: ")
    )
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{os.cpu_count()} cores ({model or platform.machine()}), {memory:.0f} GiB, "
        f"Python {platform.python_version()}, Kubernetes {KUBERNETES}."
    )


def plot(figures: Sequence[Figure], path: Path) -> None:
    canvas = Canvas(figsize=(12, 5), layout="constrained")
    series = [figure.series for figure in figures if figure.series]
    ratios, *heaps = canvas.subplots(1, 1 + len(series), squeeze=False)[0]
    for figure in reversed([figure for figure in figures if figure.floors]):
        label = figure.measure.replace("`", "")
        color = "#9c9" if label.startswith("Throughput") else "#8bc"
        ratios.barh(label, median(figure.samples), color=color)
        ratios.plot(figure.samples, [label] * len(figure.samples), ".", color="#333")
        ratios.plot(figure.floors, [label] * len(figure.floors), "|", color="#c80", markersize=12)
    ratios.axvline(1, color="#c33")
    ratios.set(
        title="Against a native quota (bar: median; dots: rounds; ticks: no quota, and the floor)",
        xlabel="ratio: higher is better for throughput, and lower for the rest",
    )
    for heap, points in zip(heaps, series, strict=True):
        heap.plot(*zip(*points, strict=True))
        heap.set(title="Heap under pod churn", xlabel="minutes", ylabel="MiB")
        heap.set_ylim(0, heap.get_ylim()[1] * 1.5)
    canvas.savefig(path, dpi=110)
