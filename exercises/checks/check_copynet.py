"""The checks of build_copynet.py. The right values come from the package, on a batch of one.

A function's first case is the one in its docstring. Among the random ones that follow, one has
equal sizes, so that a swap gives a wrong value and not an error, and one has different sizes.
"""

from collections.abc import Callable
from random import Random
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn, tensor
from torch.func import functional_call

from copynet.copying import Actions, SeqCopyNet, span_log_probs
from copynet.marginal import marginal_loss
from copynet.seq2seq import IMPOSSIBLE, AdditiveAttention, Config, Encoded
from copynet.spans import build_target, gold_actions
from copynet.vocabulary import CONTROL_WORDS, Vocabulary
from exercises.checks import mistakes_copynet as mistakes
from exercises.checks import toy_copynet
from exercises.checks.checking import Case, Check, Function, random, run

Words = list[str]


def right_pointer(
    queries: Tensor, states: Tensor, mask: Tensor, w: Tensor, u: Tensor, v: Tensor
) -> Tensor:
    layer = AdditiveAttention(queries.size(1), states.size(1), len(v))
    keys = states @ u.T  # the layer leaves this to its caller
    weights = {"query.weight": w, "score.weight": v[None]}
    return functional_call(layer, weights, (queries[None], keys[None], mask[None]))[0]


def pointer_check() -> Check:
    worked = dict(
        queries=tensor([[2.0]]),
        states=tensor([[-1.0], [0], [5]]),
        mask=tensor([True, True, False]),
        w=tensor([[0.5]]),
        u=tensor([[1.0]]),
        v=tensor([2.0]),
    )
    cases = [worked]
    sizes = [  # T, S, the real words, Q, H and A
        (3, 3, 2, 2, 2, 2),
        (3, 3, 3, 3, 3, 3),
        (2, 6, 4, 3, 5, 4),
        (2, 2, 1, 2, 2, 3),
    ]
    for steps, words, real_words, query_size, state_size, size in sizes:
        case = dict(queries=random(steps, query_size), states=random(words, state_size))
        case["mask"] = torch.arange(words) < real_words
        case["w"] = random(size, query_size) / 2  # or else tanh would mostly be ±1
        case["u"] = random(size, state_size) / 2
        case["v"] = random(size)
        cases.append(case)
    trained = ("queries", "states", "w", "u", "v")
    return Check(right_pointer, cases, mistakes.pointer, mistakes.POINTER, trained, in_logs=True)


def right_span_log_probs(start: Tensor, end: Tensor, longest: int) -> Tensor:
    return span_log_probs(start[None], end[None], longest)[0]


def distributions(steps: int, choices: int) -> Tensor:
    return random(steps, choices).log_softmax(dim=1)


def random_spans(steps: int, words: int, longest: int) -> Tensor:
    return right_span_log_probs(distributions(steps, words), distributions(steps, words), longest)


def span_log_probs_check() -> Check:
    start = tensor([[0.5, 0.3, 0.2]]).log()
    cases = [dict(start=start, end=tensor([[0.1, 0.3, 0.6]]).log(), longest=2)]
    for steps, words, longest in [(3, 3, 3), (2, 6, 3), (2, 2, 4), (2, 3, 1)]:
        start = distributions(steps, words)
        cases.append(dict(start=start, end=distributions(steps, words), longest=longest))
    return Check(
        right_span_log_probs,
        cases,
        mistakes.span_log_probs,
        mistakes.SPAN_LOG_PROBS,
        trained=("start", "end"),
        distributions=("start", "end"),
        in_logs=True,
    )


class Fixed(nn.Module):
    """It stands for a part of the model, whose output is given."""

    def __init__(self, output: object) -> None:
        super().__init__()
        self.output = output

    def forward(self, *inputs: object) -> object:
        return self.output


def right_action_log_probs(gate: Tensor, words: Tensor, spans: Tensor) -> tuple[Tensor, Tensor]:
    model: Any = SeqCopyNet(Config(2, 2, embedding_size=2, hidden_size=2, attention_size=2))
    model.copier = Fixed((gate[None, :, None], spans[None]))
    model.readout = Fixed(words[None])
    unread = torch.empty(0)
    actions = model.actions(unread, unread, Encoded(unread, unread, unread))
    return actions.generate[0], actions.copy[0]


def action_log_probs_check() -> Check:
    worked = dict(
        gate=tensor([4.0]).log(),
        words=tensor([[0.75, 0.25]]).log(),
        spans=tensor([[[0.6], [0.4]]]).log(),
    )
    cases = [worked]
    for gate, vocab_size, words, longest in [([1.2, -0.7], 2, 2, 2), ([-3.0, 0.4, 5.0], 5, 4, 2)]:
        spans = random_spans(len(gate), words, longest)
        cases.append(
            dict(gate=tensor(gate), words=distributions(len(gate), vocab_size), spans=spans)
        )
    return Check(
        right_action_log_probs,
        cases,
        mistakes.action_log_probs,
        mistakes.ACTION_LOG_PROBS,
        trained=("gate", "words", "spans"),
        distributions=("words", "spans"),
        in_logs=True,
    )


def right_gold_path(
    source: Words, target: Words, known: set[str], longest: int
) -> list[tuple[int, int, int]]:
    can_generate = [word in known for word in target]
    return mistakes.without_idle_starts(list(gold_actions(source, target, can_generate, longest)))


def as_triples(path: Any, arguments: Case) -> Any:
    try:
        triples = [(int(step), int(start or 0), int(size)) for step, start, size in path[:]]
    except (TypeError, ValueError, KeyError):
        return path  # its type is wrong, which the check then says
    return mistakes.without_idle_starts(triples)


def gold_path_check() -> Check:
    examples = [
        ("today ada king sues rival bo", "ada king now sues bo", "now sues", 5),
        ("a b x a b", "a b", "x", 5),  # a tie
        ("a b x a b c y", "a b c", "x y", 5),  # a later match is longer
        ("a b c d e x", "a b c d e", "x", 3),  # the limit
        ("x a b y", "a b", "a b", 5),  # known words in a span
        ("x a b", "y a b", "x", 5),  # a word with no way, and a span that ends both texts
        ("x a b a y", "a y a", "x y", 1),
        ("a b x a b c", "a b c", "x", 2),  # a tie, but only because of the limit
    ]
    rng = Random(0)
    for _ in range(30):  # few different words give many overlapping matches
        source = " ".join(rng.choices("abc", k=rng.randint(1, 8)))
        target = " ".join(rng.choices("abcd", weights=[3, 3, 3, 1], k=rng.randint(1, 7)))
        examples.append((source, target, " ".join(rng.sample("abcd", k=2)), rng.randint(2, 4)))
    cases = []
    for source, target, known, longest in examples:
        texts = dict(source=source.split(), target=target.split())
        cases.append(dict(**texts, known=set(known.split()), longest=longest))
    return Check(right_gold_path, cases, mistakes.gold_path, mistakes.GOLD_PATH, tidy=as_triples)


def right_marginal_loss(generate: Tensor, copy: Tensor, source: Words, target: Words) -> Tensor:
    # Every word is in the vocabulary and has the right word's probability, so that is picked.
    words = CONTROL_WORDS + sorted(set(target))
    vocabulary = Vocabulary(words, len(words), tags={}, spellings={})
    actions = Actions(generate[None, :, None].expand(-1, -1, len(words)), copy[None])
    return marginal_loss(actions, build_target([source], [target], vocabulary, copy.size(2)))[0]


def marginal_loss_check() -> Check:
    copy = tensor([[[0.2, 0.3], [0.1, 0]], [[0.2, 0.2], [0.1, 0]], [[0.1, 0], [0.1, 0]]])
    worked = dict(generate=tensor([0.1, 0.4, 0.8]).log(), copy=copy.log().clamp(min=IMPOSSIBLE))
    cases: list[Case] = [dict(**worked, source=["a", "b"], target=["a", "b"])]
    examples = [  # a source, a target, L, and the steps whose word has to be copied
        ("a b a", "a b", 3, []),
        ("a b c a b", "a b x c b", 2, [1]),
        ("a b c a x c", "c a b c", 3, []),
        ("a a a a", "a a a a", 4, [0, 3]),
        ("a b", "x b", 1, []),
    ]
    for source, target, longest, must_copy in examples:
        texts = dict(source=source.split(), target=target.split())
        steps = len(texts["target"]) + 1
        generate = -1 - random(steps).abs()
        generate[must_copy] = IMPOSSIBLE
        copy = random_spans(steps, len(texts["source"]), longest) - 1
        copy = copy.round(decimals=1).clamp(min=IMPOSSIBLE)
        cases.append(dict(generate=generate, copy=copy, **texts))
    # Here R_0 is about e^-120, which rounds to 0 as a float32.
    generate = tensor([-41.0, -39, -40])
    copy = tensor([-40.0, -42, -38]).view(3, 1, 1)
    cases.append(dict(generate=generate, copy=copy, source=["a"], target=["a", "x"]))
    imitate = mistakes.marginal_loss
    trained = ("generate", "copy")
    return Check(right_marginal_loss, cases, imitate, mistakes.MARGINAL_LOSS, trained, is_nll=True)


def checks() -> dict[str, Callable[[Function], None]]:
    torch.manual_seed(0)
    return {
        "pointer": pointer_check(),
        "span_log_probs": span_log_probs_check(),
        "action_log_probs": action_log_probs_check(),
        "gold_path": gold_path_check(),
        "marginal_loss": marginal_loss_check(),
    }


def main(yours: ModuleType) -> None:
    run(yours, checks(), toy_copynet.train, answers="exercises/answers_copynet.py")
