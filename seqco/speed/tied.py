"""A cheaper gradient for the one matrix that is both BART's embedding and its output layer.

A batch has few of the 50,000 tokens, so the embedding's gradient is sparse. The output layer's is
dense. Torch would copy the whole dense one each time that it added a sparse one to it.
"""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqco.speed.linear import linear


class TwoUses(torch.autograd.Function):
    """The same matrix twice, so that the gradients of its two uses come back apart."""

    @staticmethod
    def forward(context: Any, matrix: Tensor) -> tuple[Tensor, Tensor]:
        context.set_materialize_grads(False)  # a use that had no part in the loss gives None
        return matrix.detach(), matrix.detach()

    @staticmethod
    def backward(context: Any, sparse: Tensor | None, dense: Tensor | None) -> Tensor | None:
        if sparse is None:
            return dense
        if dense is None:
            return sparse.to_dense()
        return dense.add_(sparse)


class Tied:
    """Stand-ins for `F.embedding` and `F.linear`, which watch for one matrix."""

    def __init__(self, matrix: Tensor) -> None:
        self.matrix = matrix

    @cached_property
    def uses(self) -> tuple[Tensor, Tensor]:
        return TwoUses.apply(self.matrix)

    def is_learning(self, weight: Tensor) -> bool:
        return weight is self.matrix and torch.is_grad_enabled()

    def embedding(self, input: Tensor, weight: Tensor, *args: Any, **options: Any) -> Tensor:
        if self.is_learning(weight):
            weight, _ = self.uses
            options["sparse"] = True
        return F.embedding(input, weight, *args, **options)

    def linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if self.is_learning(weight):
            _, weight = self.uses
        return linear(input, weight, bias)
