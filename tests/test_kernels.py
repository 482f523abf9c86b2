from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from helpers import our_logits, random_batch

from seqco.bart import PAD, Bart, BartConfig
from seqco.speed.fast_cache import FastCache
from seqco.speed.kernels import attention, dropout, faster_kernels
from seqco.speed.linear import linear
from seqco.speed.padding import cut_into_runs


@torch.no_grad()
@pytest.mark.parametrize(
    "outputs", [1024, 1035, 1031], ids=["blocks of 64", "blocks of 45", "a prime"]
)
@pytest.mark.parametrize("rows", [(1,), (2, 4), (9,), (5, 3), (16, 4), (65,)])
def test_linear_equals_torch(rows, outputs):
    torch.manual_seed(0)
    x, weight, bias = (
        torch.randn(shape, dtype=torch.double) for shape in ((*rows, 256), (outputs, 256), outputs)
    )
    torch.testing.assert_close(linear(x, weight, bias), F.linear(x, weight, bias))
    with torch.autocast(
        "cpu", torch.bfloat16
    ):  # where blocks would be cast anew at every step, and round twice
        x, weight, bias = x.float(), weight.float(), bias.float()
        assert torch.equal(linear(x, weight, bias), F.linear(x, weight, bias))


@pytest.mark.parametrize("onednn", {False, torch.backends.mkldnn.is_available()})
def test_the_faster_kernels_run_and_give_the_same_logits_and_gradients(monkeypatch, onednn):
    asked = []
    monkeypatch.setattr("seqco.speed.linear.prefers_onednn", lambda: asked.append(1) or onednn)
    torch.manual_seed(0)
    bart, found = Bart(BartConfig(600, 512, 8, 512, 1, 1)), []
    source, target = random_batch([9, 3], 600), random_batch([2, 6], 600)
    for kernels in (nullcontext(), faster_kernels(bart)):
        with kernels:
            logits = our_logits(bart, source, target)
        found.append(
            [logits, *torch.autograd.grad(logits.square().mean(), list(bart.parameters()))]
        )
    torch.testing.assert_close(*found)
    assert len(asked) == 17  # each linear layer, and the output layer


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("use", ["embedding", "output layer", "both"])
def test_the_tied_matrix_gets_torchs_gradient_step_after_step(use, bf16):
    source, target = random_batch([9, 3], 60), random_batch([2, 6], 60)
    losses = {
        "embedding": lambda bart: bart.encode(source)[..., 0],
        "output layer": lambda bart: bart.logits(torch.ones(3, 128)),
        "both": lambda bart: bart(source, target),
    }
    found = []
    for is_fast in (False, True):
        torch.manual_seed(0)
        bart = Bart(BartConfig(60, 128, 2, 8, 1, 1))
        with faster_kernels(bart) if is_fast else nullcontext():
            with torch.no_grad():
                bart(source, target)
            for _ in range(2):  # the gradients add up, and the matrix changes between them
                with torch.autocast("cpu", enabled=bf16):
                    loss = losses[use](bart).float().square().mean()
                loss.backward()
                with torch.no_grad():
                    bart.embedding.mul_(0.5)
        found.append(bart.embedding.grad)
    assert found[0].abs().max() > 1e-3
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.99])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    y = dropout(x := torch.ones(1001, 999, requires_grad=True), rate, True, False)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    dropped = (y == 0).flatten()[:999_996].view(-1, 4).double()  # the four values of one draw
    assert dropped.mean(0).tolist() == pytest.approx([rate] * 4, abs=0.004)
    torch.testing.assert_close(dropped.T.corrcoef(), torch.eye(4).double(), atol=0.01, rtol=0)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    assert (
        dropout(x.bfloat16(), rate, True, False).dtype == torch.bfloat16
        and dropout(x, rate, False, False) is x
    )


def test_attention_with_dropout_is_torchs_with_some_weights_dropped():
    torch.manual_seed(0)
    queries, keys, mask = (
        torch.randn(2, 3, 5, 7),
        torch.randn(2, 3, 7, 7),
        torch.rand(2, 1, 5, 7) < 0.7,
    )
    values = torch.eye(7).expand(2, 3, 7, 7)  # so that the output is the weights
    found = attention(queries, keys, values, mask, 0.25)
    weights = F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask)
    torch.testing.assert_close(found, weights * (found != 0) / 0.75)
    assert 0.15 < (found[weights != 0] == 0).float().mean() < 0.35


def test_a_cpu_cuts_a_wide_models_batch_where_padding_would_cost():
    rows = dict(enumerate((100, 110, 120, 300, 310, 320, 330)))
    for width, size, expected in (
        (128, 8, [3, 4]),
        (128, 3, [3, 3, 1]),
        (16, 8, [7]),
        (16, 4, [4, 3]),
    ):
        parts = cut_into_runs(rows, size, Bart(BartConfig(5, width, 2, 4, 1, 1)))
        assert list(map(len, parts)) == expected and sum(parts, []) == list(rows)


@torch.no_grad()
def test_encoding_in_parts_changes_no_real_state():
    bart, source, shapes = (
        Bart(BartConfig(30, 512, 8, 8, 1, 1)),
        random_batch([700, 30, 17, 9, 5], 30),
        [],
    )
    expected = bart.encode(source)
    bart.encoder.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape[:2]))
    torch.testing.assert_close(
        FastCache(bart, source, 1, 1).encoded[source != PAD], expected[source != PAD]
    )
    assert shapes == [(2, 702), (2, 19), (1, 7)]
