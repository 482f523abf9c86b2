"""Running a model of either paper over examples, in one process or many."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Protocol

from seqco.common.errors import notice, progress_bar
from seqco.common.examples import Example
from seqco.common.settings import Reading

if TYPE_CHECKING:
    from seqco.common.processes import World

WINDOW = 8  # batches that are read, sorted by length and decoded before their results are written


class Result(NamedTuple):
    text: str  # as a person reads it
    scored: str  # as the scorer gets it
    cut: Sequence[str] = ()  # "sources" and "outputs", if this one met that length limit
    word_counts: Mapping[str, int] = {}  # how its words were written


class Model(Protocol):
    """A summarizer, a question generator or a baseline, as the commands and the trainers see it."""

    def read(self, name: str, reading: Reading) -> Iterator[Example]: ...
    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]: ...


def run_model(model: Model, examples: Iterable[Example], batch_size: int, world: "World") -> Iterator[Result]:
    """Results in order as they come. Every process does a share, and gets them all."""
    total = len(examples) if isinstance(examples, Sequence) else None
    size = 1 if total is None and sys.stdin.isatty() else WINDOW * batch_size * world.size  # a typist wants answers
    remaining, count, cut = iter(examples), 0, Counter[str]()
    with progress_bar(" examples", total, hidden=size == 1) as bar:
        while window := list(islice(remaining, size)):
            with world.autocast():
                results = world.unshare(model.results(world.share(window), batch_size))
            if sys.stdout.isatty() and sys.stderr.isatty():
                bar.clear()
            yield from results
            count += len(window)
            cut.update(part for result in results for part in result.cut)
            bar.update(len(window))
    for part, number in cut.items():
        limit = "--max-source-length" if part == "sources" else "--max-length"
        notice(f"{number:,} of {count:,} {part} ({number / count:.1%}) were cut at {limit}")
