"""`--checkpoint-activations`: keep only each layer's input, and run it again in backward."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from torch.utils.checkpoint import checkpoint

from seqco.bart import Bart
from seqco.speed.kernels import faster_kernels
from seqco.speed.wrapping import wrap_layers


def checkpoint_activations(bart: Bart) -> None:
    wrap_layers(bart, partial(checkpointed, bart))


def checkpointed(bart: Bart, layer: Callable) -> Callable:
    # Not reentrant: in that mode DistributedDataParallel mishandles a layer that runs twice, as
    # SeqCo's do.
    return partial(checkpoint, layer, use_reentrant=False, context_fn=partial(contexts, bart))


def contexts(bart: Bart) -> tuple[AbstractContextManager, AbstractContextManager]:
    """For the first pass, and for the second, which must draw the same dropout."""
    return nullcontext(), faster_kernels(bart)
