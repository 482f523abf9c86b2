"""`evaluate`: decode a file of examples as the papers do, and score the outputs."""

from argparse import Namespace
from pathlib import Path

from seqco.app.commands.paper import Paper
from seqco.app.commands.score import caveats_of, check_one_pipe, decode, other_system
from seqco.common.distributed import on_rank_zero, rank
from seqco.common.errors import check
from seqco.common.inference.models import report_on, write_outputs
from seqco.common.reading.examples import all_prepared
from seqco.common.reading.kinds import kind_of
from seqco.common.reading.reader import read_examples
from seqco.common.scoring.reports import print_report
from seqco.common.scoring.texts import scorable
from seqco.common.stored.config import settings_of_run


def evaluate(paper: Paper, arguments: Namespace) -> None:
    check_one_pipe(arguments.file, arguments.against)
    if arguments.outputs:
        on_rank_zero(check_new_outputs, arguments.outputs)
    model = paper.load(arguments.model, arguments)
    remembered = settings_of_run(arguments.model)
    found = read_examples(
        arguments.file, arguments, answers=model.reads_answers, remembered=remembered
    )
    examples = scorable(arguments.file, found)
    caveats = caveats_of(paper, arguments.model, examples, arguments)
    scorer = paper.scorer(arguments, list(all_prepared(examples, model.checked)))
    other = other_system(paper, examples, arguments)
    results = decode(model, examples, arguments.batch_size)
    if rank() != 0:
        return

    try:
        report = report_on(results, scorer, other.outputs) | caveats
        if other.caveats:
            report["against"].update(other.caveats)
        print_report(report, arguments.json)
    finally:  # a full disk should not cost the scores, nor a closed pipe the outputs
        if arguments.outputs:
            write_outputs(arguments.outputs, results)


def check_new_outputs(path: Path) -> None:
    check(not path.exists(), f"{path} exists; delete it, or give --outputs another name")
    cause = "--outputs writes one output a line"
    check(kind_of(path) == "unknown", f"{cause}, so name it as {path.stem}.txt")
    path.touch()  # if it cannot be written, fail now and not after an hour of decoding
    path.unlink()
