"""The baseline `lead-N`: a document's first N sentences."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seqco.common.errors import one_line
from seqco.common.examples import Example, read_examples
from seqco.common.results import Result
from seqco.common.sentences import split_sentences
from seqco.common.settings import Reading


class Lead(NamedTuple):
    sentences: int

    def read(self, name: str, reading: Reading) -> Iterator[Example]:
        return read_examples(name, reading)

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        leads = (one_line(" ".join(split_sentences(one.source)[: self.sentences])) for one in examples)
        return [Result(lead, lead) for lead in leads]
