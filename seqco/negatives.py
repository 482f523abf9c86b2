"""An extension that is not in the paper: a text must be more like its partner than like others.

Nothing in Eq. 14 pushes different meanings apart, so giving all texts the same vectors satisfies
it. That is called collapse. Here 1 - sim becomes InfoNCE (van den Oord et al. 2018), and the
negatives come from the target network, as in MoCo (He et al. 2020).
The end of the file measures collapse.
Shapes: B examples, N negatives, I tokens, D width.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from seqco.contrast import PAIRS, AlignedCosine, SeqCo, View, Views

TEMPERATURE = 0.1


class SeqCoWithNegatives(SeqCo):
    """It takes whatever `SeqCo` takes, and the number of negatives."""

    def __init__(self, *arguments: Any, negatives: int = 7, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.negatives = negatives
        start_aligned(self.similarity)  # gives the attention of Eq. 9 other initial weights

    def pair_loss(self, pair: str, online: Views, target: Views) -> Tensor:
        """(B,), in place of Eq. 14."""
        i, j = PAIRS[pair]
        i_to_j = pick_own(self.similarity, online[i], self.candidates(target, j))
        j_to_i = pick_own(self.similarity, online[j], self.candidates(target, i))
        return i_to_j + j_to_i

    def candidates(self, target: Views, name: str) -> list[View]:
        if isinstance(target, PartOfBatch):  # a micro-batch, explained below
            return candidates_for(target.rows, target.whole[name], self.negatives)
        rows = range(len(target[name].mask))
        return candidates_for(rows, target[name], self.negatives)


def pick_own(similarity: nn.Module, online: View, candidates: Sequence[View]) -> Tensor:
    """(B,): InfoNCE, the cross-entropy of picking the first candidate, which is the right one."""
    each = [similarity(online, candidate) for candidate in candidates]
    scores = torch.stack(each, dim=1)  # (B, 1 + N)
    log_probs = F.log_softmax(scores / TEMPERATURE, dim=1)
    return -log_probs[:, 0]


def candidates_for(rows: Sequence[int], batch: View, negatives: int) -> list[View]:
    """1 + N views: these rows of a batch, and then their neighbours.

    In a batch of 3, the rows [0, 1] give the views of [0, 1], [1, 2] and [2, 0].
    """
    size = len(batch.mask)
    own_rows = torch.tensor(rows, device=batch.mask.device)
    shifts = range(min(1 + negatives, size))
    return [select(batch, (own_rows + shift) % size) for shift in shifts]


def select(view: View, rows: Tensor | list[int]) -> View:
    return View(view.vectors[rows], view.mask[rows])


@torch.no_grad()
def start_aligned(similarity: nn.Module) -> None:
    """Make each token attend to the tokens that are like it, and pass their vectors on unchanged.

    With random weights, our unit vectors give attention scores near 0. Eq. 9 then returns a
    text's mean vector, which is too blurred to tell apart stories that differ in a name.
    """
    if not isinstance(similarity, AlignedCosine):
        return
    align = similarity.align
    width = align.query.in_features
    # We want an attention score of about cosine / TEMPERATURE. A head has only its share of the
    # dimensions, and so of the cosine, and it divides that by √(its width). The gain undoes both.
    head_width = width / align.heads
    total_gain = align.heads * head_width**0.5 / TEMPERATURE
    gain = total_gain**0.5  # for the queries and for the keys, which are multiplied
    set_to_identity(align.query, gain)
    set_to_identity(align.key, gain)
    set_to_identity(align.value, 1)
    set_to_identity(align.output, 1)


def set_to_identity(linear: nn.Linear, gain: float) -> None:
    linear.weight.copy_(gain * torch.eye(linear.in_features))
    linear.bias.zero_()


# At scale, a batch is split into micro-batches and over processes. The negatives should still come
# from all of it. So the trainer runs the target network on every part first, and joins the views.


class PartOfBatch(Views):
    """The target views of some `rows` of a batch, which also keep those of the `whole` batch."""

    def __init__(self, whole: Views, rows: list[int]) -> None:
        super().__init__({name: select(view, rows) for name, view in whole.items()})
        self.whole = whole
        self.rows = rows


def join_views(parts: Sequence[Views], size: int, gather: Callable[[Tensor], Tensor]) -> Views:
    """The views of a whole batch of `size`, from this process's `parts` of it.

    `gather` takes this process's rows, and returns those of all the processes.
    """
    whole = {}
    for name in parts[0]:
        texts: list[Tensor] = []  # each (I, D), with zeros for its padding
        for part in parts:
            vectors, mask = part[name]
            zero_padded = vectors * mask[:, :, None]
            texts += zero_padded.unbind(dim=0)
        mine = pad_sequence(texts, batch_first=True)
        vectors = gather(mine)[:size]  # (size, I, D). An idle process adds a spare row at the end
        whole[name] = View(vectors, mask=vectors.any(dim=-1))  # a real token's vector is never 0
    return whole


# Measuring collapse.


@torch.no_grad()
def collapse_figures(
    seqco: SeqCo, x: Tensor, y: Tensor, gen: Tensor | None = None
) -> dict[str, float]:
    """The `separation` of each pair in use, under names such as "x-y/retrieval"."""
    seqco.eval()
    figures = {}
    for pair in seqco.pairs:
        i, j = PAIRS[pair]
        online, target = seqco.views(x, y, gen, names=(i, j))
        found = separation(seqco.similarity, online[i], online[j], target[i], target[j])
        for name, value in found.items():
            figures[f"{pair}/{name}"] = value
    return figures


@torch.no_grad()
def separation(
    similarity: nn.Module, online_i: View, online_j: View, target_i: View, target_j: View
) -> dict[str, float]:
    """How well the similarity tells a batch's texts apart.

    "matched" is a text's mean similarity to its own partner, and "mismatched" is that to its
    neighbour's partner. After a collapse they are equal. "retrieval" is the share of the texts in
    `online_i` that are nearer to their own partner than to any other.
    """
    matched = similarity(online_i, target_j) + similarity(online_j, target_i)
    neighbour_i = roll(target_i)
    neighbour_j = roll(target_j)
    mismatched = similarity(online_i, neighbour_j) + similarity(online_j, neighbour_i)
    return {
        "matched": matched.mean().item() / 2,
        "mismatched": mismatched.mean().item() / 2,
        "retrieval": retrieval(similarities(similarity, online_i, target_j)),
    }


def roll(view: View) -> View:
    return View(view.vectors.roll(1, dims=0), view.mask.roll(1, dims=0))


@torch.no_grad()
def similarities(similarity: nn.Module, online: View, target: View) -> Tensor:
    """(B, B): row b has the similarity of online text b to each target text."""
    size = len(target.mask)
    rows = []
    for vectors, mask in zip(online.vectors, online.mask):
        text = vectors[mask].expand(size, -1, -1)  # (B, I, D): B times over, with no padding
        all_real = mask.new_ones(text.shape[:2])
        rows.append(similarity(View(text, all_real), target))
    return torch.stack(rows)


def retrieval(matrix: Tensor) -> float:
    """The share of rows whose own entry is the largest. A tie is a miss, as in a total collapse."""
    own = matrix.diag()[:, None]  # (B, 1)
    as_near = (matrix >= own).sum(dim=1)  # (B,), counting the own entry
    return (as_near == 1).float().mean().item()
