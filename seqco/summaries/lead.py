"""The baseline `lead-N`: a document's first N sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqco.common.errors import one_line
from seqco.common.inference.models import Model, Result
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import split_sentences


@dataclass
class Lead(Model):
    sentences: int

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        results = []
        for example in examples:
            first = split_sentences(example.source)[: self.sentences]
            lead = one_line(" ".join(first))
            results.append(Result(lead, scored=lead, rows=[{"output": lead}]))
        return results

    def columns(self) -> list[str]:
        return ["output", "unsupported"]
