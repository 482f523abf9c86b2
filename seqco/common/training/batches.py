"""Which examples each step takes. It depends on the seed and the step alone, so resuming needs no sampler state."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike

T = TypeVar("T")


class BatchSampler:
    """Each epoch shuffles the examples, and then sorts those of each `window` of steps by length, to save padding."""

    def __init__(self, lengths: ArrayLike, batch_size: int, seed: int, window: int = 1) -> None:
        self.lengths, self.batch_size, self.seed, self.window = np.asarray(lengths), batch_size, seed, window
        self.per_epoch, self.epoch = math.ceil(len(self.lengths) / batch_size), -1

    def batch(self, step: int) -> list[int]:
        """The examples of step 1, 2, ..., over all processes."""
        epoch, position = divmod(step - 1, self.per_epoch)
        if epoch != self.epoch:
            random = np.random.default_rng([self.seed, epoch])
            order = random.permutation(len(self.lengths))
            windows = np.arange(len(order)) // (self.window * self.batch_size)
            self.epoch, self.order = epoch, order[np.lexsort((self.lengths[order], windows))]
            self.starts = random.permutation(self.per_epoch) * self.batch_size
        return self.order[self.starts[position] :][: self.batch_size].tolist()

    def longest(self, count: int) -> list[int]:
        return np.argsort(self.lengths)[-count:].tolist()


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def pad(rows: Sequence[Sequence[int]], filler: int, device: torch.device | str = "cpu") -> torch.Tensor:
    """Rows of ids as one (B, longest) tensor, filled on the right."""
    longest = max(map(len, rows))
    return torch.from_numpy(np.array([[*row, *[filler] * (longest - len(row))] for row in rows], np.int64)).to(device)


def seed_from(*numbers: int) -> int:
    """One well-mixed seed from several numbers, such as (seed, step, example)."""
    return int(np.random.SeedSequence([len(numbers), *numbers]).generate_state(1)[0])
