"""The model that SeqCopyNet shares with its baselines: an encoder, a decoder and a readout.

The poster leaves these out, so they follow the first author's NQG and SEASS code.
Shapes: B sentences, S source words, T target words, F features, V words that can be generated.
E is the embedding size, H the hidden size, A the attention size, and M = E + 2H the memory size.
A mask is True at real words.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# The log-probability of what cannot happen. With -inf, a logsumexp could have NaN gradients.
IMPOSSIBLE = -1e9
FEATURE_SIZE = 16  # of the embedding of a tag


@dataclass(frozen=True)
class Config:
    vocab_size: int
    output_size: int  # V: only the first V words of the vocabulary can be generated
    embedding_size: int
    hidden_size: int  # of the decoder, and of the encoder's two directions together
    attention_size: int  # of the attention and of the pointer
    # A feature gives each source word a tag, such as whether it is part of the answer.
    tag_counts: tuple[int, ...] = ()  # the number of different tags of each feature
    copy: Literal["span", "word", "none"] = "span"
    longest_span: int = 5
    selective_gate: bool = False  # the baseline SEASS filters the encoder's states
    selective_read: bool = False  # our decoder that keeps its place in the source: selective.py
    base_forms: bool = False  # "walk" can be copied from "walked": text/forms.py

    @property
    def longest_copy(self) -> int:
        """The most words that this kind of model can copy in one step."""
        longest = {"span": self.longest_span, "word": 1, "none": 0}
        return longest[self.copy]

    @property
    def memory_size(self) -> int:
        return self.embedding_size + 2 * self.hidden_size


class Encoder(nn.Module):
    """A bidirectional GRU."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.features = nn.ModuleList()
        for count in config.tag_counts:  # tag 0 means that the input has none, and embeds as zeros
            self.features.append(nn.Embedding(count, FEATURE_SIZE, padding_idx=0))
        input_size = config.embedding_size + FEATURE_SIZE * len(config.tag_counts)
        hidden_size = config.hidden_size
        self.rightward = nn.GRU(input_size, hidden_size // 2, batch_first=True)
        self.leftward = nn.GRU(input_size, hidden_size // 2, batch_first=True)
        self.selective_gate = None
        if config.selective_gate:
            self.selective_gate = nn.Linear(2 * hidden_size, hidden_size)

    def forward(self, embedded: Tensor, tags: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Read (B, S, E) words and their (B, S, F) tags.

        Returns a state for each word, (B, S, H), and one for the whole sentence, (B, H / 2).
        """
        features = [embedding(tags[:, :, n]) for n, embedding in enumerate(self.features)]
        x = torch.cat([embedded, *features], dim=-1)
        lengths = mask.sum(dim=1)  # (B,)
        # Under bf16 autocast, cuDNN would run a GRU in fp16, whose gradients underflow.
        with torch.autocast("cuda", enabled=False):
            rightward, _ = self.rightward(x)  # (B, S, H / 2)
            leftward_reversed, _ = self.leftward(reverse(x, lengths))
            leftward = reverse(leftward_reversed, lengths)  # (B, S, H / 2)
        states = torch.cat([rightward, leftward], dim=-1)

        if self.selective_gate is not None:  # the whole sentence decides how much of a word passes
            last_word = (lengths - 1)[:, None, None]
            rightward_end = rightward.take_along_dim(last_word, dim=1)  # (B, 1, H / 2)
            sentence = torch.cat([rightward_end, leftward[:, :1]], dim=-1)  # (B, 1, H)
            both = torch.cat([states, sentence.expand_as(states)], dim=-1)  # (B, S, 2H)
            states = states * self.selective_gate(both).sigmoid()
        return states, leftward[:, 0]  # at word 0, the leftward GRU has read the whole sentence


def reverse(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverse each sentence of (B, S, ...). Its padding stays at the end, to be read last."""
    positions = torch.arange(x.size(1), device=x.device)  # (S,)
    mirrored = lengths[:, None] - 1 - positions  # (B, S), and negative at padding
    mirrored = mirrored % x.size(1)  # they wrap around: 3 words of 5 give 2 1 0 4 3
    return x.take_along_dim(mirrored[:, :, None], dim=1)


class AdditiveAttention(nn.Module):
    """α_i = softmax_i(v·tanh(W q + U h_i)), for a query q and the encoder's states h_i."""

    def __init__(self, query_size: int, state_size: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_size, size, bias=False)  # W
        self.key = nn.Linear(state_size, size)  # U. The caller applies it, once for a sentence
        self.score = nn.Linear(size, 1, bias=False)  # v

    def forward(self, queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
        """log α, (B, T, S), for T queries and the (B, S, A) keys U h_i."""
        queries = self.query(queries)  # (B, T, A)
        summed = queries[:, :, None] + keys[:, None]  # (B, T, S, A): each query with each key
        scores = self.score(summed.tanh_()).squeeze(dim=-1)  # (B, T, S)
        scores = scores.float().masked_fill(~mask[:, None], IMPOSSIBLE)
        return scores.log_softmax(dim=-1)


class Encoded(NamedTuple):
    """A batch of sources, as the decoder needs them."""

    states: Tensor  # (B, S, H): h_i
    keys: Tensor  # (B, S, A): U h_i, for the decoder's attention
    mask: Tensor  # (B, S)

    def select(self, rows: Tensor) -> "Encoded":
        """The sources at these indices of the batch."""
        parts = [part.index_select(dim=0, index=rows) for part in self]
        return Encoded(*parts)


class Decoder(nn.Module):
    """A GRU with attention.

    All that it knows at step t is its memory, m_t = [y_{t-1}; s_t; c_t]: the embedding of the last
    word, the GRU's state, and the context that the attention found in the source.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embedding_size = config.embedding_size
        hidden_size = config.hidden_size
        self.hidden_size = hidden_size
        self.initial = nn.Linear(hidden_size // 2, hidden_size)
        self.cell = nn.GRUCell(config.embedding_size + hidden_size, hidden_size)
        self.attention = AdditiveAttention(hidden_size, hidden_size, config.attention_size)

    def start(self, sentence: Tensor) -> Tensor:
        """m_0, (B, M), from the state of the sentence. Its word and its context are zeros."""
        state = self.initial(sentence).tanh()  # (B, H)
        return F.pad(state, (self.embedding_size, self.hidden_size))  # [E zeros; state; H zeros]

    def forward(self, embedded: Tensor, memory: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        """Read (B, T, E) words, starting from `memory`.

        Returns the memory after each word, (B, T, M), and the log of its attention, (B, T, S).
        """
        sizes = [self.embedding_size, self.hidden_size, self.hidden_size]
        _, state, context = memory.split(sizes, dim=-1)
        states = []
        contexts = []
        attentions = []
        for word in embedded.unbind(dim=1):
            state = self.cell(torch.cat([word, context], dim=-1), state)  # s_t, (B, H)
            attention = self.attention(state[:, None], source.keys, source.mask)  # (B, 1, S)
            context = (attention.exp() @ source.states)[:, 0]  # c_t, (B, H)
            states.append(state)
            contexts.append(context)
            attentions.append(attention[:, 0])
        parts = [embedded, torch.stack(states, dim=1), torch.stack(contexts, dim=1)]
        return torch.cat(parts, dim=-1), torch.stack(attentions, dim=1)


class Readout(nn.Module):
    """From the memory, (B, T, M), to the log-probability of generating each word, (B, T, V)."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.hidden = nn.Linear(config.memory_size, config.hidden_size)
        self.dropout = nn.Dropout(0.0)  # `SeqCopyNet.set_dropout` sets the rate
        self.words = nn.Linear(config.hidden_size // 2, config.output_size)

    def forward(self, memory: Tensor) -> Tensor:
        first_half, second_half = self.hidden(memory).chunk(2, dim=-1)
        maxout = torch.maximum(first_half, second_half)  # (B, T, H / 2)
        logits = self.words(self.dropout(maxout))
        return logits.float().log_softmax(dim=-1)
