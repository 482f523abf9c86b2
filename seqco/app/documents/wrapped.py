"""Plain text as prose. Wrapped lines are joined, and titles, items and speakers keep their own."""

from collections.abc import Iterable
from typing import NamedTuple

import regex

QUOTE = regex.compile(r"^(?:\s*>(?! ?[\d=]))+")  # as in an e-mail, and not as in "> 50%"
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
        (?: ,? [ ] (?: (?:v[ao]n|de[lr]?|d[aiu]|bin) [ ] ){0,2}  #   who may have more names,
            [\p{Lu}\d(] [\w.'’():-]* ){0,4}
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
# A word, or two with a hyphen between them, but not the half of a broken one.
WORD_OR_PAIR = regex.compile(r"\b (?<![-‐\xad]\n) \w++ (?:-\w++)? (?![-‐\xad]\n)", regex.VERBOSE)
BROKEN_WORD = regex.compile(
    r"""(?<![\w-]) (?P<first> [\w-]* \w ) (?P<hyphen> [-‐–\xad] ) \n
        (?! (?:and|or|to) \s )  # as in "pre- and post-war"
        (?= (?P<second> [\w-]* ) )
    """,
    regex.VERBOSE,
)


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
    words = words_in(line.text for line in lines)
    joined = [join_wrapped([line.text for line in block], words) for block in blocks]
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


def words_in(lines: Iterable[str]) -> set[str]:
    return set(WORD_OR_PAIR.findall("\n".join(lines).lower(), overlapped=True))


def join_wrapped(lines: list[str], words: set[str]) -> str:
    """Join lines with spaces, and mend broken words. The document's other `words` may say how."""

    def mended(broken: regex.Match) -> str:
        first, hyphen, second = broken.groups()
        # A hyphen is the word's own in "Anglo-Saxon", "1914-18" and "29-year-old".
        if hyphen == "–" or not (first + second).isalpha() or not second.islower():
            return first + hyphen
        half = first.lower()
        is_compound = {half, second} <= words and half + second not in words
        return first + hyphen if is_compound or f"{half}-{second}" in words else first

    return " ".join(BROKEN_WORD.sub(mended, "\n".join(lines)).split())
