"""How to decode: the settings that a run keeps, and the flags that override them."""

import dataclasses
from dataclasses import dataclass

from seqco.common.flags import check_ranges, flag


@dataclass(frozen=True)
class DecodingFlags:
    """Decoding (unset: as the run's own settings say)."""

    beam: int | None = flag(None, "hypotheses of each length; 1 is the poster's greedy decoding", low=1, high=256)
    length_penalty: float | None = flag(None, "scores are divided by length to this power", low=-10, high=10)
    max_length: int | None = flag(None, "most words in an output", low=1, high=1000)
    no_repeat_ngram: int | None = flag(None, "a beam drops what repeats so many words in a row; 0 is off", low=0)
    max_source_length: int | None = flag(None, "words of a source that are read", low=1)


@dataclass(frozen=True)
class GeneratingFlags(DecodingFlags):
    """Speed and memory."""

    batch_size: int = flag(64, "sentences decoded together", low=1)


@dataclass(frozen=True)
class Decoding:
    beam: int = 5
    length_penalty: float = 1.0
    max_length: int = 50
    no_repeat_ngram: int = 0
    max_source_length: int = 100

    def overridden(self, flags: DecodingFlags) -> "Decoding":
        check_ranges(flags)
        given = {field.name: getattr(flags, field.name) for field in dataclasses.fields(DecodingFlags)}
        return dataclasses.replace(self, **{name: value for name, value in given.items() if value is not None})
