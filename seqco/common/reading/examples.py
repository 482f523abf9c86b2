"""An example: a source text, with whatever its file says about it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from seqco.common.errors import UserError, check

Record = Mapping[str, Any]  # a row of a user's file, which may hold anything


class Example(NamedTuple):
    source: str
    targets: tuple[str, ...] = ()  # the references. Training uses the first
    answer: str = ""  # what a question should ask about
    answer_start: int = -1  # the answer's offset in the source, if it is known
    tags: tuple[str, ...] = ()  # a line from each of NQG's tag files, or "" if one is missing
    place: str = ""  # the file and the line, for messages
    record: Record = {}  # all its fields, as the file has them. A line of plain text has none
    unread: Path | None = None  # a document's file, until its text has been read into `source`
    terms: tuple[str, ...] = ()  # what a document's author set in bold


Prepare = Callable[[Example], Example]  # raises UserError for an example that a model cannot use


def all_prepared(examples: Iterable[Example], prepare: Prepare) -> Iterator[Example]:
    """None may be dropped. The error comes at the end, so that it can say how many are wrong."""
    first_error = ""
    failed = 0
    for example in examples:
        try:
            yield prepare(example)
        except UserError as error:
            first_error = first_error or str(error)
            failed += 1
    check(failed < 2, f"{failed:,} examples cannot be used. The first is {first_error}")
    check(not failed, first_error)


def input_row(example: Example) -> Record:
    """The example as a row of a table."""
    if example.record:
        return example.record
    row = {"text": example.source}
    if example.answer:
        row["answer"] = example.answer
    if example.targets:
        row["reference"] = example.targets[0]
    return row


def field_name(key: str) -> str:
    """Names of fields are compared in this form."""
    return key.strip().casefold()


def file_of(example: Example) -> str:
    file, _, _ = example.place.rpartition(", ")
    return file
