"""Texts in, summaries out: a BART with its tokenizer and its decoding settings."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice
from statistics import fmean
from typing import Any, NamedTuple

import torch

from seqco.bart import PAD, Bart
from seqco.common.batching import chunks, pad
from seqco.common.errors import check, one_line
from seqco.common.flags import check_number, given
from seqco.common.inference.calls import check_names, strings, warn_of_remarks
from seqco.common.inference.models import CUT_OUTPUT, CUT_SOURCE, FOREIGN, Model, Result, Row
from seqco.common.inference.parts import even_parts
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import sentence_ends
from seqco.common.stored.checkpoints import digest_of
from seqco.common.stored.migration import Stored
from seqco.decoding import Decoding
from seqco.search import Ranked, ranked_hypotheses
from seqco.settings import FOR_READERS, Options, Overrides
from seqco.speed.graph_cache import cache_for
from seqco.speed.int8 import Int8Weights, int8_kernels
from seqco.speed.kernels import faster_kernels
from seqco.summaries.condensing import condense
from seqco.summaries.foreign import is_foreign, quote
from seqco.weights.tokenizer import Tokenizer

TOO_SHORT = "sources are shorter than --min-length, so the model must invent text"
SOURCE_MARKS = 2  # <s> and </s>
SUMMARY_MARKS = 3  # the decoder's start token too


class Hypothesis(NamedTuple):
    text: str
    score: float  # the log-probability, divided by the length to the power of the length penalty


@dataclasses.dataclass(eq=False, repr=False)
class Summarizer(Model):
    """What `seqco.load` returns. `summarize`, `bart` and `tokenizer` are public."""

    bart: Bart
    tokenizer: Tokenizer
    decoding: Decoding
    options: Options = Options()  # by default, the papers' protocol
    int8: Int8Weights | None = None
    compile: bool = False
    commit: str | None = None  # if it came from the hub
    knows_only_english: bool = False

    def summarize(self, texts: str | Iterable[str], *, batch_size: int = 8, **options: Any) -> Any:
        """One line of summary for each text, in order. A lone string gives a string.

        A blank text gives "". `beam`, `length_penalty`, `min_length`, `max_length`,
        `no_repeat_ngram`, `repetition_penalty` and `max_source_length` default to the model's own.
        `split_long` and `whole_sentences` are on unless you turn them off.
        With `n_best=N`, each summary becomes a list of N (text, score) pairs, the best first.
        With `by_part=True`, each text gives a list, which has a summary of each of its parts.
        """
        check_names(options, Options)
        check_number("batch_size", batch_size)
        model = self.using(Options(**FOR_READERS | options))
        examples = [Example(text) for text in strings(texts, "texts")]
        results = model.results(examples, int(batch_size))
        warn_of_remarks(results)

        cell = "ranked" if model.options.n_best else "output"
        summaries = []
        for result in results:
            of_each_row = [row[cell] for row in result.rows]
            summaries.append(of_each_row if model.options.by_part else of_each_row[0])
        return summaries[0] if isinstance(texts, str) else summaries

    def using(self, options: Options) -> "Summarizer":
        decoding = dataclasses.replace(self.decoding, **given(Overrides, options))
        if decoding.min_length > decoding.max_length:
            check(
                options.min_length is None,
                f"--min-length is over --max-length, {decoding.max_length}",
            )
            # A short --max-length takes the model's own minimum down with it.
            decoding = dataclasses.replace(decoding, min_length=decoding.max_length)
        positions = self.bart.config.positions
        longest = max(decoding.max_length, decoding.max_source_length)
        fix = "lower --max-length or --max-source-length to that"
        check(longest <= positions, f"this model has {positions} positions; {fix}")
        n_best = options.n_best or 1
        check(n_best <= decoding.beam, f"--n-best is over --beam, {decoding.beam}; raise --beam")
        if options.by_part:
            check(options.split_long, "--by-part needs --split-long; add it, or drop --by-part")
        return dataclasses.replace(self, decoding=decoding, options=options)

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        documents = [self.parts_of(example.source) for example in examples]
        all_parts = chain.from_iterable(documents)
        readable = ["" if self.must_quote(part) else part for part in all_parts]
        found = iter(self.search(readable, batch_size))
        return [self.result(parts, list(islice(found, len(parts)))) for parts in documents]

    def parts_of(self, text: str) -> list[str]:
        if not self.options.split_long:
            return [text]
        room = self.decoding.max_source_length - SOURCE_MARKS
        return even_parts(text, self.count_source_tokens, room) or [""]

    def must_quote(self, text: str) -> bool:
        may_quote = self.knows_only_english and self.options.quote_foreign
        return may_quote and is_foreign(text)

    def count_source_tokens(self, text: str) -> int:
        """Up to one more than the model can read."""
        ids = self.tokenizer.encode(text, self.decoding.max_source_length + 1)
        return len(ids) - SOURCE_MARKS

    def min_length(self, source_tokens: int) -> int:
        """To fill a minimum that is long beside its source, BART invents text."""
        was_typed = self.options.min_length is not None
        if self.options.cap_min_length and not was_typed:
            return min(self.decoding.min_length, source_tokens // 2)
        return self.decoding.min_length

    def search(self, texts: Sequence[str], batch_size: int) -> list[Ranked]:
        """Each text's hypotheses. A blank text has none."""
        sources = {}
        for index, text in enumerate(texts):
            if text.strip():
                sources[index] = self.tokenizer.encode(text, self.decoding.max_source_length)
        longest_first = sorted(sources, key=lambda index: -len(sources[index]))
        found: list[Ranked] = [[] for _ in texts]
        for batch in chunks(longest_first, batch_size):
            for index, ranked in zip(batch, self.search_batch([sources[index] for index in batch])):
                found[index] = [(score, ids) for score, ids in ranked if score > -math.inf]
        return found

    def search_batch(self, sources: Sequence[list[int]]) -> list[Ranked]:
        bart = self.bart.eval()
        minima = [self.min_length(len(ids) - SOURCE_MARKS) for ids in sources]
        with self.kernels():
            source = pad(sources, PAD, bart.embedding.device)
            min_lengths = torch.tensor(minima, device=source.device)
            cache_type = cache_for(bart, self.compile)
            return ranked_hypotheses(bart, source, self.decoding, min_lengths, cache_type)

    def kernels(self) -> AbstractContextManager:
        return int8_kernels(self.int8) if self.int8 else faster_kernels(self.bart)

    def result(self, parts: Sequence[str], found: Sequence[Ranked]) -> Result:
        """The result for one document, from the hypotheses of each of its parts."""
        each_part = [self.hypotheses(part, ranked) for part, ranked in zip(parts, found)]
        remarks = self.remarks(parts, found)
        if not self.options.by_part:
            row = row_of(self.combine(parts, each_part))
            return Result(row["output"], row["output"], [row], remarks)

        rows = []
        labelled = []
        for number, hypotheses in enumerate(each_part, start=1):
            row = {"part": number} | row_of(hypotheses)
            rows.append(row)
            labelled.append(f"[{number}/{len(parts)}] {row['output']}")
        joined = " ".join(row["output"] for row in rows if row["output"])
        return Result(" ".join(labelled) if len(parts) > 1 else joined, joined, rows, remarks)

    def hypotheses(self, part: str, ranked: Ranked) -> list[Hypothesis]:
        if self.must_quote(part):
            room = self.decoding.max_length - SUMMARY_MARKS
            return [Hypothesis(one_line(quote(part, self.tokenizer, room)), 0.0)]
        wanted = ranked[: self.options.n_best or 1]
        return [Hypothesis(self.text_of(ids), score) for score, ids in wanted]

    def combine(self, parts: Sequence[str], each_part: list[list[Hypothesis]]) -> list[Hypothesis]:
        """A document's n-th best summary is made from its parts' n-th best."""
        if len(parts) == 1:
            return each_part[0]
        combined = []
        for nth_best in zip(*each_part):
            summaries = [hypothesis.text for hypothesis in nth_best]
            text = condense(parts, summaries, self.tokenizer, self.room_for(parts, summaries))
            combined.append(Hypothesis(text, fmean(hypothesis.score for hypothesis in nth_best)))
        return combined

    def room_for(self, parts: Sequence[str], summaries: Sequence[str]) -> int:
        """The tokens that a long document's summary may have.

        A document that is just over the model's limit gets as many as one part's summary has, and
        a longer one gets more in proportion, up to --max-length.
        """
        longest = max(len(self.tokenizer.encode(summary)) for summary in summaries)
        source_tokens = sum(self.count_source_tokens(part) for part in parts)
        times_the_limit = max(1, source_tokens / self.decoding.max_source_length)
        return min(math.ceil(longest * times_the_limit), self.decoding.max_length - SUMMARY_MARKS)

    def remarks(self, parts: Sequence[str], found: Sequence[Ranked]) -> list[str]:
        remarks = set()
        for part, ranked in zip(parts, found):
            if not part.strip():
                continue
            if self.must_quote(part):
                remarks.add(FOREIGN)
                continue
            tokens = self.count_source_tokens(part)
            if tokens + SOURCE_MARKS > self.decoding.max_source_length:
                remarks.add(CUT_SOURCE)
            if tokens + SOURCE_MARKS < self.min_length(tokens):
                remarks.add(TOO_SHORT)
            if any(self.is_cut(ids) for _, ids in ranked[:1]):
                remarks.add(CUT_OUTPUT)
        return sorted(remarks)

    def is_cut(self, ids: Sequence[int]) -> bool:
        return len(ids) + 1 == self.decoding.max_length  # `ids` lack the start token

    def text_of(self, ids: Sequence[int]) -> str:
        text = one_line(self.tokenizer.decode(ids))
        if self.options.whole_sentences and self.is_cut(ids):
            return whole_sentences(text)
        return text

    def columns(self) -> list[str]:
        columns = ["part"] if self.options.by_part else []
        columns += ["output", "unsupported"]
        if self.options.n_best:
            columns.append("score")
            for rank in range(2, self.options.n_best + 1):
                columns += [f"output_{rank}", f"score_{rank}"]
        return columns

    def identity(self) -> str:
        return digest_of(self.pack()) + repr(self.options)

    def pack(self) -> Stored:
        """All that inference needs, as tensors and plain values."""
        return {
            "config": dataclasses.asdict(self.bart.config),
            "weights": self.bart.state_dict(),
            "tokens": self.tokenizer.tokens,
            "merges": self.tokenizer.merges,
            "added": self.tokenizer.added,
            "prefix_space": self.tokenizer.prefix_space,
            "decoding": dataclasses.asdict(self.decoding),
        }


def row_of(hypotheses: list[Hypothesis]) -> Row:
    row: Row = {"output": "", "ranked": hypotheses}
    for rank, hypothesis in enumerate(hypotheses, start=1):
        suffix = f"_{rank}" if rank > 1 else ""
        row[f"output{suffix}"] = hypothesis.text
        row[f"score{suffix}"] = round(hypothesis.score, 4)
    return row


def whole_sentences(text: str) -> str:
    """The text up to its last whole sentence, if it has one."""
    # With a word after it, the last sentence ends too if it is whole.
    ends = sentence_ends(f"{text} A")[:-1]
    return text[: ends[-1]] if ends else text
