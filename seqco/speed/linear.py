"""`F.linear` for a large weight on a CPU, by the quickest way for its input and its processor."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

LARGE = 2**18  # values in a weight
FEW_ROWS = 64  # as in a step of decoding


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.numel() < LARGE or bias is None or torch.is_autocast_enabled("cpu"):
        return F.linear(input, weight, bias)
    if torch.compiler.is_compiling():  # it cannot trace oneDNN's tensors
        return F.linear(input, weight, bias)
    if input.dtype == torch.float32 and prefers_onednn():
        return F.linear(input.to_mkldnn(), weight, bias).to_dense()
    rows = input.shape[:-1].numel()
    if rows <= FEW_ROWS and not torch.is_grad_enabled() and block_size(len(weight)):
        return by_blocks(input, weight, bias)
    return F.linear(input, weight, bias)


@functools.cache
def prefers_onednn() -> bool:
    """Torch's default matrix library, Intel's MKL, leaves an AMD processor's AVX-512 unused."""
    is_amd = "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_amd and has_avx512 and torch.backends.mkldnn.is_available()


@functools.cache
def block_size(outputs: int) -> int:
    """The largest size from 8 to 64 that divides `outputs`, or 0."""
    return max((size for size in range(8, 65) if outputs % size == 0), default=0)


def by_blocks(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """With few rows, MKL spends its time repacking the weight. It does not repack small blocks."""
    blocks = weight.unflatten(0, (-1, block_size(len(weight))))  # (blocks, size, inputs)
    x = input.reshape(-1, input.size(-1))  # (rows, inputs)
    if len(x) <= 8:
        product = x.expand(len(blocks), -1, -1).bmm(blocks.mT)  # (blocks, rows, size)
        product = product.transpose(0, 1)
    else:  # with more rows, the weight is better on the left
        columns = x.T.contiguous().expand(len(blocks), -1, -1)
        product = blocks.bmm(columns)  # (blocks, size, rows)
        product = product.permute(2, 0, 1)
    return product.contiguous().view(*input.shape[:-1], -1).add_(bias)
