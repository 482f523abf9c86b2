"""The runs of earlier formats, as today's. No other file knows a format's number.

An old run gets the settings that describe how it read and ordered its data, so that it resumes on
the same examples.
"""

from pathlib import Path
from typing import Any

from seqco.common.errors import check
from seqco.common.flags import Values
from seqco.common.reading.sentences import BOUNDARIES, STOP

Stored = dict[str, Any]  # the content of a config.json or a checkpoint: see docs/training.md

FORMAT = 6
# Where a sentence ended in format 1, besides at a line break or at a stop that is a token.
FIRST_BOUNDARY = rf"""
      [。！？]
    | {STOP} ["'”’)\]]{{0,3}} (?:\[[\w ]{{1,20}}\]){{0,5}} (?= \s{{1,9}} [^\s\p{{Ll}}] )
"""


def migrate_config(config: Stored) -> Stored:
    """A run's config.json, of which last.pt has a copy."""
    if "format" not in config:  # formats 1 to 3
        settings = settings_of_format_4(config["settings"], config["kind"])
        config = config | {"format": 4, "settings": settings, "left_out": []}
    if config["format"] == 4:
        settings = dict(config["settings"])
        if config["kind"] == "seqco":
            settings["bf16_on_cpu"] = False
        config = config | {"format": 5, "settings": settings}
    if config["format"] == 5:
        settings = config["settings"] | {"drop_marks": False}
        config = config | {"format": 6, "settings": settings, "came_to": {}}
    return config


def settings_of_format_4(old: Values, kind: str) -> Values:
    settings = dict(old)
    settings.pop("plain", None)
    began = settings.pop("began_in_format", 1)
    if not settings.get("from_data"):  # resuming emptied it. Without it, --init takes the preset's
        settings.pop("from_data", None)
    field = settings["target_field"]
    if not isinstance(field, list | tuple):
        settings["target_field"] = [field] if field else []
    settings.setdefault("join_targets", False)
    settings["keep_overlap"] = True
    if began <= 2:
        settings.update(heed_bom=False, parse_lists=False, hold_out_rows=True)
    if began == 1:
        settings.update(answer_offsets=False, weigh_fields=False, sort_window=10**9)

    if kind == "seqco":
        settings.setdefault("sample_every", 1)
    elif began == 1:
        settings["boundaries"] = ["line", "token", FIRST_BOUNDARY]
        settings.update(exact_answers=True, cut_to_answers=True, sort_by_source=True)
    else:
        added_later = ["footnote"] if began == 3 else ["footnote", "before a number"]
        settings["boundaries"] = [name for name in BOUNDARIES if name not in added_later]
    return settings


def migrate_checkpoint(saved: Stored, path: Path) -> Stored:
    check(saved["format"] <= FORMAT, f"{path} has a newer format than {FORMAT}; upgrade seqco")
    if saved["kind"] == "seqco":
        saved["model"] = {"added": [], "prefix_space": False} | saved["model"]
    if "config" not in saved:  # best.pt has only the model
        return saved

    saved["config"] = migrate_config(saved["config"])
    if saved["format"] == 1:
        saved["state"] = {moved(name): weight for name, weight in saved["state"].items()}
    if saved["format"] < 4:
        samples = {}
        for step, drawn in saved.get("samples", {}).items():
            for index, ids in drawn.items():
                samples[step, index] = ids
        saved["samples"] = samples
    if saved["format"] < 5 and has_own_term(saved["config"]["settings"]):
        add_target_decoder(saved["state"])
    return saved


def moved(name: str) -> str:
    """After format 1, the loss's weights moved into a module of their own."""
    if name.startswith(("projection", "similarity", "target_projection")):
        return f"contrast.{name}"
    return name


def has_own_term(settings: Values) -> bool:
    """Whether --contrast names a term that a reader added. The paper's pairs all have a hyphen."""
    names = [term.partition("=")[0] for term in settings.get("contrast", [])]
    return any(name != "none" and "-" not in name for name in names)


def add_target_decoder(state: Stored) -> None:
    """Since format 5 such a run has every view, and so its target network has a decoder."""
    for name in list(state):
        if name.startswith("bart.decoder."):
            state.setdefault(f"target_{name}", state[name])
