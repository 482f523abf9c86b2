"""Checkpoints, which are read without running code. docs/training.md has the format."""

import hashlib
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from seqco.common.errors import UserError, check, explain
from seqco.common.files import replacing
from seqco.common.migration import FORMAT, migrate_checkpoint
from seqco.common.settings import read_config

RUN_FILES = "config.json log.jsonl last.pt best.pt curves.png test.json test-outputs.txt".split()


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    finite = all(weight.isfinite().all() for weight in content["model"]["weights"].values())
    check(finite, "the weights overflowed, and were not saved; start again with a lower --learning-rate")
    with replacing(path) as partial, open(partial, "wb") as file:
        torch.save({"format": FORMAT} | content, file)


def digest_of(packed: dict[str, Any]) -> str:
    """Of a model's content."""
    digest = hashlib.sha256(repr(packed | {"weights": None}).encode())
    for weight in packed["weights"].values():
        digest.update(weight.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def load_tensors(path: Path) -> Any:
    """Any file that torch.save wrote, as long as it holds only tensors and plain values."""
    with open(path, "rb") as file:
        is_zip = file.read(2) == b"PK"  # the older format cannot be mapped
    try:
        if is_zip:  # torch would load flipped bytes without a word
            with zipfile.ZipFile(path) as archive:
                if any(entry.CRC for entry in archive.infolist()) and archive.testzip():
                    raise zipfile.BadZipFile
        # Windows cannot replace a file that is mapped.
        return torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip and sys.platform != "win32")
    except Exception as error:  # a damaged file can fail in any way
        if not isinstance(error, OSError) and explain(error, ""):
            raise
        raise UserError(f"{path} is cut short, damaged, or holds more than weights; use another copy") from None


def load_checkpoint(path: Path, kind: str) -> dict[str, Any]:
    saved = load_tensors(path)
    is_ours = isinstance(saved, dict) and saved.keys() >= {"format", "kind", "step", "model"}
    check(is_ours, f"{path} is not a checkpoint of this project; name a run folder")
    check(saved["kind"] == kind, f"{path} is a {saved['kind']} checkpoint; open it with the {saved['kind']} commands")
    with unpacking(path):
        return migrate_checkpoint(saved, path)


def checkpoint_to_resume(folder: Path, kind: str) -> dict[str, Any]:
    """The content of last.pt; or only a `config`, if the run stopped before its first save; or nothing."""
    if (folder / "last.pt").exists():
        saved = load_checkpoint(folder / "last.pt", kind)
        check("config" in saved, f"{folder / 'last.pt'} holds no training state; start from it with --init instead")
        return saved
    check(not (folder / "best.pt").exists(), f"{folder} has no last.pt to resume; use --init {folder} and a new --out")
    config = read_config(folder)
    is_ours = config.get("kind") == kind or not holds_run(folder)
    check(is_ours, f"{folder} is no {kind} run, and has files that one would overwrite; choose another --out")
    return {"config": config} if config else {}


def holds_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in RUN_FILES)


def find_checkpoint(name: str | os.PathLike[str]) -> Path | None:
    """A checkpoint named directly, or a run folder's best one, or its last if it has not validated yet."""
    path = Path(name).expanduser()
    return next((file for file in (path, path / "best.pt", path / "last.pt") if file.is_file()), None)


@contextmanager
def unpacking(path: Path) -> Iterator[None]:
    """Around code that builds a model from a checkpoint's parts, any of which may be missing or misshapen."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        if explain(error, ""):
            raise
        cause = " ".join(str(error).split())[:150]
        fix = "use another copy, or undo your edit to the model"
        raise UserError(f"{path} is damaged, or does not fit this code ({cause}); {fix}") from None
