"""A `Cache` that does less arithmetic, by choosing which documents go through BART together.

It encodes a few documents at a time, and drops a document from the batch once it is finished.
A search sees no difference: it passes and gets a row for every document.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from seqco.bart import PAD, Bart
from seqco.cache import Cache
from seqco.speed.launches import with_fewer_launches

MOST_VALUES = 2**20  # of encoder states at a time. In fp32 that is 4 MB, which a CPU's cache holds
GPU_CHECKS_EVERY = 8  # steps, as Python must wait for a GPU to learn which documents are finished


class FastCache(Cache):
    def __init__(self, bart: Bart, source: Tensor, hypotheses: int, steps: int) -> None:
        super().__init__(bart, source, hypotheses, steps)
        self.documents = len(source)
        self.rows = torch.arange(len(source), device=source.device)  # those still in the batch
        self.layers = self.decoder.layers
        if not source.is_cpu:
            self.decoder = with_fewer_launches(self.decoder, source.device)

    def encode(self, source: Tensor) -> Tensor:
        """On a CPU, a few documents at a time, each group cut to its own longest."""
        if not source.is_cpu:
            return super().encode(source)
        length = source.size(1)
        group_size = max(1, MOST_VALUES // (length * self.bart.config.width))
        groups = []
        for group in source.split(group_size):
            longest = int((group != PAD).sum(dim=1).max())
            encoded = super().encode(group[:, :longest])
            groups.append(F.pad(encoded, (0, 0, 0, length - longest)))
        return torch.cat(groups)

    def step(self, tokens: Tensor) -> Tensor:
        """The logits of a document that has left the batch are all 0."""
        if len(self.rows) == self.documents:
            return super().step(tokens)
        logits = super().step(tokens[self.rows])
        all_logits = logits.new_zeros(self.documents, *logits.shape[1:])
        return all_logits.index_copy_(0, self.rows, logits)

    def follow(self, parents: Tensor) -> None:
        super().follow(parents[self.rows])

    def should_continue(self, unfinished: Tensor) -> bool:
        if not unfinished.is_cpu and self.length % GPU_CHECKS_EVERY:
            return True
        staying = unfinished[self.rows]
        count = int(staying.sum())
        # A GPU takes about as long for a few rows as for many, so it waits until half can go.
        enough = len(staying) - 1 if unfinished.is_cpu else len(staying) // 2
        if 0 < count <= enough:
            self.keep(staying, count)
        return count > 0

    def keep(self, staying: Tensor, count: int) -> None:
        """Keep the `count` rows that are True in `staying`."""
        gaps = (~staying[:count]).nonzero()[:, 0]
        movers = count + staying[count:].nonzero()[:, 0]
        self.rows = close_gaps(self.rows, gaps, movers, count)
        self.encoded = close_gaps(self.encoded, gaps, movers, count)
        self.source_mask = close_gaps(self.source_mask, gaps, movers, count)
        self.ancestry = close_gaps(self.ancestry, gaps, movers, count)
        for layer in self.layers:
            for memory in (layer.attention.keys_values, layer.cross_attention.keys_values):
                memory.keys = close_gaps(memory.keys, gaps, movers, count)
                memory.values = close_gaps(memory.values, gaps, movers, count)


def close_gaps(rows: Tensor, gaps: Tensor, movers: Tensor, count: int) -> Tensor:
    """The last rows that stay move into the gaps, so that the other rows need not be copied."""
    rows[gaps] = rows[movers]
    return rows[:count]
