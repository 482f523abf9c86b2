"""`generate`: examples or documents in; lines on standard output, or a table, out."""

import argparse
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from seqco.common.cli.errors import check, notice, one_line
from seqco.common.cli.ledger import Ledger
from seqco.common.cli.table_job import TableJob
from seqco.common.reading.documents import Inputs, looks_wrapped
from seqco.common.reading.examples import Example
from seqco.common.reading.fields import Wanted
from seqco.common.running.models import WINDOW, Model, run_model

if TYPE_CHECKING:
    from seqco.common.running.processes import World


def check_out(out: Path | None, resume: bool) -> None:
    check(out or not resume, "--resume needs --out, the file to finish")
    if out:
        check(out.suffix.lower() in (".csv", ".jsonl"), f"--out {out} must end in .csv or .jsonl")
        check(resume or not out.exists(), f"{out} exists; add --resume to finish it, or give --out another name")


def generate(model: Model, arguments: argparse.Namespace, wanted: Wanted, world: "World") -> None:
    own = [arguments.out, Ledger(arguments.out).path] if arguments.out else []
    inputs = Inputs(arguments.files, arguments.documents, wanted.encoding, lambda name: model.read(name, wanted), own)
    check(not inputs.is_pipe or world.size == 1, "several processes cannot share a pipe; name a file")
    is_stream = inputs.names == ["-"] and not arguments.out
    examples: Iterable[Example] = list(inputs) if inputs.is_pipe and not is_stream else inputs
    # Files of examples are read through first, so that a mistake on the last line stops the command before long work.
    total = None if is_stream else sum(1 for example in examples if model.checked(example))
    if total and looks_wrapped(list(islice(examples, 50))):
        notice("each line is taken as a text of its own, and these look wrapped: if they are one text, add --documents")
    count, doubtful = 0, 0
    if arguments.out:
        if not arguments.resume:  # a model that can take no document says so before there is a table
            model.checked(inputs.loaded(next(iter(examples), Example(""))))
        (job := TableJob(model, inputs, examples, arguments, world)).run(count := total or 0)
        doubtful = job.sheet.count_filled(examples, "unsupported") if model.can_invent and world.rank == 0 else 0
    else:
        window = 1 if is_stream and sys.stdin.isatty() else WINDOW * arguments.batch_size  # a typist wants answers
        for _, result in run_model(model, map(inputs.loaded, examples), arguments.batch_size, world, total, window):
            count, doubtful = count + 1, doubtful + bool(model.can_invent and result.rows[0]["unsupported"])
            if world.rank == 0:
                lines = ("\t".join(map(one_line, cells)) for cells in result.lines or [[result.text]])
                print("\n".join(lines), flush=True)
    if model.can_invent:
        where = ": the column `unsupported` of --out has them" * bool(doubtful)
        notice(f"{doubtful:,} of {count:,} summaries hold a name or number that their source lacks{where}")
    failed = len(set().union(*world.gather(inputs.failed)))
    check(not failed, f"{failed:,} of the files could not be read, and have no output: see above")
