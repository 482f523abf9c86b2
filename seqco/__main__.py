"""python -m seqco generate | evaluate | score | export. Torch is imported only by the commands that need it."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from seqco.common import commands
from seqco.common.errors import check, one_line, one_line_errors
from seqco.common.examples import Example, read_examples
from seqco.common.flags import Parser, check_ranges, typed_flags
from seqco.common.settings import Reading
from seqco.decoding import GeneratingFlags

if TYPE_CHECKING:
    from seqco.common.processes import World


def build_parser() -> Parser:
    models = "a run folder, a BART folder, a hub name, or lead-N for the first N sentences"
    parser, subcommands = commands.command_parser("seqco", models, Reading, GeneratingFlags)
    export = subcommands.add_parser("export", help="write a folder that transformers loads")
    export.add_argument("model", metavar="RUN")
    export.add_argument("folder", metavar="FOLDER", type=Path)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --batch-size, --beam or --max-source-length"):
        arguments = build_parser().parse_args(argv)
        reading = Reading(**typed_flags(arguments, Reading))
        if arguments.command == "export":
            export(arguments.model, arguments.folder)
        elif arguments.command == "score":
            examples = commands.read_references(arguments.references, reading)
            outputs, other = (commands.read_outputs(path, examples) for path in (arguments.outputs, arguments.against))
            score(arguments, examples, outputs, other)
        else:
            from seqco.common.processes import join_world

            with join_world(arguments.device, arguments.precision) as world:
                (generate if arguments.command == "generate" else evaluate)(arguments, reading, world)


def generate(arguments: argparse.Namespace, reading: Reading, world: "World") -> None:
    examples = commands.inputs(arguments, read_examples(arguments.file, reading), world)
    commands.print_lines(summaries(arguments, examples, world), world)


def evaluate(arguments: argparse.Namespace, reading: Reading, world: "World") -> None:
    from seqco.common.corpus import scorable

    examples = scorable(arguments.file, read_examples(arguments.file, reading))
    other = commands.read_outputs(arguments.against, examples)
    world.first_does(lambda: commands.check_new_file(arguments.outputs))
    outputs = list(summaries(arguments, examples, world))
    if world.rank == 0:
        commands.keep_outputs(arguments.outputs, outputs)
        score(arguments, examples, outputs, other)


def summaries(arguments: argparse.Namespace, examples: Iterable[Example], world: "World") -> Iterator[str]:
    from seqco.common.sentences import split_sentences
    from seqco.summarizer import load_summarizer

    options = typed_flags(arguments, GeneratingFlags)
    check_ranges(flags := GeneratingFlags(**options))
    if (lead := re.fullmatch("lead-([1-9][0-9]*)", arguments.model)) and not Path(arguments.model).exists():
        yield from (one_line(" ".join(split_sentences(example.source)[: int(lead[1])])) for example in examples)
        return
    summarizer = load_summarizer(arguments.model, world.device)
    summarizer.summarize([], **options)  # an impossible setting fails here, before any input is waited for

    def work(window: Sequence[Example]) -> list[str]:
        with world.autocast():
            return summarizer.summarize([example.source for example in window], **options)

    yield from commands.decode_in_windows(work, examples, flags.batch_size, world, summarizer.cut)


def score(arguments: argparse.Namespace, examples: Sequence[Example], outputs: list[str], other: list[str]) -> None:
    from seqco.common.scores import Scorer

    scorer = Scorer([example.targets for example in examples], limited_recall=arguments.limited_recall)
    report = scorer.report(outputs, other or None)
    if any(example.source for example in examples):
        report["novel_ngrams"] = scorer.novel_ngrams(outputs, [example.source for example in examples])
    commands.print_report(report, arguments.json)


def export(model: str, folder: Path) -> None:
    from seqco import load
    from seqco.pretrained import write_pretrained

    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    check(is_free, f"{folder} exists and is not an empty folder; name a new one")
    summarizer = load(model, device="cpu")
    write_pretrained(folder, summarizer.bart, summarizer.tokenizer, summarizer.decoding)


if __name__ == "__main__":
    main()
