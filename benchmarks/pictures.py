"""Draw the walk-throughs' pictures from real runs, into docs/pictures.

python benchmarks/pictures.py similarity NAME=RUN...      SeqCo runs with a y-gen term
python benchmarks/pictures.py copying RUN                 a SeqCopyNet that asks questions
"""

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Arc

sys.path.insert(0, str(Path(__file__).parent.parent))

import copynet
from copynet.copying import Actions, SpanCopier
from copynet.marginal import marginal_loss
from copynet.options import Options
from copynet.sources import checked, encode_source
from copynet.spans import Target, build_target
from seqco.common.examples import Example

PICTURES = Path(__file__).parent.parent / "docs/pictures"
EXAMPLE = Example("Ada Lovelace published her notes on the Analytical Engine in 1843.", answer="1843")


def similarity(*named_runs: str) -> None:
    panels = []
    for name, _, run in (named.rpartition("=") for named in named_runs):
        panels.append((name, "y-gen", [json.loads(line) for line in Path(run, "log.jsonl").read_text().splitlines()]))
    draw_similarities(panels, "similarity.png")


def draw_similarities(panels: Sequence[tuple[str, str, list[dict[str, Any]]]], file: str) -> None:
    """A panel is a title, a pair and a run's log."""
    rows, columns = math.ceil(len(panels) / 4), min(len(panels), 4)
    figure = Figure(figsize=(3 * columns, 2.8 * rows), layout="constrained")
    for number, (title, pair, log) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, number + 1)
        for kind, style in (("matched", "-"), ("mismatched", "--")):
            axes.plot([line["step"] for line in log], [line[f"{pair}/{kind}"] for line in log], style, label=kind)
        axes.set(title=title, xlabel="update", ylabel="" if number % columns else "similarity", ylim=(-0.2, 1.05))
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(PICTURES / file, dpi=100)


@torch.no_grad()
def copying(run: str) -> None:
    generator, example = copynet.load(run, device="cpu"), checked(EXAMPLE, needs_answer=True)
    model, source = generator.model, encode_source(example, limit=100, tokenized=False)
    [result] = generator.using(Options(), show_spans=True).results([example], 1)
    print(result.text)
    words = result.scored.split()
    target = build_target([source.tokens], [words], generator.vocabulary, model.config.longest_copy)
    encoded, memory = model.encode(*generator.vocabulary.tensors([source], torch.device("cpu")))
    memory, attention = model.read(target.previous, memory, encoded)
    actions = model.actions(memory, attention, encoded)
    assert isinstance(model.copier, SpanCopier)
    draw_pointers(source.tokens, [*words, "(end)"], actions, model.copier.point(memory, encoded)[0][0].exp())
    draw_paths([*words, "(end)"], actions, target)


def draw_pointers(source: list[str], words: list[str], actions: Actions, starts: torch.Tensor) -> None:
    spans = actions.copy[0].exp()  # (T, S, L)
    gate, ends = spans.sum((1, 2)), torch.zeros_like(starts)
    for extra in range(spans.size(2)):
        ends[:, extra:] += spans[:, : len(source) - extra, extra] / gate[:, None]
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    bars, *maps = figure.subplots(1, 3, sharey=True, width_ratios=[1, 3, 3])
    bars.barh(range(len(words)), gate)
    bars.set(title="gate, p_c", xlim=(0, 1), yticks=range(len(words)), yticklabels=words, ylabel="next word")
    for axes, title, values in zip(maps, ("start of the span", "end of the span"), (starts, ends)):
        image = axes.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_title(title)
        axes.set_xticks(range(len(source)), source, rotation=50, ha="right", rotation_mode="anchor")
    figure.colorbar(image, label="probability, given a copy")
    figure.savefig(PICTURES / "pointers.png", dpi=100)


def draw_paths(words: list[str], actions: Actions, target: Target) -> None:
    # The marginal's gradient for an action is the share of the probability on the paths that take it.
    with torch.enable_grad():
        actions = Actions(*(part.requires_grad_() for part in actions))
        generate, copy = torch.autograd.grad(-marginal_loss(actions, target).sum(), actions)
    shares = torch.cat([generate[0].sum(1, keepdim=True), copy[0].sum(1)], dim=1)  # (T, 1 + L)
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    axes = figure.subplots()
    for step, size in (shares > 0).nonzero().tolist():
        share, width = shares[step, size].item(), max(size, 1)
        colour, side = ("C0", 1) if size else ("C1", -1)
        middle, base = step + width / 2, 0.2 * side
        line = {"color": colour, "linewidth": 0.5 + 4 * share, "alpha": 0.3 + 0.7 * share**0.5}
        axes.add_patch(Arc((middle, base), width, 0.9 * width, angle=90 - 90 * side, theta2=180, **line))
        if share >= 0.05:
            axes.text(middle, base + side * (0.45 * width + 0.14), f"{share:.0%}", ha="center", va="center", c=colour)
    for step, word in enumerate(words):
        axes.text(step + 0.5, 0, word, ha="center", va="center")
    axes.text(0, 2.3, "copied", color="C0", fontsize=12)
    axes.text(0, -1.2, "generated", color="C1", fontsize=12)
    axes.set(xlim=(-0.1, len(words) + 0.1), ylim=(-1.3, 2.7))
    axes.axis("off")
    figure.savefig(PICTURES / "paths.png", dpi=100)


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    if sys.argv[1] == "similarity":
        similarity(*sys.argv[2:])
    else:
        copying(sys.argv[2])
