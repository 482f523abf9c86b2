"""Running BART's layers through a wrapper in training, while the model itself stays as it is."""

from collections.abc import Callable, Iterator

import torch
from torch import nn

from seqco.bart import Bart


def wrap_layers(bart: Bart, wrap: Callable[[Callable], Callable]) -> None:
    """A second wrapper goes around the first. No weight changes its name."""
    for stack in (bart.encoder, bart.decoder):
        layers = WrappedLayers(stack.layers[index] for index in range(len(stack.layers)))
        layers.wrapped = [wrap(layer) for layer in stack.layers]
        stack.layers = layers


class WrappedLayers(nn.ModuleList):
    """A loop over it gets the wrapped layers if gradients are on, and else the plain ones."""

    wrapped: list[Callable] = []

    def __iter__(self) -> Iterator:
        if self.wrapped and torch.is_grad_enabled():
            return iter(self.wrapped)
        return super().__iter__()
