"""Pictures of how one output came about: the gate and both pointers, and the paths that spell it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from copynet.copying import Actions
from copynet.inference.generator import Generator
from copynet.marginal import marginal_loss
from copynet.spans import Target, build_target
from copynet.text.sources import checked
from seqco.common.errors import notice, one_line, optional
from seqco.common.files import replacing
from seqco.common.reading.examples import Example


@torch.no_grad()
def explain(generator: Generator, example: Example) -> Any:
    """A matplotlib figure, for a `checked` example."""
    figures = optional("matplotlib.figure", "--plot")
    model, source, vocabulary = generator.model, generator.source_of(example), generator.vocabulary
    [result] = generator.outputs([example], 1)
    words, device = result.scored.split(" "), model.embedding.weight.device
    target = build_target([source.tokens], [words], vocabulary, model.config.longest_copy)
    actions = model(*vocabulary.tensors([source], device), target.previous.to(device))
    actions = actions._replace(generate=actions.generate.cpu(), copy=actions.copy.cpu())
    # matplotlib would set whatever stands between dollar signs as mathematics.
    tokens, words = (
        [one_line(word).replace("$", r"\$") for word in text] for text in (source.tokens, [*words, "(end)"])
    )
    height = 1.8 + 0.25 * len(words)
    figure = figures.Figure(
        figsize=(max(10, 3 + 0.4 * len(tokens), 0.8 * len(words)), height + 3), layout="constrained"
    )
    upper, lower = figure.subfigures(2, 1, height_ratios=[height, 3])
    draw_pointers(upper, tokens, words, actions)
    draw_paths(lower.subplots(), words, actions, target)
    return figure


def draw_pointers(figure: Any, source: Sequence[str], words: Sequence[str], actions: Actions) -> None:
    spans = actions.copy[0].exp()  # (T, S, L)
    gate, starts, ends = spans.sum((1, 2)), spans.sum(2), spans.new_zeros(spans.shape[:2])
    for extra in range(min(spans.size(2), len(source))):
        ends[:, extra:] += spans[:, : len(source) - extra, extra]
    bars, *maps = figure.subplots(1, 3, sharey=True, width_ratios=[1, 3, 3])
    bars.barh(range(len(words)), gate)
    bars.set(
        title="gate: copy?", xlim=(0, 1), yticks=range(len(words)), yticklabels=words, ylabel="next word of the output"
    )
    for axes, title, values in zip(maps, ("where a copy would start", "where it would end"), (starts, ends)):
        image = axes.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_title(title)
        axes.set_xticks(range(len(source)), source, rotation=50, ha="right", rotation_mode="anchor", fontsize=9)
    figure.colorbar(image, ax=maps, label="probability")


def draw_paths(axes: Any, words: Sequence[str], actions: Actions, target: Target) -> None:
    from matplotlib.patches import Arc

    # The marginal's gradient for an action is the share of the probability on the paths that take it.
    with torch.enable_grad():
        parts = actions.generate.requires_grad_(), actions.copy.requires_grad_()
        generate, copy = torch.autograd.grad(-marginal_loss(actions, target).sum(), parts)
    shares = torch.cat([generate[0].sum(1, keepdim=True), copy[0].sum(1)], dim=1)  # (T, 1 + L)
    for step, size in (shares > 0).nonzero().tolist():
        share, width = min(1, shares[step, size].item()), max(size, 1)
        colour, side = ("C0", 1) if size else ("C1", -1)
        middle, base, rise = step + width / 2, 0.2 * side, 0.45 * width**0.8
        line = {"color": colour, "linewidth": 0.5 + 4 * share, "alpha": 0.25 + 0.75 * share**0.5}
        axes.add_patch(Arc((middle, base), width, 2 * rise, angle=90 - 90 * side, theta2=180, **line))
        if share >= 0.05:
            axes.text(middle, base + side * (rise + 0.16), f"{share:.0%}", ha="center", va="center", c=colour)
    for step, word in enumerate(words):
        axes.text(step + 0.5, 0, word, ha="center", va="center")
    axes.set(xlim=(-0.1, len(words) + 0.1), ylim=(-1.1, 0.6 + 0.45 * max(2, min(len(words), copy.size(3))) ** 0.8))
    axes.set_title("every way to write the output, and its share: copies above, generated words below")
    axes.axis("off")


def save_picture(path: Path, generator: Generator, example: Example, row: Mapping[str, Any]) -> None:
    """For `--plot`: of a quiz's question, or else of an example's first part."""
    asked = generator.checked(example)
    if "sentence" in row:
        asked = checked(Example(row["sentence"], answer=row["answer"]), needs_answer=True)
    figure = explain(generator, generator.parts_of(asked)[0])
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=100)
    notice(f"drew {example.place} in {path}")
