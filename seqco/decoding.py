"""The settings of a beam search. A model keeps its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Decoding:
    """Lengths count the decoder's start token, as they do in transformers."""

    beam: int = 1
    length_penalty: float = 1.0
    min_length: int = 0
    max_length: int = 128  # transformers' own default, 20, cuts most summaries short
    no_repeat_ngram: int = 0
    max_source_length: int = 1024
    early_stopping: bool = False  # stop at `beam` finished hypotheses, even if a live one is better
    force_bos: bool = False  # the first token is <s>
    force_eos: bool = False  # a summary that reaches max_length ends with </s>
    banned: tuple[int, ...] = ()  # tokens that are never chosen, unless they are forced
    repetition_penalty: float = 1.0  # over 1, a token that has been written becomes less likely
