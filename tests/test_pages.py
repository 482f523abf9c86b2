"""Each one-page script computes what the package does, from the same weights."""

import itertools

import pytest
import torch
from helpers import our_copy, random_batch, reference_bart
from test_copying import sources_of

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.search import search
from copynet.seq2seq import Config
from copynet.spans import build_target, gold_loss
from copynet.vocabulary import CONTROL_WORDS, Vocabulary
from examples import minimal_copynet, minimal_seqco
from seqco.bart import PAD
from seqco.contrast import SeqCo

VOCABULARY = Vocabulary([*CONTROL_WORDS, "a", "b", "c"], 5, {}, {})
PAGE_NAMES = {
    "bart.": "online.bart.",
    "target_bart.": "target.bart.",
    "contrast.projection.": "online.projection.",
    "contrast.target_projection.": "target.projection.",
    "contrast.similarity.align.": "align.",
}


def page_name(name):
    [prefix] = [prefix for prefix in PAGE_NAMES if name.startswith(prefix)]
    return PAGE_NAMES[prefix] + name.removeprefix(prefix)


def test_the_seqco_page_has_the_packages_loss_gradients_and_moving_average():
    package = SeqCo(our_copy(reference_bart(vocab_size=30)), {"y-gen": minimal_seqco.WEIGHT})
    with torch.no_grad():
        for weight in package.parameters():  # so that the two networks differ
            weight += 0.05 * torch.randn_like(weight)
    page = minimal_seqco.SeqCo(our_copy(reference_bart(vocab_size=30)))
    weights = {page_name(name): weight for name, weight in package.state_dict().items()}
    assert not page.load_state_dict(weights, strict=False).unexpected_keys

    x, y, gen = (random_batch(lengths, 30) for lengths in ([14, 3, 8], [2, 6, 4], [5, 0, 7]))
    sums = package(x, y, gen)
    expected = package.loss({"nll": sums["nll"] / (y != PAD).sum(), "y-gen": sums["y-gen"] / 3})
    found = page(x, y, gen)
    torch.testing.assert_close(found, expected)
    for model, loss in ((page, found), (package, expected)):
        loss.backward()
        model.update_target()
    for name, weight in package.named_parameters():
        its = page.get_parameter(page_name(name))
        torch.testing.assert_close((its, its.grad), (weight, weight.grad))


@pytest.mark.parametrize("seed", range(5))
def test_the_copynet_page_has_the_packages_loss_gradients_and_greedy_output(seed):
    torch.manual_seed(seed)
    config = Config(5, 5, 6, 8, 5)
    package = SeqCopyNet(config)
    with torch.no_grad():
        for weight in package.parameters():
            weight *= 3
    page = minimal_copynet.SeqCopyNet(config, VOCABULARY)
    weights = package.state_dict()
    page.load_state_dict({name.removeprefix("copier."): weights[name] for name in weights})

    sources = sources_of("a x y z b c q r", "x c")
    words = [source.tokens for source in sources]
    targets = ["b x y z b c q r a".split(), "x a c".split()]
    target = build_target(words, targets, VOCABULARY, 5)
    expected = gold_loss(package(*VOCABULARY.tensors(sources, "cpu"), target.previous), target)
    found = page.loss(words, targets)
    torch.testing.assert_close(found, expected.sum())
    found.backward()
    expected.sum().backward()
    for name, weight in package.named_parameters():
        its = page.get_parameter(name.removeprefix("copier."))
        torch.testing.assert_close(its.grad, weight.grad, atol=1e-4, rtol=1e-4)

    with torch.no_grad():  # the package never ends an output before its first word
        for model in (page, package):
            model.readout.words.bias[0] = -50
    [[best]] = search(package, VOCABULARY, sources[:1], Decoding(beam=1, max_length=30))
    shown = [f"[{' '.join(one.words)}]" if one.copied else one.words[0] for one in best.path]
    lengths = itertools.accumulate(len(one.words) for one in best.path)
    actions = 1 + sum(length < minimal_copynet.LONGEST_SUMMARY for length in lengths)
    assert page.summarize(words[0]) == " ".join(shown[:actions])  # which end at the page's limit
