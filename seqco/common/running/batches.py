"""Which examples each update takes. It depends on the seed and the step alone, so resuming needs no sampler state."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from seqco.common.running.processes import World

T = TypeVar("T")


class Batches:
    """`batches[step]` is the global batch of update 1, 2, ... An epoch takes each example once.

    Examples are drawn at random, and then sorted by length within each `pool` of so many updates, to save padding.
    """

    def __init__(self, lengths: ArrayLike, batch_size: int, seed: int, pool: int = 1) -> None:
        self.lengths, self.batch_size, self.seed, self.pool = np.asarray(lengths), batch_size, seed, pool
        self.per_epoch = math.ceil(len(self.lengths) / batch_size)
        self.epoch = -1

    def __getitem__(self, step: int) -> list[int]:
        epoch, position = divmod(step - 1, self.per_epoch)
        if epoch != self.epoch:
            self.epoch, self.batches = epoch, self.shuffled(epoch)
        return self.batches[position].tolist()

    def shuffled(self, epoch: int) -> list[np.ndarray]:
        random = np.random.default_rng([self.seed, epoch])
        order = random.permutation(len(self.lengths))
        pools = np.arange(len(order)) // (self.pool * self.batch_size)
        order = order[np.lexsort((self.lengths[order], pools))]
        starts = random.permutation(self.per_epoch) * self.batch_size
        return [order[start : start + self.batch_size] for start in starts]

    def longest(self) -> list[int]:
        return np.argsort(self.lengths)[-self.batch_size :].tolist()


class Update(NamedTuple):
    """What this process does for one update."""

    passes: Iterable[tuple[Any, bool]]  # the tensors of each forward pass, and whether it is the last
    examples: int  # in the whole batch, over all processes
    tokens: float  # of the targets, likewise
    counts_for: float  # 1; or 0 in a process with no share, which runs one example to join the others' backward pass
    seed: int


def update_of(passes: Iterable[Any], count: int, batch: list[int], tokens: int, seed: int, world: World) -> Update:
    """There are `count` passes, each made when it is asked for, and `tokens` in this process's targets."""
    counts_for, is_last = float(bool(world.share(batch))), (n == count for n in range(1, count + 1))
    return Update(zip(passes, is_last), len(batch), world.sum({"all": counts_for * tokens})["all"], counts_for, seed)


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def pad(rows: Sequence[Sequence[int]], filler: int, device: torch.device | str = "cpu") -> Tensor:
    """Rows of ids as one (B, longest) tensor, filled on the right."""
    padded = np.full((len(rows), max(map(len, rows))), filler, dtype=np.int64)
    for row, ids in zip(padded, rows):
        row[: len(ids)] = ids
    return torch.from_numpy(padded).to(device)


def micro_batches(
    columns: Sequence[Sequence[Sequence[int]]], size: int, filler: int, device: torch.device
) -> list[list[Tensor]]:
    """For each pass, a padded tensor from each column of rows."""
    return [[pad(rows, filler, device) for rows in part] for part in zip(*(chunks(rows, size) for rows in columns))]


def seed_from(*numbers: int) -> int:
    """One well-mixed seed from several numbers, such as (seed, step, example)."""
    return int(np.random.SeedSequence([len(numbers), *numbers]).generate_state(1)[0])
