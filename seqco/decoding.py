"""How to decode: the settings that a model keeps, and the flags that override them."""

import dataclasses
from dataclasses import dataclass

from seqco.common.errors import check
from seqco.common.flags import check_ranges, flag


@dataclass(frozen=True)
class DecodingFlags:
    """Decoding (unset: as the model's own settings say)."""

    beam: int | None = flag(None, "hypotheses for each document; 1 is greedy", low=1, high=256)
    length_penalty: float | None = flag(None, "scores are divided by length to this power", low=-10, high=10)
    min_length: int | None = flag(None, "least tokens in a summary, counted as transformers does", low=0)
    max_length: int | None = flag(None, "most tokens in a summary, with two start tokens and the end", low=4)
    no_repeat_ngram: int | None = flag(None, "never repeat this many tokens in a row; 0 allows it", low=0)
    max_source_length: int | None = flag(None, "tokens of a source that are read", low=3)


@dataclass(frozen=True)
class GeneratingFlags(DecodingFlags):
    """Speed and memory."""

    batch_size: int = flag(8, "documents decoded together", low=1)


@dataclass(frozen=True)
class Decoding:
    """Lengths count the decoder's start token, as in transformers."""

    beam: int = 1
    length_penalty: float = 1.0
    min_length: int = 0
    max_length: int = 128  # ours: transformers' own default, 20, cuts most summaries short
    no_repeat_ngram: int = 0
    max_source_length: int = 1024
    early_stopping: bool = False  # stop at `beam` finished hypotheses, even if a live one looks better
    force_bos: bool = False  # the first token is <s>
    force_eos: bool = False  # a summary that reaches max_length ends with </s>
    banned: tuple[int, ...] = ()  # tokens that are never chosen, unless forced

    def overridden(self, flags: DecodingFlags, positions: int) -> "Decoding":
        check_ranges(flags)
        given = {field.name: getattr(flags, field.name) for field in dataclasses.fields(DecodingFlags)}
        new = dataclasses.replace(self, **{name: value for name, value in given.items() if value is not None})
        if flags.min_length is None:  # a short --max-length takes the model's own minimum down with it
            new = dataclasses.replace(new, min_length=min(new.min_length, new.max_length))
        check(new.min_length <= new.max_length, f"--min-length is over --max-length, {new.max_length}; change one")
        for name, length in (("--max-length", new.max_length), ("--max-source-length", new.max_source_length)):
            check(length <= positions, f"{name} is {length}, and this model has {positions} positions; lower it")
        return new
