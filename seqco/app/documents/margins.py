"""From the spans on a PDF's pages to its lines, without what is printed around the text.

A PDF has no markup, so each rule goes by where a line stands, and by what recurs there.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import regex

LINE_NUMBER = regex.compile(r"\s*(?:(?!19|20)\d{4}|\d{1,3})\s*")  # and no year
FEWEST_NUMBERED = 10  # lines. Fewer are a list
MARGIN = 66  # points from the top or the bottom. Word starts the body at 72
# TeX leaves wider margins. A number there stands alone, or across a wide gap from the header.
WIDE_MARGIN = 160
NUMBER_APART = regex.compile(r"^\d+ ?(?:\t|$)|\t\d+$")
PAGE_NUMBER = regex.compile(r"(?<!\d)\d{1,6}+(?!\d)(?<=^.{1,200})(?=.{0,200}$)")  # in a short line
# A header may name its chapter, across a wide gap from the page's number.
BESIDE_NUMBER = regex.compile(r"^[^\t]*\t(?=\n-?\d{1,2}$)|(?<=^\n-?\d{1,2}) ?\t[^\t]*$")
LEADS_TO_PAGE = regex.compile(r"(?:[.·…] ?){4}\s{0,3}(\d{1,4})$")  # "Results . . . . 7"


class Line(NamedTuple):
    """A line, or a span of one. A tab in its text is a wide gap, as between a table's cells."""

    text: str
    page: int  # from 1
    left: float  # in points, as are the next four, on the page as it is turned to be read
    right: float
    y: float  # of its baseline, downwards
    edge: float  # from its baseline to the page's top or bottom, whichever is nearer
    size: float  # of its type
    angle: int  # in degrees


Page = list[Line]
Key = tuple[str, int]  # a line's text and its height, by which it is known on another page


def body_lines(spans: Sequence[Page]) -> list[Line]:
    numbers = line_numbers(list(chain(*spans)))
    pages = [lines_of(span for span in page if span not in numbers) for page in spans]
    pages = [page for page, after in pairwise([*pages, []]) if not is_step_towards(page, after)]
    recurring = recurring_keys(pages)
    lines = []
    for page in pages:
        left_out = headers_and_footers(page, recurring) | contents(page, len(spans))
        lines += [line for line in page if line not in left_out]
    return lines


def line_numbers(spans: Sequence[Line]) -> set[Line]:
    """Numbers in a margin, which count most lines of a wrapped text in ones, fives or tens."""
    texts = [span for span in spans if not LINE_NUMBER.fullmatch(span.text)]
    lefts = sorted(span.left for span in texts)
    rights = sorted(span.right for span in texts)
    rows = len({(span.page, round(span.y)) for span in texts})
    numbers = []
    for span in spans:
        crossing = bisect(lefts, span.right) - bisect(rights, span.left)
        if LINE_NUMBER.fullmatch(span.text) and crossing <= rows / 10:
            numbers.append(span)

    # The rows of a table or a list are numbered too, but they do not go on with a sentence.
    wrapped = sum(span.text.lstrip()[0].islower() for span in texts)
    for step in (1, 5, 10):
        pairs = [(a, b) for a, b in pairwise(numbers) if int(b.text) - int(a.text) == step]
        if wrapped > rows / 4 and step * len(pairs) >= max(FEWEST_NUMBERED, rows / 2):
            return set().union(*pairs)
    return set()


def lines_of(spans: Iterable[Line]) -> Page:
    lines: Page = []
    for span in spans:
        if lines and abs(span.y - lines[-1].y) < 0.7 * max(span.size, lines[-1].size):
            lines[-1] = joined(lines[-1], span)
        else:
            lines.append(span)
    return [line._replace(text=line.text.strip()) for line in lines]


def joined(line: Line, span: Line) -> Line:
    gap = (span.left - line.right) / line.size
    rise = (line.y - span.y) / line.size
    is_after_mark = rise < -0.2 and span.size > line.size  # such as a footnote's number
    text = span.text.lstrip()
    if rise > 0.2:  # typesetting.py has the meaning of these marks
        text = f"⸌{text}⸍"
    elif rise < -0.1 and span.size < line.size:
        text = f"⸜{text}⸝"
    if abs(gap) > 2:
        text = "\t" + text
    # pdfium breaks a line at raised text too, so a line break alone is no space.
    elif gap > 0.15 or regex.match(r"\s* ", span.text) or is_after_mark:
        text = " " + text
    main = span if is_after_mark else line
    return main._replace(text=line.text + text, left=line.left, right=max(line.right, span.right))


def is_in_margin(line: Line) -> bool:
    return line.edge < (WIDE_MARGIN if NUMBER_APART.search(line.text) else MARGIN)


def keys_of(line: Line) -> set[Key]:
    """In a margin, a number may be the page's. Its distance from that is the same on each page."""
    texts = {line.text}
    if is_in_margin(line):
        for number in PAGE_NUMBER.finditer(line.text):
            distance = int(number[0]) - line.page
            text = f"{line.text[: number.start()]}\n{distance}{line.text[number.end() :]}"
            texts.add(BESIDE_NUMBER.sub("\t", text))
    return {(text, round(line.y / 10)) for text in texts}


def is_step_towards(page: Page, after: Page) -> bool:
    """A slide that shows one point after another is a run of pages, and its last has them all."""
    later = {key for line in after for key in keys_of(line)}
    return len(page) < len(after) and all(keys_of(line) & later for line in page)


def recurring_keys(pages: Sequence[Page]) -> set[Key]:
    """What is in a margin of over a third of the pages. Left and right ones may differ."""
    lines = filter(is_in_margin, chain(*pages))
    counts = Counter(key for line in lines for key in keys_of(line))
    return {key for key in counts if counts[key] > max(1, len(pages) / 3)}


def headers_and_footers(page: Page, recurring: set[Key]) -> set[Line]:
    """A header stands clear of the body, above or below it, and is a small part of its page."""
    found = {line for line in page if keys_of(line) & recurring}
    heights = [line.y for line in page if line not in found and line.angle == page[0].angle]
    top = min(heights, default=0)
    bottom = max(heights, default=0)
    found = {line for line in found if max(top - line.y, line.y - bottom) > 2 * line.size}
    return found if length_of(found) < length_of(page) / 2 else set()


def length_of(lines: Iterable[Line]) -> int:
    return sum(len(line.text) for line in lines)


def contents(page: Page, last_page: int) -> set[Line]:
    """Lines whose dots lead, in order, to pages that the document has. Prices or amounts do not."""
    entries = {line: int(end[1]) for line in page if (end := LEADS_TO_PAGE.search(line.text))}
    targets = list(entries.values())
    is_contents = len(targets) > 1 and targets == sorted(targets) and targets[-1] <= last_page
    return set(entries) if is_contents else set()
