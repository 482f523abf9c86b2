"""The one reader: any supported file as a stream of examples. docs/data.md lists what it takes."""

from collections.abc import Iterator
from itertools import chain, islice, repeat

from seqco.common.errors import UserError, check, notice
from seqco.common.flags import given
from seqco.common.reading.examples import Example
from seqco.common.reading.fields import count_known
from seqco.common.reading.json_shapes import MAX_JSON, STARTS_JSON, json_records
from seqco.common.reading.kinds import existing_paths, is_document, kind_of
from seqco.common.reading.lines import MAX_RECORD, TextFile
from seqco.common.reading.options import Wanted
from seqco.common.reading.parquet import parquet_records
from seqco.common.reading.plain import from_lines
from seqco.common.reading.records import from_records
from seqco.common.reading.tables import (
    MAX_TITLE_ROWS,
    is_header,
    is_plain_header,
    splits_of,
    table_records,
)


def read_examples(name: str, flags: object = None, **wishes: object) -> Iterator[Example]:
    """Read a file, `-` for standard input, or line-aligned files as `SOURCES,TARGETS`.

    `flags` are parsed arguments or a run's settings. They and the `wishes` fill in `Wanted`.
    """
    values = given(Wanted, flags)
    values.update(wishes)
    wanted = Wanted(**values)
    files = [TextFile(path, wanted.encoding, wanted.heed_bom) for path in existing_paths(name)]
    for example in examples_in(files[0], files[1:], wanted):
        size = len(example.source) + len(example.answer) + sum(map(len, example.targets))
        if size > MAX_RECORD:
            cause = f"over the limit of {MAX_RECORD:,} characters"
            raise UserError(f"{example.place}: {cause}; split it")
        yield example


def examples_in(file: TextFile, target_files: list[TextFile], wanted: Wanted) -> Iterator[Example]:
    kind = "lines" if target_files else kind_of(file.path)
    check(kind != "spreadsheet", f"{file} is a spreadsheet; save it as CSV UTF-8")
    if kind != "lines" and is_document(file.path):
        fix = "name a CSV, JSON or plain text file"
        raise UserError(f"{file} is a document, and this needs examples; {fix}")

    if kind == "json":
        lines = file.lines(MAX_JSON)
    elif kind == "jsonl":
        lines = file.lines()
    else:
        lines = file.lines(plain=True)
    if kind == "unknown":
        kind, lines = kind_by_content(file, lines, wanted)

    if kind == "lines":
        if wanted.needs_source and (wanted.source_field or wanted.target_field):
            cause = "so it has no fields for --source-field or --target-field"
            notice(f"{file} is plain text, {cause}", once=True)
        return from_lines(file, lines, target_files, wanted)
    if kind == "table":
        records = table_records(file, wanted)
    elif kind == "parquet":
        records = parquet_records(file.path)
    else:
        records = json_records(str(file), lines, wanted.known_names(), kind == "jsonl")
    return from_records(file, records, wanted)


def kind_by_content(
    file: TextFile, lines: Iterator[str], wanted: Wanted
) -> tuple[str, Iterator[str]]:
    """The kind of a file whose name does not say, and all its lines again."""
    blank_lines = 0
    for first in lines:
        if first.strip():
            break
        blank_lines += 1
    else:
        return "lines", repeat("", blank_lines)

    later = []
    if file.path.is_file():  # a pipe's first result should not wait for more
        later = list(islice(lines, max(0, MAX_TITLE_ROWS - blank_lines - 1)))
    lines = chain(repeat("", blank_lines), [first], later, lines)

    names = wanted.known_names()
    if STARTS_JSON.match(first):
        return "json", lines
    splits = splits_of(first).values()
    has_typed_name = any(count_known(cells, wanted.typed_names("source")) for cells in splits)
    if (
        has_typed_name
        or is_header(first, names)
        or any(is_plain_header(line, names) for line in later)
    ):
        return "table", lines
    return "lines", lines
