"""`generate --out`: a CSV or JSON Lines file with each input row and its output.

Resuming keeps the rows whose entry in the manifest still fits the input, and makes the others.
"""

import codecs
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from seqco.app.documents.formats import loaded
from seqco.app.table import manifest
from seqco.app.table.cells import as_json, cell_text, csv_line, encoded
from seqco.app.table.manifest import Entry, digest
from seqco.common.errors import UserError, check, notice
from seqco.common.files import append, lock, replacing, write_text
from seqco.common.inference.models import Row
from seqco.common.reading.examples import Example, Record, field_name, file_of, input_row

LONGEST_CELL = 32_767  # characters, in Excel


class Table:
    """Every process may ask what is missing. Only process 0 opens, adds and closes."""

    def __init__(
        self,
        path: Path,
        examples: Iterable[Example],  # they are read several times
        as_documents: bool,
        added: Sequence[str],  # the model's columns
        job: str,  # what identifies the model and its settings
    ) -> None:
        self.path = path
        self.manifest = manifest.manifest_of(path)
        self.is_csv = path.suffix.lower() == ".csv"
        self.examples = examples
        self.as_documents = as_documents
        self.added = added
        self.titles = titles_of(examples, added)
        title_line = self.csv_line([*self.titles.values(), *added])
        self.header = codecs.BOM_UTF8 + title_line if self.is_csv else b""  # Excel needs the mark
        self.job = digest(repr([job, title_line, Entry._fields]).encode())
        self.digest_of_file = cache(manifest.digest_of_file)
        # What an earlier command left:
        self.entries: dict[str, Entry] = {}
        self.first_encoding: str | None = None

    def open(self, held: ExitStack, encoding: str | None) -> tuple[dict[str, Entry], str | None]:
        """Lock the table, and begin it or keep its rows. Returns `entries` and `first_encoding`."""
        place = self.path.resolve()
        lock_file = place.with_name(f".{place.name}.lock")
        fix = "stop it, or name another --out"
        check(lock(lock_file, held), f"another command is writing {self.path}; {fix}")
        held.callback(delete_lock, lock_file)

        start = manifest.read_start(self.manifest)
        if start is None and self.manifest.exists():
            raise UserError(f"{self.manifest} is in the way; move it, or name another --out")
        if self.is_empty():
            manifest.start_manifest(self.manifest, self.job, encoding)
            write_text(self.path, self.header.decode())
            return {}, encoding
        if start is None:
            cause = f"{self.path} has no {self.manifest.name} to say what made it"
            raise UserError(f"{cause}; name a new --out")
        job, first_encoding = start
        cause = f"{self.path} was begun with another model, flags or input"
        check(job == self.job, f"{cause}; repeat those, or name a new --out")
        return self.keep_rows(with_failed=False), first_encoding

    def is_empty(self) -> bool:
        if not self.path.exists():
            return True
        if manifest.has_entries(self.manifest):
            return False
        with open(self.path, "rb") as file:
            return self.header.startswith(file.read(len(self.header) + 1))

    def count_done(self) -> tuple[int, int]:
        """How many examples have their rows already, and how many of those are doubtful."""
        if not self.entries:
            return 0, 0
        done = 0
        doubtful = 0
        for example in self.examples:
            entry = self.entries.get(self.key_of(example))
            if entry and not entry.failed:
                done += 1
                doubtful += entry.doubtful
        if done:
            notice(f"{self.path} has {done:,} rows that still hold")
        return done, doubtful

    def missing(self, encoding: str | None) -> Iterator[Example]:
        """A new `encoding` is only for the documents that failed, or it would garble the others."""
        for example in self.examples:
            entry = self.entries.get(self.key_of(example))
            if entry is None:
                yield loaded(example, self.first_encoding)
            elif entry.failed:
                yield loaded(example, encoding)

    def add(self, example: Example, rows: Sequence[Row]) -> None:
        outputs = []
        for rank, row in enumerate(rows or [{}], start=1):
            cells = {"rank": rank} | row
            outputs.append([cells.get(name, "") for name in self.added])
        lines = self.lines(input_row(example), outputs)
        entry = Entry(
            key=self.key_of(example),
            name=self.name_of(example),
            path=self.path_of(example),
            lines=[digest(line) for line in lines],
            failed=example.unread is not None,
            doubtful=any(row.get("unsupported") for row in rows),
            outputs=outputs,
        )
        manifest.add_entry(self.manifest, entry)
        append(self.path, b"".join(lines))

    def close(self) -> None:
        if self.entries:  # the new rows were added at the end, and now go to their places
            self.keep_rows(with_failed=True)
        notice(f"wrote {self.path}")

    # Resuming.

    def keep_rows(self, with_failed: bool) -> dict[str, Entry]:
        """Write the table anew, in the input's order, with the rows that still hold."""
        entries = [entry._replace(outputs=[]) for entry in manifest.read_entries(self.manifest)]
        offsets = self.offsets_of_lines(entries)
        whole = {}
        for entry in entries:
            if all(line in offsets for line in entry.lines):
                whole[entry.key] = entry
        self.check_nothing_is_lost(whole.values())

        with (
            replacing(self.path) as partial,
            open(partial, "wb") as new,
            open(self.path, "rb") as old,
        ):
            new.write(self.header)
            for example in self.examples:
                kept = whole.get(self.key_of(example))
                if kept and (with_failed or not kept.failed):
                    for line in kept.lines:
                        old.seek(offsets[line])
                        new.write(old.readline())
        failed = {entry.key: entry for entry in entries if entry.failed}
        return failed | whole

    def offsets_of_lines(self, entries: Sequence[Entry]) -> dict[str, int]:
        """Where each line of the table starts, under its digest. Every line must be one of ours."""
        ours = {digest(self.header)}
        for entry in entries:
            ours.update(entry.lines)
        edited = f"{self.path} has been edited, and resuming would undo that; name a new --out"
        offsets = {}
        offset = 0
        with open(self.path, "rb") as file:
            for line in file:
                if line.endswith(b"\n"):
                    check(digest(line) in ours, edited)
                    offsets[digest(line)] = offset
                    offset += len(line)
                else:
                    check(self.is_torn(line), edited)
        return offsets

    def is_torn(self, unfinished: bytes) -> bool:
        """Whether a last line that has no end is the start of a line that we wrote."""
        if self.header.startswith(unfinished):
            return True
        outputs_of: dict[str, list[list[list]]] = {}  # a document may have been made several times
        for entry in manifest.read_entries(self.manifest):
            outputs_of.setdefault(entry.name, []).append(entry.outputs)
        for example in self.examples:
            for outputs in outputs_of.get(self.name_of(example), []):
                lines = self.lines(input_row(example), outputs)
                if any(line.startswith(unfinished) for line in lines):
                    return True
        return False

    def check_nothing_is_lost(self, entries: Collection[Entry]) -> None:
        """A row may go only if its document has been edited, or no longer exists."""
        keys = set()
        names = set()
        paths = set()
        for example in self.examples:
            keys.add(self.key_of(example))
            names.add(self.name_of(example))
            paths.add(self.path_of(example))
        stale = [entry for entry in entries if entry.key not in keys]
        gone = {entry.name for entry in stale} - names
        shares_a_name = any(entry.name in names for entry in entries)
        if gone and not (self.as_documents and shares_a_name):
            raise UserError(f"{self.path} does not hold the rows of this input; name a new --out")

        for entry in stale:
            file = Path(os.path.normpath(self.path.resolve().parent / entry.path))
            is_left_out = entry.name in gone or entry.path not in paths
            if is_left_out and file.is_file() and not entry.failed:
                cause = f"{self.path} has the row of {file}, which this command would drop"
                raise UserError(f"{cause}; name the files as before, or name a new --out")
        if gone:
            notice(f"dropped the rows of {len(gone):,} files that are gone, such as {min(gone)}")

    def key_of(self, example: Example) -> str:
        if self.is_document(example) and Path(example.place).is_file():
            return digest(encoded(example.record["file"] + self.digest_of_file(example.place)))
        content = [input_row(example), example.source, example.targets, example.answer]
        return digest(encoded(repr([*content, example.answer_start, example.tags])))

    def name_of(self, example: Example) -> str:
        return example.record["file"] if self.as_documents else self.key_of(example)

    def path_of(self, example: Example) -> str:
        if not self.as_documents:
            return ""
        file = example.place if self.is_document(example) else file_of(example)
        try:
            return os.path.relpath(os.path.realpath(file), self.path.resolve().parent)
        except ValueError:  # Windows has no path from one drive to another
            return os.path.realpath(file)

    def is_document(self, example: Example) -> bool:
        """Among documents, a data file gives a row for each of its own."""
        return self.as_documents and example.record.keys() == {"file"}

    # Writing.

    def lines(self, inputs: Record, outputs: Sequence[Sequence[object]]) -> list[bytes]:
        """The lines of an example's rows. In a CSV, a cell may hold line breaks."""
        content = b"".join(self.row(inputs, cells) for cells in outputs)
        return re.findall(b".*\n", content)

    def row(self, inputs: Record, outputs: Sequence[object]) -> bytes:
        if self.is_csv:
            return self.csv_line([*map(inputs.get, self.titles), *outputs])
        record = {self.titles[name]: value for name, value in inputs.items()}
        record.update(zip(self.added, outputs))
        return encoded(as_json(record) + "\n")

    def csv_line(self, values: Iterable[object]) -> bytes:
        cells = [cell_text(value) for value in values]
        if max(map(len, cells)) > LONGEST_CELL:
            cause = f"{self.path} has cells over Excel's {LONGEST_CELL:,} characters"
            notice(f"{cause}; .jsonl has no limit", once=True)
        return encoded(csv_line(cells))


def delete_lock(path: Path) -> None:
    """While it is held. Windows refuses that, and there filelock deletes it on release."""
    with suppress(OSError):
        path.unlink()


def titles_of(examples: Iterable[Example], added: Collection[str]) -> dict[str, str]:
    """The title of each of the input's columns. It is the column's name, unless we add that."""
    titles = {}
    for example in examples:
        for name in input_row(example):
            titles[name] = name
    for name in titles:
        if field_name(name) in added:
            title = f"{name} (input)"
            number = 1
            while title in titles:
                number += 1
                title = f"{name} (input {number})"
            titles[name] = title
            notice(f"the input has a column {name} already, which is kept as {title}")
    return titles
