"""SeqCo: BART, fine-tuned to summarize with a sequence-level contrastive loss.

`load`, `SimilarityLoss` and `check_collapse` are the public interface.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

    from seqco.contrast import SimilarityLoss
    from seqco.negatives import check_collapse
    from seqco.summaries.summarizer import Summarizer

__all__ = ["SimilarityLoss", "check_collapse", "load"]


def load(
    model: str | os.PathLike[str],
    *,
    device: "str | torch.device" = "auto",
    plain: bool = False,
    precision: str = "fp32",
) -> "Summarizer":
    """Load a run folder, a checkpoint, a BART folder or a hub name; then call `.summarize(texts)`.

    `device` is "cpu", "cuda", "cuda:N", "mps", or "auto" for a GPU if there is one.
    `plain` runs bart.py's own classes in a wide model too. `precision="int8"` is faster on a CPU, and not exact.
    Prints nothing. Raises ValueError, with the cause and the fix, for a model that cannot be loaded.
    """
    # Imported here, so that `copynet` and --help can use `seqco.common` without loading BART.
    from seqco.common.running.processes import choose_device
    from seqco.summaries.summarizer import load_summarizer

    return load_summarizer(model, choose_device(str(device)), plain, precision)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'seqco' has no attribute {name!r}")
    return getattr(importlib.import_module("seqco.negatives"), name)  # on first use, for the same reason
