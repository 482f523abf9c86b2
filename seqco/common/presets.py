"""Where a run's settings come from: defaults, then a preset, then flags. A resumed run keeps its own."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from seqco.common.errors import check
from seqco.common.flags import Parser, add_flags, flag_name, given, with_tuples
from seqco.common.folders import open_to_resume

S = TypeVar("S")

# These leave the result alone, so a resumed run may change them. Data files may move: their content is compared.
FREE_SETTINGS = {"out", "resume", "train", "valid", "test", "device", "precision", "log_every", "save_every"}
FREE_SETTINGS |= {"micro_batch_size", "decode_batch_size", "checkpoint_activations"}


def trainer_parser(kind: str, settings: type, presets: Mapping[str, Any], shown: str = "toy") -> Parser:
    description = f"The presets are {', '.join(presets)}. Flags override them. Defaults below are those of {shown}."
    parser = Parser(prog=f"train_{kind}.py", usage="%(prog)s [--preset NAME] [flags]", description=description)
    add_flags(parser, settings, presets[shown] | {"preset": shown})
    return parser


def choose_settings(
    kind: str, settings: type[S], presets: Mapping[str, Any], argv: Sequence[str] | None
) -> tuple[S, dict[str, Any]]:
    """The settings, and what the run's folder has saved, if it is resumed."""
    words = sys.argv[1:] if argv is None else argv
    shown = next((name for name in presets if name in words), "toy")
    typed = given(settings, trainer_parser(kind, settings, presets, shown).parse_args(words))
    preset = typed.get("preset", "toy")
    check(preset in presets, f"there is no --preset {preset}; choose from {', '.join(presets)}")
    check(typed.get("out") or not typed.get("resume"), "--resume needs --out, the folder of the run to continue")
    saved = open_to_resume(Path(typed["out"]), kind) if typed.get("resume") else {}
    if not saved:
        check(preset == "toy" or "train" in typed, f"--preset {preset} needs data: add --train FILE")
        return settings(**presets[preset] | typed), saved
    kept = with_tuples(saved["config"]["settings"])
    for name in sorted(typed.keys() - FREE_SETTINGS):
        began = f"this run began with {flag_name(name)} {kept.get(name)}, not {typed[name]}"
        check(typed[name] == kept.get(name), f"{began}; drop the flag, or start a new run with another --out")
    return settings(**kept | typed), saved
