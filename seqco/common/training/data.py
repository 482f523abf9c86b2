"""A run's data: the user's files, or the toy's, read the same way when the run is resumed."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from seqco.common.distributed import on_rank_zero
from seqco.common.errors import UserError, check, notice
from seqco.common.files import write_text
from seqco.common.reading.examples import Example, Prepare
from seqco.common.reading.kinds import existing_paths
from seqco.common.reading.reader import read_examples
from seqco.common.stored.config import settings_of_run
from seqco.common.stored.sources import stored_sources
from seqco.common.training.arguments import Training
from seqco.common.training.history import AsTrained, as_read, sources_of_model
from seqco.common.training.runs import Run
from seqco.common.training.splits import Data, load_data

S = TypeVar("S", bound=Training)
ToySplits = Callable[[bool], Mapping[str, Sequence[tuple[str, str]]]]


def with_files(settings: S, folder: Path, toy_splits: ToySplits) -> S:
    """Without --train, the toy's splits are written into the run's folder, for `evaluate` too."""
    if settings.train:
        return settings
    files = {}
    for split, pairs in toy_splits(settings.preset == "toy-hard").items():
        lines = [json.dumps({"source": source, "target": target}) for source, target in pairs]
        files[split] = str(folder / f"toy-{split}.jsonl")
        on_rank_zero(write_text, Path(files[split]), "\n".join(lines) + "\n")
    return dataclasses.replace(
        settings,
        train=(files["train"],),
        valid=settings.valid or files["valid"],
        test=settings.test or files["test"],
    )


def read_file(name: str, settings: Training, answers: bool = False) -> Iterator[Example]:
    for path in existing_paths(name):
        if name in settings.train and not path.is_file():
            cause = f"--train {path} is a pipe, and training reads its data again"
            raise UserError(f"{cause}; save it to a file")
    remembered = settings_of_run(settings.init)  # for the names of its fields
    return read_examples(name, settings, answers=answers, remembered=remembered)


@contextmanager
def reading_for(run: Run) -> Iterator[None]:
    """Wrap the reading of data. A run that has begun is not lost if its files are now refused."""
    try:
        yield
    except UserError as error:
        check(not run.config, f"{error}; or {run.way_out()}")
        raise


def read_data(
    settings: Training,
    run: Run,
    answers: bool = False,
    prepare: Prepare = lambda example: example,
    as_trained: AsTrained = as_read,
) -> Data:
    """`settings` must name the files, as those from `with_files` do."""
    inherited = stored_sources(run.path) if run.config else None
    if inherited is None:
        inherited = sources_of_model(settings.init, as_trained)
    read = partial(read_file, settings=settings, answers=answers)
    with reading_for(run):
        return load_data(settings, read, run.config, prepare, inherited)


def report_cuts(lengths: np.ndarray, source_limit: int, target_limit: int) -> None:
    """`lengths` are the (N, 2) sizes of a sample's sources and targets."""
    limits = {"source": source_limit, "target": target_limit}
    for (part, limit), sizes in zip(limits.items(), lengths.T):
        share = (sizes > limit).mean()
        if share:
            sampled = f"{share:.1%} of {len(sizes):,} sampled {part}s"
            notice(f"{sampled} are cut at --max-{part}-length {limit}")
