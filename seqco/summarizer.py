"""Texts in, summaries out: a BART with its tokenizer and decoding settings, from wherever it is kept."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, overload

import torch

from seqco.bart import EOS, PAD, Bart, BartConfig
from seqco.common.batches import chunks, pad
from seqco.common.checkpoints import find_checkpoint, load_checkpoint, unpacking
from seqco.common.errors import check, one_line
from seqco.decoding import Decoding, GeneratingFlags
from seqco.hub import fetch
from seqco.pretrained import assemble, read_pretrained
from seqco.search import beam_search
from seqco.tokenizer import Tokenizer


class Summarizer:
    """What `seqco.load` returns. `summarize` is public; the other members serve the trainer and may change."""

    def __init__(self, bart: Bart, tokenizer: Tokenizer, decoding: Decoding) -> None:
        self.bart, self.tokenizer, self.decoding = bart, tokenizer, decoding
        self.cut = Counter[str]()  # how many "sources" and "outputs" have met their length limit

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
        flags = GeneratingFlags(**options)
        decoding = self.decoding.overridden(flags, self.bart.config.positions)
        return [one_line(self.tokenizer.decode(ids)) for ids in self.search(list(texts), decoding, flags.batch_size)]

    def search(self, texts: Sequence[str], decoding: Decoding, batch_size: int) -> list[list[int]]:
        check(all(isinstance(text, str) for text in texts), "texts must be a string or a list of strings")
        limit = decoding.max_source_length
        # One token too many shows which sources are cut.
        sources = {n: self.tokenizer.encode(text, limit + 1) for n, text in enumerate(texts) if text.strip()}
        self.cut["sources"] += sum(len(ids) > limit for ids in sources.values())
        sources = {n: [*ids[:-1][: limit - 1], EOS] for n, ids in sources.items()}
        summaries: list[list[int]] = [[] for _ in texts]
        for batch in chunks(sorted(sources, key=lambda n: -len(sources[n])), batch_size):
            source = pad([sources[n] for n in batch], PAD, self.bart.embedding.device)
            for n, ids in zip(batch, beam_search(self.bart.eval(), source, decoding)):
                summaries[n] = ids
        self.cut["outputs"] += sum(len(ids) + 1 == decoding.max_length for ids in summaries)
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


def load_summarizer(name: str | os.PathLike[str], device: torch.device) -> Summarizer:
    if path := find_checkpoint(name):
        saved = load_checkpoint(path, "seqco")["model"]
        with unpacking(path):
            bart = assemble(BartConfig(**saved["config"]), saved["weights"])
            tokenizer, decoding = Tokenizer(saved["tokens"], saved["merges"]), Decoding(**saved["decoding"])
    else:
        folder = Path(name).expanduser()
        bart, tokenizer, decoding = read_pretrained(folder if folder.is_dir() else fetch(os.fspath(name)))
    return Summarizer(bart.to(device), tokenizer, decoding)
