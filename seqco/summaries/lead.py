"""The baseline `lead-N`: a document's first N sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqco.common.cli.errors import one_line
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import split_sentences
from seqco.common.running.models import Model, Result


@dataclass
class Lead(Model):
    sentences: int

    @property
    def columns(self) -> Sequence[str]:
        return ["output", "unsupported"]

    def idle_flags(self) -> dict[str, str]:
        decoding = "beam length_penalty min_length max_length no_repeat_ngram max_source_length"
        return {f"on lead-{self.sentences}": f"{decoding} split_long whole_sentences plain precision"}

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        leads = (one_line(" ".join(split_sentences(one.source)[: self.sentences])) for one in examples)
        return [Result(lead, lead) for lead in leads]
