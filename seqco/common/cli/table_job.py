"""Filling the table of `generate --out`: first the rows that must be made again, then those that it lacks."""

import argparse
import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any

from seqco.common.cli.errors import check, notice
from seqco.common.cli.output_table import Sheet
from seqco.common.cli.writing import lock
from seqco.common.reading.documents import FAILED, Inputs
from seqco.common.reading.examples import Example
from seqco.common.running.models import Model, run_model

# These change no output, or are known by what they stand for: a model by its content, and a document by its bytes.
FREE_FLAGS = ("files", "out", "resume", "device", "batch_size", "plain", "plot", "model", "encoding")


class TableJob:
    """Every process of the `world` makes rows, and only process 0 touches the table."""

    def __init__(
        self, model: Model, inputs: Inputs, examples: Iterable[Example], arguments: argparse.Namespace, world: Any
    ) -> None:
        self.model, self.inputs, self.examples, self.world = model, inputs, examples, world
        self.sheet = Sheet(arguments.out, examples, model.columns, inputs.encoding)
        self.batch_size = arguments.batch_size
        flags = sorted((name, value) for name, value in vars(arguments).items() if name not in FREE_FLAGS)
        self.job = hashlib.sha256(repr([model.identity(), flags]).encode()).hexdigest()

    def run(self, total: int) -> None:
        with ExitStack() as held:
            done, stale, is_vouched, self.inputs.encodings = self.world.first_does(lambda: self.survey(held))
            if done:
                why = "failed or have changed" if is_vouched else "have no record of their job, and are checked"
                notice(f"{self.sheet.path} has {done:,} of {total:,} rows" + f"; {len(stale):,} {why}" * bool(stale))
            if stale or not is_vouched:
                self.make_again(stale, is_vouched)
            file = held.enter_context(open(self.sheet.path, "ab")) if self.world.rank == 0 else None
            for _, rows in self.made(islice(self.examples, done, None), total - done):
                if file:
                    self.sheet.ledger.add(self.inputs.new_digests())
                    file.write(rows)
                    file.flush()
        notice(f"wrote {self.sheet.path}")

    def survey(self, held: ExitStack) -> tuple[int, Collection[int], bool, dict[str, str | None]]:
        """The finished examples, those to make again, whether a ledger vouches for them, and documents' encodings."""
        lock_file = (table := self.sheet.path.resolve()).with_name(f".{table.name}.lock")
        check(lock(lock_file, held), f"another command is writing {self.sheet.path}; stop it, or name another --out")
        held.callback(lock_file.unlink, missing_ok=True)
        with self.sheet.opened(self.examples, self.job) as (_, done):
            job, encoding, digests = self.sheet.ledger.read()
        if not job:
            return done, range(done), False, {}
        stale = {n for n, one in enumerate(islice(self.examples, done)) if not self.inputs.is_unchanged(one, digests)}
        others = self.inputs.documents if encoding != self.inputs.encoding else ()
        return done, stale, True, {name: encoding for name in others if digests.get(name) != FAILED}

    def make_again(self, stale: Collection[int], is_vouched: bool) -> None:
        """Without a ledger, as in an earlier release's table, a row must come out as it was, unless it was empty."""
        sheet, changed = self.sheet, {}
        olds = ((n, rows) for n, rows in enumerate(sheet.finished(self.examples)) if n in stale)
        for example, rows in self.made((one for n, one in enumerate(self.examples) if n in stale), len(stale)):
            number, old = next(olds) if self.world.rank == 0 else (0, rows)
            if rows != old:
                may_change = is_vouched or old == b"".join(sheet.lines(example, [{}]))
                check(may_change, f"{sheet.path} has rows that this command does not make; name a new --out")
                changed[number] = rows
        if changed:
            sheet.replace(self.examples, changed)
        if self.world.rank == 0:
            if not is_vouched:
                sheet.ledger.begin(self.job, self.inputs.encoding)
                sheet.path.with_name(f".{sheet.path.name}.unfinished").unlink(missing_ok=True)  # what releases left
            sheet.ledger.add(self.inputs.new_digests())

    def made(self, examples: Iterable[Example], count: int) -> Iterator[tuple[Example, bytes]]:
        """A batch at a time, so that a kill costs no more than that."""
        loaded, size = map(self.inputs.loaded, examples), self.batch_size
        for example, result in run_model(self.model, loaded, size, self.world, count, size):
            yield example, b"".join(self.sheet.lines(example, result.rows or [{"output": result.text}]))
