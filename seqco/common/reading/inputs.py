"""What `generate` reads: one file of examples, or files and folders of documents."""

import mimetypes
import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from seqco.common.errors import UserError, check, explain, notice
from seqco.common.reading.documents import read_document
from seqco.common.reading.examples import Example, kind_of
from seqco.common.reading.lines import STDIN

NO_DOCUMENT = re.compile("image/|audio/|video/|font/|.*/(css|javascript)")  # media types that a folder may have too
MARKUP = re.compile(r"(?i)\s*(<!doctype html|<html|\{\\rtf|%PDF-|WEBVTT|\d+\s+\d+:\d\d:\d\d,\d+ -->)")


class Inputs:
    """Can be read again and again, unless it is a pipe. A document stays `unread` until it is `loaded`."""

    def __init__(
        self, names: Sequence[str], documents: bool, read: Callable[[str], Iterable[Example]], own: list
    ) -> None:
        """`own` are the files that this command writes."""
        seen = set(filter(None, map(place_on_disk, [*own, 1])))  # 1 is standard output
        paths = [path for path in map(Path, names or ["-"]) if place_on_disk(path) not in seen]
        check(paths, f"{' '.join(names)} is this command's own output; name another input")
        seen.update(filter(None, map(place_on_disk, filter(Path.is_file, paths))))
        self.read, self.is_pipe = read, any(map(is_pipe, paths))
        self.as_documents = documents or len(paths) > 1 or paths[0].is_dir() or kind_of(paths[0]) == "document"
        self.files = [file for path in paths for file in (files_in(path, seen) if path.is_dir() else [path])]
        self.root = paths[0] if len(paths) == 1 and paths[0].is_dir() else None  # names in the table start from it

    def __iter__(self) -> Iterator[Example]:
        for path in self.files:
            name = str(path.relative_to(self.root) if self.root else path)
            if not self.as_documents:
                yield from self.read(name)
            elif kind_of(path) in ("unknown", "document"):
                yield Example("", place=str(path), record={"file": name}, unread=path)
            else:
                for one in self.read(str(path)):
                    cells = {key + " (input)" * (key.strip().lower() == "file"): one.record[key] for key in one.record}
                    yield one._replace(record={"file": name} | cells)


def loaded(example: Example, encoding: str | None, is_alone: bool = False) -> Example:
    """With its document's text. Among others, one that cannot be read is told of, and stays `unread`."""
    if example.unread is None:
        return example
    try:
        source, terms = read_document(example.unread, encoding)
        check_no_markup(source, example.place)
        return example._replace(source=source, terms=terms, unread=None)
    except (UserError, OSError) as error:
        if is_alone:
            raise
        retry = ". With --out, add --resume to that: it then applies only to the files that failed"
        notice(f"error: {explain(error, '')}" + retry * ("--encoding" in str(error)))
        return example


def check_no_markup(text: str, place: str) -> None:
    fix = "save it under a name that ends in .html, .rtf, .pdf, .srt or .vtt"
    check(not MARKUP.match(text), f"{place} is not plain text; {fix}")


def check_one_a_line(first: Sequence[Example]) -> None:
    """Refuse lines that may well be one text: wrapped in mid-sentence, or paragraphs with blank lines between."""
    lines = [one.source.strip() for one in first if not (one.record or one.targets or one.answer or one.tags)]
    if lines:
        place = first[0].place.rpartition(", ")[0]
        check_no_markup("\n".join(lines), place)
        neighbours = [(line, after) for line, after in pairwise(lines) if line and after]
        broken = sum(bool(re.match(r"[\w,-]", line[-1])) and after[0].islower() for line, after in neighbours)
        is_prose = 2 * broken >= len(neighbours) if neighbours else sum(map(bool, lines)) > 2
        readings = "one document (add --documents) or one example on each line (add --lines)"
        check(not (is_prose and any(line[:1].isupper() for line in lines)), f"{place} could be {readings}")


def files_in(folder: Path, seen: set[int]) -> list[Path]:
    """Each document once, whatever links lead to it. What cannot be opened is listed too, to fail when it is read."""
    found, left_out, waiting, links = [], defaultdict[str, list[Path]](list), [folder], list[Path]()
    while waiting or links:  # links come last, so that what has a name of its own is listed under that
        entry = (waiting or links).pop()
        is_data = kind_of(entry) not in ("unknown", "document") or entry.suffix == ".job"
        if (place := place_on_disk(entry)) in seen:
            left_out["second names, or outputs of this command"].append(entry)
        elif os.path.isdir(entry) and os.access(entry, os.R_OK | os.X_OK):
            for child in sorted(entry.glob("[!.]*")):
                (links if child.is_symlink() else waiting).append(child)
        elif is_pipe(entry) or is_data or NO_DOCUMENT.match(mimetypes.guess_type(entry)[0] or ""):
            left_out["tables, media or pipes"].append(entry)
        else:
            found.append(entry)
        seen.update([place] if place else [])
    for kind, paths in left_out.items():
        notice(f"{folder}: left out {len(paths):,} {kind}, such as {min(paths)}")
    check(found, f"{folder} has no document; docs/generating.md lists the formats, and a table is read by its name")
    return sorted(found, key=lambda path: natural_order(str(path)))


def place_on_disk(path: Path | int) -> int | None:
    """The same under all the names of a file or a folder. A pipe, or what is missing, has none."""
    with suppress(OSError):
        found = os.stat(path)
        if stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode):
            return found.st_dev << 128 | found.st_ino
    return None


def is_pipe(path: Path) -> bool:
    return path == STDIN or (os.path.exists(path) and not place_on_disk(path))


def natural_order(name: str) -> str:
    """As a file manager has it: 2 before 10, whatever the case, and a name before those that it starts."""
    numbered = re.sub("0*([0-9]+)", lambda found: f"{len(found[1]):03}{found[1]}", name.casefold())
    return "\1".join(os.path.splitext(numbered)).replace(os.sep, "\0")
