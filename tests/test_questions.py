"""Raw text in, readable text out."""

import itertools

import pytest
from helpers import ROOT, error_of, write
from hypothesis import given
from hypothesis import strategies as st
from test_commands import MAINS

import train_copynet
from copynet.inference.outputs import Output, Piece, result_of, spell, text_of
from copynet.quiz.asker import quiz
from copynet.quiz.picking import picks_in
from copynet.search import Action
from copynet.text.answers import find_answer
from copynet.text.sources import checked, encode_source
from copynet.text.treebank import join_words, split_words, tokens_of
from copynet.vocabulary import CONTROL_WORDS, Vocabulary
from seqco.common.inference.models import Result
from seqco.common.reading.examples import Example


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Who didn't see O'Neill's dog?", "who did n't see o'neill 's dog ?"),
        (
            'She said "no" (twice) in the U.S. today.',
            "she said `` no '' -lrb- twice -rrb- in the u.s. today .",
        ),
        (
            "Mr. J. Doe paid $1,200.50, or 3%, at 9:30.",
            "mr. j. doe paid $ 1,200.50 , or 3 % , at 9:30 .",
        ),
        ("The well-known twins’ 1914–18 “diary”", "the well-known twins ' 1914 -- 18 `` diary ''"),
        ("I cannot read <unk> or </s>", "i can not read <unk> or </s>"),
    ],
)
def test_treebank_tokens_and_back(text, tokens):
    assert tokens_of(text) == tokens.split() == tokens_of(tokens)
    assert join_words(split_words(text)) == text


@given(st.text())
def test_no_character_is_lost_and_no_token_has_a_space(text):
    words = split_words(text)
    assert all(
        text.startswith(word.text, word.start) or text[word.start] in "-`'" for word in words
    )
    assert all(word.token and " " not in word.token for word in words)
    if not set(text) & set("-`'"):
        assert "".join("".join(word.text for word in words).split()) == "".join(text.split())


@pytest.mark.parametrize("piece", ["a", "a.", "'", "1,", "<"])
def test_a_long_text_with_no_space(piece):
    assert (
        "".join(word.text for word in split_words(piece * 100_000)).replace('"', "''")
        == piece * 100_000
    )


def test_the_answers_sentence_is_found_and_tagged():
    text = "Art is long. Dr. Lee threw a party for modern art in Oslo. It rained."
    source = encode_source(checked(Example(text, answer="modern art"), True), 100, False)
    assert " ".join(source.tokens) == "dr. lee threw a party for modern art in oslo ."
    assert "".join(source.tags["answer"]) == "OOOOOOBIOOO"
    assert " ".join(source.tags["distance"]) == "-6 -5 -4 -3 -2 -1 0 0 1 2 3"
    assert [n for n, tag in enumerate(source.tags["case"]) if tag == "UP"] == [0, 1, 9]
    assert (
        checked(Example(text, answer="art"), True).answer_start == 33
    )  # neither "Art" nor "party"
    assert checked(Example(text, answer="long. Dr"), True).source.endswith("Oslo.")


@pytest.mark.parametrize("position", [0, 3, 50, 98])
def test_the_answer_stays_inside_the_cut(position):
    example = Example(" ".join(f"w{n}" for n in range(100)), answer=f"w{position} w{position + 1}")
    source = encode_source(checked(example, True), 7, False)
    assert source.was_cut and len(source.words) == 7
    assert [
        token for token, tag in zip(source.tokens, source.tags["answer"]) if tag != "O"
    ] == example.answer.split()


def test_tags_stay_aligned_across_a_no_break_space():
    example = Example("in 1\xa01/2 days", tags=("O B I", "UP LOW LOW", "IN CD NNS", ""))
    source = encode_source(checked(example, True), 100, False)
    assert [word.text for word in source.words] == ["In", "1\xa01/2", "days"]
    assert list(source.tags) == ["answer", "case", "pos", "ending", "distance"]
    assert source.tags["ending"] == ["in", "0/0", "ays"]


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (Example("a cat", answer="dog"), "not in its sentence"),
        (Example("a cat"), "answer is missing"),
        (Example("a cat", answer="dog", answer_start=2), "not in its sentence"),
        (Example("a cat", tags=("B", "", "", "")), "differ in number"),
    ],
)
def test_unusable_examples_name_their_line(example, message):
    with pytest.raises(ValueError, match=f"line 7: .*{message}"):
        checked(example._replace(place="line 7"), True)


def test_a_question_looks_typed():
    vocabulary = Vocabulary([*CONTROL_WORDS, "the", "english"], 4, {}, {"english": "English"})
    source = encode_source(Example("The NATO base (est. 1952–60) is McCoy's."), 100, False)
    path = [Action((word,), False, 0) for word in ("which", "english")]
    path += [Action(tuple(source.tokens[:3]), True, 0), Action(tuple(source.tokens[3:10]), True, 3)]
    path += [
        Action((CONTROL_WORDS[1],), False, source.tokens.index("mccoy")),
        Action(("'s",), False, 0),
    ]
    path += [Action((word,), False, 0) for word in ("nato", "?")]
    pieces = [Piece(spell(action, source, vocabulary), action.copied) for action in path]
    result = result_of([Output(pieces)], show_spans=True)
    assert text_of(pieces) == "Which English the NATO base (est. 1952–60) McCoy's NATO?"
    assert result.text == "Which English [the NATO base] [(est. 1952–60)] McCoy's NATO?"
    assert (
        result.scored == "which english the nato base -lrb- est . 1952 -- 60 -rrb- mccoy 's nato ?"
    )
    assert result.word_counts == {"generated": 6, "copied alone": 0, "copied in spans": 10}


@pytest.mark.parametrize("copies", list(itertools.product([False, True], repeat=3)))
def test_brackets_change_no_space(copies):
    for text in ("Peck made it", "Years 1952–60"):
        first, second, *rest = split_words(text)
        pieces = list(map(Piece, [[first], [second], rest], copies))
        assert text_of(pieces, show_spans=True).replace("[", "").replace("]", "") == text


@pytest.mark.parametrize(
    ("answer", "offset", "expected"),
    [
        ("the mill", 50, 50),
        ("the mill", 51, 50),
        (" the mill", 50, 50),
        ("the mill", 20, 16),
        ("The Mill", 999, 50),
        ("the mill", -1, 16),
    ],
)
def test_the_occurrence_nearest_the_offset(answer, offset, expected):
    example = Example(
        "The baker built the mill in 1831. Her son rebuilt the mill in 1870.", (), answer, offset
    )
    assert find_answer(example) == (expected, expected + 8)


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("the baker’s\nmill", "the baker's mill"),
        ("old\u200b mill", "old mill"),
        ("cafe\u0301  Zoë", "café zoë"),
        ("1952–60", "1952-60"),
        ("ﬁrst “mill”", 'first "mill"'),
        ("10\xa0km", "10 km"),
    ],
)
def test_an_answer_as_a_person_types_it(written, typed):
    found = checked(Example(f"It rained. We saw {written} then. It snowed.", answer=typed), True)
    assert (found.source, found.answer, found.answer_start) == (
        f"We saw {written} then.",
        written,
        7,
    )


def test_picks_by_hand():
    vocabulary = Vocabulary([*CONTROL_WORDS, "the", "in", "it"], 4, {}, {})
    text = "The Bank of England lent $3.5 million to Dr. O'Neill on 4 May 1864.[2] "
    text += "In 1900 two Oslo firms failed. Oslo grew 5%."
    [found] = picks_in(Example(text), vocabulary)
    assert [one.answer for one in found] == [
        "Bank of England",
        "$3.5 million",
        "Dr. O'Neill",
        "4 May 1864",
        "1900",
        "two",
        "Oslo",
        "5%",
    ]
    assert all(one.source.startswith(one.answer, one.answer_start) for one in found)


def test_a_quiz_has_the_surest_questions_of_each_paragraph_once_and_in_order():
    def asked(*scores):
        rows = [{"output": f"Q{score // 2}", "score": score} for score in scores]
        return [
            (Example("", answer=str(row["score"])), Result(row["output"], row["output"], [row]))
            for row in rows
        ]

    paragraphs = [asked(1, 6, 7, 3), asked(9, 7)]
    for most, expected in ((None, ["7 Q3", "3 Q1", "9 Q4"]), (2, ["7 Q3", "9 Q4"])):
        assert [
            f"{row['answer']} {row['output']}" for row in quiz(paragraphs, 2, most).rows
        ] == expected
    assert quiz([[]], 2, None).remarks


def test_the_error_counts_the_answers_that_are_not_in_their_sentences(tmp_path):
    rows = [f"It opened in May.,When?,{answer}" for answer in ("May", "June", "May", "July")]
    file = write(tmp_path / "x.csv", "\n".join(["context,question,answer", *rows]))
    run = ROOT / "tests/release-2-runs/copynet"
    for main, *words in (
        (MAINS["copynet"], "evaluate", run, file),
        (MAINS["copynet"], "generate", run, file),
        (train_copynet.main, "--train", file, "--test", file, "--out", tmp_path / "run"),
    ):
        assert f"2 examples cannot be used. The first is {file}, line 3" in error_of(main, *words)
