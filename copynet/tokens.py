"""A sentence as the model meets it: words, each with a tag for every feature."""

from typing import NamedTuple

NQG_FEATURES = ("answer", "case", "pos", "ner")  # the features of the poster's data
# We add two: how far a word is from the answer, and its last letters, which hint at what it is.
FEATURES = (*NQG_FEATURES, "distance", "ending")
ANSWER_FEATURES = {"answer", "distance"}  # those that need an answer


class Word(NamedTuple):
    token: str  # what the model sees, and what is scored
    text: str  # how it was written
    start: int = -1  # its offset in the source, if it comes from there


class Source(NamedTuple):
    words: list[Word]
    tags: dict[str, list[str]]  # for each feature that the example has, a tag for each word
    was_cut: bool
    # If base forms (text/forms.py) follow the sentence, the position that each of them came from.
    origins: tuple[int, ...] = ()

    @property
    def tokens(self) -> list[str]:
        return [word.token for word in self.words]

    @property
    def sentence_length(self) -> int:
        """The number of words before the base forms."""
        return len(self.words) - len(self.origins)

    @property
    def answer(self) -> tuple[str, ...]:
        """The tokens that a question should ask about. The others are tagged "O", for outside."""
        tags = self.tags.get("answer", [])[: self.sentence_length]
        return tuple(word.token for word, tag in zip(self.words, tags) if tag != "O")
