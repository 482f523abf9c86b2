"""SeqCo: BART, fine-tuned to summarize with a sequence-level contrastive loss.

`load` and `SimilarityLoss` are the public interface.
"""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

    from seqco.contrast import SimilarityLoss
    from seqco.summarizer import Summarizer

__all__ = ["SimilarityLoss", "load"]


def load(model: str | os.PathLike[str], *, device: "str | torch.device" = "auto") -> "Summarizer":
    """Load a run folder, a checkpoint, a BART folder or a hub name; then call `.summarize(texts)`.

    `device` is "cpu", "cuda", "cuda:N", "mps", or "auto" for a GPU if there is one.
    Prints nothing. Raises ValueError, with the cause and the fix, for a model that cannot be loaded.
    """
    # Imported here, so that `copynet` and --help can use `seqco.common` without loading BART.
    from seqco.common.processes import choose_device
    from seqco.summarizer import load_summarizer

    return load_summarizer(model, choose_device(str(device)))


def __getattr__(name: str) -> Any:
    if name != "SimilarityLoss":
        raise AttributeError(f"module 'seqco' has no attribute {name!r}")
    from seqco.contrast import SimilarityLoss  # on first use, for the same reason

    return SimilarityLoss
