"""The usual mistakes in build_copynet.py: what to tell the student, and the result of each.

Nothing here decides whether an answer is right. Each function makes the mistakes named in `made`,
so that a wrong result can be recognised.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from exercises.checks.checking import Made, chosen

Words = list[str]

PROBABILITIES = "these are probabilities. Return their logarithms."
TANH = "tanh is missing or misplaced. It takes the sum W q + U h_i, and v comes after it."
TRANSPOSED = "a matrix is transposed. For a row of queries, W q is `queries @ w.T`, and so for U."
ZEROED = "padding has a score or a log-probability of 0, so it can be chosen. It needs IMPOSSIBLE."
SWAPPED = "the queries and keys are swapped. A row is a query, and a column is a source word."
POINTER = {
    "probabilities": PROBABILITIES,
    "scores": "these are the scores. They still need `log_softmax`.",
    "softmax over steps": "the softmax is over the steps. Each step sums to 1 over the source.",
    "no mask": "the mask has no effect. If you call `masked_fill`, keep what it returns.",
    "inverted mask": "the mask is inverted. It is True at real words, so hide `~mask`.",
    "zeroed scores": ZEROED,
    "zeroed result": ZEROED,
    "late mask": "the mask comes after the softmax, so the real words no longer sum to 1.",
    "no tanh": TANH,
    "tanh of each": TANH,
    "tanh last": TANH,
    "no v": "v is not used. The score is the dot product of v with the tanh.",
    "product": "W q and U h_i are multiplied. This attention adds them.",
    "scaled": "the scores are divided by √A. This attention has no such scale.",
    "matrices swapped": "W and U are swapped. W takes the query, and U takes the state.",
    "W transposed": TRANSPOSED,
    "U transposed": TRANSPOSED,
    "swapped": SWAPPED,
    "result transposed": SWAPPED,
}


def pointer(
    made: Made, queries: Tensor, states: Tensor, mask: Tensor, w: Tensor, u: Tensor, v: Tensor
) -> Tensor:
    if "matrices swapped" in made:
        w, u = u, w
    asked = (queries @ (w if "W transposed" in made else w.T))[:, None]
    keys = states @ (u if "U transposed" in made else u.T)
    summed = asked * keys if "product" in made else asked + keys
    hiddens = {"no tanh": summed, "tanh last": summed, "tanh of each": asked.tanh() + keys.tanh()}
    hidden = chosen(made, hiddens, otherwise=summed.tanh())
    scores = hidden.sum(dim=2) if "no v" in made else hidden @ v
    others = {"tanh last": scores.tanh(), "scaled": scores / len(v) ** 0.5, "swapped": scores.T}
    scores = chosen(made, others, otherwise=scores)

    hide = mask if "inverted mask" in made else ~mask
    maskings = {"no mask": scores, "late mask": scores, "zeroed scores": scores * ~hide}
    scores = chosen(made, maskings, otherwise=scores.masked_fill(hide, -math.inf))
    if "scores" not in made:
        scores = scores.log_softmax(dim=0 if "softmax over steps" in made else 1)
    if "late mask" in made:
        scores = scores.masked_fill(hide, -math.inf)
    if "zeroed result" in made:
        scores = scores.masked_fill(hide, 0)
    if "result transposed" in made:
        scores = scores.T
    return scores.exp() if "probabilities" in made else scores


PLACES = "the end is normalised over the wrong places. They are the L words from the start on."
PAST_END = (
    "a span that ends after the last word is possible. It needs IMPOSSIBLE, since a "
    "log-probability of 0 is a probability of 1."
)
OFF_BY_ONE = "a span is off by one. Entry l ends at word i + l, for l from 0 to L - 1."
LOGARITHMS = (
    "logarithms are treated as probabilities. To multiply, add them. To divide by a sum, subtract "
    "their `logsumexp`."
)
SPAN_LOG_PROBS = {
    "not normalised": "the ends are not normalised, so the spans do not sum to 1. Divide each "
    "end's probability by the sum over the ends that its start allows.",
    "all later ends": PLACES,
    "one more end": PLACES,
    "one end fewer": PLACES,
    "later rivals": PLACES,
    "earlier rivals": PLACES,
    "over starts": PLACES,
    "over spans": "all the spans are normalised together. Normalise the ends of each start alone.",
    "maximum": "the ends are divided by their maximum, and should be divided by their sum.",
    "padded with 0": PAST_END,
    "left at 0": PAST_END,
    "wrapped": PAST_END,
    "clamped": PAST_END,
    "shifted": OFF_BY_ONE,
    "next end": OFF_BY_ONE,
    "previous end": OFF_BY_ONE,
    "end at l": OFF_BY_ONE,
    "too long": OFF_BY_ONE,
    "too short": OFF_BY_ONE,
    "no last starts": "the last starts are missing. Their shorter spans are possible, so pad.",
    "no start": "the start's probability is missing. Add its logarithm to that of the end.",
    "swapped": "`start` and `end` are swapped.",
    "probabilities": PROBABILITIES,
    "multiplied": LOGARITHMS,
    "divided": LOGARITHMS,
    "sum of logs": LOGARITHMS,
    "sum without log": LOGARITHMS,
    "softmax of probabilities": LOGARITHMS,
}


def window(made: Made, end: Tensor, size: int, offset: int = 0) -> Tensor:
    """(T, S, size): the scores of the ends that follow each start."""
    words = end.size(1)
    places = torch.arange(words)[:, None] + torch.arange(size) + offset
    if "shifted" in made:
        places = places + 1
    if "wrapped" in made:
        return end[:, places % words]
    ends = end[:, places.clamp(max=words - 1)]
    if "clamped" in made:
        return ends
    return ends.masked_fill(places >= words, 0 if "padded with 0" in made else -math.inf)


def end_given_start(made: Made, end: Tensor, longest: int) -> Tensor:
    """(T, S, L): log P(end | start)."""
    ends = window(made, end, longest)
    is_past_end = ends.isneginf()
    if "next end" in made:
        ends = window(made, end, longest, offset=1)
    if "previous end" in made:
        ends = window(made, end, longest, offset=-1).masked_fill(is_past_end, -math.inf)
    if "end at l" in made:
        ends = ends[:, :1].masked_fill(is_past_end, -math.inf)

    sizes = {"all later ends": end.size(1), "one more end": longest + 1}
    sizes["one end fewer"] = longest - 1
    size = chosen(made, sizes, otherwise=longest)
    rivals = window(made, end, size, offset=1 if "later rivals" in made else 0)
    sum_of_logs = ends.masked_fill(is_past_end, 0).sum(dim=2, keepdim=True)
    by_a_cut_span = is_past_end.any(dim=2, keepdim=True)
    others = {
        "not normalised": ends,
        "over spans": ends,
        "earlier rivals": ends - ends.logcumsumexp(dim=2),
        "over starts": ends.log_softmax(dim=1),
        "maximum": ends - ends.amax(dim=2, keepdim=True),
        "divided": ends / sum_of_logs,
        "sum of logs": ends - sum_of_logs,
        "sum without log": ends - ends.exp().sum(dim=2, keepdim=True),
        "softmax of probabilities": ends.exp().log_softmax(2).masked_fill(by_a_cut_span, math.nan),
    }
    return chosen(made, others, otherwise=ends - rivals.logsumexp(dim=2, keepdim=True))


def span_log_probs(made: Made, start: Tensor, end: Tensor, longest: int) -> Tensor:
    if "swapped" in made:
        start, end = end, start
    longest += chosen(made, {"too long": 1, "too short": -1}, otherwise=0)
    ends = end_given_start(made, end, longest)
    start = start[:, :, None]
    spans = chosen(made, {"no start": ends, "multiplied": start * ends}, otherwise=start + ends)
    if "over spans" in made:
        spans = spans - spans.logsumexp(dim=(1, 2), keepdim=True)
    if "no last starts" in made:
        return spans[:, : end.size(1) - longest + 1]
    if "probabilities" in made:
        spans = spans.exp()
    if "left at 0" in made:
        spans = spans.masked_fill(window(made, end, longest).isneginf(), 0)
    return spans


ONE_SIDE = "a side has no share of the gate, so the actions sum to more than 1."
DIMENSION = (
    "the gate is spread along the wrong dimension. There is one for each step, so index it with "
    "`[:, None]` for the words, and with `[:, None, None]` for the spans."
)
ACTION_LOG_PROBS = {
    "sides swapped": "the gate's sides are swapped. σ(gate) is the probability of copying.",
    "same side": "both sides get σ(gate). Generating gets the rest, 1 - σ(gate).",
    "no gate for words": ONE_SIDE,
    "no gate for spans": ONE_SIDE,
    "no sigmoid": "the gate is used as it is. It needs its sigmoid, and then a logarithm.",
    "no log": "the gate's probability is added to a logarithm. Add its logarithm: `F.logsigmoid`.",
    "one minus log": "1 - log p_c is not log(1 - p_c). That is `F.logsigmoid(-gate)`.",
    "minus log": "-log p_c is not log(1 - p_c). That is `F.logsigmoid(-gate)`.",
    "multiplied": LOGARITHMS,
    "probabilities": PROBABILITIES,
    "wrong dimension": DIMENSION,
    "spans' dimension": DIMENSION,
    "order": "the pair is in the wrong order. Generating comes first.",
}


def action_log_probs(
    made: Made, gate: Tensor, words: Tensor, spans: Tensor
) -> tuple[Tensor, Tensor]:
    if "sides swapped" in made:
        gate = -gate
    forms = {"no sigmoid": torch.clone, "no log": torch.sigmoid}
    form = chosen(made, forms, otherwise=F.logsigmoid)
    to_copy = form(gate)
    others = {"same side": to_copy, "one minus log": 1 - to_copy, "minus log": -to_copy}
    to_generate = chosen(made, others, otherwise=form(-gate))
    if "wrong dimension" not in made:
        to_generate = to_generate[:, None]
        to_copy = to_copy[:, None] if "spans' dimension" in made else to_copy[:, None, None]
    combine = torch.mul if "multiplied" in made else torch.add
    generate = words if "no gate for words" in made else combine(to_generate, words)
    copy = spans if "no gate for spans" in made else combine(to_copy, spans)
    if "probabilities" in made:
        generate = generate.exp()
        copy = copy.exp()
    return (copy, generate) if "order" in made else (generate, copy)


LIMIT = "a span may have `longest` words, and no more."
SIZE = "the third number of a copy is off. It is the number of words, and not where they end."
NEXT_STEP = "after a copy, the next step is wrong. It is `size` words on, just after the span."
GOLD_PATH = {
    "rightmost": "of matches that are equally long, the rightmost is taken. Take the leftmost.",
    "first match": "the first match is taken, and a later one is longer.",
    "past a mismatch": "a match goes on past a word that differs. Stop at the first such word.",
    "no limit": LIMIT,
    "limit too low": LIMIT,
    "limit too high": LIMIT,
    "past the end": "a span runs past the end. Slices that both run out are equal, though shorter.",
    "known copied": "a single word is copied although it is in `known`. Generate it.",
    "unknown generated": "a single word that is not in `known` is generated, and can be copied.",
    "known inverted": "`known` is inverted. A single word is copied if it is not in it.",
    "known first": "a span is passed over because its first word is known. That rule is only for "
    "matches of one word.",
    "no end": "the end symbol is missing. The last action is (len(target), 0, 0).",
    "one word on": NEXT_STEP,
    "one word too far": NEXT_STEP,
    "actions counted": "`step` counts the actions. It is a position in the target.",
    "size less 1": SIZE,
    "last word": SIZE,
    "after last word": SIZE,
    "generated size 1": "a generated word has a size of 1. Its size is 0, since it copies nothing.",
}


def match_size(source: Words, start: int, target: Words, step: int) -> int:
    pairs = list(zip(source[start:], target[step:]))
    different = [number for number, (word, wanted) in enumerate(pairs) if word != wanted]
    return min(different, default=len(pairs))


def gold_match(made: Made, source: Words, rest: Words, longest: int) -> tuple[int, int]:
    """The start and the size of the span that the rest of the target begins with."""
    sizes = [min(longest, match_size(source, start, rest, 0)) for start in range(len(source))]
    if "past a mismatch" in made:
        sizes = [sum(map(str.__eq__, source[at:], rest[:longest])) for at in range(len(source))]
    if "past the end" in made and source[-len(rest) :] == rest:
        sizes[-len(rest)] = longest
    size = next(filter(None, sizes), 0) if "first match" in made else max(sizes)
    starts = [start for start in range(len(source)) if sizes[start] == size]
    return starts[-1 if "rightmost" in made else 0], size


def gold_path(
    made: Made, source: Words, target: Words, known: set[str], longest: int
) -> list[tuple[int, int, int]]:
    longest += chosen(made, {"no limit": 99, "limit too low": -1, "limit too high": 1}, otherwise=0)
    path = []
    step = 0
    while step < len(target):
        start, size = gold_match(made, source, target[step:], longest)
        is_known = target[step] in known
        rules = {"known copied": False, "unknown generated": True, "known inverted": not is_known}
        prefers_word = chosen(made, rules, otherwise=is_known)
        if prefers_word and (size == 1 or "known first" in made):
            size = 0
        stop = start + size
        thirds = {"size less 1": size - 1, "last word": stop - 1, "after last word": stop}
        if size:
            path.append((step, start, chosen(made, thirds, otherwise=size)))
        else:
            path.append((step, 0, 1 if "generated size 1" in made else 0))
        step += chosen(made, {"one word on": 1, "one word too far": size + 1}, max(size, 1))
    if "no end" not in made:
        path.append((step, 0, 0))
    if "actions counted" in made:
        path = [(number, start, size) for number, (_, start, size) in enumerate(path)]
    return without_idle_starts(path)


def without_idle_starts(path: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """An action that generates has no start, so any will do."""
    return [(step, start if size else 0, size) for step, start, size in path]


MAXIMUM = "a maximum stands in place of the sum, and gives only the best path. Use `logsumexp`."
SOME_COPIES = "some copies are left out. Every start that matches counts, with every size up to L."
MATCHING = "a copy of the wrong words is counted. Every word of a span must match the target's."
NEXT_R = "a copy goes on from the wrong R. Entry l writes l + 1 words, so it needs R_{t + l + 1}."
MARGINAL_LOSS = {
    "maximum": MAXIMUM,
    "best start": MAXIMUM,
    "sum of logs": "the ways' logarithms are added, which multiplies them. Use `logsumexp`.",
    "mean of ways": "the ways' probabilities are averaged, and they should be added.",
    "sign": "this is log R_0, and the loss is its negative.",
    "probability": "this is R_0 or its negative, and the loss is -log R_0.",
    "per word": "the loss is divided by the number of words. It is that of the whole target.",
    "no end": "the end symbol is missing. The last step generates it, with `generate[-1]`.",
    "last R": "log R_T is 1. It is R_T that is 1, so its logarithm is 0.",
    "one word on": NEXT_R,
    "one word short": NEXT_R,
    "one word too far": NEXT_R,
    "next entry": "a span is off by one. A copy of n words is entry n - 1 of the last dimension.",
    "first start": SOME_COPIES,
    "longest size": SOME_COPIES,
    "shortest size": SOME_COPIES,
    "no single words": SOME_COPIES,
    "limit too low": SOME_COPIES,
    "first word matches": MATCHING,
    "last word matches": MATCHING,
    "anything matches": MATCHING,
    "copy if possible": "a word that can be copied is never generated. Both ways count.",
}


def right_sizes(made: Made, source: Words, start: int, rest: Words, longest: int) -> list[int]:
    """The sizes of the copies from this start that count, before this rest of the target."""
    if "limit too low" in made or "next entry" in made:
        longest -= 1
    room = min(longest, len(rest), len(source) - start)
    matching = match_size(source, start, rest, 0)
    sizes = []
    for size in range(2 if "no single words" in made else 1, room + 1):
        rules = {
            "first word matches": matching > 0,
            "last word matches": source[start + size - 1] == rest[size - 1],
            "anything matches": True,
        }
        if chosen(made, rules, otherwise=size <= matching):
            sizes.append(size)
    return chosen(made, {"longest size": sizes[-1:], "shortest size": sizes[:1]}, otherwise=sizes)


def marginal_loss(
    made: Made, generate: Tensor, copy: Tensor, source: Words, target: Words
) -> Tensor:
    """It works on floats, since tensors would make the search for mistakes slow."""
    generated = generate.tolist()
    copied = copy.tolist()
    steps = len(target) if "no end" in made else len(generate)
    rest = [1.0 if "last R" in made else 0.0] * (steps + 2)  # log R_t, until it is computed
    for step in reversed(range(steps)):
        by_size: dict[int, list[float]] = {}
        for start in range(len(source)):
            for size in right_sizes(made, source, start, target[step:], copy.size(2)):
                entry = size if "next entry" in made else size - 1
                moves = {"one word on": 1, "one word short": size - 1, "one word too far": size + 1}
                later = step + chosen(made, moves, otherwise=size)
                by_size.setdefault(size, []).append(copied[step][start][entry] + rest[later])
        ways = []
        for starts in by_size.values():
            ways += chosen(made, {"first start": starts[:1], "best start": [max(starts)]}, starts)
        if not ways or "copy if possible" not in made:
            ways.append(generated[step] + rest[step + 1])
        total = np.logaddexp.reduce(ways)
        totals = {"maximum": max(ways), "sum of logs": sum(ways)}
        totals["mean of ways"] = total - math.log(len(ways))
        rest[step] = chosen(made, totals, otherwise=total)
    log_prob = torch.tensor(rest[0])
    losses = {"probability": -log_prob.exp(), "per word": -log_prob / len(generate)}
    loss = chosen(made, losses, otherwise=-log_prob)
    return -loss if "sign" in made else loss
