"""Files with named fields, as a stream of records: JSON Lines, JSON, SQuAD, CSV, TSV and Parquet."""

import csv
import json
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from seqco.common.errors import UserError, check, optional
from seqco.common.lines import MAX_RECORD, read_lines

Records = Iterator[tuple[str, dict[str, Any]]]  # each with its place, such as "line 7"

MAX_JSON = 200_000_000  # characters of a file that must be parsed whole
MAX_TITLE_ROWS = 20
HIDDEN_CR = "\ud800"  # no decoded line holds it, so it can carry a bare CR past the csv module
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)  # a number is text, spelt as it was


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise UserError(f"{path}, line {line}: broken JSON ({error.msg}, column {error.colno}); repair it") from None
    except RecursionError:
        raise UserError(f"{path}, line {first_line}: JSON nested too deeply; flatten it") from None


def is_json_object(line: str) -> bool:
    try:
        return isinstance(DECODER.decode(line), dict)
    except (ValueError, RecursionError):
        return False


def json_lines(path: Path, lines: Iterable[str]) -> Records:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield from unpack(parse_json(line, path, number), path, f"line {number}")


def json_file(path: Path) -> Records:
    """One JSON value, or JSON Lines that are named .json."""
    first = next(filter(str.strip, read_lines(path, MAX_JSON)), "")
    if not first or is_json_object(first):
        yield from json_lines(path, read_lines(path, MAX_JSON))
        return
    lines, size = [], 0
    for line in read_lines(path, MAX_JSON):
        lines.append(line)
        size += len(line) + 1
        check(size <= MAX_JSON, f"{path} is over the limit of {MAX_JSON:,} characters of JSON; use JSON Lines")
    yield from unpack(parse_json("\n".join(lines), path), path, "line 1")


def unpack(value: Any, path: Path, place: str) -> Records:
    """The records in a JSON value: an object, an array of them, or either of SQuAD's versions."""
    if isinstance(value, dict) and isinstance(value.get("data"), list) and set(value) <= {"data", "version"}:
        value = value["data"]
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        item_place = f"record {number}" if isinstance(value, list) else place
        if not isinstance(item, dict):
            raise UserError(f'{path}, {item_place}: expected an object such as {{"source": ..., "target": ...}}')
        if isinstance(item.get("paragraphs"), list) and set(item) <= {"title", "paragraphs"}:
            yield from squad_article(item, path, item_place)
        else:
            yield item_place, item


def squad_article(article: dict[str, Any], path: Path, place: str) -> Records:
    try:
        for paragraph in article["paragraphs"]:
            for number, asked in enumerate(paragraph["qas"], 1):
                record = {"context": paragraph["context"], "question": asked["question"], "answers": asked["answers"]}
                yield f"{place}, question {asked.get('id', number)}", record
    except (KeyError, TypeError):
        raise UserError(f"{path}, {place}: not SQuAD's layout, which has context, qas, question and answers") from None


def parquet(path: Path) -> Records:
    arrow = optional("pyarrow.parquet", "reading Parquet")
    try:
        rows = (row for batch in arrow.ParquetFile(path).iter_batches(1024) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"row {number}", row
    except (ValueError, OSError) as error:
        raise UserError(f"{path} is not a whole Parquet file ({error}); fetch it again") from None


def table(path: Path, source_names: Collection[str]) -> Records:
    """CSV or TSV. The header is the first row that names a source column, and it shows the delimiter."""
    check(path.is_file(), f"{path}: a table is read more than once, so it cannot be a pipe; save it to a file")
    csv.field_size_limit(max(MAX_RECORD, csv.field_size_limit()))
    titles, delimiter, header = find_header(path, source_names)
    # Programs often write TSV without quoting, so that a quote is just text. Take the reading that loses no row.
    quoted = delimiter != "\t" or count_rows(path, titles, True) >= count_rows(path, titles, False)
    for number, cells in rows(path, titles + 1, delimiter, quoted):
        # Spreadsheets may add or leave out empty cells at the end of a row.
        if any(cells[len(header) :]) or any(name.casefold() in source_names for name in header[len(cells) :]):
            fix = "complete the row, and quote any text that holds the delimiter"
            raise UserError(f"{path}, line {number}: {len(cells)} cells under {len(header)} names; {fix}")
        if cells != header:  # joined files repeat it
            yield f"line {number}", dict(zip(header, cells + [""] * len(header)))


def find_header(path: Path, source_names: Collection[str]) -> tuple[int, str, list[str]]:
    candidates = [
        (number, delimiter, [cell.strip() for cell in next(csv.reader([line.replace("\r", " ")], delimiter=delimiter))])
        for number, line in enumerate(islice(read_lines(path), MAX_TITLE_ROWS))
        for delimiter in ("\t,;|" if ".tsv" in path.name.lower() else ",\t;|")
        if line.strip()
    ]
    check(candidates, f"{path} holds no examples")
    named = [found for found in candidates if any(cell.casefold() in source_names for cell in found[2])]
    # A title may be a lone "Text". With no name found, the first row with columns makes the best error message.
    found = min(named or candidates, key=lambda found: sum(map(bool, found[2])) < 2)
    repeated = [name for name in found[2] if name and found[2].count(name) > 1] if named else []
    check(not repeated, f"{path}: two columns are named {repeated[:1]}; rename one")
    return found


def rows(path: Path, skip: int, delimiter: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    lines = (line.replace("\r", HIDDEN_CR) + "\n" for line in islice(read_lines(path), skip, None))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    number = skip + 1
    try:
        for row in reader:
            if any(cells := [cell.replace(HIDDEN_CR, "\r").strip() for cell in row]):
                yield number, cells
            number = skip + reader.line_num + 1
    except csv.Error as error:
        fix = "close the quote, and double any quote inside a cell"
        raise UserError(f"{path}, line {number}: {error}; {fix}") from None


def count_rows(path: Path, titles: int, quoted: bool) -> int:
    """The rows of a TSV under one reading of its quotes, or 0 if that reading does not give a table."""
    try:
        widths = [len(cells) for _, cells in rows(path, titles, "\t", quoted)]
    except UserError:
        return 0
    return len(widths) if quoted or len(set(widths)) == 1 else 0
