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
    """Gives a temporary path for a file or a folder, which takes the place of `path` at the end.

    So a crash leaves the old content or the new, and never half of it.
    """
    place = path.resolve()
    partial = place.with_name(f".{place.name}.partial")
    try:
        remove(partial)  # a killed process may have left one
        yield partial
        flush(partial)
        if place.is_dir() and partial.is_dir():  # an empty folder stays, as a shell may be in it
            for file in list(partial.iterdir()):
                shutil.move(file, place)
        else:
            os.replace(partial, place)
    except (OSError, RuntimeError) as error:
        fix = "check the disk, then retry"
        message = f"could not write {path} ({cause_of(error)}), so it is as it was; {fix}"
        raise UserError(message) from None
    finally:
        remove(partial)


def cause_of(error: Exception) -> str:
    for candidate in (error, error.__context__):  # torch.save wraps a full disk in a RuntimeError
        if isinstance(candidate, OSError) and candidate.strerror:
            return candidate.strerror
    return str(error)


def flush(path: Path) -> None:
    files = path.iterdir() if path.is_dir() else [path]
    for name in files:
        with open(name, "r+b") as file:
            os.fsync(file.fileno())


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_bytes(text.encode())


def append(path: Path, content: bytes) -> None:
    try:
        with open(path, "ab") as file:
            file.write(content)
    except OSError as error:  # a failed write does not name its file
        fix = "check the disk, then add --resume"
        raise UserError(f"could not write {path} ({error.strerror}); {fix}") from None


def lock(path: Path, held: ExitStack) -> bool:
    """Take a lock until `held` closes. Returns False if another process has it.

    The system drops a lock when its process ends, so a lock is never stale.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(FileLock(path, timeout=0, fallback_to_soft=False))
    except Timeout:
        return False
    except (OSError, NotImplementedError):
        notice(f"{path.parent} has no locks: make sure that no other command writes the same files")
    return True
