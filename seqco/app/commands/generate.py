"""`generate`: examples or documents in, and lines on standard output or a table out."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from seqco.app.commands.inputs import Inputs, check_one_a_line
from seqco.app.commands.paper import Paper
from seqco.app.documents.formats import loaded
from seqco.app.table.manifest import manifest_of
from seqco.app.table.unsupported import unsupported
from seqco.app.table.writer import Table
from seqco.common.distributed import on_rank_zero, rank, world_size
from seqco.common.errors import check, notice, one_line
from seqco.common.inference.models import WINDOW, Model, Result, Row, run_model
from seqco.common.reading.examples import Example, all_prepared
from seqco.common.reading.reader import read_examples
from seqco.common.stored.checkpoints import tell_if_unfinished
from seqco.common.stored.config import settings_of_run

FIRST_LINES = 50  # that show whether a plain file has an example on each line


class FirstOutput(NamedTuple):
    model: Model
    example: Example
    row: Row


@dataclass
class Tally:
    """What a job tells at its end."""

    done: int = 0
    doubtful: int = 0  # summaries with a name or number that their source lacks
    failed: int = 0  # documents that could not be read
    first: FirstOutput | None = None


def generate(paper: Paper, arguments: Namespace) -> FirstOutput | None:
    on_rank_zero(check_out, arguments)
    model = paper.load(arguments.model, arguments)
    tell_if_unfinished(arguments.model)
    inputs = inputs_of(model, arguments)
    encoding = getattr(arguments, "encoding", None)
    tally = Tally()

    if inputs.is_pipe and not arguments.out and not inputs.as_documents:
        print_stream(model, iter(inputs), arguments, tally)
    else:
        examples: Iterable[Example] = inputs
        if inputs.is_pipe:  # which can be read only once
            examples = [loaded(example, encoding) for example in inputs]
        if not arguments.lines:
            check_one_a_line(list(islice(examples, FIRST_LINES)))
        # A mistake on the last line should stop the command before any long work.
        total = sum(1 for _ in all_prepared(examples, model.checked))
        if arguments.out:
            write_table(model, examples, total, inputs.as_documents, arguments, tally)
        else:
            is_alone = len(inputs.files) == 1
            texts = (loaded(example, encoding, is_alone) for example in examples)
            window = WINDOW * arguments.batch_size
            print_all(run_and_count(model, texts, arguments.batch_size, total, window, tally))

    if tally.doubtful:
        count = f"{tally.doubtful:,} of {tally.done:,} summaries"
        where = "the column `unsupported` of --out has them"
        notice(f"{count} hold a name or number that their source lacks: {where}")
    failure = f"{tally.failed:,} of the files could not be read, and have no output: see above"
    check(not tally.failed, failure)
    return tally.first if rank() == 0 else None


def check_out(arguments: Namespace) -> None:
    out = arguments.out
    if not out:
        check(not arguments.resume, "--resume needs --out, the file to finish")
        return
    check(out.suffix.lower() in (".csv", ".jsonl"), f"--out {out} must end in .csv or .jsonl")
    if out.exists():
        check(arguments.resume, f"{out} exists; add --resume to finish it, or name another --out")


def inputs_of(model: Model, arguments: Namespace) -> Inputs:
    read = partial(
        read_examples,
        flags=arguments,
        answers=model.reads_answers,
        remembered=settings_of_run(arguments.model),
        every_row=bool(arguments.out),
        needs_references=False,
    )
    own_files = [arguments.out, manifest_of(arguments.out)] if arguments.out else []
    inputs = Inputs(arguments.files, arguments.documents, read, own_files)
    if arguments.lines:
        check(not inputs.as_documents, "--lines is for one plain text file; drop it")
    if inputs.is_pipe:
        check(world_size() == 1, "several processes cannot share a pipe; name a file")
    return inputs


def print_stream(
    model: Model, stream: Iterator[Example], arguments: Namespace, tally: Tally
) -> None:
    """A pipe's outputs are printed as they come. Someone who types gets each at once."""
    window = 1
    if not sys.stdin.isatty():
        window = WINDOW * arguments.batch_size
        head = list(islice(stream, FIRST_LINES))
        if not arguments.lines:
            check_one_a_line(head)
        stream = chain(head, stream)
    print_all(run_and_count(model, stream, arguments.batch_size, None, window, tally))


def print_all(results: Iterable[tuple[Example, Result]]) -> None:
    for _, result in results:
        if rank() == 0:
            # A quiz has a line for each question, with its answer.
            asked = [row for row in result.rows if "answer" in row]
            lines = [f"{one_line(row['answer'])}\t{row['output']}" for row in asked]
            print("\n".join(lines) or result.text, flush=True)


def write_table(
    model: Model,
    examples: Iterable[Example],
    total: int,
    as_documents: bool,
    arguments: Namespace,
    tally: Tally,
) -> None:
    encoding = getattr(arguments, "encoding", None)
    job = model.identity() + arguments.precision
    if arguments.allow_edits:  # so that no table is begun by one model and ended by its edit
        job += " --allow-edits"
    table = Table(arguments.out, examples, as_documents, model.columns(), job)
    with ExitStack() as held:
        table.entries, table.first_encoding = on_rank_zero(table.open, held, encoding)
        tally.done, tally.doubtful = table.count_done()
        missing = table.missing(encoding)
        batch_size = arguments.batch_size
        window = batch_size  # so that a kill costs no more than one batch
        results = run_and_count(model, missing, batch_size, total - tally.done, window, tally)
        for example, result in results:
            if rank() == 0:
                table.add(example, result.rows)
        on_rank_zero(table.close)


def run_and_count(
    model: Model,
    examples: Iterable[Example],
    batch_size: int,
    total: int | None,
    window: int,
    tally: Tally,
) -> Iterator[tuple[Example, Result]]:
    """`run_model`, with the column `unsupported` filled in and every result counted."""
    for example, result in run_model(model, examples, batch_size, total, window):
        if "unsupported" in model.columns():
            for row in result.rows:
                row["unsupported"] = "; ".join(unsupported(row["output"], example.source))
        tally.done += 1
        tally.failed += example.unread is not None
        tally.doubtful += any(row.get("unsupported") for row in result.rows)
        written = [row for row in result.rows if row["output"]]
        if written and tally.first is None:
            tally.first = FirstOutput(model, example, written[0])
        yield example, result
