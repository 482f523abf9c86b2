"""The check for collapse, which a run makes at each line of its log."""

from typing import NamedTuple

import torch

from seqco.common.errors import notice
from seqco.contrast import PAIRS, SeqCo
from seqco.measurements import separation
from seqco.negatives import join_views
from seqco.training.sampling import Sampler

EXAMPLES = 32
LEAST_RETRIEVAL = 0.25  # chance is 1 in 32


class Monitor(NamedTuple):
    seqco: SeqCo
    sampler: Sampler

    @torch.no_grad()
    def measure(self) -> dict[str, float]:
        """The `separation` of each pair in use, under names such as "x-y/retrieval".

        The examples and the noise of their samples are always the same, so only the model changes.
        """
        if not self.seqco.pairs:
            return {}
        batcher = self.sampler.batcher
        batch = self.sampler.batch_of(batcher.data.distinct(EXAMPLES))
        size = len(batch.examples)
        parts = batcher.micro_batches(batch, range(size))
        self.seqco.eval()
        figures = {}
        with batcher.fast_arithmetic():
            views = [self.seqco.views(part.x, part.y, part.gen) for part in parts]
            online, target = [join_views(of_network, size) for of_network in zip(*views)]
            for pair in self.seqco.pairs:
                i, j = PAIRS[pair]
                found = separation(
                    self.seqco.similarity, online[i], online[j], target[i], target[j]
                )
                for name, value in found.items():
                    figures[f"{pair}/{name}"] = value
        return figures

    def watch(self, step: int) -> dict[str, float]:
        """Measure, and say so once if the loss has had time and still tells nothing apart."""
        figures = self.measure()
        settings = self.sampler.settings
        retrievals = [figures[f"{pair}/retrieval"] for pair in self.seqco.pairs]
        is_failing = min(retrievals, default=1) < LEAST_RETRIEVAL
        has_had_time = step >= min(settings.steps / 2, 1000)
        if is_failing and has_had_time and not settings.negatives:
            negatives = min(7, settings.batch_size - 1)  # they are the batch's other examples
            fix = f"--negatives {negatives}" if negatives else "--batch-size 8 --negatives 7"
            cause = "the similarity is not telling texts apart"
            notice(f"{cause}. To repair that, train with {fix}", once=True)
        return figures
