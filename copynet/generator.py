"""Texts in, questions or summaries out: a SeqCopyNet with its vocabulary and decoding settings."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, overload

import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.options import Options
from copynet.outputs import Output, spell
from copynet.search import search
from copynet.seq2seq import Config
from copynet.sources import ANSWER_FEATURES, checked, encode_source
from copynet.vocabulary import Vocabulary
from seqco.common.batches import chunks
from seqco.common.checkpoints import find_checkpoint, load_checkpoint, unpacking
from seqco.common.errors import UserError, check
from seqco.common.examples import Example, read_examples
from seqco.common.flags import given, number
from seqco.common.results import Result
from seqco.common.settings import Reading


@dataclasses.dataclass(eq=False, repr=False)
class Generator:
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
    def generate(self, texts: str, answers: str | None = None, *, show_spans: bool = False, **options: Any) -> str: ...
    @overload
    def generate(
        self, texts: Iterable[str], answers: Iterable[str] | None = None, *, show_spans: bool = False, **options: Any
    ) -> list[str]: ...
    def generate(
        self, texts: str | Iterable[str], answers: Any = None, *, show_spans: bool = False, **options: Any
    ) -> str | list[str]:
        """One line for each text, in order. A lone string gives a string, and a blank text gives "".

        A question needs an answer that is in its text: in `answers`, or after a tab in the text itself.
        `show_spans` brackets what was copied. The options are `beam`, `length_penalty`, `max_length`,
        `no_repeat_ngram` and `max_source_length`, which default to the run's own, and `batch_size`.
        """
        answers = [answers] if isinstance(answers, str) else None if answers is None else list(answers)
        if isinstance(texts, str):
            return self.generate([texts], answers, show_spans=show_spans, **options)[0]
        texts = list(texts)
        check(all(isinstance(text, str) for text in texts + (answers or [])), "texts and answers must be strings")
        check(answers is None or len(answers) == len(texts), "give one answer for each text")
        examples = []
        for n, text in enumerate(texts):
            answer = answers[n] if answers else ""
            if answers is None and self.asks_questions and "\t" in text:
                text, _, answer = text.rpartition("\t")
            examples.append(checked(Example(text, answer=answer, place=f"text {n + 1}"), self.needs_answers))
        batch_size = number("batch_size", options.pop("batch_size", 64))
        return [result.text for result in self.using(Options(**options), show_spans).results(examples, batch_size)]

    def using(self, options: Options, show_spans: bool = False) -> "Generator":
        decoding = dataclasses.replace(self.decoding, **given(Decoding, options))
        reading = options.answer_field, bool(options.tokenized)
        return Generator(self.model, self.vocabulary, decoding, self.asks_questions, *reading, show_spans)

    def read(self, name: str, reading: Reading) -> Iterator[Example]:
        examples = read_examples(name, reading, self.asks_questions, self.answer_field)
        return (checked(example, self.needs_answers) for example in examples)

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        sources = [encode_source(one, self.decoding.max_source_length, self.tokenized) for one in examples]
        usable = [n for n, source in enumerate(sources) if source.words and examples[n].source.strip()]
        results = [Output([]).result(False) for _ in examples]
        for batch in chunks(sorted(usable, key=lambda n: len(sources[n].words)), batch_size):
            found = search(self.model.eval(), self.vocabulary, [sources[n] for n in batch], self.decoding)
            for n, ranked in zip(batch, found):
                path = ranked[0].path[:-1] if ranked else ()  # without the end symbol
                output = Output([(spell(action, sources[n], self.vocabulary), action.copied) for action in path])
                is_cut = output.word_counts().total() == self.decoding.max_length
                results[n] = output.result(self.show_spans, ["sources"] * sources[n].was_cut + ["outputs"] * is_cut)
        return results

    def pack(self) -> dict[str, Any]:
        """All that inference needs, as tensors and plain values."""
        return {
            "config": dataclasses.asdict(self.model.config),
            "weights": self.model.state_dict(),
            "vocabulary": dataclasses.asdict(self.vocabulary),
            "decoding": dataclasses.asdict(self.decoding),
            "asks_questions": self.asks_questions,
        }


def load_generator(run: str | os.PathLike[str], device: torch.device) -> Generator:
    if (path := find_checkpoint(run)) is None:
        raise UserError(f"{run} has no checkpoint; name a run folder that train_copynet.py has saved into")
    return unpack_generator(load_checkpoint(path, "copynet")["model"], path, device)


def unpack_generator(saved: dict[str, Any], path: Path, device: torch.device) -> Generator:
    with unpacking(path), torch.random.fork_rng(devices=[]):  # building draws weights; leave the caller's seed alone
        model = SeqCopyNet(Config(**saved["config"]))
        model.load_state_dict(saved["weights"])
        vocabulary, decoding = Vocabulary(**saved["vocabulary"]), Decoding(**saved["decoding"])
        return Generator(model.to(device), vocabulary, decoding, saved["asks_questions"])
