"""A run's data as SeqCopyNet trains on it: which task it is for, and how it is read and ordered."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from copynet.settings import Settings
from copynet.text.sources import as_trained, checked, has_answer
from copynet.tokens import ANSWER_FEATURES, FEATURES
from copynet.toy import toy_splits
from seqco.common.errors import UserError, check
from seqco.common.reading.examples import Example, field_name
from seqco.common.scoring.texts import UNSPACED_CHARACTER
from seqco.common.training.corpus import Corpus
from seqco.common.training.data import read_data, read_file, reading_for, with_files
from seqco.common.training.runs import Run
from seqco.common.training.splits import Data

SUMMARY_FIELDS = {"summary", "highlights", "compressed"}


class Task(NamedTuple):
    asks_questions: bool  # or else it summarizes
    features: list[str]


def read_task(settings: Settings, run: Run, task: Task | None = None) -> tuple[Task, Data]:
    """A model that exists has its `task`. For a new one, data with answers means questions."""
    settings = with_files(settings, run.path, toy_splits)
    with reading_for(run):
        first = list(islice(read_file(settings.train[0], settings, answers=True), 100))
    if task is None:
        questions = asks_questions(first, is_named=bool(settings.answer_field))
        features = [name for name in FEATURES if name in settings.features]
        if not questions:
            features = [name for name in features if name not in ANSWER_FEATURES]
        task = Task(questions, features)

    prepare = partial(
        checked,
        needs_answer=any(name in ANSWER_FEATURES for name in task.features),
        boundaries=settings.boundaries,
        exact=settings.exact_answers,
    )
    cuts_summaries = settings.cut_to_answers and any(example.record for example in first)
    data = read_data(settings, run, task.asks_questions or cuts_summaries, prepare, as_trained)
    if not run.config:
        check_spaced([example.source for example in first])
    return task, data


def asks_questions(examples: Sequence[Example], is_named: bool) -> bool:
    """Whether at least half are for questions. `is_named` means that a flag named their answer."""
    questions = sum(is_question(example, is_named) for example in examples)
    return questions > 0 and 2 * questions >= len(examples)


def is_question(example: Example, is_named: bool) -> bool:
    """A column called `answer` counts only if it is in the text, and is not beside a summary."""
    names = {field_name(name) for name in example.record}
    if is_named or not names or "question" in names:
        return has_answer(example)
    if names & SUMMARY_FIELDS:
        return False
    try:
        return has_answer(checked(example, needs_answer=True))
    except UserError:
        return False


def check_spaced(sources: Sequence[str]) -> None:
    """Where words have no spaces between them, a whole clause would count as one word."""
    unspaced = 0
    for text in sources:
        if len(UNSPACED_CHARACTER.findall(text)) > 5 * len(text.split()):
            unspaced += 1
    cause = "the data is in a script without spaces, such as Chinese or Japanese"
    fix = "put spaces between the words, or between the characters, in sources and targets alike"
    check(unspaced < 0.1 * len(sources), f"{cause}; {fix}")


def sort_keys(corpus: Corpus, settings: Settings) -> np.ndarray:
    """Numbers that put examples of similar length together: the targets' length counts first."""
    source = np.asarray(corpus.source_words, dtype=int)
    target = np.asarray(corpus.target_words, dtype=int)
    if settings.sort_by_source:
        source_class = (10 * np.log(source)).astype(int)  # to within a tenth
        return source_class * 1000 + target
    target_class = target // 2
    # The sources go up in one class and down in the next, so that no batch spans a jump.
    within_class = np.where(target_class % 2 == 1, source, -source)
    return target_class * 10**8 + within_class
