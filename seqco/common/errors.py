"""How the commands speak: a mistake is one line on standard error, and users' text is never a terminal escape."""

import errno
import importlib
import io
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import TextIO

from tqdm import tqdm

# Control characters, everything that some program takes for a line break, and what UTF-8 cannot encode.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+")
OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|size calculation overflowed")
LOST_PEER = re.compile("(closed|reset) by peer|Connection closed|Broken pipe|Timed out waiting|NCCL communicator")

told: set[str] = set()  # by this command, which may read a file twice


class UserError(ValueError):
    """A mistake in a flag, file or checkpoint. The message names the cause and the fix."""


def check(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def one_line(text: str) -> str:
    return UNPRINTABLE.sub(" ", text).strip()


def notice(message: str, once: bool = False) -> None:
    """Tell the user something, from one process only, without tearing a progress bar."""
    if os.getenv("RANK", "0") != "0" or (once and message in told):
        return
    if once:
        told.add(message)
    try:
        tqdm.write(one_line(message), file=sys.stderr)
    except OSError:  # nobody is listening any more, which is no reason to stop a week's training
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Python would otherwise flush a closed pipe at exit, and fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def progress_bar(unit: str, total: int | None, done: int = 0, hidden: bool = False) -> tqdm:
    """Appears on a terminal, once work has taken a while."""
    hidden = hidden or os.getenv("RANK", "0") != "0"
    return tqdm(total=total, initial=done, unit=unit, leave=False, delay=2, disable=hidden or None)


def optional(module: str, purpose: str, packages: str | None = None) -> ModuleType:
    """Import a module of the `full` extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        packages = packages or module.partition(".")[0]
        raise UserError(f"{purpose} needs {packages}: run `pip install {packages}`") from None


@contextmanager
def one_line_errors(memory_flags: str) -> Iterator[None]:
    """Wrap a whole command. Whatever is not the user's or the machine's fault keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    told.clear()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: notice(f"warning: {message}")
            yield
        sys.stdout.flush()
    except BrokenPipeError:  # `| head` has seen enough
        silence(sys.stdout)
    except KeyboardInterrupt:
        sys.exit(130)
    except (UserError, OSError, RuntimeError, MemoryError) as error:
        if (message := explain(error, memory_flags)) is None:
            raise
        sys.exit(f"error: {one_line(message)}")


def explain(error: Exception, memory_flags: str) -> str | None:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        fix = "free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "check the path"
        return f"{error.filename or 'reading or writing'}: {error.strerror or error}; {fix} and try again"
    if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(str(error)):
        return f"out of memory: {memory_flags}"
    if "no kernel image" in str(error):
        return "this torch has no kernels for this GPU; install a build for an older CUDA, as a V100 needs"
    if LOST_PEER.search(str(error)):
        return "lost contact with another process: see its error, then start again (training: with --resume)"
    return None
