"""TABLE.job, the file beside a table that says what made each of its rows.

Its first line has a digest of the model and its settings, and the job's first --encoding. Each
later line is an `Entry`, which is written just before its rows.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from seqco.common.files import append, write_text


class Entry(NamedTuple):
    key: str  # a digest of the input row, or of the document's name and bytes
    name: str  # of the document, as the table has it. For a row of examples, its key
    path: str  # of the document, from the table's folder
    lines: list[str]  # a digest of each line that it has in the table
    failed: bool
    doubtful: bool
    outputs: list[list[Any]]  # the model's cells in each of its rows, to tell a torn line by


def manifest_of(table: Path) -> Path:
    return table.with_name(f"{table.name}.job")


def start_manifest(path: Path, job: str, encoding: str | None) -> None:
    write_text(path, json.dumps([job, encoding]))


def add_entry(path: Path, entry: Entry) -> None:
    append(path, b"\n" + json.dumps(entry).encode())


def whole_lines(path: Path) -> Iterator[Any]:
    if not path.exists():
        return
    with open(path, "rb") as file:
        for line in file:
            try:
                yield json.loads(line)
            except ValueError:  # a kill tore it
                continue


def read_start(path: Path) -> list[Any] | None:
    """The job's digest and its first encoding, if this is a manifest."""
    start = next(whole_lines(path), None)
    return start if isinstance(start, list) and len(start) == 2 else None


def has_entries(path: Path) -> bool:
    return bool(list(islice(whole_lines(path), 1, 2)))


def read_entries(path: Path) -> Iterator[Entry]:
    for fields in islice(whole_lines(path), 1, None):
        yield Entry(*fields)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def digest_of_file(name: str) -> str:
    try:
        with open(name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"
