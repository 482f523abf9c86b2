"""What a GPU would be asked to do, which a CPU can check."""

from unittest.mock import patch

import pytest
import torch
from helpers import our_copy, random_batch, reference_bart

from benchmarks.counts import counts
from seqco.bart import EOS, PAD, Bart, BartConfig
from seqco.contrast import PAIRS, SeqCo
from seqco.decoding import Decoding
from seqco.search import ranked_hypotheses, sample
from seqco.speed.thrift import speed_up


def test_how_often_python_waits():
    assert [waits for _, _, waits in counts(layers=1).values()] == [1 / 8, 1 / 8, 1, 1]


@pytest.mark.parametrize("seed", range(6))
def test_a_gpus_branches_give_the_same_results(seed):
    theirs = reference_bart(seed, vocab_size=24)
    theirs.final_logits_bias[0, EOS] += seed % 3
    bart, source, noise = speed_up(our_copy(theirs)).double(), random_batch([11, 2, 6, 9], 24), torch.rand(4, 30)

    def results():
        ranked = ranked_hypotheses(bart, source, Decoding(1 + seed % 4, max_length=30, early_stopping=seed % 2 == 0))
        tokens = [[ids for _, ids in row] for row in ranked]
        return tokens, sample(bart, source, noise), round(SeqCo(bart, {}).eval()(source, source)["nll"].item(), 3)

    expected = results()
    with patch.object(torch.Tensor, "is_cpu", False):
        assert results() == expected


def test_no_tensor_is_made_on_the_wrong_device():
    """The meta device has shapes and no values. Mixing its tensors with a CPU's is an error, as it is for a GPU."""
    seqco = SeqCo(speed_up(Bart(BartConfig(30, 16, 2, 16, 1, 1))), dict.fromkeys(PAIRS, 1.0)).to("meta")
    seqco.bart.set_dropout(0.1)
    x = random_batch([5, 2], 30).to("meta")
    with torch.fx.experimental._config.patch(meta_nonzero_assume_all_nonzero=True):
        seqco.loss(seqco(x, x, x)).backward()
    assert seqco.bart.embedding.grad.is_meta and seqco.bart.decode(x, seqco.bart.encode(x), x != PAD).is_meta
    for search in (
        lambda: sample(seqco.bart, x, x.float()[:, :5]),
        lambda: ranked_hypotheses(seqco.bart, x, Decoding(2, 1, 3, 7, 2)),
    ):
        with pytest.raises(NotImplementedError, match="copy out of meta") as stopped:  # only to read the result
            search()
        assert "tolist()" in str(stopped.traceback[-1].statement)
