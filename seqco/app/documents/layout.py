"""From the lines on a PDF's pages to its running text.

A PDF knows only where its lines stand. The steps here leave out what is printed around the text,
and join the lines into paragraphs, across columns and pages.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import regex

from seqco.app.documents.blocks import BACK_MATTER, CITES, ENDS_A_SENTENCE, has_sentence
from seqco.app.documents.wrapped import join_wrapped

EDGE_ROWS = 2  # at the top and at the bottom of a page, where headers and footers are
LONGEST_GAP = 8  # lines without a year or the like, inside a list of references
SIZE_STEP = 1.08  # one size of type is another if it is this much larger
NUMBER_AT_AN_END = regex.compile(r"^\W*(\d{1,5})\b|\b(\d{1,5})\W*$")
LEADS_TO_PAGE = regex.compile(r"(?:[.·…_] ?){4}\s*(?:\d+|[ivxl]+)$")  # "Results . . . . 7"
CONTENTS = regex.compile(r"(?:table of )?contents|list of (?:figures|tables)", regex.IGNORECASE)
ENDS_IN_PAGE = regex.compile(r"\s(?:\d{1,4}|[ivxl]{1,5})$")
APPENDIX = regex.compile(r"(?:appendi(?:x|ces)|annex|supplement\w*|chapter)\b.{0,80}", regex.I)
CAPTION = regex.compile(r"(?:Table|Figure|Fig\.|TABLE|FIGURE) ?[\dIVX]+(?:\.\d+)?[:.—] ?\p{Lu}")
FOOTNOTE = regex.compile(r"(?:\d{1,3}|[*∗†‡§]) ?[\p{Lu}‘“]|\d{1,3} ?(?:http|www)")
ITEM = regex.compile(r"[•◦▪‣●○■–*\uf0b7-]\s|\(?(?:\d{1,2}|[a-z])[.)]\s")
BROKEN_OFF = regex.compile(r"\b\p{Ll}+,?$|\w-$")  # the end of a line in mid-sentence
GOES_ON = regex.compile(r"\b(?:an?|the|of|to|in|on|by|for|from|with|and|or|that)$")
COMPOUND = regex.compile(r"\b\w{1,30}-\w{1,30}")
CITATION_MARK = regex.compile(
    r"""  [ ]? \[ \d{1,3} (?: [ ]? [,–-] [ ]? \d{1,3} ){0,20} [ ]? \]  # [3] or [3, 7]
        | (?<= \p{Ll}{4} [.,] ) \d{1,2} (?= \s | $ )                  # a footnote's number
    """,
    regex.VERBOSE,
)


class Line(NamedTuple):
    text: str
    page: int  # from 1
    left: float  # in points, as are the rest
    right: float
    y: float  # of its baseline, from the top of the page
    size: float  # of its type


Paragraph = list[Line]


def running_text(pages: Sequence[list[Line]]) -> str:
    pages = [whole_lines(page) for page in pages]
    furniture = headers_and_footers(pages)
    lines = [line for page in pages for line in page if line not in furniture]
    lines = without_references(without_contents(lines))
    if not lines:
        return ""
    paragraphs = without_asides(paragraphs_of(lines), usual_size(lines))
    compounds = set(
        COMPOUND.findall("\n".join(line.text for line in lines).lower(), overlapped=True)
    )
    texts = [text_of(paragraph, compounds) for paragraph in rejoined(only_prose(paragraphs))]
    return CITATION_MARK.sub("", "\n\n".join(texts))


def whole_lines(pieces: Iterable[Line]) -> list[Line]:
    """pdfium ends a line at a raised or lowered character too. This joins those pieces again."""
    rows: list[list[Line]] = []
    for piece in pieces:
        if rows and is_just_after(rows[-1][-1], piece):
            rows[-1].append(piece)
        else:
            rows.append([piece])
    lines = []
    for row in rows:
        texts = [row[0].text]
        for before, piece in pairwise(row):
            has_gap = piece.left - before.right > 0.2 * max(before.size, piece.size)
            texts.append(" " + piece.text if has_gap else piece.text)
        longest = max(row, key=lambda piece: len(piece.text))
        text = "".join(texts)
        lines.append(longest._replace(text=text, left=row[0].left, right=row[-1].right))
    return lines


def is_just_after(before: Line, piece: Line) -> bool:
    size = max(before.size, piece.size)
    return abs(piece.y - before.y) < 0.6 * size and -size < piece.left - before.right < size


def usual_size(lines: Iterable[Line]) -> float:
    characters: Counter[float] = Counter()
    for line in lines:
        characters[round(line.size, 1)] += len(line.text)
    [(size, _)] = characters.most_common(1)
    return size


# What is printed around the text.


def headers_and_footers(pages: Sequence[list[Line]]) -> set[Line]:
    """Lines at a page's edge that recur on a third of the pages, or that hold the page's number."""
    edges = []
    outermost = []
    for page in pages:
        edges += at_the_edges(page, EDGE_ROWS)
        outermost += [line for line in at_the_edges(page, 1) if stands_apart(line, page)]

    pages_with: dict[str, set[int]] = defaultdict(set)
    for line in edges:
        pages_with[pattern_of(line)].add(line.page)
    enough = max(2, len(pages) / 3)
    recurring = {line for line in edges if len(pages_with[pattern_of(line)]) >= enough}

    # A header that names the chapter does not recur. But its number keeps step with the pages.
    offsets: Counter[int] = Counter()
    for line in outermost:
        offsets.update(page_offsets(line))
    in_step = {offset for offset, count in offsets.items() if count >= enough or offset == 0}
    return recurring | {line for line in outermost if page_offsets(line) & in_step}


def at_the_edges(page: Sequence[Line], rows: int) -> list[Line]:
    heights = sorted({round(line.y) for line in page})
    edge_heights = heights[:rows] + heights[-rows:]
    return [line for line in page if round(line.y) in edge_heights]


def pattern_of(line: Line) -> str:
    """Its words, whatever its numbers. A sentence counts as the same only with the same numbers."""
    is_sentence = ENDS_A_SENTENCE.search(line.text) and has_sentence(line.text)
    if is_sentence and not regex.search(r"(?i)\bpage \d+ of \d|©", line.text):
        return f"{line.text} at {round(line.y)}"
    return " ".join(regex.sub(r"\d+", " ", line.text).split())


def stands_apart(line: Line, page: Sequence[Line]) -> bool:
    """Whether it is a label with space around it, and no line of a paragraph."""
    gaps = [abs(other.y - line.y) for other in page if round(other.y) != round(line.y)]
    is_last_of_sentence = ENDS_A_SENTENCE.search(line.text) and not line.text[0].isdigit()
    return min(gaps, default=0) > 1.8 * line.size and not is_last_of_sentence


def page_offsets(line: Line) -> set[int]:
    """How far each number at an end of the line is from the page's own."""
    numbers = [first or last for first, last in NUMBER_AT_AN_END.findall(line.text)]
    return {int(number) - line.page for number in numbers}


def without_contents(lines: Sequence[Line]) -> list[Line]:
    """Without the entries of a table of contents, which end in a page's number."""
    kept = []
    since_entry = LONGEST_GAP  # lines since the table's heading or its last entry
    for line, after in zip(lines, [*lines[1:], *lines[-1:]]):
        # An entry may wrap, and then only its second line has the number.
        is_entry = ENDS_IN_PAGE.search(line.text) or LEADS_TO_PAGE.search(after.text)
        is_in_table = since_entry < 2 and is_entry
        if is_in_table or CONTENTS.fullmatch(line.text) or LEADS_TO_PAGE.search(line.text):
            since_entry = 0
        else:
            since_entry += 1
            kept.append(line)
    return kept


def without_references(lines: Sequence[Line]) -> list[Line]:
    kept = []
    index = 0
    while index < len(lines):
        if BACK_MATTER.fullmatch(lines[index].text):
            index = end_of_references(lines, index + 1)
        else:
            kept.append(lines[index])
            index += 1
    return kept


def end_of_references(lines: Sequence[Line], start: int) -> int:
    """The list ends at the next heading, or where its lines stop citing anything."""
    after_citing = start
    citing = 0
    end = len(lines)
    for index in range(start, len(lines)):
        line = lines[index]
        if line.size > SIZE_STEP * lines[start].size or APPENDIX.fullmatch(line.text):
            end = index
            break
        if CITES.search(line.text):
            after_citing = index + 1
            citing += 1
        elif index - after_citing >= LONGEST_GAP:
            end = after_citing
            break
    is_list = citing >= max(1, (end - start) / LONGEST_GAP)
    return end if is_list else start


# Paragraphs.


def paragraphs_of(lines: Sequence[Line]) -> list[Paragraph]:
    steps = [(line.y - before.y) / line.size for before, line in pairwise(lines)]
    spacing = median([step for step in steps if 0.8 < step < 3] or [1.2])  # in sizes of type
    paragraphs = [[lines[0]]]
    for index, line in enumerate(lines[1:], start=1):
        if continues(lines[index - 1], line, spacing, right_margin(lines, index)):
            paragraphs[-1].append(line)
        else:
            paragraphs.append([line])
    return paragraphs


def right_margin(lines: Sequence[Line], index: int) -> float:
    """How far the lines around this one reach, in its own column."""
    line = lines[index]
    nearby = lines[max(0, index - 4) : index + 4]
    return max(other.right for other in nearby if abs(other.left - line.left) < 4 * line.size)


def continues(before: Line, line: Line, spacing: float, margin: float) -> bool:
    """Whether a line goes on with the paragraph of the line just above it."""
    step = (line.y - before.y) / max(before.size, line.size)
    if line.page != before.page or not 0 < step < 1.25 * spacing or ITEM.match(line.text):
        return False
    if line.text[0].islower():
        return True
    if not same_size(before, line):
        return False
    # A line that ends early, with room for the next word, was ended on purpose.
    width = line.right - line.left
    first_word = width * (len(line.text.split()[0]) + 1) / len(line.text)
    ended_early = margin - before.right > first_word + 0.2 * (margin - line.left)
    is_indented = line.left - before.left > 0.8 * line.size
    return not ended_early and not (is_indented and ENDS_A_SENTENCE.search(before.text))


def same_size(one: Line, other: Line) -> bool:
    return max(one.size, other.size) < SIZE_STEP * min(one.size, other.size)


def without_asides(paragraphs: Iterable[Paragraph], body_size: float) -> list[Paragraph]:
    """Without captions and footnotes, which would stand in the middle of a sentence."""
    kept = []
    is_in_sentence = False  # of the body
    for paragraph in paragraphs:
        first = paragraph[0]
        is_small = first.size * SIZE_STEP < body_size
        is_footnote = is_small and (is_in_sentence or FOOTNOTE.match(first.text))
        if is_footnote or CAPTION.match(first.text):
            continue
        kept.append(paragraph)
        if not is_small:
            is_in_sentence = (
                len(paragraph) > 1 and BROKEN_OFF.search(paragraph[-1].text) is not None
            )
    return kept


def only_prose(paragraphs: Sequence[Paragraph]) -> list[Paragraph]:
    """Without headings, authors, tables and labels. Slides have little else, so they keep all."""
    prose = []
    for index, paragraph in enumerate(paragraphs):
        text = text_of(paragraph)
        after = paragraphs[index + 1][0] if index + 1 < len(paragraphs) else paragraph[0]
        goes_on = after.page > paragraph[0].page and after.text[0].islower()
        ends_one = text[0].islower() and ENDS_A_SENTENCE.search(text)
        is_item = ITEM.match(text) and regex.search(r"\p{L}{3}.* \p{Ll}|^\W \p{L}", text)
        if has_sentence(text) or goes_on or ends_one or is_item:
            prose.append(paragraph)
    return prose if characters_in(prose) > characters_in(paragraphs) / 2 else list(paragraphs)


def characters_in(paragraphs: Iterable[Paragraph]) -> int:
    return sum(len(line.text) for paragraph in paragraphs for line in paragraph)


def rejoined(paragraphs: Iterable[Paragraph]) -> list[Paragraph]:
    """Join the paragraphs that a column, a page or a figure broke in the middle of a sentence."""
    whole: list[Paragraph] = []
    for paragraph in paragraphs:
        if whole and is_broken(whole[-1][-1], paragraph[0]):
            whole[-1] += paragraph
        else:
            whole.append(list(paragraph))
    return whole


def is_broken(before: Line, line: Line) -> bool:
    if ENDS_A_SENTENCE.search(before.text) or ITEM.match(line.text) or not same_size(before, line):
        return False
    starts_column = line.page != before.page or line.y < before.y
    return starts_column or line.text[0].islower() or bool(GOES_ON.search(before.text))


def text_of(paragraph: Paragraph, compounds: Container[str] = ()) -> str:
    return join_wrapped([line.text for line in paragraph], compounds)
