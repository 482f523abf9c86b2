"""`--pick-answers`: a paragraph in, and out come questions about its names, dates and numbers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import regex

from copynet.vocabulary import Vocabulary
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import sentence_ends
from seqco.common.running.models import Model, Result

MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
CAPITALIZED = r"(?:(?:\p{Lu}|Dr|Mrs?|Ms|St)\.\ ?){0,4} (?:O['’])? \p{Lu}[\p{L}\p{M}]+ (?:-\p{L}+){0,3}"
PICK = regex.compile(
    rf"""(?<![\w\[-]) (?:
      (?:\d\d?\ )? {MONTH} (?:\ \d\d?\b)? (?:,?\ \d{{4}})?
    | [$£€]? \d+ (?:[.,:–-]\d+){{0,4}} (?:st|nd|rd|th|s|%)? (?:\ (?:[mb]illion|percent|century|BC|AD))?
    | (?i: two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|thirty|forty|fifty)
    | {CAPITALIZED} (?: \ (?:(?:of|de|van|von)\ (?:the\ )?)? (?!{MONTH}) {CAPITALIZED} ){{0,6}}
    ) (?![\w-])""",
    regex.VERBOSE,
)
NO_PICKS = "sources", "have no name, date or number to ask about"


class Question(NamedTuple):
    answer: str
    question: str


def picks(paragraph: str, vocabulary: Vocabulary) -> Iterator[Example]:
    """Each name, date and number once, in its sentence."""
    ends, seen = [0, *sentence_ends(paragraph)], set()
    for sentence in (paragraph[start:end].strip() for start, end in zip(ends, ends[1:])):
        first = regex.match(r"\W*(\p{L}+)\ ?", sentence)
        # An ordinary word has a capital at the start of a sentence, and is no name for that.
        is_ordinary = first and (word := first[1].lower()) in vocabulary.index and word not in vocabulary.spellings
        for found in PICK.finditer(sentence, pos=first.end() if first and is_ordinary else 0):
            if found[0].casefold() not in seen:
                seen.add(found[0].casefold())
                yield Example(sentence, answer=found[0], answer_start=found.start())


@dataclass
class Quiz(Model):
    generator: Model
    vocabulary: Vocabulary
    size: int  # most questions about one paragraph

    @property
    def columns(self) -> Sequence[str]:
        return ["rank", "answer", "output", "score"]

    def identity(self) -> str:
        return self.generator.identity()

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        texts = [
            [list(picks(" ".join(part.split()), self.vocabulary)) for part in re.split(r"\n\s*\n", one.source)]
            for one in examples
        ]
        asked = iter(
            self.generator.results([pick for text in texts for paragraph in text for pick in paragraph], batch_size)
        )
        return [
            self.quiz([list(zip(paragraph, islice(asked, len(paragraph)))) for paragraph in text]) for text in texts
        ]

    def quiz(self, paragraphs: Sequence[Sequence[tuple[Example, Result]]]) -> Result:
        """Of each paragraph in turn, the surest questions. One that fits two answers is kept for the surer."""
        rows: dict[str, dict] = {}
        for paragraph in paragraphs:
            most = len(rows) + self.size
            for pick, result in sorted(
                (one for one in paragraph if one[1].text), key=lambda one: -one[1].rows[0]["score"]
            ):
                if len(rows) < most:
                    rows.setdefault(result.scored, {"answer": pick.answer, **result.rows[0]})
        remarks = {remark for _, result in chain(*paragraphs) for remark in result.remarks} if rows else {NO_PICKS}
        return Result(
            "",
            "",
            sorted(remarks),
            rows=list(rows.values()),
            lines=[(row["answer"], row["output"]) for row in rows.values()],
        )
