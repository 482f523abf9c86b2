"""`--precision int8`: decoding on an x86 CPU with 8-bit products, and perhaps bf16 attention.

Rounding to 8 bits magnifies any difference, so nothing here lets one document change another's
last bit. Shapes: N rows, D features.
"""

import ctypes
import functools
import math
import mmap
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqco.bart import Bart
from seqco.common.errors import check
from seqco.speed.swapping import Swapped

BLOCK = 32  # features that are rotated together
ZERO = 128  # the byte that stands for 0
MOST = 127  # the largest level on either side of it
MIDDLE = torch.tensor(ZERO + 0.5)  # with the half, cutting off a fraction rounds to the nearest
ROWS = 256  # at a time, so that what lies between two operations stays in the processor's cache


class Packed(NamedTuple):
    """A weight as oneDNN takes it."""

    levels: Tensor
    scales: Tensor  # one for each row
    zero: Tensor
    dtype: torch.dtype  # of the layer's output


Int8Weights = dict[Tensor, Packed]  # under the fp32 weight that each stands for


def has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))


def has_vnni() -> bool:
    return has("avx512_vnni") or has("avx_vnni")


@torch.no_grad()
def quantize(bart: Bart) -> Int8Weights:
    """The 8-bit form of each linear layer and of the output layer. `bart` itself stays as it is."""
    fix = "on a GPU use --precision bf16, or else add --device cpu"
    check(bart.embedding.is_cpu, f"int8 is for a CPU; {fix}")
    check(has("avx2"), "int8 needs an x86 processor with AVX2; use --precision fp32")
    has_operator = hasattr(torch.ops.onednn, "qlinear_prepack")
    check(has_operator, "this torch has no int8 operator; use --precision fp32")
    if not has_vnni():
        message = "this processor has no VNNI instructions, so int8 gains little over fp32"
        warnings.warn(message, stacklevel=1)

    weights: Int8Weights = {bart.embedding: pack(bart.embedding, torch.float32)}
    for name, module in bart.named_modules():
        if isinstance(module, nn.Linear):
            feeds_attention = name.endswith((".query", ".key", ".value"))
            dtype = torch.bfloat16 if feeds_attention and has("avx512_bf16") else torch.float32
            weights[module.weight] = pack(module.weight, dtype)
            unmap(module.weight)
    return weights


@contextmanager
def int8_kernels(weights: Int8Weights) -> Iterator[None]:
    stand_ins = Swapped(
        {
            F.linear: functools.partial(linear, weights),
            F.scaled_dot_product_attention: attention,
        }
    )
    # `rounded_input` needs the count of a tensor's changes, which inference mode does not keep.
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", torch.bfloat16, enabled=has("avx512_bf16")),
        stand_ins,
    ):
        yield


def pack(weight: Tensor, dtype: torch.dtype) -> Packed:
    most = MOST if has_vnni() else MOST // 2  # without VNNI, two products must fit in 16 bits
    parts = [round_rows(rows, most) for rows in weight.split(ROWS)]
    levels = torch.cat([part.levels for part in parts])
    peaks = torch.cat([part.peaks for part in parts])
    signed = levels.bitwise_xor_(ZERO).view(torch.int8)
    # The input's 1 / MOST goes in here too. Given two scales, oneDNN would apply them in an order
    # that depends on N.
    scales = peaks[:, 0] / most * (1 / MOST)
    return Packed(
        torch.ops.onednn.qlinear_prepack(signed, None), scales, torch.zeros(1).long(), dtype
    )


def unmap(weight: Tensor) -> None:
    """Give back the memory of a weight that is mapped from a file. A use would read it again."""
    is_mapped = not weight.untyped_storage().resizable()
    if sys.platform != "linux" or not is_mapped:
        return
    first_page = -(-weight.data_ptr() // mmap.PAGESIZE)  # rounded up
    end_page = (weight.data_ptr() + weight.nbytes) // mmap.PAGESIZE
    if end_page > first_page:
        start = ctypes.c_void_p(first_page * mmap.PAGESIZE)
        size = ctypes.c_size_t((end_page - first_page) * mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(start, size, mmap.MADV_DONTNEED)


@functools.cache
def hadamard(size: int) -> Tensor:
    """An orthogonal matrix whose entries all have one magnitude."""
    if size == 1:
        return torch.ones(1, 1)
    smallest = torch.tensor([[1, 1], [1, -1]]) / 2**0.5
    return torch.kron(hadamard(size // 2), smallest)


class Rounded(NamedTuple):
    levels: Tensor  # (N, D) bytes
    peaks: Tensor  # (N, 1): the largest magnitude in each row, which its top level stands for


def round_rows(rows: Tensor, most: int = MOST) -> Rounded:
    """Round each row to `most` levels on either side of 0.

    A few of BART's features are 40 times the rest, and would leave those only a few levels. So
    each block of features is rotated first, which spreads the large ones over it. The weights are
    rotated alike, so no product changes.
    """
    size = math.gcd(rows.size(1), BLOCK)
    blocks = rows.float().unflatten(1, (-1, size))  # (N, blocks, size)
    rotation = hadamard(size).expand(len(rows), -1, -1)  # one product for all would depend on N
    rotated = blocks.new_empty(blocks.shape)
    torch.bmm(blocks, rotation, out=rotated)  # `out` keeps autocast away
    rotated = rotated.flatten(start_dim=1)
    peaks = rotated.abs().amax(dim=1, keepdim=True).clamp_(min=1e-20)
    torch.addcdiv(MIDDLE, rotated, peaks, value=most, out=rotated)  # MIDDLE + most * row / peak
    return Rounded(rotated.byte(), peaks)


@functools.lru_cache(maxsize=1)  # the query, key and value layers get the same tensor
def rounded_input(x: Tensor, version: int) -> list[Rounded]:
    return [round_rows(rows) for rows in x.reshape(-1, x.size(-1)).split(ROWS)]


def linear(
    weights: Int8Weights, input: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Each row of the weight has a scale of its own, and so has each row of the input."""
    if weight not in weights or bias is None:
        return F.linear(input, weight, bias)
    packed = weights[weight]
    result = torch.empty(*input.shape[:-1], len(weight), dtype=packed.dtype)
    places = result.view(-1, len(weight)).split(ROWS)
    for rounded, place in zip(rounded_input(input, input._version), places):
        product = torch.ops.onednn.qlinear_pointwise.default(
            rounded.levels, 1.0, ZERO,  # the input, its scale and its zero
            packed.levels, packed.scales, packed.zero,
            None, 1.0, 0, torch.float32,  # no bias, and a plain fp32 output
            "none", [], "",  # no activation
        )  # fmt: skip
        torch.addcmul(bias, product, rounded.peaks, out=place)
    return result


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *args: Any,
    **options: Any,
) -> Tensor:
    """Attention over a source goes a document at a time, and without its padding."""
    attend = F.scaled_dot_product_attention
    is_padding_mask = (
        attn_mask is not None
        and attn_mask.dtype == torch.bool
        and attn_mask.shape[:-1] == (len(query), 1, 1)
    )
    if attn_mask is None or not is_padding_mask:
        return attend(query, key, value, attn_mask, *args, **options)
    counts = torch.arange(1, attn_mask.size(3) + 1)
    ends = (attn_mask[:, 0, 0] * counts).amax(dim=1)  # after each document's last real token
    outputs = []
    for row, end in enumerate(ends.tolist()):
        one = slice(row, row + 1)
        keys = key[one, :, :end]
        values = value[one, :, :end]
        outputs.append(
            attend(query[one], keys, values, attn_mask[one, ..., :end], *args, **options)
        )
    return torch.cat(outputs)
