"""CSV and TSV, as a stream of records."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from seqco.common.errors import UserError, check
from seqco.common.reading.fields import Records, count_known
from seqco.common.reading.lines import MAX_RECORD, TextFile
from seqco.common.reading.options import Wanted

MAX_TITLE_ROWS = 20
LONGEST_HEADER = 10_000  # characters, in a file that is not named as a table
DELIMITERS = ",\t;|"
HIDDEN_CR = "\ud800"  # no decoded line holds this, so it can carry a bare CR past the csv module
# Nothing, or a word or two. A header's cells mostly are that, and a title's are not.
NAME = re.compile(r"([^\W\d][\w.:-]*( \w+)?)?")
QUOTE_FIX = "quote any text that holds the delimiter"


class Header(NamedTuple):
    row: int  # the number of lines before it
    delimiter: str
    cells: list[str]


def table_records(file: TextFile, wanted: Wanted) -> Records:
    fix = "save it as a .csv file"
    check(file.path.is_file(), f"{file}: a table is read twice, so it cannot be a pipe; {fix}")
    csv.field_size_limit(max(MAX_RECORD, csv.field_size_limit()))
    header = find_header(file, wanted.known_names())
    keys = keys_of(header)
    widths = Widths(file, header, wanted.source_names())
    for number, cells in rows(file, header.row + 1, header.delimiter, is_quoted(file, header)):
        if cells == header.cells:  # files that were joined repeat it
            continue
        if any(cells):
            widths.check(number, cells)
        else:
            is_blank_line = not cells and len(keys) > 1
            if is_blank_line or not wanted.every_row:
                continue
        missing = [""] * (len(keys) - len(cells))
        yield f"line {number}", dict(zip(keys, cells + missing))
    widths.finish()


def keys_of(header: Header) -> list[str]:
    """A column with no name gets one, but for the first, which pandas leaves unnamed."""
    keys = header.cells[:1]
    for number, name in enumerate(header.cells[1:], start=2):
        keys.append(name or f"column {number}")
    return keys


class Widths:
    """Checks each row's number of cells, since a stray delimiter shifts the cells after it.

    A row may stop early, once it has reached the source. It may have more cells than the header
    only if they are empty, and every row has as many, as some programs write them.
    """

    def __init__(self, file: TextFile, header: Header, source_names: Collection[str]) -> None:
        self.file = file
        self.header = header
        self.fewest = 0
        for number, name in enumerate(header.cells, start=1):
            if name.casefold() in source_names:
                self.fewest = number
        self.rows = 0
        self.first_line = 0
        self.first_extra = 0

    def check(self, line: int, cells: list[str]) -> None:
        extra = cells[len(self.header.cells) :]
        if any(extra) or len(cells) < self.fewest:
            self.refuse(line, len(cells))
        self.rows += 1
        if self.rows == 1:
            self.first_line = line
            self.first_extra = len(extra)
        elif len(extra) > self.first_extra:
            self.refuse(line, len(cells))
        elif len(extra) < self.first_extra:
            self.refuse_first()

    def finish(self) -> None:
        """A lone row has no other to agree with. A space after a delimiter suggests prose."""
        if self.rows == 1 and self.first_extra:
            lines = list(islice(self.file.lines(), self.first_line))
            spaced = self.header.delimiter + " "
            if spaced in lines[-1] and spaced not in lines[self.header.row]:
                self.refuse_first()

    def refuse_first(self) -> None:
        self.refuse(self.first_line, len(self.header.cells) + self.first_extra)

    def refuse(self, line: int, width: int) -> None:
        cause = f"{width} cells under {len(self.header.cells)} names"
        raise UserError(f"{self.file}, line {line}: {cause}; complete the row, and {QUOTE_FIX}")


def find_header(file: TextFile, names: Collection[str]) -> Header:
    """Try each of the first lines with each delimiter, and take what looks most like a header."""
    delimiters = "\t,;|" if ".tsv" in file.path.name.lower() else DELIMITERS  # the first wins a tie
    candidates = []
    for row, line in enumerate(islice(file.lines(), MAX_TITLE_ROWS)):
        if line.strip():
            for delimiter in delimiters:
                candidates.append(Header(row, delimiter, cells_of(line, delimiter)))
    check(candidates, f"{file} holds no examples")
    header = max(candidates, key=lambda candidate: likeness(candidate.cells, names))
    if count_known(header.cells, names):
        for name, count in Counter(header.cells).items():
            check(count == 1 or not name, f"{file}: two columns are named {name}; rename one")
    return header


def likeness(cells: list[str], names: Collection[str]) -> tuple[int, float, bool]:
    """The known names count most, then the share of cells that look like names, then having two."""
    known = count_known(set(cells), names)
    filled = [cell for cell in cells if cell]
    name_share = 0.0
    if known:
        name_share = sum(bool(NAME.fullmatch(cell)) for cell in filled) / len(filled)
    return known, name_share, len(filled) > 1


def cells_of(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def splits_of(line: str) -> dict[str, list[str]]:
    """The cells of a line that may be a header, by each delimiter that it has."""
    if len(line) >= LONGEST_HEADER:
        return {}
    return {delimiter: cells_of(line, delimiter) for delimiter in DELIMITERS if delimiter in line}


def is_header(line: str, names: Collection[str]) -> bool:
    """Whether a first line starts a table, as it does in Excel's "Unicode Text"."""
    needed = 2 if " " in line else 1  # with a space it may be a sentence, so one name is too few
    for cells in splits_of(line).values():
        are_names = all(NAME.fullmatch(cell) for cell in cells)
        has_second = len(cells) < 2 or cells[1] != ""
        if are_names and has_second and count_known(cells, names) >= needed:
            return True
    return is_plain_header(line, names)


def is_plain_header(line: str, names: Collection[str]) -> bool:
    """Whether a line is a header beyond doubt: two known names, with no space as prose has."""
    for delimiter, cells in splits_of(line).items():
        if count_known(set(cells), names) >= 2 and f"{delimiter} " not in line:
            return True
    return False


def is_quoted(file: TextFile, header: Header) -> bool:
    """Programs often write TSV with no quoting. Take the reading that loses no row."""
    if header.delimiter != "\t":
        return True
    return count_rows(file, header.row, quoted=True) >= count_rows(file, header.row, quoted=False)


def count_rows(file: TextFile, skip: int, quoted: bool) -> int:
    """The rows of a TSV under one reading of its quotes, or 0 if that gives no table."""
    try:
        widths = Counter(len(cells) for _, cells in rows(file, skip, "\t", quoted) if any(cells))
    except UserError:
        return 0
    if not quoted and len(widths) > 1:
        return 0
    return widths.total()


class RecordLines:
    """A file's lines for the csv module, which has no limit on a record of many lines."""

    def __init__(self, file: TextFile, skip: int) -> None:
        self.lines = islice(file.lines(), skip, None)
        self.size = 0  # of the record so far

    def __iter__(self) -> Iterator[str]:
        for line in self.lines:
            self.size += len(line)
            if self.size > MAX_RECORD:
                raise csv.Error(f"the row is over the limit of {MAX_RECORD:,} characters")
            self.size += 1
            yield line.replace("\r", HIDDEN_CR) + "\n"


def rows(
    file: TextFile, skip: int, delimiter: str, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, with the number of its first line."""
    lines = RecordLines(file, skip)
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    number = skip + 1
    try:
        for row in reader:
            yield number, [cell.replace(HIDDEN_CR, "\r").strip() for cell in row]
            number = skip + reader.line_num + 1
            lines.size = 0
    except csv.Error as error:
        fix = "close the quote, and double any quote inside a cell"
        if "limit" in str(error):
            fix = "split it, or close its quote"
        raise UserError(f"{file}, line {number}: {error}; {fix}") from None
