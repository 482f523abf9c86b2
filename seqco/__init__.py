"""SeqCo: BART, fine-tuned to summarize with a sequence-level contrastive loss.

The names in `__all__` are the public interface. Each imports torch only when it is used, so that
--help is quick.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

    from seqco.any_network import SimilarityLoss, check_collapse
    from seqco.contrast import SeqCo
    from seqco.summaries.summarizer import Summarizer

__all__ = ["SimilarityLoss", "check_collapse", "load", "load_with_heads"]


def load(
    model: str | os.PathLike[str],
    *,
    device: "str | torch.device" = "auto",
    precision: str = "fp32",
    ignore_unsupported: bool = False,
    allow_edits: bool = False,
    compile: bool = False,
) -> "Summarizer":
    """Load a run folder, a checkpoint, a BART folder or a hub name. Then call `.summarize(texts)`.

    `device` is "cpu", "cuda", "cuda:N", "mps", or "auto" for a GPU if there is one.
    `precision="int8"` is faster on some CPUs, and is not exact.
    `ignore_unsupported` loads a model even if it asks for a decoding setting that we lack.
    `allow_edits` loads it even if the code computes something else than it was trained with.
    `compile` replays each step of decoding as a CUDA graph. Without a CUDA GPU it does nothing.
    It prints nothing. A model that cannot be loaded raises ValueError, with the cause and the fix.
    """
    from seqco.common.devices import choose_device
    from seqco.common.errors import check
    from seqco.speed.int8 import quantize
    from seqco.summaries.agreement import check_replay
    from seqco.summaries.loading import load_summarizer

    check(precision in ("fp32", "int8"), f'precision must be "fp32" or "int8", not {precision!r}')
    chosen_device = choose_device(str(device))
    summarizer = load_summarizer(
        model, ignore_unsupported=ignore_unsupported, allow_edits=allow_edits
    )
    summarizer.bart.to(chosen_device)
    if precision == "int8":
        summarizer.int8 = quantize(summarizer.bart)
    if compile:
        check_replay(summarizer.bart)
        summarizer.compile = True
    return summarizer


def load_with_heads(run: str | os.PathLike[str], *, allow_edits: bool = False) -> "SeqCo":
    """A run's `SeqCo` as it was at its last save, on the CPU and without dropout."""
    from seqco.summaries.heads import load_seqco

    return load_seqco(Path(run).expanduser(), allow_edits)


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'seqco' has no attribute {name!r}")
    import seqco.any_network

    return getattr(seqco.any_network, name)
