"""The sources that a model was trained on, even if it is a run that kept no fingerprints.

Such a run's training files are read again, and count only if they give the digest that it stored.
"""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from seqco.common.errors import UserError, check, muted, notice
from seqco.common.flags import Values, given
from seqco.common.reading.examples import Example
from seqco.common.reading.reader import read_examples
from seqco.common.stored.config import find_checkpoint, folder_of, read_config, settings_of_run
from seqco.common.stored.sources import FILE_NAME, NONE, merged, stored_sources
from seqco.common.training.arguments import Training
from seqco.common.training.corpus import Corpus, add_usable
from seqco.common.training.splits import (
    CHANGED,
    as_trained_on,
    subset,
    take_out,
    usual_rows_to_hold_out,
)

# An example as a run trained on it, given the run's settings and whether it read answers.
AsTrained = Callable[[Values, bool, Example], Example]


def as_read(settings: Values, answers: bool, example: Example) -> Example:
    return example


def sources_of_model(
    model: str | None, as_trained: AsTrained = as_read, children: Sequence[Path] = ()
) -> np.ndarray:
    """The sorted fingerprints of a model's training sources, as far as they can be known.

    `children` are the runs that started from this one, which a loop of names must not visit again.
    """
    if not model:
        return NONE
    folder = folder_of(model)
    stored = stored_sources(folder)
    if stored is not None:
        return stored
    if find_checkpoint(model) is None or folder.resolve() in children:  # it is not one of our runs
        return NONE

    start = settings_of_run(model).get("init")
    inherited = sources_of_model(start, as_trained, [*children, folder.resolve()])
    for answers in (False, True):  # its settings do not say which
        # A checkpoint that is on its own has no settings, which gives the KeyError.
        with suppress(UserError, OSError, KeyError), muted():
            return merged(inherited, training_set(folder, as_trained, answers).keys)
    cause = f"{model} has no {FILE_NAME}, and its training files have changed or cannot be read"
    notice(f"{cause}, so nothing could be checked: score it on other texts", once=True)
    return inherited


def training_set(folder: Path, as_trained: AsTrained, answers: bool) -> Corpus:
    config = read_config(folder)
    flags = SimpleNamespace(**config["settings"])
    settings = Training(**given(Training, flags))
    remembered = settings_of_run(settings.init)
    prepare = partial(as_trained, config["settings"], answers)

    train = Corpus()
    for file in settings.train or [str(folder / "toy-train.jsonl")]:
        examples = read_examples(file, flags, answers=answers, remembered=remembered)
        examples = (as_trained_on(example, settings.drop_marks) for example in examples)
        add_usable(train, file, examples, prepare)
    take_out(train, config["left_out"])
    if settings.train and not settings.valid:  # a toy has validation examples of its own
        usual = usual_rows_to_hold_out(train, settings, random.Random(0))
        take_out(train, config.get("held_out") or usual)
    if settings.train_size:
        train = subset(train, settings.train_size, settings.seed)
    check(train.digest() == config["data"]["train"], f"the --train {CHANGED}")
    return train
