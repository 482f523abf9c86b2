"""One process or many, and the few things that processes tell each other.

Every process must make the same calls here, in the same order. Without torchrun there is one
process, whose rank is 0.
"""

import gc
import importlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from seqco.common import devices
from seqco.common.batching import send
from seqco.common.errors import UserError, check

T = TypeVar("T")


@contextmanager
def process_group(device_name: str, precision: str) -> Iterator[torch.device]:
    """Join the processes that torchrun started, if it did. Gives this process's device."""
    is_alone = os.getenv("WORLD_SIZE", "1") == "1"
    if os.getenv("LOCAL_WORLD_SIZE", "1") != "1":
        fix = "use --device cuda, and set CUDA_VISIBLE_DEVICES"
        check(":" not in device_name, f"each process needs a GPU of its own: {fix}")
    device = devices.choose_device(device_name)
    if device.type == "mps":
        check(is_alone, "--device mps takes one process; start it without torchrun")
    if device.type == "cuda":
        devices.prepare_gpu(device, precision)
    if is_alone:
        yield device
        return

    # An optimiser imports this module. Imported after the group exists, it would hold on to the
    # group, whose threads can then abort Python's exit.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield device
    # An error skips this, which could otherwise wait for a peer that is gone.
    gc.collect()  # a finished trainer's model lingers in a reference cycle, and holds the group too
    dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def unwrapped(model: nn.Module) -> Any:
    """The model itself, whose own methods DistributedDataParallel does not pass on."""
    return model.module if isinstance(model, DistributedDataParallel) else model


def shard(items: Sequence[T]) -> Sequence[T]:
    """This process's share: every item is taken exactly once. A share may be empty."""
    return items[rank() :: world_size()]


def all_gather(value: T) -> list[T]:
    """Every process's value, by rank."""
    values = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def all_max(numbers: Sequence[int], device: torch.device) -> list[int]:
    """The largest of each number over the processes."""
    if world_size() == 1:
        return list(numbers)
    largest = send(torch.tensor(numbers), device)
    dist.all_reduce(largest, op=dist.ReduceOp.MAX)
    return largest.tolist()


def unshard(mine: Sequence[T]) -> list[T]:
    """Every process's results for its `shard`, in the order of the items."""
    shards = all_gather(mine)
    results = []
    for index in range(sum(map(len, shards))):
        position, owner = divmod(index, world_size())
        results.append(shards[owner][position])
    return results


def unshard_vectors(mine: Tensor) -> Tensor:
    """`unshard` for (rows, length, D) tensors. Zeros fill short rows, and may add last rows."""
    if world_size() == 1:
        return mine
    rows, length = all_max(mine.shape[:2], mine.device)
    more_rows = rows - mine.size(0)
    more_length = length - mine.size(1)
    mine = F.pad(mine, (0, 0, 0, more_length, 0, more_rows))  # from the last dimension back
    shards = [torch.empty_like(mine) for _ in range(world_size())]
    dist.all_gather(shards, mine)
    return torch.stack(shards, dim=1).flatten(0, 1)


def on_rank_zero(work: Callable[..., T], *arguments: object) -> T:
    """Process 0 does the work. All wait for it, and all get its result or its UserError."""
    result: T | UserError | None = None
    if rank() == 0:
        try:
            result = work(*arguments)
        except UserError as error:
            result = error
    result = all_gather(result)[0]
    if isinstance(result, UserError):
        raise result
    return cast(T, result)
