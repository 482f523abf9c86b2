"""`--precision int8`: decoding on an x86 CPU with 8-bit products, and with attention in bf16 where it has that.

Rounding to 8 bits magnifies any difference, so nothing here lets one document affect another's last bit.
Shapes: N rows, D features.
"""

import ctypes
import functools
import math
import mmap
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqco.bart import Bart
from seqco.common.errors import check
from seqco.speed.kernels import Swapped

BLOCK = 32  # features that are rotated together
MIDDLE = torch.tensor(128.5)  # the half makes cutting off the fraction round to the nearest
ROWS = 256  # at a time, so that what lies between two operations stays in the processor's cache


def has(*features: str) -> bool:
    return any(map(torch.cpu.get_capabilities().get, features))


@torch.no_grad()
def quantize(bart: Bart) -> dict[Tensor, Any]:
    """The 8-bit form of each linear layer's weight, and of the output layer's. `bart` itself stays as it is."""
    check(bart.embedding.is_cpu, "int8 is for a CPU; on a GPU use --precision bf16, or else add --device cpu")
    check(has("avx2"), "int8 needs an x86 processor with AVX2; use --precision fp32")
    check(hasattr(torch.ops.onednn, "qlinear_prepack"), "this torch has no int8 operator; use --precision fp32")
    if not has("avx512_vnni", "avx_vnni"):
        warnings.warn("this processor has no VNNI instructions, so int8 gains little over fp32", stacklevel=1)
    weights: Any = {bart.embedding: (packed(bart.embedding), torch.float32)}
    for name, module in bart.named_modules():
        if isinstance(module, nn.Linear):
            is_for_attention = name.endswith((".query", ".key", ".value")) and has("avx512_bf16")
            weights[module.weight] = packed(module.weight), torch.bfloat16 if is_for_attention else torch.float32
            unmap(module.weight)
    return weights


@contextmanager
def int8_kernels(weights: Mapping[Tensor, Any]) -> Iterator[None]:
    functions: Any = {F.linear: functools.partial(linear, weights), F.scaled_dot_product_attention: attention}
    with torch.autocast("cpu", torch.bfloat16, enabled=has("avx512_bf16")), Swapped(functions):
        yield


def packed(weight: Tensor) -> tuple[Tensor, ...]:
    """As oneDNN takes it: the levels, a scale for each row, and their zero."""
    most = 127 if has("avx512_vnni", "avx_vnni") else 63  # without VNNI, two products must fit in 16 bits
    levels, peaks = map(torch.cat, zip(*(rounded(rows, most) for rows in weight.split(ROWS))))
    levels = torch.ops.onednn.qlinear_prepack(levels.bitwise_xor_(128).view(torch.int8), None)
    # The input's 1 / 127 goes in here too. Given two scales, oneDNN applies them in an order that depends on N.
    return levels, peaks[:, 0] / most * (1 / 127), torch.zeros(1).long()


def unmap(weight: Tensor) -> None:
    """Give back the memory of a weight that is mapped from a file. It would be read again if it were used."""
    start, end = weight.data_ptr() + -weight.data_ptr() % mmap.PAGESIZE, weight.data_ptr() + weight.nbytes
    is_mapped = sys.platform == "linux" and not weight.untyped_storage().resizable()
    if is_mapped and (size := end - start - end % mmap.PAGESIZE) > 0:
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
def rounded_input(x: Tensor, version: int) -> list[tuple[Tensor, Tensor]]:
    return [rounded(rows) for rows in x.reshape(-1, x.size(-1)).split(ROWS)]


def linear(weights: Mapping[Tensor, Any], input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Each row of the weight has a scale of its own, and so has each row of the input."""
    if weight not in weights or bias is None:
        return F.linear(input, weight, bias)
    levels, dtype = weights[weight]
    result = torch.empty(*input.shape[:-1], len(weight), dtype=dtype)
    places = result.view(-1, len(weight)).split(ROWS)
    for (rows, peaks), place in zip(rounded_input(input, input._version), places):
        product = torch.ops.onednn.qlinear_pointwise.default(
            rows, 1.0, 128, *levels, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(bias, product, peaks, out=place)
    return result


def attention(*args: Any, **options: Any) -> Tensor:
    """Over a source, a document at a time and without its padding. Any other call goes to torch as it is."""
    bias = args[3] if len(args) > 3 else None
    if bias is None or bias.dtype == torch.bool or bias.shape[:-1] != (len(args[0]), 1, 1):
        return F.scaled_dot_product_attention(*args, **options)
    ends = (bias.isfinite() * torch.arange(1, bias.size(3) + 1)).flatten(1).amax(1).tolist()
    documents = zip(*(part.split(1) for part in args[:4]), ends)
    cut = ((q, k[:, :, :end], v[:, :, :end], b[..., :end]) for q, k, v, b, end in documents)
    return torch.cat([F.scaled_dot_product_attention(*each, *args[4:], **options) for each in cut])
