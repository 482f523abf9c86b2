"""The flags that override a model's own decoding settings."""

import dataclasses
from dataclasses import dataclass

from seqco.common.cli.errors import check
from seqco.common.cli.parser import Flags, flag, given
from seqco.decoding import Decoding


@dataclass(frozen=True)
class Options(Flags):
    """Decoding (unset: as the model's own settings say)."""

    beam: int | None = flag(None, "hypotheses for each document; 1 is greedy", low=1, high=256)
    length_penalty: float | None = flag(None, "scores are divided by length to this power", low=-10, high=10)
    min_length: int | None = flag(None, "least tokens in a summary, counted as transformers does", low=0)
    max_length: int | None = flag(None, "most tokens in a summary, with two start tokens and the end", low=4)
    no_repeat_ngram: int | None = flag(None, "never repeat this many tokens in a row; 0 allows it", low=0)
    max_source_length: int | None = flag(None, "tokens of a source that are read", low=3)


@dataclass(frozen=True)
class Finish(Flags):
    """Summaries that can be used as they are."""

    split_long: bool = flag(False, "summarize a source that is over the limit in even parts, and not only its start")
    whole_sentences: bool = flag(False, "an output that meets --max-length ends at its last full sentence")
    n_best: int | None = flag(None, "give so many of the beam's hypotheses, with their scores", low=1, high=256)


def overridden(decoding: Decoding, options: Options, positions: int) -> Decoding:
    new = dataclasses.replace(decoding, **given(Options, options))
    if options.min_length is None:  # a short --max-length takes the model's own minimum down with it
        new = dataclasses.replace(new, min_length=min(new.min_length, new.max_length))
    check(new.min_length <= new.max_length, f"--min-length is over --max-length, {new.max_length}; change one")
    for name, length in (("--max-length", new.max_length), ("--max-source-length", new.max_source_length)):
        check(length <= positions, f"{name} is {length}, and this model has {positions} positions; lower it")
    return new
