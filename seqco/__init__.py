"""SeqCo: BART, fine-tuned to summarize with a sequence-level contrastive loss.

`load`, `SimilarityLoss` and `check_collapse` are the public interface. Each is imported on first use, so that
--help does not wait for torch.
"""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqco.negatives import SimilarityLossWithNegatives as SimilarityLoss
    from seqco.negatives import check_collapse
    from seqco.summaries.summarizer import Summarizer

__all__ = ["SimilarityLoss", "check_collapse", "load"]


def load(model: str | os.PathLike[str], *, device: Any = "auto", precision: str = "fp32") -> "Summarizer":
    """Load a run folder, a checkpoint, a BART folder or a hub name; then call `.summarize(texts)`.

    `device` is "cpu", "cuda", "cuda:N", "mps", or "auto" for a GPU if there is one.
    `precision="int8"` is faster on a CPU, and not exact.
    Prints nothing. Raises ValueError, with the cause and the fix, for a model that cannot be loaded.
    """
    from seqco.common.distributed import choose_device
    from seqco.common.errors import check
    from seqco.speed.int8 import quantize
    from seqco.summaries.summarizer import load_summarizer

    check(precision in ("fp32", "int8"), f'precision must be "fp32" or "int8", not {precision!r}')
    device, summarizer = choose_device(str(device)), load_summarizer(model)
    summarizer.bart.to(device)
    if precision == "int8":
        summarizer.int8 = quantize(summarizer.bart)
    return summarizer


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'seqco' has no attribute {name!r}")
    import seqco.negatives

    return seqco.negatives.check_collapse if name == "check_collapse" else seqco.negatives.SimilarityLossWithNegatives
