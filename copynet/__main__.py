"""python -m copynet generate | evaluate | score | compare. Torch is imported only by the commands that need it."""

import dataclasses
import os
import re
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from seqco.common.cli.launch import exit_on_ctrl_c

if __name__ == "__main__":
    exit_on_ctrl_c()

import copynet
from copynet.inference.overrides import Options
from copynet.text.scoring import TokenScorer
from copynet.text.sources import checked
from copynet.text.treebank import looks_tokenized
from seqco.common.cli.commands import Paper, command_parser, run_command, wanted
from seqco.common.cli.errors import UserError, check, notice, one_line_errors
from seqco.common.cli.parser import Parser, add_flags, pick
from seqco.common.reading.examples import Example, read_examples
from seqco.common.running.curves import check_new_picture
from seqco.common.running.models import Model
from seqco.common.running.shared_settings import settings_of_run


def build_parser() -> Parser:
    parser, subcommands = command_parser("copynet", "a run folder, or prefix-N for the first N words", Options, 64)
    parser.set_defaults(show_spans=False, pick_answers=None, most_questions=None, plot=None)
    generate = subcommands.choices["generate"]
    generate.add_argument("--show-spans", action="store_true", help="put brackets around what was copied")
    generate.add_argument("--pick-answers", metavar="N", type=int, help="ask about up to N things in each paragraph")
    generate.add_argument("--most-questions", metavar="N", type=int, help="keep the N surest of each document")
    generate.add_argument("--plot", metavar="FILE.png", type=Path, help="draw how the first output came about")
    for command in ("score", "compare"):
        add_flags(subcommands.choices[command], Options, only=("answer_field", "tokenized"))
    return parser


def load(name: str, arguments: Namespace) -> Model:
    from copynet.inference.explain import Plotter
    from copynet.inference.outputs import Prefix

    remember_tokenized(name, arguments)
    options, is_quiz = pick(Options, arguments), arguments.pick_answers is not None
    check(is_quiz or arguments.most_questions is None, "--most-questions needs --pick-answers N; add it")
    if (prefix := re.fullmatch("prefix-([1-9][0-9]*)", name)) and not Path(name).exists():
        check(not (is_quiz or arguments.plot), f"{name} is no model; name a run for --pick-answers or --plot")
        return Prefix(int(prefix[1]), bool(options.tokenized), arguments.show_spans)
    generator = copynet.load(name, device=arguments.device).using(options, arguments.show_spans)
    plot = arguments.plot
    if plot and arguments.resume and arguments.out.exists() and plot.exists():  # the job drew it before it was stopped
        plot = None
    elif plot:
        check_new_picture(plot)
    model = Plotter(generator, plot) if plot and os.environ.get("RANK", "0") == "0" else generator
    if not is_quiz:
        return model
    return dataclasses.replace(generator.quiz(arguments.pick_answers, arguments.most_questions), generator=model)


def remember_tokenized(run: str, arguments: Namespace) -> None:
    """A run that was trained with --tokenized keeps it, for a file whose text looks so."""
    name = getattr(arguments, "file", None) or next(iter(getattr(arguments, "files", [])), "")
    if "tokenized" in arguments or not settings_of_run(run).get("tokenized") or not Path(name.split(",")[0]).is_file():
        return
    if looks_tokenized([one.source for one in islice(read_examples(name, wanted(arguments, run)), 100)]):
        arguments.tokenized = True
        notice(f"{name} holds tokens, as the run's data did: taking --tokenized")


def scorer(examples: Sequence[Example], arguments: Namespace) -> TokenScorer:
    examples = list(map(as_a_model_read_it, examples)) if arguments.command != "evaluate" else examples
    return TokenScorer(examples, getattr(arguments, "tokenized", False), arguments.limited_recall)


def as_a_model_read_it(example: Example) -> Example:
    with suppress(UserError):  # scoring needs no answer
        return checked(example, needs_answer=False)
    return example


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --batch-size, --beam or --max-source-length"):
        run_command(Paper(load, scorer, reads_answers=True), build_parser().parse_args(argv))


if __name__ == "__main__":
    main()
