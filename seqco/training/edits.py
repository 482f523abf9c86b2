"""Checks that a reader's edit to the model does all that they think it does."""

import numpy as np
import torch
from torch import Tensor, nn

from seqco.bart import EOS, PAD, Bart
from seqco.common.distributed import unwrapped
from seqco.common.errors import UserError, check
from seqco.speed.fast_cache import FastCache
from seqco.training.tensors import Batcher

ROUNDING = 1e-3  # the most by which logits may differ in fp32, as a share of the largest


def check_terms(model: nn.Module, sums: dict[str, Tensor]) -> None:
    """If you add a term to `SeqCo.forward`, it needs a weight, and a weight needs its term."""
    unmatched = sums.keys() ^ {"nll", *unwrapped(model).weights}
    fix = "each term of SeqCo.forward needs its --contrast NAME=WEIGHT"
    check(not unmatched, f"{', '.join(unmatched)}: {fix}")


def check_cache(model: nn.Module, batcher: Batcher) -> None:
    """Training reads a whole summary at once, and decoding one token at a time. They must agree.

    This runs in fp32 at every --precision, since bf16's rounding could hide an edit or mimic one.
    """
    corpus = batcher.data.train
    example = corpus[int(np.argmax(corpus.target_words))]  # a short one could fit inside a window
    x = batcher.pad([batcher.source(example)])
    y = batcher.pad([batcher.target(example)])
    gap = cache_gap(unwrapped(model).bart.eval(), x, y)
    if gap > ROUNDING:
        cause = f"decoding and training give logits that differ by {gap:.1%} of the largest"
        fix = "if you edited the decoder's mask or positions, make the same edit in seqco/cache.py"
        raise UserError(f"{cause}; {fix}")


@torch.no_grad()
def cache_gap(bart: Bart, x: Tensor, y: Tensor) -> float:
    expected = bart.logits(bart.decode(y, bart.encode(x), x != PAD))[0]  # (T, V)
    # Two hypotheses write the same tokens, since a beam's keys lie otherwise than a sample's.
    cache = FastCache(bart, x, hypotheses=2, steps=y.size(1))
    gaps = []
    for previous, logits in zip([EOS, *y[0].tolist()], expected):
        cached = cache.step(y.new_full((1, 2), previous))  # (1, 2, V)
        gaps.append((cached - logits).abs().max())
    return float(torch.stack(gaps).max() / expected.abs().max())
