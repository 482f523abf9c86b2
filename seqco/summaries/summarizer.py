"""Texts in, summaries out: a BART with its tokenizer and decoding settings, from wherever it is kept."""

import copy
import dataclasses
import math
import os
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch

from seqco.bart import BOS, PAD, Bart, BartConfig
from seqco.common.checkpoints import digest_of, find_checkpoint, load_checkpoint, unpacking
from seqco.common.errors import check, one_line
from seqco.common.flags import given, idle_flags, number
from seqco.common.models import CUT_OUTPUT, CUT_SOURCE, Model, Result, strings, warn
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import even_parts, sentence_ends, split_sentences
from seqco.common.training.batches import chunks, pad
from seqco.decoding import Decoding
from seqco.search import ranked_hypotheses
from seqco.settings import FOR_READERS, Options, Overrides
from seqco.speed.int8 import int8_kernels
from seqco.speed.kernels import faster_kernels
from seqco.summaries.unsupported import unsupported
from seqco.weights.hub import fetch
from seqco.weights.pretrained import assemble, read_pretrained
from seqco.weights.tokenizer import Tokenizer

Ranked = list[tuple[float, list[int]]]

TOO_SHORT = "sources are shorter than --min-length, so the model must invent text"


class Hypothesis(NamedTuple):
    text: str
    score: float  # the log-probability, divided by the length to the power of the length penalty


@dataclasses.dataclass(eq=False, repr=False)
class Summarizer(Model):
    """What `seqco.load` returns. `summarize` is public; the other members serve the commands and may change."""

    bart: Bart
    tokenizer: Tokenizer
    decoding: Decoding
    options: Options = Options()  # by default, the papers' protocol
    int8: dict[torch.Tensor, Any] | None = None
    commit: str | None = None  # if it came from the hub

    def summarize(self, texts: str | Iterable[str], *, batch_size: int = 8, **options: Any) -> Any:
        """One line of summary for each text, in order. A lone string gives a string, and a blank text gives "".

        `beam`, `length_penalty`, `min_length`, `max_length`, `no_repeat_ngram` and `max_source_length` default to the
        model's own. `split_long` and `whole_sentences` are on unless you turn them off.
        With `n_best=N`, each summary becomes a list of N (text, score) pairs, the best first.
        """
        model = self.using(Options(**FOR_READERS | options))
        results = model.results(list(map(Example, strings(texts, "texts"))), number("batch_size", batch_size))
        warn(results, idle_flags(options, model.idle_flags()))
        found = [result.rows[0]["ranked"] if model.options.n_best else result.text for result in results]
        return found[0] if isinstance(texts, str) else found

    def using(self, options: Options) -> "Summarizer":
        decoding, positions = (
            dataclasses.replace(self.decoding, **given(Overrides, options)),
            self.bart.config.positions,
        )
        if options.min_length is None:  # a short --max-length takes the model's own minimum down with it
            decoding = dataclasses.replace(decoding, min_length=min(decoding.min_length, decoding.max_length))
        check(decoding.min_length <= decoding.max_length, f"--min-length is over --max-length, {decoding.max_length}")
        fits = max(decoding.max_length, decoding.max_source_length) <= positions
        check(fits, f"this model has {positions} positions; lower --max-length or --max-source-length to that")
        check((options.n_best or 1) <= decoding.beam, f"--n-best is over --beam, {decoding.beam}; raise --beam")
        return dataclasses.replace(self, decoding=decoding, options=options)

    def trainable(self) -> "Summarizer":
        """With weights of its own, as loading only maps their file."""
        # Every target starts with one <s>, so decoding says so too. A fine-tuned BART can otherwise repeat it for ever.
        decoding = dataclasses.replace(self.decoding, force_bos=True, force_eos=True, banned=(BOS,))
        return Summarizer(copy.deepcopy(self.bart), self.tokenizer, decoding)

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        texts, room = [one.source for one in examples], self.decoding.max_source_length - 2  # <s> and </s>
        parts = [even_parts(text, self.count_tokens, room) if self.options.split_long else [text] for text in texts]
        found = iter(self.search(list(chain(*parts)), batch_size))
        return [self.result(text, some, list(islice(found, len(some)))) for text, some in zip(texts, parts)]

    def count_tokens(self, text: str) -> int:
        """Up to one more than the model can read."""
        return len(self.tokenizer.encode(text, self.decoding.max_source_length + 1)) - 2

    def min_length(self, tokens: int) -> int:
        """To fill a minimum that is long beside its source, BART invents text. A minimum that was typed stands."""
        is_capped = self.options.cap_min_length and self.options.min_length is None
        return min(self.decoding.min_length, tokens // 2) if is_capped else self.decoding.min_length

    def search(self, texts: Sequence[str], batch_size: int) -> list[Ranked]:
        limit, device = self.decoding.max_source_length, self.bart.embedding.device
        sources = {n: self.tokenizer.encode(text, limit) for n, text in enumerate(texts) if text.strip()}
        found: list[Ranked] = [[] for _ in texts]
        for batch in chunks(sorted(sources, key=lambda n: -len(sources[n])), batch_size):
            source = pad([sources[n] for n in batch], PAD, device)
            min_lengths = torch.tensor([self.min_length(len(sources[n]) - 2) for n in batch], device=device)
            with int8_kernels(self.int8) if self.int8 else faster_kernels(self.bart):
                for n, ranked in zip(batch, ranked_hypotheses(self.bart.eval(), source, self.decoding, min_lengths)):
                    found[n] = [one for one in ranked if one[0] > -math.inf]
        return found

    def result(self, source: str, parts: Sequence[str], found: Sequence[Ranked]) -> Result:
        """A document's n-th best summary is its parts' n-th best, in order, with the mean of their scores."""
        ranked = [
            Hypothesis(
                " ".join(filter(None, (self.text_of(ids) for _, ids in each))), fmean(score for score, _ in each)
            )
            for each in islice(zip(*found), self.options.n_best or 1)
        ]
        summary = ranked[0].text if ranked else ""
        row: Any = {"output": summary, "unsupported": "; ".join(unsupported(summary, source)), "ranked": ranked}
        for rank, (text, score) in enumerate(ranked):
            row.update(zip(ranked_columns(rank), (text, round(score, 4))))
        sizes = [self.count_tokens(part) for part in parts if part.strip()]
        remarks = {
            CUT_SOURCE: any(size + 2 > self.decoding.max_source_length for size in sizes),
            TOO_SHORT: any(size + 2 < self.min_length(size) for size in sizes),
            CUT_OUTPUT: any(self.is_cut(best[1]) for best, *_ in filter(None, found)),
        }
        return Result(summary, summary, [row], list(filter(remarks.get, remarks)))

    def is_cut(self, ids: Sequence[int]) -> bool:
        return len(ids) + 1 == self.decoding.max_length

    def text_of(self, ids: Sequence[int]) -> str:
        text = one_line(self.tokenizer.decode(ids))
        if self.options.whole_sentences and self.is_cut(ids):
            ends = sentence_ends(f"{text} A")[:-1]  # with a word after it, the last sentence ends too if it is whole
            return text[: ends[-1]] if ends else text
        return text

    def columns(self) -> list[str]:
        ranked = chain(*map(ranked_columns, range(self.options.n_best or 0)))
        return list(dict.fromkeys(["output", "unsupported", *ranked]))

    def identity(self) -> str:
        return digest_of(self.pack()) + repr(self.options)

    def idle_flags(self) -> dict[str, str]:
        return {"with a beam of 1": "length_penalty" * (self.decoding.beam == 1 and not self.options.n_best)}

    def pack(self) -> dict[str, Any]:
        """All that inference needs, as tensors and plain values."""
        tokenizer = {name: getattr(self.tokenizer, name) for name in ("tokens", "merges", "added", "prefix_space")}
        config, decoding = dataclasses.asdict(self.bart.config), dataclasses.asdict(self.decoding)
        return dict(config=config, weights=self.bart.state_dict(), **tokenizer, decoding=decoding)


def ranked_columns(rank: int) -> tuple[str, str]:
    return (f"output_{rank + 1}", f"score_{rank + 1}") if rank else ("output", "score")


def unpack_summarizer(packed: dict[str, Any], path: Path) -> Summarizer:
    with unpacking(path):
        bart = assemble(BartConfig(**packed["config"]), packed["weights"], path)
        tokenizer = Tokenizer(packed["tokens"], packed["merges"], packed["added"], packed["prefix_space"])
        return Summarizer(bart, tokenizer, Decoding(**packed["decoding"]))


def load_summarizer(name: str | os.PathLike[str], commit: str | None = None) -> Summarizer:
    """A run, a checkpoint, a BART folder or a hub name, on the CPU."""
    if path := find_checkpoint(name):
        return unpack_summarizer(load_checkpoint(path, "seqco")["model"], path)
    if (folder := Path(name).expanduser()).is_dir():
        return Summarizer(*read_pretrained(folder))
    folder = fetch(os.fspath(name), commit)
    return Summarizer(*read_pretrained(folder), commit=folder.name)


@dataclasses.dataclass
class Lead(Model):
    """The baseline `lead-N`: a document's first N sentences."""

    sentences: int

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        leads = (one_line(" ".join(split_sentences(one.source)[: self.sentences])) for one in examples)
        return [Result(lead, lead, [{"output": lead}]) for lead in leads]

    def columns(self) -> list[str]:
        return ["output", "unsupported"]

    def idle_flags(self) -> dict[str, str]:
        return {f"on lead-{self.sentences}": " ".join(["precision", *vars(Options())])}
