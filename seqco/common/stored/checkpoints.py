"""Checkpoints, which are read without running code. docs/training.md has the format."""

import hashlib
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from seqco.common.errors import UserError, check, is_out_of_memory, notice
from seqco.common.files import replacing
from seqco.common.stored.config import find_checkpoint, folder_of, holds_run, read_config
from seqco.common.stored.migration import FORMAT, Stored, migrate_checkpoint
from seqco.common.stored.progress import is_unfinished


def save_checkpoint(path: Path, content: Stored) -> None:
    is_finite = all(weight.isfinite().all() for weight in content["model"]["weights"].values())
    fix = "start again with a lower --learning-rate"
    check(is_finite, f"the weights overflowed, and were not saved; {fix}")
    with replacing(path) as partial, open(partial, "wb") as file:
        torch.save({"format": FORMAT} | content, file)


def digest_of(packed: Stored) -> str:
    """A digest of a packed model's content."""
    without_weights = packed | {"weights": None}
    digest = hashlib.sha256(repr(without_weights).encode())
    for weight in packed["weights"].values():
        values = weight.cpu().contiguous().view(-1)
        digest.update(values.view(torch.uint8).numpy().data)
    return digest.hexdigest()


def load_tensors(path: Path) -> Any:
    """Any file that torch.save wrote, as long as it holds only tensors and plain values."""
    with open(path, "rb") as file:
        is_zip = file.read(2) == b"PK"
    # Torch's older format cannot be mapped, and Windows cannot replace a file that is mapped.
    can_map = is_zip and sys.platform != "win32"
    try:
        if is_zip:
            verify_checksums(path)
        return torch.load(path, map_location="cpu", weights_only=True, mmap=can_map)
    except Exception as error:  # a damaged file can fail in any way
        if is_out_of_memory(error):
            raise
        cause = "is cut short, damaged, or holds more than weights"
        raise UserError(f"{path} {cause}; use another copy") from None


def verify_checksums(path: Path) -> None:
    """Torch would load flipped bytes without a word."""
    with zipfile.ZipFile(path) as archive:
        has_checksums = any(entry.CRC for entry in archive.infolist())
        if has_checksums and archive.testzip():
            raise zipfile.BadZipFile


def load_checkpoint(path: Path, kind: str) -> Stored:
    saved = load_tensors(path)
    is_ours = isinstance(saved, dict) and saved.keys() >= {"format", "kind", "step", "model"}
    check(is_ours, f"{path} is not a checkpoint of this project; name a run folder")
    found = saved["kind"]
    check(found == kind, f"{path} is a {found} checkpoint; open it with the {found} commands")
    with unpacking(path):
        return migrate_checkpoint(saved, path)


def checkpoint_to_resume(folder: Path, kind: str) -> Stored:
    """The content of last.pt. Before a run's first save, only its `config`; and else nothing."""
    last = folder / "last.pt"
    if last.exists():
        saved = load_checkpoint(last, kind)
        fix = "start from it with --init instead"
        check("config" in saved, f"{last} holds no training state; {fix}")
        return saved
    if (folder / "best.pt").exists():
        raise UserError(f"{folder} has no last.pt to resume; use --init {folder} and a new --out")
    config = read_config(folder)
    if holds_run(folder) and config.get("kind") != kind:
        cause = f"{folder} is no {kind} run, and has files that one would overwrite"
        raise UserError(f"{cause}; choose another --out")
    return {"config": config} if config else {}


def how_far(model: str) -> str | None:
    """Such as "step 5 of 30", if the model's run has not finished."""
    folder = folder_of(model)
    checkpoint = find_checkpoint(model)
    if checkpoint is None or not is_unfinished(folder):
        return None
    steps = read_config(folder)["settings"]["steps"]
    step = step_of(checkpoint)
    saved = max(step, step_of(folder / "last.pt"))
    if saved == step:
        return f"step {step:,} of {steps:,}"
    return f"step {saved:,} of {steps:,}, with the weights of step {step:,} of {steps:,}"


def step_of(path: Path) -> int:
    """Without reading the tensors. A file that is missing or damaged gives 0."""
    with suppress(Exception):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)["step"]
    return 0


def tell_if_unfinished(model: str) -> None:
    if progress := how_far(model):
        notice(f"{model} has not finished training: it is at {progress}")


@contextmanager
def unpacking(path: Path) -> Iterator[None]:
    """Wrap code that builds a model from a checkpoint, whose parts may be missing or misshapen."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:150]
        fix = "use another copy, or undo your edit to the model"
        raise UserError(f"{path} is damaged, or does not fit this code ({cause}); {fix}") from None
