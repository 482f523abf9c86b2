"""An extension that is not on the poster: tell the decoder where in the source it is.

After a copy, our decoder has read only the copied words, many of them unknown, and we saw it lose
its place. This model adds two vectors over the source to the decoder's memory:

    place      a distribution over the source: where the last word that was written stands
    written    how often each source word has been written

The decoder reads the encoder's state at the place, as in CopyNet's selective read (Gu et al. 2016).
Both vectors depend on the words that were written, and not on the actions that wrote them. So
marginal.py and search.py work unchanged.

With base forms (text/forms.py), a source has extra words at its end, such as "walk" for "walked".
Each word's origin is the position that it stands for, which for an ordinary word is its own.
Shapes: B sentences, S source words, T steps, L words in the longest span, H the hidden size.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from copynet.copying import Actions, SeqCopyNet
from copynet.seq2seq import Config
from copynet.tokens import Source
from copynet.vocabulary import UNKNOWN, Vocabulary, pad

FOLLOWING = 30.0  # how much likelier a word is to be the place, if it follows the last place


class Located(NamedTuple):
    """The fields of `Encoded`, and two more that are needed to find a word in the source."""

    states: Tensor
    keys: Tensor
    mask: Tensor
    words: Tensor  # (B, S) ids, with -1 at padding
    origins: Tensor  # (B, S)

    def select(self, rows: Tensor) -> "Located":
        parts = [part.index_select(dim=0, index=rows) for part in self]
        return Located(*parts)


# Its methods also take the origins, or a `Located` where those of SeqCopyNet take an `Encoded`.
# mypy: disable-error-code="override, arg-type"
class SelectiveCopyNet(SeqCopyNet):
    """Its memory is [m_t; place; written]."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        # It brings the encoder's state at the place to the size of a word's embedding.
        self.place = nn.Linear(config.hidden_size, config.embedding_size, bias=False)
        self.preference = nn.Linear(config.memory_size, 3)  # one for each of `signs_of`
        self.form = None
        if config.base_forms:
            self.form = nn.Linear(config.embedding_size, config.hidden_size)

    def forward(
        self, words: Tensor, tags: Tensor, mask: Tensor, origins: Tensor, previous: Tensor
    ) -> Actions:
        source, first_memory = self.encode(words, tags, mask, origins)
        memory, attention = self.read(previous, first_memory, source)
        return self.actions(memory, attention, source)

    def encode(
        self, words: Tensor, tags: Tensor, mask: Tensor, origins: Tensor
    ) -> tuple[Located, Tensor]:
        embedded = self.embed(words)
        positions = torch.arange(words.size(1), device=words.device)
        is_form = mask & (origins != positions)  # (B, S)
        states, sentence = self.encoder(embedded, tags, mask & ~is_form)
        if self.form is not None:  # a base form has its origin's state, plus its own spelling
            at_origin = states.take_along_dim(origins[..., None], dim=1)
            states = at_origin + is_form[..., None] * self.form(embedded)

        keys = self.decoder.attention.key(states)
        source = Located(states, keys, mask, torch.where(mask, words, -1), origins)
        memory = F.pad(self.decoder.start(sentence), (0, 2 * words.size(1)))  # both start as zeros
        return source, memory

    def read(self, words: Tensor, memory: Tensor, source: Located) -> tuple[Tensor, Tensor]:
        m_t, place, written = self.parts(memory)
        matches = find_in_source(words, source)  # (B, T, S)
        places = follow(matches, place)  # (B, T, S)
        is_in_source = matches.any(dim=2, keepdim=True)  # (B, T, 1)
        found = places * is_in_source  # a word that the source lacks reads and counts nothing

        embedded = self.embed(words)
        selective_read = self.place(found @ source.states)  # the encoder's state at the place
        m_t, attention = self.decoder(embedded + selective_read, m_t, source)
        written = written[:, None] + found.cumsum(dim=1)  # (B, T, S)
        return torch.cat([m_t, places, written], dim=-1), attention

    def actions(self, memory: Tensor, attention: Tensor, source: Located) -> Actions:
        """The poster's actions, with a bonus for each span. They are then normalised again."""
        m_t, place, written = self.parts(memory)
        actions = super().actions(m_t, attention, source)
        signs = signs_of(place, written, source.origins)
        preference = self.preference(m_t).float()  # (B, T, 3): what each sign is worth now
        copy = add_bonus(actions.copy, signs * preference[:, :, None])

        all_words = actions.generate.logsumexp(dim=2)  # (B, T)
        all_spans = copy.logsumexp(dim=(2, 3))  # (B, T)
        total = torch.logaddexp(all_words, all_spans)[..., None]
        return actions._replace(generate=actions.generate - total, copy=copy - total[..., None])

    def embed(self, words: Tensor) -> Tensor:
        is_known = words < self.config.vocab_size  # see `OpenVocabulary`
        return super().embed(torch.where(is_known, words, UNKNOWN))

    def parts(self, memory: Tensor) -> tuple[Tensor, ...]:
        """m_t, place and written."""
        source_words = (memory.size(-1) - self.config.memory_size) // 2
        sizes = [self.config.memory_size, source_words, source_words]
        m_t, place, written = memory.split(sizes, dim=-1)
        # Those two are not learnt. They only seem to need a gradient, from being joined to m_t.
        return m_t, place.detach().float(), written.detach().float()


def find_in_source(words: Tensor, source: Located) -> Tensor:
    """(B, T, S): 1 where the source has each of (B, T) words. A base form counts at its origin."""
    same = (words[:, :, None] == source.words[:, None]).float()  # (B, T, S)
    origins = source.origins[:, None].expand_as(same)
    return torch.zeros_like(same).scatter_add(dim=2, index=origins, src=same)


def follow(matches: Tensor, place: Tensor) -> Tensor:
    """(B, T, S): the place after each word. A word that the source lacks leaves it where it was."""
    places = []
    for word_matches in matches.unbind(dim=1):  # (B, S)
        # If the source has the word twice, prefer the one that follows the last place.
        weights = word_matches * (1 + FOLLOWING * shift_right(place))
        total = weights.sum(dim=1, keepdim=True)
        place = torch.where(total > 0, weights / total, place)
        places.append(place)
    return torch.stack(places, dim=1)


def shift_right(place: Tensor) -> Tensor:
    return F.pad(place[..., :-1], (1, 0))


def signs_of(place: Tensor, written: Tensor, origins: Tensor) -> Tensor:
    """(B, T, S, 3): three signs, each from 0 to 1, of whether a source word should be copied."""
    is_next = shift_right(place)  # it comes right after the place
    is_ahead = place.cumsum(dim=2) - place  # it comes anywhere after the place
    is_used = written.clamp(max=1)  # it has been written already
    signs = torch.stack([is_next, is_ahead, is_used], dim=-1)
    return signs.take_along_dim(origins[:, None, :, None], dim=2)  # a base form has its origin's


def add_bonus(copy: Tensor, bonus: Tensor) -> Tensor:
    """A span is next or ahead if its first word is. Each of its words may have been used."""
    longest = copy.size(3)
    next_bonus, ahead_bonus, used_bonus = bonus.unbind(dim=3)  # each (B, T, S)
    padded = F.pad(used_bonus, (0, longest - 1))
    of_each_word = padded.unfold(dimension=2, size=longest, step=1)  # (B, T, S, L)
    of_all_words = of_each_word.cumsum(dim=3)
    of_first_word = (next_bonus + ahead_bonus)[..., None]  # (B, T, S, 1)
    return copy + of_first_word + of_all_words


class OpenVocabulary(Vocabulary):
    """Each unknown word gets an id of its own, past the real ones, to be found in the source."""

    def ids_of(self, tokens: Iterable[str]) -> list[int]:
        ids = []
        for token in tokens:
            if token in self.index:
                ids.append(self.index[token])
            else:
                ids.append(len(self.words) + zlib.crc32(token.encode()))
        return ids

    def tensors(self, sources: Sequence[Source], device: torch.device) -> tuple[Tensor, ...]:
        """The usual three, and the (B, S) origins."""
        words, tags, mask = super().tensors(sources, device)
        # An ordinary word is its own origin. `source.origins` has only those of the base forms.
        rows = [[*range(source.sentence_length), *source.origins] for source in sources]
        return words, tags, mask, pad(rows, 0).to(device)
