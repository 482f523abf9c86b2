"""The backbone that SeqCopyNet shares with its baselines: a BiGRU encoder, an attention decoder and a maxout readout.

The poster leaves it out, so it follows the first author's NQG and SEASS code.
Shapes: B sentences, S source words, T target words, F features, V words that can be generated.
A mask is True at real words.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

IMPOSSIBLE = -1e9  # a log-probability. Not -inf: a logsumexp over nothing but -inf has NaN gradients
FEATURE_SIZE = 16


@dataclass(frozen=True)
class Config:
    vocab_size: int
    output_size: int  # the first so many words of the vocabulary can be generated
    embedding_size: int
    hidden_size: int  # of the decoder, and of the encoder's two directions together
    attention_size: int  # of the attention and the pointer
    tag_counts: tuple[int, ...] = ()  # for each feature
    copy: Literal["span", "word", "none"] = "span"
    longest_span: int = 5
    selective_gate: bool = False
    selective_read: bool = False  # ours: selective.py
    base_forms: bool = False  # ours: forms.py

    @property
    def longest_copy(self) -> int:
        return {"span": self.longest_span, "word": 1, "none": 0}[self.copy]

    @property
    def memory_size(self) -> int:
        return self.embedding_size + 2 * self.hidden_size


class Encoded(NamedTuple):
    states: Tensor  # h_i, (B, S, hidden)
    keys: Tensor  # the states as the decoder's attention sees them, (B, S, attention)
    mask: Tensor  # (B, S)

    def select(self, rows: Tensor) -> "Encoded":
        return Encoded(*(part.index_select(0, rows) for part in self))


class Encoder(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        # Tag 0, for a tag that the input lacks, is a zero vector.
        self.features = nn.ModuleList(nn.Embedding(count, FEATURE_SIZE, padding_idx=0) for count in config.tag_counts)
        inputs, hidden = config.embedding_size + FEATURE_SIZE * len(config.tag_counts), config.hidden_size
        self.rightward = nn.GRU(inputs, hidden // 2, batch_first=True)
        self.leftward = nn.GRU(inputs, hidden // 2, batch_first=True)
        self.selective_gate = nn.Linear(2 * hidden, hidden) if config.selective_gate else None

    def forward(self, embedded: Tensor, tags: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The states, and the leftward GRU's last one, which has read the whole sentence."""
        x = torch.cat([embedded, *(embed(tags[..., n]) for n, embed in enumerate(self.features))], dim=-1)
        # One bidirectional GRU would read the padding first on its way left. So mirror each sentence within its length.
        last = mask.sum(1)[:, None, None] - 1
        mirror = (last - torch.arange(x.size(1), device=x.device)[:, None]) % x.size(1)  # (B, S, 1)
        with torch.autocast("cuda", enabled=False):  # asked for bf16, cuDNN takes fp16, whose gradients underflow
            rightward = self.rightward(x)[0]
            leftward = self.leftward(x.take_along_dim(mirror, dim=1))[0].take_along_dim(mirror, dim=1)
        states = torch.cat([rightward, leftward], dim=-1)
        if self.selective_gate is not None:  # SEASS: the sentence as a whole decides how much of each word passes
            sentence = torch.cat([rightward.take_along_dim(last, dim=1), leftward[:, :1]], dim=-1).expand_as(states)
            states = states * self.selective_gate(torch.cat([states, sentence], dim=-1)).sigmoid()
        return states, leftward[:, 0]


class Decoder(nn.Module):
    """Its whole state is the poster's decoder memory, m_t = [y_{t-1}; s_t; c_t]."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.sizes = [config.embedding_size, config.hidden_size, config.hidden_size]
        self.initial = nn.Linear(config.hidden_size // 2, config.hidden_size)
        self.cell = nn.GRUCell(config.embedding_size + config.hidden_size, config.hidden_size)
        self.attention = AdditiveAttention(config.hidden_size, config.hidden_size, config.attention_size)

    def start(self, sentence: Tensor) -> Tensor:
        """m_0, which has a state but no word or context yet."""
        return nn.functional.pad(self.initial(sentence).tanh(), (self.sizes[0], self.sizes[2]))

    def forward(self, embedded: Tensor, memory: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        """Read (B, T) words on from `memory`. Gives the (B, T, memory) m_t and the (B, T, S) log-attention."""
        _, state, context = memory.split(self.sizes, dim=-1)
        steps = []
        for word in embedded.unbind(1):
            state = self.cell(torch.cat([word, context], dim=-1), state)  # s_t
            attention = self.attention(state[:, None], source.keys, source.mask)  # (B, 1, S)
            context = (attention.exp() @ source.states)[:, 0]  # c_t
            steps.append((state, context, attention[:, 0]))
        states, contexts, attentions = (torch.stack(part, dim=1) for part in zip(*steps))
        return torch.cat([embedded, states, contexts], dim=-1), attentions


class AdditiveAttention(nn.Module):
    """α_i = softmax_i(v·tanh(W q + U h_i)), as logarithms. The caller computes the keys, U h_i, once."""

    def __init__(self, query_size: int, state_size: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_size, size, bias=False)  # W
        self.key = nn.Linear(state_size, size)  # U
        self.score = nn.Linear(size, 1, bias=False)  # v

    def forward(self, queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
        """(B, T, query) to (B, T, S)."""
        scores = self.score((self.query(queries)[:, :, None] + keys[:, None]).tanh_())[..., 0]
        return scores.float().masked_fill(~mask[:, None], IMPOSSIBLE).log_softmax(-1)


class Readout(nn.Module):
    """m_t to log P(w), (B, T, V)."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.hidden = nn.Linear(config.memory_size, config.hidden_size)
        self.dropout = nn.Dropout(0.0)
        self.words = nn.Linear(config.hidden_size // 2, config.output_size)

    def forward(self, memory: Tensor) -> Tensor:
        maxout = torch.maximum(*self.hidden(memory).chunk(2, dim=-1))
        return self.words(self.dropout(maxout)).float().log_softmax(-1)
