"""The checks of build_seqco.py. The right values come from seqco/bart.py and seqco/contrast.py.

A function's first case is the one in its docstring. Among the random ones that follow, one has
equal lengths, so that a swap gives a wrong value and not an error, and one has different lengths.
"""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn, tensor
from torch.func import functional_call

from exercises.checks import mistakes_seqco as mistakes
from exercises.checks import toy_seqco
from exercises.checks.checking import (
    Case,
    Check,
    Function,
    Wrong,
    call,
    check_unchanged,
    describe_error,
    file_of,
    fresh,
    random,
    run,
)
from exercises.checks.their_names import OUR_WORDS, TIED_COPIES, their_name, their_state_dict
from exercises.checks.toy_seqco import Align
from exercises.checks.values import same, show
from seqco.bart import Attention, Bart, BartConfig
from seqco.contrast import AlignedCosine, SeqCo, SimilarityLoss, View, move_towards

Weights = dict[str, Tensor]
TINY = BartConfig(7, width=4, heads=1, hidden=6, encoder_layers=2, decoder_layers=2, positions=3)


def bare_layer(width: int) -> Attention:
    """The package's attention, with linear layers that change nothing."""
    layer = Attention(width, heads=1)
    for linear in (layer.query, layer.key, layer.value, layer.output):
        nn.init.eye_(linear.weight)
        nn.init.zeros_(linear.bias)
    return layer.requires_grad_(False)


def right_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    # The layer takes its keys and values from one context. So each gets a half of that.
    width = queries.size(2)
    context = torch.cat([keys, values], dim=2)
    first_half, second_half = torch.eye(2 * width).chunk(2)
    weights = {"key.weight": first_half, "value.weight": second_half}
    return functional_call(bare_layer(width), weights, (queries, context, mask))


def attention_check() -> Check:
    worked = dict(
        queries=tensor([[[2.0, 0, 0, 0]]]),
        keys=tensor([[[1.0, 0, 0, 0], [0, 1, 0, 0], [3, 0, 0, 0]]]),
        values=tensor([[[10.0, 0, 0, 0], [0, 10, 0, 0], [0, 0, 10, 0]]]),
        mask=tensor([[[True, True, False]]]),
    )
    masks = [
        [[[1, 1, 0], [0, 1, 1], [1, 0, 1]]],
        [[[1, 1, 1], [1, 1, 1], [1, 1, 1]]],
        [[[1, 1, 0], [0, 1, 1], [1, 0, 0]], [[1, 0, 1], [1, 1, 0], [0, 1, 0]]],
        [[[1, 0, 1, 1], [0, 1, 1, 0]], [[0, 1, 0, 0], [1, 1, 1, 1]], [[1, 1, 0, 1], [1, 0, 1, 0]]],
    ]
    cases = [worked]
    for rows, width in zip(masks, (2, 2, 3, 5)):
        mask = tensor(rows).bool()
        examples, length, key_count = mask.shape
        queries = random(examples, length, width)
        keys = random(examples, key_count, width)
        values = random(examples, key_count, width)
        cases.append(dict(queries=queries, keys=keys, values=values, mask=mask))
    trained = ("queries", "keys", "values")
    return Check(right_attention, cases, mistakes.attention, mistakes.ATTENTION, trained)


RENAME = {
    "letters": "`strip` and `lstrip` remove any of their letters, and not a word. Use "
    "`removeprefix`.",
    "prefix": 'the word "model" is still at the front of the names.',
    "copies": "a copy of the tied embedding is kept. Leave out the three that are not `shared`.",
    "no embedding": "the tied embedding is left out altogether. Keep `model.shared.weight`.",
    "parts": "a part of a word was replaced. Split the name at its dots, and replace whole words.",
    "their words": "one of their words is left. Look each word up in `our_words`.",
    "suffix kept": 'the embedding and the positions are bare tensors, whose names lose ".weight".',
    "suffix lost": 'only the embedding and the positions lose ".weight". A layer keeps it.',
    "bias": "their `final_logits_bias` is (1, V), and ours is (V,). Take its only row.",
    "rows": "the positions are changed. Our BART skips their first two rows itself, so keep all.",
    "transposed": "a matrix is transposed. Both models use `nn.Linear`, so keep it as it is.",
}


def rename_mistakes(found: Mapping[str, Tensor], ours: Weights) -> list[str]:
    """Names can go wrong in too many ways to imitate, so these mistakes are known by a sign."""
    extra = [name for name in found if name not in ours]
    words = set(".".join(extra).split("."))
    embeddings = sum(same(weight, ours["embedding"]) for weight in found.values())
    changed = [name for name in ours if name in found and not same(found[name], ours[name])]
    transposed = [name for name in changed if same(found[name], ours[name].t())]
    signs = {
        "letters": "ncoder" in words,
        "prefix": "model" in words,
        "copies": embeddings > 1 and "_head" not in words,  # which `lstrip` makes of "lm_head"
        "no embedding": embeddings == 0 and "embedding" not in found,
        "parts": "attention_layer_norm" in words,
        "their words": bool(words & OUR_WORDS.keys()),
        "suffix kept": any(
            name.endswith(("embedding.weight", "positions.weight")) for name in extra
        ),
        "suffix lost": any(f"{name}.weight" in ours for name in extra),
        "bias": "logits_bias" in changed,
        "rows": any(name.endswith("positions") for name in changed if name not in transposed),
        "transposed": bool(transposed),
    }
    return [f"A usual mistake: {RENAME[name]}" for name in signs if signs[name]]


def rename_differences(found: Mapping[str, Tensor], ours: Weights, theirs: Weights) -> list[str]:
    """For each weight that is wrong, what it was, what it became, and what it should be."""

    def row(label: str, weights: Mapping[str, Tensor], names: list[str]) -> str:
        entries = [f"{name}, of shape {tuple(weights[name].shape)}" for name in names]
        return f"  {label}: " + ("\n         ".join(entries) or "nothing with these numbers")

    numbers = {yours: found[yours].float().flatten().tolist() for yours in found}
    differences = []
    for name, weight in ours.items():
        its_numbers = weight.flatten().tolist()
        holders = [yours for yours in found if numbers[yours] == its_numbers]
        if holders != [name] or not same(found[name], weight):
            sources = [their_name(name), *(TIED_COPIES if name == "embedding" else ())]
            rows = [row("given", theirs, sources), row("yours", found, holders)]
            if name in found and not holders:
                rows[-1] = row("yours", found, [name]) + ", with other numbers"
            differences.append("\n".join([*rows, row("right", ours, [name])]))
    return differences


def check_rename(function: Function) -> None:
    """The right answer is the state dict of the BART whose weights were given their names."""
    bart = Bart(TINY)
    ours = bart.state_dict()
    for weight in ours.values():
        weight.normal_()  # so that its numbers tell each weight from the others
    case: Case = dict(theirs=their_state_dict(bart), our_words=OUR_WORDS)
    arguments = fresh(case)
    try:
        found = call(function, arguments)
    except (Wrong, NotImplementedError):
        raise
    except Exception as error:
        names = show("the first names of theirs", list(case["theirs"])[:3])
        raise Wrong(names, describe_error(error, file_of(function))) from None
    check_unchanged(case, arguments)
    if not is_state_dict(found):
        raise Wrong(f"The result should be a dict from names to tensors, and it is {found!r:.60}.")
    if not same(found, ours):
        differences = rename_differences(found, ours, case["theirs"])
        extra = [name for name in found if name not in ours]
        summary = f"Of our {len(ours)} weights, {len(differences)} came out wrong."
        if extra:
            summary += f" Our BART has no {extra[0]}."
        raise Wrong(*differences[:3], summary, *rename_mistakes(found, ours))


def is_state_dict(found: Any) -> bool:
    if not isinstance(found, Mapping):
        return False
    return all(isinstance(name, str) and isinstance(found[name], Tensor) for name in found)


def right_similarity(
    online: Tensor, target: Tensor, online_mask: Tensor, target_mask: Tensor, align: Align
) -> Tensor:
    return aligned_cosine(align)(View(online, online_mask), View(target, target_mask))


def aligned_cosine(align: Align) -> AlignedCosine:
    similarity = AlignedCosine(align.layer.query.in_features, align.layer.heads)
    similarity.align = align.layer
    return similarity


def random_texts() -> list[tuple[Tensor, Tensor, int, Align]]:
    """For each random case, the masks of two texts, their width, and an attention for them."""
    sizes = [  # each example's length in the first text and in the second, the width, the heads
        ([2, 4], [4, 3], 2, 1),
        ([3, 1, 2], [2, 3, 3], 3, 1),
        ([2, 5], [3, 1], 4, 2),
        ([2, 1], [4, 3], 4, 2),
    ]
    texts = []
    for first, second, width, heads in sizes:
        layer = Attention(width, heads).requires_grad_(False)
        for weight in layer.parameters():
            weight.normal_(std=0.7)  # at torch's small weights, attention is almost a plain mean
        texts.append((mask_for(first), mask_for(second), width, Align(layer, plain_attention)))
    return texts


def plain_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """For `align`. A search for mistakes calls it too often to build a layer each time."""
    return nn.functional.scaled_dot_product_attention(queries, keys, values, mask)


def mask_for(lengths: list[int]) -> Tensor:
    return torch.arange(max(lengths)) < tensor(lengths).unsqueeze(1)


def similarity_check() -> Check:
    worked = dict(
        online=tensor([[[2.0, 0], [0, 5]]]),
        target=tensor([[[1.0, 0], [3, 4], [-1, 0]]]),
        online_mask=tensor([[True, False]]),
        target_mask=tensor([[True, True, False]]),
        align=Align(bare_layer(2), plain_attention),
    )
    cases = [worked]
    for online_mask, target_mask, width, align in random_texts():
        vectors = dict(online=random(*online_mask.shape, width))
        vectors["target"] = random(*target_mask.shape, width)
        cases.append(dict(**vectors, online_mask=online_mask, target_mask=target_mask, align=align))
    # The target's gradient is not checked, since the stop-gradient may be here or in the next.
    return Check(right_similarity, cases, mistakes.similarity, mistakes.SIMILARITY, ("online",))


def right_similarity_loss(
    online_i: Tensor,
    online_j: Tensor,
    target_i: Tensor,
    target_j: Tensor,
    mask_i: Tensor,
    mask_j: Tensor,
    align: Align,
) -> Tensor:
    loss = SimilarityLoss(online_i.size(2), align.layer.heads)
    loss.similarity = aligned_cosine(align)
    online = [View(online_i, mask_i), View(online_j, mask_j)]
    # The package stops the gradient earlier, where it runs the target network.
    target = [View(target_i.detach(), mask_i), View(target_j.detach(), mask_j)]
    return loss(*online, *target)


def similarity_loss_check() -> Check:
    worked = dict(
        online_i=tensor([[[1.0, 0]]]),
        online_j=tensor([[[0.0, 1]]]),
        target_i=tensor([[[2.0, 0]]]),
        target_j=tensor([[[3.0, 4]]]),
        mask_i=tensor([[True]]),
        mask_j=tensor([[True]]),
        align=Align(bare_layer(2), plain_attention),
    )
    cases = [worked]
    trained = ("online_i", "online_j", "target_i", "target_j")
    for mask_i, mask_j, width, align in random_texts():
        masks = (mask_i, mask_j, mask_i, mask_j)
        vectors = {name: random(*mask.shape, width) for name, mask in zip(trained, masks)}
        cases.append(dict(**vectors, mask_i=mask_i, mask_j=mask_j, align=align))
    messages = mistakes.SIMILARITY_LOSS
    return Check(right_similarity_loss, cases, mistakes.similarity_loss, messages, trained)


def right_move_target(target: Weights, online: Weights, momentum: float) -> Weights:
    network = nn.ParameterDict(target)
    move_towards(nn.ParameterDict(online), network, momentum)
    return {name: weight.detach() for name, weight in network.items()}


def returned_or_in_place(result: Any, arguments: Case) -> Any:
    return arguments["target"] if result is None else result


def move_target_check() -> Check:
    worked: Case = dict(target={"bias": tensor([0.0, 10])}, online={"bias": tensor([10.0, 30])})
    cases = [worked | dict(momentum=0.9)]
    for momentum in (0.99, 0.7, 0.0, 1.0):
        target = {"weight": random(2, 3), "bias": random(2)}
        online = {"weight": random(2, 3), "bias": random(2)}
        cases.append(dict(target=target, online=online, momentum=momentum))
    return Check(
        right_move_target,
        cases,
        mistakes.move_target,
        mistakes.MOVE_TARGET,
        may_change=("target",),
        tidy=returned_or_in_place,
    )


def right_process_loss(
    token_losses: Tensor,
    similarity_losses: Tensor,
    weight: float,
    batch_tokens: int,
    batch_examples: int,
    processes: int,
) -> Tensor:
    """`SeqCo.loss`, called as `forward_backward` in train_seqco.py calls it."""
    model = SeqCo(Bart(TINY), {"y-gen": weight})
    means = {"nll": token_losses.sum() / batch_tokens}
    means["y-gen"] = similarity_losses.sum() / batch_examples
    return model.loss(means) * processes


def process_loss_check() -> Check:
    names = ["token_losses", "similarity_losses", "weight"]
    names += ["batch_tokens", "batch_examples", "processes"]
    rows = [
        (tensor([9.0]), tensor([3.0]), 0.5, 4, 3, 2),
        (tensor([1.0, 1, 1]), tensor([1.0, 2]), 0.5, 4, 3, 2),
        (tensor([2.5, 0.4, 1.3, 3.1, 0.8]), tensor([1.7, 0.6]), 0.3, 23, 7, 3),
        (tensor([0.9, 4.2, 2.6]), tensor([0.2, 1.1, 2.9]), 2.0, 3, 3, 1),
    ]
    cases = [dict(zip(names, row)) for row in rows]
    trained = ("token_losses", "similarity_losses")
    return Check(right_process_loss, cases, mistakes.process_loss, mistakes.PROCESS_LOSS, trained)


def checks() -> dict[str, Callable[[Function], None]]:
    torch.manual_seed(0)
    return {
        "attention": attention_check(),
        "rename": check_rename,
        "similarity": similarity_check(),
        "similarity_loss": similarity_loss_check(),
        "move_target": move_target_check(),
        "process_loss": process_loss_check(),
    }


def main(yours: ModuleType) -> None:
    run(yours, checks(), toy_seqco.train, answers="exercises/answers_seqco.py")
