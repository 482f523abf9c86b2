"""How a BART begins a summary. Most write <s> first, and some, such as bart-large-xsum, never do.

A model is trained in its own layout, or it would have to learn again what it knows.
"""

import copy
import dataclasses
import math

import torch

from seqco.bart import BOS, EOS, PAD
from seqco.common.batching import pad
from seqco.common.training.corpus import Corpus
from seqco.summaries.summarizer import Summarizer

SOURCES = 4  # that the model is asked about
SOURCE_TOKENS = 64
AVOIDED = 100  # another token is so many times likelier. A model with random weights avoids none


@torch.no_grad()
def writes_bos(start: Summarizer, corpus: Corpus) -> bool:
    """By the model's decoding settings or, if those leave it open, by whether it avoids <s>."""
    if start.decoding.force_bos or BOS in start.decoding.banned:
        return start.decoding.force_bos
    limit = min(SOURCE_TOKENS, start.bart.config.positions)
    examples = [corpus[row] for row in range(min(SOURCES, len(corpus)))]
    x = pad([start.tokenizer.encode(example.source, limit) for example in examples], PAD)
    bart = start.bart.eval()
    anything = x.new_full((len(x), 1), EOS)  # a state does not depend on the token that it predicts
    logits = bart.logits(bart.decode(anything, bart.encode(x), x != PAD))[:, 0]  # (B, V)
    behind_the_best = logits.amax(dim=-1) - logits[:, BOS]
    return bool(behind_the_best.mean() < math.log(AVOIDED))


def trainable(start: Summarizer, with_bos: bool) -> Summarizer:
    """A copy with weights of its own, as loading only maps their file.

    From here on `force_bos` says what the layout is, to training and decoding alike. Any other <s>
    is banned, as a fine-tuned BART can repeat it for ever.
    """
    banned = tuple(sorted({BOS, *start.decoding.banned}))
    decoding = dataclasses.replace(
        start.decoding, force_bos=with_bos, force_eos=True, banned=banned
    )
    return Summarizer(copy.deepcopy(start.bart), start.tokenizer, decoding)
