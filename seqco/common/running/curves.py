"""curves.png: a run's log as a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

NOT_LOSSES = ("step", "grad_norm", "learning_rate", "examples_per_second")


def panel_of(name: str) -> str | None:
    if name.startswith("valid/"):
        return "validation scores"
    if name.endswith(("matched", "/retrieval")):
        return "similarity: matched should stay above mismatched"
    return None if name in NOT_LOSSES or name.startswith("start/") else "losses"


def draw_curves(log: Sequence[dict[str, Any]], file: Path) -> None:
    from matplotlib.figure import Figure  # not pyplot, which would look for a screen

    names = list(dict.fromkeys(name for line in log for name in line))
    titles = list(dict.fromkeys(filter(None, map(panel_of, names))))
    figure = Figure(figsize=(4.6 * len(titles), 3.6))
    figure.subplots_adjust(0.12 / len(titles), 0.13, 0.99, 0.92, wspace=0.15)  # a computed layout draws it all twice
    for title, axes in zip(titles, figure.subplots(1, len(titles), squeeze=False)[0]):
        for name in (name for name in names if panel_of(name) == title):
            points = [(line["step"], line[name]) for line in log if line.get(name) is not None]
            style = ("--" if name.endswith("mismatched") else "-") + ("o" if len(points) < 20 else "")
            axes.plot(*zip(*points), style, markersize=3, label=name.removeprefix("valid/"))
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("update")
        axes.grid(alpha=0.3)
        axes.locator_params(nbins=5)
        axes.legend(fontsize=8)
    figure.savefig(file, format="png", dpi=110)
