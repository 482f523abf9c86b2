"""The one reader: any supported file as a stream of examples. docs/data.md lists what it accepts."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, repeat, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from seqco.common.errors import UserError, check, notice
from seqco.common.flags import given
from seqco.common.reading.csv_parquet import is_header, parquet, table
from seqco.common.reading.documents import READERS, UNREADABLE
from seqco.common.reading.fields import Wanted, choose_fields, is_one_reference
from seqco.common.reading.json_shapes import MAX_JSON, STARTS_JSON, Records, json_records
from seqco.common.reading.lines import MAX_RECORD, STDIN, TextFile, suffix_of

KINDS = {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "table", ".tsv": "table"}
KINDS |= {".parquet": "parquet"} | dict.fromkeys(".xlsx .xls .ods".split(), "spreadsheet")
KINDS |= dict.fromkeys([*READERS, *UNREADABLE], "document")
PARTNER_FILES = {"source": "target", "src": "tgt", "article": "title"}
SOURCE_FILE = re.compile(rf"(.*[._-]|)({'|'.join(PARTNER_FILES)})((?:\.txt)?)((?:\.gz)?)")
TAG_FILES = ("bio", "case", "pos", "ner")  # NQG's, with one tag for each token
QUOTED = r""" '(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+" """.replace(" ", "")
SPELT_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED}),?\s*)*+\]")
BROKEN_LIST = re.compile(r"""(?s)\[['"‘“](?=.*['"’”]\]\Z).*['"’”], ['"‘“].*""")
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Example(NamedTuple):
    source: str
    targets: tuple[str, ...] = ()  # references; training uses the first
    answer: str = ""  # what a question should ask about
    answer_start: int = -1  # the answer's offset in the source, if known
    tags: tuple[str, ...] = ()  # a line from each of TAG_FILES, empty for a file that is missing
    place: str = ""  # file and line, for messages
    record: Mapping[str, Any] = {}  # all its fields, as the file has them. A line of plain text has none
    unread: Path | None = None  # a document's file, until its text has been read into `source`
    terms: tuple[str, ...] = ()  # what a document's author set in bold


def input_row(example: Example) -> Mapping[str, Any]:
    plain = {"text": example.source, "answer": example.answer, "reference": example.targets[:1] and example.targets[0]}
    return example.record or {name: value for name, value in plain.items() if value or name == "text"}


def read_examples(name: str, flags: object = None, **wishes: Any) -> Iterator[Example]:
    """Read a file, `-` for standard input, or line-aligned files as `SOURCES,TARGETS`.

    `flags` are parsed arguments or a run's settings. They and the `wishes` give the fields of `Wanted`.
    """
    wanted = Wanted(**given(Wanted, flags) | wishes)
    file, *target_files = (TextFile(path, wanted.encoding, wanted.heed_bom) for path in existing_paths(name))
    kind, lines = "lines" if target_files else kind_of(file.path), file.lines(plain=True)
    check(kind != "spreadsheet", f"{file} is a spreadsheet; save it as CSV UTF-8")
    check(kind != "document", f"{file} is a document, and this needs examples; name a CSV, JSON or plain text file")
    if kind == "unknown":
        kind, lines = kind_by_content(lines, wanted)
    elif kind in ("json", "jsonl"):
        lines = file.lines(MAX_JSON if kind == "json" else MAX_RECORD)
    if kind == "lines":
        if wanted.needs_source and (wanted.source_field or wanted.target_field):
            notice(f"{file} is plain text, so it has no fields for --source-field or --target-field", once=True)
        yield from from_lines(file, lines, target_files, wanted)
    elif kind == "table":
        rows = table(file, wanted.known_names(), wanted.source_names(), wanted.every_row)
        yield from from_records(file, rows, wanted)
    elif kind == "parquet":
        yield from from_records(file, parquet(file.path), wanted)
    else:
        yield from from_records(file, json_records(str(file), lines, wanted.known_names(), kind == "jsonl"), wanted)


def existing_paths(name: str) -> list[Path]:
    paths = [Path(name)] if "," not in name or Path(name).exists() else [Path(p).expanduser() for p in name.split(",")]
    for path in paths:
        check(path == STDIN or path.exists(), f"{path} does not exist; check the path")
        check(not path.is_dir(), f"{path} is a folder; name a file in it")
    return paths


def kind_of(path: Path) -> str:
    return KINDS.get(suffix_of(path), "unknown")


def kind_by_content(lines: Iterator[str], wanted: Wanted) -> tuple[str, Iterator[str]]:
    """The first line that is not blank decides. The lines come back whole."""
    blanks, first = 0, next(lines, None)
    while first is not None and not first.strip():
        blanks, first = blanks + 1, next(lines, None)
    if first is None:
        return "lines", repeat("", blanks)
    kind = "json" if STARTS_JSON.match(first) else "table" if is_header(first, wanted.known_names()) else "lines"
    return kind, chain(repeat("", blanks), [first], lines)


def from_records(file: TextFile, found: Records, wanted: Wanted) -> Iterator[Example]:
    head = list(islice(found, 100 if file.path.is_file() else 1))  # a pipe's first result should not wait for more
    if not head:
        return
    source, target_names, answer = choose_fields([one for _, one in head], wanted, str(file), f"{file}, {head[0][0]}")
    unanswerable = misplaced = 0
    for spot, written in chain(head, found):
        place, record = f"{file}, {spot}", {key.strip().casefold(): value for key, value in written.items()}
        check(source is None or source in record, f"{place} has no field {source}, which the first record has; add it")
        if wanted.parse_lists:
            record |= {name: unspelt(record[name]) for name in (source, answer, *target_names) if name in record}
        text = " ".join(texts(record.get(source), source, place))
        if record.get(answer) in ([], {"text": [], "answer_start": []}):  # as in SQuAD 2.0
            unanswerable += 1
            yield from [Example("", place=place, record=written)] * wanted.every_row
            continue
        targets = [one for name in target_names for one in references(record, name, wanted.join_targets, place)]
        offset = record.get(f"{answer}_start", record.get("answer_start")) if wanted.answer_offsets else None
        asked, start = first_answer(record.get(answer), offset, place) if answer else ("", -1)
        misplaced += start >= 0 and not text.startswith(asked, start)
        yield Example(text, tuple(targets), asked, start, place=place, record=written)
    if unanswerable:
        notice(f"{file}: left out {unanswerable:,} questions that have no answer", once=True)
    if misplaced:
        notice(f"{file}: {misplaced:,} answers are not at their answer_start, so the nearest one counts", once=True)


def references(record: Mapping[str, Any], name: str, join: bool | None, place: str) -> list[str]:
    items = list(filter(str.strip, texts(record.get(name), name, place)))
    if join is None and len(items) > 1:
        join = is_one_reference(name, record, place)
    elif join is None and items and BROKEN_LIST.fullmatch(items[0]):
        readings = "a list with broken or curly quotes (repair them) or one text (add --join-targets)"
        raise UserError(f"{place}: {name} could be {readings}")
    return ["\n".join(items)] if join and items else items


def unspelt(value: Any) -> Any:
    """A list of texts that pandas, NumPy or JSON has spelt into one cell is that list."""
    if type(value) is str and SPELT_LIST.fullmatch(value):
        with suppress(ValueError):
            return json.loads(value)
        with suppress(ValueError, SyntaxError):
            return list(map(ast.literal_eval, re.findall(QUOTED, value)))
    return value


def texts(value: Any, field: str, place: str) -> list[str]:
    items = [item for item in (value if isinstance(value, list) else [value]) if item is not None and item == item]
    if any(isinstance(item, dict | list | bool | bytes) for item in items):
        raise UserError(f"{place}: {field} is neither text nor a list of texts; name another field")
    items = list(map(str, items))  # the filter above took out null and NaN
    if len(whole := "".join(items)) > MAX_RECORD:
        raise UserError(f"{place}: {field} is over the limit of {MAX_RECORD:,} characters; split it")
    if not whole.isascii() and LONE_SURROGATE.search(whole):
        raise UserError(f"{place}: {field} holds half of a surrogate pair, which is no character; remove it")
    return items


def first_answer(value: Any, start: Any, place: str) -> tuple[str, int]:
    """Plain text, SQuAD's [{text, answer_start}], or the hub's {text: [], answer_start: []}."""
    value = value[0] if isinstance(value, list) else value
    text, start = (value.get("text"), value.get("answer_start")) if isinstance(value, dict) else (value, start)
    start = next(iter(texts(start, "answer_start", place)), "").strip()
    if (offset := re.fullmatch(r"([0-9]{1,9})([.,]0+)?|-1(\.0)?|", start)) is None:
        raise UserError(f"{place}: answer_start is not a count of characters; correct it, or leave it empty")
    return next(iter(texts(text, "answer", place)), ""), int(offset[1] or -1)


def from_lines(file: TextFile, lines: Iterator[str], target_files: list[TextFile], wanted: Wanted) -> Iterator[Example]:
    tag_files: dict[str, TextFile] = {}
    if wanted.finds_partners and (named := SOURCE_FILE.fullmatch(file.path.name)):
        stem, role, extension, gz = named.groups()
        names = {"target": stem + PARTNER_FILES[role] + extension + gz} | {tag: stem + tag + gz for tag in TAG_FILES}
        beside = {role: file._replace(path=file.path.with_name(name)) for role, name in names.items()}
        tag_files = {tag: beside[tag] for tag in TAG_FILES if beside[tag].path.exists()}
        target_files = target_files or [beside["target"]] * beside["target"].path.exists()
    files = [file, *target_files, *tag_files.values()]
    rows = aligned(files, [lines, *(other.lines(plain=True) for other in files[1:])])
    for number, (source, *others) in enumerate(rows, 1):
        targets = tuple(filter(str.strip, others[: len(target_files)]))
        tagged_lines = dict(zip(tag_files, others[len(target_files) :]))
        tags = tuple(tagged_lines.get(tag, "") for tag in TAG_FILES) if tag_files else ()
        source, _, answer = source.rpartition("\t") if wanted.answers and "\t" in source else (source, "", "")
        yield Example(source, targets, answer, tags=tags, place=f"{file}, line {number}")


def aligned(paths: Sequence[object], files: Sequence[Iterable[str]]) -> Iterator[tuple[str, ...]]:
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
