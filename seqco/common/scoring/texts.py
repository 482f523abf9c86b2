"""A text as it is scored: its one spelling, its alphabet and its words."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import regex

from seqco.common.errors import UserError, check
from seqco.common.reading.examples import Example
from seqco.common.reading.fields import how_to_name_references
from seqco.common.reading.sentences import MARK, split_sentences

MAX_WORDS = 3000  # of a scored text, as ROUGE-L costs the product of the two lengths
MAX_CHARACTERS = 100 * MAX_WORDS

# The scripts that have no spaces between their words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
WORDS = {
    "ascii": regex.compile("[a-z0-9]+"),  # rouge-score's own rule
    "unicode": regex.compile(rf"(?V1)[{UNSPACED}]|[\p{{L}}\p{{M}}\p{{N}}--[{UNSPACED}]]+"),
}
NOT_ASCII = regex.compile(r"(?V1)[\p{L}\p{M}\p{Nd}--\p{ASCII}]")  # letters and digits
LATIN = regex.compile(r"\p{Latin}")
NOT_LATIN = regex.compile(r"(?V1)[\p{L}--\p{Latin}--\p{Common}]")  # letters
INVISIBLE = regex.compile(r"[\xad\u200b\u200e\u200f\u2060\ufeff]")  # soft hyphens and the like
BREAKS = regex.compile(r"(?i:</?s>|<br ?/?>|<::::>)")  # a model reads these as text
ANY_MARK = regex.compile(f"{MARK}|{BREAKS.pattern}")


def normalized(text: str) -> str:
    """Unicode's NFC, with a sentence on each line and no marks between them."""
    text = unicodedata.normalize("NFC", INVISIBLE.sub("", text))
    return "\n".join(split_sentences(BREAKS.sub("\n", text)))


def without_marks(text: str) -> str:
    """Less the marks between sentences, which `normalized` drops too."""
    pieces = ANY_MARK.split(text)
    if len(pieces) == 1:
        return text
    return " ".join(piece.strip() for piece in pieces if piece.strip())


def alphabet_of(references: Sequence[str]) -> str:
    """A key of WORDS, for ROUGE. The references decide, so that every system is read alike."""
    for text in references:
        if len(NOT_ASCII.findall(text)) > 0.02 * len(text):  # one accent leaves it English
            return "unicode"
    return "ascii"


def is_latin(references: Sequence[str]) -> bool:
    """Whether they are in the Latin alphabet. Accents are, and so is the odd Greek letter."""
    return all(4 * len(NOT_LATIN.findall(text)) <= len(LATIN.findall(text)) for text in references)


def spaced(text: str) -> str:
    """In a script without spaces, each character counts as a word."""
    return UNSPACED_CHARACTER.sub(r" \g<0> ", text)


class RougeWords:
    """rouge-score's tokeniser, with a cache, and a rule for the alphabets that it would erase."""

    def __init__(self, alphabet: str) -> None:
        from nltk.stem.porter import PorterStemmer

        self.pattern = WORDS[alphabet]
        self.stem = lru_cache(2**18)(PorterStemmer().stem)

    def tokenize(self, text: str) -> list[str]:
        words = self.pattern.findall(text.lower())
        return [self.stem(word) if len(word) > 3 and word.isascii() else word for word in words]


def check_length(text: str, place: str) -> None:
    if len(text) <= MAX_WORDS:
        return
    if len(text) > MAX_CHARACTERS or len(WORDS["unicode"].findall(text)) > MAX_WORDS:
        most = f"{MAX_WORDS:,} words and {MAX_CHARACTERS:,} characters at most"
        raise UserError(f"{place}: a scored text may have {most}; is this a summary?")


def scorable(name: str, examples: Iterable[Example]) -> list[Example]:
    """The examples of a file that is to be scored. None may be dropped, so each must be whole."""
    kept = list(examples)
    while kept and not kept[-1].source.strip() and not kept[-1].targets:
        kept.pop()  # a blank line after the last example
    check(kept, f"{name} holds no examples")
    for example in kept:
        if not example.targets:
            fix = how_to_name_references(example.record)
            raise UserError(f"{example.place} has no reference; {fix}")
        for target in example.targets:
            check_length(target, example.place)
    return kept
