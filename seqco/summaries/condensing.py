"""One summary for a long document, chosen from the sentences of its parts' summaries.

It writes nothing new, so it can invent nothing. It starts with the first part's sentences, which
say what the document is about. Then it adds, again and again, the sentence that brings the most of
the document's words that the summary still lacks.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from seqco.common.reading.sentences import split_sentences
from seqco.weights.tokenizer import Tokenizer

WORD = regex.compile(r"\w+")
# After another sentence than its own, such a sentence would speak of someone else, or another time.
REFERS_BACK = regex.compile(
    r"""
      (?P<opening>   ^\W* (?:He|She|They|It|His|Her|Their|Its|But|This|These|Those|Such) \b )
    | (?P<same_time> \b (?i:that|the\ same|the\ following|the\ next) \  (?:day|week|month|year) \b )
    | (?P<offset>    \b (?:day|week|month|year)s? \  (?:later|earlier) \b )
    """,
    regex.VERBOSE,
)
LEAST_SUPPORT = 0.75  # the share of a sentence's words that its part must have


class Sentence(NamedTuple):
    place: int  # among all the sentences
    part: int
    text: str
    tokens: int
    terms: frozenset[str]  # its words, and its pairs of neighbouring words


def condense(
    parts: Sequence[str], summaries: Sequence[str], tokenizer: Tokenizer, room: int
) -> str:
    """At most `room` tokens. `summaries` has one for each of the document's `parts`."""
    sentences = sentences_of(parts, summaries, tokenizer)
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update(terms_of(part))

    chosen: list[Sentence] = []
    covered: set[str] = set()
    used = 0
    while True:
        fitting = [sentence for sentence in sentences if used + sentence.tokens <= room]
        if not fitting:
            break
        if fitting[0].part == 0 and used < room / 2:
            best = fitting[0]
        else:
            best = max(fitting, key=lambda sentence: worth(sentence, covered, counts))
        chosen.append(best)
        covered |= best.terms
        used += best.tokens
        sentences = [sentence for sentence in fitting if is_new(sentence, covered)]
    if not chosen:  # no sentence is short enough, or keeps to its part
        return tokenizer.decode(tokenizer.encode(summaries[0], room + 2)).strip()
    return " ".join(sentence.text for sentence in sorted(chosen))


def worth(sentence: Sentence, covered: set[str], counts: Counter[str]) -> float:
    """Both square roots are compromises: between common and rare terms, and long and short."""
    gain = math.fsum(math.sqrt(counts[term]) for term in sentence.terms - covered)
    return gain / math.sqrt(sentence.tokens)


def is_new(sentence: Sentence, covered: set[str]) -> bool:
    """A sentence that mostly repeats the summary so far is not worth its room."""
    return len(sentence.terms - covered) > len(sentence.terms) / 4


def sentences_of(
    parts: Sequence[str], summaries: Sequence[str], tokenizer: Tokenizer
) -> list[Sentence]:
    sentences: list[Sentence] = []
    for number, (part, summary) in enumerate(zip(parts, summaries)):
        known = set(WORD.findall(part.lower()))
        for text in standing_alone(summary, is_first=number == 0):
            if is_supported(text, known):
                # A sentence has a space before it unless it comes first, which changes its tokens.
                tokens = max(len(list(tokenizer.ids_in(start + text))) for start in ("", " "))
                terms = frozenset(terms_of(text))
                sentences.append(Sentence(len(sentences), number, text, tokens, terms))
    return sentences


def is_supported(text: str, known: set[str]) -> bool:
    words = WORD.findall(text.lower())
    found = sum(word in known for word in words)
    return bool(words) and found >= LEAST_SUPPORT * len(words)


def standing_alone(summary: str, is_first: bool) -> list[str]:
    """The summary's sentences. One that refers back stays with the one before it.

    If none is before it, it is dropped, as it would follow a sentence from another part.
    """
    texts: list[str] = []
    for sentence in split_sentences(summary):
        refers_back = REFERS_BACK.search(sentence)
        if refers_back and texts:
            texts[-1] += " " + sentence
        elif is_first or not refers_back:
            texts.append(sentence)
    return texts


def terms_of(text: str) -> list[str]:
    words = WORD.findall(text.lower())
    return words + [f"{first} {second}" for first, second in pairwise(words)]
