"""Draw the docs' pictures, into docs/pictures.

python -m benchmarks.pictures curve            from benchmarks/results
python -m benchmarks.pictures vectors          likewise
python -m benchmarks.pictures copying          from the example in unrolled.py
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from benchmarks import unrolled
from benchmarks.launch import ROOT
from benchmarks.tables import CURVE, MEASUREMENTS, curve_cells, measured

SHOWN = {
    "y–ŷ": ("the paper's loss", "y-gen"),
    "x–y": ("the paper's loss", "x-y"),
    "x–y, frozen target": ("frozen target", "x-y"),
    "x–y, negatives": ("negatives", "x-y"),
}


def curve() -> Figure:
    cells = {pairs: runs for (task, pairs), runs in curve_cells().items() if task == "toy"}
    axes = (figure := Figure(figsize=(7, 3.2), layout="constrained")).subplots()
    for system, colour in zip(CURVE, ("0.6", "k", "C1", "C0")):
        seeds = {
            pairs: np.mean(runs[system], axis=1) for pairs, runs in cells.items() if system in runs
        }
        low, mean, high = (
            [pick(scores) for scores in seeds.values()] for pick in (np.min, np.mean, np.max)
        )
        axes.plot(list(seeds), mean, "o-", color=colour, label=system)
        axes.fill_between(list(seeds), low, high, color=colour, alpha=0.15, linewidth=0)
    axes.set(
        xscale="log", xlabel="training pairs (generated)", ylabel="test ROUGE-2 (range of seeds)"
    )
    axes.set_xticks(list(cells), list(map(str, cells)))
    axes.minorticks_off()
    axes.legend()
    return figure


def vectors() -> Figure:
    figure = Figure(figsize=(13, 5), layout="constrained")
    grid = figure.subplots(2, len(MEASUREMENTS), sharey="col")
    for row, (task, title) in zip(grid, {"toy": "the toy", "scitldr": "bart-base"}.items()):
        row[0].set_ylabel(title)
        for axes, name in zip(row, MEASUREMENTS):
            axes.set(title=name, xlabel="step", yscale="log" if name == "size" else "linear")
            for number, (label, (control, pair)) in enumerate(SHOWN.items()):
                runs = measured(task).get(control, {}).get(pair)
                if runs:
                    seeds = np.array([run[name] for run in runs])
                    steps = runs[0]["steps"]
                    style = {"color": f"C{number}"}
                    axes.plot(steps, seeds.mean(axis=0), label=label, **style)
                    axes.fill_between(
                        steps, seeds.min(axis=0), seeds.max(axis=0), alpha=0.15, **style
                    )
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def copying() -> Figure:
    return unrolled.draw()


if __name__ == "__main__":
    figure = globals()[sys.argv[1]]()
    figure.savefig(ROOT / f"docs/pictures/{sys.argv[1]}.png", dpi=100)
