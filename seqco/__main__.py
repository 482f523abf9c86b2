"""python -m seqco generate | evaluate | score | export. Torch is imported only by the commands that need it."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import seqco
from seqco.common.commands import Paper, command_parser, run_command
from seqco.common.errors import check, one_line_errors
from seqco.common.examples import Example
from seqco.common.flags import Parser, pick
from seqco.common.results import Model
from seqco.common.scores import Scorer, text_scorer
from seqco.lead import Lead
from seqco.options import Options


def build_parser() -> Parser:
    models = "a run folder, a BART folder, a hub name, or lead-N for the first N sentences"
    parser, subcommands = command_parser("seqco", models, Options, batch_size=8)
    export = subcommands.add_parser("export", help="write a folder that transformers loads")
    export.add_argument("model", metavar="RUN")
    export.add_argument("folder", metavar="FOLDER", type=Path)
    return parser


def load(name: str, arguments: Namespace) -> Model:
    options = pick(Options, arguments)
    if (lead := re.fullmatch("lead-([1-9][0-9]*)", name)) and not Path(name).exists():
        return Lead(int(lead[1]))
    return seqco.load(name, device=arguments.device).using(options)


def scorer(examples: Sequence[Example], arguments: Namespace) -> Scorer:
    return text_scorer(examples, arguments.limited_recall)


def export(model: str, folder: Path) -> None:
    from seqco.pretrained import write_pretrained

    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    check(is_free, f"{folder} exists and is not an empty folder; name a new one")
    summarizer = seqco.load(model, device="cpu")
    write_pretrained(folder, summarizer.bart, summarizer.tokenizer, summarizer.decoding)


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --batch-size, --beam or --max-source-length"):
        arguments = build_parser().parse_args(argv)
        if arguments.command == "export":
            export(arguments.model, arguments.folder)
        else:
            run_command(Paper(load, scorer), arguments)


if __name__ == "__main__":
    main()
