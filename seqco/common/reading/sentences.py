"""The one sentence splitter, for any script and for cased, lower-cased or tokenised text. It needs no model."""

import regex

ABBREVIATIONS = (
    "mr|mrs|ms|dr|prof|st|mt|ft|jr|sr|gen|gov|sen|rep|rev|lt|col|sgt|capt|inc|corp|co|ltd|bros|dept|vs|etc|al|ca|"
    "approx|vol|fig|jan|feb|aug|sept|oct|nov|dec"
)
MARK = r"(?i:<[qn]>|</?t>|\[x_sep\])"  # summarization data sets and models put these between sentences
STOP = rf"[.!?] (?<! (?<!['’])\b (?:\p{{L}}|(?i:{ABBREVIATIONS})) \. )"  # after no initial or abbreviation
CLOSERS = r"""["'”’»)\]」』）]{0,3}"""
BOUNDARY = rf"""
      \n | {MARK}
    | (?<!\S) [.!?] (?:\ '')? (?=\s)                                       # a stop that is a token of its own
    | {STOP} {CLOSERS} (?:\[[\w ]{{1,20}}\]){{0,5}} (?= \s{{1,9}} [^\s\p{{Ll}}] )  # before anything but a small letter
    | (?<=\p{{Ll}}{{2}}|\d) {STOP} (?<! (?i:www|http|@)\S{{0,99}} ) (?= \p{{Lu}} (?:\p{{Ll}}|\ \p{{Ll}}) )  # no space
    | (?![.!?]) \p{{Sentence_Terminal}}+ (?<!\d．) {CLOSERS}                 # the stops of other scripts
"""
CASED = regex.compile(BOUNDARY, regex.VERBOSE)
LOWER_CASED = regex.compile(
    rf"""{BOUNDARY} | (?<!\.) {STOP} (?![?!]|(?<=[?!])["'”’]) {CLOSERS} (?=\s)""", regex.VERBOSE
)
# These end no sentence before a number, as in "No. 1". Those with a capital are words too, without it.
BEFORE_NUMBERS = (
    "(?i:nos?|nr|mar|apr|jun|jul|sep|pp|vols|figs|eqs?|ch|chap|para|op|est|tel|ext|ref|rs|ver|rte|apt|pt|ed)"
)
FALSE_STOP = regex.compile(rf"(?<=\b(?:{BEFORE_NUMBERS}|Art|Arts|Sec|Sect|Tab|Ex|Pop|Max|Min|Rom|Matt|Ps)\.)[^\S\n]\d")
FIRST_WORD = regex.compile(r"(?<![<\[/\w])\p{L}+")
TOKEN_STOP = regex.compile(r" [.!?](?!\w|\.)")


def sentence_ends(text: str, as_format_2: bool = False) -> list[int]:
    """A text that starts with a small letter starts its other sentences so too. In tokens, "calif." ends nothing."""
    first = FIRST_WORD.search(text)
    boundary = LOWER_CASED if first and first[0].islower() and not TOKEN_STOP.search(text) else CASED
    ends = (match.end() for match in boundary.finditer(text))
    return [end for end in ends if as_format_2 or not FALSE_STOP.match(text, end)] + [len(text)]


def split_sentences(text: str) -> list[str]:
    ends = sentence_ends(text)
    return [part for start, end in zip([0, *ends], ends) if (part := regex.sub(MARK, "", text[start:end]).strip())]
