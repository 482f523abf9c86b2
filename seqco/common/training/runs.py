"""A run's folder, which no other trainer can take: its settings, its checkpoints, and resuming."""

import dataclasses
import itertools
import json
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from torch import nn
from torch.optim import Optimizer

from seqco.common.devices import peak_memory
from seqco.common.distributed import all_gather, on_rank_zero, unwrapped, world_size
from seqco.common.errors import UserError, check, notice, optional
from seqco.common.files import lock, write_text
from seqco.common.flags import Values
from seqco.common.reading.kinds import existing_paths
from seqco.common.stored.checkpoints import load_checkpoint, save_checkpoint, unpacking
from seqco.common.stored.code import Digests, digests_of_code, save_digests
from seqco.common.stored.config import holds_run
from seqco.common.stored.migration import FORMAT, Stored
from seqco.common.stored.probes import MODEL_FILES
from seqco.common.stored.progress import validation_at
from seqco.common.stored.sources import save_sources
from seqco.common.training.arguments import Training
from seqco.common.training.log import Log
from seqco.common.training.splits import CHANGED, Data

FULL_SCALE_PRESETS = ("cnndm", "nyt", "xsum", "squad", "gigaword")
MOST_SKIPPED = 10  # steps in a row


@contextmanager
def open_run(settings: Training, checkpoint: Stored) -> Iterator["Run"]:
    """Make the run's folder, and lock it."""
    if settings.tensorboard:
        optional("tensorboard", "--tensorboard", install="tensorboard")
    with ExitStack() as held:
        if settings.out is None:
            folder = on_rank_zero(claim_new, f"runs/{settings.kind}-{settings.preset}", held)
        else:
            folder = on_rank_zero(claim, Path(settings.out), settings.resume, held)
        yield Run(folder, checkpoint, digests_of_code(settings.kind))


def claim_new(name: str, held: ExitStack) -> Path:
    """The first free one of NAME, NAME-2, NAME-3 and so on."""
    folder = Path(name)
    for number in itertools.count(2):
        if not holds_run(folder) and lock(folder / ".lock", held):
            break
        folder = Path(f"{name}-{number}")
    return folder


def claim(folder: Path, resume: bool, held: ExitStack) -> Path:
    check(not folder.is_file(), f"{folder} is a file; give --out a folder")
    if holds_run(folder):
        check(resume, f"{folder} holds a run; add --resume, or choose another --out")
    is_free = lock(folder / ".lock", held)
    check(is_free, f"another trainer is using {folder}; stop it, or change --out")
    return folder


class Run:
    """Every process calls these methods together, and only process 0 writes."""

    def __init__(self, path: Path, checkpoint: Stored, code: Digests) -> None:
        self.path = path
        self.code = code  # as it was at the start, since a reader may go on to edit it
        self.last = path / "last.pt"
        self.checkpoint = checkpoint
        self.step: int = checkpoint.get("step", 0)  # after which it was resumed
        self.config: Stored = checkpoint.get("config", {})  # empty until the run has begun
        self.skipped: list[int] = checkpoint.get("skipped", [])  # steps
        is_seen = all_gather(self.last.exists())
        is_shared = all(is_seen) if self.step else not any(is_seen)
        check(is_shared, f"{self.last} is new, or only some machines see it; use a shared --out")

    def way_out(self) -> str:
        """What to do if the run's data cannot be read as it was."""
        if self.step:
            return f"go on from its weights with --init {self.path} and a new --out"
        return "start again with a new --out"

    def begin(
        self,
        settings: Training,
        data: Data,
        metric: str,
        came_to: Values,  # the values of the settings that the machine decides
        pack: Callable[[], Stored],  # gives what inference needs of the model as it then is
        unpack: Callable[[Stored, Path], object],
    ) -> None:
        """Check that a resumed run has the data that it began with, and say what will happen."""
        self.pack = pack
        self.unpack = unpack
        config = config_of(settings, data)
        digests = config["data"]
        is_same = all(theirs == digests for theirs in all_gather(digests))
        check(is_same, "the processes read different data; share the files")
        began = self.config or config
        for split in digests:
            message = f"the --{split} {CHANGED}; restore it, or {self.way_out()}"
            check(digests[split] == began["data"][split], message)
        config["came_to"] = began["came_to"] if self.step else {}
        if self.step < settings.steps:
            for name, value in came_to.items():  # a run may go on on another machine
                earlier = config["came_to"].get(name, [])
                config["came_to"][name] = earlier if value in earlier else [*earlier, value]
        self.config = config
        self.sources = data.sources

        planned = began["settings"]["steps"]
        cause = f"this run began with --steps {planned}"
        check(settings.steps >= planned, f"{cause}, and can only be extended")
        if settings.steps > planned:
            effect = "the learning rate follows a run of the new length"
            notice(f"extending the run from {planned:,} steps: {effect}")
        if self.step == settings.steps:
            fix = "for more, give a larger --steps, or another --out"
            notice(f"this run had ended at step {self.step:,}, so nothing is trained; {fix}")
        else:
            tell_plan(settings, data, self.path)

        # last.pt is saved before its validation, which a kill may have prevented.
        lines = self.checkpoint.get("log", [])
        was_due = self.step > 0 and (self.step % settings.valid_every == 0 or self.step == planned)
        validated = on_rank_zero(validation_at, self.path, self.step) if was_due else None
        if validated:
            lines[-1] = validated
        self.owes_validation = was_due and not validated
        self.log = Log(self.path, lines, metric, settings.tensorboard)

    def restore(self, model: nn.Module, optimizer: Optimizer) -> None:
        """If the run is resumed, bring back the weights and the optimiser's state."""
        if not self.step:
            return
        # The tensors are copied and then dropped, as they would keep the old file on the disk.
        with unpacking(self.last):
            model.load_state_dict(self.checkpoint.pop("state"))
            moments = {}
            for key, state in self.checkpoint.pop("moments").items():
                moments[key] = {name: tensor.clone() for name, tensor in state.items()}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
            del self.checkpoint["model"]
        notice(f"resuming {self.path} after step {self.step:,}")

    @contextmanager
    def dry_run(self, optimizer: Optimizer, device: torch.device) -> Iterator[None]:
        """Wrap a trial of what could fail hours later. This then tries a save and a load.

        Only a run that passes gets its config.json, and the other records of how it began.
        """
        trained = sum(parameter.numel() for parameter in optimizer.param_groups[0]["params"])
        notice(f"{trained:,} trained parameters on {device}; processes: {world_size()}")
        if device.type == "cpu" and self.config["settings"]["preset"] in FULL_SCALE_PRESETS:
            hint = "If there is a GPU, --device cuda says why it is unused"
            notice(f"WARNING: this preset can take weeks on a CPU. {hint}")
        # Adam makes its two moments at step 1, so the trial takes their memory in advance.
        moments = torch.zeros(0 if self.step else 2 * trained, device=device)
        yield
        del moments
        optimizer.zero_grad(set_to_none=world_size() == 1)  # as after any step, to round alike
        on_rank_zero(self.try_saving)
        memory = peak_memory(device)
        notice(f"tried the longest batch, a decode, the scorer and a save: peak memory {memory}")
        text = json.dumps(self.config, indent=2) + "\n"
        on_rank_zero(write_text, self.path / "config.json", text)
        on_rank_zero(save_sources, self.path, self.sources)
        on_rank_zero(save_digests, self.path, self.code, self.step > 0)

    def try_saving(self) -> None:
        trial = self.path / ".trial.pt"
        kind = self.config["kind"]
        self.write(trial, self.step)
        try:
            self.unpack(load_checkpoint(trial, kind)["model"], trial)
        except UserError:
            cause = "this model could be saved, but would not load again as it is"
            fix = f"make your new weights, or your other change, in {MODEL_FILES[kind]}"
            raise UserError(f"{cause}; {fix}, from which loading builds it") from None
        finally:
            trial.unlink()

    def skip(self, step: int) -> None:
        """Note a step whose gradient was not finite. Too many of them end the run."""
        self.skipped.append(step)
        fix = "start again with a lower --learning-rate"
        latest = self.skipped[-MOST_SKIPPED:]
        is_stuck = len(latest) == MOST_SKIPPED and latest[0] == step + 1 - MOST_SKIPPED
        check(not is_stuck, f"{MOST_SKIPPED} gradients in a row were not finite; {fix}")
        # A long run is judged by its steps so far, but not by its first few.
        judged = min(self.config["settings"]["steps"], max(step, 2 * MOST_SKIPPED))
        cause = f"{len(self.skipped):,} of the first {step:,} gradients were not finite"
        check(len(self.skipped) <= judged / 2, f"{cause}, and their steps were skipped; {fix}")
        notice(f"step {step:,} skipped: its gradient is not finite")

    def save(self, step: int, model: nn.Module, optimizer: Optimizer, **rest: object) -> None:
        """Write last.pt, with all that resuming needs."""
        training_state = {
            "config": self.config,
            "log": self.log.lines,
            "skipped": self.skipped,
            "state": unwrapped(model).state_dict(),
            "moments": optimizer.state_dict()["state"],
        }
        on_rank_zero(self.write, self.last, step, training_state | rest)
        self.log.write()

    def save_best(self, step: int) -> None:
        (self.path / "test.json").unlink(missing_ok=True)  # an extended run has outgrown its test
        (self.path / "test-outputs.txt").unlink(missing_ok=True)
        on_rank_zero(self.write, self.path / "best.pt", step)

    def write(self, path: Path, step: int, training_state: Stored | None = None) -> None:
        content = {"kind": self.config["kind"], "step": step, "model": self.pack()}
        save_checkpoint(path, content | (training_state or {}))


def config_of(settings: Training, data: Data) -> Stored:
    """The content of config.json. Its paths are absolute, so that the run resumes from anywhere."""
    values = dataclasses.asdict(settings)
    values["train"] = [absolute(name) for name in settings.train]
    for split in ("valid", "test"):
        if values[split]:
            values[split] = absolute(values[split])
    return {
        "format": FORMAT,
        "kind": settings.kind,
        "settings": values,
        "data": data.digests(),
        "left_out": data.left_out,
        "held_out": data.held_out,
    }


def absolute(name: str) -> str:
    return ",".join(str(path.absolute()) for path in existing_paths(name))


def tell_plan(settings: Training, data: Data, folder: Path) -> None:
    examples = len(data.train)
    epochs = settings.steps / math.ceil(examples / settings.batch_size)
    steps = f"{settings.steps:,} steps of {settings.batch_size} examples"
    notice(f"{steps}: {epochs:.2f} epochs of {examples:,}")
    when = f"every {settings.valid_every:,} steps"
    if settings.valid_every >= settings.steps:
        when = "at the end"
    notice(f"validating on {len(data.valid):,} examples {when}, in {folder}")
