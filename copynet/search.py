"""Beam search when one action can write several words.

Each sentence has a table for each output length, from words to hypothesis. Lengths are visited in order: prune the
table to K, expand it, and add each result into the table of its new length. So hypotheses compete only at equal
length, and paths that spell the same words merge. Unpruned, the scores are those of marginal.py.
Shapes: R hypotheses of all sentences together, S source words, L words in the longest span.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import torch
from torch import Tensor

from copynet.copying import Actions, SeqCopyNet
from copynet.decoding import Decoding
from copynet.seq2seq import IMPOSSIBLE, Encoded
from copynet.tokens import Source
from copynet.vocabulary import CONTROL_WORDS, END, Vocabulary

Words = tuple[str, ...]


class Action(NamedTuple):
    words: Words
    copied: bool
    position: int  # where the copy starts; for a generated word, the source word with the most attention


@dataclass(slots=True)
class Hypothesis:
    words: Words
    log_prob: float  # summed over all the paths that have been found to spell the words
    path: tuple[Action, ...]  # the likeliest of those
    path_log_prob: float
    memory: Tensor  # the decoder's, before it has read the `unread` words; most hypotheses are pruned unread
    unread: Words

    def score(self, decoding: Decoding) -> float:
        return self.log_prob / len(self.words) ** decoding.length_penalty


class Beam:
    """The search for one sentence."""

    def __init__(self, memory: Tensor, decoding: Decoding) -> None:
        self.decoding = decoding
        self.tables = defaultdict[int, dict[Words, Hypothesis]](dict)
        self.tables[0][()] = Hypothesis((), 0.0, (), 0.0, memory, (CONTROL_WORDS[END],))
        self.finished: list[Hypothesis] = []

    def take(self, length: int) -> list[Hypothesis]:
        """Prune the table of this length, set aside what has ended, and return the rest."""
        ranked = sorted(self.tables.pop(length, {}).values(), key=lambda one: -one.log_prob)
        kept = list(islice((one for one in ranked if not repeats(one.words, self.decoding)), self.decoding.beam))
        if not (kept or self.tables or self.finished):  # a repeat is better than no output
            kept = ranked[:1]
        self.finished += [one for one in kept if one.words[-1:] == (CONTROL_WORDS[END],)]
        live = [one for one in kept if one.words[-1:] != (CONTROL_WORDS[END],)]
        if len(self.finished) >= self.decoding.beam:  # enough, unless something unfinished is doing better
            best = self.ranked()[0].score(self.decoding)
            waiting = chain(live, *(table.values() for table in self.tables.values()))
            if all(one.score(self.decoding) <= best for one in waiting):
                self.tables.clear()
                return []
        return live

    def add(self, parent: Hypothesis, action: Action, log_prob: float) -> None:
        words, total, alone = parent.words + action.words, parent.log_prob + log_prob, parent.path_log_prob + log_prob
        table = self.tables[len(words)]
        if (known := table.get(words)) is None:
            table[words] = Hypothesis(words, total, (*parent.path, action), alone, parent.memory, action.words)
            return
        known.log_prob = max(known.log_prob, total) + math.log1p(math.exp(-abs(known.log_prob - total)))
        known.memory, known.unread = parent.memory, action.words  # any parent will do, and the latest is nearest
        if alone > known.path_log_prob:
            known.path, known.path_log_prob = (*parent.path, action), alone

    def ranked(self) -> list[Hypothesis]:
        return sorted(self.finished, key=lambda one: -one.score(self.decoding))


@torch.no_grad()
def search(
    model: SeqCopyNet, vocabulary: Vocabulary, sources: Sequence[Source], decoding: Decoding
) -> list[list[Hypothesis]]:
    """Each source's finished hypotheses, best first. With a beam of 1 this is the poster's greedy decoding."""
    encoded, memories = model.encode(*vocabulary.tensors(sources, model.embedding.weight.device))
    beams, tokens = [Beam(memory, decoding) for memory in memories], [tuple(source.tokens) for source in sources]
    for length in range(decoding.max_length + 2):
        live = [(n, hypothesis) for n, beam in enumerate(beams) for hypothesis in beam.take(length)]
        if not live:  # the next hypotheses may be several lengths on
            continue
        owners, hypotheses = zip(*live)
        source = encoded.select(torch.tensor(owners, device=memories.device))
        memory, attention = catch_up(model, vocabulary, hypotheses, source)
        actions = constrain(model.actions(memory[:, None], attention[:, None], source), length, decoding)
        watched = attention.argmax(1).tolist()
        for row, log_prob, word, start, size in proposals(actions, decoding.beam):
            if size:
                action = Action(tokens[owners[row]][start : start + size], True, start)
            else:
                action = Action((vocabulary.words[word],), False, watched[row])
            beams[owners[row]].add(hypotheses[row], action, log_prob)
    return [beam.ranked() for beam in beams]


def catch_up(
    model: SeqCopyNet, vocabulary: Vocabulary, hypotheses: Sequence[Hypothesis], source: Encoded
) -> tuple[Tensor, Tensor]:
    """Step the decoder through each hypothesis's unread words. Gives the memory and the attention after the last."""
    memory = torch.stack([hypothesis.memory for hypothesis in hypotheses]).float()
    attention = torch.zeros_like(source.mask, dtype=torch.float)
    for offset in range(max(len(hypothesis.unread) for hypothesis in hypotheses)):
        behind = {row: one.unread[offset] for row, one in enumerate(hypotheses) if offset < len(one.unread)}
        rows, words = torch.tensor([list(behind), vocabulary.ids_of(behind.values())], device=memory.device)
        read, watched = model.read(words[:, None], memory[rows], source.select(rows) if offset else source)
        memory[rows], attention[rows] = read[:, 0].float(), watched[:, 0]
    for hypothesis, row in zip(hypotheses, memory):
        hypothesis.memory, hypothesis.unread = row, ()
    return memory, attention


def constrain(actions: Actions, length: int, decoding: Decoding) -> Actions:
    """An output has from 1 to max_length words."""
    room = decoding.max_length - length
    actions.copy[..., room:] = IMPOSSIBLE
    if room == 0:
        actions.generate[..., END + 1 :] = IMPOSSIBLE
    if length == 0:
        actions.generate[..., END] = IMPOSSIBLE
    return actions


def proposals(actions: Actions, beam: int) -> Iterator[tuple[int, float, int, int, int]]:
    """(row, log-probability, word, span start, span size) of each row's K best words and K best spans."""
    generate, copy = actions.generate[:, 0], actions.copy[:, 0]  # (R, V), (R, S, L)
    if beam == 1 and copy.size(2):  # the poster's greedy order: the gate, then the start, then the end
        starts = copy.logsumexp(2)
        copies = starts.logsumexp(1, keepdim=True) > generate.logsumexp(1, keepdim=True)
        chosen = copies & (torch.arange(copy.size(1), device=copy.device) == starts.argmax(1, keepdim=True))
        generate, copy = generate.masked_fill(copies, IMPOSSIBLE), copy.masked_fill(~chosen[..., None], IMPOSSIBLE)
    for is_copy, log_probs in ((False, generate), (True, copy.flatten(1))):
        best = log_probs.topk(min(beam, log_probs.size(1)))
        for row, (values, indices) in enumerate(zip(best.values.tolist(), best.indices.tolist())):
            for log_prob, index in zip(values, indices):
                if log_prob > IMPOSSIBLE / 2:
                    start, extra = divmod(index, copy.size(2)) if is_copy else (0, -1)
                    yield row, log_prob, index, start, extra + 1


def repeats(words: Words, decoding: Decoding) -> bool:
    ngrams = list(zip(*(words[start:] for start in range(decoding.no_repeat_ngram))))
    return len(set(ngrams)) < len(ngrams)
