"""Logs as pictures: a run's curves.png, and `compare --plot`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqco.common.errors import check, one_line, optional
from seqco.common.files import replacing

NOT_LOSSES = ("step", "grad_norm", "learning_rate", "examples_per_second")
Log = Sequence[dict[str, Any]]
Curve = tuple[str | None, Log, str, dict[str, Any]]  # its panel, a log, a name in that, and how it is drawn


def check_new_picture(path: Path) -> None:
    check(path.suffix.lower() == ".png" and not path.exists(), f"--plot {path} must be a new .png file")
    optional("matplotlib", "--plot")


def panel_of(name: str) -> str | None:
    if name.startswith("valid/"):
        return "validation scores"
    if name.endswith(("matched", "/retrieval")):
        return "similarity: matched should stay above mismatched"
    return None if name in NOT_LOSSES or name.startswith("start/") else "losses"


def draw_curves(log: Log, file: Path) -> None:
    def style(name: str) -> dict[str, Any]:
        return {"label": name.removeprefix("valid/"), "linestyle": "--" if name.endswith("mismatched") else "-"}

    names = dict.fromkeys(name for line in log for name in line)
    draw([(panel_of(name), log, name, style(name)) for name in names], file)


def draw_sides(sides: Sequence[Sequence[str]], file: Path) -> None:
    curves: list[Curve] = []
    for colour, run in ((f"C{n}", run) for n, side in enumerate(sides) for run in side):
        log = [json.loads(line) for line in Path(run, "log.jsonl").read_text().splitlines()]
        style = {"color": colour, "label": " " + one_line(run).replace("$", r"\$")}  # neither hidden nor mathematics
        names = "nll" if "nll" in log[0] else "loss", "valid/rouge2", "valid/bleu"
        curves += [(name, log, name, style) for name in names]
    draw(curves, file)


def draw(curves: Sequence[Curve], file: Path) -> None:
    from matplotlib.figure import Figure  # not pyplot, which would look for a screen

    titles = list(dict.fromkeys(title for title, *_ in curves if title))
    figure = Figure(figsize=(4.6 * len(titles), 3.6))
    figure.subplots_adjust(0.12 / len(titles), 0.13, 0.99, 0.92, wspace=0.15)  # a computed layout draws it all twice
    for title, axes in zip(titles, figure.subplots(1, len(titles), squeeze=False)[0]):
        for _, log, name, style in (curve for curve in curves if curve[0] == title):
            points = [(line["step"], line[name]) for line in log if line.get(name) is not None]
            axes.plot(*zip(*points), marker="o" if len(points) < 20 else "", markersize=3, **style)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("step")
        axes.grid(alpha=0.3)
        axes.locator_params(nbins=5)
        axes.legend(fontsize=8)
    with replacing(file) as partial:
        figure.savefig(partial, format="png", dpi=110)
