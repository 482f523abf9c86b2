"""Faster versions of four of torch's functions, for a wide BART on a CPU.

Like autocast, `with faster_kernels(bart):` changes how torch computes, and not what bart.py asks it
to compute. Results differ only by rounding and by which values dropout draws.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from seqco.bart import Bart
from seqco.speed.swapping import Swapped
from seqco.speed.tied import Tied

WIDE = 128  # in a narrower model, or on a GPU, Python takes the time and arithmetic does not


def is_bound_by_cpu(bart: Bart) -> bool:
    return bart.embedding.is_cpu and bart.config.width >= WIDE


def faster_kernels(bart: Bart) -> AbstractContextManager:
    if not is_bound_by_cpu(bart):
        return nullcontext()
    tied = Tied(bart.embedding)
    return Swapped(
        {
            F.linear: tied.linear,
            F.embedding: tied.embedding,
            F.dropout: dropout,
            F.scaled_dot_product_attention: attention,
        }
    )


def dropout(input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """A CPU draws random numbers one by one, on one core. Here each draw decides four values."""
    if inplace or not training or not 0 < p < 1:
        return F.dropout(input, p, training, inplace)
    count = input.numel()
    draws = random_bits(count // 4 + 1)
    uniform = draws.view(torch.int16)[:count].view(input.shape)  # from -2**15 up to 2**15
    is_kept = uniform >= math.ceil(p * 2**16) - 2**15
    return (input * is_kept).mul_(1 / (1 - p))


def random_bits(count: int) -> Tensor:
    """So many draws of 64 bits."""
    lowest = -(2**63)
    if torch.compiler.is_compiling():  # the same bits, by a slower way that it can trace
        return torch.randint(lowest, -lowest - 1, (count,)) ^ lowest
    return torch.empty(count, dtype=torch.int64).random_(lowest, None)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    **options: Any,
) -> Tensor:
    """softmax(Q Kᵀ / √d) V, with the dropout above. With no dropout, torch's own is faster."""
    if options or not dropout_p or attn_mask is None or attn_mask.dtype != torch.bool:
        return F.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, **options)
    scores = (query * query.size(-1) ** -0.5) @ key.mT
    scores.add_(torch.where(attn_mask, 0.0, -math.inf))
    weights = dropout(scores.softmax(dim=-1), dropout_p, training=True, inplace=False)
    return weights @ value
