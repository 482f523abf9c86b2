"""A step's examples, and their tensors. The data stays text until a batch needs it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqco.bart import PAD
from seqco.common.batching import chunks, pad, send
from seqco.common.devices import mixed_precision
from seqco.common.distributed import unshard_vectors, unwrapped
from seqco.common.reading.examples import Example
from seqco.common.training.order import BatchSampler
from seqco.common.training.splits import Data
from seqco.contrast import SeqCo
from seqco.negatives import SeqCoWithNegatives, join_views
from seqco.settings import Settings
from seqco.speed.kernels import faster_kernels
from seqco.speed.padding import cut_into_runs
from seqco.summaries.summarizer import Summarizer
from seqco.weights.tokenizer import Tokenizer


class Batch(NamedTuple):
    examples: list[Example]
    samples: list[list[int]]  # the ids of each one's ŷ. It is empty if the loss does not use ŷ


class MicroBatch(NamedTuple):
    """As much of a batch as goes through the model at once."""

    rows: list[int]  # where its examples stand in the batch
    x: Tensor
    y: Tensor
    gen: Tensor | None
    y_tokens: Tensor  # their number, without the padding
    for_negatives: tuple = ()  # the further arguments of `SeqCoWithNegatives.forward`


class Batcher:
    def __init__(
        self,
        summarizer: Summarizer,
        data: Data,
        settings: Settings,
        source_limit: int,
        precision: str,
    ) -> None:
        self.bart = summarizer.bart
        self.tokenizer = summarizer.tokenizer
        self.writes_bos = summarizer.decoding.force_bos  # see layout.py
        self.data = data
        self.settings = settings
        self.source_limit = source_limit
        self.precision = precision
        lengths = data.train.source_words
        self.order = BatchSampler(lengths, settings.batch_size, settings.seed, settings.sort_window)

    @contextmanager
    def fast_arithmetic(self) -> Iterator[None]:
        """Wrap every pass through BART: bf16 autocast, and on a CPU our faster kernels."""
        device = self.bart.embedding.device
        autocast = mixed_precision(device, self.precision, training=torch.is_grad_enabled())
        with autocast, faster_kernels(self.bart):
            yield

    def examples(self, step: int) -> list[Example]:
        return [self.data.train[index] for index in self.order.batch(step)]

    def source(self, example: Example) -> list[int]:
        return self.tokenizer.encode(example.source, self.source_limit)

    def target(self, example: Example) -> list[int]:
        return encode_target(
            self.tokenizer, example, self.settings.max_target_length, self.writes_bos
        )

    def pad(self, texts: Sequence[list[int]]) -> Tensor:
        return pad(texts, PAD, self.bart.embedding.device)

    def micro_batches(self, batch: Batch, rows: Sequence[int]) -> list[MicroBatch]:
        """These rows of the batch, in order."""
        sources = {row: self.source(batch.examples[row]) for row in rows}
        lengths = {row: len(source) for row, source in sources.items()}
        parts = []
        for its_rows in cut_into_runs(lengths, self.settings.micro_batch_size, self.bart):
            x = self.pad([sources[row] for row in its_rows])
            y = self.pad([self.target(batch.examples[row]) for row in its_rows])
            gen = None
            if batch.samples:
                gen = self.pad([batch.samples[row] for row in its_rows])
            parts.append(MicroBatch(its_rows, x, y, gen, y_tokens=(y != PAD).sum()))
        return parts

    def add_negatives(
        self, model: nn.Module, parts: list[MicroBatch], batch_size: int
    ) -> list[MicroBatch]:
        """Negatives come from the whole batch, so ξ must see all of it before the first loss."""
        seqco = unwrapped(model)
        if not isinstance(seqco, SeqCoWithNegatives):
            return parts
        with torch.no_grad(), self.fast_arithmetic():
            views = [seqco.target_views(part.x, part.y, part.gen) for part in parts]
        whole = join_views(views, batch_size, gather=unshard_vectors)
        completed = []
        for part in parts:
            rows = send(torch.tensor(part.rows), part.x.device)
            completed.append(part._replace(for_negatives=(whole, rows)))
        return completed

    def summed_nll(self, examples: Sequence[Example]) -> tuple[float, int]:
        """For validation: the NLL of these examples, and the number of their tokens."""
        baseline = SeqCo(self.bart, {}, label_smoothing=self.settings.label_smoothing).eval()
        by_length = sorted(examples, key=lambda example: len(example.source))
        total = 0.0
        tokens = 0
        for some in chunks(by_length, self.settings.micro_batch_size):
            for part in self.micro_batches(Batch(list(some), []), range(len(some))):
                with faster_kernels(self.bart):
                    total += float(baseline(part.x, part.y)["nll"])
                tokens += int(part.y_tokens)
        return total, tokens


def encode_target(tokenizer: Tokenizer, example: Example, limit: int, with_bos: bool) -> list[int]:
    summary = " ".join(example.targets[0].split())  # on one line, as outputs are
    if with_bos:
        return tokenizer.encode(summary, limit)
    return tokenizer.encode(summary, limit + 1)[1:]
