"""Kept for programs written against earlier releases. Nothing in the project needs it."""

import torch
from torch import Tensor

from copynet.spans import Target


def gold_path(target: Target) -> tuple[Tensor, Tensor]:
    """The gold path as two masks: the (B, T) steps that generate, and the (B, T, S, L) spans that are copied."""
    generates, copies = torch.zeros_like(target.mask), target.same.new_zeros(*target.same.shape, target.longest)
    sentence, step, start, size = target.copied
    generates[tuple(target.generated)] = True
    copies[sentence, step, start, size - 1] = True
    return generates, copies
