"""Does the similarity tell texts apart? Giving every text the same vectors also lowers Eq. 14."""

import torch
from torch import Tensor

from seqco.contrast import PAIRS, SeqCo, View


@torch.no_grad()
def collapse_check(seqco: SeqCo, x: Tensor, y: Tensor, gen: Tensor | None = None) -> dict[str, float]:
    """After a collapse, a text is as similar to the next example's partner (mismatched) as to its own (matched)."""
    online, target = seqco.eval().views(x, y, gen, {})
    shifted = {name: View(view.vectors.roll(1, 0), view.mask.roll(1, 0)) for name, view in target.items()}
    found = {}
    for pair in seqco.weights:
        i, j = PAIRS[pair]
        for kind, partners in (("matched", target), ("mismatched", shifted)):
            both = seqco.similarity(online[i], partners[j]) + seqco.similarity(online[j], partners[i])
            found[f"{pair}/{kind}"] = both.mean().item() / 2
    return found
