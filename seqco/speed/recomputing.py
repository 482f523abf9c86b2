"""`--checkpoint-activations`: keep only each layer's input, and run it again in backward."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from seqco.bart import Bart
from seqco.speed.kernels import faster_kernels


def checkpoint_activations(bart: Bart) -> None:
    bart.encoder.layers = Checkpointed(bart.encoder.layers, partial(faster_kernels, bart))
    bart.decoder.layers = Checkpointed(bart.decoder.layers, partial(faster_kernels, bart))


class Checkpointed(nn.ModuleList):
    """A list of layers that, in training, hands each one out wrapped in torch's `checkpoint`."""

    def __init__(
        self, layers: nn.ModuleList, kernels: Callable[[], AbstractContextManager]
    ) -> None:
        super().__init__(layers)
        self.kernels = kernels

    def __iter__(self) -> Iterator:
        for layer in super().__iter__():
            if torch.is_grad_enabled():
                # Not reentrant: in that mode DistributedDataParallel mishandles a layer that runs
                # twice, as SeqCo's do.
                yield partial(checkpoint, layer, use_reentrant=False, context_fn=self.contexts)
            else:
                yield layer

    def contexts(self) -> tuple[AbstractContextManager, AbstractContextManager]:
        """For the first pass, and for the second, which must draw the same dropout."""
        return nullcontext(), self.kernels()
