"""What `score` reads: references that may have no sources, and a system's outputs."""

import re
from collections.abc import Sequence
from pathlib import Path

from seqco.common.cli.errors import check
from seqco.common.cli.output_table import unescaped
from seqco.common.reading.corpus import scorable
from seqco.common.reading.examples import Example, aligned, kind_of, read_examples
from seqco.common.reading.fields import Wanted, listed
from seqco.common.reading.json_shapes import STARTS_JSON
from seqco.common.reading.lines import TextFile
from seqco.common.scoring.scores import check_length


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


def read_outputs(name: str, examples: Sequence[Example], encoding: str | None) -> list[str]:
    """Plain lines, or the column `output` of a table."""
    wanted = Wanted(encoding=encoding, needs_source=False, finds_partners=False, remembered={"target_field": "output"})
    outputs = []
    for row in plain_lines(name, encoding, len(examples)) or read_examples(name, wanted):
        names = [key.strip().casefold() for key in row.record]
        has_outputs = "output" in names or not names or (len(names) == 1 and names[0] in wanted.known_names())
        check(has_outputs, f"{row.place}: the fields are {listed(row.record)}; name the one to score `output`")
        text = " ".join(row.targets) if "output" in names or row.targets else row.source
        check_length(text, row.place)
        outputs.append(unescaped(text) if row.record and Path(name).suffix.lower() == ".csv" else text)
    while len(outputs) > len(examples) and not outputs[-1].strip():
        outputs.pop()
    counts = f"{name} has {len(outputs):,} lines and {examples[0].place.rpartition(', ')[0]} has {len(examples):,}"
    check(len(outputs) == len(examples), f"{counts} examples; they must match one to one")
    return outputs


def plain_lines(name: str, encoding: str | None, count: int) -> list[Example]:
    """`evaluate --outputs` writes one output a line, even into a file that is named like a table."""
    if not Path(name).is_file() or kind_of(Path(name)) in ("unknown", "parquet"):
        return []
    lines = list(TextFile(Path(name), encoding).lines())
    first = next(filter(str.strip, lines), "")
    has_fields = STARTS_JSON.match(first) or re.search(r'(?i)^\["|(^|[,;\t"])output("|[,;\t]|$)', first)
    is_plain = len(lines) == count and not has_fields
    return [Example(line, place=f"{name}, line {n}") for n, line in enumerate(lines, 1) if is_plain]
