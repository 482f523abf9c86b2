"""The lines of a PDF, joined into paragraphs across columns and pages. No line is left out."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import regex

from seqco.app.documents.margins import Line
from seqco.app.documents.wrapped import join_wrapped, words_in

Paragraph = list[Line]

SIZE_STEP = 1.08  # one size of type is another if it is this much larger
MOST_ASIDES = 100  # paragraphs in the middle of one sentence, as the rows of a table may be
ENDS_A_SENTENCE = regex.compile(r"""[\p{Sentence_Terminal}…]["'”’»)\]]*$""")
ITEM = regex.compile(r"[•◦▪‣●○■▶►–*\uf020-\uf0ff-]\s|\(?(?:\d{1,2}|[a-z])[.)]\s|\[\d+\]\s")
CAPTION_OR_ROW = regex.compile(
    r"""  (?i:Table|Figure|Fig\.) [ ]? [\dIVX.]+ [:.—] [ ]? \p{Lu}
        | (?! .* (?: \b \p{Ll}{2} | \p{Lo} | [,.!?] (?:[ ]|$) ) )  # only labels and figures
    """,
    regex.VERBOSE,
)
FOOTNOTE = regex.compile(r"(?:\d{1,3}|[*∗†‡§]) ?[\p{Lu}‘“]")


def paragraph_texts(lines: Sequence[Line]) -> list[str]:
    steps = [(line.y - before.y) / line.size for before, line in pairwise(lines)]
    spacing = median([step for step in steps if 0.8 < step < 3] or [1.2])  # in sizes of type
    short = {line for index, line in enumerate(lines) if is_short(line, lines, index)}

    paragraphs: list[Paragraph] = []
    current: Paragraph = []
    for line in lines:
        if not current or not continues(current, line, spacing, short):
            current = broken_off(paragraphs, line, short)
        if not current:
            paragraphs.append(current)
        current.append(line)

    words = words_in(line.text for line in lines)
    return [join_wrapped([line.text for line in paragraph], words) for paragraph in paragraphs]


def is_short(line: Line, lines: Sequence[Line], index: int) -> bool:
    """A line that leaves room for another word, beside those around it, was ended on purpose."""
    nearby = [other for other in lines[max(0, index - 3) : index + 3] if same_size(line, other)]
    widest = max(other.right - other.left for other in nearby)
    return line.right - line.left + 3 * line.size < 0.8 * widest


def continues(paragraph: Paragraph, line: Line, spacing: float, short: set[Line]) -> bool:
    """Whether a line goes on with the paragraph of the line just above it."""
    before = paragraph[-1]
    step = (line.y - before.y) / max(before.size, line.size)
    if line.page != before.page or not 0 < step < 1.25 * spacing or ITEM.match(line.text):
        return False
    if line.text[0].islower():
        return True
    # After a paragraph's first line, an indent is a hanging one.
    is_indented = line.left - before.left > 0.8 * line.size and len(paragraph) > 1
    return same_size(before, line) and not (before in short or is_indented or "\t" in line.text)


def same_size(one: Line, other: Line) -> bool:
    return max(one.size, other.size) < SIZE_STEP * min(one.size, other.size)


def broken_off(paragraphs: list[Paragraph], line: Line, short: set[Line]) -> Paragraph:
    """The paragraph whose sentence this line goes on with, or else a new one.

    A footnote or a figure may stand in the break between two columns. It then comes after.
    """
    earlier = reversed(paragraphs[-MOST_ASIDES:])
    paragraph = next((other for other in earlier if not is_aside(other, line)), [])
    if not paragraph or ITEM.match(line.text) or CAPTION_OR_ROW.match(line.text):
        return []
    before = paragraph[-1]
    if ENDS_A_SENTENCE.search(before.text) or not same_size(before, line):
        return []
    starts_column = line.page != before.page or line.y < before.y
    if line.text[0].islower():
        is_broken = starts_column or paragraph is paragraphs[-1]
    else:  # a slide's title has no full stop either
        is_long = len(paragraph) > 1 or len(before.text) > 50
        is_broken = starts_column and is_long and before not in short
    return paragraph if is_broken else []


def is_aside(paragraph: Paragraph, line: Line) -> bool:
    """Whether it could be a footnote, a caption or a table in the text that `line` belongs to."""
    first = paragraph[0]
    is_footnote = FOOTNOTE.match(first.text) and ENDS_A_SENTENCE.search(paragraph[-1].text)
    is_set_apart = first.size * SIZE_STEP < line.size or first.angle != line.angle
    ends = f"{first.text} {paragraph[-1].text}"
    return bool(is_set_apart or is_footnote or CAPTION_OR_ROW.match(ends))
