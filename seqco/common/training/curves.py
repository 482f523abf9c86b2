"""Logs as pictures: a run's curves.png, and `compare --plot`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from seqco.common.errors import check, one_line, optional
from seqco.common.files import replacing
from seqco.common.stored.progress import Line, read_log

NOT_LOSSES = ("step", "grad_norm", "learning_rate", "examples_per_second")


class Curve(NamedTuple):
    panel: str  # its title
    log: Sequence[Line]
    name: str  # of the value in the log
    label: str
    colour: str | None = None


def last_retrievals(runs: Sequence[str]) -> dict[str, Line]:
    """For each run that logged any, the last `retrieval` of each of its pairs."""
    found: dict[str, Line] = {}
    for run in runs:
        for line in read_log(run):
            for name in line:
                if name.endswith("/retrieval"):
                    found.setdefault(run, {})[name] = line[name]
    return found


def listing(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in values.items())


def check_new_picture(path: Path) -> None:
    is_new_png = path.suffix.lower() == ".png" and not path.exists()
    check(is_new_png, f"--plot {path} must be a new .png file")
    optional("matplotlib", "--plot")


def panel_of(name: str) -> str | None:
    if name.startswith("valid/") and name != "valid/nll":  # which belongs beside the training loss
        return "validation scores"
    if name.endswith(("matched", "/retrieval")):
        return "similarity: matched should stay above mismatched"
    if name in NOT_LOSSES or name.startswith("start/"):
        return None
    return "losses"


def draw_curves(log: Sequence[Line], file: Path) -> None:
    names: Line = {}
    for line in log:
        names.update(line)
    curves = []
    for name in names:
        panel = panel_of(name)
        if panel:
            label = name if panel == "losses" else name.removeprefix("valid/")
            curves.append(Curve(panel, log, name, label))
    draw(curves, file)


def draw_sides(sides: Sequence[Sequence[str]], file: Path) -> None:
    """The runs of each side, in that side's colour."""
    curves = []
    for number, side in enumerate(sides):
        for run in side:
            log = read_log(run)
            # matplotlib hides a label that starts with "_", and sets "$...$" as mathematics.
            label = " " + one_line(run).replace("$", r"\$")
            loss = "nll" if "nll" in log[0] else "loss"
            curves.append(Curve(loss, log, "valid/nll", f"{label}, validation", f"C{number}"))
            for name in (loss, "valid/rouge2", "valid/bleu"):
                curves.append(Curve(name, log, name, label, colour=f"C{number}"))
    draw(curves, file)


def draw(curves: Sequence[Curve], file: Path) -> None:
    from matplotlib.figure import Figure  # not pyplot, which would look for a screen

    titles = list(dict.fromkeys(curve.panel for curve in curves))
    figure = Figure(figsize=(4.6 * len(titles), 3.6))
    # The margins are fixed, as a computed layout would draw everything twice.
    figure.subplots_adjust(left=0.12 / len(titles), bottom=0.13, right=0.99, top=0.92, wspace=0.15)
    panels = dict(zip(titles, figure.subplots(1, len(titles), squeeze=False)[0]))
    for curve in curves:
        lines = [line for line in curve.log if line.get(curve.name) is not None]
        panels[curve.panel].plot(
            [line["step"] for line in lines],
            [line[curve.name] for line in lines],
            label=curve.label,
            color=curve.colour,
            linestyle="--" if curve.name.endswith(("mismatched", "valid/nll")) else "-",
            marker="o" if len(lines) < 20 else "",
            markersize=3,
        )
    for title, axes in panels.items():
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("step")
        axes.grid(alpha=0.3)
        axes.locator_params(nbins=5)
        axes.legend(fontsize=8)
    with replacing(file) as partial:
        figure.savefig(partial, format="png", dpi=110)
