"""What `generate` reads: one file of examples, or files and folders in which each text file is one document."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from seqco.common.cli.errors import UserError, check, explain, notice
from seqco.common.reading.examples import Example, kind_of
from seqco.common.reading.lines import MAX_RECORD, TextFile
from seqco.common.reading.listing import documents_in, is_stored, place_on_disk
from seqco.common.reading.prose import markdown_prose, plain_prose

MARKDOWN = re.compile(r"(?i)\.(md|markdown)(\.gz)?$")
FAILED = "failed"
RETRY = ". With --out, add --resume to that: it reads only the files that failed so, and leaves the others as they are"
Reader = Callable[[str], Iterable[Example]]


class Inputs:
    """Can be read again and again, unless it is a pipe. A document comes as its name alone, until it is `loaded`."""

    def __init__(
        self, names: Sequence[str], as_documents: bool, encoding: str | None, read: Reader, own: Sequence[Path] = ()
    ) -> None:
        self.seen = set(filter(None, [*map(place_on_disk, own), place_on_disk(1)]))  # 1 is standard output
        self.names = [name for name in names if place_on_disk(Path(name)) not in self.seen] if names else ["-"]
        check(self.names, f"{' '.join(names)} is this command's own output; name another input")
        self.encoding, self.read, self.failed = encoding, read, set[str]()
        self.as_documents = as_documents or len(self.names) > 1 or Path(self.names[0]).is_dir()
        self.is_pipe = not all(map(is_stored, map(Path, self.names)))
        self.seen.update(filter(None, map(place_on_disk, filter(Path.is_file, map(Path, self.names)))))
        self.files = [found for name in self.names for found in self.files_in(Path(name))] if self.as_documents else []
        self.seen.clear()
        self.documents = {name: path for name, path in self.files if kind_of(path) == "unknown"}
        self.encodings: dict[str, str | None] = {}  # of the documents that `encoding` is not for
        self.digests: dict[str, str] = {}  # of those that have been loaded

    def files_in(self, path: Path) -> list[tuple[str, Path]]:
        """Each with its name in the table: a lone folder's are relative to it."""
        if not path.is_dir():
            return [(str(path), path)]
        found = documents_in(path, self.seen, self.fail)
        return [(str(file.relative_to(path) if len(self.names) == 1 else file), file) for file in found]

    def __iter__(self) -> Iterator[Example]:
        if not self.as_documents:
            if MARKDOWN.search(self.names[0]):
                notice(f"each line of {self.names[0]} is taken as a text; for its prose, add --documents", once=True)
            yield from self.read(self.names[0])
        for name, path in self.files:
            if name in self.documents:
                listed = Example("", place=str(path), record={"file": name})
                yield listed if not self.is_pipe or is_stored(path) else self.loaded(listed, is_due=True)
                continue
            for one in self.read(str(path)):
                cells = {key + " (input)" * (key.strip().lower() == "file"): cell for key, cell in one.record.items()}
                yield one._replace(record={"file": name, **cells})

    def name_of(self, example: Example) -> str | None:
        """If it is a document."""
        name = str(example.record.get("file"))
        return name if name in self.documents else None

    def loaded(self, example: Example, is_due: bool = False) -> Example:
        """With its text. One that cannot be read stays empty, and has `failed`. A pipe is read as it is listed."""
        if (name := self.name_of(example)) is None:
            return example
        try:
            self.digests[name] = self.digest_of(example, name)
            if is_stored(path := self.documents[name]) or is_due:
                text = document(TextFile(path, self.encodings.get(name, self.encoding)))
                source, terms = markdown_prose(text) if MARKDOWN.search(path.name) else (plain_prose(text), ())
                return example._replace(source=source, terms=terms)
        except (UserError, OSError) as error:
            self.digests[name] = FAILED
            self.fail(name, error)
        return example

    def digest_of(self, example: Example, name: str) -> str:
        if not is_stored(self.documents[name]):
            return hashlib.sha256(example.source.encode()).hexdigest()[:32]
        with open(self.documents[name], "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]

    def is_unchanged(self, example: Example, digests: Mapping[str, str]) -> bool:
        with suppress(OSError):
            return (name := self.name_of(example)) is None or self.digest_of(example, name) == digests.get(name)
        return False

    def new_digests(self) -> dict[str, str]:
        digests, self.digests = self.digests, {}
        return digests

    def fail(self, name: str, error: Exception) -> None:
        message = f"error: {explain(error, '')}"
        notice(message + RETRY * ("--encoding" in message and len(self.documents) > 1), once=True)
        self.failed.add(name)


def document(file: TextFile) -> str:
    parts, size = [], 0
    for line in file.lines():
        size += len(line) + 1
        check(size <= MAX_RECORD, f"{file} is over the limit of {MAX_RECORD:,} characters; split it")
        parts.append(line)
    return "\n".join(parts).replace("\xa0", " ")


def looks_wrapped(examples: Sequence[Example]) -> bool:
    """Whether cased lines often stop in the middle of a sentence, which the next one goes on with."""
    lines = [one.source.strip() for one in examples if not (one.record or one.targets or one.answer or one.tags)]
    broken = [
        re.search(r"[\w,]$", line[-1:]) and after[0].islower() for line, after in pairwise(lines) if line and after
    ]
    return any(line[:1].isupper() for line in lines) and 2 * sum(map(bool, broken)) >= len(broken) > 0
