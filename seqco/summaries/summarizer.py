"""Texts in, summaries out: a BART with its tokenizer and decoding settings, from wherever it is kept."""

import dataclasses
import math
import os
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, overload

import torch

from seqco.bart import PAD, Bart, BartConfig
from seqco.common.cli.errors import check, one_line
from seqco.common.cli.parser import idle_flags, number, strings
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import sentence_ends
from seqco.common.running.batches import chunks, pad
from seqco.common.running.checkpoints import digest_of, find_checkpoint, load_checkpoint, unpacking
from seqco.common.running.models import CUT_OUTPUT, Model, Result, warn_of_sources
from seqco.decoding import Decoding
from seqco.search import ranked_hypotheses
from seqco.speed.int8 import check_int8, quantized
from seqco.summaries.overrides import Finish, Options, overridden
from seqco.summaries.parts import even_parts
from seqco.summaries.unsupported import unsupported
from seqco.weights.hub import fetch
from seqco.weights.pretrained import assemble, read_pretrained
from seqco.weights.tokenizer import Tokenizer

Ranked = list[tuple[float, list[int]]]


TOO_LONG = "sources", "were cut at --max-source-length: --split-long (split_long=True) reads them whole"
INVENTS = "are shorter than a summary must be, so the model must invent text: lower --min-length (min_length)"
TOO_SHORT = "sources", INVENTS


class Hypothesis(NamedTuple):
    text: str
    score: float  # the log-probability, divided by the length to the power of the length penalty


@dataclasses.dataclass(eq=False, repr=False)
class Summarizer(Model):
    """What `seqco.load` returns. `summarize` is public; the other members serve the commands and may change."""

    bart: Bart
    tokenizer: Tokenizer
    decoding: Decoding
    finish: Finish = Finish()
    can_invent = True

    @overload
    def summarize(self, texts: str, *, n_best: int, **options: Any) -> list[Hypothesis]: ...
    @overload
    def summarize(self, texts: Iterable[str], *, n_best: int, **options: Any) -> list[list[Hypothesis]]: ...
    @overload
    def summarize(self, texts: str, **options: Any) -> str: ...
    @overload
    def summarize(self, texts: Iterable[str], **options: Any) -> list[str]: ...
    def summarize(self, texts: str | Iterable[str], **options: Any) -> Any:
        """One line of summary for each text, in order. A lone string gives a string, and a blank text gives "".

        `beam`, `length_penalty`, `min_length`, `max_length`, `no_repeat_ngram` and `max_source_length` default to the
        model's own. `split_long`, `whole_sentences` and `batch_size` are as the flags of those names.
        With `n_best=N`, each summary becomes a list of N (text, score) pairs, the best first.
        """
        examples = [Example(text) for text in ([texts] if isinstance(texts, str) else strings(texts, "texts"))]
        batch_size = number("batch_size", options.pop("batch_size", 8))
        finish = Finish(**{name: options.pop(name) for name in vars(Finish()) if name in options})
        model = self.using(Options(**options), finish)
        warn_of_sources(results := model.results(examples, batch_size), idle_flags(options, model.idle_flags()))
        found = [result.rows[0]["ranked"] if finish.n_best else result.text for result in results]
        return found[0] if isinstance(texts, str) else found

    def using(self, options: Options, finish: Finish | None = None) -> "Summarizer":
        decoding, finish = overridden(self.decoding, options, self.bart.config.positions), finish or self.finish
        check((finish.n_best or 1) <= decoding.beam, f"--n-best is over --beam, {decoding.beam}; raise --beam")
        return Summarizer(self.bart, self.tokenizer, decoding, finish)

    @property
    def columns(self) -> Sequence[str]:
        ranked = (ranked_columns(rank) for rank in range(self.finish.n_best or 0))
        return list(dict.fromkeys(["output", "unsupported", *chain(*ranked)]))

    def source_ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, self.decoding.max_source_length)

    def target_ids(self, text: str, limit: int) -> list[int]:
        return self.tokenizer.encode(" ".join(text.split()), limit)  # on one line, as outputs are

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        limit, whole = self.decoding.max_source_length, [one.source for one in examples]
        parts = [even_parts(text, self.tokenizer, limit) if self.finish.split_long else [text] for text in whole]
        found = iter(self.ranked(list(chain(*parts)), self.decoding, batch_size))
        return [self.result(text, texts, list(islice(found, len(texts)))) for text, texts in zip(whole, parts)]

    def result(self, source: str, parts: Sequence[str], found: Sequence[Ranked]) -> Result:
        """A document's n-th best summary is its parts' n-th best, in order, with the mean of their scores."""
        ranked = [
            Hypothesis(
                " ".join(filter(None, (self.text_of(ids) for _, ids in each))), fmean(score for score, _ in each)
            )
            for each in islice(zip(*found), self.finish.n_best or 1)
        ]
        summary, limit = ranked[0].text if ranked else "", self.decoding.max_source_length
        sizes = [len(self.tokenizer.encode(part, limit + 1)) for part in parts if part.strip()]
        remarks = {
            TOO_LONG: any(size > limit for size in sizes),
            TOO_SHORT: bool(sizes) and min(sizes) < min(limit, self.decoding.min_length),
            CUT_OUTPUT: any(self.is_cut(best[1]) for best, *_ in filter(None, found)),
        }
        row: dict[str, Any] = {"unsupported": "; ".join(unsupported(summary, source)), "ranked": ranked}
        for rank, (text, score) in enumerate(ranked):
            row.update(zip(ranked_columns(rank), (text, round(score, 4))))
        return Result(summary, summary, [remark for remark, applies in remarks.items() if applies], rows=[row])

    def is_cut(self, ids: Sequence[int]) -> bool:
        return len(ids) + 1 == self.decoding.max_length

    def text_of(self, ids: Sequence[int]) -> str:
        text = one_line(self.tokenizer.decode(ids))
        if self.finish.whole_sentences and self.is_cut(ids):
            ends = sentence_ends(f"{text} A")[:-1]  # with a word after it, the last sentence ends too if it is whole
            return text[: ends[-1]] if ends else text
        return text

    def search(self, texts: Sequence[str], decoding: Decoding, batch_size: int) -> list[list[int]]:
        return [ranked[0][1] if ranked else [] for ranked in self.ranked(texts, decoding, batch_size)]

    def ranked(self, texts: Sequence[str], decoding: Decoding, batch_size: int) -> list[Ranked]:
        encode, limit = self.tokenizer.encode, decoding.max_source_length
        sources = {n: encode(text, limit) for n, text in enumerate(texts) if text.strip()}
        found: list[Ranked] = [[] for _ in texts]
        for batch in chunks(sorted(sources, key=lambda n: -len(sources[n])), batch_size):
            source = pad([sources[n] for n in batch], PAD, self.bart.embedding.device)
            for n, ranked in zip(batch, ranked_hypotheses(self.bart.eval(), source, decoding)):
                found[n] = [one for one in ranked if one[0] > -math.inf]
        return found

    def identity(self) -> str:
        return digest_of(self.pack())

    def idle_flags(self) -> dict[str, str]:
        return {"with a beam of 1": "length_penalty" * (self.decoding.beam == 1 and not self.finish.n_best)}

    def pack(self) -> dict[str, Any]:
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


def ranked_columns(rank: int) -> tuple[str, str]:
    return (f"output_{rank + 1}", f"score_{rank + 1}") if rank else ("output", "score")


def unpack_summarizer(packed: dict[str, Any], path: Path, device: torch.device, plain: bool = False) -> Summarizer:
    with unpacking(path):
        bart = assemble(BartConfig(**packed["config"]), packed["weights"], plain).to(device)
        extras = packed.get("added", ()), packed.get("prefix_space", False)
        tokenizer = Tokenizer(packed["tokens"], packed["merges"], *extras)
        return Summarizer(bart, tokenizer, Decoding(**packed["decoding"]))


def load_summarizer(
    name: str | os.PathLike[str], device: torch.device, plain: bool = False, precision: str = "fp32"
) -> Summarizer:
    if precision != "fp32":
        check(precision == "int8", f'precision must be "fp32" or "int8", not {precision!r}')
        check(not plain, "int8 needs the faster classes, which --plain turns off; drop one")
        check_int8(device)
        summarizer = load_summarizer(name, device)
        return dataclasses.replace(summarizer, bart=quantized(summarizer.bart))
    if path := find_checkpoint(name):
        return unpack_summarizer(load_checkpoint(path, "seqco")["model"], path, device, plain)
    folder = Path(name).expanduser()
    bart, tokenizer, decoding = read_pretrained(folder if folder.is_dir() else fetch(os.fspath(name)), plain)
    return Summarizer(bart.to(device), tokenizer, decoding)
