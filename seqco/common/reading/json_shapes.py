"""JSON in any of its usual shapes, as a stream of records.

`names` are those that a record's fields are likely to have. They show which way round a shape is.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from seqco.common.errors import UserError, check, notice
from seqco.common.reading.examples import Record
from seqco.common.reading.fields import Records, count_known

Names = Collection[str]
Json = Any  # a user's value

MAX_JSON = 200_000_000  # characters of a file that must be parsed whole
STARTS_JSON = re.compile(
    r"""  \s* (\[\s*)? \{ \s*          # an object, perhaps in a list,
          ( "[^"]*" \s* : | \} | $ )   #   and then its first key, its end or the line's end
        | \s* \[ \s* $                 # a list that goes on in the next line
    """,
    re.VERBOSE,
)
NOT_SPACE = re.compile(r"\S")


class Number(str):
    """A JSON number is text to us, spelt as it was."""


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, strict=False)


def json_records(file: str, lines: Iterable[str], names: Names, is_json_lines: bool) -> Records:
    values = json_values(file, lines)
    if not is_json_lines:
        values = with_whole_table(file, values, names)
    for place, value in values:
        yield from unpack(value, names, file, place)


def json_values(file: str, lines: Iterable[str]) -> Iterator[tuple[str, Json]]:
    """A value on each line. If the first does not fit on its line, values laid out freely."""
    lines = iter(lines)
    is_first = True
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            values = list(parse(line, file, number))
        except UserError:
            if not is_first:
                raise
            values = list(parse(joined(file, chain([line], lines)), file, number))
        is_first = False
        yield from values


def joined(file: str, lines: Iterable[str]) -> str:
    too_large = f"{file} is over the limit of {MAX_JSON:,} characters of JSON; use JSON Lines"
    kept = []
    size = 0
    for line in lines:
        kept.append(line)
        size += len(line) + 1
        check(size <= MAX_JSON, too_large)
    return "\n".join(kept)


def parse(text: str, file: str, first_line: int) -> Iterator[tuple[str, Json]]:
    """The values in a text, each with the line on which it starts."""
    line = first_line
    start = 0
    found = NOT_SPACE.search(text)
    try:
        while found:
            line += text.count("\n", start, found.start())
            start = found.start()
            value, end = DECODER.raw_decode(text, start)
            yield f"line {line}", value
            found = NOT_SPACE.search(text, end)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        cause = f"broken JSON ({error.msg}, column {error.colno})"
        raise UserError(f"{file}, line {line}: {cause}; repair it") from None
    except RecursionError:
        raise UserError(f"{file}, line {line}: JSON nested too deeply; flatten it") from None


def with_whole_table(
    file: str, values: Iterator[tuple[str, Json]], names: Names
) -> Iterator[tuple[str, Json]]:
    """If the file's only value is an object that holds a whole table, give its rows instead."""
    head = list(islice(values, 1))
    if not head or not isinstance(head[0][1], dict):
        return chain(head, values)
    place, whole = head[0]
    rows = as_rows(whole, names)
    if rows is None:
        return chain(head, values)
    second = list(islice(values, 1))
    if second:
        return chain(head, second, values)
    if is_list_of(list, list(whole.values())) and has(whole, names):
        fix = "for one record of lists, put it inside [ ]"
        notice(f"{file}: reading its lists as columns; {fix}", once=True)
    return iter([(place, rows)])


def as_rows(table: Record, names: Names) -> list[Record] | None:
    """The records of a table that is kept in one object, or None if this is no table."""
    for shape in (split_layout, records_under_ids, lone_list, columns_as_lists, columns_as_objects):
        rows = shape(table, names)
        if rows is not None:
            return rows
    return None


def split_layout(table: Record, names: Names) -> list[Record] | None:
    """{"columns": ["text", ...], "data": [["...", ...], ...]}, which pandas calls "split"."""
    columns = table.get("columns")
    rows = table.get("data")
    if not isinstance(columns, list) or not isinstance(rows, list) or not is_list_of(list, rows):
        return None
    if any(len(row) != len(columns) for row in rows):
        return None
    keys = [str(column) for column in columns]
    return [dict(zip(keys, row)) for row in rows]


def records_under_ids(table: Record, names: Names) -> list[Record] | None:
    """{"a1": {"text": ...}, "a2": {"text": ...}}"""
    records = list(table.values())
    if has(table, names) or not is_list_of(dict, records) or not has(records[0], names):
        return None
    return with_ids(table)


def lone_list(table: Record, names: Names) -> list[Record] | None:
    """{"licence": ..., "examples": [{"text": ...}, ...]}"""
    lists = [value for key, value in table.items() if key != "answers" and is_records(value, names)]
    if has(table, names) or len(lists) != 1:
        return None
    return lists[0]


def columns_as_lists(table: Record, names: Names) -> list[Record] | None:
    """{"text": ["...", ...], "summary": ["...", ...]}"""
    columns = list(table.values())
    if not has(table, names) or not is_list_of(list, columns):
        return None
    if any(len(column) != len(columns[0]) for column in columns):
        return None
    return [dict(zip(table, row)) for row in zip(*columns)]


def columns_as_objects(table: Record, names: Names) -> list[Record] | None:
    """{"text": {"0": "...", ...}, "summary": {"0": "...", ...}}, which is pandas' default."""
    columns = list(table.values())
    if not is_list_of(dict, columns):
        return None
    index = columns[0].keys()
    if any(column.keys() != index for column in columns):
        return None
    if not has(table, names) and not all(key.isdigit() for key in index):
        return with_ids(table)  # they are records after all, with names that we do not know
    rows: list[Record] = []
    for key in index:
        rows.append({name: column[key] for name, column in table.items()})
    return rows


def with_ids(table: Record) -> list[Record]:
    return [{"id": key} | record for key, record in table.items()]


def unpack(value: Json, names: Names, file: str, place: str) -> Records:
    """The records in an object or in a list. Either may be in SQuAD's layout."""
    if isinstance(value, dict) and is_records(value.get("data"), names):
        is_record_itself = count_known(value, names) >= 2
        if not is_record_itself:
            value = value["data"]
    if not isinstance(value, list):
        yield from unpack_item(value, file, place)
        return
    for number, item in enumerate(value, start=1):
        if type(item) is str:
            item = {"text": item}
        yield from unpack_item(item, file, f"record {number}")


def unpack_item(item: Json, file: str, place: str) -> Records:
    if not isinstance(item, dict):
        expected = 'an object such as {"source": ..., "target": ...}'
        raise UserError(f"{file}, {place}: expected {expected}")
    if is_squad(item):
        yield from squad_questions(item, file, place)
    else:
        yield place, item


def is_list_of(kind: type, values: Json) -> bool:
    """An empty list is a list of nothing."""
    if not isinstance(values, list) or not values:
        return False
    return all(isinstance(value, kind) for value in values)


def has(record: Record, names: Names) -> bool:
    return count_known(record, names) > 0


def is_records(value: Json, names: Names) -> bool:
    return is_list_of(dict, value) and (has(value[0], names) or is_squad(value[0]))


def is_squad(item: Record) -> bool:
    """Whether it is one of SQuAD's articles or paragraphs."""
    paragraphs = item.get("paragraphs", [item])
    if is_list_of(dict, paragraphs):
        return "qas" in paragraphs[0]
    return not paragraphs and item.keys() == {"title", "paragraphs"}


def squad_questions(article: Record, file: str, place: str) -> Records:
    try:
        for paragraph in article.get("paragraphs", [article]):
            for number, asked in enumerate(paragraph["qas"], start=1):
                record = {
                    "id": asked.get("id", number),
                    "context": paragraph["context"],
                    "question": asked["question"],
                    "answers": asked["answers"],
                }
                yield f"{place}, question {record['id']}", record
    except (KeyError, TypeError, AttributeError):
        layout = "SQuAD's layout, which has context, qas, question and answers"
        raise UserError(f"{file}, {place}: not {layout}") from None
