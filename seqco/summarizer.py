"""Texts in, summaries out: a BART with its tokenizer and decoding settings, from wherever it is kept."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, overload

import torch

from seqco.bart import PAD, Bart, BartConfig
from seqco.common.batches import chunks, pad
from seqco.common.checkpoints import find_checkpoint, load_checkpoint, unpacking
from seqco.common.errors import check, one_line
from seqco.common.examples import Example, read_examples
from seqco.common.flags import number
from seqco.common.results import Result
from seqco.common.settings import Reading
from seqco.decoding import Decoding
from seqco.hub import fetch
from seqco.options import Options, overridden
from seqco.pretrained import assemble, read_pretrained
from seqco.search import beam_search
from seqco.tokenizer import Tokenizer


@dataclasses.dataclass(eq=False, repr=False)
class Summarizer:
    """What `seqco.load` returns. `summarize` is public; the other members serve the commands and may change."""

    bart: Bart
    tokenizer: Tokenizer
    decoding: Decoding

    @overload
    def summarize(self, texts: str, **options: Any) -> str: ...
    @overload
    def summarize(self, texts: Iterable[str], **options: Any) -> list[str]: ...
    def summarize(self, texts: str | Iterable[str], **options: Any) -> str | list[str]:
        """One line of summary for each text, in order. A lone string gives a string, and a blank text gives "".

        The options are `beam`, `length_penalty`, `min_length`, `max_length`, `no_repeat_ngram` and
        `max_source_length`, which default to the model's own, and `batch_size`, which changes no output.
        """
        if isinstance(texts, str):
            return self.summarize([texts], **options)[0]
        examples, batch_size = [Example(text) for text in texts], number("batch_size", options.pop("batch_size", 8))
        check(all(isinstance(one.source, str) for one in examples), "texts must be a string or a list of strings")
        return [result.text for result in self.using(Options(**options)).results(examples, batch_size)]

    def using(self, options: Options) -> "Summarizer":
        return dataclasses.replace(self, decoding=overridden(self.decoding, options, self.bart.config.positions))

    def read(self, name: str, reading: Reading) -> Iterator[Example]:
        return read_examples(name, reading)

    def results(self, examples: Sequence[Example], batch_size: int) -> list[Result]:
        texts, limit, results = [one.source for one in examples], self.decoding.max_source_length, []
        for text, ids in zip(texts, self.search(texts, self.decoding, batch_size)):
            summary, cut = one_line(self.tokenizer.decode(ids)), ["sources"] * self.tokenizer.is_over(text, limit)
            results.append(Result(summary, summary, cut + ["outputs"] * (len(ids) + 1 == self.decoding.max_length)))
        return results

    def search(self, texts: Sequence[str], decoding: Decoding, batch_size: int) -> list[list[int]]:
        encode, limit = self.tokenizer.encode, decoding.max_source_length
        sources = {n: encode(text, limit) for n, text in enumerate(texts) if text.strip()}
        summaries: list[list[int]] = [[] for _ in texts]
        for batch in chunks(sorted(sources, key=lambda n: -len(sources[n])), batch_size):
            source = pad([sources[n] for n in batch], PAD, self.bart.embedding.device)
            for n, ids in zip(batch, beam_search(self.bart.eval(), source, decoding)):
                summaries[n] = ids
        return summaries

    def pack(self) -> dict[str, Any]:
        """All that inference needs, as tensors and plain values."""
        return {
            "config": dataclasses.asdict(self.bart.config),
            "weights": self.bart.state_dict(),
            "tokens": self.tokenizer.tokens,
            "merges": self.tokenizer.merges,
            "decoding": dataclasses.asdict(self.decoding),
        }


def unpack_summarizer(packed: dict[str, Any], path: Path, device: torch.device) -> Summarizer:
    with unpacking(path):
        bart = assemble(BartConfig(**packed["config"]), packed["weights"]).to(device)
        return Summarizer(bart, Tokenizer(packed["tokens"], packed["merges"]), Decoding(**packed["decoding"]))


def load_summarizer(name: str | os.PathLike[str], device: torch.device) -> Summarizer:
    if path := find_checkpoint(name):
        return unpack_summarizer(load_checkpoint(path, "seqco")["model"], path, device)
    folder = Path(name).expanduser()
    bart, tokenizer, decoding = read_pretrained(folder if folder.is_dir() else fetch(os.fspath(name)))
    return Summarizer(bart.to(device), tokenizer, decoding)
