"""`generate`, `evaluate`, `score` and `compare`, for both papers. Torch is imported only where a model runs."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from seqco.common.cli.errors import check, notice, one_line
from seqco.common.cli.jobs import check_out, generate
from seqco.common.cli.parser import Parser, add_flags, given, idle_flags, number
from seqco.common.cli.writing import write_text
from seqco.common.reading.corpus import scorable
from seqco.common.reading.examples import Example, kind_of
from seqco.common.reading.fields import Wanted
from seqco.common.running.models import Model, results_of
from seqco.common.running.shared_settings import Reading, settings_of_run
from seqco.common.scoring.comparing import compare, record_of, references_digest
from seqco.common.scoring.pairing import read_outputs, read_references
from seqco.common.scoring.printing import print_report, report_on
from seqco.common.scoring.scores import Scorer

if TYPE_CHECKING:
    from seqco.common.running.processes import World


class Paper(NamedTuple):
    """What differs between the two papers' commands."""

    load: Callable[[str, argparse.Namespace], Model]
    scorer: Callable[[Sequence[Example], argparse.Namespace], Scorer]
    reads_answers: bool = False


def command_parser(
    name: str, models: str, options: type, batch_size: int, precisions: Sequence[str] = ("fp32", "bf16")
) -> tuple[Parser, Any]:
    """The parser, and its subcommands for a paper to add to."""
    parser = Parser(prog=name, description=f"Run and score models. `{name} COMMAND --help` lists a command's flags.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    generate = commands.add_parser("generate", help="write an output for each example or document")
    evaluate = commands.add_parser("evaluate", help="generate, then score")
    score = commands.add_parser("score", help="score outputs that you have")
    compare = commands.add_parser("compare", help="test a difference over seeds and examples")
    compare.add_argument("runs", metavar="RUN", nargs="+", help="a run folder, or a file of outputs, for each seed")
    compare.add_argument("--against", metavar="RUN", nargs="+", action="extend", required=True, help="the other side")
    compare.add_argument("--references", metavar="FILE", nargs="+", help="for files of outputs, as `score` takes them")
    compare.add_argument("--plot", metavar="FILE.png", type=Path, help="draw the runs' curves over each other")
    for command in (generate, evaluate):
        command.add_argument("model", metavar="MODEL", help=models)
        command.add_argument("--device", default="auto", help="cpu, cuda, cuda:N or mps (default: cuda, if any)")
        command.add_argument("--precision", choices=precisions, default="fp32", help="(default: fp32)")
        together = f"examples decoded together (default: {batch_size})"
        command.add_argument("--batch-size", metavar="N", type=int, default=batch_size, help=together)
        add_flags(command, options)
    score.set_defaults(device="auto", precision="fp32", batch_size=batch_size)  # for a model in --against
    inputs = "a file of examples; or several files or folders of documents (default: standard input)"
    generate.add_argument("files", metavar="FILE", nargs="*", help=inputs)
    generate.add_argument("--documents", action="store_true", help="a lone text file is one document, not one a line")
    generate.add_argument("--out", metavar="TABLE", type=Path, help="a new .csv or .jsonl file, for inputs and outputs")
    generate.add_argument("--resume", action="store_true", help="finish the table in --out, or start it")
    evaluate.add_argument("file", metavar="FILE", help="examples with references")
    evaluate.add_argument("--outputs", metavar="NEW_FILE", type=Path, help="keep the scored outputs, one a line")
    score.add_argument("outputs", metavar="OUTPUTS", help="one output a line, or a table from `generate --out`")
    score.add_argument("references", metavar="REFERENCES", nargs="+", help="a data file, or files of one a line")
    for command in (evaluate, score):
        command.add_argument("--against", metavar="OTHER", help="other outputs, or a model: test over examples")
    for command in (evaluate, score, compare):
        command.add_argument("--limited-recall", action="store_true", help="ROUGE recall as for NYT, in place of F1")
        command.add_argument("--json", action="store_true", help="print one JSON object")
    for command in (generate, evaluate, score, compare):
        add_flags(command, Reading)
    return parser, commands


def run_command(paper: Paper, arguments: argparse.Namespace) -> None:
    if arguments.command in ("score", "compare"):
        (score if arguments.command == "score" else compare_runs)(paper, arguments)
        return
    from seqco.common.running.processes import join_world

    number("batch_size", arguments.batch_size)
    with join_world(arguments.device, arguments.precision) as world:
        if arguments.command == "generate":
            world.first_does(lambda: check_out(arguments.out, arguments.resume))
            model = loaded(paper, arguments)
            generate(model, arguments, wanted(arguments, arguments.model, every_row=bool(arguments.out)), world)
        else:
            evaluate(paper, arguments, world)


def loaded(paper: Paper, arguments: argparse.Namespace) -> Model:
    model = paper.load(arguments.model, arguments)
    typed = [name for name, value in vars(arguments).items() if value is not False and value not in (None, "fp32")]
    if not getattr(arguments, "against", None):  # which gets the same flags
        for message in idle_flags(typed, model.idle_flags()):
            notice(message)
    return model


def wanted(arguments: argparse.Namespace, model: str | None = None, **wishes: Any) -> Wanted:
    return Wanted(**given(Reading, arguments), remembered=settings_of_run(model) if model else {}, **wishes)


def evaluate(paper: Paper, arguments: argparse.Namespace, world: "World") -> None:
    check_one_pipe(arguments.file, arguments.against)
    world.first_does(lambda: check_new_file(arguments.outputs))
    model, settings = loaded(paper, arguments), settings_of_run(arguments.model)
    if str(Path(arguments.file).absolute()) in settings.get("train", ()):
        notice(f"{arguments.model} was trained on {arguments.file}, which flatters it; score it on other examples")
    examples = scorable(arguments.file, model.read(arguments.file, wanted(arguments, arguments.model)))
    scorer = paper.scorer(list(map(model.checked, examples)), arguments)
    other = other_outputs(paper, arguments, examples, world)
    results = results_of(model, examples, arguments.batch_size, world)
    if world.rank == 0:
        try:
            print_report(report_on(results, scorer, other), arguments.json)
        finally:  # a full disk should not cost the scores, nor a closed pipe the outputs
            if arguments.outputs:
                write_text(arguments.outputs, "".join(one_line(result.scored) + "\n" for result in results))


def score(paper: Paper, arguments: argparse.Namespace) -> None:
    check_one_pipe(arguments.outputs, *arguments.references, arguments.against)
    examples = references(paper, arguments)
    outputs = read_outputs(arguments.outputs, examples, wanted(arguments))
    other = other_outputs(paper, arguments, examples, None)
    print_report(paper.scorer(examples, arguments).report(outputs, other), arguments.json)


def references(paper: Paper, arguments: argparse.Namespace) -> list[Example]:
    answers = {"answers": paper.reads_answers, "answer_field": getattr(arguments, "answer_field", None)}
    return read_references(arguments.references, wanted(arguments, None, needs_source=False, **answers))


def compare_runs(paper: Paper, arguments: argparse.Namespace) -> None:
    examples = references(paper, arguments) if arguments.references else []
    scorer = paper.scorer(examples, arguments)

    def record_of_file(name: str) -> dict[str, Any]:
        check(examples, f"{name} is no run folder; for a file of outputs, add --references FILE")
        return record_of(scorer, read_outputs(name, examples, wanted(arguments)))

    compare(arguments, record_of_file, references_digest(scorer) if examples else None)


def other_outputs(
    paper: Paper, arguments: argparse.Namespace, examples: Sequence[Example], world: "World | None"
) -> list[str] | None:
    """Those of --against: a file's, or a model's."""
    if not arguments.against:
        return None
    path = Path(arguments.against)
    is_named_as_file = arguments.against == "-" or path.suffix in (".txt", ".out") or kind_of(path) != "unknown"
    if not path.is_dir() and path.suffix != ".pt" and (path.exists() or is_named_as_file):
        return read_outputs(arguments.against, examples, wanted(arguments))
    from seqco.common.running.processes import World, choose_device

    check(any(one.source for one in examples), f"--against {path} is no file; and a model would need the sources")
    model, world = paper.load(arguments.against, arguments), world or World(choose_device(arguments.device))
    return [result.scored for result in results_of(model, examples, arguments.batch_size, world)]


def check_one_pipe(*names: str | None) -> None:
    pipes = ",".join(filter(None, names)).split(",").count("-")
    check(pipes < 2, "only one file can be -, standard input; name the others")


def check_new_file(path: Path | None) -> None:
    if path is not None:
        check(not path.exists(), f"{path} exists; delete it, or give --outputs another name")
        path.touch()  # fails now, not after an hour of decoding, if it cannot be written
        path.unlink()
