"""Splitting text into sentences, in any script and case and without a model, and a long text into even parts."""

import functools
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import regex

ABBREVIATIONS = (
    "mr|mrs|ms|dr|prof|st|mt|ft|jr|sr|gen|gov|sen|rep|rev|lt|col|sgt|capt|inc|corp|co|ltd|bros|dept|vs|etc|al|ca|"
    "approx|vol|fig|jan|feb|aug|sept|oct|nov|dec"
)
MARK = r"(?i:<[qn]>|</?t>|\[x_sep\])"  # summarization data sets and models put these between sentences
STOP = rf"[.!?] (?<! (?<!['’])\b (?:\p{{L}}|(?i:{ABBREVIATIONS})) \. )"  # after no initial or abbreviation
CLOSERS = r"""["'”’»)\]」』）]{0,3}"""
# These end no sentence before a number, as in "No. 1". Those with a capital are words too, without it.
BEFORE_NUMBERS = r"""\b(?: (?i:nos?|nr|mar|apr|jun|jul|sep|pp|vols|figs|eqs?|ch|chap|para|op|est|tel|ext|ref|rs|ver|rte
    |apt|pt|ed) | Art|Arts|Sec|Sect|Tab|Ex|Pop|Max|Min|Rom|Matt|Ps )"""
BOUNDARIES = {  # the first that matches counts
    "before a number": rf"\. (?=[^\S\n]\d) (?<={BEFORE_NUMBERS}\.) (*SKIP)(*FAIL)",  # is none
    "line": r"\n",
    "mark": MARK,
    "token": r"(?<!\S) [.!?] (?:\ '')? (?=\s)",  # a stop that is a token of its own
    "capital": rf"{STOP} {CLOSERS} (?:\[[\w ]{{1,20}}\]){{0,5}} (?= \s{{1,9}} [^\s\p{{Ll}}] )",  # or no letter at all
    "no space": rf"(?<=\p{{Ll}}{{2}}|\d) {STOP} (?<! (?i:www|http|@)\S{{0,99}} ) (?= \p{{Lu}} \ ?\p{{Ll}} )",
    "other scripts": rf"(?![.!?]) \p{{Sentence_Terminal}}+ (?<!\d．) {CLOSERS}",
    "footnote": rf"""(?<=[\p{{L}})”"%]) {STOP} (?<!{BEFORE_NUMBERS}\.) {CLOSERS}
        (?: \d{{1,3}}(?:[,–-]\d{{1,3}}){{0,4}} | [⁰¹²³⁴-⁹]{{1,3}} ) (?= \s{{1,9}} ["“]?\p{{Lu}} )""",
    "lower case": rf"""(?<!\.) {STOP} (?![?!]|(?<=[?!])["'”’]) {CLOSERS} (?=\s)""",
}
FIRST_WORD = regex.compile(r"(?<![<\[/\w])\p{L}+")
TOKEN_STOP = regex.compile(r" [.!?](?!\w|\.)")
PARAGRAPH_WORTH = 0.15  # a part may be this much further from its even size, to end where a paragraph does


def sentence_ends(text: str, boundaries: tuple[str, ...] = tuple(BOUNDARIES)) -> list[int]:
    """A text that starts with a small letter starts its other sentences so too. In tokens, "calif." ends nothing."""
    first = FIRST_WORD.search(text)
    is_lower_cased = bool(first and first[0].islower() and not TOKEN_STOP.search(text))
    return [match.end() for match in boundary_pattern(boundaries, is_lower_cased).finditer(text)] + [len(text)]


@functools.cache
def boundary_pattern(boundaries: tuple[str, ...], is_lower_cased: bool) -> regex.Pattern:
    """A boundary is one of the names above, or else a pattern itself."""
    patterns = (BOUNDARIES.get(name, name) for name in boundaries if is_lower_cased or name != "lower case")
    return regex.compile("|".join(patterns), regex.VERBOSE)


def sentences_of(text: str) -> list[str]:
    """With their spaces and marks, so that together they are the text."""
    return [text[start:end] for start, end in pairwise([0, *sentence_ends(text)]) if start < end]


def split_sentences(text: str) -> list[str]:
    return [part for sentence in sentences_of(text) if (part := regex.sub(MARK, "", sentence).strip())]


def even_parts(text: str, count_tokens: Callable[[str], int], room: int) -> list[str]:
    """As few parts of at most `room` tokens as will do. Together they are the whole text, in order."""

    def size(piece: str) -> int:  # a first word, which has lost its space, can take more tokens
        return max(count_tokens(piece), count_tokens(piece.lstrip()))

    def fitting(sentence: str) -> Iterator[str]:
        """A sentence that is too long falls into words, and a word into stretches of characters."""
        for word in [sentence] if size(sentence) <= room else regex.findall(r"\s*\S+|\s+", sentence):
            most = max(1, room // 4)  # a character is four tokens at most
            yield from [word] if size(word) <= room else regex.findall(f"(?s).{{1,{most}}}", word)

    if count_tokens(text) <= room:
        return [text]
    units = [unit for sentence in sentences_of(text) for unit in fitting(sentence)]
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
