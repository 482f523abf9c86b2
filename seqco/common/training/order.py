"""Which examples each step takes. That depends on the seed and the step alone, so it resumes."""

import math

import numpy as np
from numpy.typing import ArrayLike


class BatchSampler:
    """Each epoch shuffles the examples, and sorts each `window` of steps by length.

    A batch then has texts of similar length, and so little padding.
    """

    def __init__(self, lengths: ArrayLike, batch_size: int, seed: int, window: int = 1) -> None:
        self.lengths = np.asarray(lengths)
        self.batch_size = batch_size
        self.seed = seed
        self.window = window
        self.steps_per_epoch = math.ceil(len(self.lengths) / batch_size)
        self.epoch = -1  # the one that has been shuffled

    def batch(self, step: int) -> list[int]:
        """The indices of the examples of step 1, 2, ..., over all processes."""
        epoch, position = divmod(step - 1, self.steps_per_epoch)
        if epoch != self.epoch:
            self.shuffle(epoch)
        start = self.starts[position]
        return self.order[start : start + self.batch_size].tolist()

    def shuffle(self, epoch: int) -> None:
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self.lengths))
        windows = np.arange(len(order)) // (self.window * self.batch_size)
        by_window_then_length = np.lexsort((self.lengths[order], windows))
        self.order = order[by_window_then_length]
        self.starts = rng.permutation(self.steps_per_epoch) * self.batch_size
        self.epoch = epoch

    def longest(self, count: int) -> list[int]:
        return np.argsort(self.lengths)[-count:].tolist()


def seed_from(*numbers: int) -> int:
    """One well-mixed seed from several numbers, such as a run's seed, a step and an example."""
    sequence = np.random.SeedSequence([len(numbers), *numbers])
    return int(sequence.generate_state(1)[0])
