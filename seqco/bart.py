"""BART (Lewis et al. 2020): the encoder-decoder of SeqCo's Eq. 1-4. It knows nothing of SeqCo.

Shapes: B documents, S source tokens, T target tokens, K hypotheses for each document, D width, H heads,
V vocabulary. A mask is True at what is real, or may be seen.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BOS, PAD, EOS = 0, 1, 2  # <s>, <pad>, </s>
POSITION_OFFSET = 2  # BART's first two position vectors are never used
MATRICES = "embedding positions query key value output up down".split()  # a weight that you add keeps its own start

KeysValues = tuple[Tensor, Tensor]  # each (B, H, length, D / H)


@dataclass(frozen=True)
class BartConfig:
    vocab_size: int
    width: int
    heads: int
    hidden: int  # of the feed-forward blocks
    encoder_layers: int
    decoder_layers: int
    positions: int = 1024
    scale_embedding: bool = False


class Bart(nn.Module):
    def __init__(self, config: BartConfig, initialize: bool = True) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Parameter(torch.empty(config.vocab_size, config.width))  # for both inputs and the output
        self.encoder = Stack(config, [EncoderLayer(config) for _ in range(config.encoder_layers)])
        self.decoder = Stack(config, [DecoderLayer(config) for _ in range(config.decoder_layers)])
        self.logits_bias = nn.Buffer(torch.zeros(config.vocab_size))
        for name, parameter in self.named_parameters() if initialize else ():  # not if they are about to be loaded
            if name.removesuffix(".weight").split(".")[-1] in MATRICES:
                nn.init.normal_(parameter, std=0.5 * parameter.size(1) ** -0.5)  # 0.018 at bart-base's width

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        """The (B, T, V) logits of each target token, given the source and the target tokens before it."""
        return self.logits(self.decode(target, self.encode(source), source != PAD))

    def encode(self, source: Tensor) -> Tensor:
        """Eq. 1: (B, S) tokens to (B, S, D) states."""
        return self.encoder(self.embed(self.encoder, source, positions_of(source)), (source != PAD)[:, None])

    def decode(self, target: Tensor, states: Tensor, source_mask: Tensor) -> Tensor:
        """Eq. 3: (B, T, D) states, each of which predicts its token of `target` from the tokens before it."""
        previous = F.pad(target[:, :-1], (1, 0), value=EOS)  # BART's decoder starts from </s>
        causal = (target != PAD)[:, None].expand(-1, target.size(1), -1).tril()  # (B, T, T)
        x = self.embed(self.decoder, previous, positions_of(target))
        return self.decoder(x, causal, states, source_mask[:, None])

    def logits(self, states: Tensor) -> Tensor:
        """Eq. 4, before its softmax: (..., D) to (..., V)."""
        return F.linear(states, self.embedding, self.logits_bias)

    def embed(self, stack: "Stack", tokens: Tensor, positions: Tensor) -> Tensor:
        x = F.embedding(tokens, self.embedding)
        if self.config.scale_embedding:
            x = x * self.config.width**0.5
        return stack.dropout(stack.norm(x + F.embedding(positions + POSITION_OFFSET, stack.positions)))

    def set_dropout(self, rate: float) -> None:
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = rate

    def start(self, states: Tensor, mask: Tensor, hypotheses: int, steps: int) -> "Cache":
        """Prepare to decode from the encoder's states, one token at a time. `Cache`, below, explains how."""
        projected = (layer.cross_attention.keys_values(states) for layer in self.decoder.layers)
        layers = [(keys.contiguous(), values.contiguous()) for keys, values in projected]  # every step reads them
        heads, size = self.config.heads, self.config.width // self.config.heads
        past = layers[0][0].new_empty(len(mask), 2 * len(layers), heads, steps * hypotheses, size)
        return Cache(layers, mask[:, None], past, mask.new_ones(len(mask), hypotheses, 0))

    def step(self, tokens: Tensor, cache: "Cache") -> Tensor:
        """Eq. 2: read one more token of each hypothesis, (B, K), and give the (B, K, V) logits of the next."""
        x = self.embed(self.decoder, tokens, torch.full_like(tokens, cache.length))
        return self.logits(self.decoder.step(x, cache.grow(), cache.ancestry, cache.source, cache.source_mask))


class Stack(nn.Module):
    """The encoder or the decoder: its own position vectors, and its layers."""

    def __init__(self, config: BartConfig, layers: list[nn.Module]) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.empty(config.positions + POSITION_OFFSET, config.width))
        self.norm, self.dropout = nn.LayerNorm(config.width), nn.Dropout(0.0)
        self.layers: Any = nn.ModuleList(layers)

    def forward(self, x: Tensor, mask: Tensor, *source_and_mask: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, mask, *source_and_mask)
        return x

    def step(
        self, x: Tensor, past: list[KeysValues], mask: Tensor, source: list[KeysValues], source_mask: Tensor
    ) -> Tensor:
        for layer, its_past, its_source in zip(self.layers, past, source):
            x = layer(x, mask, its_source, source_mask, its_past)
        return x


class EncoderLayer(nn.Module):
    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.attention, self.attention_norm = Attention(config.width, config.heads), nn.LayerNorm(config.width)
        self.feed_forward, self.feed_forward_norm = FeedForward(config.width, config.hidden), nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(0.0)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.attention(x, x, mask)))
        return self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))


class DecoderLayer(nn.Module):
    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        width, heads = config.width, config.heads
        self.attention, self.attention_norm = Attention(width, heads), nn.LayerNorm(width)
        self.cross_attention, self.cross_attention_norm = Attention(width, heads), nn.LayerNorm(width)
        self.feed_forward, self.feed_forward_norm = FeedForward(width, config.hidden), nn.LayerNorm(width)
        self.dropout = nn.Dropout(0.0)

    def forward(
        self, x: Tensor, mask: Tensor, source: Tensor | KeysValues, source_mask: Tensor, past: KeysValues | None = None
    ) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.attention(x, x, mask, past)))
        x = self.cross_attention_norm(x + self.dropout(self.cross_attention(x, source, source_mask)))
        return self.feed_forward_norm(x + self.dropout(self.feed_forward(x)))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.dropout = nn.Dropout(0.0)

    def forward(self, x: Tensor, context: Tensor | KeysValues, mask: Tensor, past: KeysValues | None = None) -> Tensor:
        """Each of x's (B, T, D) vectors looks at those of `context` that `mask`, (B, T or 1, S), lets it see."""
        keys, values = self.keys_values(context, past) if isinstance(context, Tensor) else context
        queries = self.split(self.query(x))
        rate = self.dropout.p if self.training else 0.0
        # softmax(Q Kᵀ / √(D / H) + bias) V, with dropout on the softmax
        mixed = F.scaled_dot_product_attention(queries, keys, values, bias_of(mask, queries.dtype), rate)
        return self.output(mixed.transpose(1, 2).flatten(2))

    def keys_values(self, context: Tensor, past: KeysValues | None = None) -> KeysValues:
        new = self.split(self.key(context)), self.split(self.value(context))
        return remember(new, past) if past else new

    def split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # (B, T, D) to (B, H, T, D / H)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.gelu(self.up(x)))


@lru_cache(maxsize=2)  # every layer gets the same two masks, and a GPU should not convert them each time
def bias_of(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """(B, 1, T or 1, S): 0 where the mask is True, and else -inf, which the softmax turns into 0."""
    return torch.full_like(mask, -math.inf, dtype=dtype).masked_fill_(mask, 0)[:, None]


def positions_of(tokens: Tensor) -> Tensor:
    return torch.arange(tokens.size(1), device=tokens.device)


@dataclass
class Cache:
    """The KV cache. Only decoding uses it, so read it together with search.py.

    A token's keys and values never change, so decoding computes them once and keeps them here. A document's K
    hypotheses share one list of them, to which each step adds K tokens. `ancestry` shows each hypothesis its own:

        past          A  B | cat dog | sat ran       two hypotheses, three steps
        A cat sat     1  0 |  1   0  |  1   0
        A dog ran     1  0 |  0   1  |  0   1        nothing continued B, and its keys just stay there

    So when a beam search drops or repeats a hypothesis, it copies a row of this mask, and never a key.
    """

    source: list[KeysValues]  # for each layer, of length S
    source_mask: Tensor  # (B, 1, S)
    past: Tensor  # (B, keys and values of each layer, H, places, D / H): allocated once, filled up to length * K
    ancestry: Tensor  # (B, K, length * K)
    length: int = 0

    def grow(self) -> list[KeysValues]:
        """Open K more places, and return the part of `past` that is now in use."""
        documents, hypotheses, _ = self.ancestry.shape
        itself = torch.eye(hypotheses, dtype=torch.bool, device=self.ancestry.device).expand(documents, -1, -1)
        self.ancestry, self.length = torch.cat([self.ancestry, itself], dim=2), self.length + 1
        used = self.past[:, :, :, : self.ancestry.size(2)].unbind(1)
        return list(zip(used[0::2], used[1::2]))

    def follow(self, parents: Tensor) -> None:
        """Hypothesis k of document b now continues hypothesis `parents[b, k]`."""
        self.ancestry = self.ancestry.take_along_dim(parents[:, :, None], dim=1)

    def can_shrink(self, going: Tensor) -> bool:
        """Whether `keep` is worth calling. A GPU gains little by it, and asking makes Python wait for the GPU."""
        if going.is_cpu:
            return not going.all()
        return self.length % 8 == 0 and bool(going.sum() <= len(going) // 2)

    def keep(self, going: Tensor) -> Tensor:
        """Go on with the documents that are True in (B,), and return the places that they had.

        The last of them move into the gaps, so that the keys of all the others stay where they are.
        """
        kept = going.nonzero()[:, 0]
        gaps = (~going[: len(kept)]).nonzero()[:, 0]
        movers = kept[len(kept) - len(gaps) :]

        def close_up(rows: Tensor) -> Tensor:
            rows[gaps] = rows[movers]
            return rows[: len(kept)]

        self.source = [(close_up(keys), close_up(values)) for keys, values in self.source]
        self.source_mask, self.past, self.ancestry = map(close_up, (self.source_mask, self.past, self.ancestry))
        return close_up(torch.arange(len(going), device=going.device))


def remember(new: KeysValues, past: KeysValues) -> KeysValues:
    """Write a step's keys and values into the places that `Cache.grow` has opened."""
    for kept, added in zip(past, new):
        kept[:, :, -added.size(2) :] = added
    return past
