"""Decoding: sampling, for SeqCo's ŷ, and a beam search whose output equals that of transformers.

Both run the decoder one token at a time through a `Cache` (cache.py). With `cache_type`, a caller
chooses one of the faster subclasses in speed/.
Shapes: B documents, K hypotheses for each, L tokens so far with the start token, V vocabulary.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from seqco.bart import BOS, EOS, PAD, Bart
from seqco.cache import Cache
from seqco.decoding import Decoding

Ranked = list[tuple[float, list[int]]]  # one document's (score, tokens), the best first


@torch.no_grad()
def sample(
    bart: Bart, source: Tensor, noise: Tensor, cache_type: type[Cache] = Cache, bos: bool = True
) -> list[list[int]]:
    """One summary for each document, `<s> ... </s>`, drawn at temperature 1.

    `noise` has a random number in [0, 1) for each token that may be drawn: (B, most tokens).
    The caller gives it, so that the rest of a document's batch affects only its rounding.
    `bos` is false for a BART whose summaries have no <s>.
    """
    documents, most_tokens = noise.shape
    opening = [BOS] if bos else []
    cache = cache_type(bart, source, hypotheses=1, steps=len(opening) + most_tokens)
    token = source.new_full((documents,), EOS)  # the decoder starts from </s>
    if bos:  # we ignore its first logits, as <s> always comes next
        cache.step(token[:, None])
        token = source.new_full((documents,), BOS)

    # The extra column stays </s>, so that a summary that runs out of room still ends.
    drawn = source.new_full((documents, most_tokens + 1), EOS)
    unfinished = torch.ones_like(token, dtype=torch.bool)
    for position in range(most_tokens):
        logits = cache.step(token[:, None])[:, 0]  # (B, V)
        next_token = draw(logits.float(), noise[:, position])
        token = torch.where(unfinished, next_token, token)  # what has ended stays ended
        drawn[:, position] = token
        unfinished = token != EOS
        if not cache.should_continue(unfinished):
            break
    return [opening + until_end(tokens) for tokens in drawn.tolist()]


def draw(logits: Tensor, noise: Tensor) -> Tensor:
    """(B,): the token at which each row's cumulative probability first passes its noise."""
    logits[:, BOS].fill_(-math.inf)
    logits[:, PAD].fill_(-math.inf)
    cumulative = logits.softmax(dim=-1).cumsum(dim=-1)  # (B, V)
    total = cumulative[:, -1:]  # (B, 1). After rounding, it is not exactly 1
    threshold = noise[:, None] * total
    token = torch.searchsorted(cumulative, threshold, right=True)[:, 0]
    # A real token, even if the logits are NaN. The only ids below EOS are BOS and PAD.
    return token.clamp(min=EOS, max=logits.size(1) - 1)


def until_end(tokens: list[int]) -> list[int]:
    if EOS in tokens:
        return tokens[: tokens.index(EOS) + 1]
    return tokens


class Hypotheses(NamedTuple):
    """Beginnings of summaries, K for each document. A score of -inf marks an empty place."""

    tokens: Tensor  # (B, K, L)
    scores: Tensor  # (B, K): log-probabilities. Those of finished ones have the length penalty


def beam_search(bart: Bart, source: Tensor, decoding: Decoding) -> list[list[int]]:
    """The best summary of each document, without the start token. A beam of 1 is greedy."""
    min_lengths = source.new_full((len(source),), decoding.min_length)
    summaries = []
    for ranked in ranked_hypotheses(bart, source, decoding, min_lengths):
        _, tokens = ranked[0]
        summaries.append(tokens)
    return summaries


@torch.no_grad()
def ranked_hypotheses(
    bart: Bart,
    source: Tensor,
    decoding: Decoding,
    min_lengths: Tensor,  # (B,), so that a short document can have a lower minimum
    cache_type: type[Cache] = Cache,
) -> list[Ranked]:
    """The K best summaries of each document."""
    beam = decoding.beam
    cache = cache_type(bart, source, hypotheses=beam, steps=decoding.max_length - 1)
    start = source.new_full((len(source), beam, 1), EOS)
    empty = torch.full((len(source), beam), -math.inf, device=source.device)
    finished = Hypotheses(start, empty)
    live = Hypotheses(start, empty.clone())
    live.scores[:, 0].fill_(0)  # the K hypotheses start out the same, so only one of them counts

    for length in range(1, decoding.max_length):
        # 1. Extend each hypothesis by every token, and keep the 2K best candidates.
        #    At most K of them end, one from each hypothesis, so at least K can go on.
        logits = cache.step(live.tokens[:, :, -1])  # (B, K, V)
        log_probs = log_probs_of(logits.float(), live.tokens, decoding)
        log_probs = constrain(log_probs, live.tokens, decoding, min_lengths)
        candidates, parents = extend(live, log_probs, 2 * beam)
        ends = candidates.tokens[:, :, -1] == EOS  # (B, 2K)
        if length + 1 == decoding.max_length:  # out of room, so all end, with or without </s>
            ends.fill_(True)

        # 2. A candidate that ends is set aside, but only if it is among the first K.
        penalty = length**decoding.length_penalty  # or else the shortest would nearly always win
        final_scores = torch.where(ends, candidates.scores / penalty, -math.inf)  # (B, 2K)
        ended = Hypotheses(candidates.tokens[:, :beam], final_scores[:, :beam])
        finished = keep_best(finished, ended)

        # 3. The K best of the others go on.
        live_scores = torch.where(ends, -math.inf, candidates.scores)  # (B, 2K)
        scores, chosen = live_scores.topk(beam)  # (B, K)
        cache.follow(parents.gather(dim=1, index=chosen))

        # 4. A document is done if its best live hypothesis, ending now, would not enter the
        #    finished K. That is transformers' rule, though a longer one could still have won.
        unfinished = can_improve(scores[:, 0] / penalty, finished.scores[:, -1], decoding)
        scores = torch.where(unfinished[:, None], scores, -math.inf)
        live = Hypotheses(pick(candidates.tokens, chosen), scores)
        if not cache.should_continue(unfinished):
            break
    return as_lists(finished)


def extend(live: Hypotheses, log_probs: Tensor, count: int) -> tuple[Hypotheses, Tensor]:
    """The `count` best ways to add a token, best first, and the hypothesis that each continues."""
    vocab_size = log_probs.size(2)
    totals = live.scores[:, :, None] + log_probs  # (B, K, V)
    scores, choices = totals.flatten(start_dim=1).topk(count)  # (B, count), out of K * V
    parents = choices // vocab_size
    new_tokens = choices % vocab_size
    beginnings = pick(live.tokens, parents)  # (B, count, L)
    tokens = torch.cat([beginnings, new_tokens[:, :, None]], dim=2)  # (B, count, L + 1)
    return Hypotheses(tokens, scores), parents


def keep_best(earlier: Hypotheses, new: Hypotheses) -> Hypotheses:
    """The K best of both, in order. The new ones are one token longer."""
    beam = earlier.scores.size(1)
    padded = F.pad(earlier.tokens, (0, 1), value=EOS)
    tokens = torch.cat([padded, new.tokens], dim=1)  # (B, 2K, L + 1)
    scores = torch.cat([earlier.scores, new.scores], dim=1)  # (B, 2K)
    scores, order = scores.sort(dim=1, descending=True, stable=True)
    return Hypotheses(pick(tokens, order[:, :beam]), scores[:, :beam])


def pick(tokens: Tensor, chosen: Tensor) -> Tensor:
    """The tokens of the (B, N) `chosen` hypotheses: (B, N, L)."""
    return tokens.take_along_dim(chosen[:, :, None], dim=1)


def can_improve(best_live: Tensor, worst_finished: Tensor, decoding: Decoding) -> Tensor:
    """(B,): whether each document's search should go on."""
    is_better = best_live > worst_finished
    if decoding.early_stopping or decoding.beam == 1:  # a greedy search stops at its first </s>
        has_room = worst_finished.isneginf()  # fewer than K have finished
        return is_better & has_room
    return is_better


def as_lists(finished: Hypotheses) -> list[Ranked]:
    documents = []
    for scores, hypotheses in zip(finished.scores.tolist(), finished.tokens.tolist()):
        summaries = [until_end(tokens[1:]) for tokens in hypotheses]  # without the start token
        documents.append(list(zip(scores, summaries)))
    return documents


# The rest are the rules that a model's decoding settings can ask for.


def log_probs_of(logits: Tensor, tokens: Tensor, decoding: Decoding) -> Tensor:
    """(B, K, V). transformers penalises the logits if it is greedy, and else their log-softmax."""
    penalty = decoding.repetition_penalty
    if penalty == 1:
        return logits.log_softmax(dim=-1)
    if decoding.beam == 1:
        return penalise_repeats(logits, tokens, penalty).log_softmax(dim=-1)
    return penalise_repeats(logits.log_softmax(dim=-1), tokens, penalty)


def penalise_repeats(scores: Tensor, tokens: Tensor, penalty: float) -> Tensor:
    """Lower the score of each token that a hypothesis has written (Keskar et al. 2019)."""
    written = scores.gather(dim=2, index=tokens)  # (B, K, L)
    lowered = torch.where(written < 0, written * penalty, written / penalty)
    return scores.scatter(dim=2, index=tokens, src=lowered)


def constrain(log_probs: Tensor, tokens: Tensor, decoding: Decoding, min_lengths: Tensor) -> Tensor:
    """Ban and force tokens in (B, K, V). As in transformers, the rest are not renormalised."""
    length = tokens.size(2)
    if decoding.force_eos and length + 1 == decoding.max_length:
        return force(EOS, log_probs)
    if decoding.force_bos and length == 1:
        return force(BOS, log_probs)
    if 0 < decoding.no_repeat_ngram <= length:
        ban_repeated_ngrams(log_probs, tokens, decoding.no_repeat_ngram)
    is_too_short = length < min_lengths  # (B,)
    log_probs[:, :, EOS].masked_fill_(is_too_short[:, None], -math.inf)
    for token in decoding.banned:
        log_probs[:, :, token].fill_(-math.inf)
    return log_probs


def force(token: int, log_probs: Tensor) -> Tensor:
    forced = torch.full_like(log_probs, -math.inf)
    forced[:, :, token].fill_(0)
    return forced


def ban_repeated_ngrams(log_probs: Tensor, tokens: Tensor, n: int) -> None:
    """If an earlier n-gram starts as the hypothesis now ends, ban that n-gram's last token."""
    length = tokens.size(2)
    ending = tokens[:, :, length - (n - 1) :]  # (B, K, n - 1)
    ngrams = tokens.unfold(dimension=2, size=n, step=1)  # (B, K, N, n): all N of them
    starts = ngrams[..., :-1]  # (B, K, N, n - 1)
    last_tokens = ngrams[..., -1]  # (B, K, N)
    would_repeat = (starts == ending[:, :, None]).all(dim=-1)  # (B, K, N)
    bans = torch.where(would_repeat, -math.inf, 0.0)
    # A token may end several n-grams. By adding, a 0 from one cannot undo another's ban.
    log_probs.scatter_add_(dim=2, index=last_tokens, src=bans)
