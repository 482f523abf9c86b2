"""`--compile` in decoding: a `Cache` whose decoder a GPU replays as one launch, a CUDA graph.

A graph repeats the same kernels on the same addresses, and runs no Python. So here the memory and
the mask have their final size from the start, and each step copies its inputs into place.
`Cache.step` itself runs as ever, so an edit to its mask or its positions reaches the graph.
Shapes: B documents, K hypotheses for each, D width, H heads.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from seqco.bart import Bart
from seqco.cache import Cache, KeysValues
from seqco.speed.fast_cache import GPU_CHECKS_EVERY, FastCache


def cache_for(bart: Bart, compile: bool) -> type[Cache]:
    has_graphs = not (bart.embedding.is_cpu or bart.embedding.is_mps)
    return GraphCache if compile and has_graphs else FastCache


class GraphCache(Cache):
    """A finished document stays in the batch, since a graph cannot change its shapes."""

    def __init__(self, bart: Bart, source: Tensor, hypotheses: int, steps: int) -> None:
        super().__init__(bart, source, hypotheses, steps)
        capacity = steps * hypotheses
        slots = torch.arange(hypotheses, device=source.device)
        layers: Any = bart.decoder.layers
        for twin, layer in zip(self.decoder.layers, layers):
            twin.attention.keys_values = FixedMemory(layer.attention.keys_values, capacity, slots)
        self.decoder = Replayed(self.decoder, capacity, slots)

    def should_continue(self, unfinished: Tensor) -> bool:
        return self.length % GPU_CHECKS_EVERY != 0 or super().should_continue(unfinished)


class FixedMemory:
    """Like `SummaryMemory`, but it returns all of its room. The mask hides what is still empty."""

    def __init__(
        self, keys_values: Callable[[Tensor], KeysValues], capacity: int, slots: Tensor
    ) -> None:
        self.keys_values = keys_values
        self.capacity = capacity
        self.slots = slots  # (K,): where this step's keys go. A graph would freeze a Python number
        self.is_empty = True

    def __call__(self, x: Tensor) -> KeysValues:
        keys, values = self.keys_values(x)
        if self.is_empty:  # zeros, since a NaN would spread even from behind the mask
            documents, heads, _, head_width = keys.shape
            self.keys = keys.new_zeros(documents, heads, self.capacity, head_width)
            self.values = values.new_zeros(documents, heads, self.capacity, head_width)
            self.is_empty = False
        self.keys.index_copy_(2, self.slots, keys)
        self.values.index_copy_(2, self.slots, values)
        return self.keys, self.values


class Replayed:
    """It is called as the decoder is. The first call runs it, and the second records it."""

    def __init__(self, decoder: Callable[..., Tensor], capacity: int, slots: Tensor) -> None:
        self.decoder = decoder
        self.capacity = capacity
        self.slots = slots
        self.calls = 0

    def __call__(self, x: Tensor, positions: Tensor, mask: Tensor, *source: Tensor) -> Tensor:
        self.calls += 1
        if self.calls == 1:
            self.x = torch.empty_like(x)  # (B, K, D)
            self.positions = torch.empty_like(positions)  # (B, K)
            self.mask = mask.new_zeros(*mask.shape[:-1], self.capacity)  # (B, K, capacity)
            self.source = source  # the same at every step
        self.x.copy_(x)
        self.positions.copy_(positions)
        self.mask[..., : mask.size(-1)] = mask
        if self.calls == 1:  # this fills the source's memory, and autocast's copies of the weights
            return self.run()
        if self.calls == 2:
            self.replay, self.decoded = record(self.run, x.device)
        self.replay()
        return self.decoded

    def run(self) -> Tensor:
        decoded = self.decoder(self.x, self.positions, self.mask, *self.source)
        self.slots += len(self.slots)
        return decoded


def record(function: Callable[[], Tensor], device: torch.device) -> tuple[Callable, Tensor]:
    """What replays the function's kernels, and the tensor that they write. Recording runs none."""
    graph = torch.cuda.CUDAGraph()
    # "thread_local" leaves NCCL's watchdog, in another thread, free to ask the GPU for news.
    capture = torch.cuda.graph(graph, stream=stream_of(device), capture_error_mode="thread_local")
    with torch.cuda.device(device), capture:
        output = function()
    return graph.replay, output


@functools.cache  # each new stream would keep a workspace of its own
def stream_of(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
