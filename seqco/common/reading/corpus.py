"""Training data in memory: kept as text, about as large as its file, and tokenised only when a batch needs it."""

import hashlib
import random
import string
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from seqco.common.errors import UserError, check, notice
from seqco.common.reading.examples import Example
from seqco.common.reading.fields import how_to_name_references
from seqco.common.scoring.scores import scorable
from seqco.common.settings import Training

NO_TARGET = "the target is empty or missing"
SEPARATOR = b"\xff"  # no UTF-8 text holds this byte
FOLD = bytes(range(256)).lower(), string.whitespace.encode()
NOT_BREAKS = bytes(byte for byte in range(256) if chr(byte) not in " ,;:()[]\"'%$")


class Corpus:
    """A list of millions of examples in one buffer, since Python objects would take several times the space."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.starts, self.ends, self.keys = array("q"), array("q"), array("q")  # see `source_key`
        self.source_words, self.target_words = array("i"), array("i")  # for grouping by length

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> Example:
        fields = self.buffer[self.starts[index] : self.ends[index]].split(SEPARATOR)
        source, answer, answer_start, tags, *targets = (field.decode() for field in fields)
        return Example(source, tuple(targets), answer, int(answer_start), tuple(tags.split("\n")) if tags else ())

    def append(self, example: Example, key: int = 0) -> None:
        fields = (example.source, example.answer, str(example.answer_start), "\n".join(example.tags), *example.targets)
        self.starts.append(len(self.buffer))
        self.buffer += SEPARATOR.join(map(str.encode, fields))
        self.ends.append(len(self.buffer))
        self.keys.append(key)
        self.source_words.append(rough_length(example.source))
        self.target_words.append(rough_length(example.targets[0]))

    def pop(self, index: int) -> Example:
        """The last example moves into the gap."""
        example = self[index]
        for column in (self.starts, self.ends, self.keys, self.source_words, self.target_words):
            column[index] = column[-1]
            column.pop()
        return example

    def rows_with(self, keys: set[int]) -> list[int]:
        """The last first, so that they can be popped in turn."""
        return [index for index, key in enumerate(self.keys) if key in keys][::-1]

    def sample(self, size: int) -> list[Example]:
        """A fixed random sample of about `size` bytes, or everything if there is less."""
        count = min(len(self), len(self) * size // len(self.buffer) + 1)
        return [self[index] for index in random.Random(0).sample(range(len(self)), count)]


def rough_length(text: str) -> int:
    """Words and punctuation marks, counted far faster than a tokeniser could."""
    return len(text.encode().translate(None, NOT_BREAKS)) + 1


def source_key(example: Example) -> int:
    """Equal, within one process, for sources that differ only in spacing and case."""
    return hash(unicodedata.normalize("NFKC", example.source).lower().encode().translate(*FOLD))


class Data(NamedTuple):
    train: Corpus
    valid: list[Example]  # the fixed subset that validation decodes
    test: list[Example]
    left_out: list[int]  # the training rows that shared a source with --valid or --test

    def distinct(self, count: int) -> list[Example]:
        """The first validation examples with different sources. Training examples make up the number."""
        more = map(self.train.__getitem__, range(min(len(self.train), 2 * count)))
        return list({one.source: one for one in [*self.valid, *more][: 2 * count]}.values())[:count]

    def digests(self) -> dict[str, str]:
        """Fingerprints of the content, so that a resumed run notices changed data and tolerates moved files."""
        # Runs have stored the digest of exactly this spelling.
        spelt = (
            "Example(source={!r}, targets={!r}, answer={!r}, answer_start={!r}, tags={!r}, place='', has_fields=False)"
        )
        valid = f"[{', '.join(spelt.format(*example) for example in self.valid)}]".encode()
        return {"train": hashlib.sha256(self.train.buffer).hexdigest(), "valid": hashlib.sha256(valid).hexdigest()}


def load_data(
    settings: Training,
    read: Callable[[str], Iterable[Example]],
    left_out: list[int] | None = None,
    prepare: Callable[[Example], Example] = lambda example: example,
) -> Data:
    """Read all three splits. A resumed run gives the rows that it `left_out` when it began.

    `prepare` raises UserError for an example that the model cannot use.
    """
    valid, test = (scorable(name, read(name)) if name else [] for name in (settings.valid, settings.test))
    scored_keys = set(map(source_key, valid + test))
    valid, test, train = list(map(prepare, valid)), list(map(prepare, test)), Corpus()
    for name in settings.train:
        add_usable(train, name, read(name), prepare)

    if left_out is None:
        left_out = [] if settings.keep_overlap else train.rows_with(scored_keys)
    check(max(left_out, default=0) < len(train), "the --train data has changed since this run began; restore it")
    for index in left_out:
        train.pop(index)
    fix = "score on other examples, or add --keep-overlap to accept scores that are too high"
    check(train, f"every training example shares its source with --valid or --test; {fix}")
    if left_out:
        notice(f"left out {len(left_out):,} training examples that share a source with --valid or --test")
    if shared := len(train.rows_with(scored_keys)):
        check(settings.keep_overlap, f"this run has trained on {shared:,} sources of --valid or --test; {fix}")
        notice(f"{shared:,} training examples share a source with --valid or --test, so those scores are too high")

    choose = random.Random(0)  # not --seed: runs that are compared must validate on the same examples
    if not valid:
        check(len(train) > 1, "one training example is too few to hold any out; add more, or give --valid")
        is_one_source = min(train.keys) == max(train.keys)
        check(settings.keep_overlap or not is_one_source, f"all the examples share one source; {fix}")
        if is_one_source or settings.hold_out_rows:
            train.keys = array("q", range(len(train)))
        valid = scorable("--train", hold_out(train, min(settings.valid_size, max(1, len(train) // 10)), choose))
        notice(f"no --valid file: holding out {len(valid):,} training examples")

    if size := settings.train_size:  # for one seed, a smaller set lies within a larger one
        check(size <= len(train), f"--train-size is over the {len(train):,} examples to train on; lower it")
        whole, train = train, Corpus()
        for index in np.random.default_rng(settings.seed).permutation(len(whole))[:size]:
            train.append(whole[index])
    return Data(train, choose.sample(valid, min(settings.valid_size, len(valid))), test, left_out)


def hold_out(train: Corpus, count: int, choose: random.Random) -> list[Example]:
    """Take about `count` examples out, each with all that share its source; but no source that most examples have."""
    rows, half = Counter(train.keys), len(train) / 2
    count = min(count, sum(size for size in rows.values() if size <= half))
    examples, held = [], set()
    while count > 0:
        key = train.keys[index := choose.randrange(len(train))]
        if key not in held and rows[key] <= half:
            held.add(key)
            examples.append(train.pop(index))
            count -= rows[key]
    return examples + list(map(train.pop, train.rows_with(held)))


def add_usable(corpus: Corpus, name: str, examples: Iterable[Example], prepare: Callable[[Example], Example]) -> None:
    before, dropped, first = len(corpus), Counter[str](), dict[str, Example]()
    for example in examples:
        try:
            check(example.source.strip(), "the source is empty")
            check(example.targets, NO_TARGET)
            corpus.append(prepare(example), source_key(example))  # of a paragraph, which `prepare` cuts to a sentence
        except UserError as error:
            reason = str(error).removeprefix(f"{example.place}: ")
            dropped[reason] += 1
            first.setdefault(reason, example)
    report = "; ".join(f"{count:,} where {reason} (first: {first[reason].place})" for reason, count in dropped.items())
    fix = f"; {how_to_name_references(first[NO_TARGET].record)}" if NO_TARGET in first else ""
    check(len(corpus) > before, f"{name} has no usable example: {report or 'it is empty'}{fix}")
    if dropped:
        notice(f"dropped training examples: {report}")
