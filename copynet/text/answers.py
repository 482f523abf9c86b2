"""Finding an answer in its text as a person would, and the sentence around it."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from seqco.common.errors import check
from seqco.common.reading.examples import Example

Span = tuple[int, int]

LOOK_ALIKE = str.maketrans(
    dict.fromkeys("‘’‚ʼ`´", "'") | dict.fromkeys("“”„«»", '"') | dict.fromkeys("‐‑‒–—−", "-")
)


def find_answer(example: Example, exact: bool = False) -> Span:
    """Its start and end: at its offset, or else nearest to it, or else at its first occurrence.

    If it must be `exact`, only its case may differ, and a wrong offset is an error.
    """
    source = example.source
    answer = example.answer.strip()
    offset = example.answer_start
    if offset >= 0 and source.startswith(example.answer, offset):
        leading_spaces = len(example.answer) - len(example.answer.lstrip())
        return offset + leading_spaces, offset + leading_spaces + len(answer)
    if offset >= 0:
        check(not exact, f"{example.place}: the answer is not at its answer_start")
    else:  # first as it is written, and as whole words
        no_letter_before = rf"(?<!\w.{{{len(answer)}}})"  # it looks back over the answer
        found = re.search(rf"{re.escape(answer)}(?!\w){no_letter_before}", source, re.DOTALL)
        if found:
            return found.span()

    if exact:
        spans = [found.span() for found in re.finditer(re.escape(answer), source, re.IGNORECASE)]
    else:
        spans = look_alikes(answer, source)
    fix = "copy it from there exactly"
    check(spans, f"{example.place}: the answer is not in its sentence; {fix}")
    whole = [span for span in spans if is_whole_words(source, *span)]  # "art" is not in "party"
    return min(whole or spans, key=lambda span: abs(span[0] - offset))


def is_whole_words(text: str, start: int, end: int) -> bool:
    neighbours = text[start - 1 : start] + text[end : end + 1]
    return not re.search(r"\w", neighbours)


def look_alikes(answer: str, source: str) -> list[Span]:
    """The places where the source looks like the answer."""
    text, origins = folded(source)
    wanted, _ = folded(answer)
    if not wanted:
        return []
    spans = []
    for found in re.finditer(re.escape(wanted), text):
        spans.append((origins[found.start()], origins[found.end() - 1] + 1))
    return spans


def folded(text: str) -> tuple[str, list[int]]:
    """The text without the differences that a reader misses, and where each character came from."""
    characters: list[str] = []
    origins = []
    for position, character in enumerate(text):
        decomposed = unicodedata.normalize("NFKD", character.translate(LOOK_ALIKE))
        for plain in decomposed.casefold():
            if plain.isspace():
                plain = " "
            is_invisible = unicodedata.category(plain) == "Cf"
            is_second_space = plain == " " and characters[-1:] == [" "]
            if not is_invisible and not is_second_space:
                characters.append(plain)
                origins.append(position)
    return "".join(characters), origins


def around_answer(example: Example, start: int, end: int, sentence_ends: Sequence[int]) -> Example:
    """The example with only the sentences that hold its answer."""
    answer = example.source[start:end]
    if example.tags:  # they belong to the whole line, so it stays whole
        return example._replace(answer=answer, answer_start=start)
    boundaries = [0, *sentence_ends]
    first = boundaries[bisect_right(boundaries, start) - 1]
    last = boundaries[bisect_left(boundaries, end)]
    sentence = example.source[first:last].lstrip()
    sentence_start = last - len(sentence)
    return example._replace(source=sentence, answer=answer, answer_start=start - sentence_start)
