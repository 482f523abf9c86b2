"""Training data in memory. It stays text, about as large as its file, until a batch needs it."""

import hashlib
import random
from array import array
from collections import Counter
from collections.abc import Iterable

import numpy as np

from seqco.common.errors import UserError, check, notice
from seqco.common.reading.examples import Example, Prepare
from seqco.common.reading.fields import how_to_name_references
from seqco.common.stored.sources import fingerprint, is_among

NO_TARGET = "the target is empty or missing"
SEPARATOR = b"\xff"  # no UTF-8 text holds this byte
NOT_BREAKS = bytes(byte for byte in range(256) if chr(byte) not in " ,;:()[]\"'%$")


class Corpus:
    """Millions of examples in one buffer, as Python objects would take several times the space."""

    def __init__(self) -> None:
        self.buffer = bytearray()
        self.starts = array("q")
        self.ends = array("q")
        self.keys = array("q")  # the fingerprint of each source
        self.source_words = array("i")  # for grouping by length
        self.target_words = array("i")

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> Example:
        content = self.buffer[self.starts[index] : self.ends[index]]
        fields = [field.decode() for field in content.split(SEPARATOR)]
        source, answer, answer_start, tag_lines, *targets = fields
        tags = tuple(tag_lines.split("\n")) if tag_lines else ()
        return Example(source, tuple(targets), answer, int(answer_start), tags)

    def append(self, example: Example, key: int = 0) -> None:
        tag_lines = "\n".join(example.tags)
        fields = [example.source, example.answer, str(example.answer_start), tag_lines]
        fields += example.targets
        self.starts.append(len(self.buffer))
        self.buffer += SEPARATOR.join(map(str.encode, fields))
        self.ends.append(len(self.buffer))
        self.keys.append(key)
        self.source_words.append(rough_length(example.source))
        self.target_words.append(rough_length(example.targets[0]))

    def pop(self, index: int) -> Example:
        """Take an example out. The last one moves into the gap."""
        example = self[index]
        for column in (self.starts, self.ends, self.keys, self.source_words, self.target_words):
            column[index] = column[-1]
            column.pop()
        return example

    def rows_with(self, keys: np.ndarray) -> list[int]:
        """The rows with these sorted keys, in descending order so that each can be popped."""
        rows = np.flatnonzero(is_among(self.keys, keys))
        return rows[::-1].tolist()

    def digest(self) -> str:
        return hashlib.sha256(self.buffer).hexdigest()

    def sample(self, size: int) -> list[Example]:
        """A fixed random sample of about `size` bytes, or everything if there is less."""
        count = min(len(self), len(self) * size // len(self.buffer) + 1)
        rows = random.Random(0).sample(range(len(self)), count)
        return [self[row] for row in rows]


def rough_length(text: str) -> int:
    """The words and punctuation marks, counted far faster than a tokeniser could."""
    breaks = text.encode().translate(None, NOT_BREAKS)
    return len(breaks) + 1


def add_usable(corpus: Corpus, file: str, examples: Iterable[Example], prepare: Prepare) -> None:
    """Add a file's examples. A few that cannot be used are dropped, and most is an error."""
    added = 0
    dropped: Counter[str] = Counter()  # by reason
    first_dropped: dict[str, Example] = {}
    blank_lines = 0
    for example in examples:
        try:
            check(example.source.strip(), "the source is empty")
            check(example.targets, NO_TARGET)
            # The key is of the whole source, which `prepare` may cut to one sentence.
            corpus.append(prepare(example), fingerprint(example.source))
            added += 1
        except UserError as error:
            reason = str(error).removeprefix(f"{example.place}: ")
            dropped[reason] += 1
            first_dropped.setdefault(reason, example)
            if not example.source.strip() and not example.targets:
                blank_lines += 1

    reasons = []
    for reason, count in dropped.items():
        reasons.append(f"{count:,} where {reason} (first: {first_dropped[reason].place})")
    report = "; ".join(reasons)
    fix = "repair or delete those"
    if NO_TARGET in dropped:
        fix = how_to_name_references(first_dropped[NO_TARGET].record)
    check(added or dropped, f"{file} has no usable example: it is empty")
    check(added, f"{file} has no usable example: {report}; {fix}")
    lost = dropped.total() - blank_lines
    check(lost <= added, f"most of {file} cannot be used: {report}; {fix}")
    if dropped:
        notice(f"dropped training examples: {report}")
