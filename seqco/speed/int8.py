"""`--precision int8`: decoding on an x86 CPU with 8-bit products, and with attention in bf16 where it has that.

Rounding to 8 bits magnifies any difference, so nothing here lets one document affect another's last bit.
Shapes: N rows, B documents, H heads.
"""

import ctypes
import functools
import math
import mmap
import sys
import warnings

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from seqco.bart import PAD, Bart, FeedForward
from seqco.common.cli.errors import check
from seqco.speed.thrift import FastBart, RowAttention, speed_up

BLOCK = 32  # features that are rotated together
MIDDLE = torch.tensor(128.5)  # the half makes cutting off the fraction round to the nearest
ROWS = 256  # at a time, so that what lies between two operations stays in the processor's cache


def check_int8(device: torch.device) -> None:
    check(device.type == "cpu", "int8 is for a CPU; on a GPU use --precision bf16, or else add --device cpu")
    check(torch.cpu.get_capabilities().get("avx2"), "int8 needs an x86 processor with AVX2; use --precision fp32")
    check(hasattr(torch.ops.onednn, "qlinear_prepack"), "this torch has no int8 operator; use --precision fp32")
    if not has("avx512_vnni", "avx_vnni"):
        warnings.warn("this processor has no VNNI instructions, so int8 gains little over fp32", stacklevel=1)


def has(*features: str) -> bool:
    return any(map(torch.cpu.get_capabilities().get, features))


@torch.no_grad()
def quantized(bart: Bart) -> Bart:
    """It uses `bart` up: the fp32 weights of its linear layers are given back to the system one by one."""
    attention_type = torch.bfloat16 if has("avx512_bf16") else torch.float32
    classes = {FastBart: Int8Bart, RowAttention: Int8Attention, FeedForward: Int8FeedForward}
    for module in list(speed_up(bart).modules()):
        module.__class__ = classes.get(type(module), type(module))
        for name, old in list(module.named_children()):
            if isinstance(old, nn.Linear):
                dtype = attention_type if name in ("query", "key", "value") else torch.float32
                setattr(module, name, Int8Linear(old.weight, old.bias, dtype))
                release(old.weight)
    bart.output = Int8Linear(bart.embedding, bart.logits_bias, torch.float32)
    return bart


def release(weight: Tensor) -> None:
    """Dropping it is not enough, as its pages belong to the mapping of a whole file."""
    start, end = weight.data_ptr() + -weight.data_ptr() % mmap.PAGESIZE, weight.data_ptr() + weight.nbytes
    if sys.platform == "linux" and (size := end - start - end % mmap.PAGESIZE) > 0:
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_DONTNEED)


@functools.cache
def hadamard(size: int) -> Tensor:
    """An orthogonal matrix whose entries all have one magnitude."""
    return torch.kron(hadamard(size // 2), torch.tensor([[1, 1], [1, -1]]) / 2**0.5) if size > 1 else torch.ones(1, 1)


def rounded(rows: Tensor, most: int = 127) -> tuple[Tensor, Tensor]:
    """(N, D) bytes in which 128 stands for 0 and 128 + `most` for the row's peak, and the (N, 1) peaks.

    A few of BART's features are 40 times the rest, and would leave those only a few levels. So each block of features
    is rotated first, which spreads the large ones over it. Weights are rotated alike, so no product changes.
    """
    size = math.gcd(rows.size(1), BLOCK)
    blocks = rows.float().unflatten(1, (-1, size))  # a product for each row: one for all would depend on N
    rotation = hadamard(size).expand(len(rows), -1, -1)
    rows = torch.bmm(blocks, rotation, out=blocks.new_empty(blocks.shape)).flatten(1)  # `out` keeps autocast away
    peaks = rows.abs().amax(1, keepdim=True).clamp_(min=1e-20)
    return torch.addcdiv(MIDDLE, rows, peaks, value=most, out=rows).byte(), peaks


@functools.lru_cache(maxsize=1)  # the query, key and value layers get the same tensor
def rounded_input(x: Tensor) -> list[tuple[Tensor, Tensor]]:
    return [rounded(rows) for rows in x.flatten(0, -2).split(ROWS)]


class Int8Linear(nn.Module):
    """Each row of the weight has a scale of its own, and so has each row of the input."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        most = 127 if has("avx512_vnni", "avx_vnni") else 63  # without VNNI, two products must fit in 16 bits
        levels, peaks = map(torch.cat, zip(*(rounded(rows, most) for rows in weight.split(ROWS))))
        packed = torch.ops.onednn.qlinear_prepack(levels.bitwise_xor_(128).view(torch.int8), None)
        self.weights = packed, peaks[:, 0] / most, torch.zeros(1).long()  # with their scales and their zero
        self.bias, self.dtype = bias.clone(), dtype

    def forward(self, x: Tensor) -> Tensor:
        result = torch.empty(*x.shape[:-1], len(self.bias), dtype=self.dtype)
        for (levels, peaks), place in zip(rounded_input(x), result.flatten(0, -2).split(ROWS)):
            product = torch.ops.onednn.qlinear_pointwise.default(
                levels, 1 / 127, 128, *self.weights, None, 1.0, 0, torch.float32, "none", [], ""
            )
            torch.addcmul(self.bias, product, peaks, out=place)
        return result


class Int8Attention(RowAttention):
    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        if bias.size(2) > 1:  # among a document's own hypotheses, which have no padding
            return F.scaled_dot_product_attention(queries, keys, values, bias.to(keys.dtype))
        documents = zip(queries.split(1), keys.split(1), values.split(1), (bias == 0).flatten(1).sum(1).tolist())
        return torch.cat([F.scaled_dot_product_attention(q, k[:, :, :n], v[:, :, :n]) for q, k, v, n in documents])


class Int8FeedForward(FeedForward):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([FeedForward.forward(self, rows) for rows in x.split(ROWS)])


class Int8Bart(FastBart):
    output: Int8Linear

    def encode(self, source: Tensor) -> Tensor:
        states = [FastBart.encode(self, row[row != PAD][None])[0] for row in source]
        return pad_sequence(states, batch_first=True)

    def logits(self, states: Tensor) -> Tensor:
        return self.output(states)
