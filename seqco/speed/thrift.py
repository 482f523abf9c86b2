"""Speed and memory for BART, applied from outside. It changes no result beyond rounding, so a reader can skip it.

`speed_up` swaps some modules' classes for the subclasses below. The layers themselves stay those of bart.py.
A narrow model is left as it is, and so is any with --plain, so that an edit to bart.py takes effect.
Shapes: B sequences, T tokens, N real tokens in a batch, H heads, D width. docs/speed.md has what each trick buys.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from seqco.bart import Attention, Bart, BartConfig, Cache, KeysValues, Stack, remember


def gains_from_speed_up(config: BartConfig) -> bool:
    return config.width >= 128


def speed_up(bart: Bart, checkpoint_activations: bool = False) -> Bart:
    faster = {Bart: FastBart, Stack: RowStack, Attention: RowAttention, nn.Linear: Linear, nn.Dropout: Dropout}
    for module in bart.modules():
        module.__class__ = faster.get(type(module), type(module))
        if isinstance(module, RowStack):
            module.checkpoint_activations = checkpoint_activations
    return bart


class Packing:
    """Moves between (B, T, ...) and (N, ...), a batch's real tokens alone. With no mask it does nothing."""

    def __init__(self, mask: Tensor | None) -> None:
        self.shape = () if mask is None else mask.shape
        self.real = None if mask is None else mask.flatten().nonzero()[:, 0]  # (N,)

    def __bool__(self) -> bool:
        return self.real is not None

    def pack(self, padded: Tensor) -> Tensor:
        return padded if self.real is None else padded.flatten(0, 1).index_select(0, self.real)

    def pad(self, packed: Tensor) -> Tensor:
        if self.real is None:
            return packed
        zeros = packed.new_zeros(math.prod(self.shape), packed.size(1))
        return zeros.index_copy_(0, self.real, packed).unflatten(0, self.shape)


NO_PADDING = Packing(None)


class Layout(NamedTuple):
    """What a RowStack hands its layers in place of a mask. They only pass it on to their attention."""

    bias: Tensor  # (B, 1, T or 1, S): 0 or -inf. Attention would otherwise make this of the mask in every layer
    queries: Packing = NO_PADDING
    keys: Packing = NO_PADDING


def bias_of(mask: Tensor, like: Tensor) -> Tensor:
    return torch.where(mask[:, None], 0.0, -math.inf).to(like.dtype)


class RowStack(Stack):
    """Only attention needs a rectangle. All else works token by token, so the layers get (N, D) rows and no padding."""

    checkpoint_activations = False

    def forward(self, x: Tensor, mask: Tensor, *source_and_mask: Tensor) -> Tensor:
        if source_and_mask:
            return self.run(x, mask, *source_and_mask)
        parts = pieces(x, mask[:, 0], x.size(2))
        masks = mask.split([len(part) for part in parts])
        states = [self.run(part, real[..., : part.size(1)]) for part, real in zip(parts, masks)]
        return torch.cat([F.pad(part, (0, 0, 0, x.size(1) - part.size(1))) for part in states])

    def run(self, x: Tensor, mask: Tensor, *source_and_mask: Tensor) -> Tensor:
        own = packing_of(mask)
        x, inputs = own.pack(x), [Layout(bias_of(mask, x), own, own)]
        if source_and_mask:
            source, source_mask = source_and_mask
            other = packing_of(source_mask)
            inputs += [other.pack(source), Layout(bias_of(source_mask, x), own, other)]  # type: ignore[list-item]
        for layer in self.layers:
            if self.checkpoint_activations and torch.is_grad_enabled():
                # Not reentrant: in that mode DistributedDataParallel mishandles a layer that runs twice, as SeqCo's do.
                x = checkpoint(layer, x, *inputs, use_reentrant=False)
            else:
                x = layer(x, *inputs)
        return own.pad(x)

    def step(self, x: Tensor, past: list[KeysValues], mask: Any, source: list[KeysValues], source_mask: Any) -> Tensor:
        """On (B * K, D) rows, which spares every linear layer two reshapes."""
        mask, source_mask = (Layout(bias_of(one, past[0][0])) for one in (mask, source_mask))
        return super().step(x.flatten(0, 1), past, mask, source, source_mask).view_as(x)


def packing_of(mask: Tensor) -> Packing:
    """The last query sees every real token. A GPU keeps its padding, as counting the tokens would make it wait."""
    return Packing(mask[:, -1]) if mask.is_cpu else NO_PADDING


def pieces(tokens: Tensor, mask: Tensor, width: int) -> Sequence[Tensor]:
    """A (B, T, ...) batch as runs of rows, each cut to its own longest. A GPU gets the batch whole.

    A CPU is fastest with some 4 MB of states at a time. Far larger tensors are asked of the operating system
    anew for every operation, which can cost as much as the operation.
    """
    if not tokens.is_cpu:
        return [tokens]
    rows = max(1, 2**20 // (tokens.size(1) * width))
    return [piece[:, : real.sum(1).max()] for piece, real in zip(tokens.split(rows), mask.split(rows))]


class RowAttention(Attention):
    def forward(self, x: Tensor, context: Tensor | KeysValues, mask: Any, past: KeysValues | None = None) -> Tensor:
        bias, own, other = mask

        def split(rows: Tensor, packing: Packing) -> Tensor:
            return packing.pad(rows).view(len(bias), -1, self.heads, rows.size(-1) // self.heads).transpose(1, 2)

        if isinstance(context, Tensor):
            new = split(self.key(context), other), split(self.value(context), other)
            context = remember(new, past) if past else new
        mixed = self.attend(split(self.query(x), own), *context, bias).transpose(1, 2)  # (B, T, H, D / H)
        return self.output(own.pack(mixed).reshape(x.shape))

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        return attend(queries, keys, values, bias, self.dropout)


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, dropout: nn.Dropout) -> Tensor:
    """softmax(Q Kᵀ / √d + bias) V for (B, H, T, d) inputs. Torch's kernel for it has no dropout on a CPU."""
    rate = dropout.p if dropout.training else 0.0
    if queries.is_cpu and rate:
        scores = (queries * queries.size(-1) ** -0.5) @ keys.mT
        return dropout(scores.add_(bias).softmax(-1)) @ values
    return F.scaled_dot_product_attention(queries, keys, values, bias, rate)


class Dropout(nn.Dropout):
    """A CPU draws random numbers one by one, on one core. Here each draw of 64 bits decides four values."""

    def __init__(self) -> None:
        super().__init__(0.0)

    def forward(self, input: Tensor) -> Tensor:
        if not (input.is_cpu and self.training and self.p):
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        uniform = draws.view(torch.int16)[: input.numel()].view(input.shape)  # from -2**15 up to 2**15
        return (input * (uniform >= math.ceil(self.p * 2**16) - 2**15)).mul_(1 / (1 - self.p))  # a byte a value is kept


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear`, by the quickest way for a large fp32 weight on a CPU."""
    if not x.is_cpu or weight.numel() < 2**18 or torch.is_autocast_enabled("cpu"):
        return F.linear(x, weight, bias)
    if x.dtype == torch.float32 and prefers_onednn():
        return F.linear(x.to_mkldnn(), weight, bias).to_dense()
    return F.linear(x, weight, bias) if torch.is_grad_enabled() else in_blocks(x, weight, bias)


@functools.cache
def prefers_onednn() -> bool:
    """Torch has two matrix libraries. Its default, Intel's MKL, leaves the AVX-512 of an AMD processor unused."""
    is_amd = "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()


def in_blocks(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """With few rows, MKL spends most of its time repacking the weight. Multiplying block by block avoids that."""
    rows, size = x.shape[:-1].numel(), next((size for size in range(64, 7, -1) if len(weight) % size == 0), 0)
    if rows > 64 or not size:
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


class FastBart(Bart):
    def logits(self, states: Tensor) -> Tensor:
        return linear(states, self.embedding, self.logits_bias)

    def start(self, source: Tensor, hypotheses: int, steps: int) -> Cache:
        return PatientCache(**vars(super().start(source, hypotheses, steps)))


class PatientCache(Cache):
    def can_shrink(self, going: Tensor) -> bool:
        """Asking who has finished makes Python wait until a GPU has done all its work, so there we seldom ask."""
        return (going.is_cpu or self.length % 8 == 0) and super().can_shrink(going)
