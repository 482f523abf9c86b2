"""The exercises accept right answers however they are written, and name the usual mistakes."""

import ast
import doctest
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from types import ModuleType, SimpleNamespace

import pytest
import torch
from helpers import ROOT, our_copy, reference_bart
from torch.optim.optimizer import register_optimizer_step_pre_hook

from exercises import answers_copynet, answers_seqco, build_copynet, build_seqco
from exercises.checks import check_copynet, check_seqco, toy_copynet, toy_seqco
from exercises.checks.checking import GRADIENT_MISTAKES, Wrong
from exercises.checks.their_names import OUR_WORDS, their_state_dict
from seqco.bart import PAD, Bart
from seqco.contrast import SeqCo

PAPERS = {
    "seqco": SimpleNamespace(
        build=build_seqco, answers=answers_seqco, check=check_seqco, toy=toy_seqco
    ),
    "copynet": SimpleNamespace(
        build=build_copynet, answers=answers_copynet, check=check_copynet, toy=toy_copynet
    ),
}
CHECKS = {paper: parts.check.checks() for paper, parts in PAPERS.items()}
PAPER_OF = {name: paper for paper in PAPERS for name in CHECKS[paper]}
each_paper = pytest.mark.parametrize("paper", PAPERS)


def source_of(module):
    return (ROOT / "exercises" / f"{module.__name__.partition('.')[2]}.py").read_text("utf-8")


def bodies_in(source):
    """Each function's statements, without comments and indented by four spaces."""
    bodies = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef):
            bodies[node.name] = "\n".join(map(ast.unparse, node.body)).replace("\n", "\n    ")
    return bodies


ANSWERS = bodies_in(source_of(answers_seqco)) | bodies_in(source_of(answers_copynet))
LOOPS = bodies_in("""
def attention():
    result = torch.zeros(queries.shape, dtype=torch.float64)
    for b in range(len(queries)):
        for t in range(queries.size(1)):
            seen = [s for s in range(keys.size(1)) if mask[b, t, s]]
            scores = [queries[b, t] @ keys[b, s] / keys.size(2) ** 0.5 for s in seen]
            weights = torch.stack(scores).double().exp()
            for weight, s in zip(weights / weights.sum(), seen):
                result[b, t] += weight * values[b, s]
    return result

def rename():
    ours = {"embedding": theirs["lm_head.weight"].clone()}
    ours["logits_bias"] = theirs["final_logits_bias"].flatten()
    for name in theirs:
        if "coder." in name and "embed_tokens" not in name:
            new = name[len("model."):].replace("positions.weight", "positions")
            for word in sorted(our_words, key=len, reverse=True):
                new = new.replace(word, our_words[word])
            ours[new] = theirs[name]
    return ours

def similarity():
    means = []
    for b in range(len(online)):
        offered = online[b, online_mask[b]][None].double()
        wanted = target[b, target_mask[b]][None].detach()
        total = 0
        for new, old in zip(align(wanted, offered, offered)[0], wanted[0]):
            total = total + new.dot(old) / (new.norm() * old.norm())
        means.append(total.double() / wanted.size(1))
    return torch.stack(means)

def similarity_loss():
    loss = 2
    for texts in [(online_j, target_i, mask_j, mask_i), (online_i, target_j, mask_i, mask_j)]:
        loss = loss - similarity(*texts, align)
    return loss

def move_target():
    for name, weight in target.items():
        weight.mul_(momentum).add_(online[name], alpha=1 - momentum)

def process_loss():
    total = 0
    for loss in similarity_losses:
        total += weight * loss.double() * processes / batch_examples
    for loss in token_losses:
        total += loss * processes / batch_tokens
    return total

def pointer():
    result = torch.full((len(queries), len(states)), -math.inf, dtype=torch.float64)
    real = [i for i in range(len(states)) if mask[i]]
    for t, query in enumerate(queries):
        scores = [v.dot(torch.tanh(w @ query + u @ states[i])) for i in real]
        result[t, real] = torch.stack(scores).double().softmax(0).log()
    return result

def span_log_probs():
    steps, words = start.shape
    result = torch.full((steps, words, longest), -math.inf)
    for t in range(steps):
        for i in range(words):
            total = end[t, i : i + longest].logsumexp(0)
            for j in range(i, min(i + longest, words)):
                result[t, i, j - i] = start[t, i] + end[t, j] - total
    return result

def action_log_probs():
    generate = []
    copy = []
    for t, p in enumerate(gate.sigmoid()):
        generate.append(torch.log(1 - p) + words[t].log_softmax(0))
        copy.append(spans[t].clamp(min=-1e4).double() + p.log())
    return [torch.stack(generate), torch.stack(copy)]

def gold_path():
    path = []
    step = 0
    while step <= len(target):
        action = [step, None, 0]
        for size in range(1, min(longest, len(target) - step) + 1):
            for start in reversed(range(len(source))):
                if source[start : start + size] == target[step : step + size]:
                    action = [step, start, size if size > 1 or target[step] not in known else 0]
        path.append(action)
        step += action[2] or 1
    return path

def marginal_loss():
    reach = [generate.new_ones((), dtype=torch.float64)] + [0] * len(generate)
    for t in range(len(generate)):
        reach[t + 1] = reach[t + 1] + reach[t] * generate[t].double().exp()
        for i in range(len(source)):
            for l in range(min(copy.size(2), len(source) - i, len(target) - t)):
                if source[i + l] != target[t + l]:
                    break
                reach[t + l + 1] = reach[t + l + 1] + reach[t] * copy[t, i, l].double().exp()
    return -reach[-1].log()
""")


def filled_in(paper, bodies):
    """The exercise's text, with these functions written."""
    text, *rests = source_of(PAPERS[paper].build).split("raise NotImplementedError")
    for name, rest in zip(CHECKS[paper], rests, strict=True):
        text += bodies.get(name, "raise NotImplementedError") + rest
    return text


@pytest.fixture
def student(tmp_path):
    def write(paper, bodies):
        path = tmp_path / f"mine_{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text(filled_in(paper, bodies), "utf-8")
        module = ModuleType("mine")
        module.__file__ = str(path)
        exec(compile(path.read_text("utf-8"), str(path), "exec"), vars(module))
        return module

    return write


@pytest.fixture
def told(student):
    """What the check says of the answer, once each `old -> new` edit is made in it."""

    def check(name, *edits):
        body = ANSWERS[name]
        for edit in edits:
            old, new = edit.split(" -> ")
            assert old in body
            body = body.replace(old, new)
        earlier = {called: ANSWERS[called] for called in ("attention", "similarity")}
        yours = student(PAPER_OF[name], earlier | {name: body})
        with pytest.raises(Wrong) as wrong:
            CHECKS[PAPER_OF[name]][name](getattr(yours, name))
        return wrong.value.args

    return check


def named_in(paragraphs):
    prefix = "A usual mistake: "
    return {text.removeprefix(prefix) for text in paragraphs if text.startswith(prefix)}


HIDE = "scores.masked_fill(~mask, -math.inf)"
HIDE_PADDING = "scores.masked_fill(~mask, IMPOSSIBLE)"
ALIGN = "align(target, online, online, online_mask)"
COSINE = "F.cosine_similarity(rebuilt, target, dim=-1)"
MEAN = "total / target_mask.sum(dim=1)"
BOTH = "return i_to_j + j_to_i"
MOVE = "momentum * target[name] + (1 - momentum) * online[name]"
NLL = "token_losses.sum() / batch_tokens"
CONTRAST = "similarity_losses.sum() / batch_examples"
NORMALISE = "ends.log_softmax(dim=-1)"
SPANS = "start[:, :, None] + ends"
PADDED = "F.pad(end, (0, longest - 1), value=IMPOSSIBLE)"
SINGLE = "best_size == 1 and target[step] in known"
ACTION = "(step, best_start, best_size)"
MATCH = "source[start:start + size] == target[step:step + size]"
FITS = "start + size <= len(source)"
SUM = "torch.stack(ways).logsumexp(dim=0)"
COPY = "copy[step, start, size - 1]"
# Each mistake as a student might type it: one or more edits of the answer, with "; " between them.
MISTAKES = {
    "attention": {
        "no scale": "math.sqrt(queries.size(-1)) -> 1",
        "scaled by D": "math.sqrt( -> (",
        "scaled by S": "queries.size(-1) -> keys.size(1)",
        "late scale": "math.sqrt(queries.size(-1)) -> 1; @ values -> @ values / keys.size(2)**.5",
        "scaled up": "scores / -> scores *",
        "swapped": "queries @ keys -> keys @ queries",
        "keys for values": "@ values -> @ keys",
        "no mask": f"scores = {HIDE} -> {HIDE}",
        "inverted mask": "~mask, -math.inf -> mask, -1e9",
        "transposed mask": "~mask -> ~mask.mT",
        "zeroed scores": "-math.inf -> 0",
        "mask added": f"{HIDE} -> scores + mask.float()",
        "late mask": f"{HIDE} -> scores; weights @ -> (weights * mask) @",
        "softmax over queries": "dim=-1 -> dim=1",
        "softmax over examples": "dim=-1 -> dim=0; -math.inf -> -1e4",
        "no softmax": ".softmax(dim=-1) -> ",
        "weights returned": " @ values -> ",
    },
    "rename": {
        "letters": "removeprefix('model.') -> lstrip('model.')",
        "prefix": ".removeprefix('model.') -> ",
        "copies": " or 'lm_head' in words -> ",
        "no embedding": "'lm_head' in words -> 'lm_head' in words or 'shared' in words",
        "parts": "our_words.get(word, word) -> "
        "our_words.get(word.replace('self_attn_', 'attention_'), word.replace('self_attn', "
        "'attention'))",
        "their words": "our_words.get(word, word) -> "
        "word if word == 'fc1' else our_words.get(word, word)",
        "suffix kept": " or 'positions' in words -> ",
        "suffix lost": "'embedding' in words or 'positions' in words -> 'weight' in words",
        "bias": "[0] -> ",
        "rows": "= tensor -> = tensor[2:] if 'positions' in words else tensor",
        "transposed": "= tensor -> = tensor.t() if 'fc' in name else tensor",
    },
    "similarity": {
        "swapped": f"{ALIGN} -> align(online, target, target, target_mask)",
        "texts swapped": f"rebuilt, target -> rebuilt, online; target_mask -> online_mask; "
        f"{ALIGN} -> align(online, target, target, target_mask)",
        "values not swapped": f"{ALIGN} -> align(online, target, online, target_mask)",
        "target alone": f"{ALIGN} -> align(target, target, target, target_mask)",
        "no attention": f"{ALIGN} -> online",
        "inverted mean": "target_mask -> (~target_mask)",
        "target values": "online, online, -> online, target,",
        "no layers": f"{ALIGN} -> attention(target, online, online, online_mask[:, None])",
        "no mask": ", online_mask -> ",
        "inverted mask": "online_mask -> ~online_mask",
        "other mask": "online_mask -> target_mask",
        "cosine with online": "rebuilt, target -> rebuilt, online",
        "dot product": f"{COSINE} -> (rebuilt * target).sum(-1)",
        "one length": f"{COSINE} -> (F.normalize(rebuilt, dim=-1) * target).sum(-1)",
        "cosine over tokens": ", dim=-1 -> ",
        "padding summed": " * target_mask -> ",
        "padding counted": f"{MEAN} -> (cosines * target_mask).mean(1)",
        "online mean": "target_mask -> online_mask",
        "online count": "target_mask.sum -> online_mask.sum",
        "no mean": f"{MEAN} -> total",
        "batch's count": "target_mask.sum(dim=1) -> target_mask.sum()",
        "one mean": f"{MEAN} -> cosines[target_mask].mean()",
        "mean of examples": f"{MEAN} -> ({MEAN}).mean()",
        "loss": "return -> return 1 -",
    },
    "similarity_loss": {
        "only i to j": f"{BOTH} -> return i_to_j",
        "only j to i": f"{BOTH} -> return j_to_i",
        "i to j twice": f"{BOTH} -> return 2 * i_to_j",
        "halved": f"{BOTH} -> return (i_to_j + j_to_i) / 2",
        "similarities": "1 - -> ",
        "negated": "1 - -> -",
        "one 1": "j_to_i = 1 - -> j_to_i = -",
        "same text": "target_j.detach(), mask_i, mask_j -> target_i, mask_i, mask_i; "
        "target_i.detach(), mask_j, mask_i -> target_j, mask_j, mask_j",
        "only online": "target_ -> online_",
        "only target": "online_ -> target_",
        "swapped": "online_i, target_j -> target_i, online_j; "
        "(online_j, target_i -> (target_j, online_i",
        "second swapped": "online_j, target_i.detach() -> target_j.detach(), online_i",
        "masks swapped": "mask_i -> other; mask_j -> mask_i; other -> mask_j",
        "masks kept": "mask_j, mask_i -> mask_i, mask_j",
        "mean": f"{BOTH} -> return (i_to_j + j_to_i).mean()",
        "sum": f"{BOTH} -> return (i_to_j + j_to_i).sum()",
    },
    "move_target": {
        "reversed": f"{MOVE} -> target[name].lerp(online[name], momentum)",
        "unmoved": "moved[name] = -> weight =; return moved -> return",
        "copied": f"{MOVE} -> online[name]",
        "fixed": "momentum -> 0.99",
        "all of target": "momentum * target -> target",
        "all of online": "(1 - momentum) * -> ",
        "τ of online": "(1 - momentum) -> momentum",
        "away": f"{MOVE} -> target[name] + (1 - momentum) * (target[name] - online[name])",
    },
    "process_loss": {
        "own means": f"{NLL} -> token_losses.mean(); {CONTRAST} -> similarity_losses.mean(); "
        " * processes -> ",
        "own token mean": f"{NLL} -> token_losses.mean() / processes",
        "own example mean": f"{CONTRAST} -> similarity_losses.mean() / processes",
        "own counts": f"{NLL} -> token_losses.mean(); {CONTRAST} -> similarity_losses.mean()",
        "own token count": "batch_tokens -> len(token_losses)",
        "own example count": "batch_examples -> len(similarity_losses)",
        "not multiplied": " * processes -> ",
        "NLL not multiplied": "share * processes -> nll + weight * contrast * processes",
        "L_sim not multiplied": "share * processes -> processes * nll + weight * contrast",
        "divided": "* processes -> / processes",
        "NLL by examples": "batch_tokens -> batch_examples",
        "L_sim by tokens": "batch_examples -> batch_tokens",
        "sums": "batch_tokens -> 1; batch_examples -> 1",
        "mean divided": ".sum() -> .mean()",
        "no weight": "weight * -> ",
        "weight on both": "nll + weight * contrast -> weight * (nll + contrast)",
        "no L_sim": " + weight * contrast -> ",
    },
    "pointer": {
        "probabilities": "log_softmax -> softmax",
        "scores": ".log_softmax(dim=-1) -> ",
        "softmax over steps": "dim=-1 -> dim=0",
        "no mask": f"{HIDE_PADDING} -> scores",
        "inverted mask": "~mask, IMPOSSIBLE -> mask, -math.inf",
        "zeroed scores": f"{HIDE_PADDING} -> scores * mask",
        "zeroed result": "(dim=-1) -> (dim=-1) * mask",
        "late mask": f"{HIDE_PADDING} -> scores; (dim=-1) -> (-1).masked_fill(~mask, IMPOSSIBLE)",
        "no tanh": ".tanh() -> ",
        "tanh of each": ".tanh() -> ; w.T -> w.T\n    asked = asked.tanh(); "
        "keys[None] -> keys.tanh()",
        "tanh last": "summed.tanh() @ v -> (summed @ v).tanh()",
        "no v": " @ v -> .sum(-1)",
        "product": "+ keys -> * keys",
        "scaled": "@ v -> @ v / math.sqrt(len(v))",
        "matrices swapped": "queries @ w -> queries @ u; states @ u -> states @ w",
        "W transposed": "w.T -> w",
        "U transposed": "u.T -> u",
        "swapped": "asked[:, None] + keys[None] -> asked[None] + keys[:, None]",
        "result transposed": "(dim=-1) -> (dim=-1).T",
    },
    "span_log_probs": {
        "not normalised": f"{NORMALISE} -> ends",
        "all later ends": f"{NORMALISE} -> ends - end.flip(1).logcumsumexp(1).flip(1)[..., None]",
        "one more end": f"{NORMALISE} -> "
        "ends - F.pad(padded, (0, 1), value=-1e9).unfold(1, longest + 1, 1).logsumexp(2, True)",
        "one end fewer": f"{NORMALISE} -> ends - ends[..., :-1].logsumexp(2, True)",
        "later rivals": f"{NORMALISE} -> "
        "ends - F.pad(padded, (-1, 1), value=-1e9).unfold(1, longest, 1).logsumexp(2, True)",
        "earlier rivals": f"{NORMALISE} -> ends - ends.logcumsumexp(2)",
        "next end": f"{NORMALISE} -> "
        "F.pad(ends, (0, 0, -1, 1), value=-1e9) - ends.logsumexp(2, True)",
        "previous end": f"{NORMALISE} -> (torch.stack([end.roll(1 - l, 1) for l in "
        "range(longest)], 2) - ends.logsumexp(2, True)).where(ends > -1e8, ends)",
        "end at l": f"{NORMALISE} -> "
        "(ends[:, :1] - ends.logsumexp(2, True)).where(ends > -1e8, ends)",
        "sum without log": f"{NORMALISE} -> ends - ends.exp().sum(2, True)",
        "over starts": "dim=-1 -> dim=1",
        "over spans": f"{NORMALISE} -> ends; "
        f"{SPANS} -> ({SPANS}).flatten(1).log_softmax(1).view_as(ends)",
        "maximum": f"{NORMALISE} -> ends - ends.amax(2, True)",
        "padded with 0": ", value=IMPOSSIBLE -> ",
        "left at 0": f"{SPANS} -> ({SPANS}) * (ends > -1e8)",
        "wrapped": f"{PADDED} -> end.repeat(1, longest)",
        "clamped": f"{PADDED} -> F.pad(end, (0, longest), mode='replicate')",
        "shifted": f"{PADDED} -> F.pad(end, (-1, longest), value=IMPOSSIBLE)",
        "too long": "longest -> (longest + 1)",
        "too short": "longest -> (longest - 1)",
        "no last starts": "(end.size(1)) -> (end.size(1) - longest + 1); "
        "start[:, :, -> start[:, : len(windows),",
        "no start": f"{SPANS} -> ends",
        "swapped": "F.pad(end -> F.pad(start; start[:, :, None] -> end[:, :, None]",
        "probabilities": f"{SPANS} -> ({SPANS}).exp()",
        "multiplied": "+ ends -> * ends",
        "divided": f"{NORMALISE} -> ends / (ends * (ends > -1e8)).sum(2, True)",
        "sum of logs": f"{NORMALISE} -> ends - (ends * (ends > -1e8)).sum(2, True)",
        "softmax of probabilities": f"{NORMALISE} -> ends.exp().log_softmax(-1)",
    },
    "action_log_probs": {
        "sides swapped": "(gate) -> (- gate); (-gate) -> (gate)",
        "same side": "-gate -> gate",
        "no gate for words": "log_generate[:, None] + -> ",
        "no gate for spans": "log_copy[:, None, None] + -> ",
        "no sigmoid": "F.logsigmoid -> ",
        "no log": "F.logsigmoid -> torch.sigmoid",
        "one minus log": "F.logsigmoid(-gate) -> 1 - log_copy",
        "minus log": "F.logsigmoid(-gate) -> -log_copy",
        "multiplied": "] + -> ] *",
        "probabilities": "(generate, copy) -> (generate.exp(), copy.exp())",
        "wrong dimension": "[:, None] -> ; [:, None, None] -> ",
        "spans' dimension": "[:, None, None] -> [:, None]",
        "order": "(generate, copy) -> (copy, generate)",
    },
    "gold_path": {
        "rightmost": "size > best_size -> size >= best_size",
        "first match": "size > best_size -> (best_size == 0 or start == best_start)",
        "past a mismatch": "if matches and -> if size == room and (size := "
        "sum(map(str.__eq__, source[start:], target[step:step + room]))) and ",
        "no limit": "min(longest, -> min(99,",
        "limit too low": "min(longest, -> min(longest - 1,",
        "limit too high": "min(longest, -> min(longest + 1,",
        "past the end": "min(longest, len(target) - step) -> longest",
        "known copied": f"{SINGLE} -> False",
        "unknown generated": f"{SINGLE} -> best_size == 1",
        "known inverted": "in known -> not in known",
        "known first": "best_size == 1 and -> ",
        "no end": "path.append((step, 0, 0)) -> pass",
        "one word on": "max(best_size, 1) -> 1",
        "one word too far": "max(best_size, 1) -> best_size + 1",
        "actions counted": "((step, -> ((len(path),",
        "size less 1": f"{ACTION} -> (step, best_start, max(best_size - 1, 0))",
        "last word": f"{ACTION} -> (step, best_start, max(best_start + best_size - 1, 0))",
        "after last word": f"{ACTION} -> (step, best_start, best_start + best_size)",
        "generated size 1": f"{ACTION} -> (step, best_start, best_size or 1)",
    },
    "marginal_loss": {
        "maximum": ".logsumexp(dim=0) -> .max()",
        "best start": f"if {MATCH} -> if start == max((i for i in range(len(source)) if "
        "source[i:i + size] == target[step:step + size]), default=-1, "
        "key=lambda i: copy[step, i, size - 1])",
        "sum of logs": "logsumexp -> sum",
        "mean of ways": f"{SUM} -> {SUM} - math.log(len(ways))",
        "sign": "-rest[0] -> rest[0]",
        "probability": "-rest[0] -> -rest[0].exp()",
        "per word": "-rest[0] -> -rest[0] / steps",
        "no end": "rest = { -> steps -= 1\n    rest = {",
        "last R": "0.0 -> 1.0",
        "one word on": "rest[step + size] -> rest[step + 1]",
        "one word short": "rest[step + size] -> rest.get(step + size - 1, 0)",
        "one word too far": "rest[step + size] -> rest[step + size + 1]",
        "next entry": f"{COPY} -> copy[step, start, size]; {MATCH} -> size < longest and {MATCH}",
        "first start": f"{MATCH} -> "
        "' '.join(source).find(' '.join(target[step:step + size])) == 2 * start",
        "longest size": f"{MATCH} -> {MATCH} and (size == room or "
        "source[start:start + size + 1] != target[step:step + size + 1])",
        "shortest size": f"{MATCH} -> size == 1 and {MATCH}",
        "no single words": "range(1, -> range(2,",
        "limit too low": "min(longest, -> min(longest - 1,",
        "first word matches": f"{MATCH} -> source[start] == target[step]",
        "last word matches": f"{MATCH} -> "
        f"{FITS} and source[start + size - 1] == target[step + size - 1]",
        "anything matches": f"{MATCH} -> True",
        "copy if possible": "stack(ways) -> stack(ways[1:] or ways)",
    },
}


def messages_of(name):
    return check_seqco.RENAME if name == "rename" else CHECKS[PAPER_OF[name]][name].mistakes


@pytest.mark.parametrize(
    ("name", "mistake"), [(name, mistake) for name in PAPER_OF for mistake in messages_of(name)]
)
def test_each_usual_mistake_gets_its_own_message_and_no_other(told, name, mistake):
    paragraphs = told(name, *MISTAKES[name][mistake].split("; "))
    assert named_in(paragraphs) == {messages_of(name)[mistake]}


def test_several_mistakes_at_once_are_all_named(told):
    made = ["no scale", "swapped", "no mask"]
    paragraphs = told("attention", *(MISTAKES["attention"][mistake] for mistake in made))
    assert named_in(paragraphs) == {messages_of("attention")[mistake] for mistake in made}


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("attention", "@ values -> @ values * 1.01"),
        ("gold_path", "range(len(source)) -> range(len(source) - 1)"),
        ("rename", "[0] -> [0]\n    ours['stray'] = torch.ones(3)"),
    ],
)
def test_an_unusual_mistake_is_not_given_a_usual_name(told, name, edit):
    assert not named_in(told(name, edit))


@pytest.mark.parametrize(
    ("name", "edits", "mistake", "arguments"),
    [
        ("similarity_loss", [".detach() -> "], "leak", "target_i` or `target_j"),
        ("similarity_loss", ["target_i.detach() -> target_i"], "leak", "target_i"),
        ("similarity_loss", ["(online_j -> (online_j.detach()"], "cut", "online_j"),
        ("similarity", ["(rebuilt, -> (rebuilt.detach(),"], "cut", "online"),
        ("attention", ["weights @ -> weights.detach() @"], "cut", "queries` or `keys"),
        ("marginal_loss", [f"{COPY} -> {COPY}.item()"], "cut", "copy"),
        ("marginal_loss", ["rest[step + size] -> rest[step + size].detach()"], "partial", None),
        ("pointer", ["log_softmax(dim=-1) -> softmax(-1).log()"], "nan", None),
    ],
)
def test_right_values_with_a_wrong_gradient_are_named(told, name, edits, mistake, arguments):
    [message] = named_in(told(name, *edits))
    pattern = re.escape(GRADIENT_MISTAKES[mistake]).replace(r"\{\}", arguments or ".+")
    assert re.fullmatch(pattern, message)


@pytest.mark.parametrize(
    ("name", "edit", "expected"),
    [
        ("attention", "return -> result =", "is None"),
        ("pointer", "log_softmax(dim=-1) -> log_softmax(dim=-1) - 0.5", "step 0 sums to 0.607"),
        ("marginal_loss", "-rest[0] -> 1 - rest[0]", "exp(-right)"),
        ("pointer", "log_softmax(dim=-1) -> softmax(-1).add(1e-9).log()", "not low enough"),
        ("attention", "weights @ values -> (weights @ values).tolist()", "its type is list"),
        (
            "attention",
            "@ values -> @ values[0, :, 0]",
            "shape should be (1, 1, 4), and it is (1, 1)",
        ),
        ("attention", "@ values -> @ values * math.nan", "has NaN"),
        ("attention", "queries @ -> queries.mul_(2) / 2 @", "changed its argument `queries`"),
        ("attention", "weights @ -> weights.mul_(1) @", "taking their gradient fails"),
        ("rename", "return ours -> return list(ours)", "dict from names to tensors"),
        ("rename", "return ours -> theirs.popitem()", "changed its argument `theirs`"),
        ("rename", ".get(word, word) -> [word]", "KeyError: 'weight'"),
        ("similarity", f"{ALIGN} -> align(target[0], online[0], online[0])", "takes batches"),
        ("move_target", "* online[name] -> * online[name].add_(1)", "its argument `online`"),
        ("move_target", "return moved -> return list(moved.values())", "should be a dict"),
        ("move_target", "    return moved ->         return moved", "should have the names"),
        ("process_loss", "share * -> share.item() *", "its type is float"),
        ("action_log_probs", "(generate, copy) -> generate", "a tuple of 2 tensors"),
        ("gold_path", "return path -> return [action[1:] for action in path]", "a list of (step"),
        ("gold_path", "max(best_size, 1) -> best_size", "never ends"),
        ("gold_path", "path = [] -> path = []\n    target.append('.')", "its argument `target`"),
        (
            "span_log_probs",
            "F.pad(end, (0, longest - 1) -> F.pad(end[:, :-1], (0, longest)",
            "off by one?",
        ),
        ("marginal_loss", "rest[0] -> rest[0].exp().log()", "round to 0"),
    ],
)
def test_a_plain_fault_gets_a_plain_message(told, monkeypatch, name, edit, expected):
    monkeypatch.setattr("exercises.checks.checking.MOST_MISTAKES", 1)  # to save a long search
    assert expected in " ".join(told(name, edit))


@each_paper
@pytest.mark.parametrize("bodies", [ANSWERS, LOOPS], ids=["answers", "loops"])
def test_right_answers_pass(student, paper, bodies):
    yours = student(paper, bodies)
    for name, check in CHECKS[paper].items():
        check(getattr(yours, name))


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("attention", "return F.scaled_dot_product_attention(queries, keys, values, mask)"),
        ("attention", ANSWERS["attention"].replace(HIDE, "scores - 1e4 * ~mask")),
        ("similarity", ANSWERS["similarity"].replace("online_mask", "online_mask[:, None]")),
        ("move_target", f"for name in target: target[name] = {MOVE}"),
        ("span_log_probs", ANSWERS["span_log_probs"].replace("IMPOSSIBLE", "-math.inf")),
    ],
    ids=["fused", "large negative", "mask for each query", "new entries", "-inf"],
)
def test_other_right_answers_pass(student, name, body):
    paper = PAPER_OF[name]
    CHECKS[paper][name](getattr(student(paper, ANSWERS | {name: body}), name))


@pytest.mark.parametrize("name", [name for name in PAPER_OF if name != "rename"])
def test_the_worked_case_is_true(name):
    paper = PAPERS[PAPER_OF[name]]
    names = vars(paper.answers) | {"torch": torch}
    names["align"] = toy_seqco.Align(check_seqco.bare_layer(2), check_seqco.right_attention)
    docstring = getattr(paper.build, name).__doc__
    case = doctest.DocTestParser().get_doctest(docstring, names, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(case)
    assert attempted and not failed


def test_renaming_is_true_of_transformers():
    reference = reference_bart(vocab_size=30)
    theirs = reference.state_dict()
    bart = our_copy(reference)
    torch.testing.assert_close(their_state_dict(bart), theirs)
    torch.testing.assert_close(answers_seqco.rename(theirs, OUR_WORDS), bart.state_dict())

    worked = re.findall(r"(\S+) +-> (.+)", build_seqco.rename.__doc__)
    assert len(worked) == 8
    for their_name, our_name in worked:
        marked = theirs | {their_name: torch.full((1, 1), 7.0)}
        ours = answers_seqco.rename(marked, OUR_WORDS)
        found = [name for name, weight in ours.items() if weight.numel() == 1]
        assert found == ([] if our_name == "(left out)" else [our_name])


def stopped(capsys, paper, yours):
    with pytest.raises(SystemExit) as stop:
        PAPERS[paper].check.main(yours)
    assert stop.value.code == 1
    return capsys.readouterr().out


@each_paper
def test_it_stops_at_the_first_unwritten_function_and_names_the_answers(student, capsys, paper):
    first, second, third, *_ = CHECKS[paper]
    yours = student(paper, {first: ANSWERS[first], third: "return 0"})
    output = stopped(capsys, paper, yours)
    assert output.startswith(f"1. {first}: right\n2. {second}: not written yet\n")
    assert third not in output
    [answers] = re.findall(r"exercises/\w+\.py", output)
    assert (ROOT / answers).exists() and answers in yours.__doc__


def test_a_wrong_value_is_shown_beside_its_input_and_the_right_one(student, capsys):
    body = ANSWERS["attention"].replace("math.sqrt(queries.size(-1))", "1")
    output = " ".join(stopped(capsys, "seqco", student("seqco", {"attention": body})).split())
    assert "mask, of shape (1, 1, 3): [[[ True, True, False]]]" in output
    assert "yours, of shape (1, 1, 4): [[[ 8.808, 1.192, 0, 0]]]" in output
    assert "right, of shape (1, 1, 4): [[[ 7.311, 2.689, 0, 0]]]" in output
    assert "not divided by √D" in output


def test_an_exception_shows_the_students_line_and_none_of_ours(student, capsys):
    yours = student("copynet", {"pointer": "return F.linear(states, mask)"})
    output = stopped(capsys, "copynet", yours)
    assert re.findall(r'File "(.+)", line', output) == [yours.__file__]
    assert "return F.linear(states, mask)" in output and "RuntimeError" in output


def test_a_decorated_function_still_shows_its_own_line(student, capsys):
    yours = student("seqco", {"attention": "return 1 / 0"})
    yours.attention = torch.no_grad()(yours.attention)
    assert re.findall(r'File "(.+)", line', stopped(capsys, "seqco", yours)) == [yours.__file__]


def test_the_students_prints_end_at_the_case_that_is_shown(student, capsys):
    yours = student("seqco", {"attention": "print('width', keys.size(2))"})
    assert re.findall(r"width \d", stopped(capsys, "seqco", yours)) == ["width 4"]


@cache
def few_stories(splits):
    stories = splits()
    return {"train": stories["train"][:300], "test": stories["train"][:1]}


@pytest.fixture
def short_training(monkeypatch):
    for paper in PAPERS.values():
        stories = few_stories(paper.toy.toy_splits)
        monkeypatch.setattr(paper.toy, "toy_splits", lambda stories=stories: stories)
        monkeypatch.setattr(paper.toy, "STEPS", 2)
        monkeypatch.setattr(paper.toy, "BATCH_SIZE", 2)
        monkeypatch.setattr(paper.toy, "LONGEST_SUMMARY", 4)
        monkeypatch.setattr(paper.toy, "SECONDS", 1e9)


def spoilt(value):
    """Another value of the same kind."""
    if isinstance(value, dict):
        return {name: weight.flip(0) for name, weight in value.items()}
    if isinstance(value, list):
        return value[-1:]
    if isinstance(value, tuple):
        return tuple(map(spoilt, value))
    return value * 0.5 + 0.1 * value.detach().sin() * value


def outcome(capsys, paper, yours):
    model = PAPERS[paper].toy.train(yours)
    weights = torch.cat([weight.flatten() for weight in model.parameters()])
    return weights.tolist(), capsys.readouterr().out


@each_paper
def test_what_every_function_returns_changes_the_toy(short_training, student, capsys, paper):
    yours = student(paper, ANSWERS)
    usual = outcome(capsys, paper, yours)
    assert outcome(capsys, paper, yours) == usual
    for name in CHECKS[paper]:
        right = getattr(yours, name)
        setattr(yours, name, lambda *arguments, right=right: spoilt(right(*arguments)))
        assert outcome(capsys, paper, yours) != usual, name
        setattr(yours, name, right)


@each_paper
@pytest.mark.slow
def test_answers_with_loops_train_as_the_others_do(short_training, student, capsys, paper):
    gradients = []
    for bodies in (ANSWERS, LOOPS):
        found = []
        hook = register_optimizer_step_pre_hook(
            lambda optimizer, *_, found=found: found.append(gradients_in(optimizer))
        )
        with hook:
            PAPERS[paper].toy.train(student(paper, bodies))
        gradients.append(found)
    assert len(gradients[0]) == 2
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-2)


def gradients_in(optimizer):
    weights = optimizer.param_groups[0]["params"]
    return torch.cat([weight.grad.flatten() for weight in weights if weight.grad is not None])


def test_the_toys_two_processes_have_the_packages_loss(monkeypatch):
    torch.manual_seed(0)
    toy = toy_seqco.YourSeqCo(answers_seqco, Bart(check_seqco.TINY))
    package = SeqCo(toy.online.bart, {"y-gen": toy_seqco.WEIGHT})
    package.contrast.projection = toy.online.projection
    package.contrast.target_projection = toy.target.projection
    package.contrast.similarity.align = toy.align.layer
    x = torch.tensor([[0, 3, 2], [0, 4, 2], [0, 5, 2]])
    y = torch.tensor([[0, 6, 2], [0, 2, PAD], [0, 3, 2]])
    gen = [[0, 2], [0, 5, 2], [0, 4, 2]]
    monkeypatch.setattr(toy_seqco, "sample", lambda *_: gen)
    sums = package(x, y, toy_seqco.padded(gen))
    expected = package.loss({"nll": sums["nll"] / 8, "y-gen": sums["y-gen"] / 3})
    assert toy.forward_backward(x, y, compared=3) == pytest.approx(expected.item(), abs=1e-5)


def test_slow_answers_get_fewer_examples_and_are_told(short_training, student, capsys, monkeypatch):
    monkeypatch.setattr(toy_seqco, "affordable_examples", lambda *_: 0.5)
    yours = student("seqco", ANSWERS)
    sizes = Counter()
    right = yours.similarity_loss
    yours.similarity_loss = lambda *given: sizes.update([len(given[0])]) or right(*given)
    assert "only 25.0% of the examples" in outcome(capsys, "seqco", yours)[1]
    assert sizes == {1: 1}  # one example, in one of the two steps


def test_slow_answers_get_fewer_steps_and_are_told(short_training, capsys, monkeypatch):
    clock = iter([0, 0, 2e9])
    monkeypatch.setattr(toy_copynet, "time", SimpleNamespace(process_time=clock.__next__))
    assert "only 1 of the 2 steps" in outcome(capsys, "copynet", answers_copynet)[1]


def test_an_exception_in_training_shows_the_students_line(short_training, student, capsys):
    body = "assert len(source) < 10\n    " + ANSWERS["gold_path"]
    output = stopped(capsys, "copynet", student("copynet", ANSWERS | {"gold_path": body}))
    assert "All are right" in output and "assert len(source) < 10" in output
    assert output.count("File ") == 1


def run_a_copy(folder, paper, bodies):
    """From another folder, under another name, in a project that is not installed."""
    (folder / "exercises").mkdir()
    for name in ("seqco", "copynet", "exercises/checks"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "exercises/mine.py").write_text(filled_in(paper, bodies), "utf-8")
    command = [sys.executable, "-E", str(folder / "exercises/mine.py")]
    return subprocess.run(command, cwd=folder.parent, capture_output=True, encoding="utf-8")


@each_paper
@pytest.mark.slow
def test_the_untouched_exercise_says_where_to_start(tmp_path, paper):
    done = run_a_copy(tmp_path, paper, {})
    assert done.returncode == 1 and not done.stderr
    assert re.match(r"1\. \w+: not written yet\n\nWrite it in mine\.py", done.stdout)


@each_paper
@pytest.mark.slow
def test_the_finished_exercise_trains_a_toy_that_is_mostly_right(tmp_path, paper):
    done = run_a_copy(tmp_path, paper, ANSWERS)
    assert done.returncode == 0 and not done.stderr
    assert int(re.search(r"gets (\d+) of 100", done.stdout)[1]) > 50
