"""The runs of earlier formats, as today's. No other file knows a format's number.

An old run gets the settings that describe how it read and ordered its data, so that it resumes on the same examples.
"""

import re
from typing import Any

from seqco.common.errors import check
from seqco.common.reading.sentences import BOUNDARIES, STOP

FORMAT = 4
FIRST_BOUNDARY = rf"""[。！？] | {STOP} ["'”’)\]]{{0,3}} (?:\[[\w ]{{1,20}}\]){{0,5}} (?= \s{{1,9}} [^\s\p{{Ll}}] )"""


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """A run's config.json, of which last.pt has a copy."""
    if "format" in config:
        return config
    settings = {name: value for name, value in config["settings"].items() if name != "plain"}
    began = settings.pop("began_in_format", 1)
    if not settings.get("from_data"):  # resuming used to empty it; without it, --init takes the preset's
        settings.pop("from_data", None)
    if not isinstance(field := settings["target_field"], list | tuple):
        settings["target_field"] = [field] if field else []
    settings.setdefault("join_targets", False)
    settings.update(keep_overlap=True, heed_bom=began > 2, parse_lists=began > 2, hold_out_rows=began < 3)
    if began == 1:
        settings.update(answer_offsets=False, weigh_fields=False, sort_window=10**9)
    if config["kind"] == "seqco":
        settings.setdefault("sample_every", 1)
    elif began == 1:
        settings["boundaries"] = ["line", "token", FIRST_BOUNDARY]
        settings.update(exact_answers=True, cut_to_answers=True, sort_by_source=True)
    else:
        later = ["footnote"] if began == 3 else ["footnote", "before a number"]
        settings["boundaries"] = [name for name in BOUNDARIES if name not in later]
    return config | {"format": FORMAT, "settings": settings, "left_out": []}


def migrate_checkpoint(saved: dict[str, Any], path: object) -> dict[str, Any]:
    check(saved["format"] <= FORMAT, f"{path} has a newer format than {FORMAT}; upgrade seqco")
    if saved["kind"] == "seqco":
        saved["model"] = {"added": [], "prefix_space": False} | saved["model"]
    if saved["format"] == 1 and "state" in saved:
        moved = re.compile(r"^(?=projection|similarity|target_projection)")
        saved["state"] = {moved.sub("contrast.", name): weight for name, weight in saved["state"].items()}
    if saved["format"] < 4 and "config" in saved:
        saved["config"] = migrate_config(saved["config"])
        drawn = saved.get("samples", {})
        saved["samples"] = {(step, index): ids for step in drawn for index, ids in drawn[step].items()}
    return saved
