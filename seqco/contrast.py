"""SeqCo (Xu et al. 2022), Eq. 5-15: a document, its summary and the model's own sample should mean the same.

x is the document, y the gold summary and "gen" (the paper's ŷ) a summary sampled from the model.
Shapes: B examples, I and J tokens in two sequences, D width. A mask is True at real tokens.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqco.bart import PAD, Attention, Bart

# The four similarity terms of Eq. 15, and the two views that each compares.
PAIRS = {"x-y": ("x", "y"), "x-gen": ("x", "gen"), "y-gen": ("y", "gen"), "y-gen-decoder": ("y decoder", "gen decoder")}
DECODER_VIEWS = {"y decoder": "y", "gen decoder": "gen"}  # f^D makes these, of those sequences. f^E makes the others


class View(NamedTuple):
    """A sequence as one network sees it: H in Eq. 8."""

    vectors: Tensor  # (B, I, D)
    mask: Tensor  # (B, I)


Views = dict[str, View]


class SeqCo(nn.Module):
    """BART and its training loss. With no pair it is the plain baseline, and builds nothing else."""

    def __init__(
        self,
        bart: Bart,
        weights: Mapping[str, float],  # λ for each pair in use, and for any term that you add to `forward`
        similarity: str = "attention",
        momentum: float = 0.99,  # τ
        label_smoothing: float = 0.1,
    ) -> None:
        super().__init__()
        self.bart, self.weights, self.label_smoothing = bart, dict(weights), label_smoothing
        self.pairs = [name for name in weights if name in PAIRS]
        self.view_names = sorted({name for pair in self.pairs for name in PAIRS[pair]})
        self.needs_samples = "gen" in self.view_names or "gen decoder" in self.view_names
        similarity_named(similarity)  # a wrong name is an error for the baseline too
        if self.pairs:
            self.contrast = SimilarityLoss(bart.config.width, bart.config.heads, similarity, momentum)
            # The momentum network ξ, or target, starts as a copy of the online one, θ, and gets no gradient.
            self.target_bart = copy.deepcopy(bart).requires_grad_(False)
            if "y-gen-decoder" not in weights:
                del self.target_bart.decoder
        self.train()

    @property
    def similarity(self) -> nn.Module:
        return self.contrast.similarity

    def forward(
        self, x: Tensor, y: Tensor, gen: Tensor | None = None, target: Views | None = None
    ) -> dict[str, Tensor]:
        """The terms of Eq. 15 as sums, "nll" over tokens and any other over examples, for the trainer to divide."""
        nll, states = self.likelihood(x, y)
        online, target = self.views(x, y, gen, states, target) if self.pairs else ({}, {})
        sums = {"nll": nll}
        for pair in self.pairs:
            sums[pair] = self.pair_loss(*PAIRS[pair], online, target).sum()
        return sums

    def loss(self, means: Mapping[str, Tensor]) -> Tensor:
        if unmatched := means.keys() ^ {"nll", *self.weights}:
            raise ValueError(f"{', '.join(sorted(unmatched))}: each term of SeqCo.forward must have its one weight")
        return means["nll"] + sum(weight * means[name] for name, weight in self.weights.items())  # Eq. 15

    def pair_loss(self, i: str, j: str, online: Views, target: Views) -> Tensor:
        """Eq. 14 for the views named i and j: (B,)."""
        return self.contrast.between(online[i], online[j], target[i], target[j])

    def likelihood(self, x: Tensor, y: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The NLL summed over y's tokens, and the states on the way to it, which the views can use again."""
        encoded = self.bart.encode(x)  # Eq. 1
        decoded = self.bart.decode(y, encoded, x != PAD)  # Eq. 3
        real = (y != PAD).nonzero(as_tuple=True)  # the output layer is costly, so padding skips it
        logits = self.bart.logits(decoded[real]).float()  # Eq. 4
        nll = F.cross_entropy(logits, y[real], reduction="sum", label_smoothing=self.label_smoothing)  # Eq. 5
        return nll, {"x": encoded, "y decoder": decoded}

    def views(
        self, x: Tensor, y: Tensor, gen: Tensor | None, states: Mapping[str, Tensor], target: Views | None = None
    ) -> tuple[Views, Views]:
        """Eq. 8: every sequence in use, once through each network. `states` and `target` are those known already."""
        online = represent(self.bart, self.contrast.projection, self.view_names, dict(x=x, y=y, gen=gen), states)  # f_θ
        return online, target or self.target_views(x, y, gen)

    @torch.no_grad()  # the stop-gradient
    def target_views(self, x: Tensor, y: Tensor, gen: Tensor | None = None) -> Views:
        tokens = dict(x=x, y=y, gen=gen)
        return represent(self.target_bart, self.contrast.target_projection, self.view_names, tokens, {})  # f_ξ

    def update_target(self) -> None:
        """The trainer calls this after each optimiser step."""
        if self.pairs:
            self.contrast.update_target(self.bart, self.target_bart)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.pairs:
            self.target_bart.eval()  # our choice: no dropout in what the online network regresses onto
        return self


def encoder_view(bart: Bart, g: nn.Module, tokens: Tensor, states: Tensor | None) -> View:
    """Eq. 6: f^E(S) = g(Encoder(S)). A summary goes through the encoder too, as if it were a document."""
    return project(g, bart.encode(tokens) if states is None else states, tokens != PAD)


def decoder_view(bart: Bart, g: nn.Module, tokens: Tensor, states: Tensor | None, x: Tensor, encoded: Tensor) -> View:
    """Eq. 7: f^D(S) = g(Decoder(S, Encoder(x)))."""
    return project(g, bart.decode(tokens, encoded, x != PAD) if states is None else states, tokens != PAD)


def represent(bart: Bart, projection: nn.Module, names: list[str], tokens: Mapping, known: Mapping) -> Views:
    """One network's views. It computes no states that are `known`, and encodes x once at most."""
    x, states, views = tokens["x"], dict(known), {}
    if "x" not in states and ("x" in names or DECODER_VIEWS.keys() & names):
        states["x"] = bart.encode(x)
    for name in names:
        if name in DECODER_VIEWS:
            views[name] = decoder_view(bart, projection, tokens[DECODER_VIEWS[name]], states.get(name), x, states["x"])
        else:
            views[name] = encoder_view(bart, projection, tokens[name], states.get(name))
    return views


def project(g: nn.Module, states: Tensor, mask: Tensor) -> View:
    return View(F.normalize(g(states).float(), dim=-1), mask.bool())  # length 1, as in the authors' code


class SimilarityLoss(nn.Module):
    """Eq. 9-14, for the hidden states of any network. Train its parameters together with the network's."""

    def __init__(self, width: int, heads: int, similarity: str = "attention", momentum: float = 0.99) -> None:
        super().__init__()
        self.momentum = momentum
        self.projection = feed_forward(width)  # g
        self.similarity = similarity_named(similarity)(width, heads)
        self.target_projection = copy.deepcopy(self.projection).requires_grad_(False)

    def forward(self, online: Sequence[Tensor], target: Sequence[Tensor], masks: Sequence[Tensor]) -> Tensor:
        """(B,) losses. Each argument is a pair, for two sequences that should mean the same: their (B, I, D) and
        (B, J, D) states from the network, their states from its moving average, and their masks."""
        return self.between(*self.views(online, target, masks))

    def views(self, online: Sequence[Tensor], target: Sequence[Tensor], masks: Sequence[Tensor]) -> list[View]:
        views = [project(self.projection, states, mask) for states, mask in zip(online, masks)]
        return views + [project(self.target_projection, states.detach(), mask) for states, mask in zip(target, masks)]

    def between(self, online_i: View, online_j: View, target_i: View, target_j: View) -> Tensor:
        forth = 1 - self.similarity(online_i, target_j)  # Eq. 12
        back = 1 - self.similarity(online_j, target_i)
        return forth + back  # Eq. 14

    @torch.no_grad()
    def update_target(self, network: nn.Module, target_network: nn.Module) -> None:
        """Eq. 13: ξ = τξ + (1 - τ)θ, for the network's copy and for g's."""
        for online, target in ((network, target_network), (self.projection, self.target_projection)):
            for name, parameter in target.named_parameters():
                parameter.lerp_(online.get_parameter(name), 1 - self.momentum)


class AlignedCosine(nn.Module):
    """How well one sequence can rebuild another, token by token: (B,) values in [-1, 1]."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.align = Attention(width, heads)

    def forward(self, online: View, target: View) -> Tensor:
        # The target asks the questions, so the answer has the target's length whatever the online length is.
        rebuilt = self.align(target.vectors, online.vectors, online.mask[:, None])  # Eq. 9, (B, J, D)
        cosine = F.cosine_similarity(rebuilt.float(), target.vectors, dim=-1)  # in bf16, 1 - cos rounds to 0
        return (cosine * target.mask).sum(1) / target.mask.sum(1)  # Eq. 10


class FirstCosine(nn.Module):
    """The paper's simpler [CLS] similarity, which compares only the two <s> tokens."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.predictor = nn.Sequential(nn.LayerNorm(width), feed_forward(width))  # q

    def forward(self, online: View, target: View) -> Tensor:
        return F.cosine_similarity(self.predictor(online.vectors[:, 0]).float(), target.vectors[:, 0], dim=-1)  # Eq. 11


def similarity_named(name: str) -> type[AlignedCosine | FirstCosine]:
    if name not in ("attention", "cls"):
        raise ValueError(f'similarity must be "attention" or "cls", not {name!r}')
    return AlignedCosine if name == "attention" else FirstCosine


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width))
