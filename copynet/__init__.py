"""SeqCopyNet: a GRU sequence-to-sequence model that copies whole spans. `load` is the public interface."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from copynet.inference.generator import Generator


def load(run: str | os.PathLike[str], *, device: Any = "auto") -> "Generator":
    """Load a run folder or one of its checkpoints; then call `.generate(texts)`, with `answers` for questions.

    `device` is "cpu", "cuda", "cuda:N", "mps", or "auto" for a GPU if there is one.
    Prints nothing. Raises ValueError, with the cause and the fix, for a run that cannot be loaded.
    """
    # Imported here, so that --help does not wait for torch.
    from copynet.inference.generator import load_generator
    from seqco.common.distributed import choose_device

    generator = load_generator(run)
    generator.model.to(choose_device(str(device)))
    return generator
