"""One process or many: the device, the precision, and the few things that processes tell each other."""

import gc
import importlib
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from seqco.common.cli.errors import UserError, check

T = TypeVar("T")
STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGUSR1")]


@dataclass(frozen=True)
class World:
    """This process's place among those that torchrun started. All of them must make the same calls in order."""

    device: torch.device
    bf16: bool = False
    rank: int = 0
    size: int = 1

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """By stride, so that every item is taken exactly once. A share may be empty."""
        return items[self.rank :: self.size]

    def sum(self, values: Mapping[str, Tensor | float]) -> dict[str, float]:
        """Add each value up over the processes."""
        place = "cpu" if self.device.type == "mps" else self.device  # which has no float64
        totals = torch.stack([torch.as_tensor(value).to(place).double() for value in values.values()])
        if self.size > 1:
            dist.all_reduce(totals)
        return dict(zip(values, totals.tolist()))

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def unshare(self, mine: Sequence[T]) -> list[T]:
        """Put every process's results for its `share` together, in the items' order."""
        shares = self.gather(mine)
        return [shares[index % self.size][index // self.size] for index in range(sum(map(len, shares)))]

    def fetch(self, mine: Sequence[Tensor], count: int, wanted: Sequence[int]) -> dict[int, Tensor]:
        """Of `count` items, each a (length, D) tensor in the process whose share it is, get those that are `wanted`."""
        lengths = self.unshare([len(item) for item, _ in zip(mine, self.share(range(count)))])
        sent = [[mine[n // self.size] for n in theirs if n % self.size == self.rank] for theirs in self.gather(wanted)]
        coming = [[n for n in wanted if n % self.size == rank] for rank in range(self.size)]
        if self.size == 1:
            return dict(zip(wanted, sent[0]))
        sizes = [sum(lengths[n] for n in items) for items in coming]
        received, outgoing = mine[0].new_empty(sum(sizes), mine[0].size(1)), torch.cat([mine[0][:0], *chain(*sent)])
        dist.all_to_all_single(received, outgoing, sizes, [sum(map(len, items)) for items in sent])
        return dict(zip(chain(*coming), received.split([lengths[n] for n in chain(*coming)])))

    def first_does(self, work: Callable[[], T]) -> T:
        """Process 0 does `work`. All wait for it, and all get its result or its UserError."""
        result: Any = None
        try:
            result = work() if self.rank == 0 else None
        except UserError as error:
            result = error
        result = self.gather(result)[0]
        if isinstance(result, UserError):
            raise result
        return result

    def peak_memory(self) -> str:
        if self.device.type == "cuda":
            return f"{torch.cuda.max_memory_allocated(self.device) / 2**30:.1f} GiB"
        if sys.platform == "win32":
            return "unknown"
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return f"{peak / (2**30 if sys.platform == 'darwin' else 2**20):.1f} GiB"


def choose_device(name: str) -> torch.device:
    check(
        re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:[0-9]+)?", name),
        f"--device must be auto, cpu, cuda, cuda:N or mps, not {name}",
    )
    if name.startswith("mps"):
        check(torch.backends.mps.is_available(), "--device mps needs a Mac whose GPU torch can use; use --device cpu")
        return torch.device("mps")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index, count = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
    built = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
    fix = (
        "use fewer processes"
        if count
        else f"this torch is {built}: install one that fits the driver, or use --device cpu"
    )
    check(index < count, f"GPU {index} is needed, and torch sees {count}; {fix}")
    return torch.device("cuda", index)


@contextmanager
def join_world(device_name: str, precision: str) -> Iterator[World]:
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    shared_gpu = ":" in device_name and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1
    check(not shared_gpu, "each process needs a GPU of its own: use --device cuda, and set CUDA_VISIBLE_DEVICES")
    device, native_bf16 = choose_device(device_name), False
    check(device.type != "mps" or size == 1, "--device mps takes one process; start it without torchrun")
    if device.type == "cuda":
        torch.cuda.set_device(device)
        native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for every shape, and our shapes keep changing
    if size > 1:
        # Imported later, as an optimiser would, this holds on to the group, whose threads can then abort Python's exit.
        importlib.import_module("torch.distributed.nn")
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield World(device, precision == "bf16" or (precision == "auto" and native_bf16), rank, size)
    if size > 1:  # not after an error, when it could wait for a peer that is gone
        gc.collect()  # a finished trainer's wrapper lingers in a reference cycle, and holds on to the group too
        dist.destroy_process_group()


@contextmanager
def stop_requests(world: World) -> Iterator[Callable[[], int]]:
    """Gives a function that all processes call between updates: the signal that any of them has had, or 0."""
    received: set[int] = set()
    with ExitStack() as handlers:
        for number in STOP_SIGNALS:  # a handler only takes note, as the update under way has to finish everywhere
            handlers.callback(signal.signal, number, signal.signal(number, lambda number, _: received.add(number)))
        yield lambda: max(set().union(*world.gather(set(received))), default=0)
