"""From the spans on a PDF's pages to its lines, without what is printed around the text.

Each rule needs a pattern that holds over the document, and none judges a line by its looks.
"""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import regex

from seqco.app.documents.typesetting import raised, with_powers

LINE_NUMBER = regex.compile(r"\s*(?:(?!19|20)\d{4}|\d{1,3})\s*")  # and no year
# A number that may be the page's is in a short line, and is no part of a sentence.
PAGE_NUMBER = regex.compile(
    r"""(?<!\d) \d{1,6}+ (?<= ^ .{1,200} ) (?= .{0,200} $ )
        (?= [ ]? \t | .* $ (?<![.!?]) | .* $ (?<= (?: © | \d[ ]of[ ]\d ) .* ) )
    """,
    regex.VERBOSE,
)
# A header may name its chapter, across a wide gap from the page's number.
BESIDE_NUMBER = regex.compile(r"^[^\t]*\t(?=\n-?\d+$)|(?<=^\n-?\d+) ?\t[^\t]*$")
CONTENTS = regex.compile(r"(?:table of )?contents|list of (?:figures|tables)", regex.IGNORECASE)
LEADS_TO_PAGE = regex.compile(r"(?:\t|(?:[.·…_] ?){4})\s*(?:\d+|[ivxl]+)$")  # "Results . . . . 7"
LONGEST_ENTRY = 3  # lines, in a table of contents


class Line(NamedTuple):
    """A line, or a span of one. A tab in its text is a wide gap, as between a table's cells."""

    text: str
    page: int  # from 1
    left: float  # in points, as are the next three, on the page as it is turned to be read
    right: float
    y: float  # of its baseline, downwards
    size: float  # of its type
    angle: int  # in degrees


Page = list[Line]


def body_lines(spans: Sequence[Page]) -> list[Line]:
    numbers = line_numbers(list(chain.from_iterable(spans)))
    pages = [lines_of(span for span in page if span not in numbers) for page in spans]
    pages = [page for page, after in pairwise([*pages, []]) if not is_step_towards(page, after)]
    running = headers_and_footers(pages)
    return without_contents(line for line in chain.from_iterable(pages) if line not in running)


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

    steps = Counter(int(after.text) - int(span.text) for span, after in pairwise(numbers))
    step = max(1, 5, 10, key=steps.__getitem__)
    counts_lines = steps[step] > len(numbers) / 2 and step * len(numbers) > rows / 2
    is_wrapped = any(regex.match(r"\s*\p{Ll}", span.text) for span in texts)
    return set(numbers) if counts_lines and is_wrapped else set()


def lines_of(spans: Iterable[Line]) -> Page:
    lines: Page = []
    for span in spans:
        if lines and abs(span.y - lines[-1].y) < 0.7 * max(span.size, lines[-1].size):
            lines[-1] = joined(lines[-1], span)
        else:
            lines.append(span)
    lines = [line._replace(text=with_powers(line.text).strip()) for line in lines]
    return [line for line in lines if line.text]


def joined(line: Line, span: Line) -> Line:
    gap = (span.left - line.right) / line.size
    rise = (line.y - span.y) / line.size
    is_after_mark = rise < -0.2 and span.size > line.size  # such as a footnote's number
    text = span.text.lstrip()
    if rise > 0.2 and gap < 1:
        text = raised(text)
    if abs(gap) > 2:
        text = "\t" + text
    # pdfium breaks a line at raised text too, so a line break alone is no space.
    elif gap > 0.15 or regex.match(r"\s* ", span.text) or is_after_mark:
        text = " " + text
    main = span if is_after_mark else line
    return main._replace(text=line.text + text, left=line.left, right=max(line.right, span.right))


def keys_of(line: Line, page: int) -> set[str]:
    """Its text, and the same with a number's distance from the page's in place of that number."""
    keys = {line.text}
    for number in PAGE_NUMBER.finditer(line.text):
        key = f"{line.text[: number.start()]}\n{int(number[0]) - page}{line.text[number.end() :]}"
        keys.add(BESIDE_NUMBER.sub("\t", key))
    return keys


def is_step_towards(page: Page, after: Page) -> bool:
    """A slide that shows one point after another is a run of pages, and its last has them all."""
    later = {key for line in after for key in keys_of(line, line.page)}
    return all(keys_of(line, line.page) & later for line in page)


def headers_and_footers(pages: Sequence[Page]) -> set[Line]:
    """Lines at a page's edge that are in one place on most pages, or on most left or right ones."""
    running = set()
    lines_with = defaultdict(set)
    for slide, page in enumerate(pages, start=1):
        heights = sorted({round(line.y) for line in page})
        for line in page:
            # Some decks number their slides, and not their pages.
            if round(line.y) in heights[:3] + heights[-3:] or line in (page[0], page[-1]):
                for key in keys_of(line, line.page) | keys_of(line, slide):
                    lines_with[key, round(line.y / 10)].add(line)
                if line.text == str(line.page):
                    running.add(line)

    for lines in lines_with.values():
        numbers = {line.page for line in lines}
        is_one_sided = len({number % 2 for number in numbers}) == 1
        if len(numbers) > max(1, len(pages) / (3 if is_one_sided else 2)):
            running |= lines
    in_paragraphs = set()  # a line of the body may recur by chance
    for line, after in pairwise(chain.from_iterable(pages)):
        if 0 < after.y - line.y < 1.5 * line.size and not running >= {line, after}:
            in_paragraphs |= {line, after}
    return running - in_paragraphs


def without_contents(lines: Iterable[Line]) -> list[Line]:
    """Without the heading of a table of contents, and the entries that follow it."""
    kept = []
    since_entry = LONGEST_ENTRY  # lines since that heading or the last entry
    for line in lines:
        is_entry = since_entry < LONGEST_ENTRY and LEADS_TO_PAGE.search(line.text)
        if is_entry or CONTENTS.fullmatch(line.text):
            since_entry = 0
        else:
            since_entry += 1
            kept.append(line)
    return kept
