"""The flags that say how to read questions, and that override a run's own decoding settings."""

from dataclasses import dataclass

from seqco.common.cli.parser import Flags, flag


@dataclass(frozen=True)
class Options(Flags):
    """Questions, tokens and decoding (unset: as the run's own settings say)."""

    answer_field: str | None = flag(None, "the field or column with the answer to ask about")
    tokenized: bool | None = flag(None, "the files hold tokens already: split them at spaces only")
    beam: int | None = flag(None, "hypotheses of each length; 1 is the poster's greedy decoding", low=1, high=256)
    length_penalty: float | None = flag(None, "scores are divided by length to this power", low=-10, high=10)
    max_length: int | None = flag(None, "most words in an output", low=1, high=1000)
    no_repeat_ngram: int | None = flag(None, "never repeat this many words in a row; 0 allows it", low=0)
    tidy: bool | None = flag(None, "ban the unknown word and, in a question, a doubled word or its own answer")
    max_source_length: int | None = flag(None, "words of a source that are read", low=1)
