"""`generate`, `evaluate` and `score`: one flow for both papers. Torch is imported only where a model runs."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from seqco.common.corpus import scorable
from seqco.common.errors import check, one_line
from seqco.common.examples import Example, aligned, read_examples
from seqco.common.flags import Parser, add_flags, number, pick
from seqco.common.lines import read_lines
from seqco.common.reports import print_report, report_on
from seqco.common.results import Model, run_model
from seqco.common.scores import Scorer, check_length
from seqco.common.settings import Reading
from seqco.common.writing import write_text

if TYPE_CHECKING:
    from seqco.common.processes import World


class Paper(NamedTuple):
    """What differs between the two papers' commands."""

    load: Callable[[str, argparse.Namespace], Model]
    scorer: Callable[[Sequence[Example], argparse.Namespace], Scorer]


def command_parser(name: str, models: str, options: type, batch_size: int) -> tuple[Parser, Any]:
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
        together = f"examples decoded together (default: {batch_size})"
        command.add_argument("--batch-size", metavar="N", type=int, default=batch_size, help=together)
        add_flags(command, options)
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
        add_flags(command, Reading)
    return parser, commands


def run_command(paper: Paper, arguments: argparse.Namespace) -> None:
    if arguments.command == "score":
        score(paper, arguments)
        return
    from seqco.common.processes import join_world

    number("batch_size", arguments.batch_size)
    with join_world(arguments.device, arguments.precision) as world:
        (generate if arguments.command == "generate" else evaluate)(paper, arguments, world)


def generate(paper: Paper, arguments: argparse.Namespace, world: "World") -> None:
    check(arguments.file != "-" or world.size == 1, "several processes cannot share standard input; name a file")
    model = paper.load(arguments.model, arguments)
    examples = model.read(arguments.file, pick(Reading, arguments))
    # A file is read whole, so that a mistake on its last line stops the command before any long work.
    for result in run_model(model, examples if arguments.file == "-" else list(examples), arguments.batch_size, world):
        if world.rank == 0:
            print(one_line(result.text), flush=True)


def evaluate(paper: Paper, arguments: argparse.Namespace, world: "World") -> None:
    model = paper.load(arguments.model, arguments)
    examples = scorable(arguments.file, model.read(arguments.file, pick(Reading, arguments)))
    other = read_outputs(arguments.against, examples) if arguments.against else None
    world.first_does(lambda: check_new_file(arguments.outputs))
    results = list(run_model(model, examples, arguments.batch_size, world))
    if world.rank == 0:
        if arguments.outputs:
            write_text(arguments.outputs, "".join(one_line(result.scored) + "\n" for result in results))
        print_report(report_on(results, paper.scorer(examples, arguments), other), arguments.json)


def score(paper: Paper, arguments: argparse.Namespace) -> None:
    examples = read_references(arguments.references, pick(Reading, arguments))
    outputs = read_outputs(arguments.outputs, examples)
    other = read_outputs(arguments.against, examples) if arguments.against else None
    print_report(paper.scorer(examples, arguments).report(outputs, other), arguments.json)


def read_references(names: Sequence[str], reading: Reading) -> list[Example]:
    """A data file's examples, or sourceless ones from plain files that each hold one reference a line."""

    files = [list(read_examples(name, reading)) for name in names]
    if len(files) == 1 and any(example.targets for example in files[0]):
        return scorable(names[0], files[0])
    for name, examples in zip(names, files):
        is_plain = not any(example.targets or example.has_fields for example in examples)
        check(is_plain, f"{name}: give one data file (see --target-field), or plain files with one reference a line")
    rows = enumerate(aligned(names, [[example.source for example in examples] for examples in files]), 1)
    references = (Example("", tuple(filter(str.strip, row)), place=f"{names[0]}, line {n}") for n, row in rows)
    return scorable(names[0], references)


def read_outputs(path: Path, examples: Sequence[Example]) -> list[str]:

    lines = list(read_lines(path, plain=True))
    while len(lines) > len(examples) and not lines[-1].strip():
        lines.pop()
    counts = f"{path} has {len(lines):,} lines and {examples[0].place.rpartition(', ')[0]} has {len(examples):,}"
    check(len(lines) == len(examples), f"{counts} examples; they must match one to one")
    for n, line in enumerate(lines, 1):
        check_length(line, f"{path}, line {n}")
    return lines


def check_new_file(path: Path | None) -> None:
    if path is not None:
        check(not path.exists(), f"{path} exists; delete it, or give --outputs another name")
        path.touch()  # fails now, not after an hour of decoding, if it cannot be written
        path.unlink()
