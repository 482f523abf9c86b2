"""The one reader: any supported file as a stream of examples. docs/data.md lists what it accepts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from seqco.common import records
from seqco.common.errors import UserError, check, notice
from seqco.common.lines import MAX_RECORD, STDIN, read_lines
from seqco.common.settings import Reading

FIELD_PAIRS = [
    ("article", "highlights"),
    ("document", "summary"),
    ("source", "target"),
    ("text", "summary"),
    ("dialogue", "summary"),
    ("original", "compressed"),
    ("sentence", "question"),
    ("context", "question"),
]
ANSWER_FIELDS = ("answer", "answers")
PARTNER_FILES = {"source": "target", "src": "tgt", "article": "title"}
SOURCE_FILE = re.compile(rf"(.*[._-]|)({'|'.join(PARTNER_FILES)})((?:\.txt)?)((?:\.gz)?)")
TAG_FILES = ("bio", "case", "pos", "ner")  # NQG's, with one tag for each token
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Example(NamedTuple):
    source: str
    targets: tuple[str, ...] = ()  # references; training uses the first
    answer: str = ""  # what a question should ask about
    answer_start: int = -1  # the answer's offset in the source, if known
    tags: tuple[str, ...] = ()  # a line from each of TAG_FILES, empty for a file that is missing
    place: str = ""  # file and line, for messages
    has_fields: bool = False  # it is a record, and not a line of plain text


def read_examples(
    name: str, reading: Reading, answers: bool = False, answer_field: str | None = None
) -> Iterator[Example]:
    """Read a file, `-` for standard input, or line-aligned files as `SOURCES,TARGETS`.

    With `answers`, a record's answer is read too, as is what follows the last tab in a line of plain text.
    Nothing is read until an example is asked for, so a wrong model is reported before a pipe is waited for.
    """
    path, *target_paths = existing_paths(name)
    found = None if target_paths else read_records(path, reading)
    if found is None:
        lines = read_lines(path, plain=True)
        first = next(lines, None)
        if first is None or target_paths or not records.is_json_object(first):
            lines = chain([] if first is None else [first], lines)
            yield from from_lines(path, lines, target_paths, answers)
            return
        found = records.json_lines(path, chain([first], lines))  # JSON Lines under another name, or in a pipe
    yield from from_records(path, found, reading, [answer_field] if answer_field else ANSWER_FIELDS * answers)


def existing_paths(name: str) -> list[Path]:
    paths = [Path(name)] if "," not in name or Path(name).exists() else [Path(p).expanduser() for p in name.split(",")]
    for path in paths:
        check(path == STDIN or path.exists(), f"{path} does not exist; check the path")
        check(not path.is_dir(), f"{path} is a folder; name a file in it")
    return paths


def read_records(path: Path, reading: Reading) -> records.Records | None:
    match Path(path.name.lower().removesuffix(".gz")).suffix:
        case ".jsonl" | ".ndjson":
            return records.json_lines(path, read_lines(path))
        case ".json":
            return records.json_file(path)
        case ".csv" | ".tsv":
            names = [reading.source_field.casefold()] if reading.source_field else dict(FIELD_PAIRS)
            return records.table(path, names)
        case ".parquet":
            return records.parquet(path)
        case ".xlsx" | ".xls" | ".ods":
            raise UserError(f"{path} is a spreadsheet; save it as CSV UTF-8")
    return None


def from_records(
    path: Path, found: records.Records, reading: Reading, answer_names: Sequence[str]
) -> Iterator[Example]:
    fields, unanswerable = None, 0
    for spot, record in found:
        place = f"{path}, {spot}"
        source, target, answer = fields = fields or choose_fields(list(record), reading, answer_names, place)
        record = {key.strip().casefold(): value for key, value in record.items()}
        if source not in record:
            raise UserError(f"{place} has no field {source}, which the first record has; add it")
        if record.get(answer) in ([], {"text": [], "answer_start": []}):
            unanswerable += 1  # as in SQuAD 2.0
            continue
        targets = tuple(filter(str.strip, texts(record.get(target), target, place)))
        text = " ".join(texts(record[source], source, place))
        yield Example(text, targets, *first_answer(record.get(answer), place), place=place, has_fields=True)
    if unanswerable:
        notice(f"{path}: left out {unanswerable:,} questions that have no answer")


def choose_fields(keys: list[str], reading: Reading, answer_names: Sequence[str], place: str) -> tuple[str, str, str]:
    """The source, target and answer fields: those that flags name, else the usual names if they leave no doubt."""
    present = [key.strip().casefold() for key in keys]
    listing = f"{place}: the fields are {', '.join(key[:30] for key in keys[:20])}"

    def choose(role: str, named: str | None, usual: Iterable[str]) -> str:
        options = [name for name in dict.fromkeys([named.casefold()] if named else usual) if name in present]
        check(options or not named, f"{listing}; --{role}-field {named} is not among them")
        check(sum(map(present.count, options)) < 2, f"{listing}; several could be the {role}: choose by --{role}-field")
        return options[0] if options else ""

    pairs = [pair for pair in FIELD_PAIRS if pair[0] in present and pair[1] in present] or FIELD_PAIRS
    named_target = (reading.target_field or "").casefold()
    source = choose("source", reading.source_field, (name for name, _ in pairs if name != named_target))
    check(source, f"{listing}; name yours with --source-field and --target-field (a table needs a header row)")
    pairs = [pair for pair in pairs if pair[0] == source and pair[1] in present] or FIELD_PAIRS
    target = choose("target", reading.target_field, (name for _, name in pairs if name != source))
    answer = choose("answer", answer_names[0] if len(answer_names) == 1 else None, answer_names)
    return source, target or "(target)", answer or "(answer)"  # stand-ins, as a column's name may be empty


def texts(value: Any, field: str, place: str) -> list[str]:
    items = [item for item in (value if isinstance(value, list) else [value]) if item is not None and item == item]
    if any(isinstance(item, dict | list | bool | bytes) for item in items):
        raise UserError(f"{place}: {field} is neither text nor a list of texts; name another field")
    items = [str(item) for item in items]  # the filter above took out null and NaN
    if sum(map(len, items)) > MAX_RECORD:
        raise UserError(f"{place}: {field} is over the limit of {MAX_RECORD:,} characters; split it")
    if any(not item.isascii() and LONE_SURROGATE.search(item) for item in items):
        raise UserError(f"{place}: {field} holds half of a surrogate pair, which is no character; remove it")
    return items


def first_answer(value: Any, place: str) -> tuple[str, int]:
    """Plain text, SQuAD's [{text, answer_start}], or the hub's {text: [], answer_start: []}."""
    value = value[0] if isinstance(value, list) else value
    text, start = (value.get("text"), value.get("answer_start")) if isinstance(value, dict) else (value, None)
    offset = next(iter(texts(start, "answer_start", place)), "")
    return next(iter(texts(text, "answer", place)), ""), int(offset) if re.fullmatch("[0-9]{1,9}", offset) else -1


def from_lines(path: Path, lines: Iterator[str], target_paths: list[Path], tab_answers: bool) -> Iterator[Example]:
    tag_paths: dict[str, Path] = {}
    if named := SOURCE_FILE.fullmatch(path.name):
        stem, role, extension, gz = named.groups()
        partner = path.with_name(stem + PARTNER_FILES[role] + extension + gz)
        target_paths = target_paths or ([partner] if partner.exists() else [])
        tag_paths = {tag: tagged for tag in TAG_FILES if (tagged := path.with_name(stem + tag + gz)).exists()}
    paths, name = [path, *target_paths, *tag_paths.values()], "standard input" if path == STDIN else str(path)
    files = [lines, *(read_lines(other, plain=True) for other in paths[1:])]
    for number, (source, *others) in enumerate(aligned(paths, files), 1):
        targets = tuple(filter(str.strip, others[: len(target_paths)]))
        tagged_lines = dict(zip(tag_paths, others[len(target_paths) :]))
        tags = tuple(tagged_lines.get(tag, "") for tag in TAG_FILES) if tag_paths else ()
        source, _, answer = source.rpartition("\t") if tab_answers and "\t" in source else (source, "", "")
        yield Example(source, targets, answer, tags=tags, place=f"{name}, line {number}")


def aligned(paths: Sequence[Path | str], files: Sequence[Iterable[str]]) -> Iterator[tuple[str, ...]]:
    """Line n of every file together. Blank lines after a file's last example do not count."""
    rows = zip_longest(*files)
    for number, row in enumerate(rows):
        if None in row:
            counts = [number] * len(files)
            for later, extra in enumerate(chain([row], rows), number + 1):
                counts = [later if line and line.strip() else count for line, count in zip(extra, counts)]
            listing = " and ".join(f"{path} has {count:,}" for path, count in zip(paths, counts))
            check(max(counts) == number, f"the files must have one line per example, but {listing}")
            return
        yield row
