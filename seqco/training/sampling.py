"""Drawing ŷ, for several steps at once if that fills a decoding batch.

Sampling takes a GPU about as long for 16 documents as for 128.
"""

import torch
from torch import Tensor

from seqco.common.batching import chunks, send
from seqco.common.distributed import shard, unshard, world_size
from seqco.common.errors import notice
from seqco.common.reading.examples import Example
from seqco.common.stored.migration import Stored
from seqco.common.training.order import seed_from
from seqco.contrast import SeqCo
from seqco.search import sample
from seqco.speed.graph_cache import cache_for
from seqco.training.tensors import Batch, Batcher

Key = tuple[int, int]  # a step, and the index of one of its examples in the training data


class Sampler:
    """If the loss does not use ŷ, every list of samples here is empty."""

    def __init__(self, seqco: SeqCo, batcher: Batcher, checkpoint: Stored) -> None:
        self.is_needed = seqco.needs_samples
        self.batcher = batcher
        self.settings = batcher.settings
        # These came from earlier weights and cannot be drawn again, so a checkpoint keeps them.
        self.drawn: dict[Key, list[int]] = checkpoint.get("samples", {})
        self.steps = self.settings.sampling_steps(world_size())
        if self.is_needed and self.steps > 1:
            exact = "the paper's exact method is --sample-every 1"
            notice(f"drawing ŷ for {self.steps} steps at a time; {exact}")

    def sample(self, step: int) -> list[list[int]]:
        """The ids of ŷ for each example of a step."""
        if not self.is_needed:
            return []
        keys = self.keys_of(step)
        if not all(key in self.drawn for key in keys):
            coming = []
            for later_step in range(step, min(step + self.steps, self.settings.steps + 1)):
                coming += self.keys_of(later_step)
            examples = [self.batcher.data.train[index] for _, index in coming]
            self.drawn = dict(zip(coming, self.draw(examples, coming)))
        return [self.drawn[key] for key in keys]

    def keys_of(self, step: int) -> list[Key]:
        return [(step, index) for index in self.batcher.order.batch(step)]

    def longest_batch(self) -> Batch:
        """For the dry run, which samples as many documents at once as training will."""
        size = self.settings.batch_size
        indices = self.batcher.order.longest(size * self.steps)
        examples, samples = self.batch_of([self.batcher.data.train[index] for index in indices])
        return Batch(examples[-size:], samples[-size:])

    def batch_of(self, examples: list[Example]) -> Batch:
        """For examples of no step. Each time they have the same noise."""
        keys = [(0, row) for row in range(len(examples))]
        return Batch(examples, self.draw(examples, keys) if self.is_needed else [])

    def draw(self, examples: list[Example], keys: list[Key]) -> list[list[int]]:
        """Each process draws a share, and gets all."""
        bart = self.batcher.bart.eval()
        sources = {row: self.batcher.source(examples[row]) for row in shard(range(len(examples)))}
        by_length = sorted(sources, key=lambda row: len(sources[row]))
        cache_type = cache_for(bart, self.settings.compile)
        mine: dict[int, list[int]] = {}
        for rows in chunks(by_length, self.settings.decode_batch_size):
            x = self.batcher.pad([sources[row] for row in rows])
            noise = send(torch.stack([self.noise(keys[row]) for row in rows]), x.device)
            with torch.no_grad(), self.batcher.fast_arithmetic():
                samples = sample(bart, x, noise, cache_type, self.batcher.writes_bos)
            mine.update(zip(rows, samples))
        return unshard([mine[row] for row in sources])

    def noise(self, key: Key) -> Tensor:
        """It depends on the step and the example, and not on how the work is split."""
        seed = seed_from(self.settings.seed, *key, 0)  # the 0 keeps it apart from dropout's seeds
        generator = torch.Generator().manual_seed(seed)
        marks = 2 if self.batcher.writes_bos else 1  # <s> and </s> are not drawn
        return torch.rand(self.settings.sample_length - marks, generator=generator)
