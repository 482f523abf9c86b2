"""The answers to build_copynet.py, whose docstrings have the equations and the shapes.

Each can be pasted there as it is. To see the training that follows the last of them, run

    python exercises/answers_copynet.py
"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

IMPOSSIBLE = -1e9


def pointer(
    queries: Tensor, states: Tensor, mask: Tensor, w: Tensor, u: Tensor, v: Tensor
) -> Tensor:
    asked = queries @ w.T  # W q, (T, A)
    keys = states @ u.T  # U h_i, (S, A)
    summed = asked[:, None] + keys[None]  # (T, S, A): each query with each word
    scores = summed.tanh() @ v  # (T, S)
    # Hiding the padding before the softmax leaves the real words summing to 1.
    scores = scores.masked_fill(~mask, IMPOSSIBLE)
    return scores.log_softmax(dim=-1)  # softmax and then log would have a NaN gradient at 0


def span_log_probs(start: Tensor, end: Tensor, longest: int) -> Tensor:
    padded = F.pad(end, (0, longest - 1), value=IMPOSSIBLE)  # no span ends after the last word
    windows = [padded[:, first : first + longest] for first in range(end.size(1))]
    ends = torch.stack(windows, dim=1)  # (T, S, L): [t, i, l] is end[t, i + l]
    ends = ends.log_softmax(dim=-1)  # of logarithms, this divides each probability by their sum
    return start[:, :, None] + ends  # P(start) P(end | start)


def action_log_probs(gate: Tensor, words: Tensor, spans: Tensor) -> tuple[Tensor, Tensor]:
    log_copy = F.logsigmoid(gate)  # log p_c, (T,)
    log_generate = F.logsigmoid(-gate)  # 1 - σ(x) is σ(-x), and this way it never rounds to 0
    generate = log_generate[:, None] + words
    copy = log_copy[:, None, None] + spans
    return generate, copy


def gold_path(
    source: list[str], target: list[str], known: set[str], longest: int
) -> list[tuple[int, int, int]]:
    path = []
    step = 0
    while step < len(target):
        room = min(longest, len(target) - step)
        best_start = 0
        best_size = 0
        for start in range(len(source)):
            for size in range(1, room + 1):
                matches = source[start : start + size] == target[step : step + size]
                if matches and size > best_size:  # a tie keeps the leftmost
                    best_start = start
                    best_size = size
        if best_size == 1 and target[step] in known:
            best_start = 0
            best_size = 0
        path.append((step, best_start, best_size))
        step += max(best_size, 1)  # generating has a size of 0, but writes a word
    path.append((step, 0, 0))  # the end symbol
    return path


def marginal_loss(generate: Tensor, copy: Tensor, source: list[str], target: list[str]) -> Tensor:
    steps, _, longest = copy.shape
    rest = {steps: torch.tensor(0.0)}  # log R_t for each t. R_T is 1
    # R_t needs only later values of R, so work from the last step to the first.
    for step in reversed(range(steps)):
        ways = [generate[step] + rest[step + 1]]
        room = min(longest, len(target) - step)  # 0 at the end symbol, which cannot be copied
        for start in range(len(source)):
            for size in range(1, room + 1):
                if source[start : start + size] == target[step : step + size]:
                    ways.append(copy[step, start, size - 1] + rest[step + size])
        rest[step] = torch.stack(ways).logsumexp(dim=0)  # the log of the sum of the probabilities
    return -rest[0]


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that any folder will do
    from exercises.checks.check_copynet import main

    main(sys.modules[__name__])
