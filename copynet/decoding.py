"""The settings of a search, and what they forbid. A run keeps its own."""

from dataclasses import dataclass
from itertools import pairwise

Words = tuple[str, ...]


@dataclass(frozen=True)
class Decoding:
    beam: int = 5
    length_penalty: float = 1.0
    max_length: int = 50
    no_repeat_ngram: int = 0
    max_source_length: int = 100
    # Not on the poster: no unknown word, and a question neither doubles a word nor has its answer.
    tidy: bool = False

    def allows(self, words: Words, answer: Words) -> bool:
        if self.no_repeat_ngram and has_repeat(words, self.no_repeat_ngram):
            return False
        if self.tidy and answer:
            has_answer = answer in ngrams(words, len(answer))
            return not has_answer and not has_double(words)
        return True


def ngrams(words: Words, n: int) -> list[Words]:
    return [words[start : start + n] for start in range(len(words) - n + 1)]


def has_repeat(words: Words, n: int) -> bool:
    found = ngrams(words, n)
    return len(set(found)) < len(found)


def has_double(words: Words) -> bool:
    return any(word == after and word.isalnum() for word, after in pairwise(words))
