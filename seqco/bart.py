"""BART (Lewis et al. 2020): the encoder-decoder of SeqCo's Eq. 1-4. It knows nothing of SeqCo.

Shapes: B documents, S source tokens, T target tokens, K hypotheses for each document, D width, H heads,
V vocabulary, N real tokens in a batch. A mask is True at what is real, or may be seen.
The layers work on (N, D), with no padding. A `Packing` makes that a rectangle for attention, and back.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from seqco.thrift import NO_PADDING, Dropout, Linear, Packing, attend, linear, pieces

BOS, PAD, EOS = 0, 1, 2  # <s>, <pad>, </s>
POSITION_OFFSET = 2  # BART's first two position vectors are never used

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
    logits_bias: Tensor

    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Parameter(torch.empty(config.vocab_size, config.width))  # for both inputs and the output
        self.encoder = Stack(config, [EncoderLayer(config) for _ in range(config.encoder_layers)])
        self.decoder = Stack(config, [DecoderLayer(config) for _ in range(config.decoder_layers)])
        self.register_buffer("logits_bias", torch.zeros(config.vocab_size))
        self.checkpoint_activations = False

    def encode(self, source: Tensor) -> Tensor:
        """Eq. 1: (B, S) tokens to (B, S, D) states."""
        mask = source != PAD
        packed = [self.encode_piece(piece) for piece in pieces(source, mask, self.config.width)]
        return Packing(mask).pad(torch.cat(packed))

    def encode_piece(self, source: Tensor) -> Tensor:
        """Some of a batch's rows, to the (N, D) states of their real tokens."""
        mask = source != PAD
        packing = Packing(mask)
        x = self.embed(self.encoder, packing.pack(source), packing.pack(positions_of(source)))  # (N, D)
        for layer in self.encoder.layers:
            x = self.run_layer(layer, x, mask[:, None], packing)
        return x

    def decode(self, target: Tensor, states: Tensor, source_mask: Tensor) -> Tensor:
        """Eq. 3: (B, T, D) states, each of which predicts its token of `target` from the tokens before it."""
        packing = Packing(target != PAD)
        previous = F.pad(target[:, :-1], (1, 0), value=EOS)  # BART's decoder starts from </s>
        causal = torch.ones(1, target.size(1), target.size(1), dtype=torch.bool, device=target.device).tril()
        x = self.embed(self.decoder, packing.pack(previous), packing.pack(positions_of(target)))  # (N, D)
        for layer, source in zip(self.decoder.layers, self.source_keys_values(states, source_mask)):
            x = self.run_layer(layer, x, causal, source, source_mask[:, None], packing)
        return packing.pad(x)

    def logits(self, states: Tensor) -> Tensor:
        """Eq. 4, before its softmax: (..., D) to (..., V)."""
        return linear(states, self.embedding, self.logits_bias)

    def start(self, source: Tensor, hypotheses: int, steps: int) -> "Cache":
        """Encode (B, S) tokens, and make room for decoding them for so many steps."""
        mask = source != PAD
        projected = self.source_keys_values(self.encode(source), mask)
        layers = [(keys.contiguous(), values.contiguous()) for keys, values in projected]  # every step reads them
        shape = (len(source), self.config.heads, steps * hypotheses, self.config.width // self.config.heads)
        past = [(keys.new_empty(shape), values.new_empty(shape)) for keys, values in layers]
        return Cache(layers, mask[:, None], past, mask.new_ones(len(source), hypotheses, 0))

    def step(self, tokens: Tensor, cache: "Cache") -> Tensor:
        """Eq. 2: read one more token of each hypothesis, (B, K), and give the (B, K, V) logits of the next."""
        x = self.embed(self.decoder, tokens, torch.full_like(tokens, cache.length))
        for layer, source, past in zip(self.decoder.layers, cache.source, cache.grow()):
            x = layer(x, cache.ancestry, source, cache.source_mask, NO_PADDING, past)
        return self.logits(x)

    def source_keys_values(self, states: Tensor, source_mask: Tensor) -> Iterator[KeysValues]:
        """The encoder's states as each decoder layer's cross-attention sees them."""
        packing = Packing(source_mask)
        packed = packing.pack(states)
        layers: Any = self.decoder.layers
        return (layer.cross_attention.keys_values(packed, packing) for layer in layers)

    def embed(self, stack: "Stack", tokens: Tensor, positions: Tensor) -> Tensor:
        scale = self.config.width**0.5 if self.config.scale_embedding else 1.0
        # A sparse gradient is a few rows to add to the output layer's, and spares a CPU another (V, D) table.
        x = F.embedding(tokens, self.embedding, sparse=tokens.is_cpu) * scale
        x = x + F.embedding(positions + POSITION_OFFSET, stack.positions)
        return stack.dropout(stack.norm(x))

    def run_layer(self, layer: nn.Module, *inputs: Any) -> Tensor:
        if self.checkpoint_activations and torch.is_grad_enabled():
            # Not reentrant: in that mode DistributedDataParallel mishandles a layer that runs twice, as SeqCo's do.
            return checkpoint(layer, *inputs, use_reentrant=False)
        return layer(*inputs)

    def initialize(self) -> "Bart":
        """Random weights, for training from scratch. The spread shrinks with the width: 0.018 at bart-base's."""
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.5 * parameter.size(1) ** -0.5)
        return self

    def set_dropout(self, rate: float) -> None:
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = rate


class Stack(nn.Module):
    """The parts that the encoder and the decoder each have."""

    def __init__(self, config: BartConfig, layers: list[nn.Module]) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.empty(config.positions + POSITION_OFFSET, config.width))
        self.norm = nn.LayerNorm(config.width)
        self.dropout = Dropout()
        self.layers = nn.ModuleList(layers)


class EncoderLayer(nn.Module):
    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.attention, self.attention_norm = Attention(config.width, config.heads), AddNorm(config.width)
        self.feed_forward, self.feed_forward_norm = FeedForward(config.width, config.hidden), AddNorm(config.width)

    def forward(self, x: Tensor, mask: Tensor, packing: Packing) -> Tensor:
        x = self.attention_norm.add(x, self.attention(x, self.attention.keys_values(x, packing), mask, packing))
        return self.feed_forward_norm.add(x, self.feed_forward(x))


class DecoderLayer(nn.Module):
    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.attention, self.attention_norm = Attention(config.width, config.heads), AddNorm(config.width)
        self.cross_attention, self.cross_attention_norm = Attention(config.width, config.heads), AddNorm(config.width)
        self.feed_forward, self.feed_forward_norm = FeedForward(config.width, config.hidden), AddNorm(config.width)

    def forward(
        self,
        x: Tensor,
        mask: Tensor,
        source: KeysValues,
        source_mask: Tensor,
        packing: Packing,
        past: KeysValues | None = None,
    ) -> Tensor:
        keys_values = self.attention.keys_values(x, packing)
        if past is not None:  # it ends with room for this step's
            for kept, new in zip(past, keys_values):
                kept[:, :, -new.size(2) :] = new
        x = self.attention_norm.add(x, self.attention(x, past or keys_values, mask, packing))
        x = self.cross_attention_norm.add(x, self.cross_attention(x, source, source_mask, packing))
        return self.feed_forward_norm.add(x, self.feed_forward(x))


class Attention(nn.Module):
    """Multi-head attention, in two halves so that keys and values can be computed once and kept."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (Linear(width, width) for _ in range(4))
        self.dropout = Dropout()

    def keys_values(self, x: Tensor, packing: Packing) -> KeysValues:
        return self.split(packing.pad(self.key(x))), self.split(packing.pad(self.value(x)))

    def forward(self, x: Tensor, keys_values: KeysValues, mask: Tensor, packing: Packing) -> Tensor:
        """`mask` is (B or 1, queries or 1, keys)."""
        mixed = attend(self.split(packing.pad(self.query(x))), *keys_values, mask[:, None], self.dropout)
        return self.output(packing.pack(mixed.transpose(1, 2).flatten(2)))

    def split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # (B, T, D) to (B, H, T, D / H)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up, self.down = Linear(width, hidden), Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.gelu(self.up(x)))


class AddNorm(nn.LayerNorm):
    """BART's residual connection: the norm comes after the sum."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.dropout = Dropout()

    def add(self, x: Tensor, change: Tensor) -> Tensor:
        return self(x + self.dropout(change))


def positions_of(tokens: Tensor) -> Tensor:
    return torch.arange(tokens.size(1), device=tokens.device).expand_as(tokens)


@dataclass
class Cache:
    """What decoding keeps between steps. A document's K hypotheses are K queries into one set of keys.

    That holds for self-attention too: `past` has every token that any hypothesis has read, K more at each step,
    and `ancestry` shows each hypothesis its own. So a beam search reorders a small mask, and never a key.
    """

    source: list[KeysValues]  # for each layer, of length S
    source_mask: Tensor  # (B, 1, S)
    past: list[KeysValues]  # for each layer, allocated once and filled up to length * K
    ancestry: Tensor  # (B, K, length * K)
    length: int = 0

    def grow(self) -> list[KeysValues]:
        """Open K more places, and return the part of `past` that is now in use."""
        documents, hypotheses, _ = self.ancestry.shape
        itself = torch.eye(hypotheses, dtype=torch.bool, device=self.ancestry.device).expand(documents, -1, -1)
        self.ancestry, self.length = torch.cat([self.ancestry, itself], dim=2), self.length + 1
        used = self.ancestry.size(2)
        return [(keys[:, :, :used], values[:, :, :used]) for keys, values in self.past]

    def follow(self, parents: Tensor) -> None:
        """Hypothesis k of document b now continues hypothesis `parents[b, k]`."""
        self.ancestry = self.ancestry.take_along_dim(parents[:, :, None], dim=1)

    def keep(self, going: Tensor) -> Tensor:
        """Go on with the documents that are True in (B,), and return the places that they had.

        The last of them move into the gaps, so that the keys of all the others stay where they are.
        """
        kept = going.nonzero()[:, 0]
        gaps, movers = (~going[: len(kept)]).nonzero()[:, 0], kept[kept >= len(kept)]

        def close_up(rows: Tensor) -> Tensor:
            rows[gaps] = rows[movers]
            return rows[: len(kept)]

        self.source = [(close_up(keys), close_up(values)) for keys, values in self.source]
        self.past = [(close_up(keys), close_up(values)) for keys, values in self.past]
        self.source_mask, self.ancestry = close_up(self.source_mask), close_up(self.ancestry)
        return close_up(torch.arange(len(going), device=going.device))
