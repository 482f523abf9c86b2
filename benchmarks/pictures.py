"""Draw the walk-throughs' pictures from real runs, into docs/pictures.

python benchmarks/pictures.py similarity NAME=RUN...      SeqCo runs with a similarity term
python benchmarks/pictures.py copying RUN                 a SeqCopyNet that asks questions
"""

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

sys.path.insert(0, str(Path(__file__).parent.parent))

import copynet
from copynet.inference.explain import explain
from seqco.common.reading.examples import Example

PICTURES = Path(__file__).parent.parent / "docs/pictures"
EXAMPLE = Example("Ada Lovelace described the Analytical Engine in 1843.", answer="1843")


def similarity(*named_runs: str) -> None:
    panels = []
    for name, _, run in (named.rpartition("=") for named in named_runs):
        log = [json.loads(line) for line in Path(run, "log.jsonl").read_text().splitlines()]
        panels.append((name, next(key.partition("/")[0] for key in log[0] if key.endswith("/matched")), log))
    draw_similarities(panels, "similarity.png")


def draw_similarities(panels: Sequence[tuple[str, str, list[dict[str, Any]]]], file: str) -> None:
    """A panel is a title, a pair and a run's log."""
    rows, columns = math.ceil(len(panels) / 4), min(len(panels), 4)
    figure = Figure(figsize=(max(10, 3 * columns), 2.8 * rows), layout="constrained")
    for number, (title, pair, log) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, number + 1)
        for kind, label, style in (("matched", "to its own partner", "-"), ("mismatched", "to another's", "--")):
            axes.plot([line["step"] for line in log], [line[f"{pair}/{kind}"] for line in log], style, label=label)
        axes.set(
            title=title, xlabel="update", ylabel="" if number % columns else "a text's similarity", ylim=(-0.5, 1.05)
        )
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(PICTURES / file, dpi=100)


def copying(run: str) -> None:
    generator = copynet.load(run, device="cpu")
    explain(generator, generator.checked(EXAMPLE)).savefig(PICTURES / "copying.png", dpi=100)


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    if sys.argv[1] == "similarity":
        similarity(*sys.argv[2:])
    else:
        copying(sys.argv[2])
