"""`--split-long`: a document that is over the model's limit, as even parts that are not."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate

from seqco.common.reading.sentences import sentence_ends
from seqco.weights.tokenizer import Tokenizer

PARAGRAPH_WORTH = 0.15  # a part may be this much further from its even size, to end where a paragraph does


def even_parts(text: str, tokenizer: Tokenizer, limit: int) -> list[str]:
    """As few as will do. Together they are the whole text, in order."""
    if not tokenizer.is_over(text, limit):
        return [text]
    room = limit - 2  # <s> and </s>

    def size(piece: str) -> int:  # a first word, which has lost its space, can take more tokens
        return max(len(tokenizer.encode(spelt, limit + 1)) for spelt in (piece, piece.lstrip())) - 2

    ends = sentence_ends(text)
    units = [
        unit for start, end in zip([0, *ends], ends) if start < end for unit in fitting(text[start:end], size, room)
    ]
    before = [0, *accumulate(min(room, size(unit)) for unit in units)]  # tokens before each unit
    # Filled from the back, the last n parts start at starts[n] at the earliest.
    starts = [len(units)]
    while starts[-1]:
        starts.append(bisect_left(before, before[starts[-1]] - room))
    parts, start = [], 0
    for left in range(len(starts) - 1, 0, -1):
        even, best, least = (before[-1] - before[start]) / left, start, math.inf
        for end in range(max(start + 1, starts[left - 1]), len(units) + 1):
            if before[end] - before[start] > room:
                break
            miss = abs(before[end] - before[start] - even) - PARAGRAPH_WORTH * even * units[end - 1].endswith("\n")
            best, least = (end, miss) if miss < least else (best, least)
        parts.append("".join(units[start:best]).strip())
        start = best
    return [part for part in parts if part]


def fitting(sentence: str, size: Callable[[str], int], room: int) -> Iterator[str]:
    """A sentence that is too long falls into words, and a word into stretches of characters."""
    for word in [sentence] if size(sentence) <= room else re.findall(r"\s*\S+|\s+", sentence):
        step = max(1, room // 4)  # a character is four tokens at most
        yield from [word] if size(word) <= room else (word[at : at + step] for at in range(0, len(word), step))
