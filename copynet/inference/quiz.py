"""`--pick-answers`: a paragraph in, and out come questions about its names, dates and numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from copynet.text.picking import picks, terms_of
from copynet.vocabulary import Vocabulary
from seqco.common.reading.examples import Example
from seqco.common.reading.prose import plain_prose
from seqco.common.running.models import Model, Result

NO_PICKS = "sources", "have no name, date or number to ask about"


class Question(NamedTuple):
    answer: str
    question: str


@dataclass
class Quiz(Model):
    generator: Model
    vocabulary: Vocabulary
    size: int  # most questions about one paragraph
    most: int | None = None  # and about one text

    @property
    def columns(self) -> Sequence[str]:
        return ["rank", "answer", "output", "score", "sentence"]

    def identity(self) -> str:
        return self.generator.identity()

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        texts = list(map(self.picks_in, examples))
        asked = iter(self.generator.results([pick for text in texts for pick in chain(*text)], batch_size))
        return [self.quiz([list(zip(part, islice(asked, len(part)))) for part in text]) for text in texts]

    def picks_in(self, example: Example) -> list[list[Example]]:
        is_document = example.record.keys() == {"file"}  # whose lines have been joined already
        text, terms = example.source if is_document else plain_prose(example.source), terms_of(example.terms)
        return [list(picks(paragraph, self.vocabulary, terms)) for paragraph in re.split(r"\n{2,}", text)]

    def quiz(self, paragraphs: Sequence[Sequence[tuple[Example, Result]]]) -> Result:
        """Of each paragraph in turn, the surest questions. One that fits two answers is kept for the surer."""
        rows: dict[str, dict] = {}
        for paragraph in paragraphs:
            most, asked = len(rows) + self.size, (one for one in paragraph if one[1].text)
            for pick, result in sorted(asked, key=lambda one: -one[1].rows[0]["score"]):
                if len(rows) < most:
                    rows.setdefault(result.scored, {"answer": pick.answer, **result.rows[0], "sentence": pick.source})
        surest = set(sorted(rows, key=lambda question: -rows[question]["score"])[: self.most])
        kept = [row for question, row in rows.items() if question in surest]
        remarks = {remark for _, result in chain(*paragraphs) for remark in result.remarks} if rows else {NO_PICKS}
        return Result("", "", sorted(remarks), rows=kept, lines=[(row["answer"], row["output"]) for row in kept])
