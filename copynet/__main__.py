"""python -m copynet generate | evaluate | score | compare. Torch is imported only by the commands that need it."""

import re
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from seqco.common.launch import exit_on_ctrl_c

if __name__ == "__main__":
    exit_on_ctrl_c()

import copynet
from copynet.settings import FOR_READERS, Options, Overrides, Words
from copynet.text.scoring import TokenScorer
from copynet.text.sources import checked
from copynet.text.treebank import looks_tokenized
from seqco.common.cli.commands import Paper, command_parser, run_command
from seqco.common.errors import UserError, check, notice, one_line_errors
from seqco.common.flags import Parser, add_flags, given
from seqco.common.reading.examples import Example, kind_of, read_examples
from seqco.common.settings import settings_of_run
from seqco.common.training.curves import check_new_picture


def build_parser() -> Parser:
    models = "a run folder, or prefix-N for the first N words"
    parser, commands = command_parser("copynet", models, Overrides, batch_size=64, precisions="fp32 bf16")
    parser.set_defaults(plot=None)
    for command in commands.choices.values():
        add_flags(command, Words)
    generate = commands.choices["generate"]
    generate.add_argument("--show-spans", action="store_true", help="put brackets around what was copied")
    generate.add_argument("--pick-answers", metavar="N", type=int, help="ask about up to N things in each paragraph")
    generate.add_argument("--most-questions", metavar="N", type=int, help="keep the N surest of each document")
    generate.add_argument("--plot", metavar="FILE.png", type=Path, help="draw how the first output came about")
    return parser


def load(name: str, arguments: Namespace) -> Any:
    from copynet.inference.outputs import Prefix

    remember_tokenized(name, arguments)
    options = Options(**(FOR_READERS if arguments.command == "generate" else {}) | given(Options, arguments))
    if (prefix := re.fullmatch("prefix-([1-9][0-9]*)", name)) and not Path(name).exists():
        check(
            not (options.pick_answers or arguments.plot), f"{name} is no model; name a run for --pick-answers or --plot"
        )
        return Prefix(int(prefix[1]), options)
    return copynet.load(name, device=arguments.device).using(options)


def remember_tokenized(run: str, arguments: Namespace) -> None:
    """A run that was trained with --tokenized keeps it, for a file of examples whose text looks so."""
    name = getattr(arguments, "file", None) or next(iter(getattr(arguments, "files", [])), "")
    settings, path = settings_of_run(run), Path(name.split(",")[0])
    if "tokenized" not in arguments and settings.get("tokenized") and path.is_file() and kind_of(path) != "document":
        first = islice(read_examples(name, arguments, remembered=settings), 100)
        if looks_tokenized([one.source for one in first]):
            arguments.tokenized = True
            notice(f"{name} holds tokens, as the run's data did: taking --tokenized")


def scorer(arguments: Namespace, examples: Sequence[Example]) -> TokenScorer:
    examples = list(map(as_a_model_read_it, examples)) if arguments.command != "evaluate" else examples
    return TokenScorer(examples, getattr(arguments, "tokenized", False), bool(arguments.limited_recall))


def as_a_model_read_it(example: Example) -> Example:
    with suppress(UserError):  # scoring needs no answer
        return checked(example, needs_answer=False)
    return example


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --batch-size, --beam or --max-source-length"):
        arguments = build_parser().parse_args(argv)
        # A job that is resumed may have drawn its picture already.
        draws = (
            arguments.command == "generate" and arguments.plot and not (arguments.resume and arguments.plot.exists())
        )
        if draws:
            check_new_picture(arguments.plot)
        model, first = run_command(Paper(load, scorer, reads_answers=True), arguments)
        if draws and first:
            from copynet.inference.explain import save_picture

            save_picture(arguments.plot, model, *first)


if __name__ == "__main__":
    main()
