"""Writing files: whole or not at all, by one process, and with an error that names the file."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from seqco.common.errors import UserError, notice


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
        if place.is_dir() and partial.is_dir():  # an empty folder stays, as a shell may be in it
            for written in list(partial.iterdir()):
                shutil.move(written, place)
        else:
            os.replace(partial, place)
    except (OSError, RuntimeError) as error:  # torch.save wraps a full disk in a RuntimeError
        cause = getattr(error, "strerror", None) or getattr(error.__context__, "strerror", error)
        raise UserError(f"could not write {path} ({cause}), so it is as it was; check the disk, then retry") from None
    finally:
        shutil.rmtree(partial) if partial.is_dir() else partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(text.encode())


def append(path: Path, content: bytes) -> None:
    try:
        with open(path, "ab") as file:
            file.write(content)
    except OSError as error:  # a failed write does not name its file
        raise UserError(f"could not write {path} ({error.strerror}); check the disk, then add --resume") from None


def lock(path: Path, held: ExitStack) -> bool:
    """False if another process has it. The system drops a lock when its process ends, so it is never stale."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(FileLock(path, timeout=0, fallback_to_soft=False))
    except Timeout:
        return False
    except (OSError, NotImplementedError):
        notice(f"{path.parent} has no locks: make sure that no other command writes the same files")
    return True
