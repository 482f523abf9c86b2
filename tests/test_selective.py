import pytest
import torch

from copynet.decoding import Decoding
from copynet.marginal import marginal_loss
from copynet.search import search
from copynet.selective import OpenVocabulary, SelectiveCopyNet, follow
from copynet.seq2seq import Config
from copynet.spans import build_target
from copynet.text.forms import base_form, with_base_forms
from copynet.text.sources import encode_source
from copynet.vocabulary import CONTROL_WORDS, UNKNOWN
from seqco.common.reading.examples import Example

VOCABULARY = OpenVocabulary([*CONTROL_WORDS, "a", "walk"], 3, {"case": ["LOW", "UP"]}, {})
variants = pytest.mark.parametrize("copy", ["span", "word"])


def build(copy):
    torch.manual_seed(0)
    model = SelectiveCopyNet(
        Config(4, 3, 6, 8, 5, (3,), copy, 3, selective_read=True, base_forms=True)
    )
    with torch.no_grad():
        for weight in model.parameters():
            weight *= 3
    return model.eval()


def source_of(text):
    return with_base_forms(encode_source(Example(text), 100, False), VOCABULARY.index)


def run(model, texts, targets):
    sources = list(map(source_of, texts))
    target = build_target(
        [one.tokens for one in sources], targets, VOCABULARY, model.config.longest_copy
    )
    return model(*VOCABULARY.tensors(sources, torch.device("cpu")), target.previous), target


def test_the_place_follows_the_words_by_hand():
    same = torch.tensor([[[word == other for other in "xyxz"] for word in "xyqxz"]]).float()
    expected = [[0.5, 0, 0.5, 0], [0, 1, 0, 0], [0, 1, 0, 0], [1 / 32, 0, 31 / 32, 0], [0, 0, 0, 1]]
    torch.testing.assert_close(follow(same, torch.zeros(1, 4)), torch.tensor([expected]))


@variants
def test_actions_sum_to_one_ignore_padding_and_train_every_weight(copy):
    model, texts, targets = (
        build(copy),
        ["x walked y x a", "y", "a took"],
        [["x", "walk", "y"], ["q"], ["take", "a"]],
    )
    actions, target = run(model, texts, targets)
    total = actions.generate.exp().sum(2) + actions.copy.exp().sum((2, 3))
    torch.testing.assert_close(total, torch.ones_like(total))
    alone = [marginal_loss(*run(model, [text], [words])) for text, words in zip(texts, targets)]
    torch.testing.assert_close(loss := marginal_loss(actions, target), torch.cat(alone))
    loss.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@variants
@torch.no_grad()
def test_an_unpruned_beam_equals_the_marginal(copy):
    model, text = build(copy), "x walked x y"
    [found] = search(model, VOCABULARY, [source_of(text)], Decoding(beam=10_000, max_length=3))
    targets = [
        ["q" if word == CONTROL_WORDS[UNKNOWN] else word for word in one.words[:-1]]
        for one in found
    ]
    assert len(targets) == 6 + 6**2 + 6**3
    expected = -marginal_loss(*run(model, [text] * len(targets), targets))
    torch.testing.assert_close(
        torch.tensor([one.log_prob for one in found]), expected, atol=1e-4, rtol=1e-5
    )


def test_base_forms_by_hand():
    known = {"hope", "hop", "stop", "carry", "walk", "reach", "mas", "unite"}
    words = "hoped stopped carried walks reaches took mass zapped".split()
    assert [base_form(word, known) for word in words] == [
        "hope",
        "stop",
        "carry",
        "walk",
        "reach",
        "take",
        None,
        None,
    ]
    source = with_base_forms(encode_source(Example("United walked"), 100, False), known)
    assert (source.tokens, source.origins) == (["united", "walked", "walk"], (1,))


@torch.no_grad()
def test_the_memory_counts_the_words_that_were_written():
    model = build("span")
    source, memory = model.encode(*VOCABULARY.tensors([source_of("x y z")], torch.device("cpu")))
    memory, _ = model.read(torch.tensor([VOCABULARY.ids_of("xqzx")]), memory, source)
    assert model.parts(memory)[2][0].tolist() == [[1, 0, 0], [1, 0, 0], [1, 0, 1], [2, 0, 1]]
