"""The check for collapse, whose figures go into the log."""

from typing import NamedTuple

import torch

from seqco.common.errors import notice
from seqco.contrast import PAIRS, SeqCo
from seqco.measurements import separation
from seqco.negatives import join_views
from seqco.training.sampling import Sampler

EXAMPLES = 32
LEAST_RETRIEVAL = 0.25  # chance is 1 in 32
BLIND = (
    f"retrieval is under {LEAST_RETRIEVAL}, so the similarity seldom tells a text's partner from a "
    "stranger. We measured that in all our runs of the paper's loss. Our extension, --negatives, "
    "is not in the paper: it does tell them apart, but gave no better summaries of real text"
)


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

    def watch(self, step: int, validating: bool) -> dict[str, float]:
        """Measure, and say so once if the loss has had time and still tells nothing apart."""
        settings = self.sampler.settings
        if not (settings.watch_each_line or validating or step == 1):
            return {}
        figures = self.measure()
        retrievals = [figures[f"{pair}/retrieval"] for pair in self.seqco.pairs]
        is_failing = min(retrievals, default=1) < LEAST_RETRIEVAL
        has_had_time = step >= min(settings.steps / 2, 1000)
        if is_failing and has_had_time and not settings.negatives:
            notice(BLIND, once=True)
        return figures
