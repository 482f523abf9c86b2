"""Paths of actions as results: text that looks typed, a quiz, and the baseline `prefix-N`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from copynet.search import Action
from copynet.settings import Options, Overrides
from copynet.text.picking import OPENERS
from copynet.text.sources import capitalized, encode_source
from copynet.text.treebank import TYPED, join_words
from copynet.tokens import Source, Word
from copynet.vocabulary import CONTROL_WORDS, UNKNOWN, Vocabulary
from seqco.common.errors import one_line
from seqco.common.models import Model, Result
from seqco.common.reading.examples import Example

Piece = tuple[list[Word], bool]  # the words of one action, and whether it was a copy

NO_PICKS = "sources have no name, date or number to ask about"


class Question(NamedTuple):
    answer: str
    question: str


def result_of(parts: Sequence[tuple[list[Piece], list[str], float]], show_spans: bool) -> Result:
    """From each part's pieces, remarks and score."""
    pieces = [piece for part, _, _ in parts for piece in part]
    counts = Counter({"generated": 0, "copied alone": 0, "copied in spans": 0})
    for words, copied in pieces:
        counts["generated" if not copied else "copied alone" if len(words) == 1 else "copied in spans"] += len(words)
    text = " ".join(text_of(part, show_spans) for part, _, _ in parts if part)
    tokens = " ".join(word.token for words, _ in pieces for word in words)  # what is scored
    remarks = sorted({remark for _, remarks, _ in parts for remark in remarks})
    row = {"output": text, "score": round(sum(score for _, _, score in parts), 4)}
    return Result(text, tokens, [row], remarks, counts, len(pieces))


def text_of(pieces: Sequence[Piece], show_spans: bool = False) -> str:
    shown: list[str] = []
    for words, copied in pieces:
        texts = [word.text for word in words]
        if not shown and texts[0].islower():
            texts[0] = capitalized(texts[0])
        if copied and show_spans:
            texts[0] = "[" + texts[0]
            texts[-1] += "]"
        shown += texts
    return one_line(join_words([word for words, _ in pieces for word in words], shown))


def whole_sentences(pieces: list[Piece]) -> list[Piece]:
    """Up to the last full stop, if there is one."""
    for n, (words, copied) in reversed(list(enumerate(pieces))):
        if ends := [end for end, word in enumerate(words, 1) if word.token in (".", "?", "!")]:
            return [*pieces[:n], (words[: ends[-1]], copied)]
    return pieces


def spell(action: Action, source: Source, vocabulary: Vocabulary) -> list[Word]:
    """An action's words as a person would write them. An unknown word becomes the most attended source word."""
    token, start = action.words[0], action.position
    if action.copied or token == CONTROL_WORDS[UNKNOWN]:
        return [inside_a_sentence(source, n, vocabulary) for n in range(start, start + len(action.words))]
    if token in source.tokens[1:] and token.isalnum():  # this source knows best how it is written here
        written = inside_a_sentence(source, source.tokens.index(token, 1), vocabulary).text
        return [Word(token, token if token in OPENERS - {"i"} and written.istitle() else written)]
    return [Word(token, vocabulary.spellings.get(token) or TYPED.get(token, token))]


def inside_a_sentence(source: Source, position: int, vocabulary: Vocabulary) -> Word:
    """An ordinary word, such as "The", loses a capital that it had for opening a sentence or a quotation."""
    word, after = source.words[position], source.words[position + 1 : position + 2]
    opens = position == 0 or source.words[position - 1].token in ("``", "`", "-lrb-", ":", ".", "?", "!")
    ordinary = word.token in vocabulary.index and word.token not in vocabulary.spellings
    before_name = bool(after) and after[0].text[0].isupper()
    # A title in quotes keeps its capital: "The Raven", "Liberty". So does a name's first word: Black Friday.
    is_plain = (all if position else any)([word.token in OPENERS, not before_name])
    return word._replace(text=word.text.lower()) if opens and ordinary and is_plain and word.text.istitle() else word


def quiz(paragraphs: Sequence[Sequence[tuple[Example, Result]]], size: int, most: int | None) -> Result:
    """The `size` surest questions of each paragraph, and the `most` surest of those, in the text's order.

    A question that fits two answers is kept for the surer.
    """
    rows: dict[str, dict] = {}
    for paragraph in paragraphs:
        enough = len(rows) + size
        for pick, result in sorted(paragraph, key=lambda one: -one[1].rows[0]["score"]):
            if result.text and len(rows) < enough:
                rows.setdefault(result.scored, {"answer": pick.answer, **result.rows[0], "sentence": pick.source})
    surest = set(sorted(rows, key=lambda question: -rows[question]["score"])[:most])
    remarks = {remark for _, result in chain(*paragraphs) for remark in result.remarks} if rows else {NO_PICKS}
    return Result("", "", [row for question, row in rows.items() if question in surest], sorted(remarks))


@dataclass
class Prefix(Model):
    words: int
    options: Options

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        sources = (encode_source(one._replace(answer=""), 10**9, bool(self.options.tokenized)) for one in examples)
        prefixes = (source.words[: self.words] for source in sources)
        return [result_of([([(words, True)], [], 0)] * bool(words), self.options.show_spans) for words in prefixes]

    def idle_flags(self) -> dict[str, str]:
        return {f"on prefix-{self.words}": " ".join(["precision", "answer_field", *vars(Overrides())])}
