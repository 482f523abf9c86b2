"""`generate`: examples or documents in; lines on standard output, or a table, out."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

from seqco.common.cli.table import Table, manifest_of
from seqco.common.distributed import on_rank_zero, rank, world_size
from seqco.common.errors import check, notice, one_line
from seqco.common.models import WINDOW, Model, run_model
from seqco.common.reading.examples import Example
from seqco.common.reading.inputs import Inputs, check_one_a_line, loaded


def check_out(arguments: Namespace) -> None:
    check(arguments.out or not arguments.resume, "--resume needs --out, the file to finish")
    if out := arguments.out:
        check(out.suffix.lower() in (".csv", ".jsonl"), f"--out {out} must end in .csv or .jsonl")
        check(arguments.resume or not out.exists(), f"{out} exists; add --resume to finish it, or name another --out")


def generate(model: Model, read: Callable[[str], Iterable[Example]], arguments: Namespace) -> Any:
    """Gives the first example that had an output, with that output's row."""
    out, batch_size, encoding = arguments.out, arguments.batch_size, getattr(arguments, "encoding", None)
    inputs = Inputs(arguments.files, arguments.documents, read, [out, manifest_of(out)] if out else [])
    check(not (arguments.lines and inputs.as_documents), "--lines is for one plain text file; drop it")
    check(not inputs.is_pipe or world_size() == 1, "several processes cannot share a pipe; name a file")
    is_stream = inputs.is_pipe and not out and not inputs.as_documents
    is_typed = is_stream and sys.stdin.isatty()  # a typist wants each answer at once
    examples: Iterable[Example] = inputs
    if is_stream:
        examples = chain(head := list(islice(stream := iter(inputs), 0 if is_typed else 50)), stream)
    else:
        examples = [loaded(one, encoding) for one in inputs] if inputs.is_pipe else inputs
        head = list(islice(examples, 50))
    if not arguments.lines:
        check_one_a_line(head)
    # Files are read through first, so that a mistake on the last line stops the command before any long work.
    total = None if is_stream else sum(1 for example in examples if model.checked(example))

    first, count, doubtful, failed = None, 0, 0, 0
    with ExitStack() as held:
        if out:  # a batch at a time, so that a kill costs no more than that
            table = Table(out, examples, inputs.as_documents, model.columns(), model.identity() + arguments.precision)
            table.entries, table.first_encoding = on_rank_zero(table.open, held, encoding)
            count, doubtful = table.count_done()
            missing, window = table.missing(encoding), batch_size
        else:
            missing = (loaded(example, encoding, is_alone=len(inputs.files) == 1) for example in examples)
            window = 1 if is_typed else WINDOW * batch_size
        for example, result in run_model(model, missing, batch_size, total and total - count, window):
            first = first or next(((example, row) for row in result.rows if row["output"]), None)
            count, failed = count + 1, failed + bool(example.unread)
            doubtful += any(row.get("unsupported") for row in result.rows)
            if rank() == 0 and out:
                table.add(example, result.rows)
            elif rank() == 0:  # a quiz has a line for each question, with its answer
                lines = [f"{one_line(row['answer'])}\t{row['output']}" for row in result.rows if "answer" in row]
                print("\n".join(lines) or result.text, flush=True)
        if out:
            on_rank_zero(table.close)
    if doubtful:
        where = "the column `unsupported` of --out has them"
        notice(f"{doubtful:,} of {count:,} summaries hold a name or number that their source lacks: {where}")
    check(not failed, f"{failed:,} of the files could not be read, and have no output: see above")
    return first if rank() == 0 else None
