"""Draw the README's pictures, into docs/pictures.

python -m benchmarks.pictures curve            from benchmarks/results
python -m benchmarks.pictures copying RUN      from a SeqCopyNet that asks questions
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import copynet
from benchmarks.launch import ROOT
from benchmarks.tables import CURVE, curve_cells
from copynet.inference.explain import explain
from seqco.common.reading.examples import Example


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


def copying(run: str) -> Figure:
    generator = copynet.load(run, device="cpu")
    example = Example("Ada Lovelace described the Analytical Engine in 1843.", answer="1843")
    return explain(generator, generator.checked(example))


if __name__ == "__main__":
    figure = curve() if sys.argv[1] == "curve" else copying(sys.argv[2])
    figure.savefig(ROOT / f"docs/pictures/{sys.argv[1]}.png", dpi=100)
