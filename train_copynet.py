"""Train SeqCopyNet. With no flags: a tiny model on generated sentences, in well under a minute.

    python train_copynet.py
    python train_copynet.py --train pairs.csv --out runs/mine
    torchrun --nproc-per-node 2 train_copynet.py --preset gigaword --train train.article.txt --out runs/gigaword

This is the loop of examples/minimal_copynet.py with what scale adds: several passes and processes, saving and stopping.
The flags and presets are in copynet/settings.py.
"""

import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from seqco.common.cli.launch import exit_on_ctrl_c

if __name__ == "__main__":  # before the slow imports
    exit_on_ctrl_c()

import torch
from torch.nn.parallel import DistributedDataParallel

from copynet.settings import PRESETS, Settings, usual_preset
from copynet.training.preparing import set_up
from seqco.common.running.batches import Update
from seqco.common.running.folders import RunFolder
from seqco.common.running.plan import is_due, open_run, rehearsal
from seqco.common.running.processes import World, stop_requests


def train(run: RunFolder, settings: Settings, world: World) -> None:
    copynet, objective, updates, validator, settings = set_up(run, settings, world)
    trained = list(copynet.parameters())
    optimizer = torch.optim.AdamW(trained, weight_decay=settings.weight_decay, fused=True)
    run.restore(copynet, optimizer)
    # The wrapper starts every process from the same weights, and averages their gradients during backward.
    model = DistributedDataParallel(copynet, gradient_as_bucket_view=True) if world.size > 1 else copynet
    log, skipped = run.log, 0

    # Fail now, and not hours later.
    with rehearsal(run, copynet, optimizer, learning_rate(run.step + 1, log.history(validator.metric), settings)):
        backward(model, objective, updates.longest(), world)
        validator.try_out()
    if is_due(run.step, settings.valid_every, run.planned_steps):  # last.pt is saved before its validation
        validator.validate(run.step)

    with stop_requests(world) as stop_signal:
        for step in log.updates(run.step, settings.steps):
            loss = backward(model, objective, update := updates[step], world)
            grad_norm = torch.nn.utils.clip_grad_norm_(trained, settings.clip_norm).item()
            optimizer.param_groups[0]["lr"] = rate = learning_rate(step, log.history(validator.metric), settings)
            if math.isfinite(grad_norm):  # the same in every process, so all of them skip or none does
                optimizer.step()
                skipped = 0
            elif (skipped := skipped + 1) < 10:
                log.tell(f"update {step:,} skipped: its gradient is not finite")
            else:
                sys.exit("error: 10 gradients in a row were not finite; start again with a lower --learning-rate")
            optimizer.zero_grad()
            log.count(update.examples)

            stopping, validating = stop_signal(), is_due(step, settings.valid_every, settings.steps)
            if validating or step == 1 or step % settings.log_every == 0:
                log.record(step, loss=loss, grad_norm=grad_norm, learning_rate=rate)
            if validating or stopping or step % settings.save_every == 0:
                run.save(step, validator.model.pack(), copynet, optimizer)
            if stopping:
                log.tell(f"saved after update {step:,}; continue with --out {run.path} --resume")
                sys.exit(128 + stopping)
            if validating:
                validator.validate(step)
    validator.conclude()


def backward(model: torch.nn.Module, objective: Callable[..., torch.Tensor], update: Update, world: World) -> float:
    """Leave the gradient of the whole batch's loss in every process, and return the loss per word."""
    torch.manual_seed(update.seed)  # for dropout, so that resuming is exact
    model.train()
    totals: Any = Counter()
    for (source, target), is_last in update.passes:
        with model.no_sync() if isinstance(model, DistributedDataParallel) and not is_last else nullcontext():
            with world.autocast():
                actions = model(*source, target.previous)
            nll = update.counts_for * objective(actions, target).sum()  # `gold_loss`, unless --objective says otherwise
            # Not per word: a batch's targets are all short or all long, and the short would count for more.
            loss = nll / update.examples
            (loss * world.size).backward()  # the wrapper divides by the number of processes; we want their sum
        totals.update(nll=nll.detach())
    return world.sum(totals)["nll"] / update.tokens


def learning_rate(step: int, scores: Sequence[float], settings: Settings) -> float:
    """A warm-up, then halving whenever validation stalls; or, with no patience, a linear decay in the second half."""
    rate = settings.learning_rate * min(1, step / max(1, round(settings.warmup * settings.steps)))
    if not settings.patience:
        return rate * min(1, 2 * (settings.steps + 1 - step) / settings.steps)
    best, stalled = -math.inf, 0
    for score in scores:
        best, stalled = (score, 0) if score > best else (best, stalled + 1)
        if stalled == settings.patience:
            rate, stalled = rate / 2, 0
    return rate


def main(argv: Sequence[str] | None = None) -> None:
    with open_run("copynet", Settings, PRESETS, usual_preset, argv) as (run, settings, world):
        train(run, settings, world)


if __name__ == "__main__":
    main()
