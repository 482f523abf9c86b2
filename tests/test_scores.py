import random
import unicodedata
from functools import partial

import numpy as np
import pytest
import sacrebleu
from helpers import WORDS
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from copynet.text.scoring import TokenScorer
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import sentence_ends, split_sentences
from seqco.common.scoring.metrics import ROUGES, Scorer, text_scorer
from seqco.common.scoring.texts import scorable


def texts(seed, count=40):
    choose = random.Random(seed)

    def sentence():
        return (
            " ".join(
                choose.choices([*WORDS[2:6], "running", "runs", "cats", "it's"], k=8)
            ).capitalize()
            + "."
        )

    return [[sentence() for _ in range(choose.randint(1, 3))] for _ in range(count)]


def test_scores_equal_the_packages_own():
    outputs, first, second = texts(0), texts(1), texts(2)
    found = Scorer([(" ".join(a), "\n".join(b)) for a, b in zip(first, second)]).scores(
        list(map(" ".join, outputs))
    )
    oracle = RougeScorer(ROUGES, use_stemmer=True)
    each = [
        oracle.score_multi(["\n".join(a), "\n".join(b)], "\n".join(o))
        for o, a, b in zip(outputs, first, second)
    ]
    expected = {name: 100 * np.mean([scores[name].fmeasure for scores in each]) for name in ROUGES}
    outputs, *references = (
        [" ".join(text) for text in system] for system in (outputs, first, second)
    )
    assert found == pytest.approx(
        expected | {"bleu": sacrebleu.corpus_bleu(outputs, references).score}
    )
    assert found["bleu"] > 1 and found["rougeLsum"] > found["rougeL"]


def test_the_posters_bleu_by_hand():
    scorer = Scorer([["a b c d e ?"]], tokenized=True)
    assert scorer.scores(["a b c d e?"])["bleu"] == pytest.approx(
        100 * np.exp(1 - 6 / 5) * (1 / 5) ** 0.25
    )
    assert scorer.scores(["a b c x e ?"])["bleu"] == 0  # no smoothing


def test_limited_recall_by_hand():
    assert Scorer([["a b c d"]], limited_recall=True).scores(["a x b y c d"])["rouge1"] == 50


@pytest.mark.parametrize(
    ("text", "other"),
    [("кошка спит дома в 2020", "собака ест мясо на 2020"), ("猫在家睡觉", "狗吃肉在外")],
)
def test_other_alphabets(text, other):
    scorer = Scorer([[text]])
    assert scorer.scores([text]) == pytest.approx(dict.fromkeys([*ROUGES, "bleu"], 100))
    assert (
        scorer.scores([other])["rouge1"] == pytest.approx(20)
        and "tok:unicode" in scorer.signature()
    )


def test_intervals_and_the_paired_test():
    scorer = Scorer([["a"]] * 400)
    outputs = ["a"] * 200 + ["b"] * 200
    report = scorer.report(outputs, against=["b"] * 12 + outputs[12:])
    assert report["intervals"]["rouge1"] == pytest.approx([45.1, 54.9], abs=0.6)  # 50 ± 1.96 × 2.5
    # Three points are well inside that interval, but the pairing shows that they are no accident.
    assert (
        report["against"]["difference"]["rouge1"] == 3 and report["against"]["p"]["rouge1"] < 0.01
    )
    assert scorer.report(outputs, against=outputs[::-1])["against"]["p"]["rouge1"] == 1
    assert scorer.report(outputs) == scorer.report(outputs)


def test_novel_ngrams_by_hand():
    assert Scorer([["x"]], sources=["a b c d"]).report(["A b x d"])[
        "novel_ngrams"
    ] == pytest.approx({"1": 25, "2": 200 / 3, "3": 100})


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. J. Doe left the U.S. on 3.5 legs, e.g. these.", '"Why?"', "It is 5.[2]", "Yes"],
        ["mr. doe said `` no . ''", "why ?", "the u.s. won ."],
    ],
)
def test_sentences(sentences):
    assert (
        split_sentences(" ".join(sentences)) == sentences == split_sentences("\n".join(sentences))
    )


def test_a_huge_reference_is_refused():
    with pytest.raises(ValueError, match="line 2: .*3,000 words"):
        scorable("x", [Example("x", ("a," * 3001,), place="line 2")])


@pytest.mark.parametrize(
    "sentences",
    [
        ["the u.s. mill of mr. doe shut.", "why?", "it rained... a lot, see bbc.co.uk."],
        ["मिल बंद हो गई।", "नगर ने लोग रखे।"],
        ["هل أغلقت المطحنة؟", "نعم."],
        ["他说：「桥通了。」", "好！"],
        ["Yahoo! bought it for approx. five at www.some.Site today."],
        ["a calif. man won ."],
    ],
)
def test_sentences_in_any_case_and_script(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


SENTENCES = ["The mill shut in May.", "The town hired forty people.", "A bridge opened."]


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
@pytest.mark.parametrize(
    "joint", [" ", "\n", "<q>", "<n>", " </t> <t> ", " </s> <s> ", " [X_SEP] ", "<br/>", "\u200b "]
)
def test_how_sentences_are_joined_changes_no_score(case, joint):
    output, reference = (case(joint.join(sentences)) for sentences in (SENTENCES[::-1], SENTENCES))
    expected = Scorer([[case("\n".join(SENTENCES))]]).scores([case("\n".join(SENTENCES[::-1]))])
    assert (
        Scorer([[reference]]).scores([output]) == expected
        and expected["rougeLsum"] == 100 > expected["rougeL"]
    )


def test_sentences_with_no_space_between():
    assert split_sentences("".join(SENTENCES)) == SENTENCES


SCRIPTS = [
    "abcdef",
    "aéèëçñ",
    "абвгдй",
    "αβγδέή",
    "कखगकिकी",
    "ابتثجح",
    "新的大桥今天",
    "あがぱカガー",
    "한국어글말뜻",
    "กขคงจฉ",
]
SCRIPT_TEXTS = st.sampled_from(SCRIPTS).flatmap(
    lambda letters: st.lists(st.text(letters, min_size=1, max_size=3), min_size=4, max_size=8).map(
        " ".join
    )
)
EXAMPLES = st.lists(
    st.tuples(SCRIPT_TEXTS, st.lists(SCRIPT_TEXTS, min_size=1, max_size=3)), min_size=1, max_size=4
)


@settings(max_examples=20)
@given(EXAMPLES, st.booleans(), st.booleans())
def test_a_score_depends_on_its_own_example_alone(examples, on_tokens, limited_recall):
    def statistics(examples, form="NFC"):
        spell = partial(unicodedata.normalize, form)
        scored = [Example("", tuple(map(spell, references))) for _, references in examples]
        scorer = (
            TokenScorer(scored, False, limited_recall)
            if on_tokens
            else text_scorer(scored, limited_recall)
        )
        return scorer.statistics(
            [unicodedata.normalize("NFC", text) for text, _ in examples]
        ), scorer

    examples = [(f"{output} {references[0]}", references) for output, references in examples]
    expected, _ = statistics(examples)
    assert (statistics(examples, "NFD")[0] == expected).all()
    assert (
        statistics([(output, references[::-1]) for output, references in examples])[0] == expected
    ).all()
    assert (np.concatenate([statistics([one])[0] for one in examples]) == expected).all()
    same, scorer = statistics([(references[0], references) for _, references in examples])
    assert scorer.totals(same) == pytest.approx([100] * 5)


@pytest.mark.parametrize(
    ("piece", "end"),
    [
        ("a.", None),
        ("aa.Aa", 3),
        (". ", 1),
        ("It is. ", 6),
        ("好。", 2),
        ("<q>", 3),
        ("。", None),
        ("@", None),
        ("?", None),
    ],
)
def test_splitting_a_long_text(piece, end):
    text = piece * 30_000 + "Ab"  # a quadratic rule would never finish
    expected = (
        [len(text) - 2]
        if piece == "。"
        else list(range(end, len(text) - 1, len(piece)))
        if end
        else []
    )
    assert sentence_ends(text) == [*expected, len(text)]


@pytest.mark.parametrize(
    "reference",
    [
        "Beyoncé's tour costs $4.5m, e.g. in the U.S.",
        "Việt Nam đã ký “hiệp định” trị giá 4.5 tỷ, hôm qua.",
        "The α-helix of Zoë's protein costs $4.5m—twice that.",
    ],
)
def test_bleu_is_sacrebleus_default_for_the_latin_alphabet(reference):
    output = reference.replace("4.5", "5.5").replace("'s", "")
    expected = sacrebleu.corpus_bleu([output], [[reference]]).score
    assert Scorer([[reference]]).scores([output])["bleu"] == pytest.approx(expected)
