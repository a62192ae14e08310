"""Draws saved results: `python -m benchmarks.peers.plot PICTURE RESULTS...`, in a venv with matplotlib."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.peers.report import number
from benchmarks.peers.results import (
    DATABASE,
    DELAY,
    HISTORY,
    LABELS,
    MEMORY,
    RATE,
    TURN,
    TURN_RATE,
    Result,
    load,
)

OURS, FLOOR, PEER = "#2563eb", "#c3c8d0", "#7b8494"


def bars(axes: Axes, result: Result, *, figures: list[str], label: str, scale: float = 1) -> None:
    """The median of the figures' sum, with a line from the least to the greatest."""
    for name in result.systems:
        values = [
            scale * sum(parts) for parts in zip(*(result.values(name, f) for f in figures), strict=True)
        ]
        middle, low, high = (pick(values or [0]) for pick in (median, min, max))
        colour = (
            FLOOR
            if name in ("bare", "idle")
            else OURS
            if name.startswith(("perdure", "recent", "old"))
            else PEER
        )
        row = LABELS[name].replace(", ", ",\n")
        axes.barh(row, middle, 0.65, xerr=[[middle - low], [high - middle]], color=colour, error_kw={"lw": 1})
        text = number(middle) if values else "failed"
        axes.annotate(text, (high, row), (4, 0), textcoords="offset points", va="center")
    axes.set_ylim(max(len(result.systems), 4) - 0.4, -0.6)
    axes.margins(x=0.18)
    axes.tick_params(left=False)
    axes.set_xlabel(label)


def course(axes: Axes, result: Result) -> None:
    runs = [sample.series for sample in result.samples if sample.series]
    for figure, colour in ((TURN, OURS), (MEMORY, PEER)) if runs else ():
        medians = [median(block) for block in zip(*(run[figure] for run in runs), strict=True)]
        axes.plot(runs[0]["turn"], medians, color=colour, marker=".", label=figure)
    axes.set(xlabel="turn", ylim=(0, axes.get_ylim()[1] * 1.3))
    axes.legend(frameon=False, ncols=2, loc="upper left")


PANELS: list[tuple[str, Callable[[Axes, Result], None]]] = [
    ("turns", partial(bars, figures=[TURN], label="ms a turn (less is better)")),
    ("turns", partial(bars, figures=[HISTORY, DATABASE], label="MB in history and database", scale=0.001)),
    ("crowd", partial(bars, figures=[RATE], label="runs a second (more is better)")),
    ("streams", partial(bars, figures=[TURN_RATE], label="turns a second (more is better)")),
    ("long", course),
    ("waiting", partial(bars, figures=[DELAY], label="ms from a reply to the next step")),
]


def draw(picture: Path, saved: list[Path]) -> None:
    results = load(saved)
    panels = [(results[measure], panel) for measure, panel in PANELS if measure in results]
    if not panels:
        sys.exit("None of these measures has a plot.")
    rows, columns = (len(panels) + 2) // 3, min(len(panels), 3)
    figure = Figure(figsize=(4.4 * columns, 3.7 * rows), layout="constrained")
    for place, (result, panel) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(result.title, loc="left", fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
        panel(axes, result)
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=120)


if __name__ == "__main__":
    draw(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
