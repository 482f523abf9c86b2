"""CSV, TSV and Parquet, as a stream of records."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from seqco.common.errors import UserError, check, optional
from seqco.common.reading.json_shapes import Records, count_known
from seqco.common.reading.lines import MAX_RECORD, TextFile

MAX_TITLE_ROWS = 20
HIDDEN_CR = "\ud800"  # no decoded line holds it, so it can carry a bare CR past the csv module
NAME = re.compile(r"([^\W\d][\w.:-]*( \w+)?)?")  # what a header's cells mostly are, and a title's are not


def parquet(path: Path) -> Records:
    arrow = optional("pyarrow.parquet", "reading Parquet")
    try:
        batches = arrow.ParquetFile(path).iter_batches(1024)
        rows = (dict(zip(one.schema.names, row)) for one in batches for row in zip(*map(values_of, one.columns)))
        for number, row in enumerate(rows, 1):
            yield f"row {number}", row
    except (ValueError, OSError) as error:
        raise UserError(f"{path} is not a whole Parquet file ({error}); fetch it again") from None


def values_of(column: Any) -> list[Any]:
    """What Python has no value for, such as nanoseconds or the year 10,000, stays as Arrow spells it."""
    for kind in (column.type, "string", "binary"):
        with suppress(ArithmeticError, KeyError, NotImplementedError, ValueError):
            return column.cast(kind).to_pylist()
    return [" ".join(column.slice(row, 1).to_string().split()) for row in range(len(column))]


def table(file: TextFile, names: Collection[str], sources: Collection[str], empty_rows: bool) -> Records:
    """CSV or TSV. `names` show which row is the header, and every row must reach a column that is among `sources`."""
    check(file.path.is_file(), f"{file}: a table is read twice, so it cannot be a pipe; save it as a .csv file")
    csv.field_size_limit(max(MAX_RECORD, csv.field_size_limit()))
    titles, delimiter, header = find_header(file, names)
    keys = [name or (f"column {n + 1}" if n else "") for n, name in enumerate(header)]
    needed = max((n + 1 for n, name in enumerate(header) if name.casefold() in sources), default=0)
    # Programs often write TSV without quoting, so that a quote is just text. Take the reading that loses no row.
    quoted = delimiter != "\t" or count_rows(file, titles, True) >= count_rows(file, titles, False)
    for number, cells in rows(file, titles + 1, delimiter, quoted):
        if not any(cells) and not (empty_rows and (cells or len(header) == 1)):
            continue
        # Spreadsheets may add or leave out empty cells at the end of a row.
        if any(cells[len(header) :]) or (any(cells) and len(cells) < needed):
            fix = "complete the row, and quote any text that holds the delimiter"
            raise UserError(f"{file}, line {number}: {len(cells)} cells under {len(header)} names; {fix}")
        if cells != header:  # joined files repeat it
            yield f"line {number}", dict(zip(keys, cells + [""] * len(header)))


def find_header(file: TextFile, names: Collection[str]) -> tuple[int, str, list[str]]:
    """The row and the delimiter that give the most known names, and then the cells that look most like names."""
    candidates = [
        (number, delimiter, cells_of(line, delimiter))
        for number, line in enumerate(islice(file.lines(), MAX_TITLE_ROWS))
        for delimiter in ("\t,;|" if ".tsv" in file.path.name.lower() else ",\t;|")
        if line.strip()
    ]
    check(candidates, f"{file} holds no examples")

    def likeness(cells: list[str]) -> tuple[int, float, bool]:
        known, filled = count_known(set(cells), names), [cell for cell in cells if cell]
        named = sum(bool(NAME.fullmatch(cell)) for cell in filled) / len(filled) if known else 0
        return known, named, len(filled) > 1

    found = max(candidates, key=lambda found: likeness(found[2]))
    repeated = [name for name, count in Counter(found[2]).items() if name and count > 1]
    check(not (repeated and count_known(found[2], names)), f"{file}: two columns are named {repeated[:1]}; rename one")
    return found


def cells_of(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def is_header(line: str, names: Collection[str]) -> bool:
    """Whether a file that is not named as a table starts like one, as Excel's "Unicode Text" does."""
    splits = (cells_of(line, delimiter) for delimiter in ",\t;|" if delimiter in line and len(line) < 10_000)
    return any(
        count_known(cells, names) > (" " in line) and all(map(NAME.fullmatch, cells)) and all(cells[1:2])
        for cells in splits
    )


def rows(file: TextFile, skip: int, delimiter: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    lines = (line.replace("\r", HIDDEN_CR) + "\n" for line in islice(file.lines(), skip, None))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    number = skip + 1
    try:
        for row in reader:
            yield number, [cell.replace(HIDDEN_CR, "\r").strip() for cell in row]
            number = skip + reader.line_num + 1
    except csv.Error as error:
        fix = "close the quote, and double any quote inside a cell"
        raise UserError(f"{file}, line {number}: {error}; {fix}") from None


def count_rows(file: TextFile, titles: int, quoted: bool) -> int:
    """The rows of a TSV under one reading of its quotes, or 0 if that reading does not give a table."""
    try:
        widths = Counter(len(cells) for _, cells in rows(file, titles, "\t", quoted) if any(cells))
    except UserError:
        return 0
    return widths.total() if quoted or len(widths) == 1 else 0
