"""`generate`, `evaluate`, `score` and `compare`, for both papers. Torch is imported only where a model runs."""

from argparse import BooleanOptionalAction, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from seqco.common.errors import check, notice
from seqco.common.flags import Parser, add_flags, idle_flags, number
from seqco.common.reading.examples import Example, kind_of, read_examples
from seqco.common.scoring.comparing import compare
from seqco.common.scoring.pairing import read_outputs, read_references
from seqco.common.scoring.scores import Scorer, print_report, scorable
from seqco.common.settings import Finishing, Reading, settings_of_run


class Paper(NamedTuple):
    """What differs between the two papers' commands."""

    load: Callable[[str, Namespace], Any]  # a `Model`, by its name
    scorer: Callable[[Namespace, Sequence[Example]], Scorer]
    reads_answers: bool = False


def command_parser(name: str, models: str, decoding: type, batch_size: int, precisions: str) -> tuple[Parser, Any]:
    """The parser, and its subcommands for a paper to add to."""
    parser = Parser(prog=name, description=f"Run and score models. `{name} COMMAND --help` lists a command's flags.")
    parser.set_defaults(device="auto", precision="fp32", batch_size=batch_size)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    generate = commands.add_parser("generate", help="write an output for each example or document")
    evaluate = commands.add_parser("evaluate", help="decode as the papers do, then score")
    score = commands.add_parser("score", help="score outputs that you have")
    compare = commands.add_parser("compare", help="test a difference over seeds and examples")
    for command in (generate, evaluate):
        command.add_argument("model", metavar="MODEL", help=models)
        command.add_argument("--device", default="auto", help="cpu, cuda, cuda:N or mps (default: cuda, if any)")
        command.add_argument("--precision", choices=precisions.split(), default="fp32", help="(default: fp32)")
        together = "examples decoded together (default: %(default)s)"
        command.add_argument("--batch-size", metavar="N", type=int, default=batch_size, help=together)
        add_flags(command, decoding)
        add_flags(command, Finishing)
    files = "documents and folders of them, or a file of examples (default: standard input)"
    generate.add_argument("files", metavar="FILE", nargs="*", help=files)
    reading = generate.add_mutually_exclusive_group()
    reading.add_argument("--documents", action="store_true", help="a lone text file is one document")
    reading.add_argument(
        "--lines", action="store_true", help="it has an example on each line, though it looks like prose"
    )
    generate.add_argument("--out", metavar="TABLE", type=Path, help="a new .csv or .jsonl file, for inputs and outputs")
    generate.add_argument("--resume", action="store_true", help="finish the table in --out, or start it")
    evaluate.add_argument("file", metavar="FILE", help="examples with references")
    evaluate.add_argument("--outputs", metavar="NEW_FILE", type=Path, help="keep the scored outputs, one a line")
    evaluate.add_argument("--keep-overlap", action="store_true", help="score a run even on its own training file")
    score.add_argument("outputs", metavar="OUTPUTS", help="one output a line, or a table from `generate --out`")
    score.add_argument("references", metavar="REFERENCES", nargs="+", help="a data file, or files of one a line")
    compare.add_argument("runs", metavar="RUN", nargs="+", help="a run folder, or a file of outputs, for each seed")
    compare.add_argument("--against", metavar="RUN", nargs="+", action="extend", required=True, help="the other side")
    compare.add_argument("--references", metavar="FILE", nargs="+", help="for files of outputs, as `score` takes them")
    compare.add_argument("--plot", metavar="FILE.png", type=Path, help="draw the runs' curves over each other")
    for command in (evaluate, score):
        command.add_argument("--against", metavar="OTHER", help="other outputs, or a model: test over examples")
    for command in (evaluate, score, compare):
        command.add_argument(
            "--by-position", action="store_true", help="pair a table's rows in order, whatever they hold"
        )
        command.add_argument(
            "--limited-recall", action=BooleanOptionalAction, help="ROUGE recall as for NYT, in place of F1"
        )
        command.add_argument("--json", action="store_true", help="print one JSON object")
    for command in commands.choices.values():
        add_flags(command, Reading)
    return parser, commands


def run_command(paper: Paper, arguments: Namespace) -> tuple[Any, Any]:
    """`generate` gives its model and its first output, which SeqCopyNet can draw."""
    if arguments.command in ("score", "compare"):
        score(paper, arguments)
        return None, None
    from seqco.common.cli.generate import check_out, generate
    from seqco.common.distributed import mixed_precision, on_rank_zero, process_group

    number("batch_size", arguments.batch_size)
    with process_group(arguments.device) as device, mixed_precision(device, arguments.precision):
        is_generate = arguments.command == "generate"
        on_rank_zero(check_out if is_generate else check_evaluate, arguments)
        model = paper.load(arguments.model, arguments)
        typed = [name for name, value in vars(arguments).items() if value not in (None, "fp32")]
        for message in [] if getattr(arguments, "against", None) else idle_flags(typed, model.idle_flags()):
            notice(message)
        read = partial(
            read_examples, flags=arguments, answers=model.reads_answers, remembered=settings_of_run(arguments.model)
        )
        if is_generate:
            return model, generate(model, partial(read, every_row=bool(arguments.out)), arguments)
        evaluate(paper, model, scorable(arguments.file, read(arguments.file)), arguments)
        return None, None


def check_evaluate(arguments: Namespace) -> None:
    check_one_pipe(arguments.file, arguments.against)
    trained_on = [Path(name).resolve() for name in settings_of_run(arguments.model).get("train", ())]
    leak = f"{arguments.model} was trained on {arguments.file}; name other examples, or add --keep-overlap"
    check(arguments.keep_overlap or Path(arguments.file).resolve() not in trained_on, leak)
    if path := arguments.outputs:
        check(not path.exists(), f"{path} exists; delete it, or give --outputs another name")
        check(kind_of(path) == "unknown", f"--outputs writes one output a line, so name it as {path.stem}.txt")
        path.touch()  # fails now, not after an hour of decoding, if it cannot be written
        path.unlink()


def evaluate(paper: Paper, model: Any, examples: Sequence[Example], arguments: Namespace) -> None:
    from seqco.common.distributed import rank
    from seqco.common.models import report_on, results_of, write_outputs

    scorer = paper.scorer(arguments, list(map(model.checked, examples)))
    other = other_outputs(paper, examples, arguments)
    results = results_of(model, examples, arguments.batch_size)
    if rank() == 0:
        try:
            print_report(report_on(results, scorer, other), arguments.json)
        finally:  # a full disk should not cost the scores, nor a closed pipe the outputs
            if arguments.outputs:
                write_outputs(arguments.outputs, results)


def score(paper: Paper, arguments: Namespace) -> None:
    """`score`, or `compare`, which is the same over several runs."""
    if arguments.command == "score":
        check_one_pipe(arguments.outputs, *arguments.references, arguments.against)
    examples = read_references(arguments.references, arguments, paper.reads_answers) if arguments.references else []
    scorer = paper.scorer(arguments, examples)
    if arguments.command == "compare":
        compare(arguments, scorer, examples)
    else:
        outputs = read_outputs(arguments.outputs, examples, arguments)
        print_report(scorer.report(outputs, other_outputs(paper, examples, arguments)), arguments.json)


def other_outputs(paper: Paper, examples: Sequence[Example], arguments: Namespace) -> list[str] | None:
    """Those of --against: a file's, or a model's."""
    if not arguments.against:
        return None
    path = Path(arguments.against)
    is_named_as_file = arguments.against == "-" or path.suffix in (".txt", ".out") or kind_of(path) != "unknown"
    if not path.is_dir() and path.suffix != ".pt" and (path.exists() or is_named_as_file):
        return read_outputs(arguments.against, examples, arguments)
    from seqco.common.models import results_of

    check(any(one.source for one in examples), f"--against {path} is no file; and a model would need the sources")
    return [one.scored for one in results_of(paper.load(arguments.against, arguments), examples, arguments.batch_size)]


def check_one_pipe(*names: str | None) -> None:
    pipes = ",".join(filter(None, names)).split(",").count("-")
    check(pipes < 2, "only one file can be -, standard input; name the others")
