"""The documents in a folder, each once and in the order of a file manager."""

import mimetypes
import os
import re
import stat
from collections import defaultdict
from itertools import filterfalse
from pathlib import Path

from seqco.common.errors import check, notice
from seqco.common.reading.kinds import is_data
from seqco.common.reading.lines import STDIN

Place = tuple[int, int] | str | None  # a device and an inode, or else a path

MEDIA_TYPE = re.compile("image/|audio/|video/|font/|.*/(css|javascript)")
SYSTEM_FILE = re.compile(
    r"""  ~\$ .*                                 # Word's lock on a file that is open
        | ~wrl \d+ \.tmp                         # and its copy of one
        | desktop\.ini | (eh)?thumbs\.db         # Windows' notes on a folder
        | \$recycle\.bin | system[ ]volume[ ]information
        | __macosx | icon\r                      # and those of macOS
    """,
    re.VERBOSE | re.IGNORECASE,
)


def files_in(folder: Path, seen: set[Place]) -> list[Path]:
    """What cannot be opened is listed too, so that it fails when it is read."""
    found = []
    left_out: dict[str, list[Path]] = defaultdict(list)
    waiting = [folder]
    links: list[Path] = []  # they come last, so that a file is listed under its own name
    while waiting or links:
        entry = waiting.pop() if waiting else links.pop()
        place = place_on_disk(entry)
        if place is not None and place in seen:
            left_out["second names, or outputs of this command"].append(entry)
        elif entry != folder and is_pages_folder(entry):
            left_out["folders of a saved page's own files"].append(entry)
        elif os.path.isdir(entry) and os.access(entry, os.R_OK | os.X_OK):
            for child in filterfalse(is_system_file, sorted(entry.glob("[!.]*"))):
                queue = links if child.is_symlink() else waiting
                queue.append(child)
        elif is_pipe(entry) or is_data(entry) or entry.suffix == ".job" or is_media(entry):
            left_out["tables, media or pipes"].append(entry)
        else:
            found.append(entry)
        seen.add(place)

    for kind, paths in left_out.items():
        notice(f"{folder}: left out {len(paths):,} {kind}, such as {min(paths)}")
    hint = "docs/generating.md lists the formats, and a table is read by its name"
    check(found, f"{folder} has no document; {hint}")
    return sorted(found, key=lambda path: natural_order(str(path)))


def is_system_file(path: Path) -> bool:
    return bool(SYSTEM_FILE.fullmatch(path.name))


def is_pages_folder(path: Path) -> bool:
    """A browser saves a page's scripts and advertisements beside it, in NAME_files."""
    if not path.name.endswith("_files") or not os.path.isdir(path):
        return False
    page = str(path).removesuffix("_files")
    return os.path.exists(f"{page}.html") or os.path.exists(f"{page}.htm")


def is_media(path: Path) -> bool:
    media_type, _ = mimetypes.guess_type(path)
    return bool(MEDIA_TYPE.match(media_type or ""))


def place_on_disk(path: Path | int) -> Place:
    """The same under all the names of a file or a folder. A pipe, or what is missing, has none."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    if not stat.S_ISREG(found.st_mode) and not stat.S_ISDIR(found.st_mode):
        return None
    if found.st_ino:  # some network drives give every file 0
        return found.st_dev, found.st_ino
    return os.path.realpath(path) if isinstance(path, Path) else None


def is_pipe(path: Path) -> bool:
    return path == STDIN or (os.path.exists(path) and place_on_disk(path) is None)


def natural_order(name: str) -> str:
    """A key to sort by: 2 before 10, whatever the case, and a name before those that it starts."""
    numbered = re.sub("0*([0-9]+)", with_its_length, name.casefold())
    stem, suffix = os.path.splitext(numbered)
    return f"{stem}\1{suffix}".replace(os.sep, "\0")


def with_its_length(number: re.Match[str]) -> str:
    return f"{len(number[1]):03}{number[1]}"
