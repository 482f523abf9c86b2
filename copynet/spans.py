"""The gold objective: write each target by one path of actions, and make that path likely.

The data has a target's words, and not the actions that wrote them, so a rule chooses the path.
The poster gives no objective. This is our reconstruction, and marginal.py has the alternative.
Shapes: B sentences, S source words, T target words with the end symbol.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from copynet.copying import Actions
from copynet.vocabulary import END, UNKNOWN, Vocabulary, mask_of, pad

Words = Sequence[str]


class GoldAction(NamedTuple):
    step: int  # the position in the target of the first word that it writes
    start: int  # where in the source the copy starts
    size: int  # the number of words that it copies, or 0 if it generates one


def gold_actions(
    source: Words, target: Words, can_generate: Sequence[bool], longest: int
) -> list[GoldAction]:
    """From the left, copy the longest match. But generate a one-word match if that is possible.

    A word with no match is generated, as "unknown" if need be.
    """
    actions = []
    step = 0
    while step < len(target):
        start, size = longest_match(source, target[step : step + longest])
        if size == 1 and can_generate[step]:
            size = 0
        actions.append(GoldAction(step, start, size))
        step += max(size, 1)
    actions.append(GoldAction(step, start=0, size=0))  # generate the end symbol
    return actions


def longest_match(source: Words, wanted: Words) -> tuple[int, int]:
    """The start and size of the source's first longest span that `wanted` begins with."""
    best_start = 0
    best_size = 0
    for start, word in enumerate(source):
        if wanted and word == wanted[0]:
            size = common_prefix(wanted, source[start:])
            if size > best_size:
                best_start = start
                best_size = size
    return best_start, best_size


def common_prefix(first: Words, second: Words) -> int:
    """How many words both begin with."""
    size = 0
    for word, other in zip(first, second):
        if word != other:
            break
        size += 1
    return size


class Target(NamedTuple):
    """A batch of targets, with what the decoder and both objectives need."""

    previous: Tensor  # (B, T): the word that the decoder reads before each step
    words: Tensor  # (B, T): the word to generate at each step, or UNKNOWN if it cannot be generated
    mask: Tensor  # (B, T)
    # The gold paths, with a column for each action.
    generated: Tensor  # (2, generated words): the sentence and step of each
    copied: Tensor  # (4, copies): the sentence, step, start and size of each
    # For marginal.py.
    same: Tensor  # (B, T, S): True where the source has the step's word
    longest: int  # the most words in a copy


def gold_loss(actions: Actions, target: Target) -> Tensor:
    """(B,): the negative log-probability of each sentence's gold path."""
    loss = actions.generate.new_zeros(len(target.words))

    sentence, step = target.generated
    word = target.words[sentence, step]
    log_probs = actions.generate[sentence, step, word]  # one for each generated word
    loss = loss.index_add(dim=0, index=sentence, source=-log_probs)

    sentence, step, start, size = target.copied
    log_probs = actions.copy[sentence, step, start, size - 1]  # index 0 is a copy of one word
    return loss.index_add(dim=0, index=sentence, source=-log_probs)


def build_target(
    sources: Sequence[Words],
    targets: Sequence[Words],
    vocabulary: Vocabulary,
    longest: int,
    device: torch.device | str = "cpu",
) -> Target:
    rows = [[*vocabulary.ids_of(target), END] for target in targets]
    ids = pad(rows, END)  # (B, T)
    # The decoder can read every word of the vocabulary, but generate only the first ones.
    words = torch.where(ids < vocabulary.output_size, ids, UNKNOWN)
    same = same_words(sources, targets)

    # As in decoding, the decoder reads a word itself if that can be generated or copied, and
    # otherwise it reads "unknown".
    can_copy = same.any(dim=2) & (longest > 0)  # (B, T). A model that cannot copy has 0
    written = torch.where(can_copy, ids, words)
    previous = F.pad(written[:, :-1], (1, 0), value=END)  # shifted right. END is the start too

    can_generate = (words != UNKNOWN).tolist()
    generated = []
    copied = []
    for sentence, (source, target) in enumerate(zip(sources, targets)):
        for step, start, size in gold_actions(source, target, can_generate[sentence], longest):
            if size == 0:
                generated.append((sentence, step))
            else:
                copied.append((sentence, step, start, size))

    return Target(
        previous=previous.to(device),
        words=words.to(device),
        mask=mask_of(rows).to(device),
        generated=as_columns(generated, height=2).to(device),
        copied=as_columns(copied, height=4).to(device),
        same=same.to(device),
        longest=longest,
    )


def as_columns(actions: Sequence[tuple[int, ...]], height: int) -> Tensor:
    """(height, actions), even if there is no action."""
    return torch.tensor(actions, dtype=torch.long).view(-1, height).T


def same_words(sources: Sequence[Words], targets: Sequence[Words]) -> Tensor:
    """(B, T, S). It compares the words themselves, since all unknown words have the same id."""
    number_of: dict[str, int] = {}
    for source in sources:
        for word in source:
            number_of.setdefault(word, len(number_of))
    padding = -1  # of the sources
    absent = -2  # a target word that no source has, the end symbol, or padding

    source_rows = []
    target_rows = []
    for source, target in zip(sources, targets):
        source_rows.append([number_of[word] for word in source])
        target_rows.append([number_of.get(word, absent) for word in target] + [absent])
    source_numbers = pad(source_rows, padding)  # (B, S)
    target_numbers = pad(target_rows, absent)  # (B, T)
    return target_numbers[:, :, None] == source_numbers[:, None, :]
