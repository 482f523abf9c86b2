"""Drawing ŷ for training: for one update, as in the paper, or for several in one go (`--sample-every`)."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch

from seqco.bart import PAD
from seqco.common.reading.corpus import Corpus
from seqco.common.running.batches import Batches, chunks, pad, seed_from
from seqco.common.running.processes import World
from seqco.search import sample
from seqco.summaries.summarizer import Summarizer

Samples = dict[int, dict[int, list[int]]]  # update: {example: ŷ}


@dataclass
class Sampler:
    summarizer: Summarizer
    seed: int
    length: int
    batch_size: int
    world: World

    def draw(self, sources: Mapping[tuple[int, int], str]) -> list[list[int]]:
        """A ŷ for each (update, example). Its noise depends on those two, and not on how the work is split."""
        summarizer, device, found = self.summarizer, self.world.device, dict[tuple[int, int], list[int]]()
        x = {key: summarizer.source_ids(source) for key, source in sources.items()}
        for keys in chunks(sorted(x, key=lambda key: len(x[key])), self.batch_size):
            seeded = (torch.Generator().manual_seed(seed_from(self.seed, *key, 0)) for key in keys)
            noise = torch.stack([torch.rand(self.length - 2, generator=generator) for generator in seeded])
            with self.world.autocast():
                drawn = sample(summarizer.bart.eval(), pad([x[key] for key in keys], PAD, device), noise.to(device))
            found.update(zip(keys, drawn))
        return [found[key] for key in sources]

    def draw_for(self, steps: range, batches: Batches, corpus: Corpus) -> Samples:
        """Each process draws a share and gets them all, so that a run can resume with another number of processes."""
        keys = [(step, index) for step in steps for index in batches[step]]
        drawn = iter(self.world.unshare(self.draw({key: corpus[key[1]].source for key in self.world.share(keys)})))
        return {step: {index: next(drawn) for index in batches[step]} for step in steps}
