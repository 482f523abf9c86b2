"""The KV cache, which lets a search run BART's decoder on one new token at a time.

A token's keys and values never change, so they are computed once and kept. The decoder that runs
here is the one in bart.py. Only one thing differs: each attention's `keys_values` is wrapped, so
that it also returns what it computed at earlier steps.

Shapes: B documents, K hypotheses for each, S source tokens, D width, H heads, V vocabulary.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from seqco.bart import PAD, Bart

KeysValues = tuple[Tensor, Tensor]  # each (B, H, tokens, D / H)


class SourceMemory:
    """For attention to the document, whose keys and values are the same at every step."""

    def __init__(self, keys_values: Callable[[Tensor], KeysValues]) -> None:
        self.keys_values = keys_values
        self.is_empty = True

    def __call__(self, encoded: Tensor) -> KeysValues:
        if self.is_empty:
            keys, values = self.keys_values(encoded)
            self.keys = keys.contiguous()  # every step reads them
            self.values = values.contiguous()
            self.is_empty = False
        return self.keys, self.values


class SummaryMemory:
    """For attention to the summary so far. Each step adds the keys and values of its new tokens."""

    def __init__(self, keys_values: Callable[[Tensor], KeysValues], capacity: int) -> None:
        self.keys_values = keys_values
        self.capacity = capacity  # the most tokens that it will hold
        self.size = 0

    def __call__(self, x: Tensor) -> KeysValues:
        keys, values = self.keys_values(x)
        documents, heads, new_tokens, head_width = keys.shape
        if self.size == 0:
            self.keys = keys.new_empty(documents, heads, self.capacity, head_width)
            self.values = values.new_empty(documents, heads, self.capacity, head_width)
        end = self.size + new_tokens
        self.keys[:, :, self.size : end] = keys
        self.values[:, :, self.size : end] = values
        self.size = end
        return self.keys[:, :, :end], self.values[:, :, :end]


class Cache:
    """A BART in the middle of decoding a batch of documents.

    The K hypotheses of a document go through the decoder as if they were K tokens of one text.
    So they share one memory, and the attention's mask, `ancestry`, shows each only its own past:

                      step 1    step 2    step 3
        the memory    The One   cat dog   sat ran
        The cat sat    1   0     1   0     1   0
        The dog ran    1   0     0   1     0   1      nothing continued "One", whose keys just stay

    When a beam search drops or repeats a hypothesis, it copies a row of this mask and no keys.
    """

    def __init__(self, bart: Bart, source: Tensor, hypotheses: int, steps: int) -> None:
        self.bart = bart
        self.encoded = self.encode(source)  # (B, S, D)
        self.source_mask = (source != PAD)[:, None]  # (B, 1, S)
        self.length = 0  # the steps taken so far
        shape = (len(source), hypotheses, 0)  # (B, K, length * K)
        self.ancestry = torch.empty(shape, dtype=torch.bool, device=source.device)

        self.decoder = twin_of(bart.decoder)  # so that `bart` itself stays as it is
        capacity = steps * hypotheses
        layers: Any = bart.decoder.layers  # the type checker cannot tell what a ModuleList holds
        # Each attention now calls a memory, and the memory calls the original method.
        for twin, layer in zip(self.decoder.layers, layers):
            twin.attention.keys_values = SummaryMemory(layer.attention.keys_values, capacity)
            twin.cross_attention.keys_values = SourceMemory(layer.cross_attention.keys_values)

    def encode(self, source: Tensor) -> Tensor:
        """This and `should_continue` are methods so that speed/fast_cache.py can replace them."""
        return self.bart.encode(source)

    def step(self, tokens: Tensor) -> Tensor:
        """Read a token of each hypothesis, (B, K). Returns the next token's logits, (B, K, V)."""
        documents, hypotheses = tokens.shape
        # Of the K new tokens, each hypothesis sees only its own.
        own_token = torch.eye(hypotheses, dtype=torch.bool, device=tokens.device)  # (K, K)
        own_token = own_token.expand(documents, -1, -1)  # (B, K, K)
        self.ancestry = torch.cat([self.ancestry, own_token], dim=2)

        positions = torch.full_like(tokens, self.length)  # (B, K): all K are at the same position
        self.length += 1
        x = self.bart.embed(tokens)  # (B, K, D)
        decoded = self.decoder(x, positions, self.ancestry, self.encoded, self.source_mask)
        return self.bart.logits(decoded)

    def follow(self, parents: Tensor) -> None:
        """From now on, hypothesis k of document b continues hypothesis `parents[b, k]`."""
        self.ancestry = self.ancestry.take_along_dim(parents[:, :, None], dim=1)

    def should_continue(self, unfinished: Tensor) -> bool:
        """A search asks this after each step, with a (B,) mask of its unfinished documents."""
        return bool(unfinished.any())


def twin_of(module: Any) -> Any:
    """A copy of a module and of all the modules in it, which shares their weights."""
    twin = copy.copy(module)  # a shallow copy
    # `_modules` is the dict in which torch keeps a module's parts.
    twin._modules = {name: twin_of(part) for name, part in module._modules.items()}
    return twin
