"""A step's examples, and their tensors. The data stays text until a batch needs it."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from copynet.inference.generator import Generator
from copynet.marginal import marginal_loss
from copynet.settings import Settings
from copynet.spans import Target, build_target, gold_loss
from copynet.text.sources import encode_pair
from copynet.text.training_data import sort_keys
from copynet.tokens import Source
from seqco.common.batching import chunks
from seqco.common.reading.examples import Example
from seqco.common.training.corpus import Corpus
from seqco.common.training.order import BatchSampler

# A forward pass has a cell for each sentence, source word and target word. Each takes about 1 kB.
MOST_CELLS = 2_000_000


class MicroBatch(NamedTuple):
    """As much of a batch as goes through the model at once."""

    source: tuple[Tensor, ...]  # its words, tags and mask, as `Vocabulary.tensors` gives them
    target: Target
    target_words: int  # with the end symbols, and without the padding


class Batcher:
    def __init__(
        self, generator: Generator, corpus: Corpus, settings: Settings, source_limit: int
    ) -> None:
        self.generator = generator
        self.corpus = corpus
        self.settings = settings
        self.source_limit = source_limit
        lengths = sort_keys(corpus, settings)
        self.order = BatchSampler(lengths, settings.batch_size, settings.seed, settings.sort_window)

    def examples(self, step: int) -> list[Example]:
        return [self.corpus[index] for index in self.order.batch(step)]

    def longest_batch(self) -> list[Example]:
        return [self.corpus[index] for index in self.order.longest(self.settings.batch_size)]

    def encode(self, examples: Sequence[Example]) -> tuple[list[Source], list[list[str]]]:
        sources = []
        targets = []
        for example in examples:
            source, target = encode_pair(example, self.source_limit, bool(self.settings.tokenized))
            sources.append(self.generator.with_forms(source))
            targets.append([word.token for word in target[: self.settings.max_target_length]])
        return sources, targets

    def micro_batches(self, examples: Sequence[Example]) -> list[MicroBatch]:
        sources, targets = self.encode(examples)
        longest_source = max(len(source.words) for source in sources)
        longest_target = max(len(target) for target in targets) + 1  # with the end symbol
        fitting = max(1, MOST_CELLS // (longest_source * longest_target))
        size = min(self.settings.micro_batch_size, fitting)
        parts = zip(chunks(sources, size), chunks(targets, size))
        return [self.tensors(some_sources, some_targets) for some_sources, some_targets in parts]

    def tensors(self, sources: Sequence[Source], targets: Sequence[list[str]]) -> MicroBatch:
        model = self.generator.model
        vocabulary = self.generator.vocabulary
        device = model.embedding.weight.device
        # The data has words, and not actions. This finds the spans that can write each target.
        source_tokens = [source.tokens for source in sources]
        target = build_target(source_tokens, targets, vocabulary, model.config.longest_copy, device)
        target_words = sum(len(tokens) + 1 for tokens in targets)
        return MicroBatch(vocabulary.tensors(sources, device), target, target_words)

    def summed_nll(self, examples: Sequence[Example]) -> tuple[float, int]:
        """For validation: the loss of these examples, and the number of their words."""
        model = self.generator.model.eval()
        objective = marginal_loss if self.settings.objective == "marginal" else gold_loss
        by_length = sorted(examples, key=lambda example: len(example.source))
        total = 0.0
        words = 0
        for some in chunks(by_length, self.settings.batch_size):
            for part in self.micro_batches(some):
                actions = model(*part.source, part.target.previous)
                total += float(objective(actions, part.target).sum())
                words += part.target_words
        return total, words
