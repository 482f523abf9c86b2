"""From an update's number to this process's tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from copynet.inference.generator import Generator
from copynet.settings import Settings
from copynet.spans import Target, build_target
from copynet.text.treebank import split_words
from copynet.tokens import Source, Word
from copynet.vocabulary import Vocabulary
from seqco.common.reading.corpus import Corpus
from seqco.common.reading.examples import Example
from seqco.common.running.batches import Batches, Update, chunks, seed_from, update_of
from seqco.common.running.processes import World

Pair = tuple[Source, list[Word]]


class Updates:
    def __init__(self, corpus: Corpus, generator: Generator, settings: Settings, world: World) -> None:
        self.corpus, self.generator, self.settings, self.world = corpus, generator, settings, world
        # A GRU pays for every padded word, so examples are sorted by length within each 100 updates.
        keys = sort_keys(corpus, settings.began_in_format)
        self.batches = Batches(keys, settings.batch_size, settings.seed, settings.pool(100))

    def __getitem__(self, step: int) -> Update:
        return self.make(self.batches[step], step)

    def longest(self) -> Update:
        return self.make(self.batches.longest(), 0)

    def make(self, batch: list[int], step: int) -> Update:
        settings, world, vocabulary = self.settings, self.world, self.generator.vocabulary
        pairs = [encode_pair(self.corpus[index], self.generator) for index in world.share(batch) or batch[:1]]
        longest, limit, device = self.generator.model.config.longest_copy, settings.max_target_length, world.device
        passes = [
            (vocabulary.tensors([one[0] for one in part], device), target_of(part, vocabulary, longest, limit, device))
            for part in chunks(pairs, settings.micro_batch_size)
        ]
        words = sum(min(len(target), limit) + 1 for _, target in pairs)  # with the end symbols
        return update_of(passes, len(passes), batch, words, seed_from(settings.seed, step, world.rank), world)


def target_words(example: Example, tokenized: bool) -> list[Word]:
    return split_words(example.targets[0], tokenized or bool(example.tags))


def encode_pair(example: Example, generator: Generator) -> Pair:
    return generator.source_of(example), target_words(example, generator.tokenized)


def target_of(pairs: Sequence[Pair], vocabulary: Vocabulary, longest: int, limit: int, device: Any = "cpu") -> Target:
    targets = [[word.token for word in words[:limit]] for _, words in pairs]
    return build_target([source.tokens for source, _ in pairs], targets, vocabulary, longest, device)


def sort_keys(corpus: Corpus, began_in_format: int) -> np.ndarray:
    """By target length to within two words, and then by source length, up and down in turn to avoid jumps."""
    source, target = np.asarray(corpus.source_words, dtype=int), np.asarray(corpus.target_words, dtype=int)
    if began_in_format == 1:
        return (10 * np.log(source)).astype(int) * 1000 + target
    return target // 2 * 10**8 + np.where(target // 2 % 2, source, -source)
