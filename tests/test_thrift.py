import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import our_copy, our_logits, random_batch, reference_bart, their_logits

from seqco.bart import PAD, Bart, BartConfig
from seqco.speed.thrift import Dropout, attend, linear, pieces, speed_up


@torch.no_grad()
@pytest.mark.parametrize("outputs", [1024, 1035, 1031], ids=["blocks of 64", "blocks of 45", "a prime"])
@pytest.mark.parametrize("rows", [(1,), (2, 4), (9,), (5, 3), (16, 4), (65,)])
def test_linear_equals_torch(rows, outputs):
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(shape, dtype=torch.double) for shape in ((*rows, 256), (outputs, 256), outputs))
    torch.testing.assert_close(linear(x, weight, bias), F.linear(x, weight, bias))
    with torch.autocast("cpu", torch.bfloat16):  # where blocks would be cast anew at every step, and round twice
        x, weight, bias = x.float(), weight.float(), bias.float()
        assert torch.equal(linear(x, weight, bias), F.linear(x, weight, bias))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("checkpointing", [False, True])
def test_onednn_gives_the_same_logits_and_gradients(monkeypatch, checkpointing):
    monkeypatch.setattr("seqco.speed.thrift.prefers_onednn", lambda: True)
    torch.manual_seed(0)
    bart, source, target = (
        Bart(BartConfig(600, 512, 8, 512, 1, 1)),
        random_batch([9, 3], 600),
        random_batch([2, 6], 600),
    )
    found = []
    for model in (bart, speed_up(copy.deepcopy(bart), checkpointing)):
        logits = our_logits(model, source, target)
        found.append([logits, *torch.autograd.grad(logits.square().mean(), list(model.parameters()))])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.99])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropout, x = Dropout(), torch.ones(1001, 999, requires_grad=True)
    dropout.p = rate
    y = dropout(x)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    dropped = (y == 0).flatten()[:999_996].view(-1, 4).double()  # the four values of one draw
    assert dropped.mean(0).tolist() == pytest.approx([rate] * 4, abs=0.004)
    torch.testing.assert_close(dropped.T.corrcoef(), torch.eye(4).double(), atol=0.01, rtol=0)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    assert dropout(x.bfloat16()).dtype == torch.bfloat16 and torch.equal(dropout.eval()(x), x)


def test_attention_with_dropout_is_torchs_with_some_weights_dropped():
    torch.manual_seed(0)
    queries, keys, mask = torch.randn(2, 3, 5, 7), torch.randn(2, 3, 7, 7), torch.rand(2, 1, 5, 7) < 0.7
    values, dropout = torch.eye(7).expand(2, 3, 7, 7), Dropout()  # so that the output is the weights
    dropout.p = 0.25
    found = attend(queries, keys, values, torch.where(mask, 0.0, -torch.inf), dropout)
    weights = F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask)
    torch.testing.assert_close(found, weights * (found != 0) / 0.75)
    assert 0.15 < (found[weights != 0] == 0).float().mean() < 0.35


def test_pieces_are_cut_to_their_own_longest():
    tokens = random_batch([6, 1, 2, 3, 0], 300)  # and two control tokens each
    assert [piece.shape for piece in pieces(tokens, tokens != PAD, width=2**16)] == [(2, 8), (2, 5), (1, 2)]


def test_encoding_in_pieces_equals_transformers(monkeypatch):
    monkeypatch.setattr("seqco.speed.thrift.pieces", lambda tokens, mask, width: pieces(tokens, mask, 2**14))
    theirs = reference_bart().double()
    source, target = random_batch([4, 30, 17, 9, 5], 300), random_batch([3, 12, 7, 4, 4], 300)
    found = our_logits(speed_up(our_copy(theirs).double()), source, target)
    torch.testing.assert_close(found, their_logits(theirs, source, target))
