"""A sentence as the model meets it: words, each with a tag for every feature."""

from typing import NamedTuple


class Word(NamedTuple):
    token: str  # what the model sees, and what is scored
    text: str  # how it was written
    start: int = -1  # its offset in the source, if it comes from there


class Source(NamedTuple):
    words: list[Word]
    tags: dict[str, list[str]]  # for each feature that the example has
    was_cut: bool
    origins: tuple[int, ...] = ()  # if the last words are base forms (forms.py), the position that each came from

    @property
    def tokens(self) -> list[str]:
        return [word.token for word in self.words]

    @property
    def answer(self) -> tuple[str, ...]:
        tags = self.tags.get("answer", [])[: len(self.words) - len(self.origins)]
        return tuple(word.token for word, tag in zip(self.words, tags) if tag != "O")
