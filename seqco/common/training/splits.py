"""The training, validation and test sets, with no source on both sides of a score."""

import hashlib
import math
import random
from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from seqco.common.errors import UserError, check, notice
from seqco.common.reading.examples import Example, Prepare, all_prepared
from seqco.common.scoring.texts import scorable, without_marks
from seqco.common.stored.migration import Stored
from seqco.common.stored.sources import (
    NONE,
    OVERLAP_FIX,
    count_trained_on,
    fingerprints,
    is_among,
    merged,
)
from seqco.common.training.arguments import Training
from seqco.common.training.corpus import Corpus, add_usable

Read = Callable[[str], Iterable[Example]]

CHANGED = "data has changed since this run began, or is now read differently"


class Data(NamedTuple):
    train: Corpus
    valid: list[Example]  # the fixed subset that validation decodes
    test: list[Example]
    sources: np.ndarray  # the fingerprints of all that the model will have been trained on
    test_overlap: int  # how many test examples are among those
    # A run keeps these two lists of training rows, so that it resumes on the same examples.
    left_out: list[int]  # they shared a source with --valid or --test
    held_out: list[int]  # they were held out for validation, if the usual ones would not do

    def distinct(self, count: int) -> list[Example]:
        """The first validation examples with different sources, and training ones if need be."""
        spare = [self.train[row] for row in range(min(len(self.train), 2 * count))]
        candidates = [*self.valid, *spare][: 2 * count]
        by_source = {example.source: example for example in candidates}
        return list(by_source.values())[:count]

    def digests(self) -> dict[str, str]:
        """By these a resumed run notices changed data, wherever its files are."""
        # Runs have stored the digest of exactly this spelling.
        spelling = (
            "Example(source={!r}, targets={!r}, answer={!r}, answer_start={!r}, tags={!r}, "
            "place='', has_fields=False)"
        )
        valid = ", ".join(spelling.format(*example) for example in self.valid)
        return {
            "train": self.train.digest(),
            "valid": hashlib.sha256(f"[{valid}]".encode()).hexdigest(),
        }


def load_data(
    settings: Training,
    read: Read,
    began: Stored | None = None,  # the config of a run that is resumed
    prepare: Prepare = lambda example: example,
    inherited: np.ndarray = NONE,  # the fingerprints of what the starting model was trained on
) -> Data:
    valid = read_scored(settings.valid, read)
    test = read_scored(settings.test, read)
    valid_keys = fingerprints(valid)
    test_keys = fingerprints(test)
    scored_keys = merged(valid_keys, test_keys)
    if not began:
        start = str(settings.init)
        count_trained_on(inherited, valid_keys, start, "--valid", settings.keep_overlap)
        count_trained_on(inherited, test_keys, start, "--test", settings.keep_overlap)
    valid = list(all_prepared(valid, prepare))
    test = list(all_prepared(test, prepare))

    train = Corpus()
    for file in settings.train:
        examples = (as_trained_on(example, settings.drop_marks) for example in read(file))
        add_usable(train, file, examples, prepare)
    left_out = leave_out(train, scored_keys, began, settings.keep_overlap)

    rng = random.Random(0)  # not --seed: runs that are compared must validate on the same examples
    held_out: list[int] = []
    if not valid:
        rows = usual_rows_to_hold_out(train, settings, rng)
        if began:
            held_out = began.get("held_out", [])
        elif not settings.keep_overlap:
            held_out = unseen_rows_to_hold_out(train, rows, inherited)
        valid = scorable("--train", take_out(train, held_out or rows))
        notice(f"no --valid file: holding out {len(valid):,} training examples")
    valid = rng.sample(valid, min(settings.valid_size, len(valid)))

    if settings.train_size:
        train = subset(train, settings.train_size, settings.seed)
    sources = merged(train.keys, inherited)
    # A run that is resumed may have been given a new --test.
    test_overlap = count_trained_on(sources, test_keys, "this run", "--test", settings.keep_overlap)
    return Data(train, valid, test, sources, test_overlap, left_out, held_out)


def as_trained_on(example: Example, drop_marks: bool) -> Example:
    """Marks such as <S> only tell a scorer where sentences end, so a model is not taught them."""
    if not drop_marks or not example.targets:
        return example
    target, *others = example.targets
    plain = without_marks(target)
    if plain is target:
        return example
    return example._replace(targets=(plain, *others) if plain else tuple(others))


def read_scored(file: str | None, read: Read) -> list[Example]:
    return scorable(file, read(file)) if file else []


def take_out(train: Corpus, rows: list[int]) -> list[Example]:
    examples = []
    for row in rows:
        check(row < len(train), f"the --train {CHANGED}")
        examples.append(train.pop(row))
    return examples


def leave_out(
    train: Corpus, scored_keys: np.ndarray, began: Stored | None, keep_overlap: bool
) -> list[int]:
    """Take out the rows that share a source with --valid or --test, and return them."""
    if began:
        rows = began["left_out"]
    elif keep_overlap:
        rows = []
    else:
        rows = train.rows_with(scored_keys)
        if 2 * len(rows) > len(train):
            count = "every training example shares its"
            if len(rows) < len(train):
                count = f"{len(rows):,} of the {len(train):,} training examples share their"
            raise UserError(f"{count} source with --valid or --test; {OVERLAP_FIX}")
    take_out(train, rows)
    if rows:
        notice(
            f"left out {len(rows):,} training examples that share a source with --valid or --test"
        )

    shared = len(train.rows_with(scored_keys))
    if shared and keep_overlap:
        cause = f"{shared:,} training examples share a source with --valid or --test"
        notice(f"{cause}, so those scores are too high")
    return rows


def usual_rows_to_hold_out(train: Corpus, settings: Training, rng: random.Random) -> list[int]:
    """A tenth of the rows, and about --valid-size at most."""
    fix = "add more, or give --valid"
    check(len(train) > 1, f"one training example is too few to hold any out; {fix}")
    is_one_source = min(train.keys) == max(train.keys)
    if is_one_source:
        check(settings.keep_overlap, f"all the examples share one source; {OVERLAP_FIX}")
    keys = train.keys
    if is_one_source or settings.hold_out_rows:
        keys = array("q", range(len(train)))  # as if each row had a source of its own
    count = min(settings.valid_size, max(1, len(train) // 10))
    return draw_rows(keys, count, rng)


def draw_rows(keys: array, count: int, rng: random.Random) -> list[int]:
    """About `count` rows, to be popped in this order. All the rows with one key go together.

    A key that most rows have is never drawn.
    """
    keys = keys[:]  # a copy, from which rows are popped as they will be from the corpus
    rows_of_key = Counter(keys)
    half = len(keys) / 2
    count = min(count, sum(size for size in rows_of_key.values() if size <= half))
    rows = []
    drawn_keys = set()
    while count > 0:
        row = rng.randrange(len(keys))
        key = keys[row]
        if key not in drawn_keys and rows_of_key[key] <= half:
            drawn_keys.add(key)
            rows.append(row)
            keys[row] = keys[-1]
            keys.pop()
            count -= rows_of_key[key]
    others = [row for row, key in enumerate(keys) if key in drawn_keys]
    return rows + others[::-1]


def unseen_rows_to_hold_out(train: Corpus, usual: list[int], inherited: np.ndarray) -> list[int]:
    """Other rows to validate on, if the starting model was trained on any of the `usual` ones."""
    if not len(inherited):
        return []
    keys = train.keys[:]
    usual_keys = []
    for row in usual:
        usual_keys.append(keys[row])
        keys[row] = keys[-1]
        keys.pop()
    if not is_among(usual_keys, inherited).any():
        return []

    all_keys = merged(train.keys)
    unseen = all_keys[~is_among(all_keys, inherited)]
    if len(unseen) == 0:
        cause = "the model in --init was trained on every example, so none can be held out"
        raise UserError(f"{cause}; give --valid, or add --keep-overlap")
    # At most half of them, as the new examples are what the run is for.
    count = min(len(set(usual_keys)), math.ceil(len(unseen) / 2))
    return train.rows_with(unseen[:count])  # fingerprints are in a random order


def subset(whole: Corpus, size: int, seed: int) -> Corpus:
    """For one seed, a smaller subset lies within a larger one."""
    cause = f"--train-size is over the {len(whole):,} examples to train on"
    check(size <= len(whole), f"{cause}; lower it")
    rows = np.random.default_rng(seed).permutation(len(whole))
    part = Corpus()
    for row in rows[:size]:
        part.append(whole[row], whole.keys[row])
    return part
