"""Decoding: sampling, for SeqCo's ŷ, and a beam search whose output equals that of transformers.

Shapes: B documents still decoding, K hypotheses for each, L tokens so far (the start token counts), V vocabulary.
Each step is a few tensor operations for the whole batch, and waits for the device only to ask who has finished.
"""

import math

import torch
from torch import Tensor

from seqco.bart import BOS, EOS, PAD, Bart
from seqco.decoding import Decoding


@torch.no_grad()
def sample(bart: Bart, source: Tensor, noise: Tensor) -> list[list[int]]:
    """One summary for each document, `<s> ... </s>`, drawn at temperature 1.

    `noise` is (B, most tokens between <s> and </s>), uniform in [0, 1). All the chance is in it, so that
    a document's sample does not depend on which others share its batch.
    """
    cache = bart.start(source, 1, noise.size(1) + 1)
    documents = torch.arange(len(source), device=source.device)
    samples = torch.full((len(source), noise.size(1) + 1), EOS, device=source.device)
    bart.step(torch.full_like(documents, EOS)[:, None], cache)
    tokens = torch.full_like(documents, BOS)[:, None]  # (B, 1)
    for position in range(noise.size(1)):
        logits = bart.step(tokens, cache)[:, 0].float()
        logits[:, BOS] = logits[:, PAD] = -math.inf
        cumulative = logits.softmax(-1).cumsum(-1)  # the token is where this first passes the noise
        tokens = (cumulative <= noise[documents, position, None] * cumulative[:, -1:]).sum(-1, keepdim=True)
        tokens = tokens.clamp(EOS, logits.size(1) - 1)  # in range even if the model has diverged to NaN
        samples[documents, position] = tokens[:, 0]
        if not (going := tokens[:, 0] != EOS).all():  # finished documents leave the batch
            kept = cache.keep(going)
            documents, tokens = documents[kept], tokens[kept]
        if len(documents) == 0:
            break
    return [[BOS, *row[: row.index(EOS) + 1]] for row in samples.tolist()]


@torch.no_grad()
def beam_search(bart: Bart, source: Tensor, decoding: Decoding) -> list[list[int]]:
    """The best summary of each document, without the start token. With a beam of 1 this is greedy decoding."""
    beam, device = decoding.beam, source.device
    cache = bart.start(source, beam, decoding.max_length - 1)
    documents = torch.arange(len(source), device=device)
    tokens = torch.full((len(source), beam, 1), EOS, device=device)  # (B, K, L)
    sums = torch.full((len(source), beam), -math.inf, device=device)  # log-probabilities of the live hypotheses
    finished = sums.clone()  # the K best scores of those that have ended, best first
    sums[:, 0] = 0  # the K hypotheses start out the same, so only one of them counts
    best = torch.full((len(source), decoding.max_length), EOS, device=device)
    for length in range(1, decoding.max_length):
        log_probs = constrain(bart.step(tokens[:, :, -1], cache).float().log_softmax(-1), tokens, decoding)
        # At most K candidates end, one from each hypothesis, so among 2K there are K that can go on.
        sums, choices = (sums[:, :, None] + log_probs).flatten(1).topk(2 * beam)  # (B, 2K)
        parents, last = choices // log_probs.size(2), choices % log_probs.size(2)
        tokens = torch.cat([tokens.take_along_dim(parents[:, :, None], dim=1), last[:, :, None]], dim=2)
        ends = (last == EOS) | (length + 1 == decoding.max_length)

        # An ending counts only if it is among the K best candidates.
        scores = (sums / length**decoding.length_penalty).masked_fill(~ends, -math.inf)[:, :beam]
        top, winner = scores.max(1, keepdim=True)
        summary = tokens.take_along_dim(winner[:, :, None], dim=1)[:, 0]
        best[documents, : length + 1] = summary.where(top > finished[:, :1], best[documents, : length + 1])
        finished = torch.cat([finished, scores], dim=1).topk(beam).values

        sums, live = sums.masked_fill(ends, -math.inf).topk(beam)  # (B, K)
        tokens = tokens.take_along_dim(live[:, :, None], dim=1)
        cache.follow(parents.gather(1, live))

        going = is_going(sums[:, 0] / length**decoding.length_penalty, finished[:, -1], decoding)
        if not going.all():
            kept = cache.keep(going)
            documents, tokens, sums, finished = documents[kept], tokens[kept], sums[kept], finished[kept]
        if len(documents) == 0:
            break
    return [row[: row.index(EOS) + 1] if EOS in row else row for row in best[:, 1:].tolist()]


def is_going(best_live: Tensor, worst_finished: Tensor, decoding: Decoding) -> Tensor:
    """(B,). `worst_finished` is -inf until K hypotheses have ended."""
    going = best_live > worst_finished
    return going & worst_finished.isneginf() if decoding.early_stopping or decoding.beam == 1 else going


def constrain(log_probs: Tensor, tokens: Tensor, decoding: Decoding) -> Tensor:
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
    for token in (*decoding.banned, EOS) if length < decoding.min_length else decoding.banned:
        log_probs[:, :, token] = -math.inf
    return log_probs


def only(token: int, log_probs: Tensor) -> Tensor:
    forced = torch.full_like(log_probs, -math.inf)
    forced[:, :, token] = 0
    return forced
