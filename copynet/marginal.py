"""An extension that is not on the poster: train on every path of actions that writes the target.

It follows Panthaplackel, Allamanis and Brockschmidt, "Copy That!" (2021), and needs no change to
the model. If R_t is the probability of writing the target from step t on, then

    R_t = Σ P(action) R_{t + the action's words}, over the actions that write the right words at t.

Shapes: B sentences, S source words, T target words with the end symbol, L the longest span.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from copynet.copying import Actions
from copynet.seq2seq import IMPOSSIBLE
from copynet.spans import Target
from copynet.vocabulary import UNKNOWN


def marginal_loss(actions: Actions, target: Target) -> Tensor:
    """(B,): the negative log-probability of each target, which is -log R_0."""
    matches = matching_spans(target.same, target.longest)  # (B, T, S, L)

    # The log-probability of generating the right word. If that is outside the output layer and
    # can be copied, then generating UNKNOWN in its place does not count.
    generate = actions.generate.gather(dim=2, index=target.words[..., None])  # (B, T, 1)
    can_copy = matches.flatten(start_dim=2).any(dim=2)  # (B, T)
    must_copy = (target.words == UNKNOWN) & can_copy
    generate = generate.masked_fill(must_copy[..., None], IMPOSSIBLE)

    # The log-probability of copying the right 1, 2, ..., L words, from any start.
    right_copies = actions.copy.masked_fill(~matches, IMPOSSIBLE)
    copy = right_copies.logsumexp(dim=2)  # (B, T, L)

    # From the last step to the first. At step t, `later` is log R_{t+1}, ..., log R_{t+L+1}.
    # Its last column is a spare, so that it has one even for a model that cannot copy.
    sentences, steps, longest = copy.shape
    later = generate.new_zeros(sentences, longest + 1)  # past the end R is 1, so its log is 0
    for step in reversed(range(steps)):
        by_generating = generate[:, step] + later[:, :1]  # (B, 1)
        by_copying = copy[:, step] + later[:, :longest]  # (B, L)
        from_here = torch.cat([by_generating, by_copying], dim=1).logsumexp(dim=1)  # log R_t
        from_here = torch.where(target.mask[:, step], from_here, 0)  # past the end, R_t is 1
        later = torch.cat([from_here[:, None], later[:, :longest]], dim=1)
    return -later[:, 0]


def matching_spans(same: Tensor, longest: int) -> Tensor:
    """(B, T, S, L): [b, t, i, l] says whether the l + 1 words from i equal the target's from t."""
    matches = same.new_zeros(*same.shape, longest)
    so_far = same  # (B, T, S): the spans of one word
    for extra_words in range(longest):
        matches[..., extra_words] = so_far
        # A span that is one word longer matches if its first word does, and the rest does too.
        # The rest starts one later in both the target and the source. Past their ends it is False.
        rest = F.pad(so_far[:, 1:, 1:], (0, 1, 0, 1))
        so_far = same & rest
    return matches
