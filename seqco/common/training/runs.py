"""A run's folder, which no other trainer can take: its settings, its checkpoints, and resuming from them."""

import dataclasses
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer

from seqco.common.checkpoints import holds_run, save_checkpoint, unpacking
from seqco.common.distributed import all_gather, on_rank_zero, peak_memory, world_size
from seqco.common.errors import check, notice, optional
from seqco.common.files import lock, write_text
from seqco.common.migration import FORMAT
from seqco.common.reading.corpus import Data
from seqco.common.reading.examples import existing_paths
from seqco.common.settings import S, Training
from seqco.common.training.log import Log


@contextmanager
def open_run(settings: Training, checkpoint: dict[str, Any]) -> Iterator["Run"]:
    """Make the run's folder, and lock it."""

    def claim() -> Path:
        if settings.out is None:
            folders = (Path(f"runs/{settings.kind}-{settings.preset}" + f"-{n}" * (n > 1)) for n in itertools.count(1))
            return next(folder for folder in folders if not holds_run(folder) and lock(folder / ".lock", held))
        folder = Path(settings.out)
        check(not folder.is_file(), f"{folder} is a file; give --out a folder")
        check(settings.resume or not holds_run(folder), f"{folder} holds a run; add --resume, or choose another --out")
        check(lock(folder / ".lock", held), f"another trainer is using {folder}; stop it, or change --out")
        return folder

    if settings.tensorboard:
        optional("tensorboard", "--tensorboard")
    with ExitStack() as held:
        yield Run(on_rank_zero(claim), checkpoint)


class Run:
    """Every process calls these methods together, and only process 0 writes."""

    def __init__(self, path: Path, checkpoint: dict[str, Any]) -> None:
        self.path, self.last, self.checkpoint = path, path / "last.pt", checkpoint
        self.step: int = checkpoint.get("step", 0)  # at which it was resumed
        self.config: dict[str, Any] = checkpoint.get("config", {})  # empty until it has begun
        self.skipped: list[int] = []
        is_shared = set(all_gather(self.last.exists())) == {self.step > 0}
        check(is_shared, f"{self.last} is new, or only some machines see it; use a shared --out")

    def with_data_files(self, settings: S, toy_splits: Callable[[bool], Mapping[str, Any]]) -> S:
        """Without --train, the toy's splits are written into the folder, where `evaluate` can find them too."""
        for path in itertools.chain(*map(existing_paths, settings.train)):
            check(path.is_file(), f"--train {path} is a pipe, and training reads its data again; save it to a file")
        if settings.train:
            return settings
        for split, pairs in toy_splits(settings.preset == "toy-hard").items():
            lines = (json.dumps(dict(source=x, target=y)) + "\n" for x, y in pairs)
            on_rank_zero(write_text, self.path / f"toy-{split}.jsonl", "".join(lines))
        train, valid, test = (f"{self.path}/toy-{split}.jsonl" for split in ("train", "valid", "test"))
        return dataclasses.replace(settings, train=(train,), valid=settings.valid or valid, test=settings.test or test)

    def begin(self, settings: Training, data: Data, metric: str) -> Log:
        """Check that a resumed run has the data that it began with, and say what is about to happen."""
        digests, values = data.digests(), dataclasses.asdict(settings)
        check(all_gather(digests).count(digests) == world_size(), "the processes read different data; share the files")
        values |= {name: absolute(values[name]) for name in ("valid", "test") if values[name]}
        values["train"] = list(map(absolute, settings.train))  # so that it resumes from anywhere
        config: Any = dict(format=FORMAT, kind=settings.kind, settings=values, data=digests, left_out=data.left_out)
        began, self.config = self.config or config, config
        for split in digests:
            changed = f"the --{split} data has changed since this run began; restore it, or choose another --out"
            check(digests[split] == began["data"][split], changed)
        planned = began["settings"]["steps"]
        check(settings.steps >= planned, f"this run began with --steps {planned}, and can only be extended")
        if settings.steps > planned:
            notice(f"extending the run from {planned:,} steps: the learning rate follows a run of the new length")
        # last.pt is saved before its validation, which a kill may have prevented.
        self.owes_validation = self.step > 0 and (self.step % settings.valid_every == 0 or self.step == planned)

        epochs = settings.steps / math.ceil(len(data.train) / settings.batch_size)
        notice(
            f"{settings.steps:,} steps of {settings.batch_size} examples: {epochs:.2f} epochs of {len(data.train):,}"
        )
        notice(f"validating on {len(data.valid):,} examples every {settings.valid_every:,} steps, in {self.path}")
        self.log = Log(self.path, self.checkpoint.get("log", []), metric, settings.tensorboard)
        return self.log

    def restore(self, model: nn.Module, optimizer: Optimizer) -> None:
        """If the run is resumed, bring back the weights and the optimiser's state."""
        if self.step:
            with unpacking(self.last):
                # Tensors are copied and then dropped, as mapped ones would pin the file for the rest of the run.
                model.load_state_dict(self.checkpoint.pop("state"))
                moments = self.checkpoint.pop("moments").items()
                copies = {key: {name: tensor.clone() for name, tensor in state.items()} for key, state in moments}
                optimizer.load_state_dict(optimizer.state_dict() | {"state": copies})
                del self.checkpoint["model"]
            notice(f"resuming {self.path} after step {self.step:,}")

    @contextmanager
    def dry_run(self, optimizer: Optimizer, device: torch.device) -> Iterator[None]:
        """Around a trial of what could otherwise fail hours later. Only a run that passes it gets a config.json."""
        trained = sum(parameter.numel() for parameter in optimizer.param_groups[0]["params"])
        notice(f"{trained:,} trained parameters on {device}; processes: {world_size()}")
        if device.type == "cpu" and self.config["settings"]["preset"] in ("cnndm", "nyt", "xsum", "squad", "gigaword"):
            notice(
                "WARNING: this preset can take weeks on a CPU. If there is a GPU, --device cuda says why it is unused"
            )
        moments = torch.zeros(0 if self.step else 2 * trained, device=device)  # Adam's come at step 1
        yield
        del moments
        optimizer.zero_grad()
        notice(f"tried the longest batch, a decode and the scorer: peak memory {peak_memory(device)}")
        on_rank_zero(write_text, self.path / "config.json", json.dumps(self.config, indent=2) + "\n")

    def skip(self, step: int) -> None:
        self.skipped.append(step)
        is_hopeless = self.skipped[-10:] == list(range(step - 9, step + 1))
        check(not is_hopeless, "10 gradients in a row were not finite; start again with a lower --learning-rate")
        notice(f"step {step:,} skipped: its gradient is not finite")

    def save(self, step: int, packed: dict[str, Any], model: nn.Module, optimizer: Optimizer, **rest: Any) -> None:
        """`packed` is what inference needs. It shares its tensors with `model`, so they are stored once."""
        content = dict(kind=self.config["kind"], step=step, model=packed, config=self.config, log=self.log.lines)
        content |= dict(state=model.state_dict(), moments=optimizer.state_dict()["state"])
        on_rank_zero(save_checkpoint, self.last, content | rest)
        self.log.write()

    def save_best(self, step: int, packed: dict[str, Any]) -> None:
        if step > self.step:  # an extended run has outgrown its test
            for name in ("test.json", "test-outputs.txt"):
                (self.path / name).unlink(missing_ok=True)
        on_rank_zero(save_checkpoint, self.path / "best.pt", dict(kind=self.config["kind"], step=step, model=packed))


def absolute(name: str) -> str:
    return ",".join(str(path.absolute()) for path in existing_paths(name))


def report_cuts(lengths: np.ndarray, source_limit: int, target_limit: int) -> None:
    """`lengths` are the (N, 2) sizes of a sample's sources and targets."""
    for part, limit, sizes in zip(("source", "target"), (source_limit, target_limit), lengths.T):
        if share := (sizes > limit).mean():
            notice(f"{share:.1%} of {len(sizes):,} sampled {part}s are cut at --max-{part}-length {limit}")
