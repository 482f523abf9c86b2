"""Training data in memory: kept as text, about as large as its file, and tokenised only when a batch needs it."""

import hashlib
import random
import string
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from seqco.common.cli.errors import UserError, check, notice
from seqco.common.reading.examples import Example
from seqco.common.reading.fields import how_to_name_references
from seqco.common.scoring.scores import check_references

NO_TARGET = "the target is empty or missing"
SEPARATOR = b"\xff"  # no UTF-8 text holds this byte
VOCABULARY_SAMPLE = 20_000_000  # bytes of text that are enough to learn a vocabulary from
FOLD = bytes(range(256)).lower(), string.whitespace.encode()
NOT_BREAKS = bytes(byte for byte in range(256) if chr(byte) not in " ,;:()[]\"'%$")


def rough_length(text: str) -> int:
    """Words and punctuation marks, counted far faster than a tokeniser could."""
    return len(text.encode().translate(None, NOT_BREAKS)) + 1


class Corpus:
    """Millions of examples in one buffer, since Python objects would take several times the space."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.starts, self.ends = array("q"), array("q")
        self.source_words, self.target_words = array("i"), array("i")  # for grouping by length

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> Example:
        fields = self.buffer[self.starts[index] : self.ends[index]].split(SEPARATOR)
        source, answer, answer_start, tags, *targets = (field.decode() for field in fields)
        return Example(source, tuple(targets), answer, int(answer_start), tuple(tags.split("\n")) if tags else ())

    def append(self, example: Example) -> None:
        fields = (example.source, example.answer, str(example.answer_start), "\n".join(example.tags), *example.targets)
        self.starts.append(len(self.buffer))
        self.buffer += SEPARATOR.join(map(str.encode, fields))
        self.ends.append(len(self.buffer))
        self.source_words.append(rough_length(example.source))
        self.target_words.append(rough_length(example.targets[0]))

    def pop(self, index: int) -> Example:
        example = self[index]
        for column in (self.starts, self.ends, self.source_words, self.target_words):
            column[index] = column[-1]
            column.pop()
        return example

    def sample(self, size: int = VOCABULARY_SAMPLE) -> list[Example]:
        """A fixed random sample of about `size` bytes, or everything if there is less."""
        count = min(len(self), len(self) * size // len(self.buffer) + 1)
        return [self[index] for index in random.Random(0).sample(range(len(self)), count)]


@dataclass(frozen=True)
class Data:
    train: Corpus
    valid: list[Example]  # the fixed subset that validation decodes
    test: list[Example]

    def with_fewer(self, size: int | None, seed: int) -> "Data":
        """With `size` of the training examples. For one seed, a smaller set lies within a larger one."""
        if size is None:
            return self
        check(size <= len(self.train), f"--train-size is over the {len(self.train):,} examples to train on; lower it")
        fewer = Corpus()
        for index in np.random.default_rng(seed).permutation(len(self.train))[:size]:
            fewer.append(self.train[index])
        return Data(fewer, self.valid, self.test)

    def digests(self) -> dict[str, str]:
        """Fingerprints of the content, so that a resumed run notices changed data and tolerates moved files."""
        spelt = (
            "Example(source={!r}, targets={!r}, answer={!r}, answer_start={!r}, tags={!r}, place='', has_fields=False)"
        )
        valid = f"[{', '.join(spelt.format(*example) for example in self.valid)}]".encode()
        return {"train": hashlib.sha256(self.train.buffer).hexdigest(), "valid": hashlib.sha256(valid).hexdigest()}


def load_data(
    train_names: Sequence[str],
    valid_name: str | None,
    test_name: str | None,
    valid_size: int,
    read: Callable[[str], Iterable[Example]],
    prepare: Callable[[Example], Example] = lambda example: example,
    began_in_format: int = 3,
) -> Data:
    """Read all three splits. `prepare` raises UserError for an example that the model cannot use."""
    as_read = [scorable(name, read(name)) if name else [] for name in (valid_name, test_name)]
    (valid, test), train, keys = (list(map(prepare, examples)) for examples in as_read), Corpus(), array("q")
    for name in train_names:
        add_usable(train, name, read(name), prepare, keys)
    sources = np.frombuffer(keys, np.int64)
    for flag, examples in zip(("--valid", "--test"), as_read):
        if shared := len(examples) and shared_with(sources, [source_key(one.source) for one in examples]):
            notice(f"{shared:,} of {len(examples):,} {flag} examples share a source with --train; remove them")
    choose = random.Random(0)  # not --seed: runs that are compared must validate on the same examples
    if not valid:
        check(len(train) > 1, "one training example is too few to hold any out; add more, or give --valid")
        if is_one_source := sources.min() == sources.max():
            notice("all examples share one source, so validation sees what training saw; add others, or give --valid")
        groups = np.arange(len(train)) if is_one_source or began_in_format < 3 else sources  # older runs take rows
        valid = scorable("--train", held_out(train, groups, min(valid_size, max(1, len(train) // 10)), choose))
        notice(f"no --valid file: holding out {len(valid):,} training examples")
    return Data(train, choose.sample(valid, min(valid_size, len(valid))), test)


def source_key(text: str) -> int:
    """Equal, within one process, for texts that differ only in spacing and case."""
    return hash((text if text.isascii() else unicodedata.normalize("NFKC", text).lower()).encode().translate(*FOLD))


def shared_with(sources: np.ndarray, keys: Sequence[int]) -> int:
    known = set(keys).intersection(sources.data)
    return sum(key in known for key in keys)


def held_out(train: Corpus, sources: np.ndarray, count: int, choose: random.Random) -> list[Example]:
    """Take about `count` examples out, each with all that share its source; but no source that most examples have."""

    def take(index: int) -> Example:
        sources[index] = sources[len(train) - 1]  # as `pop` moves the last example into the gap
        return train.pop(index)

    ordered, half = np.sort(sources), len(train) / 2

    def rows_of(key: int) -> int:
        return int(ordered.searchsorted(key, "right") - ordered.searchsorted(key))

    commonest = rows_of(ordered[int(half)])  # if any has over half
    count = min(count, len(train) - commonest)
    examples, held = [], set()
    while count > 0:
        key = sources[index := choose.randrange(len(train))]
        if key not in held and (rows := rows_of(key)) <= half:
            held.add(key)
            examples.append(take(index))
            count -= rows
    others = [index for index, key in enumerate(sources.data[: len(train)]) if key in held]
    return examples + list(map(take, reversed(others)))


def add_usable(
    corpus: Corpus, name: str, examples: Iterable[Example], prepare: Callable[[Example], Example], keys: array
) -> None:
    before, dropped, first = len(corpus), Counter[str](), dict[str, Example]()
    for example in examples:
        try:
            check(example.source.strip(), "the source is empty")
            check(example.targets, NO_TARGET)
            corpus.append(prepare(example))
            keys.append(source_key(example.source))  # of a whole paragraph, which `prepare` may cut to a sentence
        except UserError as error:
            reason = str(error).removeprefix(f"{example.place}: ")
            dropped[reason] += 1
            first.setdefault(reason, example)
    report = "; ".join(f"{count:,} where {reason} (first: {first[reason].place})" for reason, count in dropped.items())
    fix = f"; {how_to_name_references(first[NO_TARGET].record)}" if NO_TARGET in first else ""
    check(len(corpus) > before, f"{name} has no usable example: {report or 'it is empty'}{fix}")
    if dropped:
        notice(f"dropped training examples: {report}")


def scorable(name: str, examples: Iterable[Example]) -> list[Example]:
    """The examples of a file that is to be scored, where none may be dropped."""
    kept = list(examples)
    while kept and not kept[-1].source.strip() and not kept[-1].targets:  # blank lines after the last example
        kept.pop()
    check(kept, f"{name} holds no examples")
    check_references(kept)
    return kept
