"""A picture of how one output came about: the gate, both pointers, and the paths that write it.

Shapes: S source words, T output words with the end symbol, L words in the longest span.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from copynet.copying import Actions
from copynet.inference.generator import Generator
from copynet.marginal import marginal_loss
from copynet.spans import Target, build_target
from copynet.text.sources import checked
from seqco.common.errors import notice, one_line, optional
from seqco.common.files import replacing
from seqco.common.inference.models import Row
from seqco.common.reading.examples import Example

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure

PATHS_HEIGHT = 3  # inches
CAPTION = (
    "Each row is multiplied by its gate, so it is blank where the model would generate.\n"
    "No decision is taken inside a span: a copy uses only the row of its first word."
)


@torch.no_grad()
def explain(generator: Generator, example: Example) -> "Figure":
    """A matplotlib figure, for an example that has been `checked`."""
    figures = optional("matplotlib.figure", "--plot")
    model = generator.model
    vocabulary = generator.vocabulary
    source = generator.source_of(example)
    [output] = generator.outputs([source], batch_size=1)
    tokens = [word.token for piece in output.pieces for word in piece.words]

    device = model.embedding.weight.device
    target = build_target([source.tokens], [tokens], vocabulary, model.config.longest_copy)
    actions = model(*vocabulary.tensors([source], device), target.previous.to(device))
    actions = actions._replace(generate=actions.generate.cpu(), copy=actions.copy.cpu())

    source_labels = labels_of(source.tokens)
    output_labels = labels_of([*tokens, "(end)"])
    width = max(10, 3 + 0.4 * len(source_labels), 0.8 * len(output_labels))
    pointers_height = 2.2 + 0.25 * len(output_labels)
    figure = figures.Figure(figsize=(width, pointers_height + PATHS_HEIGHT), layout="constrained")
    upper, lower = figure.subfigures(2, 1, height_ratios=[pointers_height, PATHS_HEIGHT])
    draw_pointers(upper, source_labels, output_labels, actions.copy[0].exp())
    draw_paths(lower.subplots(), output_labels, path_shares(actions, target))
    return figure


def labels_of(words: Sequence[str]) -> list[str]:
    """matplotlib would set whatever stands between dollar signs as mathematics."""
    return [one_line(word).replace("$", r"\$") for word in words]


def draw_pointers(
    figure: "SubFigure", source: Sequence[str], words: Sequence[str], spans: Tensor
) -> None:
    """`spans` are the (T, S, L) probabilities of the copies."""
    gate = spans.sum(dim=(1, 2))  # (T,)
    starts = spans.sum(dim=2)  # (T, S)
    ends = torch.zeros_like(starts)
    for extra_words in range(min(spans.size(2), len(source))):
        ends[:, extra_words:] += spans[:, : len(source) - extra_words, extra_words]

    bars, *maps = figure.subplots(1, 3, sharey=True, width_ratios=[1, 3, 3])
    bars.barh(range(len(words)), gate)
    bars.set(title="gate: copy?", xlim=(0, 1), ylabel="next word of the output")
    bars.set_yticks(range(len(words)), words)
    titles = ("gate × where a copy would start", "gate × where it would end")
    for axes, title, values in zip(maps, titles, (starts, ends)):
        image = axes.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_title(title)
        axes.set_xticks(
            range(len(source)), source, rotation=50, ha="right", rotation_mode="anchor", fontsize=9
        )
    figure.colorbar(image, ax=maps, label="probability")
    figure.supxlabel(CAPTION, fontsize=10)


def path_shares(actions: Actions, target: Target) -> Tensor:
    """(T, 1 + L): the share of the paths that generate at each step, or copy 1, ..., L words.

    The gradient of the marginal log-probability for an action is the share that takes it.
    """
    with torch.enable_grad():
        inputs = [actions.generate.requires_grad_(), actions.copy.requires_grad_()]
        log_prob = -marginal_loss(actions, target).sum()
        generate, copy = torch.autograd.grad(log_prob, inputs)
    of_any_word = generate[0].sum(dim=1, keepdim=True)  # (T, 1)
    from_any_start = copy[0].sum(dim=1)  # (T, L)
    return torch.cat([of_any_word, from_any_start], dim=1)


def draw_paths(axes: "Axes", words: Sequence[str], shares: Tensor) -> None:
    for step, size in (shares > 0).nonzero().tolist():
        draw_action(axes, step, size, share=min(1, shares[step, size].item()))
    for step, word in enumerate(words):
        axes.text(step + 0.5, 0, word, ha="center", va="center")
    widest = max(2, min(len(words), shares.size(1) - 1))
    axes.set(xlim=(-0.1, len(words) + 0.1), ylim=(-1.1, 0.6 + arc_height(widest)))
    axes.set_title(
        "every way to write the output, and its share: copies above, generated words below"
    )
    axes.axis("off")


def draw_action(axes: "Axes", step: int, size: int, share: float) -> None:
    """An arc over the words of a copy, or under a generated word, whose `size` is 0."""
    from matplotlib.patches import Arc

    colour = "C0" if size else "C1"
    upward = 1 if size else -1
    width = max(size, 1)
    middle = step + width / 2
    base = 0.2 * upward
    arc = Arc((middle, base), width, 2 * arc_height(width), angle=0 if size else 180, theta2=180)
    arc.set(color=colour, linewidth=0.5 + 4 * share, alpha=0.25 + 0.75 * share**0.5)
    axes.add_patch(arc)
    if share >= 0.05:
        height = base + upward * (arc_height(width) + 0.16)
        axes.text(middle, height, f"{share:.0%}", ha="center", va="center", color=colour)


def arc_height(width: int) -> float:
    return 0.45 * width**0.8


def save_picture(path: Path, generator: Generator, example: Example, row: Row) -> None:
    """For `--plot`: the picture of a quiz's question, or else of an example's first part."""
    if "sentence" in row:
        asked = checked(Example(row["sentence"], answer=row["answer"]), needs_answer=True)
    else:
        asked = generator.checked(example)
    figure = explain(generator, generator.parts_of(asked)[0])
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=100)
    notice(f"drew {example.place} in {path}")
