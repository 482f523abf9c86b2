"""The one way to write a file or a folder: whole, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seqco.common.cli.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the path that this gives. It is flushed to the disk and then renamed, so a crash leaves old or new."""
    place = path.resolve()
    partial = place.with_name(f".{place.name}.partial")
    try:
        shutil.rmtree(partial, ignore_errors=True)  # a folder that a killed process left
        yield partial
        for written in partial.iterdir() if partial.is_dir() else [partial]:
            with open(written, "r+b") as file:
                os.fsync(file.fileno())
        os.replace(partial, place)
    except (OSError, RuntimeError) as error:  # torch.save wraps a full disk in a RuntimeError
        cause = getattr(error, "strerror", None) or getattr(error.__context__, "strerror", error)
        raise UserError(f"could not write {path} ({cause}), so it is as it was; check the disk, then retry") from None
    finally:
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(text.encode())
