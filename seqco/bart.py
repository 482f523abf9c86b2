"""BART (Lewis et al. 2020): the encoder-decoder of SeqCo's Eq. 1-4. It knows nothing of SeqCo.

The parts come first, and `Bart` puts them together at the end.
Shapes: B documents, S source tokens, T target tokens, D width, H heads, V vocabulary.
A mask is True at what may be seen.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BOS = 0  # <s>
PAD = 1  # <pad>
EOS = 2  # </s>
POSITION_OFFSET = 2  # BART never uses its first two position vectors


@dataclass(frozen=True)
class BartConfig:
    vocab_size: int
    width: int
    heads: int
    hidden: int  # the inner width of the feed-forward blocks
    encoder_layers: int
    decoder_layers: int
    positions: int = 1024  # the most tokens in a text
    scale_embedding: bool = False


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.dropout = nn.Dropout(0.0)  # only for its rate, which `Bart.set_dropout` sets

    def forward(self, x: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        """Each vector of `x`, (B, T, D), looks at the vectors of `context`, (B, S, D).

        `mask` is (B, T, S), or (B, 1, S) if every vector of `x` may see the same ones.
        """
        keys, values = self.keys_values(context)  # each (B, H, S, D / H)
        queries = self.split(self.query(x))  # (B, H, T, D / H)
        mask = mask[:, None]  # the same for every head
        rate = self.dropout.p if self.training else 0.0
        # softmax(Q Kᵀ / √(D / H)) V, with dropout on the softmax
        mixed = F.scaled_dot_product_attention(queries, keys, values, mask, dropout_p=rate)
        joined = mixed.transpose(1, 2).flatten(start_dim=2)  # (B, T, D): the heads side by side
        return self.output(joined)

    def keys_values(self, context: Tensor) -> tuple[Tensor, Tensor]:
        keys = self.split(self.key(context))
        values = self.split(self.value(context))
        return keys, values

    def split(self, x: Tensor) -> Tensor:
        """Give each head its share of every vector."""
        shares = x.unflatten(dim=-1, sizes=(self.heads, -1))  # (B, T, H, D / H)
        return shares.transpose(1, 2)  # (B, H, T, D / H)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up = nn.Linear(width, hidden)
        self.down = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        hidden = F.gelu(self.up(x))
        return self.down(hidden)


class EncoderLayer(nn.Module):
    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.heads)
        self.attention_norm = nn.LayerNorm(config.width)
        self.feed_forward = FeedForward(config.width, config.hidden)
        self.feed_forward_norm = nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(0.0)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # Unlike GPT-2, BART normalises after each residual sum.
        update = self.attention(x, x, mask)
        x = self.attention_norm(x + self.dropout(update))
        update = self.feed_forward(x)
        return self.feed_forward_norm(x + self.dropout(update))


class DecoderLayer(nn.Module):
    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.attention = Attention(config.width, config.heads)
        self.attention_norm = nn.LayerNorm(config.width)
        self.cross_attention = Attention(config.width, config.heads)
        self.cross_attention_norm = nn.LayerNorm(config.width)
        self.feed_forward = FeedForward(config.width, config.hidden)
        self.feed_forward_norm = nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(0.0)

    def forward(self, x: Tensor, mask: Tensor, encoded: Tensor, source_mask: Tensor) -> Tensor:
        update = self.attention(x, x, mask)  # look at the summary so far
        x = self.attention_norm(x + self.dropout(update))
        update = self.cross_attention(x, encoded, source_mask)  # look at the document
        x = self.cross_attention_norm(x + self.dropout(update))
        update = self.feed_forward(x)
        return self.feed_forward_norm(x + self.dropout(update))


class Encoder(nn.Module):
    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.empty(POSITION_OFFSET + config.positions, config.width))
        self.norm = nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(0.0)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))

    def forward(self, x: Tensor, position_ids: Tensor, mask: Tensor) -> Tensor:
        x = x + F.embedding(POSITION_OFFSET + position_ids, self.positions)
        x = self.dropout(self.norm(x))
        for layer in self.layers:
            x = layer(x, mask)
        return x


class Decoder(nn.Module):
    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.empty(POSITION_OFFSET + config.positions, config.width))
        self.norm = nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(0.0)
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))

    def forward(
        self, x: Tensor, position_ids: Tensor, mask: Tensor, encoded: Tensor, source_mask: Tensor
    ) -> Tensor:
        x = x + F.embedding(POSITION_OFFSET + position_ids, self.positions)
        x = self.dropout(self.norm(x))
        for layer in self.layers:
            x = layer(x, mask, encoded, source_mask)
        return x


class Bart(nn.Module):
    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.config = config
        # One matrix embeds the source and the target, and is the output layer too.
        self.embedding = nn.Parameter(torch.empty(config.vocab_size, config.width))
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.logits_bias = nn.Buffer(torch.zeros(config.vocab_size))  # BART does not train it
        self.initialize()

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        """The (B, T, V) logits of each target token, given the source and the tokens before it."""
        encoded = self.encode(source)
        decoded = self.decode(target, encoded, source != PAD)
        return self.logits(decoded)

    def encode(self, source: Tensor) -> Tensor:
        """Eq. 1: (B, S) tokens to (B, S, D) states."""
        positions = torch.arange(source.size(1), device=source.device)
        is_real = source != PAD  # (B, S)
        mask = is_real[:, None]  # (B, 1, S)
        return self.encoder(self.embed(source), positions, mask)

    def decode(self, target: Tensor, encoded: Tensor, source_mask: Tensor) -> Tensor:
        """Eq. 2 and 3: (B, T, D) states. State t predicts target[:, t] from the tokens before."""
        # Shift the target right. BART starts from </s>, so "<s> a b </s>" becomes "</s> <s> a b".
        previous = F.pad(target[:, :-1], (1, 0), value=EOS)
        positions = torch.arange(target.size(1), device=target.device)
        causal = positions[:, None] >= positions  # (T, T): no position sees a later one
        is_real = target != PAD  # (B, T). A state is padding if the token that it predicts is
        mask = causal & is_real[:, None]  # (T, T) and (B, 1, T) give (B, T, T)
        source_mask = source_mask[:, None]  # (B, 1, S)
        return self.decoder(self.embed(previous), positions, mask, encoded, source_mask)

    def embed(self, tokens: Tensor) -> Tensor:
        x = F.embedding(tokens, self.embedding)
        if self.config.scale_embedding:
            x = x * self.config.width**0.5
        return x

    def logits(self, decoded: Tensor) -> Tensor:
        """Eq. 4, before its softmax: (..., D) to (..., V)."""
        return F.linear(decoded, self.embedding, self.logits_bias)

    def initialize(self) -> None:
        """Give the matrices named here random values, and leave any that you add alone."""
        matrices = {"embedding", "positions", "query", "key", "value", "output", "up", "down"}
        for name, parameter in self.named_parameters():
            path = name.removesuffix(".weight").split(".")  # ["encoder", "layers", ..., "query"]
            if path[-1] in matrices:
                # About BART's 0.02 at its own width, and more in a narrower model.
                std = 0.5 * parameter.size(1) ** -0.5
                nn.init.normal_(parameter, std=std)

    def set_dropout(self, rate: float) -> None:
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.p = rate
