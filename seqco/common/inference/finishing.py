"""The flags that make an output fit for a reader, where the papers' protocol does not."""

from dataclasses import dataclass

from seqco.common.flags import Flags, flag


@dataclass(frozen=True)
class Finishing(Flags):
    """Long outputs (on in generate, off in evaluate)."""

    whole_sentences: bool = flag(
        False, "end an output that reaches --max-length at its last whole sentence"
    )
