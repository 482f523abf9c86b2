"""The settings of a search, and what they forbid. A run keeps its own."""

from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Decoding:
    beam: int = 5
    length_penalty: float = 1.0
    max_length: int = 50
    no_repeat_ngram: int = 0
    max_source_length: int = 100
    tidy: bool = False  # ours: no unknown word; and in a question, no doubled word and not its own answer

    def allows(self, words: tuple[str, ...], answer: tuple[str, ...]) -> bool:
        if len(set(found := ngrams(words, self.no_repeat_ngram))) < len(found):
            return False
        return not (self.tidy and answer and (answer in ngrams(words, len(answer)) or has_double(words)))

    def allows_unknown(self, can_copy: bool) -> bool:
        return not (self.tidy and can_copy)  # a model that cannot copy has no other way to write a rare word


def ngrams(words: tuple[str, ...], n: int) -> list[tuple[str, ...]]:
    return [words[start : start + n] for start in range(len(words) - n + 1)] if n else []


def has_double(words: tuple[str, ...]) -> bool:
    return any(word == after and word.isalnum() for word, after in pairwise(words))
