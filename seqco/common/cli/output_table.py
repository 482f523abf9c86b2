"""`generate --out`: a CSV or JSON Lines file that has each input row with its output, and can be resumed.

A row is a head, which is known from the input alone, and a tail of one line, which the model fills in. So resuming
has only to walk the file and compare heads.
"""

import codecs
import csv
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from seqco.common.cli.errors import check, notice
from seqco.common.cli.ledger import Ledger
from seqco.common.cli.writing import replacing
from seqco.common.reading.examples import Example, input_row
from seqco.common.reading.json_shapes import Number

# What a spreadsheet would run. A plain negative number is none of it.
FORMULA = re.compile(r"(?![-+]?[\d.]+([eE][-+]?\d+)?\Z)(\s*[-=+@＝＋－＠]|[\t\r])")
CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
LONGEST_CELL = 32_767  # in Excel


class Sheet:
    def __init__(
        self, path: Path, examples: Iterable[Example], added: Sequence[str], encoding: str | None = None
    ) -> None:
        """If the first `added` column is "rank", an example may have several rows, which it numbers from 1."""
        self.path, self.added, self.is_csv = path, added, path.suffix.lower() == ".csv"
        self.ledger, self.encoding = Ledger(path), encoding  # of the inputs
        self.columns = {name: name for example in examples for name in input_row(example)}
        for name in (name for name in self.columns if name.strip().casefold() in added):
            numbered = (f"{name} (input{f' {n}' * (n > 1)})" for n in itertools.count(1))
            self.columns[name] = next(new for new in numbered if new not in self.columns)
            notice(f"the input has a column {name} already, which is kept as {self.columns[name]}")
        titles = ",".join(map(csv_cell, [*self.columns.values(), *added]))
        self.header = codecs.BOM_UTF8 + encoded(titles + "\r\n") if self.is_csv else b""  # Excel needs the mark

    def head(self, example: Example, rank: int) -> bytes:
        row, ranked = input_row(example), {"rank": rank} if self.added[0] == "rank" else {}
        if not self.is_csv:
            return encoded(as_json({self.columns[name]: value for name, value in row.items()} | ranked)[:-1] + ", ")
        return encoded(self.cells([*map(row.get, self.columns), *ranked.values()]) + ",")

    def cells(self, values: Iterable[Any]) -> str:
        cells = list(map(csv_cell, values))
        if max(map(len, cells), default=0) > LONGEST_CELL:
            notice(f"{self.path} has cells over Excel's {LONGEST_CELL:,} characters; .jsonl has no limit", once=True)
        return ",".join(cells)

    def lines(self, example: Example, rows: Sequence[Mapping[str, Any]]) -> Iterator[bytes]:
        for rank, row in enumerate(rows, 1):
            values = {name: row.get(name, "") for name in self.added if name != "rank"}
            tail = self.cells(values.values()) + "\r" if self.is_csv else as_json(values)[1:]
            yield self.head(example, rank) + encoded(tail + "\n")

    @contextmanager
    def opened(self, examples: Iterable[Example], job: str) -> Iterator[tuple[BinaryIO, int]]:
        """The file, ready for more rows, and the number of examples that it has. `job` is what makes the outputs."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with open(self.path, "a+b") as file:
            done, end = 0, len(self.header)
            for rows in self.finished(examples):
                done, end = done + 1, end + len(rows)
            other = f"{self.path} was begun with another model or other flags; repeat those, or name a new --out"
            check(file.tell() <= len(self.header) or self.ledger.read()[0] in (job, None), other)
            file.truncate(end if done else 0)
            if not done:
                self.ledger.begin(job, self.encoding)
                file.write(self.header)
            yield file, done

    def finished(self, examples: Iterable[Example]) -> Iterator[bytes]:
        """The rows of each example that has them all. What follows is at most a torn row."""
        other = f"{self.path} does not hold the rows of this input; name a new --out"
        with open(self.path, "rb") as file:
            check(self.header.startswith(file.read(len(self.header))), other)
            for example in examples:
                rows = b""
                for rank in itertools.count(1) if self.added[0] == "rank" else [1]:
                    start, head = file.tell(), self.head(example, rank)
                    if not head.startswith(found := file.read(len(head))):
                        check(rank > 1, other)
                        file.seek(start)  # it is the next example's
                        break
                    rows += found + (tail := file.readline())
                    if not tail.endswith(b"\n"):  # torn; or more of its rows may have been on their way
                        return
                yield rows
            check(not file.read(1), other)

    def replace(self, examples: Iterable[Example], changed: Mapping[int, bytes]) -> None:
        with replacing(self.path) as partial, open(partial, "wb") as file:
            file.write(self.header)
            file.writelines(changed.get(number, rows) for number, rows in enumerate(self.finished(examples)))

    def count_filled(self, examples: Iterable[Example], column: str) -> int:
        tails = (rows[len(self.head(one, 1)) :].decode() for one, rows in zip(examples, self.finished(examples)))
        cells = (dict(zip(self.added, *csv.reader([one]))) if self.is_csv else json.loads("{" + one) for one in tails)
        return sum(bool(row[column]) for row in cells)


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name can hold bytes that are no characters


def csv_cell(value: Any) -> str:
    text = "" if value is None or value != value else as_json(value) if isinstance(value, list | dict) else str(value)
    text = CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
    text = "'" + text if FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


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
