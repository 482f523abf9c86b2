"""`generate`: examples or documents in; lines on standard output, or a table, out."""

import argparse
import hashlib
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from seqco.common.cli.errors import check, notice, one_line
from seqco.common.cli.ledger import Ledger
from seqco.common.cli.output_table import Sheet
from seqco.common.cli.writing import lock
from seqco.common.reading.documents import FAILED, Inputs, looks_wrapped
from seqco.common.reading.examples import Example
from seqco.common.reading.fields import Wanted
from seqco.common.running.models import WINDOW, Model, run_model

if TYPE_CHECKING:
    from seqco.common.running.processes import World

# These change no output, or are known by what they stand for: a model by its content, and a document by its bytes.
FREE_FLAGS = ("files", "out", "resume", "device", "batch_size", "plain", "plot", "model", "encoding")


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
    if arguments.out:
        if not arguments.resume:
            model.checked(inputs.loaded(next(iter(examples), Example(""))))
        doubtful = write_sheet(model, inputs, examples, total or 0, arguments, world)
    else:
        total, doubtful, planned = 0, 0, total
        window = 1 if is_stream and sys.stdin.isatty() else WINDOW * arguments.batch_size  # a typist wants answers
        for _, result in run_model(model, map(inputs.loaded, examples), arguments.batch_size, world, planned, window):
            total, doubtful = total + 1, doubtful + bool(model.can_invent and result.rows[0]["unsupported"])
            if world.rank == 0:
                lines = ("\t".join(map(one_line, cells)) for cells in result.lines or [[result.text]])
                print("\n".join(lines), flush=True)
    if model.can_invent:
        where = "see the column `unsupported`" if arguments.out else "--out lists them"
        notice(
            f"{doubtful:,} of {total:,} summaries hold a name or number that their source lacks"
            + f": {where}" * bool(doubtful)
        )
    failed = len(set().union(*world.gather(inputs.failed)))
    check(not failed, f"{failed:,} of the files could not be read, and have no output: see above")


def write_sheet(
    model: Model, inputs: Inputs, examples: Iterable[Example], total: int, arguments: argparse.Namespace, world: "World"
) -> int:
    """Returns how many rows have something `unsupported`."""
    sheet, size = Sheet(arguments.out, examples, model.columns, inputs.encoding), arguments.batch_size
    flags = sorted((name, value) for name, value in vars(arguments).items() if name not in FREE_FLAGS)
    job = hashlib.sha256(repr([model.identity(), flags]).encode()).hexdigest()

    def made(some: Iterable[Example], count: int) -> Iterator[tuple[Example, bytes]]:
        """A batch at a time, so that a kill costs no more than that."""
        for example, result in run_model(model, map(inputs.loaded, some), size, world, count, size):
            yield example, b"".join(sheet.lines(example, result.rows or [{"output": result.text}]))

    def survey() -> tuple[int, Collection[int], bool, dict[str, str | None]]:
        """The finished examples, those to make again, whether a ledger vouches for them, and documents' encodings."""
        lock_file = sheet.path.resolve().with_name(f".{sheet.path.resolve().name}.lock")
        check(lock(lock_file, held), f"another command is writing {sheet.path}; stop it, or name another --out")
        held.callback(lock_file.unlink, missing_ok=True)
        with sheet.opened(examples, job) as (_, done):
            known, encoding, digests = sheet.ledger.read()
        if not known:
            return done, range(done), False, {}
        stale = {n for n, one in enumerate(islice(examples, done)) if not inputs.is_unchanged(one, digests)}
        return done, stale, True, {name: encoding for name, _ in inputs.files if digests.get(name) != FAILED}

    with ExitStack() as held:
        done, stale, is_known, inputs.encodings = world.first_does(survey)
        if done:
            why = "failed or have changed" if is_known else f"must be checked, as there is no {sheet.ledger.path.name}"
            notice(f"{sheet.path} has {done:,} of {total:,} rows already" + f"; {len(stale):,} {why}" * bool(stale))
        again = made((one for n, one in enumerate(islice(examples, done)) if n in stale), len(stale)) if stale else ()
        olds, changed = ((n, rows) for n, rows in enumerate(sheet.finished(examples)) if n in stale), {}
        for example, rows in again:
            if world.rank == 0 and rows != (old := next(olds))[1]:
                was_empty = old[1] == b"".join(sheet.lines(example, [{}]))
                check(is_known or was_empty, f"{sheet.path} has rows that this command does not make; name a new --out")
                changed[old[0]] = rows
        if world.rank == 0 and changed:
            sheet.replace(examples, changed)
        if world.rank == 0 and not is_known:
            sheet.ledger.begin(job, inputs.encoding)
            sheet.path.with_name(f".{sheet.path.name}.unfinished").unlink(missing_ok=True)  # what releases left
        file = held.enter_context(open(sheet.path, "ab")) if world.rank == 0 else None
        if file:
            sheet.ledger.add(inputs.new_digests())
        for _, rows in made(islice(examples, done, None), total - done):
            if file:
                sheet.ledger.add(inputs.new_digests())
                file.write(rows)
                file.flush()
    notice(f"wrote {sheet.path}")
    return sheet.count_filled(examples, "unsupported") if model.can_invent and world.rank == 0 else 0
