"""SeqCopyNet's sum over paths and its beam search, with nothing to make them fast.

test_copying.py holds copynet/marginal.py and copynet/search.py to these functions.
"""

import math
from collections import defaultdict

import torch

from copynet.vocabulary import CONTROL_WORDS, END

END_WORD = CONTROL_WORDS[END]


def all_paths(source, words, can_generate, longest, step=0):
    """Every path that spells `words`, as a list of (step, start, size). A size of 0 generates."""
    if step == len(words):
        return [[(step, 0, 0)]]  # the end symbol
    ways = []
    for start in range(len(source)):
        room = min(longest, len(source) - start)
        for size in range(1, room + 1):
            if source[start : start + size] == words[step : step + size]:
                ways.append((start, size))
    if words[step] in can_generate or not ways:  # with no other way, generate "unknown"
        ways.append((0, 0))
    paths = []
    for start, size in ways:
        for rest in all_paths(source, words, can_generate, longest, step + max(size, 1)):
            paths.append([(step, start, size), *rest])
    return paths


def log_prob(path, actions, target):
    """The log-probability of one path, for the first sentence of a batch."""
    total = 0
    for step, start, size in path:
        if size == 0:
            total += actions.generate[0, step, target.words[0, step]]
        else:
            total += actions.copy[0, step, start, size - 1]
    return total


@torch.no_grad()
def naive_search(model, vocabulary, source, beam, max_length, penalty):
    """Hypotheses compete only at equal length, and paths that spell the same words add up."""
    encoded, first_memory = model.encode(*vocabulary.tensors([source], "cpu"))
    waiting = defaultdict(float, {(): 1.0})  # the probability of each beginning
    finished = []
    for length in range(max_length + 2):
        due = [words for words in waiting if len(words) == length]
        for words in sorted(due, key=waiting.get, reverse=True)[:beam]:
            if END_WORD in words:
                score = math.log(waiting[words]) / length**penalty
                finished.append((score, words[:-1]))
                continue
            # The copy run: the decoder reads every word, however it was written.
            previous = torch.tensor([[END, *vocabulary.ids_of(words)]])
            memory, attention = model.read(previous, first_memory, encoded)
            actions = model.actions(memory, attention, encoded)
            for kind in all_actions(actions, vocabulary, source):
                allowed = [(p, more) for p, more in kind if fits(words + more, max_length)]
                for p, more in sorted(allowed, reverse=True)[:beam]:
                    waiting[words + more] += waiting[words] * p
    _, best_words = max(finished)
    return best_words


def all_actions(actions, vocabulary, source):
    """Two lists of (probability, words) for the last step: every word, and every span."""
    generated = []
    for p, word in zip(actions.generate[0, -1].exp().tolist(), vocabulary.words):
        generated.append((p, (word,)))
    copied = []
    for start, of_each_size in enumerate(actions.copy[0, -1].exp().tolist()):
        for size, p in enumerate(of_each_size, start=1):
            if p > 0:  # or else it would end after the sentence
                copied.append((p, tuple(source.tokens[start : start + size])))
    return generated, copied


def fits(words, max_length):
    return 1 <= len(words) - words.count(END_WORD) <= max_length
