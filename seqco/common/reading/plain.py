"""Plain text with an example on each line, and the files whose lines go with it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest

from seqco.common.errors import UserError
from seqco.common.reading.examples import Example
from seqco.common.reading.lines import TextFile
from seqco.common.reading.options import Wanted

PARTNERS = {"source": "target", "src": "tgt", "article": "title"}
SOURCE_FILE = re.compile(
    r"""(?P<stem> .*[._-] | )
        (?P<role> source | src | article )
        (?P<txt> \.txt | )
        (?P<gz> \.gz | )
    """,
    re.VERBOSE,
)
TAG_FILES = ("bio", "case", "pos", "ner")  # NQG's, which have a tag for each token


def from_lines(
    file: TextFile, lines: Iterator[str], target_files: list[TextFile], wanted: Wanted
) -> Iterator[Example]:
    tag_files: dict[str, TextFile] = {}
    if wanted.finds_partners:
        tag_files = files_beside(file)
        target_file = tag_files.pop("target", None)
        if target_file and not target_files:
            target_files = [target_file]

    other_files = [*target_files, *tag_files.values()]
    other_lines = [other.lines(plain=True) for other in other_files]
    rows = aligned([file, *other_files], [lines, *other_lines])
    for number, (source, *others) in enumerate(rows, start=1):
        targets = tuple(line for line in others[: len(target_files)] if line.strip())
        tags: tuple[str, ...] = ()
        if tag_files:
            line_of = dict(zip(tag_files, others[len(target_files) :]))
            tags = tuple(line_of.get(tag, "") for tag in TAG_FILES)
        answer = ""
        if wanted.answers and "\t" in source:
            source, _, answer = source.rpartition("\t")
        yield Example(source, targets, answer, tags=tags, place=f"{file}, line {number}")


def files_beside(file: TextFile) -> dict[str, TextFile]:
    """For x.source, those of x.target, x.bio and so on that exist, under "target", "bio", ..."""
    name = SOURCE_FILE.fullmatch(file.path.name)
    if not name:
        return {}
    endings = {tag: tag for tag in TAG_FILES}
    endings["target"] = PARTNERS[name["role"]] + name["txt"]
    found = {}
    for role, ending in endings.items():
        path = file.path.with_name(name["stem"] + ending + name["gz"])
        if path.exists():
            found[role] = file._replace(path=path)
    return found


def aligned(names: Sequence[object], files: Sequence[Iterable[str]]) -> Iterator[tuple[str, ...]]:
    """Line n of every file together. Blank lines after a file's last example do not count."""
    rows = zip_longest(*files)
    for number, row in enumerate(rows):
        if None in row:
            check_rest_is_blank(names, number, chain([row], rows))
            return
        yield row


def check_rest_is_blank(
    names: Sequence[object], shortest: int, rest: Iterable[Sequence[str | None]]
) -> None:
    counts = [shortest] * len(names)
    for number, row in enumerate(rest, start=shortest + 1):
        for column, line in enumerate(row):
            if line and line.strip():
                counts[column] = number
    if max(counts) > shortest:
        listing = " and ".join(f"{name} has {count:,}" for name, count in zip(names, counts))
        raise UserError(f"the files must have one line per example, but {listing}")
