"""From a trainer's command line to its settings.

A value comes from the first of these that has it: a flag, the run that is resumed or started from,
the preset, the default. `fit_to_data` later fills in what the preset leaves to be measured.
"""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from seqco.common.errors import UserError, check, notice
from seqco.common.flags import Parser, Values, add_flags, flag_name, given, with_tuples
from seqco.common.stored.checkpoints import checkpoint_to_resume
from seqco.common.stored.config import settings_of_run
from seqco.common.stored.migration import Stored
from seqco.common.training.arguments import Training

S = TypeVar("S", bound=Training)

# These belong to one machine or one set of files, so a run does not inherit them from --init.
LOCAL = """out resume device precision compile tensorboard
    train valid test keep_overlap
    encoding source_field target_field answer_field join_targets""".split()
# A resumed run may change these too. Its data files may move, as their content is compared.
FREE = """micro_batch_size decode_batch_size checkpoint_activations
    log_every save_every steps epochs""".split()


def parse_settings(kind: type[S], argv: Sequence[str] | None) -> tuple[S, Stored]:
    """The settings, and the checkpoint of the run that they resume. A new run's is empty."""
    typed = typed_flags(kind, sys.argv[1:] if argv is None else argv)
    if typed.get("resume"):
        checkpoint = checkpoint_to_resume(Path(typed["out"]), kind.kind)
        if checkpoint:
            stored = as_last_started(checkpoint["config"]["settings"], typed["out"])
            return resumed_settings(kind, stored, typed), checkpoint
    return new_settings(kind, typed), {}


def trainer_parser(kind: type[Training], shown: str = "toy") -> Parser:
    """Its --help has the defaults of the preset that is `shown`."""
    presets = f"The presets are {', '.join(kind.presets)}. Flags override them."
    parser = Parser(
        prog=f"train_{kind.kind}.py",
        usage="%(prog)s [--preset NAME] [flags]",
        description=f"{presets} The defaults below are {shown}'s.",
    )
    for group in (*kind.__bases__, kind):
        add_flags(parser, group, kind.presets[shown])
    return parser


def typed_flags(kind: type[Training], words: Sequence[str]) -> Values:
    named = [name for name in kind.presets if name in words]
    parser = trainer_parser(kind, *named[:1])
    typed = given(kind, parser.parse_args(words))
    if typed.get("preset", "toy") not in kind.presets:
        raise UserError(f"there is no --preset {typed['preset']}; try {', '.join(kind.presets)}")
    if typed.get("resume"):
        check("out" in typed, "--resume needs --out, the folder of the run to continue")
    if "steps" in typed:
        check("epochs" not in typed, "--steps and --epochs both say how long to train; give one")
        typed["epochs"] = None
    return typed


def as_last_started(saved: Values, run: str) -> Values:
    """If a run was extended and has not been saved since, only config.json has its new length."""
    latest = settings_of_run(run)
    if latest and latest["steps"] > saved["steps"]:
        return saved | {"steps": latest["steps"], "epochs": latest.get("epochs")}
    return saved


def resumed_settings(kind: type[S], stored: Values, typed: Values) -> S:
    began_with = kind(**with_tuples(stored))
    for name in sorted(typed.keys() - {*LOCAL, *FREE}):
        value = getattr(began_with, name)
        if typed[name] != value:
            cause = f"this run began with {flag_name(name)} {value}, not {typed[name]}"
            raise UserError(f"{cause}; drop the flag, or start a new run with another --out")
    return dataclasses.replace(began_with, **typed)


def new_settings(kind: type[S], typed: Values) -> S:
    parent = {}
    if "preset" not in typed:
        parent = settings_of_run(typed.get("init"), kind.kind)
    preset = choose_preset(kind, typed, parent)
    generates_data = preset.startswith("toy") and not parent.get("train")
    if "train" not in typed and not generates_data:
        needy = "--init" if "init" in typed else f"--preset {preset}"
        raise UserError(f"{needy} needs data: add --train FILE")

    values = kind.presets[preset] | inherited(kind, parent)
    values["preset"] = preset
    values["from_data"] = tuple(name for name in values.get("from_data", ()) if name not in typed)
    if typed.get("contrast") == ("none",):  # the baseline of a preset that extends the loss
        values.update(negatives=0, sample_every=1)
    sizes = [flag_name(name) for name in kind.sizes if name in typed]
    if sizes and (values | typed).get("init"):
        notice(f"{', '.join(sizes)} can have no effect with --init, whose model has its own")
    settings = kind(**values | typed)
    settings.check_typed(typed)
    return settings


def choose_preset(kind: type[Training], typed: Values, parent: Values) -> str:
    if "preset" in typed:
        return typed["preset"]
    if parent:
        notice(f"no --preset: taking the settings of {typed['init']}")
        return parent.get("preset", "toy")
    if "train" in typed or "init" in typed:
        preset = kind.usual_preset(typed)
        notice(f"no --preset: taking --preset {preset}")
        return preset
    return "toy"


def inherited(kind: type[Training], parent: Values) -> Values:
    """The settings that a run takes from the run in --init."""
    names = {field.name for field in dataclasses.fields(kind) if field.metadata}
    names -= {*LOCAL, "train_size"}
    names.add("from_data")
    values = {name: parent[name] for name in names if name in parent}
    if parent:
        values["train_size"] = None
    return values
