"""Train SeqCopyNet. With no flags, this trains a tiny model on generated sentences.

    python train_copynet.py
    python train_copynet.py --train pairs.csv --out runs/mine
    torchrun --nproc-per-node 2 train_copynet.py --preset gigaword --train train.article.txt

This is the loop of examples/minimal_copynet.py, with what scale adds, which docs/scale.md explains.
torchrun runs this whole file in each of several processes. Their ranks are 0, 1, 2 and so on, and
the world size is their number. The flags and presets are in copynet/settings.py.
"""

import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from seqco.common.launch import exit_on_ctrl_c

if __name__ == "__main__":  # before the slow imports
    exit_on_ctrl_c()

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from copynet.copying import SeqCopyNet
from copynet.marginal import marginal_loss
from copynet.settings import Settings
from copynet.spans import gold_loss
from copynet.training.setup import set_up
from copynet.training.tensors import Batcher
from seqco.common.devices import mixed_precision
from seqco.common.distributed import process_group, rank, shard, world_size
from seqco.common.errors import notice, one_line_errors
from seqco.common.reading.examples import Example
from seqco.common.training.command_line import parse_settings
from seqco.common.training.order import seed_from
from seqco.common.training.runs import Run, open_run
from seqco.common.training.stopping import stop_signals


def train(settings: Settings, run: Run, device: torch.device) -> int:
    """Returns the number of the signal that stopped it, or 0."""
    # 1. Read the data, and measure from it the settings that the preset leaves open. Build a model
    # for its vocabulary, or add its words to the one in --init. A resumed run checks its code and
    # its data.
    model: SeqCopyNet | DistributedDataParallel
    settings, model, batcher, validator = set_up(settings, run, device)

    # 2. Build the optimiser.
    model.set_dropout(settings.dropout, readout_only=settings.dropout_on == "readout")
    trained = list(model.parameters())
    optimizer = torch.optim.AdamW(trained, weight_decay=settings.weight_decay, fused=True)
    run.restore(model, optimizer)  # if the run is resumed

    # 3. Each process has a whole model and optimiser. This wrapper gives all of them the weights
    # of process 0, and then averages their gradients inside `backward`. Equal weights that take
    # equal steps stay equal, so the weights are never sent again.
    if world_size() > 1:
        model = DistributedDataParallel(model, gradient_as_bucket_view=True)  # less memory

    # 4. Try the longest batch, to fail now and not hours later. Afterwards `dry_run` drops the
    # gradients, tries to save and load the model, and writes the run's config.json.
    with run.dry_run(optimizer, device):
        forward_backward(model, batcher.longest_batch(), batcher, settings, device)
        validator.try_out()  # if a stop cut off the last validation, this makes it up

    # 5. Train. A step's examples and random numbers do not depend on earlier steps, so a run that
    # is resumed with as many processes equals an unbroken one.
    with stop_signals(device) as stop_signal:
        for step in run.log.steps(run.step, settings.steps):
            batch = batcher.examples(step)  # the whole batch, the same in every process
            torch.manual_seed(seed_from(settings.seed, step, rank()))  # for dropout
            loss = forward_backward(model, batch, batcher, settings, device)

            grad_norm = nn.utils.clip_grad_norm_(trained, settings.clip_norm).item()
            rate = learning_rate(step, run.log.validation_scores(), settings)
            optimizer.param_groups[0]["lr"] = rate
            if math.isfinite(grad_norm):  # the same in every process, so all skip or none does
                optimizer.step()
            else:
                run.skip(step)  # too many of these end the run
            optimizer.zero_grad(set_to_none=world_size() == 1)  # the wrapper reuses their memory
            run.log.count(len(batch))  # for the speed

            # Every process takes the same branches here, and only process 0 writes.
            signal_number = stop_signal()  # 0, unless any process was told to stop
            validating = step % settings.valid_every == 0 or step == settings.steps
            if validating or step == 1 or step % settings.log_every == 0:
                run.log.record(step, loss=loss, grad_norm=grad_norm, learning_rate=rate)
            if validating or signal_number or step % settings.save_every == 0:
                run.save(step, model, optimizer)
            if validating and not signal_number:
                validator.validate(step)  # and keep the best model so far
                signal_number = stop_signal()  # one may have come in the meantime
            if signal_number:
                notice(f"saved after step {step:,}; continue with --out {run.path} --resume")
                return signal_number
    validator.test_best()
    return 0


def forward_backward(
    model: nn.Module,
    batch: Sequence[Example],
    batcher: Batcher,
    settings: Settings,
    device: torch.device,
) -> Tensor:
    """Leave the gradient of the whole batch's loss in every process. Returns the NLL per word."""
    mine = shard(batch)  # of 8 processes, the first takes the examples 0, 8, 16, ...
    scale = 1  # of this process's losses
    if not mine:  # the others wait for its gradient, so it runs an example, scaled by 0
        mine = batch[:1]
        scale = 0
    parts = batcher.micro_batches(mine)
    objective = marginal_loss if settings.objective == "marginal" else gold_loss

    model.train()
    sums = torch.zeros(2, device=device)  # for the log: the NLL, and the number of words
    for part in parts:
        # Gradients add up over the micro-batches, so one exchange, in the last, is enough.
        exchange: AbstractContextManager = nullcontext()
        if isinstance(model, DistributedDataParallel) and part is not parts[-1]:
            exchange = model.no_sync()
        with exchange:
            with mixed_precision(device, settings.precision, training=True):  # bf16, on a GPU
                actions = model(*part.source, part.target.previous)
            nll = scale * objective(actions, part.target).sum()
            # This part's share of a mean over the whole batch. It is over examples and not words,
            # since batches are sorted by length: the words of short targets would count for more.
            loss = nll / len(batch)
            # The shares must add up, and the wrapper averages them. So we undo its division.
            (loss * world_size()).backward()
        sums[0] += nll.detach()  # it stays a tensor, as `.item()` would wait for a GPU
        sums[1] += scale * part.target_words

    # The log has a mean over words. It is the ratio of two sums, as the processes' counts differ.
    if world_size() > 1:
        dist.all_reduce(sums)  # in place. It ends once every process has sent its own
    total_nll, words = sums
    return total_nll / words


def learning_rate(step: int, scores: Sequence[float], settings: Settings) -> float:
    """A warm-up, and then a halving whenever the validation `scores` stall.

    With no patience, the rate instead falls in a straight line over the second half of the run.
    """
    warmup_steps = max(1, round(settings.warmup * settings.steps))
    rate = settings.learning_rate * min(1, step / warmup_steps)
    if settings.patience:
        return rate / 2 ** count_stalls(scores, settings.patience)
    steps_left = settings.steps + 1 - step
    return rate * min(1, 2 * steps_left / settings.steps)


def count_stalls(scores: Sequence[float], patience: int) -> int:
    """How often `patience` validations in a row have brought no new best."""
    best = -math.inf
    waited = 0
    stalls = 0
    for score in scores:
        waited = 0 if score > best else waited + 1
        best = max(best, score)
        if waited == patience:
            stalls += 1
            waited = 0
    return stalls


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --micro-batch-size or --decode-batch-size"):
        settings, checkpoint = parse_settings(Settings, argv)
        with (
            process_group(settings.device, settings.precision) as device,  # joins the others
            open_run(settings, checkpoint) as run,  # the run's folder
        ):
            signal_number = train(settings, run, device)
    if signal_number:
        sys.exit(128 + signal_number)  # as a shell reports a signal


if __name__ == "__main__":
    main()
