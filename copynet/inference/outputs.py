"""A path of actions as text that looks typed, and the baseline `prefix-N`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from copynet.search import Action
from copynet.text.picking import OPENERS
from copynet.text.sources import capitalized, encode_source
from copynet.text.treebank import TYPED, join_words
from copynet.tokens import Source, Word
from copynet.vocabulary import CONTROL_WORDS, UNKNOWN, Vocabulary
from seqco.common.cli.errors import one_line
from seqco.common.reading.examples import Example
from seqco.common.running.models import Model, Result


class Output(NamedTuple):
    """One result, as the words of each action and whether that action was a copy."""

    pieces: list[tuple[list[Word], bool]]

    def tokens(self) -> str:
        """What is scored."""
        return " ".join(word.token for words, _ in self.pieces for word in words)

    def text(self, show_spans: bool = False) -> str:
        shown: list[str] = []
        for words, copied in self.pieces:
            texts = [word.text for word in words]
            if not shown and texts[0].islower():
                texts[0] = capitalized(texts[0])
            if copied and show_spans:
                texts[0] = "[" + texts[0]
                texts[-1] += "]"
            shown += texts
        return one_line(join_words([word for words, _ in self.pieces for word in words], shown))

    def word_counts(self) -> Counter[str]:
        counts = Counter({"generated": 0, "copied alone": 0, "copied in spans": 0})
        for words, copied in self.pieces:
            way = "generated" if not copied else "copied alone" if len(words) == 1 else "copied in spans"
            counts[way] += len(words)
        return counts

    def result(self, show_spans: bool, remarks: Sequence[tuple[str, str]] = (), score: float = 0) -> Result:
        text = self.text(show_spans)
        row = {"output": text, "score": round(score, 4)}
        return Result(text, self.tokens(), remarks, self.word_counts(), [row], actions=len(self.pieces))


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


@dataclass
class Prefix(Model):
    words: int
    tokenized: bool = False
    show_spans: bool = False

    def idle_flags(self) -> dict[str, str]:
        decoding = "beam length_penalty max_length no_repeat_ngram tidy max_source_length"
        return {f"on prefix-{self.words}": f"{decoding} answer_field precision"}

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        sources = (encode_source(one._replace(answer=""), 10**9, self.tokenized) for one in examples)
        return [Output([(one.words[: self.words], True)] * bool(one.words)).result(self.show_spans) for one in sources]
