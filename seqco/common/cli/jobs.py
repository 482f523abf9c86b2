"""`generate`: examples or documents in; lines on standard output, or a table, out."""

import argparse
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from seqco.common.cli.errors import check, notice, one_line
from seqco.common.cli.output_table import Sheet
from seqco.common.reading.documents import Inputs, looks_wrapped
from seqco.common.reading.examples import Example
from seqco.common.reading.fields import Wanted
from seqco.common.running.models import WINDOW, Model, run_model

if TYPE_CHECKING:
    from seqco.common.running.processes import World

FREE_FLAGS = ("files", "out", "resume", "device", "batch_size", "plain")  # these change no output


def check_out(out: Path | None, resume: bool) -> None:
    check(out or not resume, "--resume needs --out, the file to finish")
    if out:
        check(out.suffix.lower() in (".csv", ".jsonl"), f"--out {out} must end in .csv or .jsonl")
        check(resume or not out.exists(), f"{out} exists; add --resume to finish it, or give --out another name")


def generate(model: Model, arguments: argparse.Namespace, wanted: Wanted, world: "World") -> None:
    inputs = Inputs(arguments.files, arguments.documents, wanted.encoding, lambda name: model.read(name, wanted))
    check(not inputs.is_pipe or world.size == 1, "several processes cannot share a pipe; name a file")
    is_stream = inputs.names == ["-"] and not arguments.out
    examples: Iterable[Example] = list(inputs) if inputs.is_pipe and not is_stream else inputs
    # Files are read through first, so that a mistake on the last line stops the command before any long work.
    total = None if is_stream else sum(1 for example in examples if model.checked(example))
    if total and looks_wrapped(list(islice(examples, 50))):
        notice("each line is taken as a text of its own, and these look wrapped: if they are one text, add --documents")
    if arguments.out:
        write_sheet(model, examples, total or 0, arguments, world)
    else:
        window = 1 if is_stream and sys.stdin.isatty() else WINDOW * arguments.batch_size  # a typist wants answers
        for _, result in run_model(model, examples, arguments.batch_size, world, total, window):
            if world.rank == 0:
                lines = ("\t".join(map(one_line, cells)) for cells in result.lines or [[result.text]])
                print("\n".join(lines), flush=True)
    check(not inputs.failed, f"{len(inputs.failed):,} of the files could not be read, and have no output: see above")


def write_sheet(
    model: Model, examples: Iterable[Example], total: int, arguments: argparse.Namespace, world: "World"
) -> None:
    sheet = Sheet(arguments.out, examples, model.columns)
    job = repr(sorted((name, value) for name, value in vars(arguments).items() if name not in FREE_FLAGS))
    with ExitStack() as stack:
        file, done = stack.enter_context(sheet.opened(examples, job)) if world.rank == 0 else (None, 0)
        if done := world.gather(done)[0]:
            notice(f"{sheet.path} has {done:,} of {total:,} rows already")
        # A batch at a time, so that a kill costs no more than that.
        size = arguments.batch_size
        for example, result in run_model(model, islice(examples, done, None), size, world, total - done, size):
            if file:
                file.write(b"".join(sheet.lines(example, result.rows or [{"output": result.text}])))
                file.flush()
    notice(f"wrote {sheet.path}")
