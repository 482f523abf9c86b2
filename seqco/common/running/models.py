"""Running a model of either paper over examples, in one process or many."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from seqco.common.cli.errors import notice, progress_bar
from seqco.common.reading.examples import Example, read_examples
from seqco.common.running.shared_settings import Reading

if TYPE_CHECKING:
    from seqco.common.running.processes import World

WINDOW = 8  # batches that are read, sorted by length and decoded before their results are written
CUT_SOURCE = "sources", "were cut at --max-source-length"
CUT_OUTPUT = "outputs", "were cut at --max-length"


class Result(NamedTuple):
    text: str  # as a person reads it
    scored: str  # as the scorer gets it
    remarks: Sequence[tuple[str, str]] = ()  # such as CUT_SOURCE. They are counted, and told at the end
    word_counts: Mapping[str, int] = {}  # how its words were written
    rows: Sequence[Mapping[str, Any]] = ()  # for --out, if there is more than the text
    lines: Sequence[Sequence[str]] = ()  # for standard output, likewise, each as its cells
    actions: int = 0  # that wrote it, where one action can write several words


class Model:
    """A summarizer, a question generator or a baseline, as the commands and the trainers see it."""

    can_invent = False  # if so, its results have the column `unsupported`

    @property
    def columns(self) -> Sequence[str]:
        return ["output"]

    def identity(self) -> str:
        """The same for two models that give the same outputs, whatever their names."""
        return repr(self)

    def idle_flags(self) -> dict[str, str]:
        """Groups of flags that can have no effect on it, each under its reason."""
        return {}

    def read(self, name: str, reading: Reading) -> Iterator[Example]:
        return read_examples(name, reading)

    def checked(self, example: Example) -> Example:
        """The example as `results` takes it. Raises UserError if the model cannot use it."""
        return example

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        raise NotImplementedError


def run_model(
    model: Model, examples: Iterable[Example], batch_size: int, world: "World", total: int | None, window: int
) -> Iterator[tuple[Example, Result]]:
    """Examples as they were read, each with its result, in order. Every process does a share, and gets them all."""
    remaining, count, remarks = iter(examples), 0, Counter[tuple[str, str]]()
    with progress_bar(" examples", total, hidden=window == 1 and not total) as bar:
        while part := list(islice(remaining, window * world.size)):
            with world.autocast():
                results = world.unshare(model.results(list(map(model.checked, world.share(part))), batch_size))
            if sys.stdout.isatty() and sys.stderr.isatty():
                bar.clear()
            yield from zip(part, results)
            count += len(part)
            remarks.update(remark for result in results for remark in result.remarks)
            bar.update(len(part))
    for message in counted(remarks, count):
        notice(message, once=True)


def results_of(model: Model, examples: Sequence[Example], batch_size: int, world: "World") -> list[Result]:
    return [result for _, result in run_model(model, examples, batch_size, world, len(examples), WINDOW * batch_size)]


def counted(remarks: Mapping[tuple[str, str], int], total: int) -> list[str]:
    return [f"{n:,} of {total:,} {what} ({n / total:.1%}) {happened}" for (what, happened), n in remarks.items()]


def warn_of_sources(results: Sequence[Result], others: Sequence[str] = ()) -> None:
    """For the Python interface, which prints nothing."""
    remarks = Counter(remark for result in results for remark in result.remarks if remark[0] == "sources")
    for message in (*others, *counted(remarks, len(results))):
        warnings.warn(message, stacklevel=3)
