"""An extension that is not on the poster: train on every path of actions that spells the target.

After Panthaplackel, Allamanis and Brockschmidt, "Copy That!" (2021). It needs no labels and no change to the model.
Shapes: B sentences, S source words, T target words with the end symbol, L words in the longest span.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from copynet.copying import Actions
from copynet.seq2seq import IMPOSSIBLE
from copynet.spans import Target
from copynet.vocabulary import UNKNOWN


def marginal_loss(actions: Actions, target: Target) -> Tensor:
    """(B,): the negative log-probability of each target, summed over its paths by dynamic programming."""
    matches = matching_spans(target.same, target.longest)
    generate = actions.generate.gather(2, target.words[..., None])  # (B, T, 1)
    # Generating "unknown" spells the word only where nothing better can.
    spelt_better = (target.words == UNKNOWN) & matches.flatten(2).any(2)
    generate = generate.masked_fill(spelt_better[..., None], IMPOSSIBLE)
    copy = actions.copy.masked_fill(~matches, IMPOSSIBLE).logsumexp(2)  # (B, T, L): from any start

    # rest[:, l] is the log-probability of writing all that is left, from l + 1 words after this step.
    rest = generate.new_zeros(len(generate), copy.size(2) + 1)
    for step in reversed(range(generate.size(1))):
        ways = torch.cat([generate[:, step] + rest[:, :1], copy[:, step] + rest[:, :-1]], dim=1)
        from_here = ways.logsumexp(1).where(target.mask[:, step], 0)  # past the end, nothing is left to write
        rest = torch.cat([from_here[:, None], rest[:, :-1]], dim=1)
    return -rest[:, 0]


def matching_spans(same: Tensor, longest: int) -> Tensor:
    """(B, T, S, L): whether copying this span at this step writes the right words."""
    matches, run = same.new_zeros(*same.shape, longest), same
    for extra in range(longest):
        matches[..., extra] = run
        run = same & F.pad(run[:, 1:, 1:], (0, 1, 0, 1))  # a word matches, and so does the span after it
    return matches
