"""The figures of docs/performance.md."""

from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "images"
RATE = "million events a second"

plt.switch_backend("svg")
plt.rcParams.update(
    {"svg.fonttype": "none", "svg.hashsalt": "lisep", "axes.spines.top": False, "axes.spines.right": False}
)


def save(figure: Figure, name: str) -> None:
    FOLDER.mkdir(exist_ok=True)
    figure.tight_layout()
    figure.savefig(FOLDER / f"{name}.svg", metadata={"Date": None, "Creator": None})


def lines(axes: Axes, steps: list[int], series: dict[str, list[float]], x_label: str, y_label: str) -> None:
    for name, values in series.items():
        axes.plot(steps, values, marker="o", label=name)
    axes.set(xlabel=x_label, ylabel=y_label, xticks=steps, ylim=(0, None))
    if len(series) > 1:
        axes.legend(frameon=False)


def lisep_paper(batches: list[int], percents: list[int], series: dict[str, tuple[list[float], list[float]]]) -> None:
    figure, (left, right) = plt.subplots(1, 2, figsize=(7, 2.8))
    lines(left, batches, {name: own[0] for name, own in series.items()}, "batch size, with 40% passing", RATE)
    lines(right, percents, {name: own[1] for name, own in series.items()}, "% passing, in batches of 100", RATE)
    save(figure, "lisep-paper")


def rte_cep_paper(sizes: list[int], seconds: list[float], matches: list[int]) -> None:
    figure, (left, right) = plt.subplots(1, 2, figsize=(7, 2.6))
    thousands = [size // 1000 for size in sizes]
    lines(left, thousands, {"time": seconds}, "thousand events", "seconds")
    lines(
        right, thousands, {"matches": [count / 1000 for count in matches]}, "thousand events", "thousand complex events"
    )
    save(figure, "rte-cep-paper")
