"""Splitting text into sentences, in any script and any case, by rules and without a model."""

import functools
from itertools import pairwise

import regex

ABBREVIATIONS = "|".join(
    """mr mrs ms dr prof st mt ft jr sr
    gen gov sen rep rev lt col sgt capt
    inc corp co ltd bros dept
    vs etc al ca approx vol fig
    jan feb aug sept oct nov dec""".split()
)
MARK = r"(?i:<[qn]>|</?t>|\[x_sep\])"  # data sets and models put these between sentences
STOP = rf"""
    [.!?]
    (?<! (?<!['’]) \b (?: \p{{L}} | (?i:{ABBREVIATIONS}) ) \. )  # not after an initial or "Dr"
"""
CLOSERS = r"""["'”’»)\]」』）]{0,3}"""  # the quotes and brackets that may follow a stop
BEFORE_NUMBERS = r"""
    \b (?: (?i: nos? | nr | pp | vols | figs | eqs? | ch | chap | para | op | ed | ref | ver | pt
              | est | tel | ext | rs | rte | apt
              | mar | apr | jun | jul | sep )
         | Art | Arts | Sec | Sect | Tab | Ex | Pop | Max | Min  # words too, without the capital
         | Rom | Matt | Ps )
"""
# The places where a sentence ends. The first pattern that matches counts.
BOUNDARIES = {
    # This one is an exception to the others: "No. 1" ends nothing.
    "before a number": rf"\. (?=[^\S\n]\d) (?<={BEFORE_NUMBERS}\.) (*SKIP)(*FAIL)",
    "line": r"\n",
    "mark": MARK,
    # A stop that is a token of its own.
    "token": r"(?<!\S) [.!?] (?:\ '')? (?=\s)",
    "capital": rf"""
        {STOP} {CLOSERS}
        (?: \[ [\w ]{{1,20}} \] ){{0,5}}  # citations, such as [3]
        (?= \s{{1,9}} [^\s\p{{Ll}}] )     # and then anything but a small letter
    """,
    # As in "It shut.The town".
    "no space": rf"""
        (?<= \p{{Ll}}{{2}} | \d ) {STOP}
        (?<! (?i:www|http|@) \S{{0,99}} )  # not in an address
        (?= \p{{Lu}} \ ? \p{{Ll}} )
    """,
    "other scripts": rf"(?![.!?]) \p{{Sentence_Terminal}}+ (?<!\d．) {CLOSERS}",
    # As in "Prices rose.12 The board".
    "footnote": rf"""
        (?<= [\p{{L}})”"%] ) {STOP} (?<! {BEFORE_NUMBERS} \. ) {CLOSERS}
        (?: \d{{1,3}} (?: [,–-] \d{{1,3}} ){{0,4}}  # 12, or 3,4
          | \^ (?: [\d,]{{1,20}} | \( [^()]{{1,40}} \) )  # as a document's reader spells it
          | [⁰¹²³⁴-⁹]{{1,3}} )
        (?= \s{{1,9}} ["“]? \p{{Lu}} )
    """,
    # Any stop before a space. It counts only in a text that starts with a small letter.
    "lower case": rf"""
        (?<!\.) {STOP}
        (?! [?!] | (?<=[?!]) ["'”’] )  # not inside "?!", or at the end of a quoted question
        {CLOSERS} (?=\s)
    """,
}
FIRST_WORD = regex.compile(r"(?<![<\[/\w])\p{L}+")  # that is not part of a mark
TOKEN_STOP = regex.compile(r" [.!?](?!\w|\.)")


def sentence_ends(text: str, boundaries: tuple[str, ...] = tuple(BOUNDARIES)) -> list[int]:
    """The offset after each sentence. The last is the text's length."""
    pattern = boundary_pattern(boundaries, is_lower_cased(text))
    ends = [match.end() for match in pattern.finditer(text)]
    return [*ends, len(text)]


def is_lower_cased(text: str) -> bool:
    """Tokenised text does not count: its stops stand apart, so "calif." ends nothing."""
    first_word = FIRST_WORD.search(text)
    if first_word is None or not first_word[0].islower():
        return False
    return not TOKEN_STOP.search(text)


@functools.cache
def boundary_pattern(boundaries: tuple[str, ...], is_lower_cased: bool) -> regex.Pattern:
    """Each boundary is a key of BOUNDARIES, or else a pattern itself."""
    patterns = []
    for name in boundaries:
        if name != "lower case" or is_lower_cased:
            patterns.append(BOUNDARIES.get(name, name))
    return regex.compile("|".join(patterns), regex.VERBOSE)


def sentences_of(text: str) -> list[str]:
    """The sentences with their spaces and marks, so that together they are the text."""
    offsets = [0, *sentence_ends(text)]
    return [text[start:end] for start, end in pairwise(offsets) if start < end]


def split_sentences(text: str) -> list[str]:
    sentences = [regex.sub(MARK, "", sentence).strip() for sentence in sentences_of(text)]
    return [sentence for sentence in sentences if sentence]
