"""The flags of the commands that both papers have."""

from argparse import ArgumentParser, BooleanOptionalAction, _SubParsersAction
from collections.abc import Sequence
from pathlib import Path

from seqco.common.flags import Parser, add_flags
from seqco.common.inference.finishing import Finishing
from seqco.common.reading.options import Reading


def command_parser(
    name: str,
    models: str,  # the help for MODEL
    model_flags: Sequence[type],
    batch_size: int,
    precisions: Sequence[str],
) -> tuple[Parser, _SubParsersAction]:
    """The parser, and its subcommands for a paper to add to."""
    description = f"Run and score models. `{name} COMMAND --help` lists a command's flags."
    parser = Parser(prog=name, description=description)
    # `score --against MODEL` runs a model too, and has no flags for these.
    parser.set_defaults(device="auto", precision="fp32", batch_size=batch_size, allow_edits=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    generate = commands.add_parser("generate", help="write an output for each example or document")
    evaluate = commands.add_parser("evaluate", help="decode as the papers do, and then score")
    score = commands.add_parser("score", help="score outputs that you already have")
    compare = commands.add_parser("compare", help="test a difference over seeds and examples")

    for command in (generate, evaluate):
        add_model(command, models, batch_size, precisions)
        for flags in (*model_flags, Finishing):
            add_flags(command, flags)
    add_generate(generate)
    add_evaluate_and_score(evaluate, score)
    add_compare(compare)
    for command in (evaluate, score, compare):
        add_scoring(command)
    for command in commands.choices.values():
        add_flags(command, Reading)
    return parser, commands


def add_model(
    command: ArgumentParser, models: str, batch_size: int, precisions: Sequence[str]
) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=models)
    add("--device", default="auto", help="cpu, cuda, cuda:N or mps (default: cuda, if any)")
    add("--precision", choices=precisions, default="fp32", help="only fp32, the default, is exact")
    add(
        "--batch-size",
        metavar="N",
        type=int,
        default=batch_size,
        help="the number of examples that are decoded together (default: %(default)s)",
    )
    add(
        "--allow-edits",
        action="store_true",
        help="run the model even if the code computes something else than it was trained with",
    )


def add_generate(command: ArgumentParser) -> None:
    add = command.add_argument
    add(
        "files",
        metavar="FILE",
        nargs="*",
        help="documents and folders of them, or a file of examples (default: standard input)",
    )
    add("--out", metavar="TABLE", type=Path, help="write a new .csv or .jsonl table")
    add("--resume", action="store_true", help="finish the table in --out, or start it")
    add = command.add_mutually_exclusive_group().add_argument
    add("--documents", action="store_true", help="read a lone text file as one document")
    add("--lines", action="store_true", help="read a lone text file as an example on each line")


def add_evaluate_and_score(evaluate: ArgumentParser, score: ArgumentParser) -> None:
    add = evaluate.add_argument
    add("file", metavar="FILE", help="examples with their references")
    add("--outputs", metavar="NEW_FILE", type=Path, help="keep the outputs, one on each line")
    add = score.add_argument
    add("outputs", metavar="OUTPUTS", help="an output on each line, or a table of `generate --out`")
    add("references", metavar="REFERENCES", nargs="+", help="a data file, or files of one a line")
    for add in (evaluate.add_argument, score.add_argument):
        add("--against", metavar="OTHER", help="another model or its outputs, to test against")
        add("--keep-overlap", action="store_true", help="score a run even on its training data")


def add_compare(command: ArgumentParser) -> None:
    add = command.add_argument
    add("runs", metavar="RUN", nargs="+", help="a run folder, or a file of outputs, for each seed")
    add(
        "--against", metavar="RUN", nargs="+", action="extend", required=True, help="the other side"
    )
    add("--references", metavar="FILE", nargs="+", help="the references for files of outputs")
    add("--plot", metavar="FILE.png", type=Path, help="draw the runs' curves over each other")


def add_scoring(command: ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--by-position",
        action="store_true",
        help="pair a table's rows in order, whatever they hold",
    )
    add("--limited-recall", action=BooleanOptionalAction, help="use NYT's ROUGE, in place of F1")
    add("--json", action="store_true", help="print the report as one JSON object")
