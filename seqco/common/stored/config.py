"""Finding a run's files, and reading its settings. This does not import torch."""

import json
import os
from pathlib import Path

from seqco.common.flags import Values, with_tuples
from seqco.common.stored.migration import Stored, migrate_config

RUN_FILES = (
    "config.json",
    "code.json",
    "sources.npy",
    "log.jsonl",
    "last.pt",
    "best.pt",
    "curves.png",
    "test.json",
    "test-outputs.txt",
)


def holds_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in RUN_FILES)


def find_checkpoint(name: str | os.PathLike[str]) -> Path | None:
    """A checkpoint that is named directly; or a run's best one, or else its last."""
    path = Path(name).expanduser()
    for file in (path, path / "best.pt", path / "last.pt"):
        if file.is_file():
            return file
    return None


def folder_of(model: str) -> Path:
    """The folder of a model that is named by its folder or by one of its checkpoints."""
    path = Path(model).expanduser()
    return path.parent if path.is_file() else path


def read_config(folder: Path) -> Stored:
    """A run's config.json, or nothing if the folder is no run."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        return migrate_config(config)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def settings_of_run(model: str | None, kind: str | None = None) -> Values:
    """The settings that a run was trained with. Any other model, or another `kind`, has none."""
    if not model:
        return {}
    config = read_config(folder_of(model))
    if not config or (kind and kind != config["kind"]):
        return {}
    return with_tuples(config["settings"])
