"""python -m copynet generate | evaluate | score | compare

Torch is imported only where a model runs.
"""

import re
from argparse import Namespace
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from seqco.common.launch import exit_on_ctrl_c

if __name__ == "__main__":
    exit_on_ctrl_c()

import copynet
from copynet.settings import FOR_READERS, LongSources, Options, Overrides, Words
from copynet.text.scoring import TokenScorer
from copynet.text.sources import as_trained, checked
from copynet.text.treebank import looks_tokenized
from seqco.app.commands.dispatch import run_command
from seqco.app.commands.paper import Paper
from seqco.app.commands.parser import command_parser
from seqco.common.errors import UserError, check, notice, one_line_errors
from seqco.common.flags import Parser, add_flags, given
from seqco.common.reading.examples import Example
from seqco.common.reading.kinds import is_document
from seqco.common.reading.reader import read_examples
from seqco.common.stored.config import settings_of_run
from seqco.common.training.curves import check_new_picture

if TYPE_CHECKING:
    from seqco.common.inference.models import Model, Row


def build_parser() -> Parser:
    parser, commands = command_parser(
        "copynet",
        models="a run folder, or prefix-N for the first N words",
        model_flags=[Overrides, LongSources],
        batch_size=64,
        precisions=["fp32", "bf16"],
    )
    parser.set_defaults(plot=None)
    for command in commands.choices.values():
        add_flags(command, Words)
    add = commands.choices["generate"].add_argument
    add("--show-spans", action="store_true", help="put brackets around what was copied")
    add("--pick-answers", metavar="N", type=int, help="ask about up to N things in each paragraph")
    add("--most-questions", metavar="N", type=int, help="keep each document's N surest questions")
    add("--plot", metavar="FILE.png", type=Path, help="draw how the first output came about")
    return parser


def load(name: str, arguments: Namespace) -> "Model":
    from copynet.inference.prefix import Prefix

    remember_tokenized(name, arguments)
    defaults = FOR_READERS if arguments.command == "generate" else {}
    options = Options(**defaults | given(Options, arguments))
    prefix = re.fullmatch("prefix-([1-9][0-9]*)", name)
    if prefix and not Path(name).exists():
        needs_model = options.pick_answers or arguments.plot
        check(not needs_model, f"{name} is no model; name a run for --pick-answers or --plot")
        return Prefix(int(prefix[1]), options)
    asker = copynet.load(name, device=arguments.device, allow_edits=arguments.allow_edits)
    return asker.using(options)


def remember_tokenized(run: str, arguments: Namespace) -> None:
    """A run that was trained with --tokenized keeps it, for a file whose text looks tokenised."""
    settings = settings_of_run(run)
    names = [arguments.file] if "file" in arguments else getattr(arguments, "files", [])
    if "tokenized" in arguments or not settings.get("tokenized") or not names:
        return
    path = Path(names[0].split(",")[0])
    if not path.is_file() or is_document(path):
        return
    first = islice(read_examples(names[0], arguments, remembered=settings), 100)
    if looks_tokenized([example.source for example in first]):
        arguments.tokenized = True
        notice(f"{names[0]} holds tokens, as the run's data did: taking --tokenized")


def scorer(arguments: Namespace, examples: Sequence[Example]) -> TokenScorer:
    if arguments.command != "evaluate":  # whose model has checked them
        examples = [as_a_model_read_it(example) for example in examples]
    tokenized = getattr(arguments, "tokenized", False)
    return TokenScorer(examples, tokenized, bool(arguments.limited_recall))


def as_a_model_read_it(example: Example) -> Example:
    try:
        return checked(example, needs_answer=False)
    except UserError:  # scoring needs no answer
        return example


def wants_picture(arguments: Namespace) -> bool:
    if arguments.command != "generate" or not arguments.plot:
        return False
    is_drawn_already = arguments.resume and arguments.plot.exists()
    return not is_drawn_already


def draw(path: Path, model: "Model", example: Example, row: "Row") -> None:
    from copynet.inference.explain import save_picture
    from copynet.inference.generator import Generator

    assert isinstance(model, Generator)  # `load` refuses --plot for a baseline
    save_picture(path, model, example, row)


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --batch-size, --beam or --max-source-length"):
        arguments = build_parser().parse_args(argv)
        draws = wants_picture(arguments)
        if draws:
            check_new_picture(arguments.plot)
        paper = Paper(load, scorer, reads_answers=True, as_trained=as_trained)
        first = run_command(paper, arguments)
        if draws and first:
            draw(arguments.plot, first.model, first.example, first.row)


if __name__ == "__main__":
    main()
