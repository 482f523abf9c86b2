"""Fewer kernels for each token on a GPU, where decoding waits for their launches.

Torch converts two things again and again. Every attention turns its boolean mask into numbers to
add, and every linear layer casts its input to bf16. Here each is done once, with the same result.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only

NO_VALUES = torch.empty(0)


def with_fewer_launches(decoder: Any, device: torch.device) -> Callable[..., Tensor]:
    """`decoder` is a `Cache`'s own."""
    dtype = torch.float32
    if torch.is_autocast_enabled(device.type):
        dtype = torch.get_autocast_dtype(device.type)
    for layer in decoder.layers:
        memory = layer.attention.keys_values  # its keys and its values have the same input
        memory.keys_values = partial(cast_and_call, memory.keys_values, dtype)
    return partial(convert_masks_and_call, decoder, dtype)


def cast_and_call(function: Callable, dtype: torch.dtype, x: Tensor) -> Any:
    return function(x.to(dtype))


def convert_masks_and_call(decoder: Callable, dtype: torch.dtype, *arguments: Any) -> Tensor:
    converted = []
    for argument in arguments:
        if isinstance(argument, Tensor) and argument.dtype == torch.bool:
            argument = ConvertedMask(argument, bias_of(argument, dtype))
        converted.append(argument)
    return decoder(*converted)


def bias_of(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """0 where the mask is True, and else -inf."""
    *rows, length = mask.shape
    room = 16 * math.ceil(length / 16)  # or CUDA's attention would copy it, to align its rows
    bias = mask.new_full((*rows, room), -math.inf, dtype=dtype)
    return bias[..., :length].masked_fill_(mask, 0)


class ConvertedMask(Tensor):
    """Torch's attention gets `bias` in its place. All else gets `mask`, so an edit still works."""

    mask: Tensor
    bias: Tensor

    def __new__(cls, mask: Tensor, bias: Tensor) -> Self:
        converted = Tensor._make_subclass(cls, NO_VALUES)
        converted.mask = mask
        converted.bias = bias
        return converted

    @classmethod
    def __torch_function__(
        cls, function: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is Tensor.__getitem__ and isinstance(args[0], cls):
            whole, index = args
            return ConvertedMask(whole.mask[index], whole.bias[index])
        if function is F.scaled_dot_product_attention and isinstance(args[-1], cls):
            return function(*args[:-1], args[-1].bias, **kwargs)
        args, kwargs = tree_map_only(cls, lambda converted: converted.mask, (args, kwargs))
        return function(*args, **kwargs)
