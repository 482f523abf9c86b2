"""Faster versions of four torch functions for a wide BART on a CPU, batches with less padding, and less memory.

Like autocast, `with faster_kernels(bart):` changes how torch computes, and not what bart.py asks it to compute.
Results differ only by rounding and by which values dropout draws, so a reader can skip this file.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from seqco.bart import Bart

Row = list[list[int]]  # an example's ids: x, y and perhaps ŷ

MOST_PADDING = 200  # source tokens. On a CPU they cost about as much as one more forward and backward pass does


class Swapped(TorchFunctionMode):
    """Inside this context, a call of one of torch's `functions` goes to its stand-in."""

    def __init__(self, functions: Mapping[Callable, Callable]) -> None:
        self.functions = functions

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.functions.get(function, function)(*args, **kwargs or {})


def is_bound_by_cpu(bart: Bart) -> bool:
    """Whether arithmetic takes the time. In a narrow model, or on a GPU, Python does."""
    return bart.embedding.is_cpu and bart.config.width >= 128


def faster_kernels(bart: Bart) -> AbstractContextManager:
    functions: Any = {F.linear: linear, F.dropout: dropout, F.scaled_dot_product_attention: attention}
    functions[F.embedding] = functools.partial(embedding, bart)
    return Swapped(functions) if is_bound_by_cpu(bart) else nullcontext()


def embedding(bart: Bart, input: Tensor, weight: Tensor, *args: Any, **options: Any) -> Tensor:
    """A batch has few of the 50,000 tokens. Their sparse gradient is added into the output layer's dense one."""
    return F.embedding(input, weight, *args, **options | {"sparse": weight is bart.embedding})


def dropout(input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """A CPU draws random numbers one by one, on one core. Here each draw of 64 bits decides four values."""
    if inplace or not (training and 0 < p < 1):
        return F.dropout(input, p, training, inplace)
    draws = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    uniform = draws.view(torch.int16)[: input.numel()].view(input.shape)  # from -2**15 up to 2**15
    return (input * (uniform >= math.ceil(p * 2**16) - 2**15)).mul_(1 / (1 - p))  # a byte a value is kept


def attention(*args: Any, **options: Any) -> Tensor:
    """softmax(Q Kᵀ / √d + bias) V, with the dropout above. Any call but bart.py's own in training goes to torch."""
    if options or len(args) != 5 or not args[4] or args[3] is None or args[3].dtype == torch.bool:
        return F.scaled_dot_product_attention(*args, **options)
    queries, keys, values, bias, rate = args
    scores = (queries * queries.size(-1) ** -0.5) @ keys.mT
    return dropout(scores.add_(bias).softmax(-1), rate, True, False) @ values


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """By the quickest way for a large fp32 weight."""
    if weight.numel() < 2**18 or bias is None or torch.is_autocast_enabled("cpu"):
        return F.linear(input, weight, bias)
    if input.dtype == torch.float32 and prefers_onednn():
        return F.linear(input.to_mkldnn(), weight, bias).to_dense()
    rows, size = input.shape[:-1].numel(), next((size for size in range(64, 7, -1) if len(weight) % size == 0), 0)
    if torch.is_grad_enabled() or rows > 64 or not size:
        return F.linear(input, weight, bias)
    # With few rows, MKL spends most of its time repacking the weight. Multiplying block by block avoids that.
    blocks, x = weight.unflatten(0, (-1, size)), input.reshape(rows, -1)  # (blocks, size, inputs), (rows, inputs)
    if rows <= 8:
        product = x.expand(len(blocks), -1, -1).bmm(blocks.mT).transpose(0, 1)  # (rows, blocks, size)
    else:  # with more rows, the weight is better on the left
        product = blocks.bmm(x.T.contiguous().expand(len(blocks), -1, -1)).permute(2, 0, 1)
    return product.contiguous().view(*input.shape[:-1], -1).add_(bias)


@functools.cache
def prefers_onednn() -> bool:
    """Torch has two matrix libraries. Its default, Intel's MKL, leaves the AVX-512 of an AMD processor unused."""
    is_amd = "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    return is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()


def micro_batches(rows: Sequence[Row], size: int, bart: Bart) -> list[list[Row]]:
    """Cut the rows into runs of at most `size` and, where a CPU would pay for it, with little padding in x."""
    parts: list[list[Row]] = [[]]
    for row in rows:
        lengths = [len(x) for x, *_ in (*parts[-1], row)]
        padding = len(lengths) * max(lengths) - sum(lengths)
        if len(lengths) > size or (padding > MOST_PADDING and is_bound_by_cpu(bart)):
            parts.append([])
        parts[-1].append(row)
    return parts


def checkpoint_activations(bart: Bart) -> None:
    """Keep only each layer's input, and run the layer again in the backward pass."""

    def recomputed(forward: Callable, *inputs: Any) -> Tensor:
        if not torch.is_grad_enabled():
            return forward(*inputs)
        # Not reentrant: in that mode DistributedDataParallel mishandles a layer that runs twice, as SeqCo's do.
        return checkpoint(
            forward, *inputs, use_reentrant=False, context_fn=lambda: (nullcontext(), faster_kernels(bart))
        )

    for layer in (*bart.encoder.layers, *bart.decoder.layers):
        layer.forward = functools.partial(recomputed, layer.forward)
