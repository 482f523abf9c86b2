"""python -m copynet generate | evaluate | score. Torch is imported only by the commands that need it."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from copynet.decoding import GeneratingFlags
from seqco.common import commands
from seqco.common.errors import one_line_errors
from seqco.common.examples import Example, read_examples
from seqco.common.flags import Parser, check_ranges, typed_flags
from seqco.common.settings import QuestionReading

if TYPE_CHECKING:
    from copynet.generator import Generator, Output
    from seqco.common.processes import World


def build_parser() -> Parser:
    models = "a run folder, or prefix-N for the first N words"
    parser, subcommands = commands.command_parser("copynet", models, QuestionReading, GeneratingFlags)
    subcommands.choices["generate"].add_argument("--show-spans", action="store_true", help="bracket what was copied")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --batch-size, --beam or --max-source-length"):
        arguments = build_parser().parse_args(argv)
        reading = QuestionReading(**typed_flags(arguments, QuestionReading))
        if arguments.command == "score":
            examples = commands.read_references(arguments.references, reading)
            outputs, other = (read_tokens(path, examples, reading) for path in (arguments.outputs, arguments.against))
            commands.print_report(score(arguments, reading, examples, outputs, other), arguments.json)
        else:
            from seqco.common.processes import join_world

            with join_world(arguments.device, arguments.precision) as world:
                (generate if arguments.command == "generate" else evaluate)(arguments, reading, world)


def generate(arguments: argparse.Namespace, reading: QuestionReading, world: "World") -> None:
    generator, examples = load(arguments, reading, world)
    outputs = decode(arguments, reading, generator, commands.inputs(arguments, examples, world), world)
    commands.print_lines((output.text(arguments.show_spans) for output in outputs), world)


def evaluate(arguments: argparse.Namespace, reading: QuestionReading, world: "World") -> None:
    from copynet.scoring import word_shares
    from seqco.common.corpus import scorable

    generator, found = load(arguments, reading, world)
    examples = scorable(arguments.file, found)
    other = read_tokens(arguments.against, examples, reading)
    world.first_does(lambda: commands.check_new_file(arguments.outputs))
    outputs = list(decode(arguments, reading, generator, examples, world))
    if world.rank == 0:
        commands.keep_outputs(arguments.outputs, tokens := [output.tokens() for output in outputs])
        shares = {"word_shares": word_shares([output.word_counts() for output in outputs])}
        commands.print_report(score(arguments, reading, examples, tokens, other) | shares, arguments.json)


def load(
    arguments: argparse.Namespace, reading: QuestionReading, world: "World"
) -> tuple["Generator | None", Iterator[Example]]:
    """The model, which is None for the prefix baseline, and the examples as that model needs them."""
    from copynet.generator import load_generator
    from copynet.sources import checked

    is_baseline = re.fullmatch("prefix-[1-9][0-9]*", arguments.model) and not Path(arguments.model).exists()
    generator = None if is_baseline else load_generator(arguments.model, world.device)
    check_ranges(GeneratingFlags(**typed_flags(arguments, GeneratingFlags)))
    examples = read_examples(arguments.file, reading, tab_answers=bool(generator and generator.asks_questions))
    return generator, (checked(example, bool(generator and generator.needs_answers)) for example in examples)


def decode(
    arguments: argparse.Namespace,
    reading: QuestionReading,
    generator: "Generator | None",
    examples: Iterable[Example],
    world: "World",
) -> Iterator["Output"]:
    from copynet.generator import Output
    from copynet.sources import encode_source

    if generator is None:
        count = int(arguments.model.removeprefix("prefix-"))
        prefixes = (encode_source(one._replace(answer=""), 10**9, reading.tokenized).words[:count] for one in examples)
        return (Output([(words, True)] if words else []) for words in prefixes)
    flags = GeneratingFlags(**typed_flags(arguments, GeneratingFlags))

    def work(window: Sequence[Example]) -> list[Output]:
        with world.autocast():
            return generator.outputs(window, flags, reading.tokenized)

    return commands.decode_in_windows(work, examples, flags.batch_size, world, generator.cut)


def read_tokens(path: Path | None, examples: Sequence[Example], reading: QuestionReading) -> list[str]:
    from copynet.scoring import as_tokens

    return [as_tokens(line, reading.tokenized) for line in commands.read_outputs(path, examples)]


def score(
    arguments: argparse.Namespace,
    reading: QuestionReading,
    examples: Sequence[Example],
    outputs: list[str],
    other: list[str],
) -> dict[str, Any]:
    from copynet.scoring import as_tokens, token_scorer

    scorer = token_scorer(examples, reading.tokenized, arguments.limited_recall)
    report = scorer.report(outputs, other or None)
    if any(example.source for example in examples):
        sources = [as_tokens(example.source, reading.tokenized or bool(example.tags)) for example in examples]
        report["novel_ngrams"] = scorer.novel_ngrams(outputs, sources)
    return report


if __name__ == "__main__":
    main()
