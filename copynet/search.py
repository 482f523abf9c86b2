"""Beam search when one action can write several words.

Each sentence has a table for each output length, from words to hypothesis. Lengths are visited in order: prune the
table to K, expand it, and add each result into the table of its new length. So hypotheses compete only at equal
length, and paths that spell the same words merge. Unpruned, the scores are those of marginal.py.
Shapes: R hypotheses of all sentences together, S source words, L words in the longest span.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

import torch
from torch import Tensor

from copynet.copying import Actions, SeqCopyNet
from copynet.decoding import Decoding
from copynet.seq2seq import IMPOSSIBLE, Encoded
from copynet.tokens import Source
from copynet.vocabulary import CONTROL_WORDS, END, UNKNOWN, Vocabulary

Words = tuple[str, ...]


class Action(NamedTuple):
    words: Words
    copied: bool
    position: int  # where the copy starts; for a generated word, the source word with the most attention


class Proposal(NamedTuple):
    row: int
    choice: int  # among the row's words, or its spans
    action: Action
    log_prob: float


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

    def __init__(self, memory: Tensor, source: Source, decoding: Decoding) -> None:
        self.decoding, self.tokens, self.answer = decoding, tuple(source.tokens), source.answer
        self.tables = defaultdict[int, dict[Words, Hypothesis]](dict)
        self.tables[0][()] = Hypothesis((), 0.0, (), 0.0, memory, (CONTROL_WORDS[END],))
        self.finished: list[Hypothesis] = []

    def take(self, length: int) -> list[Hypothesis]:
        """Prune the table of this length, set aside what has ended, and return the rest."""
        ranked = sorted(self.tables.pop(length, {}).values(), key=lambda one: -one.log_prob)
        allowed = (one for one in ranked if self.decoding.beam == 1 or self.allows(one))  # greedy has chosen
        kept = list(islice(allowed, self.decoding.beam))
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

    def allows(self, one: Hypothesis) -> bool:
        spellings = [one.words, self.spelt(one.path)] if CONTROL_WORDS[UNKNOWN] in one.words else [one.words]
        return all(self.decoding.allows(words, self.answer) for words in spellings)

    def spelt(self, path: Sequence[Action]) -> Words:
        """A path's words, with each unknown one replaced by the source word that had the most attention."""
        unknown = (CONTROL_WORDS[UNKNOWN],)
        return tuple(chain(*((self.tokens[one.position],) if one.words == unknown else one.words for one in path)))

    def ranked(self) -> list[Hypothesis]:
        return sorted(self.finished, key=lambda one: -one.score(self.decoding))


@torch.no_grad()
def search(
    model: SeqCopyNet, vocabulary: Vocabulary, sources: Sequence[Source], decoding: Decoding
) -> list[list[Hypothesis]]:
    """Each source's finished hypotheses, best first. With a beam of 1 this is the poster's greedy decoding."""
    encoded, memories = model.encode(*vocabulary.tensors(sources, model.embedding.weight.device))
    beams = [Beam(memory, source, decoding) for memory, source in zip(memories, sources)]
    for length in range(decoding.max_length + 2):
        live = [(n, hypothesis) for n, beam in enumerate(beams) for hypothesis in beam.take(length)]
        if not live:  # the next hypotheses may be several lengths on
            continue
        owners, hypotheses = zip(*live)
        source = encoded.select(send(owners, memories.device))
        memory, attention = catch_up(model, vocabulary, hypotheses, source)
        actions = constrain(model.actions(memory[:, None], attention[:, None], source), length, decoding)
        while proposed := proposals(actions, attention, [beams[n] for n in owners], vocabulary, decoding.beam):
            if decoding.beam > 1 or not ban_refused(actions, proposed, [(beams[n], one) for n, one in live]):
                break
        for row, _, action, log_prob in proposed:
            beams[owners[row]].add(hypotheses[row], action, log_prob)
    ranked = [beam.ranked() for beam in beams]
    for n in (n for n, found in enumerate(ranked) if not found and decoding.beam > 1):  # the bans left nothing
        [ranked[n]] = search(model, vocabulary, [sources[n]], replace(decoding, beam=1))
    return ranked


def catch_up(
    model: SeqCopyNet, vocabulary: Vocabulary, hypotheses: Sequence[Hypothesis], source: Encoded
) -> tuple[Tensor, Tensor]:
    """Step the decoder through each hypothesis's unread words. Gives the memory and the attention after the last."""
    memory = torch.stack([hypothesis.memory for hypothesis in hypotheses]).float()
    attention = torch.zeros_like(source.mask, dtype=torch.float)
    for offset in range(max(len(hypothesis.unread) for hypothesis in hypotheses)):
        behind = {row: one.unread[offset] for row, one in enumerate(hypotheses) if offset < len(one.unread)}
        rows, words = send([list(behind), vocabulary.ids_of(behind.values())], memory.device)
        read, watched = model.read(words[:, None], memory[rows], source.select(rows) if offset else source)
        memory[rows], attention[rows] = read[:, 0].float(), watched[:, 0]
    for hypothesis, row in zip(hypotheses, memory):
        hypothesis.memory, hypothesis.unread = row, ()
    return memory, attention


def send(numbers: Sequence, device: torch.device) -> Tensor:
    return torch.tensor(numbers).to(device, non_blocking=device.type == "cuda")  # elsewhere, not waiting is unsafe


def constrain(actions: Actions, length: int, decoding: Decoding) -> Actions:
    """An output has from 1 to max_length words."""
    room = decoding.max_length - length
    actions.copy[..., room:].fill_(IMPOSSIBLE)
    if room == 0:
        actions.generate[..., END + 1 :].fill_(IMPOSSIBLE)
    if length == 0:
        actions.generate[..., END].fill_(IMPOSSIBLE)
    if not decoding.allows_unknown(can_copy=actions.copy.size(3) > 0):
        actions.generate[..., UNKNOWN].fill_(IMPOSSIBLE)
    return actions


def proposals(
    actions: Actions, attention: Tensor, beams: Sequence[Beam], vocabulary: Vocabulary, beam: int
) -> list[Proposal]:
    """Each row's K best words and K best spans."""
    generate, copy = actions.generate[:, 0], actions.copy[:, 0]  # (R, V), (R, S, L)
    if beam == 1 and copy.size(2):  # the poster's greedy order: the gate, then the start, then the end
        starts = copy.logsumexp(2)
        copies = starts.logsumexp(1, keepdim=True) > generate.logsumexp(1, keepdim=True)
        chosen = copies & (torch.arange(copy.size(1), device=copy.device) == starts.argmax(1, keepdim=True))
        generate, copy = generate.masked_fill(copies, IMPOSSIBLE), copy.masked_fill(~chosen[..., None], IMPOSSIBLE)
    words, spans = (part.topk(min(beam, part.size(1))) for part in (generate, copy.flatten(1)))
    # As one tensor, since each that Python reads makes it wait for a GPU.
    values, indices = torch.cat([words.values, spans.values], 1), torch.cat([words.indices, spans.indices], 1)
    watched = attention.argmax(1, keepdim=True).expand_as(indices)
    found, longest, word_count = [], copy.size(2), words.values.size(1)
    for row, columns in enumerate(torch.stack([values, indices.float(), watched.float()], dim=2).tolist()):
        for column, (log_prob, index, position) in enumerate(columns):
            if not log_prob > IMPOSSIBLE / 2:
                continue
            if column < word_count:
                action = Action((vocabulary.words[int(index)],), False, int(position))
            else:
                start, extra = divmod(int(index), longest)
                action = Action(beams[row].tokens[start : start + extra + 1], True, start)
            found.append(Proposal(row, int(index), action, log_prob))
    return found


def ban_refused(actions: Actions, proposed: Sequence[Proposal], live: Sequence[tuple[Beam, Hypothesis]]) -> bool:
    """Greedy decoding has no second hypothesis to fall back on. So it rules out a banned action, and chooses again."""
    refused = False
    for row, index, action, _ in proposed:
        beam, hypothesis = live[row]
        if not beam.decoding.allows(beam.spelt([*hypothesis.path, action]), beam.answer):
            (actions.copy if action.copied else actions.generate)[row].view(-1)[index].fill_(IMPOSSIBLE)
            refused = True
    return refused
