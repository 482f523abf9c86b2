"""SeqCopyNet: a GRU sequence-to-sequence model that copies whole spans.

`load` is the public interface. It imports torch only when it is called, so that --help is quick.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

    from copynet.quiz.asker import Asker


def load(
    run: str | os.PathLike[str], *, device: "str | torch.device" = "auto", allow_edits: bool = False
) -> "Asker":
    """Load a run folder or one of its checkpoints. Then call `.generate(texts, answers)`.

    `device` is "cpu", "cuda", "cuda:N", "mps", or "auto" for a GPU if there is one.
    `allow_edits` loads it even if the code computes something else than it was trained with.
    It prints nothing. A run that cannot be loaded raises ValueError, with the cause and the fix.
    """
    from copynet.inference.loading import load_generator
    from copynet.quiz.asker import Asker
    from seqco.common.devices import choose_device

    generator = load_generator(run, allow_edits)
    generator.model.to(choose_device(str(device)))
    return Asker(generator.model, generator.vocabulary, generator.decoding, generator.reads_answers)
