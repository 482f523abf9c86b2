"""What `score` reads: references that may have no sources, and a system's outputs, each with its own reference."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from seqco.common.cli.errors import UserError, check, notice
from seqco.common.cli.output_table import csv_cell, unescaped
from seqco.common.reading.corpus import scorable
from seqco.common.reading.examples import Example, aligned, input_row, kind_of, read_examples
from seqco.common.reading.fields import Wanted, listed
from seqco.common.reading.json_shapes import STARTS_JSON
from seqco.common.reading.lines import TextFile
from seqco.common.reading.listing import natural_order
from seqco.common.scoring.scores import check_length

SOURCE = "source text"  # whatever its column is called


def read_references(names: Sequence[str], wanted: Wanted) -> list[Example]:
    """A data file's examples, or sourceless ones from plain files that each hold one reference a line."""
    files = [list(read_examples(name, wanted)) for name in names]
    if len(files) == 1 and any(example.targets or example.has_fields for example in files[0]):
        return scorable(names[0], files[0])
    for name, examples in zip(names, files):
        is_plain = not any(example.targets or example.has_fields for example in examples)
        check(is_plain, f"{name}: give one data file (see --target-field), or plain files with one reference a line")
    rows = enumerate(aligned(names, [[f"{one.source} {one.answer}" for one in examples] for examples in files]), 1)
    references = (Example("", tuple(filter(str.strip, row)), place=f"{names[0]}, line {n}") for n, row in rows)
    return scorable(names[0], references)


def read_outputs(name: str, examples: Sequence[Example], reading: Wanted) -> list[str]:
    """Plain lines, or the column `output` of a table, in the order of `examples`."""
    encoding = reading.encoding if reading.encoding and is_foreign(Path(name)) else None
    remembered = {"source_field": reading.source_field, "target_field": "output"}
    wanted = Wanted(encoding=encoding, needs_source=False, finds_partners=False, every_row=True, remembered=remembered)
    rows = []
    for row in plain_lines(name, encoding, len(examples)) or read_examples(name, wanted):
        names = list(cells := {key.strip().casefold(): value for key, value in row.record.items()})
        has_outputs = "output" in names or not names or (len(names) == 1 and names[0] in wanted.known_names())
        check(has_outputs, f"{row.place}: the fields are {listed(row.record)}; name the one to score `output`")
        text = " ".join(row.targets) if "output" in names or row.targets else row.source
        text = cells["output"] if type(cells.get("output")) is str else text  # even if it looks like a list
        check_length(text, row.place)
        rows.append(row._replace(targets=(unescaped(text) if names and name.lower().endswith(".csv") else text,)))
    if (
        rows
        and "output" in names
        and any(one.source or one.record for one in examples)
        and (paired := by_content(rows, examples))
    ):
        return [row.targets[0] for row in paired]
    while len(rows) > len(examples) and not rows[-1].targets[0].strip():
        rows.pop()
    if len(rows) > len(examples):  # a table's empty rows
        rows = [row for row in rows if not row.record or any(row.record.values())]
    counts = f"{name} has {len(rows):,} lines and {examples[0].place.rpartition(', ')[0]} has {len(examples):,}"
    check(len(rows) == len(examples), f"{counts} examples; they must match one to one")
    if (files := [str(row.record.get("file", "")) for row in rows]) != sorted(files, key=natural_order):
        notice(f"{name} is paired by position, and its files are not in order; give references with a `file` column")
    return [row.targets[0] for row in rows]


def is_foreign(path: Path) -> bool:
    """Our own outputs are UTF-8, so --encoding is only for a file that cannot be one of them."""
    return path.is_file() and (content := path.read_bytes()) != content.decode(errors="ignore").encode()


def by_content(rows: Sequence[Example], examples: Sequence[Example]) -> list[Example]:
    """Each example's row, found by the columns that both have. Nothing, if they share neither a source nor an id."""
    ours, theirs = ([identifying(one) for one in side] for side in (rows, examples))
    shared = [name for name in theirs[0] if name in ours[0] and name != "output"]
    values = {name: [Counter(one.get(name) for one in side) for side in (ours, theirs)] for name in shared}
    agreeing = [name for name, (have, needed) in values.items() if any(needed) and needed <= have]
    deciding = [SOURCE] if all(map(any, values[SOURCE])) else [name for name in shared if name in ("id", "file")]
    if not deciding and not agreeing:
        return []
    for names in (dict.fromkeys(deciding + agreeing), deciding or agreeing):
        waiting = defaultdict[tuple, deque[Example]](deque)
        for row, cells in zip(rows, ours):
            waiting[tuple(map(cells.get, names))].append(row)
        queues = (waiting[tuple(map(cells.get, names))] for cells in theirs)
        paired = [queue.popleft() if queue else None for queue in queues]
        unpaired = [example for example, row in zip(examples, paired) if row is None]
        unpaired += [row for queue in waiting.values() for row in queue if row.targets[0].strip()]
        if not unpaired:
            return list(filter(None, paired))
    fix = "score the outputs against the file that they were made from"
    raise UserError(f"{unpaired[0].place} has no partner with the same {', '.join(names)}; {fix}")


def identifying(example: Example) -> dict[str, str]:
    """Its cells' words alone, which is what survives a table and a spreadsheet."""
    cells = {name.strip().casefold(): value for name, value in input_row(example).items()} | {SOURCE: example.source}
    texts = {name: unicodedata.normalize("NFKC", csv_cell(value)).casefold() for name, value in cells.items()}
    return {name: " ".join(re.findall(r"\w+", text)) for name, text in texts.items()}


def plain_lines(name: str, encoding: str | None, count: int) -> list[Example]:
    """`evaluate --outputs` writes one output a line, even into a file that is named like a table."""
    if not Path(name).is_file() or kind_of(Path(name)) in ("unknown", "parquet"):
        return []
    lines = list(TextFile(Path(name), encoding).lines())
    first = next(filter(str.strip, lines), "")
    has_fields = STARTS_JSON.match(first) or re.search(r'(?i)^\["|(^|[,;\t"])output("|[,;\t]|$)', first)
    is_plain = len(lines) == count and not has_fields
    return [Example(line, place=f"{name}, line {n}") for n, line in enumerate(lines, 1) if is_plain]
