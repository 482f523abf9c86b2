"""What `score` reads: references, which may have no sources, and an output for each of them."""

import re
import unicodedata
from argparse import Namespace
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from seqco.app.documents.folders import natural_order
from seqco.app.table.cells import FORMULA, cell_text
from seqco.common.errors import UserError, check
from seqco.common.reading.examples import Example, field_name, file_of, input_row
from seqco.common.reading.fields import listed
from seqco.common.reading.options import Wanted
from seqco.common.reading.plain import aligned
from seqco.common.reading.reader import read_examples
from seqco.common.scoring.texts import check_length, scorable

Columns = dict[str, list[str]]
Match = tuple[str, str]  # a column of the outputs, and the column of the references that equals it

SOURCE = "source text"  # whatever its column is called
MODELS_OWN = re.compile(r"(output|score)(_\d+)?|unsupported|rank")  # columns
FILE_NAME = re.compile(
    r"""(?: .{0,200} [/\\] )?   # its folder
        ( [^/\\]{1,200} )       # its stem
        \. [a-zA-Z]{2,8}        # its suffix
    """,
    re.VERBOSE,
)


def read_references(names: Sequence[str], arguments: Namespace, answers: bool) -> list[Example]:
    """A data file's examples; or sourceless ones, from files with a reference on each line."""
    files = []
    for name in names:
        examples = list(read_examples(name, arguments, needs_source=False, answers=answers))
        if any(example.targets or example.record for example in examples):
            fix = "give one data file (see --target-field), or files of one reference a line"
            check(len(names) == 1, f"{name}: {fix}")
            return scorable(name, examples)
        files.append([f"{example.source} {example.answer}" for example in examples])

    references = []
    for number, lines in enumerate(aligned(names, files), start=1):
        targets = tuple(line for line in lines if line.strip())
        references.append(Example("", targets, place=f"{names[0]}, line {number}"))
    return scorable(names[0], references)


def read_outputs(name: str, examples: Sequence[Example], arguments: Namespace) -> list[str]:
    """Plain lines, or a table's column `output`, in the order of `examples`."""
    rows = output_rows(name, arguments)
    is_table = bool(rows) and "output" in map(field_name, rows[-1].record)
    by_columns = is_table and not arguments.by_position
    paired = by_content(rows, examples) if by_columns else None
    if paired is None:
        paired = by_position(name, rows, examples)
        column = out_of_order(paired, examples) if by_columns else None
        if column:
            cause = f"by its column {column}, its rows may not be in the references' order"
            fix = "give the references a column that identifies each row"
            raise UserError(f"{name}: {cause}; {fix}, or add --by-position if the order is right")
    return [row.targets[0] for row in paired]


def output_rows(name: str, arguments: Namespace) -> list[Example]:
    """Each row of a file of outputs, as an example whose one target is the output."""
    source_field = getattr(arguments, "source_field", None)
    wanted = Wanted(
        encoding=None if is_utf8(Path(name)) else getattr(arguments, "encoding", None),
        join_targets=True,
        needs_source=False,
        needs_references=False,
        finds_partners=False,
        every_row=True,
        remembered={"source_field": source_field, "target_field": "output"},
    )
    rows = []
    for row in read_examples(name, wanted):
        output = output_of(row, wanted.known_names())
        check_length(output, row.place)
        is_escaped = output.startswith("'") and FORMULA.match(output[1:])
        if is_escaped and name.lower().endswith(".csv"):
            output = output[1:]
        rows.append(row._replace(targets=(output,)))
    return rows


def is_utf8(path: Path) -> bool:
    """Our own outputs are UTF-8, so --encoding is only for a file that cannot be one of them."""
    content = path.read_bytes() if path.is_file() else b""
    return content == content.decode(errors="ignore").encode()


def output_of(row: Example, known_names: set[str]) -> str:
    cells = {field_name(key): value for key, value in row.record.items()}
    if type(cells.get("output")) is str:  # even if it looks like a list
        return cells["output"]
    if "output" in cells:
        return " ".join(row.targets)
    is_clear = len(cells) < 2 and cells.keys() <= known_names
    fix = "name the one to score `output`"
    check(is_clear, f"{row.place}: the fields are {listed(row.record)}; {fix}")
    return " ".join(row.targets) if row.targets else row.source


def by_position(name: str, rows: list[Example], examples: Sequence[Example]) -> list[Example]:
    while len(rows) > len(examples) and not rows[-1].targets[0].strip():
        rows.pop()  # a blank line at the end
    if len(rows) > len(examples):  # a table's empty rows
        rows = [row for row in rows if not row.record or any(row.record.values())]
    counts = f"{name} has {len(rows):,} lines and {file_of(examples[0])} has {len(examples):,}"
    check(len(rows) == len(examples), f"{counts} examples; they must match one to one")
    return rows


def by_content(rows: Sequence[Example], examples: Sequence[Example]) -> list[Example] | None:
    """Each example's row, by the columns whose values match. None, if those identify no example."""
    of_rows = columns_of(rows)
    of_examples = columns_of(examples)
    matches = identifying_columns(of_rows, of_examples)
    if not matches:
        return None
    row_keys = zip(*[of_rows[name] for name, _ in matches])
    example_keys = zip(*[of_examples[name] for _, name in matches])
    waiting: dict[tuple, deque[Example]] = defaultdict(deque)
    for row, key in zip(rows, row_keys):
        waiting[key].append(row)

    names = listed(name for _, name in matches)
    fix = "score the outputs against the file that they were made from"
    unpaired = f"has no partner with the same {names}; {fix}"
    paired = []
    for example, key in zip(examples, example_keys):
        check(waiting[key], f"{example.place} {unpaired}")
        paired.append(waiting[key].popleft())
    for left_over in waiting.values():
        for row in left_over:
            check(not row.targets[0].strip(), f"{row.place} {unpaired}")
    return paired


def identifying_columns(of_rows: Columns, of_examples: Columns) -> list[Match]:
    """First the columns with equal names. If those do not do, any with the same values too."""
    same_values = []
    for ours, theirs in product(of_rows, of_examples):
        if Counter(of_examples[theirs]) <= Counter(of_rows[ours]):
            same_values.append((ours, theirs))
    matches = [(ours, theirs) for ours, theirs in same_values if ours == theirs != SOURCE]
    if SOURCE in of_rows and SOURCE in of_examples:
        matches.append((SOURCE, SOURCE))
    if not identifies(matches, of_examples):
        matches += [match for match in same_values if identifies([match], of_examples)]
    return matches if identifies(matches, of_examples) else []


def identifies(matches: Sequence[Match], of_examples: Columns) -> bool:
    names = [name for _, name in matches]
    if SOURCE in names:  # examples that share a source share an output too
        return True
    keys = list(zip(*[of_examples[name] for name in names]))
    return bool(keys) and len(set(keys)) == len(keys)


def out_of_order(rows: Sequence[Example], examples: Sequence[Example]) -> str | None:
    """A column which suggests that row n is not example n."""
    of_rows = columns_of(rows)
    of_examples = columns_of(examples)
    for ours, theirs in product(of_rows, of_examples):
        are_files = ours == "file" and re.search("file|name|path", theirs)
        shared = set(of_rows[ours]) & set(of_examples[theirs])
        are_related = ours == theirs or are_files or len(shared) > len(rows) / 2
        if are_related and of_rows[ours] != of_examples[theirs]:
            return ours
    files = [str(row.record.get("file", "")) for row in rows]
    return "file" if files != sorted(files, key=natural_order) else None


def columns_of(examples: Sequence[Example]) -> Columns:
    """The cells' words alone, which is what survives a spreadsheet."""
    records = []
    for example in examples:
        records.append({field_name(key): value for key, value in input_row(example).items()})
    columns = {}
    for name in records[0]:
        if not MODELS_OWN.fullmatch(name):
            columns[name] = [cell_text(record.get(name)) for record in records]
    for name, cells in list(columns.items()):  # names of files also count by their stems
        files = [FILE_NAME.fullmatch(cell) for cell in cells]
        if all(files):
            columns[f"{name}'s stem"] = [file[1] for file in files if file]
    columns[SOURCE] = [cell_text(example.source) for example in examples]
    return {name: list(map(words_of, cells)) for name, cells in columns.items() if any(cells)}


def words_of(cell: str) -> str:
    plain = unicodedata.normalize("NFKC", cell).casefold()
    return " ".join(re.findall(r"\w+", plain))
