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
from seqco.contrast import AlignedCosine, SeqCo, SimilarityLoss, View, Views, represent

TEMPERATURE = 0.1


class InfoNce:
    """In place of Eq. 14. An example's negatives are the N that follow it in the batch, in a circle."""

    def __init__(self, similarity: nn.Module, negatives: int) -> None:
        if negatives < 1:
            raise ValueError(f"negatives must be 1 or more, not {negatives}")
        self.similarity, self.negatives = similarity, negatives
        if isinstance(similarity, AlignedCosine):
            start_aligned(similarity.align)

    def __call__(self, online_i: View, online_j: View, target_i: View, target_j: View) -> Tensor:
        shifts = range(min(1 + self.negatives, len(online_i.mask)))
        return self.among(online_i, online_j, *([shifted(view, n) for n in shifts] for view in (target_i, target_j)))

    def among(self, online_i: View, online_j: View, targets_i: Sequence[View], targets_j: Sequence[View]) -> Tensor:
        return pick_own(self.similarity, online_i, targets_j) + pick_own(self.similarity, online_j, targets_i)


def pick_own(similarity: nn.Module, online: View, candidates: Sequence[View]) -> Tensor:
    """(B,): the cross-entropy of picking the first candidate, by the paper's own similarity."""
    scores = torch.stack([similarity(online, candidate) for candidate in candidates], dim=1)  # (B, 1 + N)
    return -F.log_softmax(scores / TEMPERATURE, dim=1)[:, 0]


def shifted(view: View, by: int) -> View:
    """Row b is row b + `by`."""
    return View(*(part.roll(-by, 0) for part in view))


@torch.no_grad()
def start_aligned(align: Attention) -> None:
    """Make each token attend to those like it. From random weights, vectors of length 1 give scores near 0: Eq. 9
    then returns a text's mean vector, which is too blurred to tell apart stories that differ in a name."""
    width = len(align.query.weight)
    gain = (align.heads * (width / align.heads) ** 0.5 / TEMPERATURE) ** 0.5  # a score is about cos / TEMPERATURE
    for linear, scale in ((align.query, gain), (align.key, gain), (align.value, 1), (align.output, 1)):
        linear.weight.copy_(scale * torch.eye(width))
        linear.bias.zero_()


def check_collapse(loss: SimilarityLoss, *online_target_masks: Sequence[Tensor]) -> dict[str, float]:
    """Whether `loss` tells a batch's texts apart. It takes what the loss takes, and gives what `separation` does."""
    return separation(loss.similarity, *loss.views(*online_target_masks))


@torch.no_grad()
def separation(
    similarity: nn.Module, online_i: View, online_j: View, target_i: View, target_j: View
) -> dict[str, float]:
    """After a collapse, a text is as similar to a neighbour's partner (mismatched) as to its own (matched).

    Retrieval is the share of the first texts that are nearer to their own partner than to any other.
    """

    def mean(shift: int) -> float:
        both = similarity(online_i, shifted(target_j, shift)) + similarity(online_j, shifted(target_i, shift))
        return both.mean().item() / 2

    return dict(matched=mean(0), mismatched=mean(-1), retrieval=retrieval(similarities(similarity, online_i, target_j)))


@torch.no_grad()
def similarities(similarity: nn.Module, online: View, target: View) -> Tensor:
    """(B, B): of each online text, in the rows, to each target text."""
    rows = ((vectors[mask], mask[mask]) for vectors, mask in zip(*online))
    repeated = (View(*(part.expand(len(target.mask), *part.shape) for part in row)) for row in rows)
    return torch.stack([similarity(view, target) for view in repeated])


def retrieval(matrix: Tensor) -> float:
    """A tie is a miss, or a total collapse would score 100%."""
    return ((matrix >= matrix.diag()[:, None]).sum(1) == 1).float().mean().item()


class SeqCoWithNegatives(SeqCo):
    def __init__(self, *arguments: Any, negatives: int = 7) -> None:
        super().__init__(*arguments)
        self.info_nce = InfoNce(self.similarity, negatives)
        self.candidates: Sequence[Views] = ()

    def forward(
        self, x: Tensor, y: Tensor, gen: Tensor | None = None, candidates: Sequence[Views] = ()
    ) -> dict[str, Tensor]:
        """For a batch that is only part of an update, `candidates` are its own target views and then its negatives'."""
        self.candidates = candidates
        sums = super().forward(x, y, gen)
        self.candidates = ()
        return sums

    def views(self, x: Tensor, y: Tensor, gen: Tensor | None, states: Any) -> tuple[Views, Views]:
        if not self.candidates:
            return super().views(x, y, gen, states)
        tokens = {"x": x, "y": y, "gen": gen}
        return represent(self.bart, self.contrast.projection, self.view_names, tokens, states), self.candidates[0]

    def pair_loss(self, i: str, j: str, online: Views, target: Views) -> Tensor:
        if not self.candidates:
            return self.info_nce(online[i], online[j], target[i], target[j])
        return self.info_nce.among(online[i], online[j], *([one[name] for one in self.candidates] for name in (i, j)))


def candidates(
    seqco: SeqCo, passes: Sequence[Sequence[Tensor]], examples: int, negatives: int, world: Any
) -> Iterator[dict[str, list[Views]]]:
    """For each of this process's passes, the target views that it would meet if the update's `examples` were one batch.

    They need no gradient, so all can be computed first. The trainer's `world` fetches those of other processes.
    """
    if not negatives:
        yield from repeat({})
    places, shifts = world.share(range(examples)) or [0], range(min(1 + negatives, examples))
    with world.autocast():
        views = [target_views(seqco, *inputs) for inputs in passes]
    wanted = sorted({(place + shift) % examples for place in places for shift in shifts})
    mine = {name: [row for one in views for row in rows(one[name])] for name in seqco.view_names}
    known = {name: world.fetch(mine[name], examples, wanted) for name in mine}
    remaining = iter(places)
    for here in (list(islice(remaining, len(x))) for x, *_ in passes):
        wanted_here = ([(place + shift) % examples for place in here] for shift in shifts)
        yield {"candidates": [{name: batch([known[name][n] for n in some]) for name in known} for some in wanted_here]}


@torch.no_grad()
def target_views(seqco: SeqCo, x: Tensor, y: Tensor, gen: Tensor | None = None) -> Views:
    tokens = {"x": x, "y": y, "gen": gen}
    return represent(seqco.target_bart, seqco.contrast.target_projection, seqco.view_names, tokens, {})


def rows(view: View) -> list[Tensor]:
    """Each (I, D), without padding."""
    return [vectors[:length] for vectors, length in zip(view.vectors, view.mask.sum(1).tolist())]


def batch(rows: list[Tensor]) -> View:
    mask = pad_sequence([row.new_ones(len(row), dtype=torch.bool) for row in rows], batch_first=True)
    return View(pad_sequence(rows, batch_first=True), mask)
