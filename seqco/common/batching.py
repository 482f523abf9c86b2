"""Lists as batches."""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

T = TypeVar("T")


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def pad(rows: Sequence[Sequence[int]], filler: int, device: torch.device | str = "cpu") -> Tensor:
    """Rows of ids as one (rows, longest) tensor, filled on the right."""
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    return send(pad_sequence(tensors, batch_first=True, padding_value=filler), device)


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Without waiting for a GPU's earlier work. A Mac's would read the tensor after it is freed."""
    return tensor.to(device, non_blocking=torch.device(device).type not in ("cpu", "mps"))
