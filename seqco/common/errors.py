"""How the commands speak.

A mistake is one line on standard error, and a user's text is never a terminal escape.
"""

import errno
import importlib
import io
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from types import ModuleType
from typing import TextIO

from tqdm import tqdm

UNPRINTABLE = re.compile(
    r"""(?: [\x00-\x1f\x7f-\x9f]  # control characters
          | [\u2028\u2029]        # what some programs take for a line break
          | [\ud800-\udfff]       # what UTF-8 cannot encode
        )+""",
    re.VERBOSE,
)
# Torch raises a RuntimeError for both of these, so only its words tell them apart.
OUT_OF_MEMORY = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "size calculation overflowed",
)
LOST_PEER = (
    "closed by peer",
    "reset by peer",
    "Connection closed",
    "Broken pipe",
    "Timed out waiting",
    "NCCL communicator",
)

told: set[str] = set()  # the notices that this command gives only once


class UserError(ValueError):
    """A mistake in a flag, a file or a checkpoint. The message names the cause and the fix."""


def check(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def one_line(text: str) -> str:
    return UNPRINTABLE.sub(" ", text).strip()


def is_first_process() -> bool:
    return os.getenv("RANK", "0") == "0"


def notice(message: str, once: bool = False) -> None:
    """Tell the user something, from one process only, without tearing a progress bar."""
    if not is_first_process():
        return
    if once:
        if message in told:
            return
        told.add(message)
    try:
        tqdm.write(one_line(message), file=sys.stderr)
    except OSError:  # nobody is listening any more, which is no reason to stop a week's training
        silence(sys.stderr)


@contextmanager
def muted() -> Iterator[None]:
    """Wrap work that the user did not ask for, whose notices would only puzzle them."""
    told_before = set(told)
    with redirect_stderr(io.StringIO()):
        yield
    told.intersection_update(told_before)


def silence(stream: TextIO) -> None:
    """Python would otherwise flush a closed pipe at exit, and fail again."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, stream.fileno())


def progress_bar(unit: str, total: int | None, done: int = 0, hidden: bool = False) -> tqdm:
    """A bar that appears only on a terminal, once the work has taken two seconds."""
    disable = True if hidden or not is_first_process() else None  # None asks for a terminal
    return tqdm(total=total, initial=done, unit=unit, leave=False, delay=2, disable=disable)


def optional(module: str, purpose: str, install: str = '-e ".[full]"') -> ModuleType:
    """Import a module that is not required. Most are in the `full` extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package, _, _ = module.partition(".")
        fix = f"in the project's folder, run `pip install {install}`"
        raise UserError(f"{purpose} needs {package}: {fix}") from None


@contextmanager
def one_line_errors(memory_fix: str) -> Iterator[None]:
    """Wrap a whole command. An error that is our own fault keeps its traceback."""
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
        message = explain(error, memory_fix)
        if message is None:
            raise
        sys.exit(f"error: {one_line(message)}")


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(words in str(error) for words in OUT_OF_MEMORY)


def explain(error: Exception, memory_fix: str = "") -> str | None:
    """The cause and the fix, if the error is the user's or the machine's."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "free some space" if is_full else "check the path"
        place = error.filename or "reading or writing"
        return f"{place}: {error.strerror or error}; {fix} and try again"
    if is_out_of_memory(error):
        return f"out of memory: {memory_fix}"
    if "no kernel image" in str(error):
        fix = "install a build for an older CUDA, as a V100 needs"
        return f"this torch has no kernels for this GPU; {fix}"
    if "stream is capturing" in str(error) or "during capture" in str(error):
        return "a step of decoding waits for the GPU, so it cannot be replayed; drop --compile"
    if any(words in str(error) for words in LOST_PEER):
        fix = "see its error, then start again (training: with --resume)"
        return f"lost contact with another process: {fix}"
    return None
