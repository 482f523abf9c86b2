"""python -m seqco generate | evaluate | score | compare | export. Torch is imported only where a model runs."""

import re
import signal
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqco.common.launch import exit_on_ctrl_c

if __name__ == "__main__":
    exit_on_ctrl_c()

import seqco
from seqco.common.cli.commands import Paper, command_parser, run_command
from seqco.common.errors import check, one_line_errors
from seqco.common.files import replacing
from seqco.common.flags import Parser, given
from seqco.common.reading.examples import Example
from seqco.common.scoring.scores import Scorer, text_scorer
from seqco.common.settings import settings_of_run
from seqco.settings import FOR_READERS, Options, Overrides


def build_parser() -> Parser:
    models = "a run folder, a BART folder, a hub name, or lead-N for the first N sentences"
    parser, commands = command_parser("seqco", models, Overrides, batch_size=8, precisions="fp32 bf16 int8")
    n_best = "give so many of the beam's hypotheses, with their scores"
    commands.choices["generate"].add_argument("--n-best", metavar="N", type=int, help=n_best)
    export = commands.add_parser("export", help="write a folder that transformers loads")
    export.add_argument("model", metavar="RUN")
    export.add_argument("folder", metavar="FOLDER", type=Path)
    return parser


def load(name: str, arguments: Namespace) -> Any:
    from seqco.summaries.summarizer import Lead

    options = Options(**(FOR_READERS if arguments.command == "generate" else {}) | given(Options, arguments))
    check(not options.n_best or arguments.out, "--n-best gives more columns: add --out FILE.csv or FILE.jsonl")
    if (lead := re.fullmatch("lead-([1-9][0-9]*)", name)) and not Path(name).exists():
        check(not options.n_best, f"{name} has no beam; drop --n-best")
        return Lead(int(lead[1]))
    precision = "int8" if arguments.precision == "int8" else "fp32"  # bf16 keeps fp32 weights
    return seqco.load(name, device=arguments.device, precision=precision).using(options)


def scorer(arguments: Namespace, examples: Sequence[Example]) -> Scorer:
    """A run is scored as it was validated, unless the flag says otherwise."""
    own = settings_of_run(getattr(arguments, "model", None)).get("limited_recall", False)
    return text_scorer(examples, own if arguments.limited_recall is None else arguments.limited_recall)


def export(model: str, folder: Path) -> None:
    from seqco.weights.pretrained import write_pretrained

    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    check(is_free, f"{folder} exists and is not an empty folder; name a new one")
    summarizer = seqco.load(model, device="cpu")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # so that Ctrl-C too removes half an export
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder) as partial:
        write_pretrained(partial, summarizer.bart, summarizer.tokenizer, summarizer.decoding)


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --batch-size, --beam or --max-source-length"):
        arguments = build_parser().parse_args(argv)
        if arguments.command == "export":
            export(arguments.model, arguments.folder)
        else:
            run_command(Paper(load, scorer), arguments)


if __name__ == "__main__":
    main()
