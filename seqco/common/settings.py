"""The settings that both papers share. Nothing here imports torch, so that --help answers at once."""

from dataclasses import dataclass
from typing import Literal

from seqco.common.flags import Flags, flag


@dataclass(frozen=True)
class Reading(Flags):
    """Reading files."""

    source_field: str | None = flag(None, "the field or column to read; the usual names need no flag")
    target_field: str | None = flag(None, "the field or column with the reference")


@dataclass(frozen=True)
class Training(Flags):
    """Data, the run folder and optimisation."""

    preset: str = flag("toy", "a whole set of defaults")
    train: tuple[str, ...] = flag((), "training examples; the toy generates its own", metavar="FILE")
    valid: str | None = flag(None, "validation examples; without them, some are held out", metavar="FILE")
    test: str | None = flag(None, "examples on which to score the best checkpoint at the end", metavar="FILE")
    out: str | None = flag(None, "the run folder; without it, a new one under runs/", metavar="RUN")
    resume: bool = flag(False, "continue the run in --out, or start it if there is none")
    device: str = flag("auto", "cpu, cuda or cuda:N; auto takes a GPU if there is one")
    precision: Literal["auto", "fp32", "bf16"] = flag("auto", "auto trains in bf16 on a GPU that has it, else fp32")
    log_every: int = flag(100, "updates between lines of the log", low=1)
    save_every: int = flag(500, "updates between saves of last.pt", low=1)
    valid_every: int = flag(1000, "updates between validations", low=1)
    valid_size: int = flag(1000, "how many validation examples are decoded", low=1)
    steps: int = flag(1000, "updates in all", low=1)
    batch_size: int = flag(64, "examples per update, over all processes", low=1)
    micro_batch_size: int = flag(64, "examples per forward pass; changes memory only", low=1)
    learning_rate: float = flag(1e-3, "the peak rate", low=0)
    warmup: float = flag(0.05, "the share of the updates over which the rate rises", low=0, high=1)
    weight_decay: float = flag(0.0, "AdamW's", low=0)
    clip_norm: float = flag(1.0, "the longest that a gradient may be", low=1e-9, high=1e30)
    dropout: float = flag(0.1, "the rate of all dropout", low=0, high=0.99, metavar="P")
    seed: int = flag(0, "decides initial weights, data order, dropout and samples", low=0, high=2**32 - 1)
