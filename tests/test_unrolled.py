"""The numbers of docs/seqcopynet.md are what the package computes from its made-up choices."""

import math
import re

import pytest
import torch
from brute_force import END_WORD, all_paths, log_prob
from helpers import ROOT

import copynet.search
from benchmarks import unrolled
from copynet.copying import SeqCopyNet, span_log_probs
from copynet.decoding import Decoding
from copynet.marginal import marginal_loss
from copynet.search import Beam, fill_beams, search
from copynet.seq2seq import IMPOSSIBLE, Config
from copynet.spans import build_target, gold_loss
from copynet.text.sources import encode_source
from copynet.vocabulary import CONTROL_WORDS, END, Vocabulary
from seqco.common.reading.examples import Example

PAGE = (ROOT / "docs/seqcopynet.md").read_text("utf-8")
GENERATED = ["dies", "pioneer", "the"]
VOCABULARY = Vocabulary([*CONTROL_WORDS, *GENERATED, *unrolled.SOURCE], 5, {}, {})
SOURCE = encode_source(Example(" ".join(unrolled.SOURCE)), limit=100, tokenized=False)
SUMMARY = ["ada", "lovelace", "dies"]


class MadeUp(SeqCopyNet):
    """It looks its choices up. Its memory is the number of the beginning that it has read."""

    def __init__(self):
        super().__init__(Config(len(VOCABULARY.words), VOCABULARY.output_size, 2, 2, 2))
        self.beginnings = [[]]
        del self.copier, self.readout  # so that the real `actions` calls the methods below

    def encode(self, words, tags, mask):
        encoded, _ = super().encode(words, tags, mask)
        return encoded, torch.zeros(1, 1)

    def read(self, words, memory, source):
        memories = torch.zeros(*words.shape, 1)
        for row, ids in enumerate(words.tolist()):
            beginning = self.beginnings[int(memory[row])]
            for step, word in enumerate(ids):
                if word != END:
                    beginning = [*beginning, VOCABULARY.words[word]]
                memories[row, step] = len(self.beginnings)
                self.beginnings.append(beginning)
        return memories, torch.zeros(*words.shape, len(unrolled.SOURCE))

    def choices(self, memory):
        """For the steps of the only sentence."""
        beginnings = [self.beginnings[int(number)] for number in memory[0]]
        return [unrolled.CHOICES[" ".join(words)] for words in beginnings]

    def copier(self, memory, attention, source):
        steps = self.choices(memory)
        gate = torch.tensor([[[step.gate] for step in steps]]).logit().clamp(min=IMPOSSIBLE)
        start = logs_of([step.start for step in steps], unrolled.SOURCE)
        end = logs_of([step.end for step in steps], unrolled.SOURCE)
        return gate, span_log_probs(start, end, self.config.longest_span)

    def readout(self, memory):
        steps = self.choices(memory)
        return logs_of([step.words for step in steps], ["(end)", "(unknown)", *GENERATED])


def logs_of(distributions, words):
    rows = [[distribution.get(word, 0.0) for word in words] for distribution in distributions]
    return torch.tensor([rows]).log().clamp(min=IMPOSSIBLE)


def run():
    target = build_target([SOURCE.tokens], [SUMMARY], VOCABULARY, longest=5)
    return MadeUp()(*VOCABULARY.tensors([SOURCE], "cpu"), target.previous), target


def test_the_actions_at_step_0():
    actions, _ = run()
    generate = actions.generate[0].exp()
    copy = actions.copy[0].exp()
    assert copy[0, 1, :2].tolist() == pytest.approx([0.2, 0.4])
    assert generate[0, VOCABULARY.index["pioneer"]].item() == pytest.approx(0.14)
    torch.testing.assert_close(generate.sum(1) + copy.sum((1, 2)), torch.ones(4))


def test_both_objectives():
    actions, target = run()
    paths = all_paths(SOURCE.tokens, SUMMARY, GENERATED, longest=5)
    each = [log_prob(path, actions, target).exp().item() for path in paths]
    assert each == pytest.approx([0.108, 0.288])
    assert gold_loss(actions, target).item() == pytest.approx(-math.log(0.288))
    assert marginal_loss(actions, target).item() == pytest.approx(-math.log(0.396))


@pytest.mark.parametrize("step", range(4))
def test_the_recursion(step):
    actions, target = run()
    later = actions._replace(generate=actions.generate[:, step:], copy=actions.copy[:, step:])
    rest = build_target([SOURCE.tokens], [SUMMARY[step:]], VOCABULARY, longest=5)
    [shown] = re.findall(rf"(?m)^R{step} .*= ([\d.]+)  ", PAGE)
    assert marginal_loss(later, rest).item() == pytest.approx(-math.log(float(shown)))


def test_the_pages_arithmetic():
    sums = re.findall(r"((?:[\d.]+ [+×/] )+[\d.]+) = (\d\.\d+)", PAGE)
    assert len(sums) >= 10
    for left, right in sums:
        assert eval(left.replace("×", "*")) == pytest.approx(float(right))


def test_the_search_makes_the_pages_trace(monkeypatch):
    trace = []

    def fill_and_record(beams, candidates, parents):
        fill_beams(beams, candidates, parents)
        [beam] = beams
        wide = Beam(SOURCE, VOCABULARY, Decoding(beam=100))  # it has room for every candidate
        fill_beams([wide], candidates, parents)
        fates = {kept.words: "kept" for kept in beam.live}
        fates |= {finished.words: "finished" for finished in beam.finished}
        for candidate in wide.finished + wide.live:
            text = " ".join(candidate.words).replace(END_WORD, "(end)")
            probability = round(math.exp(candidate.log_prob), 5)
            fate = fates.get(candidate.words, "dropped")
            trace.append((text, probability, fate))

    monkeypatch.setattr(copynet.search, "fill_beams", fill_and_record)
    [ranked] = search(MadeUp(), VOCABULARY, [SOURCE], Decoding(beam=2))
    assert ranked[0].words == (*SUMMARY, END_WORD)

    rows = re.findall(r"(?m)^[\d ] +(\w.*?)  .*?([\d.]+) +(kept|dropped|finished)$", PAGE)
    shown = [(text, float(p), fate) for text, p, fate in rows]
    assert sorted(trace) == sorted(shown)


def test_the_picture_draws():
    [axes] = unrolled.draw().axes
    assert "copy: 0.8" in [text.get_text() for text in axes.texts]
