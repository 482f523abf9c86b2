"""The settings that both trainers have. This does not import torch."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from seqco.common.errors import notice
from seqco.common.flags import Flags, Values, flag, flag_name


@dataclass(frozen=True)
class Training(Flags):
    """Data, the run folder and optimisation."""

    kind: ClassVar[str]  # "seqco" or "copynet"
    presets: ClassVar[Mapping[str, Values]]
    sizes: ClassVar[tuple[str, ...]]  # the settings that only a new model takes

    preset: str = flag("toy", "a named set of defaults, which the other flags override")
    init: str | None = flag(
        None, "the run to start from; SeqCo also takes a BART folder or a hub name", metavar="MODEL"
    )

    train: tuple[str, ...] = flag((), "training examples; a toy generates its own", metavar="FILE")
    valid: str | None = flag(
        None, "validation examples; without them, some are held out", metavar="FILE"
    )
    test: str | None = flag(
        None, "examples on which the best checkpoint is scored at the end", metavar="FILE"
    )
    keep_overlap: bool = flag(False, "allow training on sources that --valid or --test has too")
    train_size: int | None = flag(None, "train on only N examples, which --seed draws", low=1)

    out: str | None = flag(None, "the run folder (default: a new one in runs/)", metavar="RUN")
    resume: bool = flag(False, "continue the run in --out, or start it if there is none")
    device: str = flag("auto", "cpu, cuda, cuda:N or mps; auto takes a CUDA GPU if there is one")
    precision: Literal["auto", "fp32", "bf16"] = flag(
        "auto", "auto trains in bf16 on a GPU that has it, and a wide BART on such a CPU too"
    )
    tensorboard: bool = flag(False, "write the log for TensorBoard too, in the run folder")
    log_every: int = flag(100, "the number of steps between lines of the log", low=1)
    save_every: int = flag(500, "the number of steps between saves of last.pt", low=1)
    valid_every: int = flag(1000, "the number of steps between validations", low=1)
    valid_size: int = flag(1000, "the number of validation examples that are decoded", low=1)

    steps: int = flag(1000, "the number of optimiser steps in the whole run", low=1)
    epochs: float | None = flag(
        None, "the number of passes over the data, in place of --steps", low=1e-9, high=10**6
    )
    batch_size: int = flag(64, "the number of examples in a step, over all processes", low=1)
    micro_batch_size: int = flag(
        64, "the most examples in one forward pass; lower it to save memory", low=1
    )
    decode_batch_size: int = flag(
        16, "the most examples that a process decodes together; lower it to save memory", low=1
    )
    learning_rate: float = flag(1e-3, "the peak learning rate", low=0)
    warmup: float = flag(
        0.05, "the share of the steps over which the learning rate rises", low=0, high=1
    )
    weight_decay: float = flag(0.0, "AdamW's weight decay", low=0)
    clip_norm: float = flag(
        1.0, "a gradient with a larger norm is scaled down to this one", low=1e-9, high=1e30
    )
    dropout: float = flag(0.1, "the rate of all dropout", low=0, high=0.99, metavar="P")
    seed: int = flag(
        0, "the seed of the weights, the data's order, dropout and samples", low=0, high=2**32 - 1
    )

    # These have no flag.
    from_data: tuple[str, ...] = ()  # the settings that the preset leaves to be measured
    init_commit: str | None = None  # of a starting model that came from the hub
    sort_window: int = 1  # the examples of this many steps are sorted by length together
    hold_out_rows: bool = False  # hold out single rows, and not all the rows of a source
    drop_marks: bool = True  # a target loses marks such as <S>, which no score counts

    @staticmethod
    def usual_preset(typed: Values) -> str:
        """The preset for a user's own data, if the flags that were typed name none."""
        raise NotImplementedError

    def check_typed(self, typed: Values) -> None:
        """Refuse the typed flags that a new run with these settings would ignore."""

    def chosen(self, name: str, measured: int) -> int:
        """The value that a setting will have: the measured one, unless a flag or preset gave it."""
        return measured if name in self.from_data else getattr(self, name)

    def fit_to_data(self, measured: Values, examples: int) -> Self:
        """With the `measured` values that the preset asks for, and with --epochs as steps."""
        taken = {name: value for name, value in measured.items() if name in self.from_data}
        if taken:
            flags = [f"{flag_name(name)} {value}" for name, value in taken.items()]
            notice(f"from the data: {' '.join(flags)}")
        settings = dataclasses.replace(self, **taken)
        if settings.epochs:
            steps = steps_for(settings.epochs, examples, settings.batch_size)
            settings = dataclasses.replace(settings, steps=steps)
        return settings


def steps_for(epochs: float, examples: int, batch_size: int) -> int:
    steps = epochs * math.ceil(examples / batch_size)
    return max(1, math.ceil(round(steps, 6)))  # so that 0.1 * 30 is 3, and not a hair over
