"""python -m seqco generate | evaluate | score | compare | export | text

Torch is imported only where a model runs.
"""

import re
import signal
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from seqco.common.launch import exit_on_ctrl_c

if __name__ == "__main__":
    exit_on_ctrl_c()

import seqco
from seqco.app.commands.dispatch import run_command
from seqco.app.commands.paper import Paper
from seqco.app.commands.parser import command_parser
from seqco.app.documents.formats import UNSEEN, read_document
from seqco.common.errors import check, notice, one_line_errors
from seqco.common.files import replacing
from seqco.common.flags import Parser, add_flags, given
from seqco.common.reading.examples import Example
from seqco.common.reading.kinds import existing_paths, is_data
from seqco.common.reading.options import Reading
from seqco.common.reading.reader import read_examples
from seqco.common.scoring.metrics import Scorer, text_scorer
from seqco.common.stored.config import settings_of_run
from seqco.common.stored.sources import save_sources
from seqco.common.training.history import sources_of_model
from seqco.settings import FOR_READERS, Loading, LongSources, Options, Overrides

if TYPE_CHECKING:
    from seqco.common.inference.models import Model


def build_parser() -> Parser:
    parser, commands = command_parser(
        "seqco",
        models="a run folder, a BART folder, a hub name, or lead-N for the first N sentences",
        model_flags=[Overrides, LongSources],
        batch_size=8,
        precisions=["fp32", "bf16", "int8"],
    )
    parser.set_defaults(ignore_unsupported=False, compile=False)
    for name in ("generate", "evaluate"):
        commands.choices[name].add_argument(
            "--compile", action="store_true", help="replay each step as a CUDA graph, on a GPU"
        )
    commands.choices["generate"].add_argument(
        "--n-best", metavar="N", type=int, help="give the beam's N best hypotheses, with scores"
    )
    export = commands.add_parser("export", help="write a folder that transformers loads")
    export.add_argument("model", metavar="RUN", help="the model to export")
    export.add_argument("folder", metavar="FOLDER", type=Path, help="a new or empty folder")
    for name in ("generate", "evaluate", "score", "export"):
        add_flags(commands.choices[name], Loading)
    text = commands.add_parser("text", help="print the text that a model would get from a file")
    text.add_argument("file", metavar="FILE", help="a document, or a file of examples")
    add_flags(text, Reading)
    return parser


def load(name: str, arguments: Namespace) -> "Model":
    from seqco.summaries.lead import Lead

    defaults = FOR_READERS if arguments.command == "generate" else {}
    options = Options(**defaults | given(Options, arguments))
    if options.n_best:
        check(arguments.out, "--n-best gives more columns: add --out FILE.csv or FILE.jsonl")
    lead = re.fullmatch("lead-([1-9][0-9]*)", name)
    if lead and not Path(name).exists():
        check(not options.n_best, f"{name} has no beam; drop --n-best")
        return Lead(int(lead[1]))
    summarizer = seqco.load(
        name,
        device=arguments.device,
        precision="int8" if arguments.precision == "int8" else "fp32",  # bf16 keeps fp32 weights
        ignore_unsupported=arguments.ignore_unsupported,
        allow_edits=arguments.allow_edits,
        compile=arguments.compile,
    )
    if arguments.compile and summarizer.bart.embedding.is_cpu:
        notice("--compile gains nothing without a CUDA GPU", once=True)
    return summarizer.using(options)


def scorer(arguments: Namespace, examples: Sequence[Example]) -> Scorer:
    """A run is scored as it was validated, unless the flag says otherwise."""
    limited_recall = arguments.limited_recall
    if limited_recall is None:
        settings = settings_of_run(getattr(arguments, "model", None))
        limited_recall = settings.get("limited_recall", False)
    return text_scorer(examples, limited_recall)


def export(model: str, folder: Path, ignore_unsupported: bool) -> None:
    from seqco.common.stored.checkpoints import tell_if_unfinished
    from seqco.weights.export import write_pretrained

    if folder.exists():
        is_empty = folder.is_dir() and not any(folder.iterdir())
        check(is_empty, f"{folder} exists and is not an empty folder; name a new one")
    summarizer = seqco.load(model, device="cpu", ignore_unsupported=ignore_unsupported)
    tell_if_unfinished(model)
    sources = sources_of_model(model)
    # From here on Ctrl-C must raise, so that half an export is removed.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder) as partial:
        write_pretrained(partial, summarizer.bart, summarizer.tokenizer, summarizer.decoding)
        if len(sources):  # so that the exported model is not scored on them either
            save_sources(partial, sources)


def print_text(arguments: Namespace) -> None:
    path, *partners = existing_paths(arguments.file)
    if is_data(path) or partners:
        for example in read_examples(arguments.file, arguments, needs_references=False):
            print(UNSEEN.sub("\ufffd", example.source), end="\n\n")  # no text may steer a terminal
    else:
        print(read_document(path, getattr(arguments, "encoding", None)).text)


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --batch-size, --beam or --max-source-length"):
        arguments = build_parser().parse_args(argv)
        if arguments.command == "export":
            export(arguments.model, arguments.folder, arguments.ignore_unsupported)
        elif arguments.command == "text":
            print_text(arguments)
        else:
            run_command(Paper(load, scorer), arguments)


if __name__ == "__main__":
    main()
