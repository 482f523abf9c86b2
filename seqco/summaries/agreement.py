"""Training reads a whole summary at once, and decoding one token at a time. They must agree."""

import math

import torch
from torch import Tensor

from seqco.bart import EOS, PAD, Bart
from seqco.cache import Cache
from seqco.common.errors import check
from seqco.common.stored.probes import in_fp32
from seqco.speed.fast_cache import FastCache
from seqco.speed.graph_cache import GraphCache, cache_for
from seqco.weights.probe import TARGET_TOKENS, fixed_text

ROUNDING = 1e-3  # the most by which logits may differ in fp32, as a share of the largest
FIXES = {
    FastCache: "if you edited `Bart.decode`, or the decoder's mask or positions, "
    "make the same edit in seqco/cache.py",
    GraphCache: "a replayed step has fixed shapes and runs no Python, so drop --compile, "
    "or make your edit in seqco/speed/graph_cache.py too",
}


def check_replay(bart: Bart) -> None:
    """For a model that is only loaded, which has had no dry run under this code."""
    if cache_for(bart, compile=True) is GraphCache:
        text = fixed_text(bart, TARGET_TOKENS)
        check_decoding(bart, text, text[text != PAD][None], GraphCache)


def check_decoding(bart: Bart, x: Tensor, y: Tensor, cache_type: type[Cache]) -> None:
    """This runs in fp32 at every --precision, since bf16's rounding could hide or mimic an edit."""
    with in_fp32(x.device):
        gap = cache_gap(bart.eval(), x, y, cache_type)
    cause = f"decoding and training give logits that differ by {gap:.1%} of the largest"
    if not math.isfinite(gap):
        cause = "decoding and training give logits that are not all finite"
    check(gap <= ROUNDING, f"{cause}; {FIXES[cache_type]}")


@torch.no_grad()
def cache_gap(bart: Bart, x: Tensor, y: Tensor, cache_type: type[Cache] = FastCache) -> float:
    expected = bart.logits(bart.decode(y, bart.encode(x), x != PAD))[0]  # (T, V)
    # Two hypotheses write the same tokens, since a beam's keys lie otherwise than a sample's.
    cache = cache_type(bart, x, hypotheses=2, steps=y.size(1))
    gaps = []
    for previous, logits in zip([EOS, *y[0].tolist()], expected):
        cached = cache.step(y.new_full((1, 2), previous))  # (1, 2, V)
        gaps.append((cached - logits).abs().max())
    return float(torch.stack(gaps).max() / expected.abs().max())
