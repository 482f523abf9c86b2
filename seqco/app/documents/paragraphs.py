"""The lines of a PDF, joined into paragraphs across columns and pages, in their stored order."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from seqco.app.documents.margins import Line

SIZE_STEP = 1.08  # one size of type is another if it is this much larger
ENDS_A_SENTENCE = regex.compile(r"""[\p{Sentence_Terminal}…]["'”’»)\]]*$""")


def running_text(lines: Sequence[Line]) -> str:
    """With a blank line between paragraphs, whose own lines are still wrapped."""
    pieces = [line.text for line in lines[:1]]
    for before, line in pairwise(lines):
        pieces.append("\n" if continues(before, line) else "\n\n")
        pieces.append(line.text)
    return "".join(pieces)


def continues(before: Line, line: Line) -> bool:
    """Whether a line goes on with the paragraph of the line before it."""
    if not 1 / SIZE_STEP < line.size / before.size < SIZE_STEP:
        return False
    if line.text[0].islower():
        return True
    # A line that is much shorter than the next was ended on purpose.
    is_short = before.right - before.left < 0.7 * (line.right - line.left)
    if is_short or "\t" in line.text:
        return False
    step = (line.y - before.y) / line.size
    if ENDS_A_SENTENCE.search(before.text):
        return 0 < step < 1.5
    return step < 2.5  # a sentence may be double spaced, or go on in the next column
