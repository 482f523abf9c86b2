"""`generate --out`: a CSV or JSON Lines file that has each input row with its output, and can be resumed.

Beside it is a manifest, TABLE.job. Its first line has a digest of the model and its settings. Each later line is an
`Entry`, written just before its rows. Resuming keeps the rows whose entry still fits the input, and makes the others.
"""

import codecs
import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from seqco.common.errors import check, notice
from seqco.common.files import append, lock, replacing, write_text
from seqco.common.reading.examples import Example, input_row
from seqco.common.reading.inputs import loaded
from seqco.common.reading.json_shapes import Number

# What a spreadsheet would run. A plain negative number is none of it.
FORMULA = re.compile(r"(?![-+]?[\d.]+([eE][-+]?\d+)?\Z)(\s*[-=+@＝＋－＠]|[\t\r])")
CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
LONGEST_CELL = 32_767  # in Excel


class Entry(NamedTuple):
    key: str  # a digest of the input row, or of the document's name and bytes
    name: str  # the document's; for a row of examples, its key
    lines: list[str]  # a digest of each line that it has in the table
    failed: bool
    doubtful: bool


def manifest_of(table: Path) -> Path:
    return table.with_name(f"{table.name}.job")


class Table:
    """Every process may ask what is missing. Only process 0 opens, adds and closes."""

    def __init__(
        self, path: Path, examples: Iterable[Example], as_documents: bool, added: Sequence[str], job: str
    ) -> None:
        self.path, self.manifest, self.is_csv = path, manifest_of(path), path.suffix.lower() == ".csv"
        self.examples, self.as_documents, self.added = examples, as_documents, added
        self.columns = {name: name for example in examples for name in input_row(example)}
        for name in (name for name in self.columns if name.strip().casefold() in added):
            numbered = (f"{name} (input{f' {n}' * (n > 1)})" for n in itertools.count(1))
            self.columns[name] = next(new for new in numbered if new not in self.columns)
            notice(f"the input has a column {name} already, which is kept as {self.columns[name]}")
        titles = self.csv_line([*self.columns.values(), *added])
        self.header = codecs.BOM_UTF8 + titles if self.is_csv else b""  # Excel needs the mark
        self.job, self.digest_of_file = digest(job.encode() + titles), cache(digest_of_file)
        self.entries: dict[str, Entry] = {}  # of the rows that an earlier command left
        self.first_encoding: str | None = None

    def open(self, held: ExitStack, encoding: str | None) -> tuple[dict[str, Entry], str | None]:
        """Lock the table, and begin it or keep the rows that still hold. Gives those, and the job's first encoding."""
        lock_file = (place := self.path.resolve()).with_name(f".{place.name}.lock")
        check(lock(lock_file, held), f"another command is writing {self.path}; stop it, or name another --out")
        held.callback(lock_file.unlink, missing_ok=True)
        begun, *entries = self.read_manifest() or [[]]
        check(begun or not self.manifest.exists(), f"{self.manifest} is in the way; move it, or name another --out")
        if not self.path.exists() or not entries and self.header.startswith(self.path.read_bytes()):
            write_text(self.manifest, json.dumps([self.job, encoding]))
            write_text(self.path, self.header.decode())
            return {}, encoding
        check(begun, f"{self.path} has no {self.manifest.name} to say what made it; name a new --out")
        check(
            begun[0] == self.job,
            f"{self.path} was begun with another model, flags or input; repeat those, or name a new --out",
        )
        return self.keep_rows(with_failed=False), begun[1]

    def read_manifest(self) -> list[list[Any]]:
        lines = []
        for line in self.manifest.read_bytes().splitlines() if self.manifest.exists() else ():
            with suppress(ValueError):  # a line that a kill tore
                lines.append(json.loads(line))
        return lines

    def keep_rows(self, with_failed: bool) -> dict[str, Entry]:
        """Write the table anew, in the input's order, with the rows that still hold."""
        entries = [Entry(*line) for line in self.read_manifest()[1:]]
        ours, offsets = {digest(self.header), *itertools.chain(*(entry.lines for entry in entries))}, {}
        with open(self.path, "rb") as old:
            while (line := old.readline()).endswith(b"\n"):  # a last line without its end was torn
                check(
                    digest(line) in ours, f"{self.path} has been edited, and resuming would undo that; name a new --out"
                )
                offsets[digest(line)] = old.tell() - len(line)
        held = {entry.key: entry for entry in entries if offsets.keys() >= set(entry.lines)}
        before = {entry.name for entry in held.values()}
        gone = before - set(map(self.name_of, self.examples))
        is_same_input = not gone or (self.as_documents and gone != before)
        check(is_same_input, f"{self.path} does not hold the rows of this input; name a new --out")
        if gone:
            notice(f"dropped the rows of {len(gone):,} files that are gone, such as {min(gone)}")
        with replacing(self.path) as partial, open(partial, "wb") as new, open(self.path, "rb") as old:
            new.write(self.header)
            for entry in filter(None, map(held.get, map(self.key_of, self.examples))):
                for name in entry.lines if with_failed or not entry.failed else ():
                    old.seek(offsets[name])
                    new.write(old.readline())
        return {entry.key: entry for entry in entries if entry.failed} | held

    def key_of(self, example: Example) -> str:
        if self.as_documents and example.record.keys() == {"file"} and Path(example.place).is_file():
            return digest(encoded(example.record["file"] + self.digest_of_file(example.place)))
        return digest(encoded(repr([input_row(example), *example[:5]])))

    def name_of(self, example: Example) -> str:
        return example.record["file"] if self.as_documents else self.key_of(example)

    def count_done(self) -> tuple[int, int]:
        """The examples that have their rows, and how many of those are doubtful."""
        entries = filter(None, map(self.entries.get, map(self.key_of, self.examples if self.entries else ())))
        done = [entry.doubtful for entry in entries if not entry.failed]
        if done:
            notice(f"{self.path} has {len(done):,} rows that still hold")
        return len(done), sum(done)

    def missing(self, encoding: str | None) -> Iterator[Example]:
        """A new `encoding` is only for the documents that failed, or it would garble the others."""
        for example in self.examples:
            entry = self.entries.get(self.key_of(example))
            if entry is None or entry.failed:
                yield loaded(example, encoding if entry else self.first_encoding)

    def add(self, example: Example, rows: Sequence[Mapping[str, Any]]) -> None:
        content = b"".join(self.line(example, {"rank": rank, **row}) for rank, row in enumerate(rows or [{}], 1))
        lines = list(map(digest, re.findall(b".*\n", content)))
        doubtful = any(row.get("unsupported") for row in rows)
        entry = Entry(self.key_of(example), self.name_of(example), lines, bool(example.unread), doubtful)
        append(self.manifest, b"\n" + json.dumps(entry).encode())
        append(self.path, content)

    def close(self) -> None:
        if self.entries:  # new rows were added at the end
            self.keep_rows(with_failed=True)
        notice(f"wrote {self.path}")

    def line(self, example: Example, row: Mapping[str, Any]) -> bytes:
        inputs, outputs = input_row(example), {name: row.get(name, "") for name in self.added}
        if self.is_csv:
            return self.csv_line([*map(inputs.get, self.columns), *outputs.values()])
        return encoded(as_json({self.columns[name]: value for name, value in inputs.items()} | outputs) + "\n")

    def csv_line(self, values: Iterable[Any]) -> bytes:
        cells = list(map(csv_cell, values))
        if max(map(len, cells)) > LONGEST_CELL:
            notice(f"{self.path} has cells over Excel's {LONGEST_CELL:,} characters; .jsonl has no limit", once=True)
        return encoded(",".join(cells) + "\r\n")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def digest_of_file(name: str) -> str:
    with suppress(OSError), open(name, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return "unreadable"


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name can hold bytes that are no characters


def csv_cell(value: Any) -> str:
    text = "" if value is None or value != value else as_json(value) if isinstance(value, list | dict) else str(value)
    text = CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
    text = "'" + text if FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(str(key))}: {as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if isinstance(value, Number):
        return value
    value = None if isinstance(value, float) and not math.isfinite(value) else value
    text = json.dumps(value, ensure_ascii=False, default=str)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)  # a row stays one line
