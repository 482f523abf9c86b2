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

from tqdm import tqdm

# Control characters, everything that some program takes for a line break, and what UTF-8 cannot encode.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+")
OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory")
LOST_PEER = re.compile("(closed|reset) by peer|Connection closed|Broken pipe|Timed out waiting|NCCL communicator")


class UserError(ValueError):
    """A mistake in a flag, file or checkpoint. The message names the cause and the fix."""


def check(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def one_line(text: str) -> str:
    return UNPRINTABLE.sub(" ", text).strip()


def notice(message: str) -> None:
    """Tell the user something, once however many processes there are, without tearing a progress bar."""
    if os.environ.get("RANK", "0") == "0":
        tqdm.write(one_line(message), file=sys.stderr)


def progress_bar(unit: str, total: int | None, done: int = 0, hidden: bool = False) -> tqdm:
    """Appears on a terminal, once work has taken a while."""
    hidden = hidden or os.environ.get("RANK", "0") != "0"
    return tqdm(total=total, initial=done, unit=unit, leave=False, delay=2, disable=hidden or None)


def optional(module: str, purpose: str) -> ModuleType:
    """Import a module of the `full` extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise UserError(f"{purpose} needs {package}: run `pip install {package}`") from None


@contextmanager
def one_line_errors(memory_flags: str) -> Iterator[None]:
    """Wrap a whole command. Whatever is not the user's or the machine's fault keeps its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    warnings.showwarning = lambda message, *_, **__: notice(f"warning: {message}")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # `| head` has seen enough; Python would otherwise flush, and fail, again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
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
    if LOST_PEER.search(str(error)):
        return "lost contact with another process: see its error, then start again (training: with --resume)"
    return None
