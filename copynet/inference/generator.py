"""Texts in, questions or summaries out: a SeqCopyNet with its vocabulary and decoding settings."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, overload

import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.inference.outputs import Output, spell
from copynet.inference.overrides import Options
from copynet.inference.quiz import Question, Quiz
from copynet.search import search
from copynet.selective import OpenVocabulary, SelectiveCopyNet
from copynet.seq2seq import Config
from copynet.text.answers import counting_misplaced
from copynet.text.forms import with_base_forms
from copynet.text.sources import ANSWER_FEATURES, checked, encode_source
from copynet.tokens import Source
from copynet.vocabulary import Vocabulary
from seqco.common.cli.errors import UserError, check
from seqco.common.cli.parser import given, idle_flags, number, strings
from seqco.common.reading.examples import Example, read_examples
from seqco.common.running.batches import chunks
from seqco.common.running.checkpoints import digest_of, find_checkpoint, load_checkpoint, unpacking
from seqco.common.running.models import CUT_OUTPUT, CUT_SOURCE, Model, Result, warn_of_sources
from seqco.common.running.shared_settings import Reading


@dataclasses.dataclass(eq=False, repr=False)
class Generator(Model):
    """What `copynet.load` returns. `generate` is public; the other members serve the commands and may change."""

    model: SeqCopyNet
    vocabulary: Vocabulary
    decoding: Decoding
    asks_questions: bool
    answer_field: str | None = None
    tokenized: bool = False
    show_spans: bool = False

    @property
    def needs_answers(self) -> bool:
        return bool(ANSWER_FEATURES & set(self.vocabulary.tags))

    @overload
    def generate(self, texts: str, *, pick_answers: int, **options: Any) -> list[Question]: ...
    @overload
    def generate(self, texts: Iterable[str], *, pick_answers: int, **options: Any) -> list[list[Question]]: ...
    @overload
    def generate(self, texts: str, answers: str | None = None, **options: Any) -> str: ...
    @overload
    def generate(self, texts: Iterable[str], answers: Iterable[str] | None = None, **options: Any) -> list[str]: ...
    def generate(
        self,
        texts: str | Iterable[str],
        answers: Any = None,
        *,
        show_spans: bool = False,
        pick_answers: int | None = None,
        most_questions: int | None = None,
        **options: Any,
    ) -> Any:
        """One line for each text, in order. A lone string gives a string, and a blank text gives "".

        A question needs an answer that is in its text: in `answers`, or after a tab in the text itself.
        With `pick_answers=N` it needs none, and a text gives a list of (answer, question), up to N a paragraph,
        and with `most_questions=M` only its M surest.
        `show_spans` brackets what was copied. The options are `beam`, `length_penalty`, `max_length`,
        `no_repeat_ngram`, `tidy` and `max_source_length`, which default to the run's own, and `batch_size`.
        """
        sources = [texts] if isinstance(texts, str) else strings(texts, "texts")
        answers = [answers] if isinstance(answers, str) else None if answers is None else strings(answers, "answers")
        check(answers is None or len(answers) == len(sources), "give one answer for each text")
        check(answers is None or pick_answers is None, "give answers or pick_answers, and not both")
        check(most_questions is None or pick_answers is not None, "most_questions needs pick_answers; add it")
        batch_size = number("batch_size", options.pop("batch_size", 64))
        generator = self.using(Options(**options), show_spans)
        model, examples = generator if pick_answers is None else generator.quiz(pick_answers, most_questions), []
        for n, text in enumerate(sources):
            answer = answers[n] if answers else ""
            if answers is None and model is generator and self.asks_questions and "\t" in text:
                text, _, answer = text.rpartition("\t")
            examples.append(model.checked(Example(text, answer=answer, place=f"text {n + 1}")))
        idle = idle_flags(options, generator.idle_flags())
        idle += ["this run asks no questions, so it ignores answers"] * bool(answers and not self.asks_questions)
        warn_of_sources(results := model.results(examples, batch_size), idle)
        found = [one.text if model is generator else [Question(*line) for line in one.lines] for one in results]
        return found[0] if isinstance(texts, str) else found

    def quiz(self, size: int, most: int | None = None) -> Quiz:
        check(self.needs_answers, "this run cannot ask about answers; drop --pick-answers, or name one that can")
        most = most if most is None else number("most_questions", most)
        return Quiz(self, self.vocabulary, number("pick_answers", size), most)

    def using(self, options: Options, show_spans: bool = False) -> "Generator":
        decoding = dataclasses.replace(self.decoding, **given(Decoding, options))
        reading = options.answer_field, bool(options.tokenized)
        return Generator(self.model, self.vocabulary, decoding, self.asks_questions, *reading, show_spans)

    def read(self, name: str, reading: Reading) -> Iterator[Example]:
        examples = read_examples(name, reading, answers=self.asks_questions, answer_field=self.answer_field)
        return counting_misplaced(examples)

    def checked(self, example: Example) -> Example:
        return checked(example if self.asks_questions else example._replace(answer=""), self.needs_answers)

    def source_of(self, example: Example) -> Source:
        source = encode_source(example, self.decoding.max_source_length, self.tokenized)
        return with_base_forms(source, self.vocabulary.index) if self.model.config.base_forms else source

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        sources = list(map(self.source_of, examples))
        usable = [n for n, source in enumerate(sources) if source.words and examples[n].source.strip()]
        results = [Output([]).result(False) for _ in examples]
        for batch in chunks(sorted(usable, key=lambda n: len(sources[n].words)), batch_size):
            found = search(self.model.eval(), self.vocabulary, [sources[n] for n in batch], self.decoding)
            for n, ranked in zip(batch, found):
                path = ranked[0].path[:-1] if ranked else ()  # without the end symbol
                output = Output([(spell(action, sources[n], self.vocabulary), action.copied) for action in path])
                is_cut = output.word_counts().total() == self.decoding.max_length
                remarks = [CUT_SOURCE] * sources[n].was_cut + [CUT_OUTPUT] * is_cut
                results[n] = output.result(self.show_spans, remarks, ranked[0].score(self.decoding) if ranked else 0)
        return results

    def identity(self) -> str:
        return digest_of(self.pack())

    def idle_flags(self) -> dict[str, str]:
        return {
            "with a beam of 1": "length_penalty" * (self.decoding.beam == 1),
            "on a run that asks no questions": "answer_field" * (not self.asks_questions),
        }

    def pack(self) -> dict[str, Any]:
        """All that inference needs, as tensors and plain values."""
        return {
            "config": dataclasses.asdict(self.model.config),
            "weights": self.model.state_dict(),
            "vocabulary": dataclasses.asdict(self.vocabulary),
            "decoding": dataclasses.asdict(self.decoding),
            "asks_questions": self.asks_questions,
        }


def build(config: Config, vocabulary: dict[str, Any]) -> tuple[SeqCopyNet, Vocabulary]:
    if config.selective_read:
        return SelectiveCopyNet(config), OpenVocabulary(**vocabulary)
    return SeqCopyNet(config), Vocabulary(**vocabulary)


def load_generator(run: str | os.PathLike[str], device: torch.device) -> Generator:
    if (path := find_checkpoint(run)) is None:
        raise UserError(f"{run} has no checkpoint; name a run folder that train_copynet.py has saved into")
    return unpack_generator(load_checkpoint(path, "copynet")["model"], path, device)


def unpack_generator(saved: dict[str, Any], path: Path, device: torch.device) -> Generator:
    with unpacking(path), torch.random.fork_rng(devices=[]):  # building draws weights; leave the caller's seed alone
        model, vocabulary = build(Config(**saved["config"]), saved["vocabulary"])
        model.load_state_dict(saved["weights"])
        return Generator(model.to(device), vocabulary, Decoding(**saved["decoding"]), saved["asks_questions"])
