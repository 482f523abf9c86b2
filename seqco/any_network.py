"""SeqCo's loss for the hidden states of any network: `seqco.SimilarityLoss` and `check_collapse`.

Both take three pairs, for two texts that should mean the same: their states from the network, their
states from its moving average, and their masks. examples/t5.py uses them.
Shapes: states are (B, tokens, width), and a mask is (B, tokens), true at real tokens.
"""

from collections.abc import Sequence

from torch import Tensor

from seqco import contrast
from seqco.contrast import View, project
from seqco.measurements import separation
from seqco.negatives import candidates_for, contrast_both_ways, start_aligned

Pair = Sequence[Tensor]


class SimilarityLoss(contrast.SimilarityLoss):
    """With no negatives it is the paper's loss. Train its parameters with the network's."""

    def __init__(
        self,
        width: int,
        heads: int,
        similarity: str = "attention",
        momentum: float = 0.99,
        negatives: int = 0,
    ) -> None:
        if negatives < 0:
            raise ValueError(f"negatives must be 0 or more, not {negatives}")
        super().__init__(width, heads, similarity, momentum)
        self.negatives = negatives
        if negatives:
            start_aligned(self.similarity)

    def forward(self, online: Pair, target: Pair, masks: Pair) -> Tensor:  # type: ignore[override]
        """(B,): the loss of each example."""
        online_i, online_j, target_i, target_j = self.views(online, target, masks)
        if not self.negatives:
            return super().forward(online_i, online_j, target_i, target_j)
        rows = range(len(online_i.mask))
        candidates = candidates_for(rows, {"i": target_i, "j": target_j}, self.negatives)
        online_views = {"i": online_i, "j": online_j}
        return contrast_both_ways(self.similarity, online_views, candidates, "i", "j")

    def views(self, online: Pair, target: Pair, masks: Pair) -> list[View]:
        """The two online views, and then the two target views."""
        views = []
        for states, mask in zip(online, masks):
            views.append(project(self.projection, states, mask.bool()))
        for states, mask in zip(target, masks):
            views.append(project(self.target_projection, states.detach(), mask.bool()))
        return views


def check_collapse(
    loss: SimilarityLoss, online: Pair, target: Pair, masks: Pair
) -> dict[str, float]:
    """Whether `loss` tells a batch's texts apart: "matched", "mismatched" and "retrieval"."""
    return separation(loss.similarity, *loss.views(online, target, masks))
