"""Words and tags as ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from copynet.tokens import Source, Word

END, UNKNOWN = 0, 1  # END is also what the decoder reads first
CONTROL_WORDS = ["end of sentence", "unknown word"]  # no token has a space in it, so no text can spell these


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    output_size: int  # the first so many can be generated; the others can only be read, or copied
    tags: dict[str, list[str]]  # for each feature in use. A tag's id is its index plus 1
    spellings: dict[str, str]  # for words that are mostly written with capitals

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def ids_of(self, tokens: Iterable[str]) -> list[int]:
        return [self.index.get(token, UNKNOWN) for token in tokens]

    def tensors(self, sources: Sequence[Source], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """The encoder's input: (B, S) words, (B, S, F) tags and the (B, S) mask."""
        words = pad([self.ids_of(source.tokens) for source in sources], -1)
        tags = words.new_zeros(*words.shape, len(self.tags))
        for column, (feature, known) in enumerate(self.tags.items()):
            ids = {tag: number for number, tag in enumerate(known, 1)}
            rows = [source.tags.get(feature) or [""] * len(source.words) for source in sources]
            tags[..., column] = pad([[ids.get(tag, 0) for tag in row] for row in rows], 0)
        return words.clamp(min=0).to(device), tags.to(device), (words >= 0).to(device)


def pad(rows: Sequence[Sequence[int]], filler: int) -> Tensor:
    longest = max(map(len, rows))
    return torch.tensor([[*row, *[filler] * (longest - len(row))] for row in rows], dtype=torch.long)


def learn_vocabulary(
    pairs: Iterable[tuple[Source, list[Word]]], size: int, output_size: int, features: Sequence[str], copies: bool
) -> Vocabulary:
    """The output layer is most of a step's cost, so it gets the target words that copying cannot supply."""
    counts, in_targets, uncopyable, written = Counter[str](), Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    tags: dict[str, set[str]] = {feature: set() for feature in features}
    for source, target in pairs:
        given, wanted = source.tokens, [word.token for word in target]
        counts.update(given + wanted)
        in_targets.update(wanted)
        uncopyable.update(token for token in wanted if token not in given)
        written.update(word[:2] for word in source.words[1:] + target[1:])  # a first word has a capital anyway
        for feature, seen in tags.items():
            seen.update(source.tags.get(feature, ()))
    known = [word for word, _ in counts.most_common(size - len(CONTROL_WORDS))]
    known.sort(key=lambda word: (uncopyable[word] * copies, in_targets[word]), reverse=True)
    generated = len(CONTROL_WORDS) + sum(word in in_targets for word in known)
    commonest = dict(spelling for spelling, _ in reversed(written.most_common()))
    spellings = {word: text for word in known if (text := commonest.get(word, word)) != text.lower()}
    used_tags = {feature: sorted(seen) for feature, seen in tags.items() if seen}
    return Vocabulary(CONTROL_WORDS + known, min(generated, output_size) if copies else generated, used_tags, spellings)
