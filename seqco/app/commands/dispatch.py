"""From parsed arguments to a command. Torch is imported only by those that run a model."""

from argparse import Namespace
from typing import TYPE_CHECKING

from seqco.app.commands.compare import compare
from seqco.app.commands.paper import Paper
from seqco.app.commands.score import score
from seqco.common.flags import check_number

if TYPE_CHECKING:
    from seqco.app.commands.generate import FirstOutput


def run_command(paper: Paper, arguments: Namespace) -> "FirstOutput | None":
    """`generate` returns its first output, which SeqCopyNet can draw."""
    if arguments.command == "score":
        score(paper, arguments)
        return None
    if arguments.command == "compare":
        compare(paper, arguments)
        return None

    from seqco.app.commands.evaluate import evaluate
    from seqco.app.commands.generate import generate
    from seqco.common.devices import mixed_precision
    from seqco.common.distributed import process_group

    check_number("batch_size", arguments.batch_size)
    with (
        process_group(arguments.device, arguments.precision) as device,
        mixed_precision(device, arguments.precision),
    ):
        if arguments.command == "generate":
            return generate(paper, arguments)
        evaluate(paper, arguments)
        return None
