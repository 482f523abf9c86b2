"""Where a run's settings come from: defaults, then the starting model or a preset, then flags, then the data.

A resumed run keeps its own.
"""

import dataclasses
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from seqco.common.cli.errors import check, notice
from seqco.common.cli.parser import Parser, add_flags, flag_name, given, idle_flags, with_tuples
from seqco.common.running.folders import open_to_resume
from seqco.common.running.shared_settings import Training, settings_of_run

S = TypeVar("S", bound=Training)

# Of one run, one machine or one set of files. Data files may move or be saved anew: their content is compared.
LOCAL_SETTINGS = {"out", "resume", "train", "valid", "test", "device", "precision", "encoding"}
LOCAL_SETTINGS |= {"source_field", "target_field", "answer_field", "join_targets", "tensorboard"}
# These leave the result alone, so a resumed run may change them. Its length may grow.
FREE_SETTINGS = LOCAL_SETTINGS | {"micro_batch_size", "decode_batch_size", "checkpoint_activations"}
FREE_SETTINGS |= {"log_every", "save_every", "steps", "epochs"}
NOT_INHERITED = LOCAL_SETTINGS | {"began_in_format", "plain", "train_size", "init_commit"}  # by --init RUN


def trainer_parser(kind: str, settings: type, presets: Mapping[str, Any], shown: str = "toy") -> Parser:
    description = f"The presets are {', '.join(presets)}. Flags override them. Defaults below are those of {shown}."
    parser = Parser(prog=f"train_{kind}.py", usage="%(prog)s [--preset NAME] [flags]", description=description)
    add_flags(parser, settings, presets[shown] | {"preset": shown})
    return parser


def choose_settings(
    kind: str,
    settings: type[S],
    presets: Mapping[str, Any],
    argv: Sequence[str] | None,
    usual_preset: Callable[[Mapping[str, Any]], str],
) -> tuple[S, dict[str, Any]]:
    """The settings, and what the run's folder has saved, if it is resumed. `usual_preset` suits the typed flags."""
    words = sys.argv[1:] if argv is None else argv
    shown = next((name for name in presets if name in words), "toy")
    typed = given(settings, trainer_parser(kind, settings, presets, shown).parse_args(words))
    named = typed.get("preset", "toy")
    check(named in presets, f"there is no --preset {named}; choose from {', '.join(presets)}")
    check(typed.get("out") or not typed.get("resume"), "--resume needs --out, the folder of the run to continue")
    check(not typed.keys() >= {"steps", "epochs"}, "--steps and --epochs both say how long to train; give one")
    if "steps" in typed:
        typed["epochs"] = None
    saved = open_to_resume(Path(typed["out"]), kind) if typed.get("resume") else {}
    own = settings_of_run(typed["init"], kind) if "init" in typed and "preset" not in typed else {}
    if saved:
        kept: dict[str, Any] = {"began_in_format": 1} | with_tuples(saved["config"]["settings"])
        base = dataclasses.asdict(settings(**kept))
        for name in sorted(typed.keys() - FREE_SETTINGS):
            began = f"this run began with {flag_name(name)} {base[name]}, not {typed[name]}"
            check(typed[name] == base[name], f"{began}; drop the flag, or start a new run with another --out")
        return settings(**base | typed), saved
    has_data = "train" in typed or ("preset" in typed and named.startswith("toy")) or (own and not own["train"])
    needy = f"--preset {named}" if "preset" in typed else "--init"
    check(has_data or not typed.keys() & {"preset", "init"}, f"{needy} needs data: add --train FILE")
    if own:
        notice(f"no --preset: taking the settings of {typed['init']}")
        base = {name: value for name, value in own.items() if name not in NOT_INHERITED}
        # Before format 3, resuming a run emptied this.
        base["from_data"] = own.get("from_data") or presets.get(own["preset"], {}).get("from_data", ())
    else:
        preset = typed.get("preset") or usual_preset(typed)
        base = presets[preset] | {"preset": preset}
    base["from_data"] = tuple(name for name in base.get("from_data", ()) if name not in typed)
    chosen = settings(**base | settings.implied_by(typed) | typed)
    for message in idle_flags(typed, chosen.idle_flags()):
        notice(message)
    return chosen, saved


def fitted(settings: S, examples: int, measure: Callable[[], Mapping[str, Any]], has_begun: bool = False) -> S:
    """With the values that the preset leaves to the data, and with --epochs as a number of updates."""
    if settings.from_data and not has_begun:
        measured = {name: value for name, value in measure().items() if name in settings.from_data}
        notice("from the data: " + " ".join(f"{flag_name(name)} {value}" for name, value in measured.items()))
        settings = dataclasses.replace(settings, **measured)
    if settings.epochs:
        steps = math.ceil(round(settings.epochs * math.ceil(examples / settings.batch_size), 6))
        settings = dataclasses.replace(settings, steps=max(1, steps))
    return settings
