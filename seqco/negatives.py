"""An extension that is not in the paper: a text must be more like its partner than like others.

Nothing in Eq. 14 pushes different meanings apart. Here 1 - sim becomes InfoNCE (van den Oord et al.
2018), and the negatives come from the target network, as in MoCo (He et al. 2020).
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

    def forward(  # type: ignore[override]
        self,
        x: Tensor,
        y: Tensor,
        gen: Tensor | None = None,
        whole: Views | None = None,  # for a micro-batch: the target views of its whole batch,
        rows: Sequence[int] | Tensor = (),  # and where in that batch its examples stand
    ) -> dict[str, Tensor]:
        if whole is None:
            whole = self.target_views(x, y, gen)
            rows = range(len(x))
        target, *negatives = candidates_for(rows, whole, self.negatives)
        return super().forward(x, y, gen, target, negatives)

    def pair_loss(
        self, pair: str, online: Views, target: Views, negatives: Sequence[Views]
    ) -> Tensor:
        """(B,), in place of Eq. 14."""
        i, j = PAIRS[pair]
        return contrast_both_ways(self.similarity, online, [target, *negatives], i, j)


def contrast_both_ways(
    similarity: nn.Module, online: Views, candidates: Sequence[Views], i: str, j: str
) -> Tensor:
    i_to_j = pick_own(similarity, online[i], [views[j] for views in candidates])
    j_to_i = pick_own(similarity, online[j], [views[i] for views in candidates])
    return i_to_j + j_to_i


def pick_own(similarity: nn.Module, online: View, candidates: Sequence[View]) -> Tensor:
    """(B,): InfoNCE, the cross-entropy of picking the first candidate, which is the right one."""
    each = [similarity(online, candidate) for candidate in candidates]
    scores = torch.stack(each, dim=1)  # (B, 1 + N)
    log_probs = F.log_softmax(scores / TEMPERATURE, dim=1)
    return -log_probs[:, 0]


def candidates_for(rows: Sequence[int] | Tensor, batch: Views, negatives: int) -> list[Views]:
    """1 + N sets of views: these rows of a batch, and then their neighbours.

    In a batch of 3, the rows [0, 1] give the views of [0, 1], [1, 2] and [2, 0].
    """
    _, mask = next(iter(batch.values()))
    size = len(mask)
    own_rows = torch.as_tensor(rows, device=mask.device)
    shifts = range(min(1 + negatives, size))
    return [select(batch, (own_rows + shift) % size) for shift in shifts]


def select(views: Views, rows: Tensor) -> Views:
    return {name: View(vectors[rows], mask[rows]) for name, (vectors, mask) in views.items()}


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


def join_views(
    parts: Sequence[Views], size: int, gather: Callable[[Tensor], Tensor] = lambda rows: rows
) -> Views:
    """The views of a whole batch of `size`, from those of this process's micro-batches.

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
