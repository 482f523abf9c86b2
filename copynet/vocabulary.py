"""Words and tags as ids.

Shapes: B sentences, S source words, F features.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from copynet.tokens import Source, Word

END = 0  # it is also what the decoder reads first
UNKNOWN = 1
CONTROL_WORDS = ["end of sentence", "unknown word"]  # no text can spell a token with a space in it


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    output_size: int  # this many first words can be generated. The others are only read or copied
    tags: dict[str, list[str]]  # the tags of each feature in use. A tag's id is its index plus 1
    spellings: dict[str, str]  # of the words that are mostly written with capitals

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def ids_of(self, tokens: Iterable[str]) -> list[int]:
        return [self.index.get(token, UNKNOWN) for token in tokens]

    def tensors(self, sources: Sequence[Source], device: torch.device) -> tuple[Tensor, ...]:
        """The encoder's input: (B, S) words, (B, S, F) tags and a (B, S) mask."""
        rows = [self.ids_of(source.tokens) for source in sources]
        words = pad(rows, END)
        tags = words.new_zeros(*words.shape, len(self.tags))
        for column, feature in enumerate(self.tags):
            tags[:, :, column] = self.tag_ids(sources, feature)
        return words.to(device), tags.to(device), mask_of(rows).to(device)

    def tag_ids(self, sources: Sequence[Source], feature: str) -> Tensor:
        """(B, S). A tag that is missing or unknown is 0."""
        id_of = {tag: number for number, tag in enumerate(self.tags[feature], start=1)}
        rows = []
        for source in sources:
            tags = source.tags.get(feature) or [""] * len(source.words)
            rows.append([id_of.get(tag, 0) for tag in tags])
        return pad(rows, 0)


def pad(rows: Sequence[Sequence[int]], filler: int) -> Tensor:
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    return pad_sequence(tensors, batch_first=True, padding_value=filler)


def mask_of(rows: Sequence[Sequence[int]]) -> Tensor:
    """True where `pad` keeps a row's own values."""
    lengths = [len(row) for row in rows]
    return torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]


def learn_vocabulary(
    pairs: Iterable[tuple[Source, list[Word]]],
    size: int,
    output_size: int,
    features: Sequence[str],
    copies: bool,  # whether the model can copy
) -> Vocabulary:
    """The `size` commonest words, with those that the model most needs to generate first."""
    everywhere: Counter[str] = Counter()
    in_targets: Counter[str] = Counter()
    not_in_source: Counter[str] = Counter()  # target words that could not be copied
    spellings: Counter[tuple[str, str]] = Counter()
    tags: dict[str, set[str]] = {feature: set() for feature in features}
    for source, target in pairs:
        source_tokens = source.tokens
        target_tokens = [word.token for word in target]
        everywhere.update(source_tokens + target_tokens)
        in_targets.update(target_tokens)
        if copies:
            not_in_source.update(token for token in target_tokens if token not in source_tokens)
        later_words = source.words[1:] + target[1:]  # a first word has a capital anyway
        spellings.update((word.token, word.text) for word in later_words)
        for feature in tags:
            tags[feature].update(source.tags.get(feature, ()))

    known = [word for word, _ in everywhere.most_common(size - len(CONTROL_WORDS))]
    # The output layer is most of a step's cost, so it goes to words that copying cannot supply.
    known.sort(key=lambda word: (not_in_source[word], in_targets[word]), reverse=True)
    target_words = len(CONTROL_WORDS) + sum(word in in_targets for word in known)
    return Vocabulary(
        words=CONTROL_WORDS + known,
        output_size=min(target_words, output_size) if copies else target_words,
        tags={feature: sorted(seen) for feature, seen in tags.items() if seen},
        spellings=with_capitals(known, spellings),
    )


def with_capitals(words: Sequence[str], spellings: Counter[tuple[str, str]]) -> dict[str, str]:
    """The commonest spelling of each word, if that has a capital."""
    commonest: dict[str, str] = {}
    for (word, text), _ in spellings.most_common():
        commonest.setdefault(word, text)
    found = {}
    for word in words:
        text = commonest.get(word, word)
        if text != text.lower():
            found[word] = text
    return found
