"""SeqCo (Xu et al. 2022), Eq. 5-15: a document and its summaries should mean the same.

x is the document, y its gold summary, and `gen` (the paper's ŷ) a summary sampled from the model.
The online network θ is the BART that is trained. The target network ξ is its moving average.
The file follows the paper. A text becomes vectors (Eq. 6-8), two texts get a similarity (Eq. 9-11)
and a loss (Eq. 12-14), and `SeqCo` adds that loss to BART's NLL (Eq. 5 and 15).
Shapes: B examples, I and J tokens in two texts, D width. A mask is True at real tokens.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqco.bart import PAD, Attention, Bart


class View(NamedTuple):
    """A text as one network sees it, with a vector for each token: H in Eq. 8."""

    vectors: Tensor  # (B, I, D)
    mask: Tensor  # (B, I)


def feed_forward(width: int) -> nn.Module:
    """The projection g."""
    hidden = 4 * width
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))


def project(g: nn.Module, states: Tensor, mask: Tensor) -> View:
    """Eq. 6 and 7: f(S) = g(states), for the states of BART's encoder or of its decoder."""
    vectors = g(states).float()  # (B, I, D)
    return View(F.normalize(vectors, dim=-1), mask)  # to length 1, as in the authors' code


class AlignedCosine(nn.Module):
    """Eq. 9 and 10: how well one text can rebuild another, token by token. (B,) in [-1, 1]."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.align = Attention(width, heads)

    def forward(self, online: View, target: View) -> Tensor:
        # The two texts differ in length. So each of the target's J vectors attends over the
        # online I vectors, which gives one vector to compare it with.
        mask = online.mask[:, None]  # (B, 1, I)
        rebuilt = self.align(target.vectors, online.vectors, mask)  # (B, J, D). Queries come first
        rebuilt = rebuilt.float()  # in bf16, 1 - cosine would round to 0
        cosines = F.cosine_similarity(rebuilt, target.vectors, dim=-1)  # (B, J)
        total = (cosines * target.mask).sum(dim=1)
        return total / target.mask.sum(dim=1)  # the mean over real tokens


class FirstCosine(nn.Module):
    """Eq. 11: the paper's simpler [CLS] similarity, which compares only the two <s> tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.predictor = nn.Sequential(nn.LayerNorm(width), feed_forward(width))  # q

    def forward(self, online: View, target: View) -> Tensor:
        predicted = self.predictor(online.vectors[:, 0]).float()  # (B, D)
        return F.cosine_similarity(predicted, target.vectors[:, 0], dim=-1)


class SimilarityLoss(nn.Module):
    """Eq. 12-14. It owns what SeqCo adds to a network: g, g's moving average, and a similarity."""

    def __init__(
        self, width: int, heads: int, similarity: str = "attention", momentum: float = 0.99
    ) -> None:
        super().__init__()
        check_similarity(similarity)
        self.momentum = momentum  # τ
        self.projection = feed_forward(width)  # g
        self.similarity: nn.Module
        if similarity == "attention":
            self.similarity = AlignedCosine(width, heads)
        else:
            self.similarity = FirstCosine(width)
        self.target_projection = copy.deepcopy(self.projection).requires_grad_(False)

    def forward(self, online_i: View, online_j: View, target_i: View, target_j: View) -> Tensor:
        """(B,): the loss for two texts, i and j. Each online view must match the other's target."""
        i_to_j = 1 - self.similarity(online_i, target_j)  # Eq. 12
        j_to_i = 1 - self.similarity(online_j, target_i)
        return i_to_j + j_to_i  # Eq. 14

    def update_target(self, network: nn.Module, target_network: nn.Module) -> None:
        move_towards(network, target_network, self.momentum)
        move_towards(self.projection, self.target_projection, self.momentum)


@torch.no_grad()
def move_towards(online: nn.Module, target: nn.Module, momentum: float) -> None:
    """Eq. 13: ξ = τξ + (1 - τ)θ."""
    for name, weight in target.named_parameters():
        weight.lerp_(online.get_parameter(name), 1 - momentum)


Views = dict[str, View]

# A text has a view by the encoder (Eq. 6). A summary also has one by the decoder (Eq. 7).
VIEWS = ("x", "y", "gen", "y decoder", "gen decoder")
# The four similarity terms of Eq. 15, and the two views that each compares.
PAIRS = {
    "x-y": ("x", "y"),
    "x-gen": ("x", "gen"),
    "y-gen": ("y", "gen"),
    "y-gen-decoder": ("y decoder", "gen decoder"),
}


class SeqCo(nn.Module):
    """BART and its training loss. With no `weights` it is the baseline, which has only the NLL.

    A step samples ŷ, and then calls `forward`, `loss`, the optimiser and `update_target`.
    A term of your own is one more entry in what `forward` returns: see docs/exercises.md.
    """

    def __init__(
        self,
        bart: Bart,
        weights: Mapping[str, float],  # λ for each term in use, as in {"y-gen": 0.5}
        similarity: str = "attention",
        momentum: float = 0.99,
        label_smoothing: float = 0.1,
    ) -> None:
        super().__init__()
        check_similarity(similarity)
        self.bart = bart
        self.weights = dict(weights)
        self.label_smoothing = label_smoothing
        self.pairs = [term for term in weights if term in PAIRS]  # and not the terms that you add
        self.view_names = views_needed(weights)
        self.needs_samples = "gen" in self.view_names or "gen decoder" in self.view_names
        if weights:
            config = bart.config
            # It holds the projection g, the target network's copy of g, and the similarity.
            self.contrast = SimilarityLoss(config.width, config.heads, similarity, momentum)
            self.target_bart = copy.deepcopy(bart).requires_grad_(False)
            if "y decoder" not in self.view_names:
                del self.target_bart.decoder  # to save memory
        self.train()  # which turns the target network's dropout off

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        gen: Tensor | None = None,  # it must be given if `needs_samples` is true
        target: Views | None = None,  # these two are for the subclass in negatives.py
        negatives: Sequence[Views] = (),
    ) -> dict[str, Tensor]:
        """Each term of Eq. 15, summed over the batch. The caller turns the sums into means."""
        encoded = self.bart.encode(x)  # Eq. 1
        decoded = self.bart.decode(y, encoded, x != PAD)  # Eq. 2 and 3
        sums = {"nll": self.nll(decoded, y)}  # Eq. 4 and 5
        if not self.weights:
            return sums
        known = {"x": encoded, "y decoder": decoded}  # two views can reuse the NLL's states
        online = views_by(self.bart, self.contrast.projection, self.view_names, x, y, gen, known)
        target = target or self.target_views(x, y, gen)
        for pair in self.pairs:
            sums[pair] = self.pair_loss(pair, online, target, negatives).sum()  # Eq. 9-14
        return sums

    def nll(self, decoded: Tensor, y: Tensor) -> Tensor:
        """Eq. 4 and 5: the negative log-likelihood, summed over the real tokens of y."""
        states = decoded.flatten(end_dim=1)  # (N, D)
        tokens = y.flatten()  # (N,)
        if y.is_cpu:  # drop the padding, for speed. On a GPU, Python would wait for the new shape
            states = states[tokens != PAD]
            tokens = tokens[tokens != PAD]
        logits = self.bart.logits(states).float()  # (N, V)
        return F.cross_entropy(
            logits, tokens, ignore_index=PAD, reduction="sum", label_smoothing=self.label_smoothing
        )

    @torch.no_grad()  # the stop-gradient
    def target_views(self, x: Tensor, y: Tensor, gen: Tensor | None) -> Views:
        g = self.contrast.target_projection
        return views_by(self.target_bart, g, self.view_names, x, y, gen, known={})

    def pair_loss(
        self, pair: str, online: Views, target: Views, negatives: Sequence[Views]
    ) -> Tensor:
        """(B,): Eq. 14 for one pair. Only the subclass uses `negatives`."""
        i, j = PAIRS[pair]
        return self.contrast(online[i], online[j], target[i], target[j])

    def loss(self, means: Mapping[str, Tensor]) -> Tensor:
        """Eq. 15, from the NLL's mean over tokens and each other term's mean over examples."""
        if means.keys() != {"nll", *self.weights}:
            raise ValueError(f"the terms are {list(means)}, and the weights are {self.weights}")
        weighted = [weight * means[term] for term, weight in self.weights.items()]
        return means["nll"] + sum(weighted)

    def update_target(self) -> None:
        """Eq. 13. The trainer calls this after each step of the optimiser."""
        if self.weights:
            self.contrast.update_target(self.bart, self.target_bart)

    def train(self, mode: bool = True) -> Self:
        """The target network never has dropout, so that the targets are steady."""
        super().train(mode)
        if self.weights:
            self.target_bart.eval()
        return self

    @property
    def has_idle_similarity(self) -> bool:
        """If the only terms are ones that you added, the similarity may get no gradient."""
        return bool(self.weights) and not self.pairs

    # Training needs nothing else of this class. The next two are for looking inside the loss.

    def views(self, x: Tensor, y: Tensor, gen: Tensor | None = None) -> tuple[Views, Views]:
        """The online and the target views that the loss compares."""
        online = views_by(self.bart, self.contrast.projection, self.view_names, x, y, gen, known={})
        return online, self.target_views(x, y, gen)

    @property
    def similarity(self) -> nn.Module:
        return self.contrast.similarity


# The rest is bookkeeping: which texts go through which part of a network.


def views_needed(terms: Collection[str]) -> list[str]:
    """A pair needs its two views. A term that you add to `SeqCo.forward` gets all five."""
    needed: set[str] = set()
    for term in terms:
        needed.update(PAIRS.get(term, VIEWS))
    return sorted(needed)


def views_by(
    bart: Bart,
    g: nn.Module,
    names: Sequence[str],
    x: Tensor,
    y: Tensor,
    gen: Tensor | None,
    known: Mapping[str, Tensor],  # the states of any views that the caller has computed already
) -> Views:
    """Eq. 8: the views with these names, as either network sees them."""
    texts = {"x": x, "y": y, "gen": gen, "y decoder": y, "gen decoder": gen}
    states = dict(known)
    needs_decoder = any(name.endswith("decoder") for name in names)
    if needs_decoder and "x" not in states:
        states["x"] = bart.encode(x)
    views = {}
    for name in names:
        tokens = texts[name]
        assert tokens is not None, "this loss needs the samples, `gen`"
        if name in states:
            its_states = states[name]
        elif name.endswith("decoder"):  # Eq. 7: f^D(S) = g(Decoder(S, Encoder(x)))
            its_states = bart.decode(tokens, states["x"], x != PAD)
        else:  # Eq. 6: f^E(S) = g(Encoder(S)). A summary is encoded as a document is
            its_states = bart.encode(tokens)
        views[name] = project(g, its_states, tokens != PAD)
    return views


def check_similarity(name: str) -> None:
    if name not in ("attention", "cls"):
        raise ValueError(f'similarity must be "attention" or "cls", not {name!r}')
