"""The usual mistakes in build_seqco.py: what to tell the student, and the result that each gives.

Nothing here decides whether an answer is right. Each function makes the mistakes named in `made`,
so that a wrong result can be recognised.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from exercises.checks.checking import Made, chosen

Weights = dict[str, Tensor]

SCALE = "the scores have the wrong scale. Divide them by √D, where D is the width of a query."
ZEROED = "a hidden score is not -inf. A score of 0, or one that is lower by 1, still gets weight."
SOFTMAX = "the softmax is over the wrong dimension. Each query's weights sum to 1 over the keys."
ATTENTION = {
    "no scale": "the scores are not divided by √D.",
    "scaled by D": SCALE,
    "scaled by S": SCALE,
    "scaled up": SCALE,
    "late scale": "the division by √D comes after the softmax. It is the scores that need it.",
    "swapped": "the queries and keys are swapped. The scores need a row for each query: Q Kᵀ.",
    "keys for values": "the weights mix the keys, and they should mix the values.",
    "no mask": "the mask has no effect. If you call `masked_fill`, keep what it returns.",
    "inverted mask": "the mask is inverted. It is True at what may be seen, so hide `~mask`.",
    "transposed mask": "the mask is transposed. Its rows are queries, and its columns are keys.",
    "zeroed scores": ZEROED,
    "mask added": ZEROED,
    "late mask": "the mask comes after the softmax, so the weights no longer sum to 1.",
    "softmax over queries": SOFTMAX,
    "softmax over examples": SOFTMAX,
    "no softmax": "the softmax is missing, so the weights do not sum to 1.",
    "weights returned": "these are the weights. Return the mean of the values under them.",
}


def attention(made: Made, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    width = queries.size(2)
    divisors = {
        "no scale": 1,
        "late scale": 1,
        "scaled by D": width,
        "scaled by S": keys.size(1) ** 0.5,
        "scaled up": width**-0.5,
    }
    scores = queries @ keys.mT / chosen(made, divisors, otherwise=width**0.5)
    if "swapped" in made:
        scores = scores.mT
    if "transposed mask" in made:
        mask = mask.mT
    if "inverted mask" in made:
        mask = ~mask
    maskings = {
        "no mask": scores,
        "late mask": scores,
        "zeroed scores": scores * mask,
        "mask added": scores + mask,
    }
    scores = chosen(made, maskings, otherwise=scores.masked_fill(~mask, -math.inf))
    dim = chosen(made, {"softmax over queries": 1, "softmax over examples": 0}, otherwise=2)
    weights = scores if "no softmax" in made else scores.softmax(dim=dim)
    if "late scale" in made:
        weights = weights / width**0.5
    if "late mask" in made:
        weights = weights * mask
    if "weights returned" in made:
        return weights
    return weights @ (keys if "keys for values" in made else values)


SWAPPED = (
    "the queries and keys are swapped. The target's vectors are the queries, and the online ones "
    "are the keys and the values."
)
ONLY_TARGET = "the target is rebuilt from its own vectors. The keys and values are the online ones."
PADDING = "padding is counted in the mean. Add only real tokens, and divide by their number."
NOT_COSINE = "this is not a cosine. Divide each dot product by the lengths of both its vectors."
ONLINE_MEAN = "the mean uses the online text's mask or length. It is over the target's tokens."
BATCH = "the examples are mixed. Return one number for each, and reduce over tokens only."
SIMILARITY = {
    "swapped": SWAPPED,
    "texts swapped": SWAPPED,
    "values not swapped": SWAPPED,
    "target values": ONLY_TARGET,
    "target alone": ONLY_TARGET,
    "no attention": "the texts are compared position by position. First rebuild with `align`.",
    "no layers": "`align` is not used. It has learnt layers, which your bare `attention` lacks.",
    "no mask": "the attention sees the online text's padding. Give `align` its mask.",
    "inverted mask": "the mask for `align` is inverted. It is True at real tokens.",
    "other mask": "`align` has the queries' mask. It needs that of the keys, the online text.",
    "cosine with online": "the cosine is with the online vectors, and should be with the target's.",
    "dot product": NOT_COSINE,
    "one length": NOT_COSINE,
    "cosine over tokens": "the cosine is over the tokens. `cosine_similarity` needs `dim=-1`.",
    "padding summed": PADDING,
    "padding counted": PADDING,
    "inverted mean": "the mean is over the padding. The mask is True at real tokens.",
    "online mean": ONLINE_MEAN,
    "online count": ONLINE_MEAN,
    "no mean": "the cosines are summed. Divide by the number of the target's real tokens.",
    "batch's count": BATCH,
    "one mean": BATCH,
    "mean of examples": BATCH,
    "loss": "this is 1 minus the similarity. That comes in the next function.",
}


def similarity(
    made: Made,
    online: Tensor,
    target: Tensor,
    online_mask: Tensor,
    target_mask: Tensor,
    align: Callable[..., Tensor],
) -> Tensor:
    if "texts swapped" in made:
        online, target = target, online
        online_mask, target_mask = target_mask, online_mask
    inputs = {
        "swapped": (online, target, target),
        "values not swapped": (online, target, online),
        "target values": (target, online, target),
        "target alone": (target, target, target),
    }
    queries, keys, values = chosen(made, inputs, otherwise=(target, online, online))
    mask, other_mask = (online_mask, target_mask) if keys is online else (target_mask, online_mask)
    masks = {"no mask": torch.ones_like(mask), "inverted mask": ~mask, "other mask": other_mask}
    mask = chosen(made, masks, otherwise=mask)
    if "no attention" in made:
        rebuilt = online
    elif "no layers" in made:
        rebuilt = attention((), queries, keys, values, mask[:, None])
    else:
        rebuilt = align(queries, keys, values, mask)

    real = online if "cosine with online" in made else target
    products = (rebuilt * real).sum(dim=2)
    cosine = F.cosine_similarity(rebuilt, real, dim=1 if "cosine over tokens" in made else 2)
    others = {"dot product": products, "one length": products / rebuilt.norm(dim=2)}
    cosines = chosen(made, others, otherwise=cosine)

    counted = chosen(made, {"online mean": online_mask, "inverted mean": ~target_mask}, target_mask)
    totals = (cosines if "padding summed" in made else cosines * counted).sum(dim=1)
    if "one mean" in made:
        return totals.sum() / counted.sum()
    counts = {
        "padding counted": cosines.size(1),
        "online count": online_mask.sum(dim=1),
        "batch's count": counted.sum(),
        "no mean": 1,
    }
    means = totals / chosen(made, counts, otherwise=counted.sum(dim=1))
    if "mean of examples" in made:
        means = means.mean()
    return 1 - means if "loss" in made else means


ONE_WAY = "only one direction is counted. Each text is the online one once, and the target once."
ONE_MINUS = "each direction's loss is 1 minus its similarity, so that it is 0 at a perfect match."
ONE_NETWORK = "both vectors come from one network. Compare the online one's with the target one's."
MASKS = "a text has the other text's mask. The masks change places with the texts."
PER_EXAMPLE = "the examples are added up or averaged. Return a loss for each of them."
SIMILARITY_LOSS = {
    "only i to j": ONE_WAY,
    "only j to i": ONE_WAY,
    "i to j twice": ONE_WAY,
    "halved": "the two directions are averaged, and Eq. 14 adds them.",
    "similarities": ONE_MINUS,
    "negated": ONE_MINUS,
    "one 1": ONE_MINUS,
    "same text": "a text is compared with itself. online_i goes with target_j.",
    "only online": ONE_NETWORK,
    "only target": ONE_NETWORK,
    "swapped": "the networks are swapped, and so the queries and keys. The online one comes first.",
    "second swapped": "the second direction swaps the networks, and it should swap only the texts.",
    "masks swapped": MASKS,
    "masks kept": MASKS,
    "mean": PER_EXAMPLE,
    "sum": PER_EXAMPLE,
}


def similarity_loss(
    made: Made,
    online_i: Tensor,
    online_j: Tensor,
    target_i: Tensor,
    target_j: Tensor,
    mask_i: Tensor,
    mask_j: Tensor,
    align: Callable[..., Tensor],
) -> Tensor:
    if "only online" in made:
        target_i, target_j = online_i, online_j
    if "only target" in made:
        online_i, online_j = target_i, target_j
    if "swapped" in made:
        online_i, target_i = target_i, online_i
        online_j, target_j = target_j, online_j
    if "masks swapped" in made:
        mask_i, mask_j = mask_j, mask_i
    first = (online_i, target_j, mask_i, mask_j)
    second = (online_j, target_i, mask_j, mask_i)
    if "same text" in made:
        first = (online_i, target_i, mask_i, mask_i)
    seconds = {
        "same text": (online_j, target_j, mask_j, mask_j),
        "i to j twice": first,
        "second swapped": (target_j, online_i, mask_j, mask_i),
        "masks kept": (online_j, target_i, mask_i, mask_j),
    }
    second = chosen(made, seconds, otherwise=second)
    directions = chosen(made, {"only i to j": [first], "only j to i": [second]}, [first, second])
    total = torch.zeros(len(online_i))
    for online, target, online_mask, target_mask in directions:
        total = total + similarity((), online, target, online_mask, target_mask, align)
    losses = {"similarities": total, "negated": -total, "one 1": 1 - total}
    loss = chosen(made, losses, otherwise=len(directions) - total)
    if "halved" in made:
        loss = loss / 2
    return chosen(made, {"mean": loss.mean(), "sum": loss.sum()}, otherwise=loss)


SHARES = "the shares of ξ and θ do not add up to 1. They are τ and 1 - τ."
MOVE_TARGET = {
    "reversed": "τ is the wrong way round. It is the share of the target network that stays.",
    "unmoved": "the target did not move. `weight = ...` in a loop only names a new tensor: put it "
    "in the dict, or use `weight.copy_(...)`.",
    "copied": "the target became the online network. It should go only 1 - τ of the way.",
    "fixed": "τ is fixed at 0.99. Use `momentum`.",
    "all of target": SHARES,
    "all of online": SHARES,
    "τ of online": SHARES,
    "away": "the target moves away from the online network. Check the sign.",
}


def move_target(made: Made, target: Weights, online: Weights, momentum: float) -> Weights:
    stays = 0.99 if "fixed" in made else momentum
    if "reversed" in made:
        stays = 1 - stays
    shares = {
        "unmoved": (1, 0),
        "copied": (0, 1),
        "all of target": (1, 1 - stays),
        "all of online": (stays, 1),
        "τ of online": (stays, stays),
        "away": (2 - stays, stays - 1),
    }
    old, new = chosen(made, shares, otherwise=(stays, 1 - stays))
    return {name: old * target[name] + new * online[name] for name in target}


MEAN_OF_MEANS = (
    "this is a mean of means. With a process's own mean, a token or an example of a small share "
    "counts for more than one of a large share. Divide its sum by the whole batch's count."
)
DIVISION = (
    "the wrapper's division is not undone. The shares of L must add up, but it averages them. So "
    "multiply both terms by the number of processes."
)
COUNTS = "a sum has the wrong count. The NLL is a mean over tokens, and L_sim over examples."
WEIGHT = "λ is missing or misplaced. It weighs the similarity loss, and only that."
PROCESS_LOSS = {
    "own means": MEAN_OF_MEANS,
    "own token mean": MEAN_OF_MEANS,
    "own example mean": MEAN_OF_MEANS,
    "own counts": MEAN_OF_MEANS,
    "own token count": MEAN_OF_MEANS,
    "own example count": MEAN_OF_MEANS,
    "not multiplied": DIVISION,
    "NLL not multiplied": DIVISION,
    "L_sim not multiplied": DIVISION,
    "divided": "the loss is divided by the number of processes. The wrapper divides, so multiply.",
    "NLL by examples": COUNTS,
    "L_sim by tokens": COUNTS,
    "sums": COUNTS,
    "mean divided": "a mean is divided by the batch's count. Divide the sum by it.",
    "no weight": WEIGHT,
    "weight on both": WEIGHT,
    "no L_sim": WEIGHT,
}


def process_loss(
    made: Made,
    token_losses: Tensor,
    similarity_losses: Tensor,
    weight: float,
    batch_tokens: int,
    batch_examples: int,
    processes: int,
) -> Tensor:
    tokens = len(token_losses)
    examples = len(similarity_losses)
    divisors = {
        "own means": (tokens * processes, examples * processes),
        "own token mean": (tokens * processes, batch_examples),
        "own example mean": (batch_tokens, examples * processes),
        "own counts": (tokens, examples),
        "own token count": (tokens, batch_examples),
        "own example count": (batch_tokens, examples),
        "sums": (1, 1),
        "mean divided": (tokens * batch_tokens, examples * batch_examples),
    }
    by_tokens, by_examples = chosen(made, divisors, otherwise=(batch_tokens, batch_examples))
    nll = token_losses.sum() / (by_examples if "NLL by examples" in made else by_tokens)
    contrast = similarity_losses.sum() / (by_tokens if "L_sim by tokens" in made else by_examples)
    contrast = contrast * chosen(made, {"no weight": 1, "no L_sim": 0}, otherwise=weight)
    if "weight on both" in made:
        nll = nll * weight
    losses = {
        "not multiplied": nll + contrast,
        "NLL not multiplied": nll + contrast * processes,
        "L_sim not multiplied": nll * processes + contrast,
        "divided": (nll + contrast) / processes,
    }
    return chosen(made, losses, otherwise=(nll + contrast) * processes)
