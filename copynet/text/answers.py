"""Finding an answer in its text as a person would, and the sentence around it."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from seqco.common.errors import check
from seqco.common.reading.examples import Example

LOOK_ALIKE = str.maketrans("‘’‚ʼ`´“”„«»‐‑‒–—−", "''''''" + '"""""' + "------")


def find_answer(example: Example, exact: bool = False) -> tuple[int, int]:
    """Its start and end: at its offset, else nearest to its offset, else at its first occurrence.

    If it must be `exact`, only its case may differ from the source's, and a wrong offset is an error.
    """
    source, answer, offset = example.source, example.answer.strip(), example.answer_start
    if offset >= 0 and source.startswith(example.answer, offset):
        start = offset + len(example.answer) - len(example.answer.lstrip())
        return start, start + len(answer)
    check(offset < 0 or not exact, f"{example.place}: the answer is not at its answer_start")
    # As whole words if possible, so that "art" is not found in "party"; with no offset, as it is written if possible.
    if offset < 0 and (found := re.search(rf"{re.escape(answer)}(?!\w)(?<!\w.{{{len(answer)}}})", source, re.DOTALL)):
        return found.span()
    if exact:
        spans = [found.span() for found in re.finditer(re.escape(answer), source, re.IGNORECASE)]
    else:
        (text, origins), (wanted, _) = folded(source), folded(answer)
        spans = [
            (origins[one.start()], origins[one.end() - 1] + 1) for one in re.finditer(re.escape(wanted), text) if wanted
        ]
    whole = [
        (start, end) for start, end in spans if not re.search(r"\w", source[start - 1 : start] + source[end : end + 1])
    ]
    check(spans, f"{example.place}: the answer is not in its sentence; copy it from there exactly")
    return min(whole or spans, key=lambda span: abs(span[0] - offset))


def folded(text: str) -> tuple[str, list[int]]:
    """The text without the differences that a reader does not see, and the position that each character came from."""
    characters, origins = [""], []
    for position, character in enumerate(text):
        for plain in unicodedata.normalize("NFKD", character.translate(LOOK_ALIKE)).casefold():
            plain = " " if plain.isspace() else plain
            if unicodedata.category(plain) != "Cf" and not plain == characters[-1] == " ":
                characters.append(plain)
                origins.append(position)
    return "".join(characters), origins


def around_answer(example: Example, start: int, end: int, sentence_ends: Sequence[int]) -> Example:
    """With only the sentences that hold the answer. Tags belong to the whole line, so a tagged one stays whole."""
    answer, ends = example.source[start:end], [0, *sentence_ends]
    if example.tags:
        return example._replace(answer=answer, answer_start=start)
    first, last = ends[bisect_right(ends, start) - 1], ends[bisect_left(ends, end)]
    sentence = example.source[first:last].lstrip()
    return example._replace(source=sentence, answer=answer, answer_start=start - (last - len(sentence)))
