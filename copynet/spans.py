"""The gold objective: spell each target by one path of actions, chosen by a rule, and make that path likely.

The poster gives no objective. This is our reconstruction of it; marginal.py has the alternative.
Shapes: B sentences, S source words, T target words with the end symbol.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from copynet.copying import Actions
from copynet.vocabulary import END, UNKNOWN, Vocabulary, pad


class Target(NamedTuple):
    previous: Tensor  # (B, T): the word that the decoder reads before each step
    words: Tensor  # (B, T): what to generate at each step, UNKNOWN for a word that cannot be generated
    same: Tensor  # (B, T, S): where the source has the step's word
    mask: Tensor  # (B, T)
    generated: Tensor  # (2, words): the sentence and step of each word that the gold paths generate
    copied: Tensor  # (4, spans): the sentence, step, start and size of each span that they copy
    longest: int


def gold_actions(
    source: Sequence[str], target: Sequence[str], can_generate: Sequence[bool], longest: int
) -> list[tuple[int, int, int]]:
    """(step, start, size) of each action, where a size of 0 generates.

    From the left, copy the longest match, the leftmost on ties. Copy one word alone only if it cannot be generated.
    """

    def match_size(step: int, start: int) -> int:
        pairs = zip(target[step : step + longest], source[start:])
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    actions, step = [], 0
    while step < len(target):
        sizes = {start: match_size(step, start) for start, word in enumerate(source) if word == target[step]}
        start, size = max(sizes.items(), key=lambda match: match[1], default=(0, 0))
        if size == 1 and can_generate[step]:
            size = 0
        actions.append((step, start, size))
        step += max(size, 1)
    return [*actions, (step, 0, 0)]  # the end symbol


def gold_loss(actions: Actions, target: Target) -> Tensor:
    """(B,): the negative log-probability of each sentence's gold path."""
    sentence, step = target.generated
    loss = actions.generate.new_zeros(len(target.words))
    loss = loss.index_add(0, sentence, -actions.generate[sentence, step, target.words[sentence, step]])
    sentence, step, start, size = target.copied
    return loss.index_add(0, sentence, -actions.copy[sentence, step, start, size - 1])


def build_target(
    sources: Sequence[Sequence[str]],
    targets: Sequence[Sequence[str]],
    vocabulary: Vocabulary,
    longest: int,
    device: torch.device | str = "cpu",
) -> Target:
    ids = pad([[*vocabulary.ids_of(target), END] for target in targets], -1)
    mask, ids = ids >= 0, ids.clamp(min=END)
    words, same = ids.where(ids < vocabulary.output_size, UNKNOWN), same_words(sources, targets)
    # As in decoding, the decoder reads "unknown" for a word that no action can write.
    previous = F.pad(ids.where(same.any(2) & (longest > 0), words)[:, :-1], (1, 0), value=END)
    paths = (gold_actions(*texts, longest) for texts in zip(sources, targets, (words != UNKNOWN).tolist()))
    actions = torch.tensor([(sentence, *action) for sentence, path in enumerate(paths) for action in path]).T
    parts = previous, words, same, mask, actions[:2, actions[3] == 0], actions[:, actions[3] > 0]
    return Target(*(part.to(device) for part in parts), longest)  # type: ignore[call-arg, arg-type]


def same_words(sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]) -> Tensor:
    """(B, T, S). Strings are matched, not vocabulary ids: two different unknown words are no match."""
    numbers: dict[str, int] = {}
    source = pad([[numbers.setdefault(word, len(numbers)) for word in words] for words in sources], -1)
    target = pad([[*(numbers.get(word, -2) for word in words), -2] for words in targets], -2)
    return target[:, :, None] == source[:, None, :]
