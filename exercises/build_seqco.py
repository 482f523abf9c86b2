"""Build SeqCo yourself, in six short functions. Read docs/seqco.md first.

    python exercises/build_seqco.py

Write the functions in order, and run this file after each. It stops at the first that is unwritten
or wrong, and names the mistake if it is a usual one. When all six are right, it trains a tiny
summarizer with them. If you are stuck, the answers are in exercises/answers_seqco.py.

Loops are fine. Change no tensor that you are given, except in `move_target`. Compute with tensors
all the way, since `.item()` and `torch.tensor(...)` lose the gradient that training needs.
Functions 1, 2 and 6 are not on that page, and their docstrings say all that you need.
A mask is a tensor of booleans. It is True at what may be seen, and so False at padding.
"""

import math  # noqa: F401
import sys
from collections.abc import Callable
from pathlib import Path

import torch  # noqa: F401
import torch.nn.functional as F  # noqa: F401
from torch import Tensor

Weights = dict[str, Tensor]  # a state dict: each weight of a network, by its name


def attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """1. Masked attention, for one head: each query takes a weighted mean of the values.

        softmax(Q Kᵀ / √D) V

    The softmax is over the keys that the query may see. The other keys get a weight of 0, and the
    weights still sum to 1. Every query may see at least one key.

    queries   (B, T, D): B examples, each with T vectors of width D
    keys      (B, S, D)
    values    (B, S, D), one for each key
    mask      (B, T, S): [b, t, s] is True if query t may see key s
    returns   (B, T, D)

    Here the scores are 2 / √4 = 1 and 0, and the third key is hidden. So the weights are
    e / (e + 1), 1 / (e + 1) and 0:

    >>> queries = torch.tensor([[[2.0, 0, 0, 0]]])
    >>> keys = torch.tensor([[[1.0, 0, 0, 0], [0, 1, 0, 0], [3, 0, 0, 0]]])
    >>> values = torch.tensor([[[10.0, 0, 0, 0], [0, 10, 0, 0], [0, 0, 10, 0]]])
    >>> attention(queries, keys, values, mask=torch.tensor([[[True, True, False]]]))
    tensor([[[7.3106, 2.6894, 0.0000, 0.0000]]])
    """
    raise NotImplementedError


def rename(theirs: Weights, our_words: dict[str, str]) -> Weights:
    """2. Load a pretrained BART. Ours has the same weights as that of `transformers`, renamed.

    A name is a row of words with dots between them. The rules are:

    - Drop the word "model" from the front of a name.
    - Replace each whole word that is in `our_words`, and keep the others.
    - The embedding is tied: they list one matrix four times, and we keep it once. So leave out the
      three names that have the word "embed_tokens" or "lm_head".
    - Our "embedding" and our two "positions" are bare tensors, so their names lose ".weight".
    - Their "final_logits_bias" is (1, V), for V tokens, and our "logits_bias" is (V,). Every other
      tensor stays as it is.

    theirs      their whole state dict
    our_words   their word to ours, as in {"shared": "embedding", "fc1": "feed_forward.up", ...}
    returns     a new dict, which is our state dict

    For example:

    model.encoder.layers.0.self_attn.q_proj.bias     -> encoder.layers.0.attention.query.bias
    model.encoder.layers.0.self_attn_layer_norm.bias -> encoder.layers.0.attention_norm.bias
    model.decoder.layers.1.fc1.weight                -> decoder.layers.1.feed_forward.up.weight
    model.decoder.embed_positions.weight             -> decoder.positions
    model.shared.weight                              -> embedding
    final_logits_bias                                -> logits_bias
    model.encoder.embed_tokens.weight                -> (left out)
    lm_head.weight                                   -> (left out)
    """
    raise NotImplementedError


def similarity(
    online: Tensor,
    target: Tensor,
    online_mask: Tensor,
    target_mask: Tensor,
    align: Callable[..., Tensor],
) -> Tensor:
    """3. Eq. 9 and 10: how well the vectors of one text can rebuild those of another.

        rebuilt = MultiHeadAttention(queries = target, keys = online, values = online)      Eq. 9
        sim = the mean of cos(rebuilt_k, target_k), over the target's real tokens k         Eq. 10

    Padding holds arbitrary vectors, which must not be attended to, nor count in the mean. Do not
    assume that any vector has length 1.

    online        (B, I, D): Hⁱ, a text of I tokens as the online network sees it
    target        (B, J, D): Hʲ, another text of J tokens as the target network sees it
    online_mask   (B, I)
    target_mask   (B, J)
    align         the MultiHeadAttention, which is your `attention` between learnt linear layers.
                  Call align(queries, keys, values, mask), with the shapes that `attention` takes.
                  But its mask can be just (B, S): True at the keys that are real tokens.
    returns       (B,), a similarity for each example

    The checks pass in an `align`, which here has no linear layers. The only real online vector is
    [2, 0], so every rebuilt vector is too. Its cosines with the real target vectors are 1 and 0.6:

    >>> online = torch.tensor([[[2.0, 0], [0, 5]]])
    >>> target = torch.tensor([[[1.0, 0], [3, 4], [-1, 0]]])
    >>> online_mask = torch.tensor([[True, False]])
    >>> target_mask = torch.tensor([[True, True, False]])
    >>> similarity(online, target, online_mask, target_mask, align)
    tensor([0.8000])
    """
    raise NotImplementedError


def similarity_loss(
    online_i: Tensor,
    online_j: Tensor,
    target_i: Tensor,
    target_j: Tensor,
    mask_i: Tensor,
    mask_j: Tensor,
    align: Callable[..., Tensor],
) -> Tensor:
    """4. Eq. 12 and 14: the loss for two texts, i and j, which both networks have read.

        L_sim = (1 - sim(online_i, target_j)) + (1 - sim(online_j, target_i))

    sim is your `similarity`. The gradient must reach the online network's vectors, and must not
    reach the target network's. That is the stop-gradient, and here it is yours to make.

    online_i, target_i   (B, I, D): text i, as each network sees it
    online_j, target_j   (B, J, D): text j
    mask_i, mask_j       (B, I) and (B, J)
    align                as in `similarity`
    returns              (B,), a loss for each example

    Here `align` has no linear layers, and each text has one token. So the similarities are plain
    cosines, 0.6 and 0, and the loss is 0.4 + 1:

    >>> online_i = torch.tensor([[[1.0, 0]]])
    >>> online_j = torch.tensor([[[0.0, 1]]])
    >>> target_i = torch.tensor([[[2.0, 0]]])
    >>> target_j = torch.tensor([[[3.0, 4]]])
    >>> mask = torch.tensor([[True]])
    >>> similarity_loss(online_i, online_j, target_i, target_j, mask, mask, align)
    tensor([1.4000])
    """
    raise NotImplementedError


def move_target(target: Weights, online: Weights, momentum: float) -> Weights | None:
    """5. Eq. 13: after each step of the optimiser, the target network follows the online one.

        ξ ← τ ξ + (1 - τ) θ

    target     ξ, the target network's weights. No tensor here tracks a gradient
    online     θ, with the same names and shapes. It must not change
    momentum   τ, a number from 0 to 1
    returns    the new ξ, as a dict. Or else change `target` in place, and return nothing

    >>> target = {"bias": torch.tensor([0.0, 10])}
    >>> online = {"bias": torch.tensor([10.0, 30])}
    >>> moved = move_target(target, online, momentum=0.9)
    >>> target if moved is None else moved
    {'bias': tensor([ 1., 12.])}
    """
    raise NotImplementedError


def process_loss(
    token_losses: Tensor,
    similarity_losses: Tensor,
    weight: float,
    batch_tokens: int,
    batch_examples: int,
    processes: int,
) -> Tensor:
    """6. Eq. 15, when several processes share a batch, as they do on several GPUs.

    The loss of the whole batch is

        L = (the mean NLL of all its tokens) + λ (the mean L_sim of all its examples)

    But a process sees only its own share, and the shares differ in size. Each process calls this
    function and then `backward`. DistributedDataParallel, which wraps the model, then *averages*
    their gradients. Return this process's loss, such that the average of all the processes' losses
    is L. Then the average of their gradients is the gradient of L, however the batch was split.

    token_losses        (N,): the NLL of each summary token in this process. It has no padding
    similarity_losses   (B,): L_sim of each example in this process
    weight              λ
    batch_tokens        the number of summary tokens in all the processes together
    batch_examples      the number of examples in all the processes together
    processes           the number of processes
    returns             one number, as a tensor of shape ()

    Here two processes share 4 tokens and 3 examples, and λ is 0.5. The whole batch has
    L = (9 + 1 + 1 + 1) / 4 + 0.5 (3 + 1 + 2) / 3 = 4, which is the average of 5.5 and 2.5:

    >>> process_loss(torch.tensor([9.0]), torch.tensor([3.0]), 0.5, 4, 3, processes=2)
    tensor(5.5000)
    >>> process_loss(torch.tensor([1.0, 1, 1]), torch.tensor([1.0, 2]), 0.5, 4, 3, processes=2)
    tensor(2.5000)
    """
    raise NotImplementedError


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that any folder will do
    from exercises.checks.check_seqco import main

    main(sys.modules[__name__])
