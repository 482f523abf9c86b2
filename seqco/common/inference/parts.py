"""Splitting a text that is too long for a model into even parts, at the ends of sentences."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate

import regex

from seqco.common.reading.sentences import sentences_of

CountTokens = Callable[[str], int]

PARAGRAPH_WORTH = 0.15  # a part may miss its even size by this share more, to end with a paragraph
MOST_TOKENS_IN_A_CHARACTER = 4  # one for each of its bytes


def even_parts(text: str, count_tokens: CountTokens, room: int) -> list[str]:
    """As few parts of at most `room` tokens as will do. Together they are the whole text."""
    if count_tokens(text) <= room:
        return [text]
    units = list(units_of(text, count_tokens, room))
    sizes = [min(room, size_of(unit, count_tokens)) for unit in units]
    before = [0, *accumulate(sizes)]  # the tokens before each unit

    # Fill parts from the back. Then the last n parts cannot start before earliest[n].
    earliest = [len(units)]
    while earliest[-1] > 0:
        earliest.append(bisect_left(before, before[earliest[-1]] - room))

    parts = []
    start = 0
    for remaining in range(len(earliest) - 1, 0, -1):
        even_size = (before[-1] - before[start]) / remaining
        best_end = start
        least_miss = math.inf
        for end in range(max(start + 1, earliest[remaining - 1]), len(units) + 1):
            size = before[end] - before[start]
            if size > room:
                break
            miss = abs(size - even_size)
            if units[end - 1].endswith("\n"):
                miss -= PARAGRAPH_WORTH * even_size
            if miss < least_miss:
                best_end = end
                least_miss = miss
        parts.append("".join(units[start:best_end]).strip())
        start = best_end
    return [part for part in parts if part]


def units_of(text: str, count_tokens: CountTokens, room: int) -> Iterator[str]:
    """The sentences. One that is too long falls into words, and such a word into stretches."""
    stretch = max(1, room // MOST_TOKENS_IN_A_CHARACTER)
    for sentence in sentences_of(text):
        if size_of(sentence, count_tokens) <= room:
            yield sentence
            continue
        for word in regex.findall(r"\s*\S+|\s+", sentence):
            if size_of(word, count_tokens) <= room:
                yield word
            else:
                yield from (word[start : start + stretch] for start in range(0, len(word), stretch))


def size_of(unit: str, count_tokens: CountTokens) -> int:
    """At the start of a part a unit loses its space, and can then take more tokens."""
    return max(count_tokens(unit), count_tokens(unit.lstrip()))
