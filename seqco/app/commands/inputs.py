"""What `generate` reads: one file of examples, or files and folders of documents."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from seqco.app.documents.folders import Place, files_in, is_pipe, is_system_file, place_on_disk
from seqco.app.documents.formats import check_no_markup
from seqco.common.errors import UserError, check
from seqco.common.reading.examples import Example, field_name, file_of
from seqco.common.reading.kinds import is_data, is_document

STANDARD_OUTPUT = 1  # its file descriptor


class Inputs:
    """They can be read again and again, unless one is a pipe. A document stays `unread` here."""

    def __init__(
        self,
        names: Sequence[str],
        documents: bool,
        read: Callable[[str], Iterable[Example]],
        own_files: Sequence[Path],  # that this command writes
    ) -> None:
        outputs = {place_on_disk(file) for file in own_files}
        outputs.add(place_on_disk(STANDARD_OUTPUT))
        outputs.discard(None)
        named = [Path(name) for name in names or ["-"]]
        paths = [path for path in named if place_on_disk(path) not in outputs]
        check(paths, f"{' '.join(names)} is this command's own output; name another input")
        self.read = read
        self.is_pipe = any(is_pipe(path) for path in paths)
        is_one_folder = len(paths) == 1 and paths[0].is_dir()
        self.as_documents = documents or len(paths) > 1 or is_one_folder or is_document(paths[0])
        self.root = paths[0] if is_one_folder else None  # the names in the table start from it
        self.files = all_files(paths, outputs)

    def __iter__(self) -> Iterator[Example]:
        for path in self.files:
            name = str(path.relative_to(self.root) if self.root else path)
            if not self.as_documents:
                yield from self.read(name)
            elif is_data(path):
                yield from (with_file_name(example, name) for example in self.read(str(path)))
            else:
                yield Example("", place=str(path), record={"file": name}, unread=path)


def all_files(paths: list[Path], outputs: set[Place]) -> list[Path]:
    """Each folder gives way to its files, but for the outputs and those that are named too."""
    if len(paths) > 1:  # a shell's * takes system files too
        paths = [path for path in paths if not is_system_file(path)]
    seen = outputs | {place_on_disk(path) for path in paths if path.is_file()}
    files = []
    for path in paths:
        files += files_in(path, seen) if path.is_dir() else [path]
    return files


def with_file_name(example: Example, name: str) -> Example:
    record = {"file": name}
    for key, value in example.record.items():
        record[f"{key} (input)" if field_name(key) == "file" else key] = value
    return example._replace(record=record)


def check_one_a_line(first: Sequence[Example]) -> None:
    """Refuse plain lines that may well be something else: markup, a table, or one text."""
    lines = []
    for example in first:
        if not (example.record or example.targets or example.answer or example.tags):
            lines.append(example.source.strip())
    if not lines:
        return
    file = file_of(first[0])
    check_no_markup("\n".join(lines), file)
    by_lines = "one example on each line (add --lines)"
    if looks_like_table(lines):
        as_table = "a table (name its column with --source-field)"
        raise UserError(f"{file} could be {as_table} or {by_lines}")
    if looks_like_prose(lines):
        raise UserError(f"{file} could be one document (add --documents) or {by_lines}")


def looks_like_table(lines: Sequence[str]) -> bool:
    filled = [line for line in lines if line]
    with_tabs = sum("\t" in line for line in filled)
    return len(filled) > 1 and with_tabs > len(filled) / 2


def looks_like_prose(lines: Sequence[str]) -> bool:
    """Whether they are wrapped in mid-sentence, or are paragraphs with blank lines between them."""
    if not any(line[:1].isupper() for line in lines):
        return False
    neighbours = [(line, after) for line, after in pairwise(lines) if line and after]
    if not neighbours:
        return sum(bool(line) for line in lines) > 2
    wrapped = 0
    for line, after in neighbours:
        if re.match(r"[\w,-]", line[-1]) and after[0].islower():
            wrapped += 1
    return wrapped >= len(neighbours) / 2
