"""Decoding: sampling, for SeqCo's ŷ, and a beam search whose output equals that of transformers.

Shapes: B documents still decoding, K hypotheses for each, L tokens so far (the start token counts), V vocabulary.
Each step is a few tensor operations for the whole batch.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from seqco.bart import BOS, EOS, PAD, Bart
from seqco.decoding import Decoding


@torch.no_grad()
def sample(bart: Bart, source: Tensor, noise: Tensor) -> list[list[int]]:
    """One summary for each document, `<s> ... </s>`, drawn at temperature 1.

    `noise` is (B, most tokens between <s> and </s>), uniform in [0, 1). All the chance is in it, so that
    a document's sample does not depend on which others share its batch.
    """
    cache = bart.start(encode(bart, source), source != PAD, 1, noise.size(1) + 1)
    documents = torch.arange(len(source), device=source.device)
    samples = torch.full((len(source), noise.size(1) + 1), EOS, device=source.device)
    bart.step(torch.full_like(documents, EOS)[:, None], cache)
    tokens = torch.full_like(documents, BOS)[:, None]  # (B, 1)
    going = torch.ones_like(documents, dtype=torch.bool)
    for position in range(noise.size(1)):
        logits = bart.step(tokens, cache)[:, 0].float()
        logits[:, :EOS].fill_(-math.inf)  # never <s> or <pad>
        cumulative = logits.softmax(-1).cumsum(-1)  # the token is where this first passes the noise
        drawn = torch.searchsorted(cumulative, noise[:, position, None] * cumulative[:, -1:], right=True)
        drawn = drawn.clamp(EOS, logits.size(1) - 1)  # in range even if the model has diverged to NaN
        tokens = drawn.where(going[:, None], tokens)  # what has ended stays ended
        samples[documents, position] = tokens[:, 0]
        if cache.can_shrink(going := tokens[:, 0] != EOS):
            kept = cache.keep(going)  # finished documents leave the batch
            documents, tokens, noise, going = documents[kept], tokens[kept], noise[kept], going[kept]
        if len(documents) == 0:
            break
    return [[BOS, *until_end(row)] for row in samples.tolist()]


def beam_search(bart: Bart, source: Tensor, decoding: Decoding) -> list[list[int]]:
    """The best summary of each document, without the start token. With a beam of 1 this is greedy decoding."""
    min_lengths = torch.full_like(source[:, 0], decoding.min_length)
    return [ranked[0][1] for ranked in ranked_hypotheses(bart, source, decoding, min_lengths)]


@torch.no_grad()
def ranked_hypotheses(
    bart: Bart, source: Tensor, decoding: Decoding, min_lengths: Tensor
) -> list[list[tuple[float, list[int]]]]:
    """Each document's K (score, tokens), best first. A score of -inf marks a place that no hypothesis filled.

    `min_lengths` is (B,), so that a short document can have a lower minimum than `decoding` gives.
    """
    beam, device = decoding.beam, source.device
    cache = bart.start(encode(bart, source), source != PAD, beam, decoding.max_length - 1)
    documents = torch.arange(len(source), device=device)
    tokens = torch.full((len(source), beam, 1), EOS, device=device)  # (B, K, L)
    sums = torch.full((len(source), beam), -math.inf, device=device)  # log-probabilities of the live hypotheses
    scores = sums.clone()  # of each document's K best finished hypotheses
    finished = torch.full((len(source), beam, decoding.max_length), EOS, device=device)  # and their tokens
    sums[:, 0].fill_(0)  # the K hypotheses start out the same, so only one of them counts
    for length in range(1, decoding.max_length):
        log_probs = bart.step(tokens[:, :, -1], cache).float().log_softmax(-1)
        log_probs = constrain(log_probs, tokens, decoding, min_lengths[documents])
        # At most K candidates end, one from each hypothesis, so among 2K there are K that can go on.
        sums, choices = (sums[:, :, None] + log_probs).flatten(1).topk(2 * beam)  # (B, 2K)
        parents, last = choices // log_probs.size(2), choices % log_probs.size(2)
        tokens = torch.cat([pick(tokens, parents), last[:, :, None]], dim=2)
        ends = (last == EOS) | (length + 1 == decoding.max_length)

        # An ending counts only if it is among the K best candidates.
        ended = (sums / length**decoding.length_penalty).masked_fill(~ends, -math.inf)[:, :beam]
        best, order = torch.cat([scores[documents], ended], dim=1).sort(descending=True, stable=True)
        candidates = torch.cat([finished[documents, :, : length + 1], tokens[:, :beam]], dim=1)
        scores[documents], finished[documents, :, : length + 1] = best[:, :beam], pick(candidates, order[:, :beam])

        sums, live = sums.masked_fill(ends, -math.inf).topk(beam)  # (B, K)
        tokens = pick(tokens, live)
        cache.follow(parents.gather(1, live))

        going = is_going(sums[:, 0] / length**decoding.length_penalty, best[:, beam - 1], decoding)
        sums = sums.masked_fill(~going[:, None], -math.inf)  # a finished document can find nothing more
        if cache.can_shrink(going):
            kept = cache.keep(going)
            documents, tokens, sums = documents[kept], tokens[kept], sums[kept]
        if len(documents) == 0:
            break
    return [list(zip(row, map(until_end, rows))) for row, rows in zip(scores.tolist(), finished[..., 1:].tolist())]


def encode(bart: Bart, source: Tensor) -> Tensor:
    """`bart.encode`. A CPU is faster with some 4 MB of states at a time, each cut to its own longest document."""
    if not source.is_cpu:
        return bart.encode(source)
    parts = source.split(max(1, 2**20 // (source.size(1) * bart.config.width)))
    states = (bart.encode(part[:, : (part != PAD).sum(1).max()]) for part in parts)
    return torch.cat([F.pad(part, (0, 0, 0, source.size(1) - part.size(1))) for part in states])


def pick(tokens: Tensor, hypotheses: Tensor) -> Tensor:
    return tokens.take_along_dim(hypotheses[:, :, None], dim=1)


def until_end(tokens: list[int]) -> list[int]:
    return tokens[: tokens.index(EOS) + 1] if EOS in tokens else tokens


def is_going(best_live: Tensor, worst_finished: Tensor, decoding: Decoding) -> Tensor:
    """(B,). `worst_finished` is -inf until K hypotheses have ended."""
    going = best_live > worst_finished
    return going & worst_finished.isneginf() if decoding.early_stopping or decoding.beam == 1 else going


def constrain(log_probs: Tensor, tokens: Tensor, decoding: Decoding, min_lengths: Tensor) -> Tensor:
    """Ban and force tokens in (B, K, V). What is left is not renormalised, as in transformers."""
    length, n = tokens.size(2), decoding.no_repeat_ngram
    if decoding.force_eos and length + 1 == decoding.max_length:
        return only(EOS, log_probs)
    if decoding.force_bos and length == 1:
        return only(BOS, log_probs)
    if 0 < n <= length:
        ngrams = tokens.unfold(2, n, 1)  # (B, K, L - n + 1, n)
        repeats = (ngrams[..., :-1] == tokens[:, :, None, length - n + 1 :]).all(-1)  # it starts as the text now ends
        log_probs.scatter_add_(2, ngrams[..., -1], torch.where(repeats, -math.inf, 0.0))
    log_probs[:, :, EOS].masked_fill_(length < min_lengths[:, None], -math.inf)
    for token in decoding.banned:
        log_probs[:, :, token].fill_(-math.inf)
    return log_probs


def only(token: int, log_probs: Tensor) -> Tensor:
    forced = torch.full_like(log_probs, -math.inf)
    forced[:, :, token].fill_(0)
    return forced
