"""A model of either paper as a command sees it, and running one over examples."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from seqco.common.distributed import shard, unshard, world_size
from seqco.common.errors import notice, one_line, progress_bar
from seqco.common.files import write_text
from seqco.common.reading.examples import Example
from seqco.common.scoring.metrics import Report, Scorer

Row = dict[str, Any]  # cells of the output table, under the names of their columns

WINDOW = 8  # batches that are read, sorted by length and decoded before their results are written
CUT_SOURCE = "sources were cut at --max-source-length"
CUT_OUTPUT = "outputs reached --max-length"
FOREIGN = "sources are not in English, so their own sentences were chosen in place of the model's"


class Result(NamedTuple):
    text: str  # as a person reads it
    scored: str  # as the scorer gets it
    rows: Sequence[Row]  # usually one. A quiz has a row for each question
    remarks: Sequence[str] = ()  # such as CUT_SOURCE. They are counted, and told at the end
    word_counts: Mapping[str, int] = {}  # for a copying model: how its words were written
    actions: int = 0  # and in how many actions
    missing_tags: Sequence[str] = ()  # the features that it was trained with, and did not get


class Model:
    """A summarizer, a question generator or a baseline."""

    reads_answers = False

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        raise NotImplementedError

    def checked(self, example: Example) -> Example:
        """The example as `results` takes it. Raises UserError if the model cannot use it."""
        return example

    def columns(self) -> list[str]:
        """The columns that it adds to the output table."""
        return ["output"]

    def identity(self) -> str:
        """The same for two models that give the same outputs, whatever their names."""
        return repr(self)


def run_model(
    model: Model,
    examples: Iterable[Example],
    batch_size: int,
    total: int | None,
    window: int,
    is_quiet: bool = False,  # about the results' remarks
) -> Iterator[tuple[Example, Result]]:
    """Each example with its result, in order, a `window` of them at a time in each process.

    Every process decodes a share, and gets all the results.
    """
    remaining = iter(examples)
    count = 0
    remarks: Counter[str] = Counter()
    is_typed = window == 1 and not total  # at a terminal, where a bar would be in the way
    with progress_bar(" examples", total, hidden=is_typed) as bar:
        while part := list(islice(remaining, window * world_size())):
            mine = [model.checked(example) for example in shard(part)]
            results = unshard(model.results(mine, batch_size))
            if sys.stdout.isatty():
                bar.clear()
            for example, result in zip(part, results):
                yield example, result
                remarks.update(result.remarks)
                if FOREIGN in result.remarks:
                    notice(f"{example.place} has text that is not in English")
            count += len(part)
            bar.update(len(part))
    if not is_quiet:
        for remark, times in remarks.items():
            notice(f"{times:,} of {count:,} {remark}", once=True)


def results_of(
    model: Model, examples: Sequence[Example], batch_size: int, is_quiet: bool = False
) -> list[Result]:
    pairs = run_model(model, examples, batch_size, len(examples), WINDOW * batch_size, is_quiet)
    return [result for _, result in pairs]


def report_on(
    results: Sequence[Result], scorer: Scorer, against: Sequence[str] | None = None
) -> Report:
    """The scorer's report, and what only the model knows."""
    report = scorer.report([result.scored for result in results], against)
    report["cut_sources"] = sum(CUT_SOURCE in result.remarks for result in results)
    report.update(missing_tags(results))
    words: Counter[str] = Counter()
    for result in results:
        words.update(result.word_counts)
    if words:
        total = max(1, words.total())
        report["word_shares"] = {way: 100 * count / total for way, count in words.items()}
        report["output_actions"] = sum(result.actions for result in results) / len(results)
    return report


def missing_tags(results: Sequence[Result]) -> Report:
    names = sorted({name for result in results for name in result.missing_tags})
    return {"missing_tags": names} if names else {}


def write_outputs(path: Path, results: Sequence[Result]) -> None:
    write_text(path, "".join(one_line(result.scored) + "\n" for result in results))
