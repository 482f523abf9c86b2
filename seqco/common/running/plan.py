"""Before update 1: open the run, say what is about to happen, and try whatever could otherwise fail hours later."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

import torch
from torch import nn

from seqco.common.cli.errors import check, notice, one_line_errors, optional
from seqco.common.reading.corpus import Data
from seqco.common.running.folders import RunFolder, claim_folder
from seqco.common.running.precedence import S, choose_settings
from seqco.common.running.processes import World, join_world
from seqco.common.running.shared_settings import Training


@contextmanager
def open_run(
    kind: str, flags: type[S], presets: Mapping[str, Any], usual_preset: Callable[..., str], argv: Sequence[str] | None
) -> Iterator[tuple[RunFolder, S, World]]:
    """Read the flags, join the other processes and lock the folder. Inside, a user's mistake is one line."""
    recomputing = ", or add --checkpoint-activations" * hasattr(flags, "checkpoint_activations")
    with one_line_errors(f"lower --micro-batch-size or --decode-batch-size{recomputing}"):
        settings, saved = choose_settings(kind, flags, presets, argv, usual_preset)
        if settings.tensorboard:
            optional("tensorboard", "--tensorboard")
        with (
            join_world(settings.device, settings.precision) as world,
            claim_folder(settings.out, f"{kind}-{settings.preset}", settings.resume, world) as path,
        ):
            run = RunFolder(path, kind, saved, world)
            with closing(run.log):
                yield run, settings, world


def is_due(step: int, interval: int, last_step: int) -> bool:
    return step > 0 and (step % interval == 0 or step == last_step)


def announce(run: RunFolder, settings: Training, data: Data) -> None:
    share = math.ceil(settings.batch_size / run.world.size)
    micro = min(share, settings.micro_batch_size)
    notice(
        f"{settings.steps:,} updates of {settings.batch_size} examples "
        f"(processes: {run.world.size}; passes in each: {math.ceil(share / micro)}; examples a pass: {micro}), "
        f"{settings.steps / math.ceil(len(data.train) / settings.batch_size):.2f} epochs of {len(data.train):,}"
    )
    notice(f"validating on {len(data.valid):,} examples every {settings.valid_every:,} updates, in {run.path}")


def warn_if_on_cpu(preset: str, world: World) -> None:
    if world.device.type == "cpu":
        notice(
            f"WARNING: --preset {preset} is made for a GPU, and is running on a CPU, where it can take weeks. "
            "If this machine has a GPU, add --device cuda to see why torch cannot use it"
        )


@contextmanager
def rehearsal(run: RunFolder, model: nn.Module, optimizer: torch.optim.Optimizer, next_rate: float) -> Iterator[None]:
    """Around a trial of the longest batch, a decode and the scorer. Only a run that passes it gets a config.json."""
    planned, steps, world = run.planned_steps, run.config["settings"]["steps"], run.world
    fewer = f"this run began with --steps {planned}, not {steps}, and can only be extended; or choose another --out"
    check(steps >= planned, fewer)
    if steps > planned:
        notice(
            f"extending the run from {planned:,} to {steps:,} updates: it goes on with the schedule of a run of that "
            f"length, whose learning rate at update {run.step + 1:,} is {next_rate:.2g}"
        )
    trained = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
    notice(f"{trained:,} trained parameters on {world.device}, in {'bf16' if world.bf16 else 'fp32'}")
    moments = torch.zeros(0 if optimizer.state else 2 * trained, device=world.device)  # Adam's come at update 1
    yield
    del moments
    model.zero_grad()
    notice(f"tried the longest batch, a decode and the scorer: peak memory {world.peak_memory()}")
    run.write_config()
    if run.config["settings"]["tensorboard"] and world.rank == 0:
        run.log.open_tensorboard()
