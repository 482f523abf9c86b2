"""SeqCo: BART, fine-tuned to summarize with a sequence-level contrastive loss. `load` is the public interface."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seqco.summarizer import Summarizer

__all__ = ["load"]


def load(model: str | os.PathLike[str], *, device: str = "auto") -> "Summarizer":
    """Load a run folder, a checkpoint, a BART folder or a hub name; then call `.summarize(texts)`.

    `device` is "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.
    Prints nothing. Raises ValueError, with the cause and the fix, for a model that cannot be loaded.
    """
    # Imported here, so that `copynet` and --help can use `seqco.common` without loading BART.
    from seqco.common.processes import choose_device
    from seqco.summarizer import load_summarizer

    return load_summarizer(model, choose_device(device))
