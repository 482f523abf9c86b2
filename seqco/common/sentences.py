"""Sentence boundaries in raw text and in lower-cased tokens, with no model to download."""

import regex

ABBREVIATIONS = (
    "mr|mrs|ms|dr|prof|st|mt|ft|jr|sr|gen|gov|sen|rep|rev|lt|col|sgt|capt|inc|corp|co|ltd|bros|dept|vs|etc|al|ca|"
    "approx|vol|fig|jan|feb|aug|sept|oct|nov|dec"
)
BOUNDARY = regex.compile(
    rf"""
      \n
    | (?<!\S) [.!?] (?:\ '')? (?=\s)                   # a stop that is a token of its own
    | [.!?] (?<! (?<!['’])\b (?:\p{{L}}|(?i:{ABBREVIATIONS})) \. )  # a stop after no initial or abbreviation,
      ["'”’)\]]{{0,3}} (?:\[[\w ]{{1,20}}\]){{0,5}}          # with its closing quotes and footnote marks,
      (?= \s{{1,9}} [^\s\p{{Ll}}] )                        # before anything but a small letter
    | [。！？]
    """,
    regex.VERBOSE,
)


def sentence_ends(text: str) -> list[int]:
    return [match.end() for match in BOUNDARY.finditer(text)] + [len(text)]


def split_sentences(text: str) -> list[str]:
    ends = sentence_ends(text)
    return [sentence for start, end in zip([0, *ends], ends) if (sentence := text[start:end].strip())]
