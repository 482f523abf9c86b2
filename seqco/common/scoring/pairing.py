"""What `score` reads: references that may have no sources, and a system's outputs, each with its own reference."""

import re
import unicodedata
from argparse import Namespace
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from seqco.common.cli.table import FORMULA, csv_cell
from seqco.common.errors import UserError, check
from seqco.common.reading.examples import Example, aligned, input_row, read_examples
from seqco.common.reading.fields import Wanted, listed
from seqco.common.reading.inputs import natural_order
from seqco.common.scoring.scores import check_length, scorable

SOURCE = "source text"  # whatever its column is called
OURS = re.compile(r"(output|score)(_\d+)?|unsupported|rank")  # the columns that a model fills
FILE_NAME = re.compile(r'(?:.{0,200}[/\\])?([^/\\]{1,200})\.[a-zA-Z]{2,8}"?')


def read_references(names: Sequence[str], arguments: Namespace, answers: bool) -> list[Example]:
    """A data file's examples, or sourceless ones from plain files that each hold one reference a line."""
    files = [list(read_examples(name, arguments, needs_source=False, answers=answers)) for name in names]
    for name, examples in zip(names, files):
        if any(example.targets or example.record for example in examples):
            check(len(files) == 1, f"{name}: give one data file (see --target-field), or files of one reference a line")
            return scorable(name, examples)
    rows = enumerate(aligned(names, [[f"{one.source} {one.answer}" for one in examples] for examples in files]), 1)
    references = (Example("", tuple(filter(str.strip, row)), place=f"{names[0]}, line {n}") for n, row in rows)
    return scorable(names[0], references)


def read_outputs(name: str, examples: Sequence[Example], arguments: Namespace) -> list[str]:
    """Plain lines, or the column `output` of a table, in the order of `examples`."""
    # Our own outputs are UTF-8, so --encoding is only for a file that cannot be one of them.
    content = Path(name).read_bytes() if "encoding" in arguments and Path(name).is_file() else b""
    encoding = arguments.encoding if content != content.decode(errors="ignore").encode() else None
    remembered = {"source_field": getattr(arguments, "source_field", None), "target_field": "output"}
    wanted = Wanted(
        encoding=encoding,
        join_targets=True,
        needs_source=False,
        finds_partners=False,
        every_row=True,
        remembered=remembered,
    )
    rows, is_table = [], False
    for row in read_examples(name, wanted):
        cells = {key.strip().casefold(): value for key, value in row.record.items()}
        is_table = "output" in cells
        is_clear = is_table or (len(cells) < 2 and cells.keys() <= wanted.known_names())
        check(is_clear, f"{row.place}: the fields are {listed(row.record)}; name the one to score `output`")
        text = " ".join(row.targets) if is_table or row.targets else row.source
        text = cells["output"] if type(cells.get("output")) is str else text  # even if it looks like a list
        check_length(text, row.place)
        is_escaped = name.lower().endswith(".csv") and text.startswith("'") and FORMULA.match(text[1:])
        rows.append(row._replace(targets=(text[1:] if is_escaped else text,)))
    is_keyed = is_table and not arguments.by_position
    if is_keyed and (paired := by_content(rows, examples)):
        return [row.targets[0] for row in paired]

    while len(rows) > len(examples) and not rows[-1].targets[0].strip():
        rows.pop()
    if len(rows) > len(examples):  # a table's empty rows
        rows = [row for row in rows if not row.record or any(row.record.values())]
    counts = f"{name} has {len(rows):,} lines and {examples[0].place.rpartition(', ')[0]} has {len(examples):,}"
    check(len(rows) == len(examples), f"{counts} examples; they must match one to one")
    if is_keyed and (column := out_of_order(rows, examples)):
        fix = "give the references a column that identifies each row, or add --by-position if the order is right"
        raise UserError(f"{name}: by its column {column}, its rows may not be in the references' order; {fix}")
    return [row.targets[0] for row in rows]


def by_content(rows: Sequence[Example], examples: Sequence[Example]) -> list[Example]:
    """Each example's row, found by the columns whose values match. Nothing, if those do not identify an example."""
    ours, theirs = columns_of(rows), columns_of(examples)

    def identify(keys: list[tuple[str, str]]) -> bool:  # examples with one source have one output, too
        return any(name == SOURCE for _, name in keys) or len(set(zip(*(theirs[name] for _, name in keys)))) == len(
            examples
        )

    matching = [(a, b) for a, b in product(ours, theirs) if Counter(theirs[b]) <= Counter(ours[a])]
    keys = [(name, name) for name in theirs if (name, name) in matching or (name == SOURCE and name in ours)]
    if not identify(keys):
        keys += [key for key in matching if identify([key])]
    if not identify(keys):
        return []
    waiting = defaultdict[tuple, deque[Example]](deque)
    for row, key in zip(rows, zip(*(ours[name] for name, _ in keys))):
        waiting[key].append(row)
    paired = [waiting[key].popleft() if waiting[key] else None for key in zip(*(theirs[name] for _, name in keys))]
    unpaired = [example for example, row in zip(examples, paired) if row is None]
    unpaired += [row for queue in waiting.values() for row in queue if row.targets[0].strip()]
    if unpaired:
        fix = "score the outputs against the file that they were made from"
        raise UserError(f"{unpaired[0].place} has no partner with the same {listed(name for _, name in keys)}; {fix}")
    return list(filter(None, paired))


def out_of_order(rows: Sequence[Example], examples: Sequence[Example]) -> str | None:
    """A column which says that row n is not example n."""
    ours, theirs = columns_of(rows), columns_of(examples)
    for a, b in product(ours, theirs):
        are_files = a == "file" and re.search("file|name|path", b)
        if (a == b or are_files or 2 * len({*ours[a]} & {*theirs[b]}) > len(rows)) and ours[a] != theirs[b]:
            return a
    files = [str(row.record.get("file", "")) for row in rows]
    return "file" if files != sorted(files, key=natural_order) else None


def columns_of(examples: Sequence[Example]) -> dict[str, list[str]]:
    """The cells' words alone, which is what survives a spreadsheet. Names of files also count by their stems."""
    records = [{name.strip().casefold(): cell for name, cell in input_row(one).items()} for one in examples]
    columns = {name: [csv_cell(one.get(name)) for one in records] for name in records[0] if not OURS.fullmatch(name)}
    for name, cells in list(columns.items()):
        if all(stems := list(map(FILE_NAME.fullmatch, cells))):
            columns[f"{name}'s stem"] = [stem[1] for stem in stems if stem]
    columns[SOURCE] = [csv_cell(one.source) for one in examples]
    return {name: list(map(words_of, cells)) for name, cells in columns.items() if any(cells)}


def words_of(cell: str) -> str:
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", cell).casefold()))
