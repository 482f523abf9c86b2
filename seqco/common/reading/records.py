"""The records of a table or of JSON, as examples."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from seqco.common.errors import UserError, notice
from seqco.common.reading.examples import Example, Record, field_name
from seqco.common.reading.fields import Fields, Records, choose_fields, describe, listed
from seqco.common.reading.lines import TextFile
from seqco.common.reading.options import FIELD_PAIRS, Wanted

# A list under one of these names is the sentences of one reference.
ONE_SUMMARY = ("summary", "highlights", "abstract")
REFERENCE_NAMES = (*FIELD_PAIRS.values(), "abstract", "reference", "references")
NO_ANSWER: tuple[object, ...] = ([], {"text": [], "answer_start": []})  # as in SQuAD 2.0
MOST_UNANSWERABLE = 2 / 3  # SQuAD 2.0's own dev set has just over half

QUOTED = re.compile(
    r"""  ' (?: [^'\\] | \\. )*+ '
        | " (?: [^"\\] | \\. )*+ "
    """,
    re.VERBOSE,
)
# Quoted texts in brackets. NumPy puts no commas between them.
SPELT_LIST = re.compile(rf"\[ \s* (?: (?:{QUOTED.pattern}) ,? \s* )*+ \]", re.VERBOSE)
BROKEN_LIST = re.compile(
    r"""\[ ['"‘“]                # it starts as a list of texts,
        (?= .* ['"’”] \] \Z )    # it ends as one,
        .* ['"’”] , \ ['"‘“] .*  # and it has a comma between two quotes
    """,
    re.VERBOSE | re.DOTALL,
)
OFFSET = re.compile(
    r"""  ([0-9]{1,9}) (?:[.,]0+)?  # a count, which a spreadsheet may write as 12.0
        | -1 (?:\.0)?               # unknown
        |                           # empty
    """,
    re.VERBOSE,
)
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def from_records(file: TextFile, records: Records, wanted: Wanted) -> Iterator[Example]:
    sample_size = 100 if file.path.is_file() else 1  # a pipe's first result should not wait
    head = list(islice(records, sample_size))
    if not head:
        return
    first_spot, first_record = head[0]
    fields = choose_fields([record for _, record in head], wanted, f"{file}, {first_spot}")
    is_obvious = list(first_record) == ["source", "target"] == [fields.source, *fields.references]
    if wanted.needs_source and not is_obvious:
        notice(f"{file}: {describe(fields, first_record, wanted)}", once=True)

    first_cells = cells_of(first_record, fields, wanted)
    total = 0
    unanswerable = 0
    misplaced = 0
    for spot, record in chain(head, records):
        total += 1
        place = f"{file}, {spot}"
        cells = cells_of(record, fields, wanted)
        if fields.source is not None and fields.source not in cells:
            cause = f"{place} has no field {fields.source}, and has {listed(record)}"
            raise UserError(f"{cause}; use one name in the whole file")
        if wanted.needs_references:
            check_same_reference(cells, first_cells, fields, place)
        if fields.answer and cells.get(fields.answer) in NO_ANSWER:
            unanswerable += 1
            if wanted.every_row:
                yield Example("", place=place, record=record)
            continue
        example = example_of(cells, fields, wanted, place)
        start = example.answer_start
        if start >= 0 and not example.source.startswith(example.answer, start):
            misplaced += 1
        yield example._replace(record=record)

    if unanswerable > MOST_UNANSWERABLE * total and not wanted.every_row:
        cause = f"{unanswerable:,} of its {total:,} questions have no answer"
        raise UserError(f"{file}: {cause}; fill in {fields.answer}, or delete those rows")
    if unanswerable:
        notice(f"{file}: left out {unanswerable:,} questions that have no answer", once=True)
    if misplaced:
        cause = f"{misplaced:,} answers are not at their answer_start"
        notice(f"{file}: {cause}, so the nearest one counts", once=True)


def cells_of(record: Record, fields: Fields, wanted: Wanted) -> Record:
    """The record under comparable names, and with the lists that its cells spell."""
    cells = {field_name(key): value for key, value in record.items()}
    if wanted.parse_lists:
        for name in cells.keys() & fields.in_use():
            cells[name] = parse_list(cells[name])
    return cells


def parse_list(value: object) -> object:
    """A list of texts that pandas, NumPy or JSON has spelt into one cell is that list."""
    if type(value) is str and SPELT_LIST.fullmatch(value):
        with suppress(ValueError):
            return json.loads(value)
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in QUOTED.findall(value)]
    return value


def check_same_reference(cells: Record, first_cells: Record, fields: Fields, place: str) -> None:
    """Refuse a reference that goes on under another usual name, as when two files were joined."""
    if not fields.references or any(cells.get(name) for name in fields.references):
        return
    name = fields.references[0]
    # Beside a reference that is only empty, "abstract" or "references" is something else.
    for other in FIELD_PAIRS.values() if name in cells else REFERENCE_NAMES:
        if cells.get(other) and not first_cells.get(other) and other != fields.source:
            cause = f"{place} has no field {name}, and has {other} instead"
            raise UserError(f"{cause}; use one name in the whole file")


def example_of(cells: Record, fields: Fields, wanted: Wanted, place: str) -> Example:
    source = ""
    if fields.source is not None:
        source = " ".join(texts(cells[fields.source], fields.source, place))
    targets: list[str] = []
    for name in fields.references:
        targets += references(cells, name, wanted.join_targets, place)
    answer = ""
    start = -1
    if fields.answer:
        offset = None
        if wanted.answer_offsets:
            offset = cells.get(f"{fields.answer}_start", cells.get("answer_start"))
        answer, start = first_answer(cells.get(fields.answer), offset, place)
    return Example(source, tuple(targets), answer, start, place=place)


def references(cells: Record, name: str, join: bool | None, place: str) -> list[str]:
    items = [text for text in texts(cells.get(name), name, place) if text.strip()]
    if not items:
        return []
    if join is None and len(items) > 1:
        join = is_one_reference(name, cells, place)
    elif join is None and BROKEN_LIST.fullmatch(items[0]):
        as_list = "a list with broken or curly quotes (repair them)"
        raise UserError(f"{place}: {name} could be {as_list} or one text (add --join-targets)")
    return ["\n".join(items)] if join else items


def is_one_reference(name: str, cells: Record, place: str) -> bool:
    """Whether a list of texts is the sentences of one reference, and not several references."""
    if name in ONE_SUMMARY:
        return True
    is_scitldr = name == "target" and "paper_id" in cells
    if name == "references" or is_scitldr:
        return False
    one = "one reference in sentences (add --join-targets)"
    several = "several references (add --no-join-targets)"
    raise UserError(f"{place}: the list in {name} could be {one} or {several}")


def texts(value: object, field: str, place: str) -> list[str]:
    """A value, or each item of a list, as text. Null and NaN are left out."""
    found = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict | list | bool | bytes):
            cause = f"{field} is neither text nor a list of texts"
            raise UserError(f"{place}: {cause}; name another field")
        is_nan = item != item
        if item is not None and not is_nan:
            found.append(str(item))
    whole = "".join(found)
    if not whole.isascii() and LONE_SURROGATE.search(whole):
        cause = f"{field} holds half of a surrogate pair, which is no character"
        raise UserError(f"{place}: {cause}; remove it")
    return found


def first_answer(value: object, start: object, place: str) -> tuple[str, int]:
    """The answer and its offset, from plain text or from either of SQuAD's layouts."""
    if isinstance(value, list):  # [{"text": ..., "answer_start": ...}, ...]
        value = value[0]
    if isinstance(value, dict):  # the hub has lists inside it
        start = value.get("answer_start")
        value = value.get("text")
    starts = texts(start, "answer_start", place) or [""]
    offset = OFFSET.fullmatch(starts[0].strip())
    if offset is None:
        fix = "correct it, or leave it empty"
        raise UserError(f"{place}: answer_start is not a count of characters; {fix}")
    answers = texts(value, "answer", place) or [""]
    return answers[0], int(offset[1] or -1)
