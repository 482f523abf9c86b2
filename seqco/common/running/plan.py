"""Before update 1: say what is about to run, and try whatever could otherwise fail hours later."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

from seqco.common.cli.errors import check, notice
from seqco.common.running.processes import World


def is_due(step: int, interval: int, last_step: int) -> bool:
    return step > 0 and (step % interval == 0 or step == last_step)


def announce(steps: int, batch_size: int, micro_batch_size: int, examples: int, processes: int) -> None:
    share = math.ceil(batch_size / processes)
    micro = min(share, micro_batch_size)
    notice(
        f"{steps:,} updates of {batch_size} examples "
        f"(processes: {processes}; passes in each: {math.ceil(share / micro)}; examples a pass: {micro}), "
        f"{steps * batch_size / examples:.2f} epochs of {examples:,}"
    )


def announce_extension(done: int, planned: int, steps: int, rate_at: Callable[[int], float]) -> None:
    fewer = f"this run began with --steps {planned}, not {steps}, and can only be extended; or choose another --out"
    check(steps >= planned, fewer)
    if steps > planned:
        notice(
            f"extending the run from {planned:,} to {steps:,} updates: it goes on with the schedule of a run of that "
            f"length, whose learning rate at update {done + 1:,} is {rate_at(done + 1):.2g}"
        )


def warn_if_on_cpu(preset: str, world: World) -> None:
    if world.device.type == "cpu":
        notice(
            f"WARNING: --preset {preset} is made for a GPU, and is running on a CPU, where it can take weeks. "
            "If this machine has a GPU, add --device cuda to see why torch cannot use it"
        )


@contextmanager
def rehearsal(model: nn.Module, optimizer: torch.optim.Optimizer, world: World) -> Iterator[None]:
    """Around a trial of the longest batch, a decode and the scorer."""
    trained = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
    notice(f"{trained:,} trained parameters on {world.device}, in {'bf16' if world.bf16 else 'fp32'}")
    moments = torch.zeros(0 if optimizer.state else 2 * trained, device=world.device)  # Adam's come at update 1
    yield
    del moments
    model.zero_grad()
    notice(f"tried the longest batch, a decode and the scorer: peak memory {world.peak_memory()}")
