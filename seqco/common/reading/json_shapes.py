"""JSON in any of its usual shapes, as a stream of records."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from seqco.common.errors import UserError, check, notice

Records = Iterator[tuple[str, dict[str, Any]]]  # each with its place, such as "line 7"

MAX_JSON = 200_000_000  # characters of a file that must be parsed whole
STARTS_JSON = re.compile(r'\s*(\[\s*)?\{\s*("[^"]*"\s*:|\}|$)|\s*\[\s*$')
SPACE = re.compile(r"\s*")


class Number(str):
    """A JSON number is text to us, spelt as it was."""


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, strict=False)


def json_records(file: str, lines: Iterable[str], names: Collection[str], is_json_lines: bool) -> Records:
    """`names` are those that a field of a record is likely to have. They show which way round a shape is."""
    values = json_values(file, lines)
    head = list(islice(values, 1))
    if head and not is_json_lines and isinstance(whole := head[0][1], dict):
        rows = as_rows(whole, names)
        head += islice(values, int(rows is not whole))  # only a file's one value can be a whole table
        if rows is not whole and len(head) == 1:
            head = [(head[0][0], rows)]
            if is_all(list, list(whole.values())) and has(whole, names):
                notice(f"{file}: reading its lists as columns; for one record of lists, put it inside [ ]", once=True)
    for place, value in chain(head, values):
        yield from unpack(value, names, file, place)


def json_values(file: str, lines: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """A value on each line; or, if the first does not fit on its line, values that are laid out freely."""
    numbered, is_first = enumerate(lines, 1), True
    for number, line in numbered:
        if not line.strip():
            continue
        try:
            values = list(parsed(line, file, number))
        except UserError:
            if not is_first:
                raise
            parts, size = [line], 0
            for _, later in numbered:
                parts.append(later)
                size += len(later) + 1
                check(size <= MAX_JSON, f"{file} is over the limit of {MAX_JSON:,} characters of JSON; use JSON Lines")
            values = list(parsed("\n".join(parts), file, number))
        is_first = False
        yield from values


def parsed(text: str, file: str, first_line: int) -> Iterator[tuple[str, Any]]:
    start, end, line = 0, 0, first_line
    try:
        while (after := SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            start, line = after, line + text.count("\n", start, after)
            value, end = DECODER.raw_decode(text, start)
            yield f"line {line}", value
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise UserError(f"{file}, line {line}: broken JSON ({error.msg}, column {error.colno}); repair it") from None
    except RecursionError:
        raise UserError(f"{file}, line {line}: JSON nested too deeply; flatten it") from None


def as_rows(value: dict[str, Any], names: Collection[str]) -> Any:
    """A table that is kept in one object, as a list of records. Any other object comes back as it is."""
    parts = list(value.values())
    if is_all(list, [value.get("columns"), value.get("data")]) and is_all(list, value["data"]):  # pandas' "split"
        if all(len(row) == len(value["columns"]) for row in value["data"]):
            return [dict(zip(map(str, value["columns"]), row)) for row in value["data"]]
    elif not has(value, names):
        if is_all(dict, parts) and has(parts[0], names):  # records under their ids
            return [{"id": key} | record for key, record in value.items()]
        lists = [part for key, part in value.items() if is_records(part, names) and key != "answers"]
        if len(lists) == 1:  # the records beside a licence, a version or the like
            return lists[0]
    if is_all(list, parts) and len(set(map(len, parts))) == 1 and has(value, names):  # columns
        return [dict(zip(value, row)) for row in zip(*parts)]
    if is_all(dict, parts) and all(column.keys() == parts[0].keys() for column in parts):  # pandas' default
        if has(value, names) or all(map(str.isdigit, parts[0])):
            return [{name: column[key] for name, column in value.items()} for key in parts[0]]
        return [{"id": key} | record for key, record in value.items()]
    return value


def unpack(value: Any, names: Collection[str], file: str, place: str) -> Records:
    """The records in an object or in a list of them, either of which may be in SQuAD's layout."""
    if isinstance(value, dict) and is_records(value.get("data"), names) and count_known(value, names) < 2:
        value = value["data"]
    is_list = isinstance(value, list)
    for number, item in enumerate(value if is_list else [value], 1):
        item_place = f"record {number}" if is_list else place
        item = {"text": item} if is_list and type(item) is str else item
        if not isinstance(item, dict):
            raise UserError(f'{file}, {item_place}: expected an object such as {{"source": ..., "target": ...}}')
        yield from squad_questions(item, file, item_place) if is_squad(item) else [(item_place, item)]


def is_all(kind: type, values: Any) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def count_known(keys: Iterable[str], names: Collection[str]) -> int:
    return sum(key.strip().casefold() in names for key in keys)


def has(record: dict[str, Any], names: Collection[str]) -> bool:
    return count_known(record, names) > 0


def is_records(value: Any, names: Collection[str]) -> bool:
    return is_all(dict, value) and (has(value[0], names) or is_squad(value[0]))


def is_squad(item: dict[str, Any]) -> bool:
    paragraphs = item.get("paragraphs", [item])
    return (
        "qas" in paragraphs[0]
        if is_all(dict, paragraphs)
        else item.keys() == {"title", "paragraphs"} and not paragraphs
    )


def squad_questions(article: dict[str, Any], file: str, place: str) -> Records:
    try:
        for paragraph in article.get("paragraphs", [article]):
            for number, asked in enumerate(paragraph["qas"], 1):
                record = {"id": asked.get("id", number), "context": paragraph["context"]}
                yield f"{place}, question {record['id']}", record | {key: asked[key] for key in ("question", "answers")}
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"{file}, {place}: not SQuAD's layout, which has context, qas, question and answers") from None
