"""How far a run has come, as its log tells. This does not import torch."""

import json
from pathlib import Path

from seqco.common.stored.config import read_config

Line = dict[str, float]  # of log.jsonl. A value that was not finite is None


def read_log(run: Path | str) -> list[Line]:
    """A file of outputs has none."""
    try:
        lines = Path(run, "log.jsonl").read_text().split("\n")[:-1]  # a kill may tear the last
        return [json.loads(line) for line in lines]
    except (OSError, ValueError):
        return []


def validation_at(run: Path, step: int) -> Line | None:
    """That step's line, if its validation ended. best.pt is written before the line is."""
    for line in read_log(run):
        if line["step"] == step and "valid/rouge2" in line:
            return line
    return None


def is_unfinished(run: Path) -> bool:
    """A model that is no run is not, nor is a run that was shared without its training state."""
    config = read_config(run)
    has_begun = (run / "log.jsonl").exists() or (run / "last.pt").exists()
    if not config or not has_begun:
        return False
    return validation_at(run, config["settings"]["steps"]) is None
