"""One process or many: the device, the precision, and the few things that processes tell each other.

Every process must make the same calls here, in the same order. Without torchrun there is one process, of rank 0.
"""

import gc
import importlib
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from seqco.common.errors import UserError, check

T = TypeVar("T")


def choose_device(name: str) -> torch.device:
    is_known = re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:[0-9]+)?", name)
    check(is_known, f"--device must be auto, cpu, cuda, cuda:N or mps, not {name}")
    if name.startswith("mps"):
        check(torch.backends.mps.is_available(), "--device mps needs a Mac whose GPU torch can use; use --device cpu")
        return torch.device("mps")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index, count = int(name.partition(":")[2] or os.getenv("LOCAL_RANK", "0")), torch.cuda.device_count()
    check(
        count, f"torch {torch.__version__} sees no GPU; install a CUDA build that fits the driver, or use --device cpu"
    )
    check(index < count, f"GPU {index} is needed, and torch sees {count}; use fewer processes")
    return torch.device("cuda", index)


@contextmanager
def process_group(device_name: str) -> Iterator[torch.device]:
    """Join the processes that torchrun started, if it did. Gives this one's device."""
    shared_gpu = ":" in device_name and os.getenv("LOCAL_WORLD_SIZE", "1") != "1"
    check(not shared_gpu, "each process needs a GPU of its own: use --device cuda, and set CUDA_VISIBLE_DEVICES")
    device, is_alone = choose_device(device_name), os.getenv("WORLD_SIZE", "1") == "1"
    check(device.type != "mps" or is_alone, "--device mps takes one process; start it without torchrun")
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for every shape, and our shapes keep changing
    if not is_alone:
        # Imported later, as an optimiser would, this holds on to the group, whose threads can then abort Python's exit.
        importlib.import_module("torch.distributed.nn")
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield device
    if not is_alone:  # not after an error, when it could wait for a peer that is gone
        gc.collect()  # a finished trainer's wrapper lingers in a reference cycle, and holds on to the group too
        dist.destroy_process_group()


def mixed_precision(device: torch.device, precision: str) -> torch.autocast:
    is_native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, precision == "bf16" or (precision == "auto" and is_native))


def peak_memory(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.max_memory_allocated(device) / 2**30:.1f} GiB"
    if sys.platform == "win32":
        return "unknown"
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{peak / (2**30 if sys.platform == 'darwin' else 2**20):.1f} GiB"


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def shard(items: Sequence[T]) -> Sequence[T]:
    """This process's share, by stride, so that every item is taken exactly once. It may be empty."""
    return items[rank() :: world_size()]


def all_gather(value: T) -> list[T]:
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def all_sum(values: Mapping[str, Any]) -> dict[str, float]:
    gathered = all_gather({name: float(value) for name, value in values.items()})
    return {name: sum(theirs[name] for theirs in gathered) for name in values}


def unshard(mine: Sequence[T]) -> list[T]:
    """Every process's results for its `shard`, in the items' order."""
    shards, size = all_gather(mine), world_size()
    return [shards[n % size][n // size] for n in range(sum(map(len, shards)))]


def unshard_vectors(mine: Tensor) -> Tensor:
    """`unshard` for (rows, length, D) tensors. Zeros fill the shorter rows, and may add rows at the end."""
    if world_size() == 1:
        return mine
    rows, length, _ = map(max, zip(*all_gather(mine.shape)))
    mine = F.pad(mine, (0, 0, 0, length - mine.size(1), 0, rows - len(mine)))
    shards = [torch.empty_like(mine) for _ in range(world_size())]
    dist.all_gather(shards, mine)
    return torch.stack(shards, dim=1).flatten(0, 1)


def on_rank_zero(work: Callable[..., T], *arguments: Any) -> T:
    """Process 0 does the work. All wait for it, and all get its result or its UserError."""
    result: Any = None
    try:
        result = work(*arguments) if rank() == 0 else None
    except UserError as error:
        result = error
    result = all_gather(result)[0]
    if isinstance(result, UserError):
        raise result
    return result


@contextmanager
def stop_signals() -> Iterator[Callable[[], int]]:
    """Gives a function to call between steps: the number of the signal that any process has had, or 0."""
    received = [0]
    with ExitStack() as handlers:
        for number in signal.Signals:
            if number.name in ("SIGINT", "SIGTERM", "SIGUSR1"):  # only take note: the step must finish everywhere
                before = signal.signal(number, lambda number, _: received.append(number))
                handlers.callback(signal.signal, number, before)
        yield lambda: max(all_gather(received[-1]))
