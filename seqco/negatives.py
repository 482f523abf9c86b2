"""An extension that is not in the paper: a text must be more like its own partner than like other examples' partners.

Nothing in Eq. 14 pushes different meanings apart, so giving all texts the same vectors satisfies it. Here 1 - sim
becomes InfoNCE (van den Oord et al. 2018), with negatives from the momentum network as in MoCo (He et al. 2020).
Shapes: B examples, N negatives, I tokens, D width.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from seqco.contrast import PAIRS, AlignedCosine, SeqCo, SimilarityLoss, View, Views

TEMPERATURE = 0.1


def info_nce(similarity: nn.Module, negatives: int, online_i: View, online_j: View, *targets: View) -> Tensor:
    """(B,), in place of Eq. 14. The target views of i and j are those of this batch, or `candidates` already."""
    target_i, target_j = (view if view.mask.dim() == 3 else candidates(view, negatives) for view in targets)
    return pick_own(similarity, online_i, target_j) + pick_own(similarity, online_j, target_i)


def pick_own(similarity: nn.Module, online: View, candidates: View) -> Tensor:
    """(B,): the cross-entropy of picking the first candidate, by the paper's own similarity."""
    scores = torch.stack([similarity(online, View(*one)) for one in zip(*candidates)], dim=1)  # (B, 1 + N)
    return -F.log_softmax(scores / TEMPERATURE, dim=1)[:, 0]


def candidates(view: View, negatives: int, rows: Sequence[int] = ()) -> View:
    """(1 + N, rows, I, D): each row's own partner, and then the N that follow it in the batch, in a circle."""
    size = len(view.mask)
    chosen = [[(row + shift) % size for row in rows or range(size)] for shift in range(min(1 + negatives, size))]
    index = torch.tensor(chosen, device=view.mask.device)
    return View(view.vectors[index], view.mask[index])


@torch.no_grad()
def start_aligned(similarity: nn.Module) -> None:
    """Make each token attend to those like it. From random weights, vectors of length 1 give scores near 0: Eq. 9
    then returns a text's mean vector, which is too blurred to tell apart stories that differ in a name."""
    if not isinstance(similarity, AlignedCosine):
        return
    align = similarity.align
    width = len(align.query.weight)
    gain = (align.heads * (width / align.heads) ** 0.5 / TEMPERATURE) ** 0.5  # a score is about cos / TEMPERATURE
    for linear, scale in ((align.query, gain), (align.key, gain), (align.value, 1), (align.output, 1)):
        linear.weight.copy_(scale * torch.eye(width))
        linear.bias.zero_()


class SeqCoWithNegatives(SeqCo):
    def __init__(self, *arguments: Any, negatives: int = 7) -> None:
        super().__init__(*arguments)
        self.negatives = negatives
        start_aligned(self.similarity)

    def pair_loss(self, i: str, j: str, online: Views, target: Views) -> Tensor:
        return info_nce(self.similarity, self.negatives, online[i], online[j], target[i], target[j])

    def candidates_for(
        self, parts: Sequence[Sequence[Tensor]], places: Sequence[int], size: int, gather: Callable[[Tensor], Tensor]
    ) -> Iterator[Views]:
        """For a batch of `size` that is split: the `target` of each micro-batch, as if the batch were whole.

        This process has the `parts`, whose rows stand at `places` in the batch. `gather` adds the others' rows.
        """
        views, whole = [self.target_views(*part) for part in parts], {}
        for name in self.view_names:
            rows = [row for one in views for row in one[name].vectors * one[name].mask[..., None]]
            vectors = gather(pad_sequence(rows, batch_first=True))[:size]
            whole[name] = View(vectors, vectors.any(-1))  # a real token's vector has length 1
        each = torch.tensor(places).split([len(x) for x, *_ in parts])
        return ({name: candidates(whole[name], self.negatives, rows.tolist()) for name in whole} for rows in each)


class SimilarityLossWithNegatives(SimilarityLoss):
    """What `seqco.SimilarityLoss` is. With no negatives it is the paper's loss."""

    def __init__(
        self, width: int, heads: int, similarity: str = "attention", momentum: float = 0.99, negatives: int = 0
    ) -> None:
        if negatives < 0:
            raise ValueError(f"negatives must be 0 or more, not {negatives}")
        super().__init__(width, heads, similarity, momentum)
        self.negatives = negatives
        if negatives:
            start_aligned(self.similarity)

    def between(self, *views: View) -> Tensor:
        return info_nce(self.similarity, self.negatives, *views) if self.negatives else super().between(*views)


def check_collapse(loss: SimilarityLoss, *online_target_masks: Sequence[Tensor]) -> dict[str, float]:
    """Whether `loss` tells a batch's texts apart. It takes what the loss takes, and gives what `separation` does."""
    return separation(loss.similarity, *loss.views(*online_target_masks))


@torch.no_grad()
def collapse_figures(seqco: SeqCo, x: Tensor, y: Tensor, gen: Tensor | None = None) -> dict[str, float]:
    """The `separation` of each pair in use, under names such as "x-y/retrieval"."""
    (online, target), figures = seqco.eval().views(x, y, gen, {}), {}
    for pair in seqco.pairs:
        i, j = PAIRS[pair]
        for name, value in separation(seqco.similarity, online[i], online[j], target[i], target[j]).items():
            figures[f"{pair}/{name}"] = value
    return figures


@torch.no_grad()
def separation(
    similarity: nn.Module, online_i: View, online_j: View, target_i: View, target_j: View
) -> dict[str, float]:
    """After a collapse, a text is as similar to a neighbour's partner (mismatched) as to its own (matched).

    Retrieval is the share of the first texts that are nearer to their own partner than to any other.
    """

    def mean(shift: int) -> float:
        other_i, other_j = (View(*(part.roll(shift, 0) for part in view)) for view in (target_i, target_j))
        return (similarity(online_i, other_j) + similarity(online_j, other_i)).mean().item() / 2

    return dict(matched=mean(0), mismatched=mean(1), retrieval=retrieval(similarities(similarity, online_i, target_j)))


@torch.no_grad()
def similarities(similarity: nn.Module, online: View, target: View) -> Tensor:
    """(B, B): of each online text, in the rows, to each target text."""
    rows = ((vectors[mask], mask[mask]) for vectors, mask in zip(*online))
    repeated = (View(*(part.expand(len(target.mask), *part.shape) for part in row)) for row in rows)
    return torch.stack([similarity(view, target) for view in repeated])


def retrieval(matrix: Tensor) -> float:
    """A tie is a miss, or a total collapse would score 100%."""
    return ((matrix >= matrix.diag()[:, None]).sum(1) == 1).float().mean().item()
