"""An extension that is not on the poster: tell the decoder where in the source it is.

After a copy, the poster's decoder reads only the copied words, many of them unknown, so it loses its place.
The remedy starts from CopyNet's selective read (Gu et al. 2016). All of it depends on the words written and not on
the actions that wrote them, so marginal.py and search.py work unchanged.
Shapes: B sentences, S source words, T steps, L words in the longest span.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from copynet.copying import Actions, SeqCopyNet
from copynet.seq2seq import Config
from copynet.tokens import Source
from copynet.vocabulary import UNKNOWN, Vocabulary, pad

FOLLOWING = 30.0  # how much likelier a word is to be the place if it comes right after the last place


class Located(NamedTuple):
    """`Encoded`, and what it takes to find a word in it."""

    states: Tensor
    keys: Tensor
    mask: Tensor
    words: Tensor  # (B, S) ids
    origins: Tensor  # (B, S): each word's own position or, for a base form (forms.py), that of the word it came from

    def select(self, rows: Tensor) -> "Located":
        return Located(*(part.index_select(0, rows) for part in self))


class SelectiveCopyNet(SeqCopyNet):
    """Its memory is [m_t; place; written]: where the last word stands in the source, and which words were used."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.place = nn.Linear(config.hidden_size, config.embedding_size, bias=False)
        self.preference = nn.Linear(config.memory_size, 3)
        self.form = nn.Linear(config.embedding_size, config.hidden_size) if config.base_forms else None

    def encode(self, words: Tensor, tags: Tensor, mask: Tensor) -> tuple[Any, Tensor]:
        embedded, origins = self.embed(words), tags[..., -1]
        is_form = mask & (origins != torch.arange(words.size(1), device=words.device))
        states, sentence = self.encoder(embedded, tags, mask & ~is_form)
        if self.form is not None:  # a base form has the context of its origin, and its own spelling
            states = states.take_along_dim(origins[..., None], dim=1) + is_form[..., None] * self.form(embedded)
        source = Located(states, self.decoder.attention.key(states), mask, words.where(mask, -1), origins)
        return source, F.pad(self.decoder.start(sentence), (0, 2 * words.size(1)))

    def read(self, words: Tensor, memory: Tensor, source: Any) -> tuple[Tensor, Tensor]:
        memory, place, written = self.parts(memory)
        same = (words[:, :, None] == source.words[:, None]).float()  # (B, T, S)
        same = torch.zeros_like(same).scatter_add(2, source.origins[:, None].expand_as(same), same)
        places, is_there = follow(same, place.detach().float()), same.any(2, keepdim=True)
        found = places * is_there
        embedded = self.embed(words) + self.place(found @ source.states)  # the selective read
        memory, attention = self.decoder(embedded, memory, source)
        return torch.cat([memory, places, written.detach()[:, None] + found.cumsum(1)], dim=-1), attention

    def actions(self, memory: Tensor, attention: Tensor, source: Any) -> Actions:
        """The poster's actions, with each span weighted by how it lies to the place and to what has been written."""
        memory, place, written = self.parts(memory)
        actions = super().actions(memory, attention, source)
        generate, copy = actions.generate, actions.copy
        place, written = place.detach().float(), written.detach().float().clamp(max=1)
        goes_on, lies_ahead = F.pad(place[..., :-1], (1, 0)), place.cumsum(2) - place
        features = torch.stack([goes_on, lies_ahead, written], dim=-1)  # (B, T, S, 3)
        features = features.take_along_dim(source.origins[:, None, :, None], dim=2)
        weighted = features * self.preference(memory).float()[:, :, None]
        repeated = F.pad(weighted[..., 2], (0, copy.size(3) - 1)).unfold(2, copy.size(3), 1).cumsum(3)  # (B, T, S, L)
        copy = copy + weighted[..., :2].sum(3, keepdim=True) + repeated
        total = torch.logaddexp(generate.logsumexp(2), copy.logsumexp((2, 3)))[..., None]
        return actions._replace(generate=generate - total, copy=copy - total[..., None])

    def embed(self, words: Tensor) -> Tensor:
        return self.dropout(self.embedding(words.where(words < self.config.vocab_size, UNKNOWN)))

    def parts(self, memory: Tensor) -> tuple[Tensor, ...]:
        words = (memory.size(-1) - self.config.memory_size) // 2
        return memory.split([self.config.memory_size, words, words], dim=-1)


def follow(same: Tensor, place: Tensor) -> Tensor:
    """(B, T, S): the place after each word, as a distribution. A word that the source lacks leaves it where it was."""
    places = []
    for matches in same.unbind(1):
        weights = matches * (1 + FOLLOWING * F.pad(place[:, :-1], (1, 0)))
        total = weights.sum(1, keepdim=True)
        places.append(place := torch.where(total > 0, weights / total, place))
    return torch.stack(places, dim=1)


class OpenVocabulary(Vocabulary):
    """Each unknown word has an id of its own, past the last real one, so that it can be found in the source."""

    def ids_of(self, tokens: Iterable[str]) -> list[int]:
        return [self.index[t] if t in self.index else len(self.words) + zlib.crc32(t.encode()) for t in tokens]

    def tensors(self, sources: Sequence[Source], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """The origins travel as one more tag."""
        words, tags, mask = super().tensors(sources, device)
        origins = pad([[*range(len(one.words) - len(one.origins)), *one.origins] for one in sources], 0)
        return words, torch.cat([tags, origins[..., None].to(device)], dim=-1), mask
