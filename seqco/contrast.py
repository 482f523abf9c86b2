"""SeqCo (Xu et al. 2022), Eq. 5-15: a document, its summary and the model's own sample should mean the same.

x is the document, y the gold summary and "gen" (the paper's ŷ) a summary sampled from the model.
Shapes: B examples, I and J tokens in two sequences, D width. A mask is True at real tokens.
"""

import copy
from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqco.bart import PAD, Attention, Bart
from seqco.thrift import NO_PADDING

# The four similarity terms of Eq. 15, and the two views that each compares. f^D makes the "decoder" views.
PAIRS = {
    "x-y": ("x", "y"),
    "x-gen": ("x", "gen"),
    "y-gen": ("y", "gen"),
    "y-gen-decoder": ("y decoder", "gen decoder"),
}


class View(NamedTuple):
    """A sequence as one network sees it: H in Eq. 8."""

    vectors: Tensor  # (B, I, D)
    mask: Tensor  # (B, I)


class SeqCo(nn.Module):
    """BART and its training loss. With no `weights` it is the plain baseline, and builds nothing else."""

    def __init__(
        self,
        bart: Bart,
        weights: Mapping[str, float],  # λ for each pair in use
        similarity: Literal["attention", "cls"] = "attention",
        momentum: float = 0.99,  # τ
        label_smoothing: float = 0.1,
    ) -> None:
        super().__init__()
        self.bart, self.weights, self.momentum, self.label_smoothing = bart, dict(weights), momentum, label_smoothing
        self.view_names = sorted({name for pair in weights for name in PAIRS[pair]})
        self.needs_samples = any(name.startswith("gen") for name in self.view_names)
        if not weights:
            return
        width = bart.config.width
        self.projection = feed_forward(width)  # g
        self.similarity = AlignedCosine(width, bart.config.heads) if similarity == "attention" else FirstCosine(width)
        # The target network, ξ, starts as a copy of the online one, θ, and is never trained by gradient.
        self.target_bart = copy.deepcopy(bart).requires_grad_(False)
        self.target_projection = copy.deepcopy(self.projection).requires_grad_(False)
        if "y-gen-decoder" not in weights:
            del self.target_bart.decoder
        self.train()

    def forward(self, x: Tensor, y: Tensor, gen: Tensor | None = None) -> dict[str, Tensor]:
        """The terms of Eq. 15 as sums, "nll" over tokens and each pair over examples, for the trainer to divide."""
        states = {"x": self.bart.encode(x)}  # Eq. 1
        states["y decoder"] = self.bart.decode(y, states["x"], x != PAD)  # Eq. 3
        logits = self.bart.logits(states["y decoder"][y != PAD]).float()  # Eq. 4
        nll = F.cross_entropy(logits, y[y != PAD], reduction="sum", label_smoothing=self.label_smoothing)  # Eq. 5
        sums = {"nll": nll}
        if self.weights:
            online, target = self.views(x, y, gen, states)
            for pair in self.weights:
                i, j = PAIRS[pair]
                forth = 1 - self.similarity(online[i], target[j])  # Eq. 12
                back = 1 - self.similarity(online[j], target[i])
                sums[pair] = (forth + back).sum()  # Eq. 14
        return sums

    def loss(self, means: Mapping[str, Tensor]) -> Tensor:
        return means["nll"] + sum(weight * means[pair] for pair, weight in self.weights.items())  # Eq. 15

    def views(
        self, x: Tensor, y: Tensor, gen: Tensor | None, states: Mapping[str, Tensor]
    ) -> tuple[dict[str, View], dict[str, View]]:
        """Eq. 8: every sequence in use, once through each network. `states` are those the online one has already."""
        tokens = {"x": x, "y": y} | ({} if gen is None else {"gen": gen})
        online = represent(self.bart, self.projection, self.view_names, tokens, states)  # f_θ
        with torch.no_grad():  # the stop-gradient
            target = represent(self.target_bart, self.target_projection, self.view_names, tokens, {})  # f_ξ
        return online, target

    @torch.no_grad()
    def update_target(self) -> None:
        """Eq. 13: ξ = τξ + (1 - τ)θ. The trainer calls this after each optimiser step."""
        if self.weights:
            for online, target in ((self.bart, self.target_bart), (self.projection, self.target_projection)):
                for name, parameter in target.named_parameters():
                    parameter.lerp_(online.get_parameter(name), 1 - self.momentum)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.weights:
            self.target_bart.eval()  # our choice: no dropout in what the online network regresses onto
        return self

    @torch.no_grad()
    def collapse_check(self, x: Tensor, y: Tensor, gen: Tensor | None = None) -> dict[str, float]:
        """With no negative examples, giving every text the same vectors also lowers Eq. 14. If that has happened,
        a text is as similar to the next example's partner (mismatched) as to its own (matched)."""
        online, target = self.views(x, y, gen, {})
        shifted = {name: View(view.vectors.roll(1, 0), view.mask.roll(1, 0)) for name, view in target.items()}
        found = {}
        for pair in self.weights:
            i, j = PAIRS[pair]
            for kind, partners in (("matched", target), ("mismatched", shifted)):
                both = self.similarity(online[i], partners[j]) + self.similarity(online[j], partners[i])
                found[f"{pair}/{kind}"] = both.mean().item() / 2
        return found


def represent(
    bart: Bart, projection: nn.Module, names: list[str], tokens: Mapping[str, Tensor], known: Mapping[str, Tensor]
) -> dict[str, View]:
    """The mapping functions f^E and f^D of one network."""
    states, views = dict(known), {}
    if "x" not in states and ("x" in names or "y decoder" in names):
        states["x"] = bart.encode(tokens["x"])
    for name in names:
        sequence = tokens[name.removesuffix(" decoder")]
        if name not in states and name.endswith(" decoder"):
            states[name] = bart.decode(sequence, states["x"], tokens["x"] != PAD)  # inside Eq. 7
        elif name not in states:
            states[name] = bart.encode(sequence)  # inside Eq. 6
        vectors = projection(states[name]).float()  # g of Eq. 6 and Eq. 7
        views[name] = View(F.normalize(vectors, dim=-1), sequence != PAD)  # length 1, as in the authors' code
    return views


class AlignedCosine(nn.Module):
    """How well one sequence can rebuild another, token by token: (B,) values in [-1, 1]."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.align = Attention(width, heads)

    def forward(self, online: View, target: View) -> Tensor:
        # The target asks the questions, so the answer has the target's length whatever the online length is.
        offered = self.align.keys_values(online.vectors, NO_PADDING)
        rebuilt = self.align(target.vectors, offered, online.mask[:, None], NO_PADDING)  # Eq. 9, (B, J, D)
        cosine = F.cosine_similarity(rebuilt.float(), target.vectors, dim=-1)  # in bf16, 1 - cos rounds to 0
        return (cosine * target.mask).sum(1) / target.mask.sum(1)  # Eq. 10


class FirstCosine(nn.Module):
    """The paper's simpler [CLS] similarity, which compares only the two <s> tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.predictor = nn.Sequential(nn.LayerNorm(width), feed_forward(width))  # q

    def forward(self, online: View, target: View) -> Tensor:
        return F.cosine_similarity(self.predictor(online.vectors[:, 0]).float(), target.vectors[:, 0], dim=-1)  # Eq. 11


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width))
