"""SeqCopyNet (Zhou et al. 2018): at each step, generate a word or copy a whole span of the source.

Comments give the poster's symbols. Every probability is held as its logarithm, and that of 0 is
IMPOSSIBLE, a large negative number.
Shapes: B sentences, S source words, T steps, V words that can be generated, L words in the longest
span. H is the hidden size, A the attention size and M the size of the decoder's memory.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from copynet.seq2seq import (
    IMPOSSIBLE,
    AdditiveAttention,
    Config,
    Decoder,
    Encoded,
    Encoder,
    Readout,
)


class Actions(NamedTuple):
    """The log-probability of all that the model can do at each step. Together they sum to 1."""

    generate: Tensor  # (B, T, V): p_g P(word)
    copy: Tensor  # (B, T, S, L): p_c P(span). Entry [i, l] is the span from word i to word i + l


class SeqCopyNet(nn.Module):
    """The poster's baselines are this model too, with another `Config`."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
        # With torch's spread of 1, a rare word's vector would stay mostly noise.
        nn.init.normal_(self.embedding.weight, std=0.2)
        self.dropout = nn.Dropout(0.0)  # `set_dropout` sets the rate
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.readout = Readout(config)
        self.copier: nn.Module
        if config.copy == "span":
            self.copier = SpanCopier(config)
        elif config.copy == "word":
            self.copier = WordCopier(config)
        else:
            self.copier = NoCopier()

    def forward(self, words: Tensor, tags: Tensor, mask: Tensor, previous: Tensor) -> Actions:
        """The actions at each step of a target. `previous`, (B, T), has the word before each step.

        The decoder reads every word, whether it was copied or generated. So its state does not
        depend on how the words were written, and one pass serves every way to write the target.
        """
        source, first_memory = self.encode(words, tags, mask)
        memory, attention = self.read(previous, first_memory, source)
        return self.actions(memory, attention, source)

    def encode(self, words: Tensor, tags: Tensor, mask: Tensor) -> tuple[Encoded, Tensor]:
        """The encoded (B, S) source, and the decoder's first memory.

        `tags` has each word's features, such as being in the answer. `mask` is True at real words.
        """
        states, sentence = self.encoder(self.embed(words), tags, mask)
        keys = self.decoder.attention.key(states)  # once here, for every step to use
        return Encoded(states, keys, mask), self.decoder.start(sentence)

    def read(self, words: Tensor, memory: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        """The decoder's memory m_t after each of (B, T) words, and the log of its attention."""
        return self.decoder(self.embed(words), memory, source)

    def actions(self, memory: Tensor, attention: Tensor, source: Encoded) -> Actions:
        """The gate shares the probability between generating and copying."""
        memory = self.dropout(memory)
        gate, spans = self.copier(memory, attention, source)  # (B, T, 1) and (B, T, S, L)
        log_generate = F.logsigmoid(-gate.float())  # p_g = 1 - σ(gate)
        generate = log_generate + self.readout(memory)
        log_copy = F.logsigmoid(gate.float())  # p_c = σ(gate)
        copy = log_copy[..., None] + spans
        return Actions(generate, copy)

    def embed(self, words: Tensor) -> Tensor:
        return self.dropout(self.embedding(words))

    def set_dropout(self, rate: float, readout_only: bool) -> None:
        """NQG and SEASS drop only in the readout. Our small presets drop embeddings and memory."""
        self.readout.dropout.p = rate if readout_only else 0.0
        self.dropout.p = 0.0 if readout_only else rate


class SpanCopier(nn.Module):
    """The poster's sequential copying module: the gate, the two pointers and the transducer."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        memory_size = config.memory_size
        size = config.attention_size
        self.longest = config.longest_span
        self.gate = nn.Sequential(  # G
            nn.Linear(memory_size, size),
            nn.Tanh(),
            nn.Linear(size, 1),
        )
        self.start_query = nn.Linear(memory_size, size)  # W_s
        self.pointer = AdditiveAttention(size, config.hidden_size, size)  # for start and end alike
        self.transducer_state = nn.Linear(memory_size, size)  # W_e
        self.transducer = nn.GRUCell(config.hidden_size, size)

    def forward(self, memory: Tensor, attention: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        """The gate's logit, (B, T, 1), and each span's log-probability if the model copies.

        All three copiers take the decoder's `attention`, and only `WordCopier` points with it.
        """
        start, end = self.point(memory, source)
        gate = self.gate(memory)
        return gate, span_log_probs(start, end, self.longest)

    def point(self, memory: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        """Where a span would start and where it would end: log α_s and log α_e, each (B, T, S)."""
        keys = self.pointer.key(source.states)  # U_p h_i, (B, S, A)
        start_query = self.start_query(memory).tanh()  # q_s, (B, T, A)
        start = self.pointer(start_query, keys, source.mask)
        # This is an average over the starts, so what follows is the same for every start.
        context = start.exp() @ source.states  # c_s, (B, T, H)

        # One GRU step turns "where did the span start?" into "where does it end?".
        state = self.transducer_state(memory).tanh()  # cst, (B, T, A)
        # q_e = GRU(cst, c_s). Torch's cell takes the input first, and has no dimension for T.
        end_query = self.transducer(context.flatten(0, 1), state.flatten(0, 1))  # (B * T, A)
        end = self.pointer(end_query.view_as(state), keys, source.mask)
        return start, end


def span_log_probs(start: Tensor, end: Tensor, longest: int) -> Tensor:
    """(B, T, S, L): P(start) P(end | start).

    The ends have the same scores for every start. A start only decides which L of them compete.
    """
    padded = F.pad(end, (0, longest - 1), value=IMPOSSIBLE)  # no span ends after the last word
    ends = padded.unfold(dimension=2, size=longest, step=1)  # (B, T, S, L): [i, l] is end[i + l]
    return start[..., None] + ends.log_softmax(dim=-1)


class WordCopier(nn.Module):
    """For the baselines NQG+ and UNK_PS: copy one word, with the decoder's attention as pointer."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embedding_size = config.embedding_size
        self.gate = nn.Linear(2 * config.hidden_size, 1)

    def forward(self, memory: Tensor, attention: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        state_and_context = memory[..., self.embedding_size :]  # m_t = [y_{t-1}; s_t; c_t]
        spans = attention[..., None]  # (B, T, S, 1): every span has one word
        return self.gate(state_and_context), spans


class NoCopier(nn.Module):
    """For the baselines s2s+att, NQG and SEASS: a gate that never opens, and no spans."""

    def forward(self, memory: Tensor, attention: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        gate = torch.full_like(attention[..., :1], IMPOSSIBLE)  # (B, T, 1)
        spans = attention.new_zeros(*attention.shape, 0)  # (B, T, S, 0)
        return gate, spans
