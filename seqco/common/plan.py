"""Before update 1: say what is about to run, and try whatever could otherwise fail hours later."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from seqco.common.errors import notice
from seqco.common.processes import World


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
