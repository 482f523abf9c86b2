"""Build SeqCopyNet yourself, in five short functions. Read docs/seqcopynet.md up to "Decoding".

    python exercises/build_copynet.py

Write the functions in order, and run this file after each. It stops at the first that is unwritten
or wrong, and names the mistake if it is a usual one. When all five are right, it trains a tiny
summarizer with them. If you are stuck, the answers are in exercises/answers_copynet.py.

Loops are fine. Change no tensor or list that you are given. Compute with tensors all the way, since
`.item()` and `torch.tensor(...)` lose the gradient that training needs. `torch.stack` keeps it.

Every probability is held as its natural logarithm, so a product becomes a sum, and a sum becomes
`logsumexp`. For a probability of 0, return -inf or a large negative number such as IMPOSSIBLE.
Do not get there by `torch.log(0)`, whose gradient is NaN.

Shapes: each function works on one sentence, with no batch. It has S source words and T steps of the
decoder. V words can be generated, and a span has at most L words. Positions count from 0.
"""

import math  # noqa: F401
import sys
from pathlib import Path

import torch  # noqa: F401
import torch.nn.functional as F  # noqa: F401
from torch import Tensor

IMPOSSIBLE = -1e9  # log 0. With -inf, a logsumexp can have NaN gradients


def pointer(
    queries: Tensor, states: Tensor, mask: Tensor, w: Tensor, u: Tensor, v: Tensor
) -> Tensor:
    """1. The pointer: where in the source does each query point? It finds starts and ends alike.

        score_i = vᵀ tanh(W q + U h_i)        α_i = softmax_i(score_i)

    The softmax is over the source's real words. Padding has a probability of 0.

    queries   (T, Q): a query q for each step
    states    (S, H): the encoder's state h_i for each word, and arbitrary values at padding
    mask      (S,) booleans: True at real words, and False at padding
    w, u, v   W is (A, Q), U is (A, H), and v is (A,)
    returns   (T, S): log α

    Here the two real words score 2 tanh(1 - 1) = 0 and 2 tanh(1 + 0) = 1.5232:

    >>> queries = torch.tensor([[2.0]])
    >>> states = torch.tensor([[-1.0], [0], [5]])
    >>> mask = torch.tensor([True, True, False])
    >>> w = torch.tensor([[0.5]])
    >>> u = torch.tensor([[1.0]])
    >>> pointer(queries, states, mask, w, u, v=torch.tensor([2.0])).exp()
    tensor([[0.1790, 0.8210, 0.0000]])
    """
    raise NotImplementedError


def span_log_probs(start: Tensor, end: Tensor, longest: int) -> Tensor:
    """2. The probability of each span, if the model copies.

        P(span from i to j) = α_s[i] α_e[j] / (α_e[i] + α_e[i + 1] + ... + α_e[i + L - 1])

    A span includes both i and j. Its end is normalised over the places that it may take, which are
    the L words from i on, or fewer if the sentence ends first. So a step's spans sum to 1.

    start     (T, S): log α_s, the start pointer's output. There is no padding from here on
    end       (T, S): log α_e
    longest   L, which may be more than S
    returns   (T, S, L): [t, i, l] is log P(span from i to i + l), which has l + 1 words.
              A span that would end after the last word is impossible

    Here the spans from word 0 share its 0.5 in the ratio 0.1 to 0.3. The last word can only be
    copied alone:

    >>> start = torch.tensor([[0.5, 0.3, 0.2]]).log()
    >>> end = torch.tensor([[0.1, 0.3, 0.6]]).log()
    >>> span_log_probs(start, end, longest=2).exp()
    tensor([[[0.1250, 0.3750],
             [0.1000, 0.2000],
             [0.2000, 0.0000]]])
    """
    raise NotImplementedError


def action_log_probs(gate: Tensor, words: Tensor, spans: Tensor) -> tuple[Tensor, Tensor]:
    """3. The gate shares the probability out, so that all the actions of a step sum to 1.

        p_c = σ(gate)        P(generate w) = (1 - p_c) P(w)        P(copy a span) = p_c P(span)

    gate      (T,): the gate's output before its sigmoid σ
    words     (T, V): log P(w), which sums to 1 at each step
    spans     (T, S, L): log P(span), which does too. Some are IMPOSSIBLE, and must stay impossible
    returns   a pair: log P(generate w), (T, V), and then log P(copy a span), (T, S, L)

    Here p_c = σ(log 4) = 0.8:

    >>> words = torch.tensor([[0.75, 0.25]]).log()
    >>> spans = torch.tensor([[[0.6], [0.4]]]).log()
    >>> generate, copy = action_log_probs(torch.tensor([4.0]).log(), words, spans)
    >>> generate.exp()
    tensor([[0.1500, 0.0500]])
    >>> copy.exp()
    tensor([[[0.4800],
             [0.3200]]])
    """
    raise NotImplementedError


def gold_path(
    source: list[str], target: list[str], known: set[str], longest: int
) -> list[tuple[int, int, int]]:
    """4. The gold path: one way to write the target, for the gold objective to train on.

    Go through the target from the left. At each step, find the longest span of the source that the
    target goes on with, of at most `longest` words. If several are that long, take the leftmost.

    - If it has two words or more, copy it.
    - If it has one word, copy it only if that word is not in `known`. Otherwise generate the word.
    - If there is none, generate the word, even if it is not in `known`.

    Then go on after the words that were written. Last of all, generate the end symbol.

    source, target   lists of words. The target does not include the end symbol
    known            the words that the model can generate
    longest          L
    returns          a list with (step, start, size) for each action. `step` is the position in the
                     target of the first word that it writes. A copy writes the `size` words from
                     source[start] on. To generate is (step, 0, 0)

    Here "sues" is generated although the source has it, and "bo" cannot be:

    >>> source = "today ada king sues rival bo".split()
    >>> target = "ada king now sues bo".split()
    >>> gold_path(source, target, known={"now", "sues"}, longest=5)
    [(0, 1, 2), (2, 0, 0), (3, 0, 0), (4, 5, 1), (5, 0, 0)]
    """
    raise NotImplementedError


def marginal_loss(generate: Tensor, copy: Tensor, source: list[str], target: list[str]) -> Tensor:
    """5. The marginal objective: the sum over all the paths that write the target.

    Let R_t be the probability of writing the target from step t on, with its end symbol. Then

        R_t = Σ P(action) R_{t + the words that it writes}        R_T = 1        loss = -log R_0

    The sum is over every action that writes the right words at step t. One is to generate, which
    writes one word. The others copy a span of 1 to L words that the target goes on with, from any
    place in the source. The end symbol can only be generated.

    R can be too small for a float, so keep log R.

    generate         (T,): the log-probability of generating the right word at each step. It is
                     IMPOSSIBLE for a word that has to be copied
    copy             (T, S, L): [t, i, l] is the log-probability of copying the l + 1 words from
                     source[i] on at step t, whether or not they are the right words
    source, target   lists of words. T is len(target) + 1, as the last step writes the end symbol
    returns          one number, as a tensor of shape ()

    Here "a b" is written by one copy, with 0.3, or word by word, with (0.1 + 0.2) (0.4 + 0.1).
    Then comes the end symbol. So R_0 = (0.3 + 0.15) 0.8 = 0.36, and -log 0.36 = 1.0217:

    >>> generate = torch.tensor([0.1, 0.4, 0.8]).log()
    >>> copy = torch.tensor([[[0.2, 0.3], [0.1, 0]], [[0.2, 0.2], [0.1, 0]], [[0.1, 0], [0.1, 0]]])
    >>> copy = copy.log().clamp(min=IMPOSSIBLE)
    >>> marginal_loss(generate, copy, source=["a", "b"], target=["a", "b"])
    tensor(1.0217)
    """
    raise NotImplementedError


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that any folder will do
    from exercises.checks.check_copynet import main

    main(sys.modules[__name__])
