"""The settings of a search. A run keeps its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Decoding:
    beam: int = 5
    length_penalty: float = 1.0
    max_length: int = 50
    no_repeat_ngram: int = 0
    max_source_length: int = 100
    tidy: bool = False  # ours: no unknown word; and in a question, no doubled word and not its own answer
