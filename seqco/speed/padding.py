"""Cutting a batch into micro-batches that have little padding."""

from collections.abc import Mapping

from seqco.bart import Bart
from seqco.speed.kernels import is_bound_by_cpu

MOST_PADDING = 200  # source tokens. On a CPU they cost about as much as one more pass does


def cut_into_runs(lengths: Mapping[int, int], size: int, bart: Bart) -> list[list[int]]:
    """The rows in `lengths`, in runs of at most `size`. On a CPU, padding also ends a run."""
    runs: list[list[int]] = [[]]
    for row in lengths:
        with_row = [lengths[member] for member in (*runs[-1], row)]
        padding = len(with_row) * max(with_row) - sum(with_row)
        is_wasteful = padding > MOST_PADDING and is_bound_by_cpu(bart)
        if len(with_row) > size or is_wasteful:
            runs.append([])
        runs[-1].append(row)
    return runs
