import random

import numpy as np
import pytest
import sacrebleu
from helpers import WORDS
from rouge_score.rouge_scorer import RougeScorer

from seqco.common.examples import Example
from seqco.common.scores import ROUGES, Scorer, check_references
from seqco.common.sentences import split_sentences


def texts(seed, count=40):
    choose = random.Random(seed)

    def sentence():
        return " ".join(choose.choices([*WORDS[2:6], "running", "runs", "cats", "it's"], k=8)).capitalize() + "."

    return [[sentence() for _ in range(choose.randint(1, 3))] for _ in range(count)]


def test_scores_equal_the_packages_own():
    outputs, first, second = texts(0), texts(1), texts(2)
    found = Scorer([(" ".join(a), "\n".join(b)) for a, b in zip(first, second)]).scores(list(map(" ".join, outputs)))
    oracle = RougeScorer(ROUGES, use_stemmer=True)
    each = [oracle.score_multi(["\n".join(a), "\n".join(b)], "\n".join(o)) for o, a, b in zip(outputs, first, second)]
    expected = {name: 100 * np.mean([scores[name].fmeasure for scores in each]) for name in ROUGES}
    outputs, *references = ([" ".join(text) for text in system] for system in (outputs, first, second))
    assert found == pytest.approx(expected | {"bleu": sacrebleu.corpus_bleu(outputs, references).score})
    assert found["bleu"] > 1 and found["rougeLsum"] > found["rougeL"]


def test_the_posters_bleu_by_hand():
    scorer = Scorer([["a b c d e ?"]], tokenized=True)
    assert scorer.scores(["a b c d e?"])["bleu"] == pytest.approx(100 * np.exp(1 - 6 / 5) * (1 / 5) ** 0.25)
    assert scorer.scores(["a b c x e ?"])["bleu"] == 0  # no smoothing


def test_limited_recall_by_hand():
    assert Scorer([["a b c d"]], limited_recall=True).scores(["a x b y c d"])["rouge1"] == 50


@pytest.mark.parametrize(
    ("text", "other"), [("кошка спит дома в 2020", "собака ест мясо на 2020"), ("猫在家睡觉", "狗吃肉在外")]
)
def test_other_alphabets(text, other):
    scorer = Scorer([[text]])
    assert scorer.scores([text]) == pytest.approx(dict.fromkeys([*ROUGES, "bleu"], 100))
    assert scorer.scores([other])["rouge1"] == pytest.approx(20) and "tok:unicode" in scorer.signature()


def test_intervals_and_the_paired_test():
    scorer = Scorer([["a"]] * 400)
    outputs = ["a"] * 200 + ["b"] * 200
    report = scorer.report(outputs, against=["b"] * 12 + outputs[12:])
    assert report["intervals"]["rouge1"] == pytest.approx([45.1, 54.9], abs=0.6)  # 50 ± 1.96 × 2.5
    # Three points are well inside that interval, but the pairing shows that they are no accident.
    assert report["against"]["difference"]["rouge1"] == 3 and report["against"]["p"]["rouge1"] < 0.01
    assert scorer.report(outputs, against=outputs[::-1])["against"]["p"]["rouge1"] == 1
    assert scorer.report(outputs) == scorer.report(outputs)


def test_novel_ngrams_by_hand():
    assert Scorer([["x"]]).novel_ngrams(["A b x d"], ["a b c d"]) == pytest.approx({"1": 25, "2": 200 / 3, "3": 100})


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. J. Doe left the U.S. on 3.5 legs, e.g. these.", '"Why?"', "It is 5.[2]", "Yes"],
        ["mr. doe said `` no . ''", "why ?", "the u.s. won ."],
    ],
)
def test_sentences(sentences):
    assert split_sentences(" ".join(sentences)) == sentences == split_sentences("\n".join(sentences))


def test_a_huge_reference_is_refused():
    with pytest.raises(ValueError, match="line 2: .*3,000 words"):
        check_references([Example("x", ("a," * 3001,), place="line 2")])
