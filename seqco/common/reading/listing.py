"""The documents in a folder: each once, whatever links lead to it, and nothing left out in silence."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from seqco.common.cli.errors import UserError, check, notice
from seqco.common.reading.lines import STDIN
from seqco.common.reading.other_formats import format_of

DOCUMENT = re.compile(r"(?i).*\.(txt|md|markdown)(\.gz)?")
AGAIN = "second names, or outputs of this command"


def documents_in(folder: Path, seen: set[int], fail: Callable[[str, Exception], None]) -> list[Path]:
    """Those whose `place_on_disk` has not been `seen`, to which they are added."""
    found, left_out, waiting, links = [], defaultdict[str, list[Path]](list), [folder], list[Path]()
    while waiting or links:  # links come last, so that what has a name of its own is listed under that
        entry = (waiting or links).pop()
        if (place := place_on_disk(entry)) in seen:
            left_out[AGAIN].append(entry)
        elif not place and os.path.exists(entry):
            left_out["pipes or devices"].append(entry)
        elif os.path.isdir(entry):
            try:
                for child in (child for child in sorted(entry.iterdir(), key=str) if child.name[0] != "."):
                    (links if os.path.islink(child) else waiting).append(child)
            except OSError as error:
                fail(str(entry), error)
        elif DOCUMENT.fullmatch(entry.name):
            found.append(entry)
        elif not place:
            fail(str(entry), UserError(f"{entry} leads nowhere, or cannot be opened; repair or remove it"))
        else:
            left_out[entry.suffix.lower() or "without a suffix"].append(entry)
        seen.update([place] if place else [])
    for kind, paths in sorted(left_out.items()):
        notice(f"{folder}: left out {len(paths):,} {kind}; for one, {format_of(min(paths))[0] or min(paths)}")
    check(found or AGAIN in left_out, f"{folder} has no .txt or .md file; save the documents as text")
    return sorted(found, key=lambda path: natural_order(str(path)))


def place_on_disk(path: Path | int) -> int | None:
    """The same under all the names of a file or a folder. A pipe, or what is missing, has none."""
    with suppress(OSError):
        found = os.stat(path)
        return (
            found.st_dev << 128 | found.st_ino if stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode) else None
        )
    return None


def is_stored(path: Path) -> bool:
    """Anything but a pipe."""
    return path != STDIN and (bool(place_on_disk(path)) or not os.path.exists(path))


def natural_order(name: str) -> str:
    """As a file manager has it: 2 before 10, whatever the case, and a name before those that it starts."""
    numbered = re.sub("0*([0-9]+)", lambda found: f"{len(found[1]):03}{found[1]}", name.casefold())
    return "\1".join(os.path.splitext(numbered)).replace(os.sep, "\0")
