"""`generate`, `evaluate` and `score`: the parts that are the same for both papers."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from seqco.common.errors import check, notice, one_line, progress_bar
from seqco.common.examples import Example, aligned, read_examples
from seqco.common.flags import Parser, add_flags
from seqco.common.lines import read_lines
from seqco.common.settings import Reading

if TYPE_CHECKING:
    from seqco.common.processes import World

T = TypeVar("T")

WINDOW = 8  # batches that are read, sorted by length and decoded before their results are written


def command_parser(name: str, models: str, reading: type, decoding: type) -> tuple[Parser, Any]:
    """The parser, and its subcommands for a paper to add to."""
    parser = Parser(prog=name, description=f"Run and score models. `{name} COMMAND --help` lists a command's flags.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    generate = commands.add_parser("generate", help="write one line for each example")
    evaluate = commands.add_parser("evaluate", help="generate, then score")
    score = commands.add_parser("score", help="score outputs that you have")
    for command in (generate, evaluate):
        command.add_argument("model", metavar="MODEL", help=models)
        command.add_argument("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
        command.add_argument("--precision", choices=["fp32", "bf16"], default="fp32", help="(default: fp32)")
        add_flags(command, decoding)
    generate.add_argument("file", metavar="FILE", nargs="?", default="-", help="(default: standard input)")
    evaluate.add_argument("file", metavar="FILE", help="examples with references")
    evaluate.add_argument("--outputs", metavar="NEW_FILE", type=Path, help="keep the scored outputs, one a line")
    score.add_argument("outputs", metavar="OUTPUTS", type=Path, help="one output a line")
    score.add_argument("references", metavar="REFERENCES", nargs="+", help="a data file, or files of one a line")
    for command in (evaluate, score):
        command.add_argument("--against", metavar="OTHER_OUTPUTS", type=Path, help="add a paired bootstrap test")
        command.add_argument("--limited-recall", action="store_true", help="NYT's ROUGE, in place of F1")
        command.add_argument("--json", action="store_true", help="print one JSON object")
    for command in (generate, evaluate, score):
        add_flags(command, reading)
    return parser, commands


def decode_in_windows(
    work: Callable[[Sequence[Example]], Sequence[T]],
    examples: Iterable[Example],
    batch_size: int,
    world: "World",
    cut: Counter[str],
) -> Iterator[T]:
    """Results in order as they come, with a progress bar once the work has taken a while. `work` adds to `cut`."""
    total = len(examples) if isinstance(examples, Sequence) else None
    size = 1 if total is None and sys.stdin.isatty() else WINDOW * batch_size * world.size  # a typist wants answers
    remaining, count = iter(examples), 0
    cut.clear()
    with progress_bar(" examples", total, hidden=size == 1) as bar:
        while window := list(islice(remaining, size)):
            results, count = world.map(work, window), count + len(window)
            if sys.stdout.isatty() and sys.stderr.isatty():
                bar.clear()
            yield from results
            bar.update(len(window))
    for part, number in sum(world.gather(cut), Counter()).items():
        limit = "--max-source-length" if part == "sources" else "--max-length"
        notice(f"{number:,} of {count:,} {part} ({number / count:.1%}) were cut at {limit}")


def inputs(arguments: argparse.Namespace, examples: Iterable[Example], world: "World") -> Iterable[Example]:
    """A file is read whole, so that a mistake on its last line stops the command before any long work."""
    check(arguments.file != "-" or world.size == 1, "several processes cannot share standard input; name a file")
    return examples if arguments.file == "-" else list(examples)


def print_lines(lines: Iterable[str], world: "World") -> None:
    for line in lines:
        if world.rank == 0:
            print(one_line(line), flush=True)


def read_references(names: Sequence[str], reading: Reading) -> list[Example]:
    """A data file's examples, or sourceless ones from plain files that each hold one reference a line."""
    from seqco.common.corpus import scorable

    files = [list(read_examples(name, reading)) for name in names]
    if len(files) == 1 and any(example.targets for example in files[0]):
        return scorable(names[0], files[0])
    for name, examples in zip(names, files):
        is_plain = not any(example.targets or example.has_fields for example in examples)
        check(is_plain, f"{name}: give one data file (see --target-field), or plain files with one reference a line")
    rows = enumerate(aligned(names, [[example.source for example in examples] for examples in files]), 1)
    references = (Example("", tuple(filter(str.strip, row)), place=f"{names[0]}, line {n}") for n, row in rows)
    return scorable(names[0], references)


def read_outputs(path: Path | None, examples: Sequence[Example]) -> list[str]:
    from seqco.common.scores import check_length

    if path is None:
        return []
    lines = list(read_lines(path, plain=True))
    while len(lines) > len(examples) and not lines[-1].strip():
        lines.pop()
    counts = f"{path} has {len(lines):,} lines and {examples[0].place.rpartition(', ')[0]} has {len(examples):,}"
    check(len(lines) == len(examples), f"{counts} examples; they must match one to one")
    for number, line in enumerate(lines, 1):
        check_length(line, f"{path}, line {number}")
    return lines


def check_new_file(path: Path | None) -> None:
    if path is not None:
        check(not path.exists(), f"{path} exists; delete it, or give --outputs another name")
        path.touch()  # fails now, not after an hour of decoding, if it cannot be written
        path.unlink()


def keep_outputs(path: Path | None, outputs: Iterable[str]) -> None:
    if path is not None:
        path.write_text("".join(one_line(output) + "\n" for output in outputs), encoding="utf-8")


def print_samples(examples: Sequence[Example], outputs: Sequence[str]) -> None:
    for example, output in zip(examples[:2], outputs):
        source = one_line(example.source)
        print(f"source:    {source[:300]}{' ...' * (len(source) > 300)}")
        print(f"reference: {one_line(example.targets[0])}\noutput:    {one_line(output)}\n")


def print_report(report: dict[str, Any], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(report))
        return
    against = report.get("against")
    print(f"{'':10} score  95% interval" + ("      other  difference  95% interval      p" if against else ""))
    for name, (low, high) in report["intervals"].items():
        line = f"{name:10}{report[name]:6.2f}  {low:5.2f} to {high:5.2f}"
        if against:
            low, high = against["intervals"][name]
            line += f"   {against[name]:6.2f}  {against['difference'][name]:+10.2f}"
            line += f"  {low:+5.2f} to {high:+5.2f}  {against['p'][name]:5.3f}"
        print(line)
    lengths = f"{report['output_words']:.1f} an output, {report['reference_words']:.1f} a reference"
    print(f"words: {lengths}; empty outputs: {report['empty_outputs']}")
    for key, title in (("novel_ngrams", "novel n-grams, by n"), ("word_shares", "output words")):
        if key in report:
            print(f"{title}: " + ", ".join(f"{name}: {share:.1f}%" for name, share in report[key].items()))
    print(report["signature"])
