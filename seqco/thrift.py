"""Plain operations that BART does in less time. Each means what its name says, so a first reading can skip this file.

Shapes: B sequences, T tokens, N real tokens in a batch, H heads of width D. docs/speed.md has the measurements.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Packing:
    """Moves between (B, T, ...) and (N, ...), a batch's real tokens alone.

    Only attention needs the rectangle. Everything else works token by token, and so spends nothing on padding.
    """

    def __init__(self, mask: Tensor | None) -> None:
        self.shape = () if mask is None else mask.shape
        self.real = None if mask is None else mask.flatten().nonzero()[:, 0]  # (N,)

    def pack(self, padded: Tensor) -> Tensor:
        return padded if self.real is None else padded.flatten(0, 1).index_select(0, self.real)

    def pad(self, packed: Tensor) -> Tensor:
        if self.real is None:
            return packed
        zeros = packed.new_zeros(math.prod(self.shape), packed.size(1))
        return zeros.index_copy_(0, self.real, packed).unflatten(0, self.shape)


NO_PADDING = Packing(None)


def pieces(tokens: Tensor, mask: Tensor, width: int) -> list[Tensor]:
    """A (B, T) batch as runs of rows, each cut to its own longest. A GPU gets the batch whole.

    A CPU is fastest with some 4 MB of states at a time. Far larger tensors are asked of the operating system
    anew for every operation, which can cost as much as the operation.
    """
    if not tokens.is_cpu:
        return [tokens]
    rows = max(1, 2**20 // (tokens.size(1) * width))
    return [piece[:, : real.sum(1).max()] for piece, real in zip(tokens.split(rows), mask.split(rows))]


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear`. A CPU's matrix library first rearranges a large weight, which the few rows of a decoding step
    never repay. Cut into small blocks, the weight is read once, where it lies."""
    rows = x.shape[:-1].numel()
    pays = x.is_cpu and not torch.is_grad_enabled() and rows <= 64 and weight.numel() >= 2**18
    pays &= not torch.is_autocast_enabled("cpu")  # autocast keeps its copy of a whole weight, but not of blocks
    size = pays and next((size for size in range(64, 7, -1) if len(weight) % size == 0), 0)
    if not size:
        return F.linear(x, weight, bias)
    blocks = weight.unflatten(0, (-1, size))  # (blocks, size, inputs)
    if rows <= 8:
        product = x.flatten(0, -2).expand(len(blocks), -1, -1).bmm(blocks.mT).transpose(0, 1)  # (rows, blocks, size)
    else:  # with more rows, the weight is better on the left
        columns = x.movedim(-1, 0).contiguous().flatten(1).expand(len(blocks), -1, -1)
        product = blocks.bmm(columns).permute(2, 0, 1)
    return product.contiguous().view(*x.shape[:-1], -1).add_(bias)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Dropout(nn.Dropout):
    """A CPU draws random numbers one by one, on one core. Here each draw of 64 bits decides four values."""

    def __init__(self) -> None:
        super().__init__(0.0)

    def forward(self, input: Tensor) -> Tensor:
        if not (input.is_cpu and self.training and self.p):
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        uniform = draws.view(torch.int16)[: input.numel()].view(input.shape)  # from -2**15 up to 2**15
        kept = uniform.float().ge_(self.p * 2**16 - 2**15)  # as floats, which multiply faster than booleans
        return input * kept.div_(1 - self.p).to(input.dtype)


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, dropout: Dropout) -> Tensor:
    """softmax(Q Kᵀ / √D) V for (B, H, T, D) inputs. Torch has one kernel for it, but none with dropout on a CPU."""
    rate = dropout.p if dropout.training else 0.0
    if queries.is_cpu and rate:
        scores = (queries * queries.size(-1) ** -0.5) @ keys.mT
        return dropout(scores.add_(torch.where(mask, 0.0, -math.inf)).softmax(-1)) @ values
    return F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask, dropout_p=rate)
