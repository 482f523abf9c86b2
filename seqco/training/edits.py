"""Checks that a reader's edit to the model does all that they think it does."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from seqco.bart import Bart
from seqco.common.distributed import unwrapped
from seqco.common.errors import check
from seqco.speed.fast_cache import FastCache
from seqco.speed.graph_cache import GraphCache, cache_for
from seqco.summaries.agreement import check_decoding
from seqco.training.tensors import Batcher
from seqco.weights.names import is_barts_own


def check_terms(model: nn.Module, sums: dict[str, Tensor]) -> None:
    """If you add a term to `SeqCo.forward`, it needs a weight, and a weight needs its term."""
    unmatched = sums.keys() ^ {"nll", *unwrapped(model).weights}
    fix = "each term of SeqCo.forward needs its --contrast NAME=WEIGHT"
    check(not unmatched, f"{', '.join(unmatched)}: {fix}")


def check_cache(model: nn.Module, batcher: Batcher) -> None:
    """With --compile on a GPU, this checks the replayed step too."""
    corpus = batcher.data.train
    example = corpus[int(np.argmax(corpus.target_words))]  # a short one could fit inside a window
    x = batcher.pad([batcher.source(example)])
    y = batcher.pad([batcher.target(example)])
    bart = unwrapped(model).bart
    with as_if_trained(bart):
        check_decoding(bart, x, y, FastCache)
        if cache_for(bart, batcher.settings.compile) is GraphCache:
            check_decoding(bart, x, y, GraphCache)


@contextmanager
def as_if_trained(bart: Bart) -> Iterator[None]:
    """For a while, move the weights that often start at 0 or 1, where an edit would not yet show.

    Those are the biases and the gains, and all that a reader has added.
    """
    random = torch.Generator().manual_seed(0)
    before = {}
    with torch.no_grad():
        for name, weight in bart.named_parameters():
            if weight.dim() < 2 or not is_barts_own(name):
                before[weight] = weight.clone()
                inputs = weight.size(-1) if weight.dim() > 1 else 1
                noise = torch.randn(weight.shape, generator=random) * 0.1 * inputs**-0.5
                weight.add_(noise.to(weight.device))
        yield
        for weight, value in before.items():
            weight.copy_(value)
