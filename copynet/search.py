"""Beam search, when one action can write several words.

A five-word copy should not compete with a one-word step. So the search visits the output's lengths
in order. At each length it takes the K best candidates that have exactly so many words, and extends
them. A new candidate then waits for its own length (candidates.py), and merges with any other that
has the same words. With no pruning, the scores are therefore those of marginal.py.
This search is not on the poster. It follows Panthaplackel et al., "Copy That!" (2021).

Shapes: B sentences, R hypotheses of all the sentences together, S source words, V words that can be
generated, and L words in the longest span.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from copynet.candidates import COPIED, Candidates, Hasher, Proposals, merge, propose
from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding, Words
from copynet.seq2seq import IMPOSSIBLE, Encoded
from copynet.tokens import Source
from copynet.vocabulary import CONTROL_WORDS, END, UNKNOWN, Vocabulary, mask_of, pad

END_WORD = CONTROL_WORDS[END]
UNKNOWN_WORD = CONTROL_WORDS[UNKNOWN]


class Action(NamedTuple):
    words: Words
    copied: bool
    position: int  # where a copy starts. For a word, the source word with the most attention


@dataclass(slots=True)
class Hypothesis:
    sentence: int  # the index of its source
    words: Words
    hash: int  # of the words
    log_prob: float  # summed over all the paths that have been found to write the words
    path: tuple[Action, ...]  # the likeliest of those
    path_log_prob: float
    memory: Tensor  # the decoder's
    unread: Words  # the last of the words, which the decoder has yet to read into that memory

    def score(self, decoding: Decoding) -> float:
        return self.log_prob / len(self.words) ** decoding.length_penalty


class Beam:
    """The search for one sentence."""

    def __init__(self, source: Source, vocabulary: Vocabulary, decoding: Decoding) -> None:
        self.tokens = tuple(source.tokens)
        self.answer = source.answer
        self.vocabulary = vocabulary
        self.decoding = decoding
        self.live: list[Hypothesis] = []  # of the current length
        self.finished: list[Hypothesis] = []
        self.room = 0  # for more hypotheses of the current length
        self.is_done = False

    def action(self, word: int, position: int, size: int) -> Action:
        if word == COPIED:
            return Action(self.tokens[position : position + size], True, position)
        return Action((self.vocabulary.words[word],), False, position)

    def start_length(self) -> None:
        self.live = []
        self.room = 0 if self.is_done else self.decoding.beam

    def offer(self, hypothesis: Hypothesis) -> None:
        was_checked = self.decoding.beam == 1  # a greedy search proposes only what is allowed
        if not was_checked and not self.allows(hypothesis.words, hypothesis.path):
            return
        self.room -= 1
        if hypothesis.words[-1] == END_WORD:
            self.finished.append(hypothesis)
        else:
            self.live.append(hypothesis)

    def allows(self, words: Words, path: Sequence[Action]) -> bool:
        """The settings may ban repeats, and a question that contains its own answer.

        An unknown word is later replaced by a source word, so that spelling must pass too.
        """
        if UNKNOWN_WORD in words and not self.decoding.allows(self.spell(path), self.answer):
            return False
        return self.decoding.allows(words, self.answer)

    def spell(self, path: Sequence[Action]) -> Words:
        """A path's words, with the most attended source word in place of each unknown one."""
        words: list[str] = []
        for action in path:
            if action.words == (UNKNOWN_WORD,):
                words.append(self.tokens[action.position])
            else:
                words += action.words
        return tuple(words)

    def stop_if_beaten(self, best_waiting: float) -> None:
        """K finished hypotheses are enough, unless an unfinished one is doing better than all."""
        if self.is_done or len(self.finished) < self.decoding.beam:
            return
        best_finished = max(hypothesis.score(self.decoding) for hypothesis in self.finished)
        live_scores = [hypothesis.score(self.decoding) for hypothesis in self.live]
        if max([best_waiting, *live_scores]) <= best_finished:
            self.is_done = True
            self.live = []

    def ranked(self) -> list[Hypothesis]:
        return sorted(self.finished, key=lambda hypothesis: -hypothesis.score(self.decoding))


@torch.no_grad()
def search(
    model: SeqCopyNet, vocabulary: Vocabulary, sources: Sequence[Source], decoding: Decoding
) -> list[list[Hypothesis]]:
    """Each source's finished hypotheses, the best first. A beam of 1 decodes greedily."""
    encoded, memories = model.encode(*vocabulary.tensors(sources, model.embedding.weight.device))
    beams = [Beam(source, vocabulary, decoding) for source in sources]
    longest = model.config.longest_copy
    output_words = vocabulary.words[: vocabulary.output_size]
    hasher = Hasher(output_words, [beam.tokens for beam in beams], longest, decoding.max_length)
    live = []
    for sentence, memory in enumerate(memories):  # the end symbol is the decoder's start word too
        hash = hasher.empty_hashes[sentence]
        live.append(Hypothesis(sentence, (), hash, 0.0, (), 0.0, memory, unread=(END_WORD,)))

    waiting: list[Candidates] = []
    parents: dict[int, list[Hypothesis]] = {}  # the live hypotheses of the last few lengths
    for length in range(decoding.max_length + 1):
        # 1. Extend each live hypothesis by its best words and spans.
        if live:  # there are none if every candidate has copied past this length
            generate, copy, attention = next_actions(model, vocabulary, live, encoded)
            constrain(generate, copy, length, decoding)
            if decoding.beam == 1:
                actions = propose_greedily(generate, copy, attention, live, beams)
            else:
                actions = propose(generate, copy, attention, decoding.beam)
            waiting.append(extend(live, actions, hasher))
        parents[length] = live
        parents.pop(length - longest - 1, None)

        # 2. Of the candidates that have one word more, each sentence's K best enter its beam.
        candidates = merge(waiting)
        is_due = candidates.length == length + 1
        fill_beams(beams, candidates.where(is_due), parents)
        longer = candidates.where(~is_due)
        waiting = [longer]

        # 3. Stop the sentences that are done.
        for beam, best in zip(beams, longer.best_scores(len(beams), decoding.length_penalty)):
            beam.stop_if_beaten(best)
        live = [hypothesis for beam in beams for hypothesis in beam.live]
        if not live and len(longer.length) == 0:
            break

    results = []
    for beam, source in zip(beams, sources):
        if beam.finished or decoding.beam == 1:
            results.append(beam.ranked())
        else:  # the bans left nothing, and a greedy search steps around them
            results += search(model, vocabulary, [source], replace(decoding, beam=1))
    return results


def next_actions(
    model: SeqCopyNet, vocabulary: Vocabulary, live: Sequence[Hypothesis], encoded: Encoded
) -> tuple[Tensor, Tensor, Tensor]:
    """The log-probabilities of words, (R, V), and spans, (R, S, L), and the attention, (R, S)."""
    memory, attention = catch_up(model, vocabulary, live, encoded)

    # The model can score many steps of a sentence at once. We pass the sentence's K hypotheses as
    # if they were K steps, so that they share its work on the source.
    rows_of: dict[int, list[int]] = {}
    for row, hypothesis in enumerate(live):
        rows_of.setdefault(hypothesis.sentence, []).append(row)
    groups = list(rows_of.values())
    rows = pad(groups, 0).to(memory.device)  # (B, K)
    source = encoded.select(send(list(rows_of), memory.device))
    actions = model.actions(memory[rows], attention[rows], source)
    is_real = mask_of(groups)  # (B, K)
    return actions.generate[is_real], actions.copy[is_real], attention


def catch_up(
    model: SeqCopyNet, vocabulary: Vocabulary, live: Sequence[Hypothesis], encoded: Encoded
) -> tuple[Tensor, Tensor]:
    """The copy run: the decoder reads each hypothesis's unread words, one at a time.

    Returns its memory and its attention after the last of them.
    """
    unread = [hypothesis.unread for hypothesis in live]
    memory = torch.stack([hypothesis.memory for hypothesis in live]).float()
    attention = memory.new_zeros(len(live), encoded.mask.size(1))
    for offset in range(max(map(len, unread))):
        behind = [row for row, words in enumerate(unread) if offset < len(words)]
        rows = send(behind, memory.device)
        words = send(vocabulary.ids_of(unread[row][offset] for row in behind), memory.device)
        sentences = send([live[row].sentence for row in behind], memory.device)
        memories, attentions = model.read(words[:, None], memory[rows], encoded.select(sentences))
        memory[rows] = memories[:, 0].float()
        attention[rows] = attentions[:, 0]
    for hypothesis, its_memory in zip(live, memory):
        hypothesis.memory = its_memory
        hypothesis.unread = ()
    return memory, attention


def send(numbers: Sequence[int], device: torch.device) -> Tensor:
    """Only for a CUDA GPU is it safe not to wait for the copy."""
    return torch.tensor(numbers).to(device, non_blocking=device.type == "cuda")


def constrain(generate: Tensor, copy: Tensor, length: int, decoding: Decoding) -> None:
    """An output has from 1 to max_length words."""
    room = decoding.max_length - length
    copy[:, :, room:].fill_(IMPOSSIBLE)
    if room == 0:  # END is the first id, and the only word that may still come
        generate[:, END + 1 :].fill_(IMPOSSIBLE)
    if length == 0:
        generate[:, END].fill_(IMPOSSIBLE)
    can_copy = copy.size(2) > 0  # if not, "unknown" is the only way to write a rare word
    if decoding.tidy and can_copy:
        generate[:, UNKNOWN].fill_(IMPOSSIBLE)


def extend(live: Sequence[Hypothesis], actions: Proposals, hasher: Hasher) -> Candidates:
    """A candidate for each hypothesis with each of its actions."""
    length = len(live[0].words)
    # Each of these is (R, 1), beside the (R, 2K) actions: K words and K spans.
    sentence = torch.tensor([[parent.sentence] for parent in live])
    hash_so_far = torch.tensor([[parent.hash] for parent in live])
    log_prob = torch.tensor([[parent.log_prob] for parent in live], dtype=torch.double)
    path_log_prob = torch.tensor([[parent.path_log_prob] for parent in live], dtype=torch.double)
    grid = Candidates(
        sentence=sentence,
        length=length + actions.size,
        hash=hash_so_far + hasher.added_by(actions, sentence, length),  # it is a sum over words
        log_prob=log_prob + actions.log_prob,
        path_log_prob=path_log_prob + actions.log_prob,
        word=actions.word,
        position=actions.position,
        size=actions.size,
        parent=torch.arange(len(live))[:, None],
    )
    return Candidates(*[column.flatten() for column in torch.broadcast_tensors(*grid)])


def fill_beams(
    beams: Sequence[Beam], candidates: Candidates, parents: dict[int, list[Hypothesis]]
) -> None:
    for beam in beams:
        beam.start_length()
    one_word_shorter = {(other.sentence, other.words): other for other in parents[max(parents)]}
    for row in candidates.best_first():
        sentence, length, hash, log_prob, path_log_prob, word, position, size, parent_row = row
        beam = beams[sentence]
        if beam.room > 0:
            parent = parents[length - size][parent_row]
            action = beam.action(word, position, size)
            words = parent.words + action.words
            path = (*parent.path, action)
            # The decoder's memory depends on the words alone. So if any hypothesis has read all
            # but the last of them, we can start from its memory in place of the parent's.
            nearest = one_word_shorter.get((sentence, words[:-1]), parent)
            memory = nearest.memory
            unread = words[len(nearest.words) :]
            child = Hypothesis(sentence, words, hash, log_prob, path, path_log_prob, memory, unread)
            beam.offer(child)


# The poster's greedy decoding.


def propose_greedily(
    generate: Tensor,
    copy: Tensor,
    attention: Tensor,
    live: Sequence[Hypothesis],
    beams: Sequence[Beam],
) -> Proposals:
    """There is no second hypothesis to fall back on. So a banned action is ruled out at once."""
    while True:
        actions = greedy_action(generate, copy, attention)
        columns = [column[:, 0].tolist() for column in actions]
        was_refused = False
        for row, (log_prob, word, position, size) in enumerate(zip(*columns)):
            beam = beams[live[row].sentence]
            path = [*live[row].path, beam.action(word, position, size)]
            is_possible = log_prob > IMPOSSIBLE / 2  # it is finite, and sums move it a little
            if is_possible and not beam.decoding.allows(beam.spell(path), beam.answer):
                was_refused = True
                if word == COPIED:
                    copy[row, position, size - 1].fill_(IMPOSSIBLE)
                else:
                    generate[row, word].fill_(IMPOSSIBLE)
        if not was_refused:
            return actions


def greedy_action(generate: Tensor, copy: Tensor, attention: Tensor) -> Proposals:
    """One action for each hypothesis: the gate decides first, then the start, and then the end."""
    if copy.size(2) > 0:
        starts = copy.logsumexp(dim=2)  # (R, S)
        copies = starts.logsumexp(dim=1) > generate.logsumexp(dim=1)  # (R,)
        positions = torch.arange(copy.size(1), device=copy.device)
        is_best_start = positions == starts.argmax(dim=1, keepdim=True)  # (R, S)
        is_chosen = copies[:, None] & is_best_start
        generate = generate.masked_fill(copies[:, None], IMPOSSIBLE)
        copy = copy.masked_fill(~is_chosen[:, :, None], IMPOSSIBLE)
    word_and_span = propose(generate, copy, attention, beam=1)
    better = word_and_span.log_prob.argmax(dim=1, keepdim=True)
    return Proposals(*[column.gather(dim=1, index=better) for column in word_and_span])
