"""What `copynet.load` returns: a `Generator` that can also pick its own answers, for a quiz."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

from copynet.inference.generator import Generator
from copynet.quiz.picking import picks_in
from copynet.settings import FOR_READERS, Options
from seqco.common.errors import check
from seqco.common.flags import check_number
from seqco.common.inference.calls import check_names, strings, warn_of_remarks
from seqco.common.inference.models import Result, Row
from seqco.common.reading.examples import Example

Asked = tuple[Example, Result]  # a sentence with an answer, and the question about it

NO_PICKS = "sources have no name, date or number to ask about"


class Question(NamedTuple):
    answer: str
    question: str


class Asker(Generator):
    """`generate` is public, and the rest serves the commands."""

    def generate(
        self,
        texts: str | Iterable[str],
        answers: str | Iterable[str] | None = None,
        *,
        batch_size: int = 64,
        **options: Any,
    ) -> Any:
        """One line for each text, in order. A lone string gives a string, and a blank text "".

        A question needs an answer that is in its text: in `answers`, or after a tab in the text.
        With `pick_answers=N` it needs none. A text then gives a list of (answer, question), up to
        N for a paragraph, and with `most_questions=M` only its M surest.
        `beam`, `length_penalty`, `max_length`, `no_repeat_ngram` and `max_source_length` default
        to the run's own. `tidy`, `split_long` and `whole_sentences` are on unless you turn them
        off. `show_spans` puts brackets around what was copied.
        """
        check_names(options, Options)
        check_number("batch_size", batch_size)
        model = self.using(Options(**FOR_READERS | options))
        examples = model.examples_of(strings(texts, "texts"), answers)
        results = model.results(examples, int(batch_size))
        warn_of_remarks(results)
        outputs = [model.output_for_caller(result) for result in results]
        return outputs[0] if isinstance(texts, str) else outputs

    def examples_of(self, texts: list[str], answers: str | Iterable[str] | None) -> list[Example]:
        given_answers = [""] * len(texts)
        if answers is not None:
            given_answers = strings(answers, "answers")
            check(len(given_answers) == len(texts), "give one answer for each text")
            check(not self.options.pick_answers, "give answers or pick_answers, and not both")
            if not self.reads_answers:
                warnings.warn("this run asks no questions, so it ignores answers", stacklevel=3)
        splits_at_tab = answers is None and self.reads_answers and not self.options.pick_answers

        examples = []
        for number, (text, answer) in enumerate(zip(texts, given_answers), start=1):
            if splits_at_tab and "\t" in text:
                text, _, answer = text.rpartition("\t")
            examples.append(self.checked(Example(text, answer=answer, place=f"text {number}")))
        return examples

    def output_for_caller(self, result: Result) -> str | list[Question]:
        if self.options.pick_answers:
            return [Question(row["answer"], row["output"]) for row in result.rows]
        return result.text

    def using(self, options: Options) -> Self:
        if options.pick_answers:
            fix = "drop --pick-answers, or name one that can"
            check(self.needs_answers, f"this run cannot ask about answers; {fix}")
        return super().using(options)

    def checked(self, example: Example) -> Example:
        return example if self.options.pick_answers else super().checked(example)

    def columns(self) -> list[str]:
        if self.options.pick_answers:
            return ["rank", "answer", "output", "score", "sentence"]
        return super().columns()

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        if not self.options.pick_answers:
            return super().results(examples, batch_size)
        documents = [picks_in(example, self.vocabulary) for example in examples]
        all_picks: list[Example] = []
        for paragraphs in documents:
            all_picks.extend(chain.from_iterable(paragraphs))
        questions = iter(super().results(all_picks, batch_size))

        results = []
        for paragraphs in documents:
            asked = [list(zip(picks, questions)) for picks in paragraphs]
            results.append(quiz(asked, self.options.pick_answers, self.options.most_questions))
        return results


def quiz(paragraphs: Sequence[Sequence[Asked]], size: int, most: int | None) -> Result:
    """The `size` surest questions of each paragraph, and the `most` surest of those.

    They keep the order of the paragraphs. A question that fits two answers is kept for the surer.
    """
    rows: dict[str, Row] = {}  # under the question's tokens
    remarks: set[str] = set()
    for paragraph in paragraphs:
        enough = len(rows) + size
        for pick, result in sorted(paragraph, key=sureness, reverse=True):
            remarks.update(result.remarks)
            if result.text and len(rows) < enough:
                row = {"answer": pick.answer, **result.rows[0], "sentence": pick.source}
                rows.setdefault(result.scored, row)
    if not rows:
        return Result("", "", [], [NO_PICKS])
    by_score = sorted(rows, key=lambda question: -rows[question]["score"])
    surest = set(by_score[:most])
    kept = [row for question, row in rows.items() if question in surest]
    return Result("", "", kept, sorted(remarks))


def sureness(asked: Asked) -> float:
    _, result = asked
    return result.rows[0]["score"]
