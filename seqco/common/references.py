"""What `score` reads: references that may have no sources, and a system's outputs."""

from collections.abc import Sequence
from pathlib import Path

from seqco.common.corpus import scorable
from seqco.common.errors import check
from seqco.common.examples import Example, aligned, read_examples
from seqco.common.fields import Wanted, listed
from seqco.common.scores import check_length
from seqco.common.sheets import unescaped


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
    for row in read_examples(name, wanted):
        names = [key.strip().casefold() for key in row.record]
        has_outputs = "output" in names or not names or (len(names) == 1 and names[0] in wanted.known_names())
        check(has_outputs, f"{row.place}: the fields are {listed(row.record)}; name the one to score `output`")
        text = " ".join(row.targets) if "output" in names or row.targets else row.source
        check_length(text, row.place)
        outputs.append(unescaped(text) if Path(name).suffix.lower() == ".csv" else text)
    while len(outputs) > len(examples) and not outputs[-1].strip():
        outputs.pop()
    counts = f"{name} has {len(outputs):,} lines and {examples[0].place.rpartition(', ')[0]} has {len(examples):,}"
    check(len(outputs) == len(examples), f"{counts} examples; they must match one to one")
    return outputs
