"""The settings that both papers share, and the road from flags to values. Importing this does not import torch.

A value comes from the first of these that has it: a flag, the run that is resumed or started from, the preset,
the default. `fit_to_data` then fills in what the preset leaves to be measured.
"""

import dataclasses
import io
import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from seqco.common.errors import UserError, check, notice
from seqco.common.flags import Flags, Parser, Repeated, add_flags, flag, flag_name, given, idle_flags, with_tuples
from seqco.common.migration import migrate_config

# These belong to one machine or one set of files. A run that starts from another run does not inherit them.
LOCAL = """out resume train valid test device precision tensorboard
    encoding source_field target_field answer_field join_targets keep_overlap""".split()
# A resumed run may change these. Its data files may move, as their content is compared, and its length may grow.
FREE = LOCAL + "micro_batch_size decode_batch_size checkpoint_activations log_every save_every steps epochs".split()


@dataclass(frozen=True)
class Reading(Flags):
    """Reading files."""

    source_field: str | None = flag(None, "the field or column to read; the usual names need no flag")
    target_field: Repeated = flag((), "the field or column with the reference; repeat the flag to add more")
    join_targets: bool | None = flag(None, "a list is one reference's sentences, or else several; unset: by its name")
    encoding: str | None = flag(None, "of files without a byte-order mark, such as cp1252; UTF-8 needs no flag")
    # Rules of reading that have no flag. A run keeps them, so that it resumes on the data that it began with.
    heed_bom: bool = True  # a byte-order mark outranks --encoding
    parse_lists: bool = True  # a cell that spells a list is that list
    answer_offsets: bool = True  # a column `answer_start` says where the answer is
    weigh_fields: bool = True  # prefer the field names of the model's run, and refuse a source that is too short

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise UserError(f"there is no --encoding {self.encoding}; try cp1252, latin-1 or mac-roman") from None


@dataclass(frozen=True)
class Finishing(Flags):
    """Long texts (on in generate, off in evaluate)."""

    split_long: bool = flag(False, "summarize a source that is over the limit in even parts, and not only its start")
    whole_sentences: bool = flag(False, "an output that meets --max-length ends at its last whole sentence")


@dataclass(frozen=True)
class Training(Flags):
    """Data, the run folder and optimisation."""

    kind: ClassVar[str]  # "seqco" or "copynet"
    presets: ClassVar[Mapping[str, dict[str, Any]]]

    preset: str = flag("toy", "a whole set of defaults, which the other flags override")
    init: str | None = flag(None, "start from this run; for SeqCo, also a BART folder or a hub name", metavar="MODEL")
    train: tuple[str, ...] = flag((), "training examples; the toy generates its own", metavar="FILE")
    valid: str | None = flag(None, "validation examples; without them, some are held out", metavar="FILE")
    test: str | None = flag(None, "examples on which to score the best checkpoint at the end", metavar="FILE")
    keep_overlap: bool = flag(False, "train even on sources that --valid or --test has, as an official split may")
    train_size: int | None = flag(None, "train on only so many of the examples, which --seed draws", low=1)
    out: str | None = flag(None, "the run folder; without it, a new one under runs/", metavar="RUN")
    resume: bool = flag(False, "continue the run in --out, or start it if there is none")
    device: str = flag("auto", "cpu, cuda, cuda:N or mps; auto takes a CUDA GPU if there is one")
    precision: Literal["auto", "fp32", "bf16"] = flag("auto", "auto trains in bf16 on a GPU that has it, else fp32")
    tensorboard: bool = flag(False, "write the log for TensorBoard too, in the run folder")
    log_every: int = flag(100, "steps between lines of the log", low=1)
    save_every: int = flag(500, "steps between saves of last.pt", low=1)
    valid_every: int = flag(1000, "steps between validations", low=1)
    valid_size: int = flag(1000, "how many validation examples are decoded", low=1)
    steps: int = flag(1000, "optimiser steps in all", low=1)
    epochs: float | None = flag(None, "passes over the training data, in place of --steps", low=1e-9, high=10**6)
    batch_size: int = flag(64, "examples in a step, over all processes", low=1)
    micro_batch_size: int = flag(64, "most examples in one forward pass; lower it to save memory", low=1)
    decode_batch_size: int = flag(16, "examples that a process decodes together; lower it to save memory", low=1)
    learning_rate: float = flag(1e-3, "the peak learning rate", low=0)
    warmup: float = flag(0.05, "the share of the steps over which the learning rate rises", low=0, high=1)
    weight_decay: float = flag(0.0, "AdamW's weight decay", low=0)
    clip_norm: float = flag(1.0, "a gradient with a larger norm is scaled down to this", low=1e-9, high=1e30)
    dropout: float = flag(0.1, "the rate of all dropout", low=0, high=0.99, metavar="P")
    seed: int = flag(0, "decides initial weights, data order, dropout and samples", low=0, high=2**32 - 1)
    from_data: tuple[str, ...] = ()  # the settings that the preset leaves to be measured on the training data
    init_commit: str | None = None  # of a start that came from the hub
    sort_window: int = 1  # the examples of so many steps are sorted by length together
    hold_out_rows: bool = False  # hold out single rows, and not all the rows of a source

    @staticmethod
    def usual_preset(typed: Mapping[str, Any]) -> str:
        """The preset for a user's own data, if these flags name none."""
        raise NotImplementedError

    def idle_flags(self) -> dict[str, str]:
        """Groups of flags that can have no effect here, each under its reason."""
        raise NotImplementedError


S = TypeVar("S", bound=Training)


def trainer_parser(settings: type[Training], shown: str = "toy") -> Parser:
    description = (
        f"The presets are {', '.join(settings.presets)}. Flags override them. The defaults below are {shown}'s."
    )
    parser = Parser(prog=f"train_{settings.kind}.py", usage="%(prog)s [--preset NAME] [flags]", description=description)
    for group in (*settings.__bases__, settings):
        add_flags(parser, group, settings.presets[shown])
    return parser


def parse_settings(settings: type[S], argv: Sequence[str] | None) -> tuple[S, dict[str, Any]]:
    """The settings, and the checkpoint of the run that they resume. A new run's is empty."""
    from seqco.common.checkpoints import checkpoint_to_resume

    words, presets = sys.argv[1:] if argv is None else argv, settings.presets
    shown = next((name for name in presets if name in words), "toy")
    typed = given(settings, trainer_parser(settings, shown).parse_args(words))
    check(
        typed.get("preset", "toy") in presets, f"there is no --preset {typed.get('preset')}; try {', '.join(presets)}"
    )
    check("out" in typed or not typed.get("resume"), "--resume needs --out, the folder of the run to continue")
    check(not typed.keys() >= {"steps", "epochs"}, "--steps and --epochs both say how long to train; give one")
    if "steps" in typed:
        typed["epochs"] = None

    if typed.get("resume") and (checkpoint := checkpoint_to_resume(Path(typed["out"]), settings.kind)):
        values = vars(settings(**with_tuples(checkpoint["config"]["settings"])))
        for name in sorted(typed.keys() - FREE):
            began = f"this run began with {flag_name(name)} {values[name]}, not {typed[name]}"
            check(typed[name] == values[name], f"{began}; drop the flag, or start a new run with another --out")
        return settings(**values | typed), checkpoint

    parent = {} if "preset" in typed else settings_of_run(typed.get("init"), settings.kind)
    if parent:
        notice(f"no --preset: taking the settings of {typed['init']}")
    elif "preset" not in typed and typed.keys() & {"train", "init"}:
        typed["preset"] = settings.usual_preset(typed)
        notice(f"no --preset: taking --preset {typed['preset']}")
    preset = (parent or typed).get("preset", "toy")
    has_own_data = preset.startswith("toy") and not parent.get("train")
    needy = "--init" if "init" in typed else f"--preset {preset}"
    check("train" in typed or has_own_data, f"{needy} needs data: add --train FILE")
    inherited = {field.name for field in dataclasses.fields(settings) if field.metadata} - {*LOCAL} | {"from_data"}
    values = presets[preset] | {name: parent[name] for name in parent.keys() & inherited}
    if parent:
        values["train_size"] = None
    values["from_data"] = tuple(name for name in values.get("from_data", ()) if name not in typed)
    if typed.get("contrast") == ("none",):  # the baseline of a preset that extends the loss
        values |= dict(negatives=0, sample_every=1)
    chosen = settings(**values | typed)
    for message in idle_flags(typed, chosen.idle_flags()):
        notice(message)
    return chosen, {}


def fit_to_data(settings: S, measured: Mapping[str, Any], examples: int) -> S:
    """With the `measured` values that the preset asks for, and with --epochs as a number of steps."""
    if measured := {name: measured[name] for name in measured if name in settings.from_data}:
        notice("from the data: " + " ".join(f"{flag_name(name)} {value}" for name, value in measured.items()))
        settings = dataclasses.replace(settings, **measured)
    if settings.epochs:
        steps = math.ceil(round(settings.epochs * math.ceil(examples / settings.batch_size), 6))
        settings = dataclasses.replace(settings, steps=max(1, steps))
    return settings


def read_config(folder: Path) -> dict[str, Any]:
    """A run's config.json, or nothing if the folder is no run."""
    try:
        return migrate_config(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def settings_of_run(model: str | None, kind: str | None = None) -> dict[str, Any]:
    """The settings that a run folder, or a checkpoint in one, was trained with. Any other model has none."""
    path = Path(model or "").expanduser()
    config = model and read_config(path.parent if path.is_file() else path)
    return with_tuples(config["settings"]) if config and kind in (None, config["kind"]) else {}
