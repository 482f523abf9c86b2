"""Plain text as prose. Wrapped lines are joined, and titles, items and speakers keep their own."""

from collections.abc import Container
from itertools import pairwise
from typing import NamedTuple

import regex

QUOTE = regex.compile(r"^(?:\s*>(?![\d=]))+")  # as in an e-mail, and not as in ">50%"
STARTS_BLOCK = regex.compile(
    r"""  \#                  # a heading
        | [-*+•|] \s          # an item of a list, or a row of a table
        | \d{1,3} [.)] \s     # a numbered item
        | [-=_*]* $           # an underlining, or a blank line
    """,
    regex.VERBOSE,
)
# The start of a turn in a dialogue.
TURN = regex.compile(
    r"""(?: \[? \d [\d:./, ]{2,20} (?:[AP]M)? \]? [ -]{0,3} )?  # perhaps a time,
        [\p{L}#<@] [\w.'’#>-]*                                  # a speaker,
        (?: [ ] [\p{Lu}\d(] [\w.'’():-]* ){0,3}                 #   who may have more names,
        : \s                                                    # and a colon
    """,
    regex.VERBOSE,
)
TITLE = regex.compile(
    r"""(?: [\d.]+ [ ] )?                                   # perhaps a number,
        (?: \p{Lu} [\w'’-]* [ ]                             # words with capitals,
            (?: (?: \p{Ll}{1,3} | & ) [ ] ){0,2} ){0,7}     #   with small words between them,
        \p{Lu} [\w'’-]* (?<!-)                              # and a last word that is whole
    """,
    regex.VERBOSE,
)
HYPHENS = "-‐–\xad"


class Line(NamedTuple):
    depth: int  # how deeply it is quoted
    text: str


def plain_prose(text: str) -> str:
    lines = [unquoted(line) for line in text.replace("\xa0", " ").splitlines()]
    turns = [line for line in lines if TURN.match(line.text) and not line.text[0].islower()]
    is_dialogue = len(turns) > 1
    blocks: list[list[Line]] = []
    for line in lines:
        if blocks and continues(blocks[-1], line, is_dialogue):
            blocks[-1].append(line)
        else:
            blocks.append([line])
    joined = [join_wrapped([line.text for line in block]) for block in blocks]
    return "\n".join(joined).strip()


def unquoted(line: str) -> Line:
    text = QUOTE.sub("", line)
    return Line(depth=line.count(">") - text.count(">"), text=text.strip())


def continues(block: list[Line], line: Line, is_dialogue: bool) -> bool:
    """Whether a line is the wrapped rest of the block before it."""
    before = block[-1].text
    is_closed = not before.strip("-=_*") or before[0] in "#|"
    if is_closed or line.depth != block[-1].depth or STARTS_BLOCK.match(line.text):
        return False
    if TURN.match(line.text):
        follows_a_turn = TURN.match(block[0].text)
        if follows_a_turn or (is_dialogue and not line.text[0].islower()):
            return False
    is_much_longer = len(line.text) > 1.5 * len(before)
    may_follow_title = len(block) == 1 and line.text[0].isupper() and is_much_longer
    return not (may_follow_title and TITLE.fullmatch(before))


def join_wrapped(lines: list[str], compounds: Container[str] = ()) -> str:
    """Join lines with spaces, and mend the words that a line's end broke.

    A word keeps its hyphen if it is among the `compounds`, which are in lower case.
    """
    parts = lines[:1]
    for before, line in pairwise(lines):
        ends_in_hyphen = before[-1] in HYPHENS and before[-2:-1].isalnum()
        is_suspended = line.startswith(("and ", "or ", "to "))  # as in "pre- and post-war"
        if not ends_in_hyphen or is_suspended:
            parts.append(" ")
        elif before[-1] != "–" and before[-2].isalpha() and line[0].islower():
            # The hyphen may be the line's own, as it is not in "Anglo-Saxon" or "1914-18".
            first_half = regex.split(r"\W", before[:-1])[-1]
            second_half = regex.split(r"\W", line)[0]
            if f"{first_half}-{second_half}".lower() not in compounds:
                parts[-1] = before[:-1]
        parts.append(line)
    return "".join(parts)
