"""Texts in, questions or summaries out: a SeqCopyNet with its vocabulary and decoding settings."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.inference.outputs import Piece, Question, quiz, result_of, spell, whole_sentences
from copynet.search import search
from copynet.selective import OpenVocabulary, SelectiveCopyNet
from copynet.seq2seq import Config
from copynet.settings import FOR_READERS, Options, Overrides
from copynet.text.forms import with_base_forms
from copynet.text.picking import picks_in
from copynet.text.sources import ANSWER_FEATURES, checked, encode_source
from copynet.text.treebank import split_words
from copynet.tokens import Source
from copynet.vocabulary import Vocabulary
from seqco.common.checkpoints import digest_of, find_checkpoint, load_checkpoint, unpacking
from seqco.common.errors import UserError, check
from seqco.common.flags import given, idle_flags, number
from seqco.common.models import CUT_OUTPUT, CUT_SOURCE, Model, Result, strings, warn
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import even_parts
from seqco.common.training.batches import chunks


@dataclasses.dataclass(eq=False, repr=False)
class Generator(Model):
    """What `copynet.load` returns. `generate` is public; the other members serve the commands and may change."""

    model: SeqCopyNet
    vocabulary: Vocabulary
    decoding: Decoding
    reads_answers: bool  # it asks questions, and does not summarize
    options: Options = Options()  # by default, the poster's protocol

    @property
    def needs_answers(self) -> bool:
        return bool(ANSWER_FEATURES & self.vocabulary.tags.keys())

    def generate(self, texts: str | Iterable[str], answers: Any = None, *, batch_size: int = 64, **options: Any) -> Any:
        """One line for each text, in order. A lone string gives a string, and a blank text gives "".

        A question needs an answer that is in its text: in `answers`, or after a tab in the text itself.
        With `pick_answers=N` it needs none, and a text gives a list of (answer, question), up to N a paragraph,
        and with `most_questions=M` only its M surest. `show_spans` brackets what was copied.
        `beam`, `length_penalty`, `max_length`, `no_repeat_ngram` and `max_source_length` default to the run's own.
        `tidy`, `split_long` and `whole_sentences` are on unless you turn them off.
        """
        model, sources = self.using(Options(**FOR_READERS | options)), strings(texts, "texts")
        is_quiz, idle = model.options.pick_answers, idle_flags(options, model.idle_flags())
        if answers is None:
            has_tabs = self.reads_answers and not is_quiz
            pairs: Any = [text.rsplit("\t", 1) if has_tabs and "\t" in text else (text, "") for text in sources]
        else:
            check(len(answers := strings(answers, "answers")) == len(sources), "give one answer for each text")
            check(not is_quiz, "give answers or pick_answers, and not both")
            pairs = zip(sources, answers)
            idle += ["this run asks no questions, so it ignores answers"] * (not self.reads_answers)
        examples = [Example(text, answer=answer, place=f"text {n}") for n, (text, answer) in enumerate(pairs, 1)]
        results = model.results(list(map(model.checked, examples)), number("batch_size", batch_size))
        warn(results, idle)
        found = [
            [Question(row["answer"], row["output"]) for row in one.rows] if is_quiz else one.text for one in results
        ]
        return found[0] if isinstance(texts, str) else found

    def using(self, options: Options) -> "Generator":
        can_ask = self.needs_answers or not options.pick_answers
        check(can_ask, "this run cannot ask about answers; drop --pick-answers, or name one that can")
        return dataclasses.replace(
            self, decoding=dataclasses.replace(self.decoding, **given(Overrides, options)), options=options
        )

    def checked(self, example: Example) -> Example:
        if self.options.pick_answers:
            return example
        return checked(example if self.reads_answers else example._replace(answer=""), self.needs_answers)

    def source_of(self, example: Example) -> Source:
        return self.with_forms(encode_source(example, self.decoding.max_source_length, bool(self.options.tokenized)))

    def with_forms(self, source: Source) -> Source:
        return with_base_forms(source, self.vocabulary.index) if self.model.config.base_forms else source

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        if size := self.options.pick_answers:
            texts = [picks_in(example, self.vocabulary) for example in examples]
            asked = iter(self.outputs([pick for text in texts for pick in chain(*text)], batch_size))
            return [
                quiz([list(zip(picks, asked)) for picks in text], size, self.options.most_questions) for text in texts
            ]
        return self.outputs(examples, batch_size)

    def outputs(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        """The output for a source that is split is its parts' outputs, in order."""
        parts = list(map(self.parts_of, examples))
        sources = list(map(self.source_of, chain(*parts)))
        found: list[tuple[list[Piece], list[str], float]] = [([], [], 0.0)] * len(sources)
        for batch in chunks(sorted(range(len(sources)), key=lambda n: len(sources[n].words)), batch_size):
            for n, ranked in zip(
                batch, search(self.model.eval(), self.vocabulary, [sources[n] for n in batch], self.decoding)
            ):
                for best in ranked[:1]:  # the bans may have left nothing
                    pieces = [(spell(action, sources[n], self.vocabulary), action.copied) for action in best.path[:-1]]
                    is_cut = len(best.words) > self.decoding.max_length
                    pieces = whole_sentences(pieces) if is_cut and self.options.whole_sentences else pieces
                    found[n] = (
                        pieces,
                        [CUT_SOURCE] * sources[n].was_cut + [CUT_OUTPUT] * is_cut,
                        best.score(self.decoding),
                    )
        remaining = iter(found)
        return [result_of(list(islice(remaining, len(some))), self.options.show_spans) for some in parts]

    def parts_of(self, example: Example) -> list[Example]:
        """A question is about one sentence, and tags belong to a whole line, so only other sources are split."""
        if not example.source.strip():
            return []
        if self.reads_answers or example.tags or not self.options.split_long:
            return [example]
        tokenized, limit = bool(self.options.tokenized), self.decoding.max_source_length
        return list(map(Example, even_parts(example.source, lambda text: len(split_words(text, tokenized)), limit)))

    def columns(self) -> list[str]:
        return ["rank", "answer", "output", "score", "sentence"] if self.options.pick_answers else ["output"]

    def identity(self) -> str:
        return digest_of(self.pack()) + repr(self.options)

    def idle_flags(self) -> dict[str, str]:
        return {
            "with a beam of 1": "length_penalty" * (self.decoding.beam == 1),
            "on a run that asks no questions": "answer_field" * (not self.reads_answers),
        }

    def pack(self) -> dict[str, Any]:
        """All that inference needs, as tensors and plain values."""
        return {
            "config": dataclasses.asdict(self.model.config),
            "weights": self.model.state_dict(),
            "vocabulary": dataclasses.asdict(self.vocabulary),
            "decoding": dataclasses.asdict(self.decoding),
            "asks_questions": self.reads_answers,
        }


def build(config: Config, vocabulary: dict[str, Any]) -> tuple[SeqCopyNet, Vocabulary]:
    if config.selective_read:
        return SelectiveCopyNet(config), OpenVocabulary(**vocabulary)
    return SeqCopyNet(config), Vocabulary(**vocabulary)


def load_generator(run: str | os.PathLike[str]) -> Generator:
    if (path := find_checkpoint(run)) is None:
        raise UserError(f"{run} has no checkpoint; name a run folder that train_copynet.py has saved into")
    return unpack_generator(load_checkpoint(path, "copynet")["model"], path)


def unpack_generator(packed: dict[str, Any], path: Path) -> Generator:
    with unpacking(path), torch.random.fork_rng(devices=[]):  # building draws weights; leave the caller's seed alone
        model, vocabulary = build(Config(**packed["config"]), packed["vocabulary"])
        model.load_state_dict(packed["weights"])
        return Generator(model, vocabulary, Decoding(**packed["decoding"]), packed["asks_questions"])
