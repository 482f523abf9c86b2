"""Which actions spell a target, and the gold objective: the likelihood of one labelled path of actions.

The poster gives no objective. This is our reconstruction of it; marginal.py has the alternative.
Shapes: B sentences, S source words, T target words with the end symbol, L words in the longest span.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from copynet.copying import Actions
from copynet.vocabulary import END, UNKNOWN, Vocabulary
from seqco.common.batches import pad


class Target(NamedTuple):
    previous: Tensor  # (B, T): the word that the decoder reads before each step
    words: Tensor  # (B, T): what to generate at each step, UNKNOWN for a word that cannot be generated
    matches: Tensor  # (B, T, S, L): whether copying this span at this step writes the right words
    mask: Tensor  # (B, T)


def build_target(
    sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]], vocabulary: Vocabulary, longest: int
) -> Target:
    words = pad([[*vocabulary.ids_of(target), END] for target in targets], -1)
    mask, words = words >= 0, words.clamp(min=END)
    matches = matching_spans(sources, targets, longest)
    generated = words.where(words < vocabulary.output_size, UNKNOWN)
    # As in decoding, the decoder reads "unknown" for a word that no action can write.
    written = words.where(matches.flatten(2).any(2), generated)
    return Target(F.pad(written[:, :-1], (1, 0), value=END), generated, matches, mask)


def matching_spans(sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]], longest: int) -> Tensor:
    # Strings are matched, not vocabulary ids: two different unknown words are no match.
    numbers: dict[str, int] = {}
    source = pad([[numbers.setdefault(word, len(numbers)) for word in words] for words in sources], -1)
    target = pad([[*(numbers.get(word, -2) for word in words), -2] for words in targets], -2)
    same = target[:, :, None] == source[:, None, :]  # (B, T, S)
    matches, run = same.new_zeros(*same.shape, longest), same
    for extra in range(longest):
        matches[..., extra] = run
        run = same & F.pad(run[:, 1:, 1:], (0, 1, 0, 1))  # a word matches, and so does the span after it
    return matches


def gold_path(target: Target) -> tuple[Tensor, Tensor]:
    """The path as two masks: the (B, T) steps that generate, and the (B, T, S, L) spans that are copied.

    From the left, take the longest match, the leftmost on ties. One word alone is copied only if it is unknown.
    """
    length, start = target.matches.sum(3).max(2)  # (B, T)
    copies = (length > 1) | ((length == 1) & (target.words == UNKNOWN))
    stride = length.where(copies, 1)
    on_path, position = torch.zeros_like(target.mask), torch.zeros_like(length[:, 0])
    for step in range(length.size(1)):  # a copy jumps over the steps that it covers
        on_path[:, step] = position == step
        position += on_path[:, step] * stride[:, step]
    starts, lengths = (torch.arange(size, device=length.device) for size in target.matches.shape[2:])
    chosen = (start[..., None] == starts)[..., None] & (length[..., None] == lengths + 1)[:, :, None]
    return on_path & ~copies & target.mask, chosen & (on_path & copies)[..., None, None]


def gold_loss(actions: Actions, target: Target) -> Tensor:
    """(B,): the negative log-probability of each sentence's gold path."""
    generates, copies = gold_path(target)
    generated = actions.generate.gather(2, target.words[..., None])[..., 0]
    # Masks and not indices, so that the pointer gets a gradient, if only of zeros, from a batch with no copy.
    return -(generated * generates).sum(1) - (actions.copy * copies).sum((1, 2, 3))


def word_counts(target: Target) -> dict[str, int]:
    """The poster's chart: how the gold path writes the targets' words."""
    generates, copies = gold_path(target)
    by_length = copies.sum((0, 1, 2)) * torch.arange(1, copies.size(3) + 1)
    generated = generates.sum() - len(generates)  # without the end symbols
    return {
        "generated": int(generated),
        "copied alone": int(by_length[:1].sum()),
        "copied in spans": int(by_length[1:].sum()),
    }
