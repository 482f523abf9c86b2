"""Checkpoints, which are read without running code. docs/training.md has the format."""

import hashlib
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from seqco.common.cli.errors import UserError, check, explain
from seqco.common.cli.writing import replacing

FORMAT = 3
PARTS = {"format", "kind", "step", "model"}


def save_checkpoint(path: Path, kind: str, step: int, model: dict[str, Any], **training: Any) -> None:
    finite = all(weight.isfinite().all() for weight in model["weights"].values())
    check(finite, f"the weights overflowed by step {step} and were not saved; start again with a lower --learning-rate")
    with replacing(path) as partial, open(partial, "wb") as file:
        torch.save({"format": FORMAT, "kind": kind, "step": step, "model": model, **training}, file)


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
                has_sums = any(entry.CRC for entry in archive.infolist())
                if has_sums and archive.testzip():
                    raise zipfile.BadZipFile
        # Windows cannot replace a file that is mapped.
        return torch.load(path, map_location="cpu", weights_only=True, mmap=is_zip and sys.platform != "win32")
    except Exception as error:  # a damaged file can fail in any way
        if not isinstance(error, OSError) and explain(error, ""):
            raise
        raise UserError(f"{path} is cut short, damaged, or holds more than weights; use another copy") from None


def load_checkpoint(path: Path, kind: str) -> dict[str, Any]:
    saved = load_tensors(path)
    is_ours = isinstance(saved, dict) and isinstance(saved.get("format"), int)
    check(not is_ours or saved["format"] <= FORMAT, f"{path} has a newer format than {FORMAT}; upgrade seqco")
    check(is_ours and set(saved) >= PARTS, f"{path} is not a checkpoint of this project; name a run folder")
    check(saved["kind"] == kind, f"{path} is a {saved['kind']} checkpoint; open it with the {saved['kind']} commands")
    return upgraded(saved)


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint of an earlier format, as today's."""
    if saved["format"] == 1 and "state" in saved:
        moved = re.compile(r"^(?=projection|similarity|target_projection)")
        saved["state"] = {moved.sub("contrast.", name): weight for name, weight in saved["state"].items()}
    return saved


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
        cause = re.sub(r"\s+", " ", str(error))[:150]
        raise UserError(f"{path} is damaged ({type(error).__name__}: {cause}); use another copy") from None
