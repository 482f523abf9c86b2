"""The settings that both papers share. Nothing here imports torch, so that --help answers at once."""

import io
import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Literal

from seqco.common.cli.errors import UserError
from seqco.common.cli.parser import Flags, Repeated, flag, with_tuples


@dataclass(frozen=True)
class Reading(Flags):
    """Reading files."""

    source_field: str | None = flag(None, "the field or column to read; the usual names need no flag")
    target_field: Repeated = flag((), "the field or column with the reference; repeat the flag to add more")
    join_targets: bool = flag(False, "a list as the reference is its sentences, and not several references")
    encoding: str | None = flag(None, "of files without a byte-order mark, such as cp1252; UTF-8 needs no flag")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.target_field, tuple):  # one name or none, as format 1 stored it
            object.__setattr__(self, "target_field", (self.target_field,) if self.target_field else ())
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise UserError(f"there is no --encoding {self.encoding}; try cp1252, latin-1 or mac-roman") from None


@dataclass(frozen=True)
class Training(Flags):
    """Data, the run folder and optimisation."""

    preset: str = flag("toy", "a whole set of defaults, which the other flags override")
    train: tuple[str, ...] = flag((), "training examples; the toy generates its own", metavar="FILE")
    valid: str | None = flag(None, "validation examples; without them, some are held out", metavar="FILE")
    test: str | None = flag(None, "examples on which to score the best checkpoint at the end", metavar="FILE")
    out: str | None = flag(None, "the run folder; without it, a new one under runs/", metavar="RUN")
    resume: bool = flag(False, "continue the run in --out, or start it if there is none")
    device: str = flag("auto", "cpu, cuda, cuda:N or mps; auto takes a CUDA GPU if there is one")
    precision: Literal["auto", "fp32", "bf16"] = flag("auto", "auto trains in bf16 on a GPU that has it, else fp32")
    log_every: int = flag(100, "updates between lines of the log", low=1)
    save_every: int = flag(500, "updates between saves of last.pt", low=1)
    valid_every: int = flag(1000, "updates between validations", low=1)
    valid_size: int = flag(1000, "how many validation examples are decoded", low=1)
    steps: int = flag(1000, "updates in all", low=1)
    epochs: float | None = flag(None, "passes over the training data, in place of --steps", low=1e-9, high=10**6)
    batch_size: int = flag(64, "examples per update, over all processes", low=1)
    micro_batch_size: int = flag(64, "examples per forward pass; changes memory only", low=1)
    learning_rate: float = flag(1e-3, "the peak learning rate", low=0)
    warmup: float = flag(0.05, "the share of the updates over which the learning rate rises", low=0, high=1)
    weight_decay: float = flag(0.0, "AdamW's weight decay", low=0)
    clip_norm: float = flag(1.0, "a gradient with a larger norm is scaled down to this", low=1e-9, high=1e30)
    dropout: float = flag(0.1, "the rate of all dropout", low=0, high=0.99, metavar="P")
    seed: int = flag(0, "decides initial weights, data order, dropout and samples", low=0, high=2**32 - 1)
    from_data: tuple[str, ...] = ()  # the settings that a preset leaves to be measured from the training data
    began_in_format: int = 3  # an older run keeps the data order, the held-out split and the reading rules that it had
    _: KW_ONLY
    train_size: int | None = flag(None, "train on only so many of the examples, which --seed draws", low=1)
    tensorboard: bool = flag(False, "write the log for TensorBoard too, in the run folder")
    init_commit: str | None = None  # of a start that came from the hub

    @staticmethod
    def implied_by(typed: Mapping[str, Any]) -> dict[str, Any]:
        """What these flags change of a preset, beyond themselves."""
        return {}

    def idle_flags(self) -> dict[str, str]:
        """Groups of flags that can have no effect here, each under its reason."""
        return {}

    def pool(self, updates: int) -> int:
        """How many updates' examples are sorted by length together. Format 1 sorted a whole epoch's."""
        return 10**9 if self.began_in_format == 1 else updates


def read_config(folder: Path) -> dict[str, Any]:
    """A run's config.json, or nothing if the folder is no run."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        return config if config["kind"] and isinstance(config["settings"], dict) else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def settings_of_run(model: str, kind: str | None = None) -> dict[str, Any]:
    """The settings that a run folder, or a checkpoint in one, was trained with. Any other model has none."""
    path = Path(model).expanduser()
    config = read_config(path.parent if path.is_file() else path)
    return with_tuples(config["settings"]) if config and kind in (None, config["kind"]) else {}
