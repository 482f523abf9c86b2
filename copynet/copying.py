"""SeqCopyNet (Zhou et al. 2018): at each step, either generate a word or copy a whole span of the source.

Comments give the poster's symbols. Every probability is held as its logarithm.
Shapes: B sentences, S source words, T steps, V words that can be generated, L words in the longest span.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from copynet.seq2seq import IMPOSSIBLE, AdditiveAttention, Config, Decoder, Encoded, Encoder, Readout


class Actions(NamedTuple):
    """Everything the model can do at each step. Together, the two sum to 1."""

    generate: Tensor  # (B, T, V): p_g P(w)
    copy: Tensor  # (B, T, S, L): p_c P_start(i) P_end(i + l | i), for the l + 1 words from position i


class SeqCopyNet(nn.Module):
    """The poster's baselines are this model too, with other values of `copy`, `tag_counts` and `selective_gate`."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)  # for source and target alike
        nn.init.normal_(self.embedding.weight, std=0.2)  # from torch's 1, a rare word's vector would stay mostly noise
        self.dropout = nn.Dropout(0.0)
        self.encoder, self.decoder, self.readout = Encoder(config), Decoder(config), Readout(config)
        self.copier = {"span": SpanCopier, "word": WordCopier, "none": NoCopier}[config.copy](config)

    def forward(self, words: Tensor, tags: Tensor, mask: Tensor, previous: Tensor) -> Actions:
        """The actions open at each target position, given the words before it.

        The decoder reads every word, copied or not, so its state does not depend on how the words were written.
        That is why one pass serves every path through the target.
        """
        source, memory = self.encode(words, tags, mask)
        return self.actions(*self.read(previous, memory, source), source)

    def encode(self, words: Tensor, tags: Tensor, mask: Tensor) -> tuple[Encoded, Tensor]:
        states, sentence = self.encoder(self.dropout(self.embedding(words)), tags, mask)
        return Encoded(states, self.decoder.attention.key(states), mask), self.decoder.start(sentence)

    def read(self, words: Tensor, memory: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        """The decoder memory m_t after each of (B, T) words, and its attention."""
        return self.decoder(self.dropout(self.embedding(words)), memory, source)

    def actions(self, memory: Tensor, attention: Tensor, source: Encoded) -> Actions:
        memory = self.dropout(memory)
        switch, spans = self.copier(memory, attention, source)  # p_c = σ(switch)
        generate = F.logsigmoid(-switch.float()) + self.readout(memory)  # p_g = 1 - p_c
        return Actions(generate, F.logsigmoid(switch.float())[..., None] + spans)

    def set_dropout(self, rate: float, readout_only: bool) -> None:
        self.readout.dropout.p, self.dropout.p = (rate, 0.0) if readout_only else (0.0, rate)


class SpanCopier(nn.Module):
    """The sequential copying module: the (B, T, 1) logit of the gate, and (B, T, S, L) P(span | copy)."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        memory, size = config.memory_size, config.attention_size
        self.longest = config.longest_span
        self.gate = nn.Sequential(nn.Linear(memory, size), nn.Tanh(), nn.Linear(size, 1))  # G, before its σ
        self.start_query = nn.Linear(memory, size)  # W_s
        self.pointer = AdditiveAttention(size, config.hidden_size, size)  # v_p, W_p and U_p, for start and end alike
        self.transducer_state = nn.Linear(memory, size)  # W_e
        self.transducer = nn.GRUCell(config.hidden_size, size)

    def forward(self, memory: Tensor, attention: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        start, end = self.point(memory, source)
        return self.gate(memory), span_log_probs(start, end, self.longest)  # the copy switch gate

    def point(self, memory: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        """The span pointer network: where a span would start and where it would end, each (B, T, S)."""
        keys = self.pointer.key(source.states)  # U_p h_i
        start = self.pointer(self.start_query(memory).tanh(), keys, source.mask)  # q_s, then α_s
        context = start.exp() @ source.states  # c_s: an average, so what follows is the same for every start
        # The copy state transducer turns "where did it start?" into "where does it end?".
        state = self.transducer_state(memory).tanh()  # cst
        end_query = self.transducer(context.flatten(0, 1), state.flatten(0, 1))  # q_e = GRU(cst, c_s): input first
        return start, self.pointer(end_query.view_as(state), keys, source.mask)  # α_e


def span_log_probs(start: Tensor, end: Tensor, longest: int) -> Tensor:
    """(B, T, S, L). Our choice: given a start, the end is normalised over the L positions that it may take."""
    ends = F.pad(end, (0, longest - 1), value=IMPOSSIBLE).unfold(2, longest, 1)
    return start[..., None] + ends.log_softmax(-1)


class WordCopier(nn.Module):
    """The single-word copying of NQG+ and UNK_PS: a linear gate, and the decoder's own attention as the pointer."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.gate = nn.Linear(2 * config.hidden_size, 1)

    def forward(self, memory: Tensor, attention: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        return self.gate(memory[..., -self.gate.in_features :]), attention[..., None]  # the gate sees [s_t; c_t]


class NoCopier(nn.Module):
    """For s2s+att, NQG and SEASS: a gate that never opens, and no spans."""

    def __init__(self, config: Config) -> None:
        super().__init__()

    def forward(self, memory: Tensor, attention: Tensor, source: Encoded) -> tuple[Tensor, Tensor]:
        return torch.full_like(attention[..., :1], IMPOSSIBLE), attention.new_zeros(*attention.shape, 0)
