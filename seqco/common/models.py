"""A model of either paper as the commands see it, and running one over examples, in one process or many."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from seqco.common.distributed import shard, unshard, world_size
from seqco.common.errors import check, notice, one_line, progress_bar
from seqco.common.files import write_text
from seqco.common.reading.examples import Example
from seqco.common.scoring.scores import Scorer

WINDOW = 8  # batches that are read, sorted by length and decoded before their results are written
CUT_SOURCE, CUT_OUTPUT = "sources were cut at --max-source-length", "outputs reached --max-length"


class Result(NamedTuple):
    text: str  # as a person reads it
    scored: str  # as the scorer gets it
    rows: Sequence[Mapping[str, Any]]  # its cells in a table. A quiz has a row for each question
    remarks: Sequence[str] = ()  # such as CUT_SOURCE. They are counted, and told at the end
    word_counts: Mapping[str, int] = {}  # how its words were written
    actions: int = 0  # that wrote it, where one action can write several words


class Model:
    """A summarizer, a question generator or a baseline."""

    reads_answers = False

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        raise NotImplementedError

    def checked(self, example: Example) -> Example:
        """The example as `results` takes it. Raises UserError if the model cannot use it."""
        return example

    def columns(self) -> list[str]:
        return ["output"]

    def identity(self) -> str:
        """The same for two models that give the same outputs, whatever their names."""
        return repr(self)

    def idle_flags(self) -> dict[str, str]:
        """Groups of flags that can have no effect on it, each under its reason."""
        return {}


def run_model(
    model: Model, examples: Iterable[Example], batch_size: int, total: int | None, window: int
) -> Iterator[tuple[Example, Result]]:
    """Examples as they were read, each with its result, in order. Every process does a share, and gets them all."""
    remaining, count, remarks = iter(examples), 0, Counter[str]()
    with progress_bar(" examples", total, hidden=window == 1 and not total) as bar:
        while part := list(islice(remaining, window * world_size())):
            results = unshard(model.results(list(map(model.checked, shard(part))), batch_size))
            if sys.stdout.isatty():
                bar.clear()
            yield from zip(part, results)
            count += len(part)
            remarks.update(remark for result in results for remark in result.remarks)
            bar.update(len(part))
    for remark, times in remarks.items():
        notice(f"{times:,} of {count:,} {remark}", once=True)


def results_of(model: Model, examples: Sequence[Example], batch_size: int) -> list[Result]:
    return [result for _, result in run_model(model, examples, batch_size, len(examples), WINDOW * batch_size)]


def report_on(results: Sequence[Result], scorer: Scorer, against: Sequence[str] | None = None) -> dict[str, Any]:
    report, words = scorer.report([one.scored for one in results], against), Counter[str]()
    report["cut_sources"] = sum(CUT_SOURCE in one.remarks for one in results)
    for result in results:
        words.update(result.word_counts)
    if words:  # a copying model's: the percentages generated, copied alone and copied in spans
        report["word_shares"] = {way: 100 * count / max(1, words.total()) for way, count in words.items()}
        report["output_actions"] = sum(one.actions for one in results) / len(results)
    return report


def write_outputs(path: Path, results: Sequence[Result]) -> None:
    write_text(path, "".join(one_line(result.scored) + "\n" for result in results))


def strings(values: Any, name: str) -> list[str]:
    """What a caller of the Python interface gave as one text or several. A dict or a table would yield its keys."""
    is_list = (
        isinstance(values, Iterable) and not isinstance(values, str | Mapping | Set) and not hasattr(values, "columns")
    )
    texts = list(values) if is_list else [values]
    check(all(isinstance(text, str) for text in texts), f"{name} must be a string or a list of strings")
    return texts


def warn(results: Sequence[Result], others: Sequence[str]) -> None:
    """For the Python interface, which prints nothing."""
    remarks = Counter(remark for result in results for remark in result.remarks if remark != CUT_OUTPUT)
    for message in (*others, *(f"{times:,} of {len(results):,} {remark}" for remark, times in remarks.items())):
        warnings.warn(message, stacklevel=3)
