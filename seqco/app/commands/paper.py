"""What differs between the two papers' commands."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from seqco.common.reading.examples import Example
from seqco.common.scoring.metrics import Scorer
from seqco.common.training.history import AsTrained, as_read

if TYPE_CHECKING:
    from seqco.common.inference.models import Model


class Paper(NamedTuple):
    load: Callable[[str, Namespace], "Model"]  # by its name
    scorer: Callable[[Namespace, Sequence[Example]], Scorer]
    reads_answers: bool = False
    as_trained: AsTrained = as_read
