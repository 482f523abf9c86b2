"""The answers to build_seqco.py, whose docstrings have the equations and the shapes.

Each can be pasted there as it is. To see the training that follows the last of them, run

    python exercises/answers_seqco.py
"""

import math
import sys
from collections.abc import Callable
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

Weights = dict[str, Tensor]


def attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    scores = queries @ keys.transpose(1, 2)  # (B, T, S): each query with each key
    # A sum of D products grows like √D. Unscaled, it would put all the weight on one key.
    scores = scores / math.sqrt(queries.size(-1))
    # exp(-inf) is 0. Hiding a key before the softmax leaves the others' weights summing to 1.
    scores = scores.masked_fill(~mask, -math.inf)
    weights = scores.softmax(dim=-1)  # over the keys
    return weights @ values  # (B, T, D)


def rename(theirs: Weights, our_words: dict[str, str]) -> Weights:
    ours = {}
    for name, tensor in theirs.items():
        # Work on whole words, since "self_attn" is also a part of "self_attn_layer_norm".
        words = name.removeprefix("model.").split(".")
        if "embed_tokens" in words or "lm_head" in words:
            continue  # with one matrix, training cannot pull the copies apart
        words = [our_words.get(word, word) for word in words]
        if "embedding" in words or "positions" in words:
            words.remove("weight")
        ours[".".join(words)] = tensor
    ours["logits_bias"] = ours["logits_bias"][0]  # (1, V) to (V,)
    return ours


def similarity(
    online: Tensor,
    target: Tensor,
    online_mask: Tensor,
    target_mask: Tensor,
    align: Callable[..., Tensor],
) -> Tensor:
    # Eq. 9. The target's vectors are the queries, so each of them gets one rebuilt vector.
    rebuilt = align(target, online, online, online_mask)  # (B, J, D)
    cosines = F.cosine_similarity(rebuilt, target, dim=-1)  # (B, J)
    # Eq. 10. If padding counted, an example's loss would depend on the rest of its batch.
    total = (cosines * target_mask).sum(dim=1)
    return total / target_mask.sum(dim=1)


def similarity_loss(
    online_i: Tensor,
    online_j: Tensor,
    target_i: Tensor,
    target_j: Tensor,
    mask_i: Tensor,
    mask_j: Tensor,
    align: Callable[..., Tensor],
) -> Tensor:
    # `detach` is the stop-gradient. Only Eq. 13 may move the target network.
    i_to_j = 1 - similarity(online_i, target_j.detach(), mask_i, mask_j, align)  # Eq. 12
    j_to_i = 1 - similarity(online_j, target_i.detach(), mask_j, mask_i, align)
    return i_to_j + j_to_i  # Eq. 14


def move_target(target: Weights, online: Weights, momentum: float) -> Weights | None:
    moved = {}
    for name in target:
        # τ is the share that stays. At 0.99, ξ is an average of about the last 100 values of θ.
        moved[name] = momentum * target[name] + (1 - momentum) * online[name]
    return moved


def process_loss(
    token_losses: Tensor,
    similarity_losses: Tensor,
    weight: float,
    batch_tokens: int,
    batch_examples: int,
    processes: int,
) -> Tensor:
    # Divide by the whole batch's counts. With this process's own means, a token of a small share
    # would count for more than a token of a large one.
    nll = token_losses.sum() / batch_tokens
    contrast = similarity_losses.sum() / batch_examples
    share = nll + weight * contrast  # Eq. 15. The shares of all the processes add up to L
    return share * processes  # the wrapper will average them, so undo its division


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that any folder will do
    from exercises.checks.check_seqco import main

    main(sys.modules[__name__])
