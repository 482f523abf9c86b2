"""A path of actions as text that looks typed, and the baseline `prefix-N`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from copynet.search import Action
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
    token = action.words[0]
    if action.copied or token == CONTROL_WORDS[UNKNOWN]:
        start = action.position
    elif token in source.tokens[1:] and token.isalnum():  # this source knows best how it is written here
        return [Word(token, source.words[source.tokens.index(token, 1)].text)]
    else:
        return [Word(token, vocabulary.spellings.get(token) or TYPED.get(token, token))]
    words = source.words[start : start + len(action.words)]
    if start == 0 and is_capital_by_position(source, vocabulary):
        words[0] = words[0]._replace(text=words[0].text.lower())
    return words


def is_capital_by_position(source: Source, vocabulary: Vocabulary) -> bool:
    """Whether the first word is an ordinary one, such as "The", which loses its capital inside a question."""
    first, *rest = source.words
    ordinary = first.token in vocabulary.index and first.token not in vocabulary.spellings
    starts_name = len(first.token) > 3 and bool(rest) and rest[0].text[0].isupper()
    return ordinary and first.text.istitle() and not starts_name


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
