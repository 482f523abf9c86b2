"""What `generate` reads: one file of examples, or files and folders in which each text file is one document."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from seqco.common.cli.errors import UserError, check, explain, notice
from seqco.common.reading.examples import Example, kind_of
from seqco.common.reading.lines import MAX_RECORD, STDIN, TextFile

DOCUMENT = re.compile(r"(?i).*\.(txt|md)(\.gz)?")
STARTS_BLOCK = re.compile(r"\s*(#|[-*+•>|]\s|\d{1,3}[.)]\s|$)")  # a heading, an item of a list, or a blank line


class Inputs:
    """Can be read again and again, unless it is a pipe. A document that cannot be read is empty, and `failed`."""

    def __init__(
        self, names: Sequence[str], as_documents: bool, encoding: str | None, read: Callable[[str], Iterable[Example]]
    ) -> None:
        self.names, self.encoding, self.read = names or ["-"], encoding, read
        self.as_documents = as_documents or len(names) > 1 or Path(self.names[0]).is_dir()
        self.is_pipe = any(name == "-" or Path(name).exists() and not is_stored(Path(name)) for name in self.names)
        self.failed: set[str] = set()
        self.files = [found for name in self.names for found in self.files_in(Path(name))] if self.as_documents else []

    def files_in(self, path: Path) -> list[tuple[str, Path]]:
        """Each with its name in the table: a lone folder's are relative to it."""
        if not path.is_dir():
            return [(str(path), path)]
        found = [file for file in sorted(path.rglob("*")) if not file.is_dir()]
        found = [file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts)]
        if others := [file.name for file in found if not DOCUMENT.fullmatch(file.name)]:
            notice(f"{path}: left out {len(others):,} files that are not .txt or .md, such as {others[0]}")
        found = [file for file in found if DOCUMENT.fullmatch(file.name)]
        check(found, f"{path} has no .txt or .md file; save the documents as text")
        return [(str(file.relative_to(path) if len(self.names) == 1 else file), file) for file in found]

    def __iter__(self) -> Iterator[Example]:
        if not self.as_documents:
            yield from self.read(self.names[0])
        for name, path in self.files:
            try:
                if kind_of(path) == "unknown":
                    yield Example(document(TextFile(path, self.encoding)), place=str(path), record={"file": name})
                    continue
            except (UserError, OSError) as error:
                notice(f"error: {explain(error, '')}", once=True)
                self.failed.add(name)
                yield Example("", place=str(path), record={"file": name})
                continue
            yield from (one._replace(record={"file": name, **one.record}) for one in self.read(str(path)))


def is_stored(path: Path) -> bool:
    return path != STDIN and (path.is_file() or path.is_dir())


def document(file: TextFile) -> str:
    """Its text, with the lines of a wrapped paragraph joined again."""
    parts, size, before = [], 0, ""
    for line in (part for whole in file.lines() for part in whole.split("\r")):
        size += len(line) + 1
        check(size <= MAX_RECORD, f"{file} is over the limit of {MAX_RECORD:,} characters; split it")
        is_wrapped = before.strip() and not before.startswith("#") and not STARTS_BLOCK.match(line)
        parts += [" " if is_wrapped else "\n", line.strip()]
        before = line
    return "".join(parts).strip()


def looks_wrapped(examples: Sequence[Example]) -> bool:
    """Whether cased lines often stop in the middle of a sentence, which the next one goes on with."""
    lines = [one.source.strip() for one in examples if not (one.record or one.targets or one.answer or one.tags)]
    broken = [
        re.search(r"[\w,]$", line[-1:]) and after[0].islower() for line, after in pairwise(lines) if line and after
    ]
    return any(line[:1].isupper() for line in lines) and 2 * sum(map(bool, broken)) >= len(broken) > 0
