import zlib
from collections import Counter
from functools import partial

import pytest
import torch
from helpers import our_copy, random_batch, reference_bart, their_logits

from seqco import SimilarityLoss, check_collapse
from seqco.bart import EOS, PAD, Bart, BartConfig, Decoder, Encoder
from seqco.contrast import PAIRS, VIEWS, SeqCo, View
from seqco.measurements import pull, retrieval, separation, similarities, spread
from seqco.negatives import SeqCoWithNegatives, join_views
from seqco.weights.names import their_name

ORACLE = reference_bart(vocab_size=30)
WEIGHTS = {"x-y": 0.3, "x-gen": 0.5, "y-gen": 0.7, "y-gen-decoder": 1.1}


def build(weights, similarity="attention", method=SeqCo):
    seqco = method(our_copy(reference_bart(vocab_size=30)), weights, similarity)
    with torch.no_grad():
        for weight in seqco.parameters():  # so that the two networks differ
            weight += 0.05 * torch.randn_like(weight)
    return (
        seqco,
        random_batch([14, 3, 8], 30),
        random_batch([2, 6, 4], 30),
        random_batch([5, 0, 7], 30),
    )


def as_transformers(bart):
    """transformers' BART as a function of our weights, so that it shares no code with ours and
    gradients reach them.
    """
    weights = {f"model.{their_name(name)}": weight for name, weight in bart.named_parameters()}
    return lambda *args, **options: torch.func.functional_call(ORACLE, weights, args, options)


def literal_terms(seqco, x, y, gen, others=None):
    """The paper's equations for one example with no padding, a token and a head at a time. `others`
    are negatives.
    """

    def f(bart, g, sequence, with_decoder, x=x):
        oracle = as_transformers(bart)
        if with_decoder:
            shifted = torch.tensor([[EOS, *sequence[0, :-1].tolist()]])
            states = oracle(
                x, decoder_input_ids=shifted, output_hidden_states=True
            ).decoder_hidden_states[-1]
        else:
            states = oracle(sequence, decoder_input_ids=sequence).encoder_last_hidden_state
        return [h / h.norm() for h in g[2](g[0](states[0]).relu())]  # Eq. 6, 7

    def cos(a, b):
        return a @ b / (a.norm() * b.norm())

    def attend(query, offered):  # Eq. 9
        align, heads = seqco.similarity.align, []
        for head in torch.arange(16).chunk(2):
            scores = torch.stack(
                [align.query(query)[head] @ align.key(h)[head] / 8**0.5 for h in offered]
            )
            heads.append(
                sum(share * align.value(h)[head] for share, h in zip(scores.softmax(0), offered))
            )
        return align.output(torch.cat(heads))

    def one_way(s_i, s_j, with_decoder, x_j=x):
        h_i = f(seqco.bart, seqco.contrast.projection, s_i, with_decoder)  # Eq. 8
        h_j = f(seqco.target_bart, seqco.contrast.target_projection, s_j, with_decoder, x_j)
        if hasattr(seqco.similarity, "predictor"):
            return 1 - cos(seqco.similarity.predictor(h_i[0]), h_j[0])  # Eq. 11, 12
        return 1 - sum(cos(attend(h, h_i), h) for h in h_j) / len(h_j)  # Eq. 10, 12

    log_p = their_logits(as_transformers(seqco.bart), x, y).log_softmax(1)  # Eq. 1-4
    terms = {"nll": -sum(0.9 * row[token] + 0.1 * row.mean() for row, token in zip(log_p, y[0]))}
    for pair in seqco.weights:
        a, b = ({"x": x, "y": y, "gen": gen}[name] for name in pair.split("-")[:2])
        terms[pair] = one_way(a, b, "decoder" in pair) + one_way(b, a, "decoder" in pair)  # Eq. 14
        if others is not None:
            terms[pair], everyone = (
                0,
                [
                    {"x": x, "y": y, "gen": gen},
                    *(dict(zip(("x", "y", "gen"), one)) for one in others),
                ],
            )
            for i, j in (pair.split("-")[:2], pair.split("-")[1::-1]):
                powers = [
                    ((1 - one_way(everyone[0][i], one[j], "decoder" in pair, one["x"])) / 0.1).exp()
                    for one in everyone
                ]
                terms[pair] -= (powers[0] / sum(powers)).log()
    return terms


@pytest.mark.parametrize(
    ("pairs", "similarity"),
    [
        ([], "attention"),
        *(([pair], "attention") for pair in PAIRS),
        (PAIRS, "attention"),
        (["x-y", "y-gen"], "cls"),
    ],
)
def test_loss_and_gradients_equal_the_papers_equations(pairs, similarity):
    seqco, *batch = build({pair: WEIGHTS[pair] for pair in pairs}, similarity)
    examples = [
        literal_terms(seqco, *(row[row != PAD][None] for row in rows)) for rows in zip(*batch)
    ]
    expected = {name: sum(terms[name] for terms in examples) for name in examples[0]}
    sums = seqco(*batch)
    torch.testing.assert_close(sums, expected)

    counts = {"nll": (batch[1] != PAD).sum()} | dict.fromkeys(pairs, 3)
    loss = seqco.loss({name: total / counts[name] for name, total in sums.items()})
    literal = expected["nll"] / counts["nll"] + sum(
        WEIGHTS[pair] * expected[pair] / 3 for pair in pairs
    )  # Eq. 15
    trained = [weight for weight in seqco.parameters() if weight.requires_grad]
    torch.testing.assert_close(
        torch.autograd.grad(loss, trained), torch.autograd.grad(literal, trained)
    )


@pytest.mark.parametrize(
    ("pairs", "similarity", "count"),
    [(PAIRS, "attention", 1), (["x-y"], "cls", 2), (["y-gen"], "attention", 9)],
)
def test_negatives_equal_their_formula(pairs, similarity, count):
    seqco, *batch = build(
        dict.fromkeys(pairs, 1), similarity, partial(SeqCoWithNegatives, negatives=count)
    )
    examples = [[row[row != PAD][None] for row in rows] for rows in zip(*batch)]
    each = [
        literal_terms(seqco, *examples[n], (examples * 2)[n + 1 : n + 1 + min(count, 2)])
        for n in range(3)
    ]
    expected = {name: sum(terms[name] for terms in each) for name in each[0]}
    sums = seqco(*batch)
    parts = [[tokens[:2] for tokens in batch], [tokens[2:] for tokens in batch]]
    whole = join_views([seqco.target_views(*part) for part in parts], 3)
    split = [seqco(*part, whole, rows) for part, rows in zip(parts, ([0, 1], [2]))]
    torch.testing.assert_close(
        {name: split[0][name] + split[1][name] for name in sums}, sums, atol=1e-4, rtol=1e-5
    )
    torch.testing.assert_close(sums, expected, atol=1e-4, rtol=1e-5)
    trained = [weight for weight in seqco.parameters() if weight.requires_grad]
    found, wanted = (torch.autograd.grad(seqco.loss(terms), trained) for terms in (sums, expected))
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("term", "similarity", "mean", "norm", "norm_of_g"),
    [
        ("x-gen", "attention", 1.669859, 1.352350, 0.0386042),
        ("y-gen", "attention", 1.663845, 1.352413, 0.0385677),
        ("y-gen", "cls", 1.532751, 1.358029, 0.0460927),
        ("y-gen-decoder", "attention", 1.499817, 1.346133, 0.0372797),
    ],
)
def test_loss_and_gradient_equal_those_of_the_authors_code(term, similarity, mean, norm, norm_of_g):
    """The values are of one step of their trainer (GitHub xssstory/SeqCo, commit e157536), with
    these weights and no dropout. Its λ was 0.5, and its gradient is divided by the 8 target tokens.
    """
    seqco = SeqCo(Bart(BartConfig(50265, 32, 16, 64, 1, 1)), {term: 0.5 / 8}, similarity)
    for name, weight in seqco.named_parameters():
        i = torch.arange(weight.numel(), dtype=torch.float64)
        phase = zlib.crc32(name.encode()) % 1000
        weight.data.copy_(0.4 * torch.sin(i * i % 1009 + phase).view_as(weight))
    x = torch.tensor([[0, 11, 12, 13, 14, 15, 2], [0, 21, 22, 23, 24, 25, 2]])
    y = torch.tensor([[0, 12, 14, 2], [0, 23, 21, 2]])
    gen = torch.tensor([[0, 13, 14, 16, 2], [0, 25, 22, 21, 2]])

    def norm_of(module):
        gradients = [one.grad.flatten() for one in module.parameters() if one.grad is not None]
        return torch.stack([one.norm() for one in gradients]).norm().item()

    sums = seqco(x, y, gen)
    seqco.loss({"nll": sums["nll"] / 8, term: sums[term] / 2}).backward()
    found = (
        sums["nll"].item(),
        sums[term].item() / 2,
        norm_of(seqco),
        norm_of(seqco.contrast.projection),
    )
    assert found == pytest.approx((85.080246, mean, norm, norm_of_g), rel=5e-5)


def separation_of(seqco, x, y):
    online, target = seqco.views(x, y)
    return separation(seqco.similarity, online["x"], online["y"], target["x"], target["y"])


def test_the_public_loss_is_the_trainers():
    seqco, x, y, _ = build({"x-y": 1})
    online, target = ([bart.encode(x), bart.encode(y)] for bart in (seqco.bart, seqco.target_bart))
    (loss := SimilarityLoss(16, 2)).load_state_dict(seqco.contrast.state_dict())
    torch.testing.assert_close(
        loss(online, target, [(x != PAD).long(), y != PAD]).sum(), seqco(x, y)["x-y"]
    )


@pytest.mark.parametrize("count", [1, 9])
def test_the_public_loss_with_negatives_and_its_check_are_the_trainers(count):
    seqco, x, y, _ = build({"x-y": 1}, method=partial(SeqCoWithNegatives, negatives=count))
    loss = SimilarityLoss(16, 2, negatives=count)
    assert torch.equal(loss.similarity.align.value.weight, torch.eye(16))  # it starts aligned too
    loss.load_state_dict(seqco.contrast.state_dict())
    inputs = (
        *([bart.encode(x), bart.encode(y)] for bart in (seqco.bart, seqco.target_bart)),
        [x != PAD, y != PAD],
    )
    torch.testing.assert_close(loss(*inputs).sum(), seqco(x, y)["x-y"])
    assert check_collapse(loss, *inputs) == pytest.approx(separation_of(seqco, x, y))
    with pytest.raises(ValueError, match="negatives must be"):
        SimilarityLoss(16, 2, negatives=-1)


def test_retrieval_by_hand():
    assert retrieval(torch.tensor([[2, 1, 1], [3, 2, 1], [1, 1, 1]])) == pytest.approx(1 / 3)
    seqco, x, y, _ = build({"x-y": 1})
    online, target = seqco.views(x, y)
    torch.testing.assert_close(
        similarities(seqco.similarity, online["x"], target["y"]).diag(),
        seqco.similarity(online["x"], target["y"]),
    )


def test_more_padding_changes_nothing():
    seqco, *batch = build(WEIGHTS)
    padded = [torch.nn.functional.pad(tokens, (0, 5), value=PAD) for tokens in batch]
    torch.testing.assert_close(seqco(*padded), seqco(*batch))


def test_the_target_gets_no_gradient_and_no_dropout():
    seqco, *batch = build(WEIGHTS)
    seqco.train().loss(seqco(*batch)).backward()
    assert all(
        (weight.grad is None) == ("target_" in name) for name, weight in seqco.named_parameters()
    )
    assert seqco.bart.training and not seqco.target_bart.training


def test_the_target_is_a_moving_average():
    seqco, *_ = build({"y-gen": 1})
    before = {name: weight.clone() for name, weight in seqco.named_parameters()}
    seqco.update_target()
    for name, weight in seqco.named_parameters():
        expected = 0.99 * before[name] + 0.01 * before[name.replace("target_", "")]
        torch.testing.assert_close(weight, expected)


def test_the_collapse_check_pairs_each_text_with_its_neighbours_partner():
    seqco, x, y, _ = build({"x-y": 1})
    found = separation_of(seqco, x[:2], y[:2])
    assert found["matched"] == pytest.approx(1 - seqco(x[:2], y[:2])["x-y"].item() / 4, abs=1e-6)
    assert found["mismatched"] == pytest.approx(
        1 - seqco(x[:2], y[:2].flip(0))["x-y"].item() / 4, abs=1e-6
    )


@pytest.mark.parametrize("weights", [{}, {"x-y": 1}])
def test_an_unknown_similarity_is_an_error(weights):
    with pytest.raises(ValueError, match="not 'attn'"):
        build(weights, "attn")


def test_a_loss_without_nll_can_be_trained():
    seqco, *batch = build({"x-y": 1})
    before = seqco.bart.embedding.clone()
    seqco(*batch)["x-y"].backward()
    torch.optim.AdamW(seqco.parameters()).step()
    assert seqco.bart.embedding.grad.abs().sum() > 0 and not torch.equal(
        seqco.bart.embedding, before
    )


def test_what_is_built():
    with torch.device("meta"):
        bart = Bart(BartConfig(100, 1024, 16, 4096, 1, 1))
        plain, seqco = SeqCo(bart, {}), SeqCo(bart, {"x-y": 1})
    assert [name for name, _ in plain.named_children()] == ["bart"]
    heads = [*seqco.contrast.projection.parameters(), *seqco.similarity.parameters()]
    assert sum(weight.numel() for weight in heads) == 12_592_128
    assert not hasattr(seqco.target_bart, "decoder")


def test_the_public_loss_sends_no_gradient_to_the_targets_states():
    online, target = (torch.randn(2, 3, 4, 8, requires_grad=True) for _ in range(2))
    SimilarityLoss(8, 2)(online, target, torch.ones(2, 3, 4)).sum().backward()
    assert online.grad.any() and target.grad is None


@torch.no_grad()
def test_an_aligned_start_rebuilds_a_text_from_its_own_tokens():
    torch.manual_seed(0)
    view = View(
        torch.nn.functional.normalize(torch.randn(3, 9, 96), dim=-1),
        torch.ones(3, 9, dtype=torch.bool),
    )
    assert (SimilarityLoss(96, 2, negatives=1).similarity(view, view) > 0.99).all()


def test_a_term_of_ones_own_has_every_view_and_a_sample():
    seqco, *batch = build({"mine": 1})
    assert seqco.needs_samples and not seqco.pairs
    assert all(views.keys() == set(VIEWS) for views in seqco.views(*batch))
    assert not build({"x-y": 1})[0].needs_samples


def test_the_extension_takes_whatever_seqco_takes():
    bart = our_copy(reference_bart(vocab_size=30))
    seqco = SeqCoWithNegatives(bart, weights={"x-y": 1}, momentum=0.9, negatives=3)
    assert (seqco.contrast.momentum, seqco.negatives) == (0.9, 3)


def test_the_similarity_loss_that_a_reader_sees_is_the_one_that_runs():
    seqco, *batch = build({"y-gen": 1})
    seqco.contrast.register_forward_hook(lambda module, views, losses: 0 * losses + 2)
    assert seqco(*batch)["y-gen"] == 6


@pytest.mark.parametrize(
    ("terms", "encodes", "decodes"),
    [(["x-y"], 4, 1), (["y-gen"], 5, 1), (["y-gen-decoder"], 2, 4), (PAIRS, 6, 4)],
)
def test_no_text_goes_through_a_network_twice(terms, encodes, decodes, monkeypatch):
    seqco, *batch = build(dict.fromkeys(terms, 1))
    calls = Counter()
    for part in (Encoder, Decoder):
        monkeypatch.setattr(part, "forward", lambda self, x, *_: calls.update([type(self)]) or x)
    seqco(*batch)
    assert calls == {Encoder: encodes, Decoder: decodes}


def test_spread_by_hand():
    axes = torch.cat([torch.eye(3), -torch.eye(3)])[None]  # the corners of an octahedron
    everything = torch.ones(1, 6, dtype=torch.bool)
    assert spread(View(5 * axes, everything)) == pytest.approx({"alike": 0, "flat": 2 / 3})
    first_two = torch.arange(6)[None] < 2  # their cosines are 1, 0, 0 and 1
    assert spread(View(axes, first_two)) == pytest.approx({"alike": 0.5, "flat": 1})


@pytest.mark.parametrize("pair", ["x-y", "x-gen", "y-gen"])
def test_pull_equals_the_gradients_of_the_papers_equations(pair):
    seqco, *batch = build({pair: 0.3})
    x, y, gen = ([row[row != PAD][None] for row in tokens] for tokens in batch)

    def gradient(term, ys, gens):
        total = sum(literal_terms(seqco, *texts)[term] for texts in zip(x, ys, gens))
        parts = torch.autograd.grad(total, list(seqco.bart.encoder.parameters()))
        return torch.cat([part.flatten() for part in parts])

    of_nll = gradient("nll", y, gen) / (batch[1] != PAD).sum()
    own = gradient(pair, y, gen) / 3
    swapped = ([y[2], *y[:2]], gen) if pair == "x-y" else (y, [gen[2], *gen[:2]])
    other = gradient(pair, *swapped)
    expected = {
        "size": (0.3 * own.norm() / of_nll.norm()).item(),
        "blind": (own @ other / own.norm() / other.norm()).item(),
    }
    assert pull(seqco, pair, *batch) == pytest.approx(expected, rel=1e-3)
    assert all(weight.grad is None for weight in seqco.parameters())


@pytest.mark.parametrize("similarity", ["attention", "cls"])
def test_under_bf16_the_similarity_is_not_rounded_to_8_bits(similarity):
    """Near 1, that would round the loss to 0. One token each, so that no mean hides it."""
    torch.manual_seed(0)
    loss = SimilarityLoss(16, 2, similarity)
    view = View(torch.randn(20, 1, 16), torch.ones(20, 1, dtype=torch.bool))
    with torch.autocast("cpu"):
        found = loss.similarity(view, view)
    assert (found != found.bfloat16()).float().mean() > 0.9
