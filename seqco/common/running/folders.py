"""A run's folder, which no other trainer can take: its settings, its checkpoints, and resuming from them."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch import nn
from torch.optim import Optimizer

from seqco.common.cli.errors import check, notice
from seqco.common.cli.writing import lock, write_text
from seqco.common.reading.examples import existing_paths
from seqco.common.running.checkpoints import load_checkpoint, save_checkpoint, unpacking
from seqco.common.running.log import Log
from seqco.common.running.processes import World
from seqco.common.running.shared_settings import read_config

TEST_FILES = ("test.json", "test-outputs.txt")
RUN_FILES = ("config.json", "log.jsonl", "last.pt", "best.pt", "curves.png", *TEST_FILES)


class RunFolder:
    """Every process calls these methods together, and only process 0 writes."""

    def __init__(self, path: Path, kind: str, saved: dict[str, Any], world: World) -> None:
        self.path, self.kind, self.saved, self.world = path, kind, saved, world
        self.last, self.resumed = path / "last.pt", "step" in saved
        self.step, self.log = saved.get("step", 0), Log(path, saved.get("log", []), writes=world.rank == 0)
        seen = world.gather(self.last.exists())
        check(set(seen) == {self.resumed}, f"{self.last} is new, or only some machines see it; use a shared --out")

    def write(self, name: str, text: str) -> str:
        self.world.first_does(lambda: write_text(self.path / name, text))
        return str(self.path / name)

    def data_files(
        self, train: Sequence[str], valid: str | None, test: str | None, toy: Callable[[], Mapping[str, Any]]
    ) -> tuple[Sequence[str], str | None, str | None]:
        """Without `train`, write the toy's splits into the folder, where `evaluate` can find them too."""
        for path in (path for name in train for path in existing_paths(name)):
            check(path.is_file(), f"--train {path} is a pipe, and training reads its data again; save it to a file")
        if train:
            return train, valid, test
        lines = {split: [json.dumps(dict(source=x, target=y)) + "\n" for x, y in rows] for split, rows in toy().items()}
        written = {split: self.write(f"toy-{split}.jsonl", "".join(lines[split])) for split in lines}
        return [written["train"]], valid or written["valid"], test or written["test"]

    def describe(self, settings: dict[str, Any], digests: dict[str, str]) -> None:
        """Note the settings and the data, which must be those that a resumed run began with."""
        files: dict[str, Any] = {name: absolute(settings[name]) for name in ("valid", "test") if settings[name]}
        files |= {"train": list(map(absolute, settings["train"]))}  # so that it resumes from anywhere
        self.config: dict[str, Any] = {"kind": self.kind, "settings": settings | files, "data": digests}
        same = all(theirs == digests for theirs in self.world.gather(digests))
        check(same, "the processes read different data; give every machine the same files")
        with unpacking(self.last):
            began = self.saved["config"] if self.resumed else self.config
            self.planned_steps: int = began["settings"]["steps"]
            for split, digest in digests.items():
                changed = f"the --{split} data has changed since this run began; restore it, or choose another --out"
                check(digest == began["data"][split], changed)

    def restore(self, model: nn.Module, optimizer: Optimizer) -> None:
        """If the run is resumed, bring back the weights and the optimiser's state."""
        if not self.resumed:
            return
        with unpacking(self.last):
            # Tensors are copied and then dropped, as mapped ones would pin the file for the rest of the run.
            model.load_state_dict(self.saved.pop("state"))
            moments = self.saved.pop("moments").items()
            copies = {key: {name: tensor.clone() for name, tensor in state.items()} for key, state in moments}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": copies})
            del self.saved["model"]
        notice(f"resuming {self.path} after update {self.step:,}")

    def write_config(self) -> None:
        self.write("config.json", json.dumps(self.config, indent=2) + "\n")

    def save(self, step: int, packed: dict[str, Any], model: nn.Module, optimizer: Optimizer, **rest: Any) -> None:
        """`packed` is what inference needs. It shares its tensors with `model`, so they are stored once."""
        state = {"state": model.state_dict(), "moments": optimizer.state_dict()["state"], "config": self.config}
        rest = {"log": self.log.lines} | rest
        self.world.first_does(lambda: save_checkpoint(self.last, self.kind, step, packed, **state, **rest))
        self.log.write()

    def save_best(self, step: int, packed: dict[str, Any]) -> None:
        for name in TEST_FILES if step > self.step else ():  # an extended run has outgrown them
            (self.path / name).unlink(missing_ok=True)
        self.world.first_does(lambda: save_checkpoint(self.path / "best.pt", self.kind, step, packed))


def absolute(name: str) -> str:
    return ",".join(str(path.absolute()) for path in existing_paths(name))


def open_to_resume(folder: Path, kind: str) -> dict[str, Any]:
    """The content of last.pt; or only a `config`, if the run stopped before its first save; or nothing."""
    if (folder / "last.pt").exists():
        saved = load_checkpoint(folder / "last.pt", kind)
        check("config" in saved, f"{folder / 'last.pt'} holds no training state; start from it with --init instead")
        return saved
    check(not (folder / "best.pt").exists(), f"{folder} has no last.pt to resume; use --init {folder} and a new --out")
    config = read_config(folder)
    is_ours = config.get("kind") == kind or not holds_run(folder)
    check(is_ours, f"{folder} is no {kind} run, and has files that one would overwrite; choose another --out")
    return {"config": config} if config else {}


@contextmanager
def claim_folder(out: str | None, new_name: str, resume: bool, world: World) -> Iterator[Path]:
    """Make the run folder, and lock it."""

    def claim() -> Path:
        if out is None:
            folders = (Path("runs", new_name + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
            return next(folder for folder in folders if not holds_run(folder) and lock(folder / ".lock", held))
        folder = Path(out)
        check(not folder.is_file(), f"{folder} is a file; give --out a folder")
        check(resume or not holds_run(folder), f"{folder} holds a run; add --resume, or choose another --out")
        check(lock(folder / ".lock", held), f"another trainer is using {folder}; stop it, or change --out")
        return folder

    with ExitStack() as held:
        yield world.first_does(claim)


def holds_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in RUN_FILES)
