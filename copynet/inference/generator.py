"""A SeqCopyNet with its vocabulary and its decoding settings, which turns examples into results."""

import dataclasses
from collections.abc import Sequence
from itertools import chain, islice
from typing import Self

import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.inference.outputs import Output, Piece, result_of, spell, whole_sentences
from copynet.search import Hypothesis, search
from copynet.settings import Options, Overrides
from copynet.text.forms import with_base_forms
from copynet.text.sources import checked, encode_source
from copynet.text.treebank import split_words
from copynet.tokens import ANSWER_FEATURES, Source
from copynet.vocabulary import Vocabulary
from seqco.common.batching import chunks
from seqco.common.devices import exact
from seqco.common.flags import given
from seqco.common.inference.models import CUT_OUTPUT, CUT_SOURCE, Model, Result
from seqco.common.inference.parts import even_parts
from seqco.common.reading.examples import Example
from seqco.common.stored.checkpoints import digest_of
from seqco.common.stored.migration import Stored


@dataclasses.dataclass(eq=False, repr=False)
class Generator(Model):
    model: SeqCopyNet
    vocabulary: Vocabulary
    decoding: Decoding
    reads_answers: bool  # it asks questions, and does not summarize
    options: Options = Options()  # by default, the poster's protocol

    @property
    def needs_answers(self) -> bool:
        return any(feature in ANSWER_FEATURES for feature in self.vocabulary.tags)

    def using(self, options: Options) -> Self:
        decoding = dataclasses.replace(self.decoding, **given(Overrides, options))
        return dataclasses.replace(self, decoding=decoding, options=options)

    def checked(self, example: Example) -> Example:
        if not self.reads_answers:
            example = example._replace(answer="")
        return checked(example, self.needs_answers)

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        """The output for a source that is split is its parts' outputs, in order."""
        documents = [self.parts_of(example) for example in examples]
        sources = [self.source_of(part) for part in chain.from_iterable(documents)]
        outputs = iter(self.outputs(sources, batch_size))
        results = []
        for parts in documents:
            its_outputs = list(islice(outputs, len(parts)))
            results.append(result_of(its_outputs, self.options.show_spans))
        return results

    def parts_of(self, example: Example) -> list[Example]:
        if not example.source.strip():
            return []
        # A question is about one sentence, and tags belong to a whole line.
        if self.reads_answers or example.tags or not self.options.split_long:
            return [example]
        parts = even_parts(example.source, self.count_words, self.decoding.max_source_length)
        return [Example(part) for part in parts]

    def count_words(self, text: str) -> int:
        return len(split_words(text, bool(self.options.tokenized)))

    def source_of(self, example: Example) -> Source:
        limit = self.decoding.max_source_length
        return self.with_forms(encode_source(example, limit, bool(self.options.tokenized)))

    def with_forms(self, source: Source) -> Source:
        if self.model.config.base_forms:
            return with_base_forms(source, self.vocabulary.index)
        return source

    def outputs(self, sources: Sequence[Source], batch_size: int) -> list[Output]:
        outputs = [Output([])] * len(sources)
        by_length = sorted(range(len(sources)), key=lambda index: len(sources[index].words))
        for indices in chunks(by_length, batch_size):
            batch = [sources[index] for index in indices]
            with exact(torch.backends.cudnn.rnn):
                found = search(self.model.eval(), self.vocabulary, batch, self.decoding)
            for index, ranked in zip(indices, found):
                if ranked:  # the bans may have left nothing
                    outputs[index] = self.output_of(ranked[0], sources[index])
        return outputs

    def output_of(self, best: Hypothesis, source: Source) -> Output:
        pieces = []
        for action in best.path[:-1]:  # the last writes the end symbol
            pieces.append(Piece(spell(action, source, self.vocabulary), action.copied))
        remarks = []
        if source.was_cut:
            remarks.append(CUT_SOURCE)
        if len(best.words) > self.decoding.max_length:
            remarks.append(CUT_OUTPUT)
            if self.options.whole_sentences:
                pieces = whole_sentences(pieces)
        missing_tags = [name for name in self.vocabulary.tags if name not in source.tags]
        if missing_tags:
            names = " and ".join(missing_tags)
            remarks.append(f"sources lack the {names} tags that the model was trained with")
        return Output(pieces, remarks, best.score(self.decoding), missing_tags)

    def identity(self) -> str:
        return digest_of(self.pack()) + repr(self.options)

    def pack(self) -> Stored:
        """All that inference needs, as tensors and plain values."""
        return {
            "config": dataclasses.asdict(self.model.config),
            "weights": self.model.state_dict(),
            "vocabulary": dataclasses.asdict(self.vocabulary),
            "decoding": dataclasses.asdict(self.decoding),
            "asks_questions": self.reads_answers,
        }
