"""A run's bookkeeping: when to log, save and validate, the files that result, and resuming from them.

It decides nothing about learning. Every process keeps the same log, and only process 0 writes.
"""

import dataclasses
import importlib.util
import json
import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from seqco.common.checkpoints import load_checkpoint, replacing, save_checkpoint, unpacking
from seqco.common.corpus import Data
from seqco.common.errors import check, notice, progress_bar
from seqco.common.examples import existing_paths
from seqco.common.folders import claim_folder
from seqco.common.plots import draw_curves
from seqco.common.processes import World, join_world
from seqco.common.settings import Training

MAX_SKIPPED = 10  # updates in a row with a non-finite gradient


@contextmanager
def open_run(kind: str, settings: Training) -> Iterator["Run"]:
    with join_world(settings.device, settings.precision) as world, ExitStack() as held:
        yield Run(kind, settings, world, held)


class Run:
    def __init__(self, kind: str, settings: Training, world: World, held: ExitStack) -> None:
        self.kind, self.settings, self.world = kind, settings, world
        self.folder = world.first_does(lambda: claim_folder(settings, kind, held))
        self.last = self.folder / "last.pt"
        self.resumed = settings.resume and self.last.exists()
        check(len(set(world.gather(self.resumed))) == 1, f"only some machines see {self.last}; use a shared --out")
        self.step, self.log = 0, list[dict[str, Any]]()
        self.skipped = self.signal = self.stop_signal = 0

    def data_settings(self, toy: Callable[[], dict[str, list[tuple[str, str]]]]) -> Training:
        """Without --train, write the toy's splits into the run folder, where `evaluate` can find them too."""
        for path in (path for name in self.settings.train for path in existing_paths(name)):
            check(path.is_file(), f"--train {path} is a pipe, and training reads its data again; save it to a file")
        if self.settings.train:
            return self.settings
        for split, pairs in toy().items():
            self.write(f"toy-{split}.jsonl", "".join(json.dumps({"source": x, "target": y}) + "\n" for x, y in pairs))
        self.world.gather("written")
        train, valid, test = (str(self.folder / f"toy-{split}.jsonl") for split in ("train", "valid", "test"))
        valid, test = self.settings.valid or valid, self.settings.test or test
        return dataclasses.replace(self.settings, train=(train,), valid=valid, test=test)

    def begin(self, data: Data, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """Note the settings and data, and bring back the training state if there is one."""
        settings = dataclasses.asdict(self.settings)
        settings["train"] = [absolute(name) for name in self.settings.train]  # so that it resumes from anywhere
        settings |= {split: absolute(settings[split]) for split in ("valid", "test") if settings[split]}
        self.config: dict[str, Any] = {"kind": self.kind, "settings": settings, "data": data.digests()}
        same = all(digests == self.config["data"] for digests in self.world.gather(self.config["data"]))
        check(same, "the processes read different data; give every machine the same files")
        if not self.resumed:
            return
        saved = load_checkpoint(self.last, self.kind)
        with unpacking(self.last):
            for split, digest in self.config["data"].items():
                changed = f"the --{split} data has changed since this run began; restore it, or choose another --out"
                check(digest == saved["config"]["data"][split], changed)
            model.load_state_dict(saved["state"])
            # Cloned, as mapped tensors would pin the old file's disk space for the rest of the run.
            moments = {key: {name: t.clone() for name, t in state.items()} for key, state in saved["moments"].items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
            self.step, self.log = saved["step"], saved["log"]
        notice(f"resuming {self.folder} after update {self.step:,}")

    @contextmanager
    def rehearsal(self, model: nn.Module, data: Data) -> Iterator[None]:
        """Around a trial of everything that could fail hours later. Says what is about to run."""
        world, settings = self.world, self.settings
        trained = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
        share = math.ceil(settings.batch_size / world.size)
        micro = min(share, settings.micro_batch_size)
        notice(f"{trained:,} trained parameters on {world.device}, in {'bf16' if world.bf16 else 'fp32'}")
        notice(
            f"{settings.steps:,} updates of {settings.batch_size} examples "
            f"(processes: {world.size}; passes in each: {math.ceil(share / micro)}; examples a pass: {micro}), "
            f"{settings.steps * settings.batch_size / len(data.train):.2f} epochs of {len(data.train):,}"
        )
        moments = torch.zeros(0 if self.resumed else 2 * trained, device=world.device)  # Adam's come at update 1
        yield
        del moments
        model.zero_grad()
        notice(f"tried the longest batch, a decode and the scorer: peak memory {world.peak_memory()}")
        notice(f"validating on {len(data.valid):,} examples every {settings.valid_every:,} updates, in {self.folder}")
        self.write("config.json", json.dumps(self.config, indent=2) + "\n")
        self.write_log()  # drops the lines that a killed run wrote after its last save

    def steps(self) -> Iterator[int]:
        """The updates still to make. SIGTERM and Ctrl-C end the process after one is made and saved."""
        self.timed_steps, self.timed_seconds = 0, 0.0
        with ExitStack() as training:
            for number in (signal.SIGINT, signal.SIGTERM):
                training.callback(signal.signal, number, signal.signal(number, self.note_signal))
            self.bar = training.enter_context(progress_bar(" updates", self.settings.steps, self.step))
            while self.step < self.settings.steps and not self.stop_signal:
                self.step, self.started = self.step + 1, time.perf_counter()
                yield self.step
                self.bar.update()
        if self.stop_signal:
            notice(f"saved after update {self.step:,}; continue with --out {self.folder} --resume")
            sys.exit(128 + self.stop_signal)

    def note_signal(self, number: int, _: object) -> None:
        self.signal = number  # only a flag: the update under way has to finish on every process

    def end_update(self, grad_norm: float) -> None:
        """Agree on whether to stop, and give up if the gradients stay broken."""
        told = self.world.sum({name: self.signal == getattr(signal, name) for name in ("SIGINT", "SIGTERM")})
        self.stop_signal = max((getattr(signal, name) for name, count in told.items() if count), default=0)
        self.timed_steps += 1
        self.timed_seconds += time.perf_counter() - self.started
        self.skipped = 0 if math.isfinite(grad_norm) else self.skipped + 1
        if self.skipped:
            notice(f"update {self.step:,} skipped: its gradient is not finite")
        diverged = f"{MAX_SKIPPED} gradients in a row were not finite; start again with a lower --learning-rate"
        check(self.skipped < MAX_SKIPPED, diverged)

    def is_due(self, interval: int) -> bool:
        return self.step > 0 and (self.step % interval == 0 or self.step == self.settings.steps)

    def validation_due(self) -> bool:
        return self.is_due(self.settings.valid_every) and not self.stop_signal  # then the resumed run does it

    def log_due(self) -> bool:
        return self.step == 1 or self.is_due(self.settings.log_every) or self.is_due(self.settings.valid_every)

    def save_due(self) -> bool:
        return self.is_due(self.settings.save_every) or self.validation_due() or bool(self.stop_signal)

    def record(self, **values: float) -> None:
        speed = self.settings.batch_size * self.timed_steps / self.timed_seconds
        self.timed_steps, self.timed_seconds = 0, 0.0
        finite = {name: value if math.isfinite(value) else None for name, value in values.items()}  # JSON has no NaN
        self.log.append({"step": self.step, **finite, "examples_per_second": speed})
        self.bar.set_postfix_str(f"loss {values['loss']:.3f}", refresh=False)
        if self.world.rank == 0:
            with open(self.folder / "log.jsonl", "a") as file:
                file.write(json.dumps(self.log[-1]) + "\n")

    def save(self, packed: dict[str, Any], model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        """`packed` is what inference needs. It shares its tensors with `model`, so they are stored once."""
        state = {"state": model.state_dict(), "moments": optimizer.state_dict()["state"]}
        parts = state | {"config": self.config, "log": self.log}
        self.world.first_does(lambda: save_checkpoint(self.last, self.kind, self.step, packed, **parts))
        self.draw()

    def history(self, metric: str) -> list[float]:
        return [line[f"valid/{metric}"] for line in self.log if f"valid/{metric}" in line]

    def record_validation(self, scores: dict[str, float], metric: str, packed: dict[str, Any], sample: str) -> None:
        is_best = scores[metric] >= max(self.history(metric), default=0)
        if is_best:
            self.world.first_does(lambda: save_checkpoint(self.folder / "best.pt", self.kind, self.step, packed))
        hidden = ("step", "learning_rate", "examples_per_second")
        shown = [f"{name} {value:.3f}" for name, value in self.log[-1].items() if name not in hidden and value]
        notice(f"update {self.step:,}: {', '.join(shown)}")
        shown = [f"{name} {value:.2f}" for name, value in scores.items()]
        notice(f"validation: {', '.join(shown)}" + (f" (best {metric} so far)" if is_best else ""))
        notice(f"sample: {sample}")
        self.log[-1] |= {f"valid/{name}": value for name, value in scores.items()}
        self.write_log()
        self.draw()

    def write(self, name: str, text: str) -> None:
        if self.world.rank == 0:
            with replacing(self.folder / name) as file:
                file.write(text.encode())

    def write_log(self) -> None:
        self.write("log.jsonl", "".join(json.dumps(line) + "\n" for line in self.log))

    def draw(self) -> None:
        if self.world.rank == 0 and self.log and importlib.util.find_spec("matplotlib"):
            with replacing(self.folder / "curves.png") as file:
                draw_curves(self.log, file)


def absolute(name: str) -> str:
    return ",".join(str(path.absolute()) for path in existing_paths(name))
