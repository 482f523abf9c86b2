"""An extension that is not in the paper: a text must be more like its own partner than like other examples' partners.

Nothing in Eq. 14 pushes different meanings apart, so giving all texts the same vectors satisfies it. Here 1 - sim
becomes InfoNCE (van den Oord et al. 2018), with negatives from the momentum network as in MoCo (He et al. 2020).
Shapes: B examples, N negatives, I tokens, D width.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, repeat
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from seqco.bart import Attention
from seqco.common.running.processes import World
from seqco.contrast import PAIRS, AlignedCosine, SeqCo, View, Views, represent

TEMPERATURE = 0.1

Vectors = dict[str, Tensor]  # one example's target views, each (I, D), without padding


class SeqCoWithNegatives(SeqCo):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        if isinstance(self.similarity, AlignedCosine):
            start_aligned(self.similarity.align)

    def forward(
        self, x: Tensor, y: Tensor, gen: Tensor | None = None, candidates: Sequence[Views] = ()
    ) -> dict[str, Tensor]:
        """`candidates` are 1 + N batches of target views: the examples' own, and then their negatives."""
        nll, states = self.likelihood(x, y)
        online = represent(self.bart, self.contrast.projection, self.view_names, {"x": x, "y": y, "gen": gen}, states)
        sums = {"nll": nll}
        for pair in self.weights:
            i, j = PAIRS[pair]
            forth = pick_own(self.similarity, online[i], [views[j] for views in candidates])
            back = pick_own(self.similarity, online[j], [views[i] for views in candidates])
            sums[pair] = (forth + back).sum()
        return sums


@torch.no_grad()
def start_aligned(align: Attention) -> None:
    """Make each token attend to those like it. From random weights, vectors of length 1 give scores near 0: Eq. 9
    then returns a text's mean vector, which is too blurred to tell apart stories that differ in a name."""
    width = len(align.query.weight)
    gain = (align.heads * (width / align.heads) ** 0.5 / TEMPERATURE) ** 0.5  # a score is about cos / TEMPERATURE
    for linear, scale in ((align.query, gain), (align.key, gain), (align.value, 1), (align.output, 1)):
        linear.weight.copy_(scale * torch.eye(width))
        linear.bias.zero_()


def pick_own(similarity: nn.Module, online: View, candidates: Sequence[View]) -> Tensor:
    """(B,): the cross-entropy of picking the first candidate, by the paper's own similarity."""
    scores = torch.stack([similarity(online, candidate) for candidate in candidates], dim=1)  # (B, 1 + N)
    return -F.log_softmax(scores / TEMPERATURE, dim=1)[:, 0]


def candidates(
    seqco: SeqCo, passes: Sequence[Sequence[Tensor]], examples: int, negatives: int, world: World
) -> Iterator[dict[str, list[Views]]]:
    """For each of this process's passes, what `forward` needs beside its tokens. The update has so many `examples`."""
    if not negatives:
        yield from repeat({})
    places = world.share(range(examples))
    with world.autocast():
        mine = [vectors for inputs in passes for vectors in target_vectors(seqco, *inputs)]
    update, remaining = world.unshare(mine[: len(places)]), iter(places or [0])  # with no share, it runs example 0
    for x, *_ in passes:
        yield {"candidates": candidates_for(list(islice(remaining, len(x))), update, negatives, world.device)}


@torch.no_grad()
def target_vectors(seqco: SeqCo, x: Tensor, y: Tensor, gen: Tensor | None = None) -> list[Vectors]:
    """They need no gradient, so those of a whole update can be computed first, and shared between processes."""
    tokens = {"x": x, "y": y, "gen": gen}
    views = represent(seqco.target_bart, seqco.contrast.target_projection, seqco.view_names, tokens, {})
    views = {name: View(view.vectors.cpu(), view.mask.cpu()) for name, view in views.items()}
    return [{name: view.vectors[row][view.mask[row]] for name, view in views.items()} for row in range(len(x))]


def candidates_for(
    places: Sequence[int], update: Sequence[Vectors], negatives: int, device: torch.device
) -> list[Views]:
    """An example's negatives are the N that follow it in the update, in a circle, whichever process has them."""

    def batch(rows: list[Tensor]) -> View:
        mask = pad_sequence([torch.ones(len(row), dtype=torch.bool) for row in rows], batch_first=True)
        return View(pad_sequence(rows, batch_first=True).to(device), mask.to(device))

    return [
        {name: batch([update[(place + shift) % len(update)][name] for place in places]) for name in update[0]}
        for shift in range(min(1 + negatives, len(update)))
    ]
