"""python -m copynet generate | evaluate | score. Torch is imported only by the commands that need it."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import copynet
from copynet.options import Options
from copynet.scoring import TokenScorer
from seqco.common.commands import Paper, command_parser, run_command
from seqco.common.errors import one_line_errors
from seqco.common.examples import Example
from seqco.common.flags import Parser, add_flags, pick
from seqco.common.results import Model


def build_parser() -> Parser:
    parser, subcommands = command_parser("copynet", "a run folder, or prefix-N for the first N words", Options, 64)
    parser.set_defaults(show_spans=False)
    subcommands.choices["generate"].add_argument("--show-spans", action="store_true", help="bracket what was copied")
    add_flags(subcommands.choices["score"], Options, only=("answer_field", "tokenized"))
    return parser


def load(name: str, arguments: Namespace) -> Model:
    from copynet.outputs import Prefix

    options = pick(Options, arguments)
    if (prefix := re.fullmatch("prefix-([1-9][0-9]*)", name)) and not Path(name).exists():
        return Prefix(int(prefix[1]), bool(options.tokenized), arguments.show_spans)
    return copynet.load(name, device=arguments.device).using(options, arguments.show_spans)


def scorer(examples: Sequence[Example], arguments: Namespace) -> TokenScorer:
    return TokenScorer(examples, getattr(arguments, "tokenized", False), arguments.limited_recall)


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --batch-size, --beam or --max-source-length"):
        run_command(Paper(load, scorer), build_parser().parse_args(argv))


if __name__ == "__main__":
    main()
