"""The baseline `prefix-N`: a source's first N words."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from copynet.inference.outputs import Output, Piece, result_of
from copynet.settings import Options
from copynet.text.sources import encode_source
from seqco.common.inference.models import Model, Result
from seqco.common.reading.examples import Example


@dataclass
class Prefix(Model):
    words: int
    options: Options

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        results = []
        for example in examples:
            without_answer = example._replace(answer="")
            source = encode_source(without_answer, sys.maxsize, bool(self.options.tokenized))
            outputs = []
            if source.words:
                outputs.append(Output([Piece(source.words[: self.words], copied=True)]))
            results.append(result_of(outputs, self.options.show_spans))
        return results
