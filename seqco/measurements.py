"""Did the loss work? Three measurements, which notebooks/seqco.ipynb uses. Training needs none.

`spread` looks at the vectors, `separation` at the similarity, and `pull` at the gradient.
Shapes: B examples, I tokens, D width, N real tokens in the whole batch.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqco.bart import PAD
from seqco.contrast import SeqCo, View


def spread(view: View) -> dict[str, float]:
    """Whether a batch's token vectors have collapsed, to one point or to a plane.

    "alike" is the mean cosine between two of them, which is 1 if all are the same. "flat" is the
    share of their variance that lies in its two largest directions.
    """
    vectors = F.normalize(view.vectors[view.mask], dim=-1)  # (N, D)
    alike = vectors.mean(dim=0).square().sum()  # the mean of all N * N dot products
    variances = torch.linalg.eigvalsh(vectors.T.cov())  # (D,), the largest last
    flat = variances[-2:].sum() / variances.sum()
    return {"alike": alike.item(), "flat": flat.item()}


@torch.no_grad()
def separation(
    similarity: nn.Module, online_i: View, online_j: View, target_i: View, target_j: View
) -> dict[str, float]:
    """Whether a text is nearer to its partner than to a stranger: the trainer's check for collapse.

    "matched" is a text's mean similarity to its own partner, and "mismatched" is that to its
    neighbour's partner. A collapse makes them equal, but so can other faults. "retrieval" is the
    share of the texts in `online_i` that are nearer to their own partner than to any other.
    """
    matched = similarity(online_i, target_j) + similarity(online_j, target_i)
    mismatched = similarity(online_i, roll(target_j)) + similarity(online_j, roll(target_i))
    return {
        "matched": matched.mean().item() / 2,
        "mismatched": mismatched.mean().item() / 2,
        "retrieval": retrieval(similarities(similarity, online_i, target_j)),
    }


def roll(view: View) -> View:
    return View(view.vectors.roll(1, dims=0), view.mask.roll(1, dims=0))


@torch.no_grad()
def similarities(similarity: nn.Module, online: View, target: View) -> Tensor:
    """(B, B): row b has the similarity of online text b to each target text."""
    size = len(target.mask)
    rows = []
    for vectors, mask in zip(online.vectors, online.mask):
        text = vectors[mask].expand(size, -1, -1)  # (B, I, D): B times over, with no padding
        all_real = mask.new_ones(text.shape[:2])
        rows.append(similarity(View(text, all_real), target))
    return torch.stack(rows)


def retrieval(matrix: Tensor) -> float:
    """The share of rows whose own entry is the largest. A tie is a miss, as in a total collapse."""
    own = matrix.diag()[:, None]  # (B, 1)
    as_near = (matrix >= own).sum(dim=1)  # (B,), counting the own entry
    return (as_near == 1).float().mean().item()


def pull(seqco: SeqCo, pair: str, x: Tensor, y: Tensor, gen: Tensor | None) -> dict[str, float]:
    """What a pair's term teaches BART's encoder.

    "size" is the norm of the term's gradient, with its weight λ, over that of the NLL. "blind" is
    the cosine between that gradient and the one that strangers give in the partners' places. At 1,
    the lesson is the same whoever the partner is.
    """
    encoder = seqco.bart.encoder
    sums = seqco(x, y, gen)
    of_nll = gradient(sums["nll"] / (y != PAD).sum(), encoder)
    of_partners = gradient(sums[pair] / len(x), encoder)
    del sums  # to free its graph
    if gen is None or pair == "x-y":
        swapped = seqco(x, y.roll(1, dims=0), gen)
    else:
        swapped = seqco(x, y, gen.roll(1, dims=0))
    of_strangers = gradient(swapped[pair] / len(x), encoder)
    size = seqco.weights[pair] * of_partners.norm() / of_nll.norm()
    blind = F.cosine_similarity(of_partners, of_strangers, dim=0)
    return {"size": size.item(), "blind": blind.item()}


def gradient(loss: Tensor, module: nn.Module) -> Tensor:
    """As one long vector. The weights' own `grad` stays as it is."""
    parts = torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)
    return torch.cat([part.flatten() for part in parts]).double()  # it may have 10⁸ values to sum
