"""Documents as people have them, and what a quiz asks about."""

from pathlib import Path

import pytest
from helpers import ROOT, error_of, rows_of, write
from test_commands import MAINS

import copynet
from copynet.inference.outputs import Piece, spell, text_of
from copynet.quiz.picking import picks_in
from copynet.search import Action
from copynet.text.sources import encode_source
from copynet.vocabulary import CONTROL_WORDS, Vocabulary
from seqco.app.documents.formats import read_document
from seqco.app.documents.wrapped import plain_prose
from seqco.app.table.unsupported import unsupported
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import split_sentences
from seqco.summaries.summarizer import Summarizer

pytestmark = pytest.mark.usefixtures("in_a_new_folder")
KNOWN = "the black gone wind following total length liberty was".split()
VOCABULARY = Vocabulary([*CONTROL_WORDS, *KNOWN, "oslo"], 4, {}, {"oslo": "Oslo"})
PAGE = """---
title: Notes of 2031
---
# Rivers of Norland
The [Tarn Valley Railway](https://example.org/Places?rev=48213) opened in **1874**.[^1]
Its _chief_ <!-- Draft 7 -->
engineer<img alt="Route Map"> studied **osmosis** &amp; `salt`, ~~not Latin~~ at
<https://example.org/2207> home.

![Map](Figure_03.png "Route Map")

```python
x = 42
```

| Port | 9 |
|---|---|
| Ellery | 8 |

Ports
-----
12. **Note:** the ferry left Port Ellery
13. Saint Oren

<div><h1>Logo</h1>It <b>sank</b>.</div>
"""


def markdown_prose(text):
    return read_document(Path(write(Path("x.md"), text)))


def answers(text, terms=()):
    picks = [pick for part in picks_in(Example(text, terms=terms), VOCABULARY) for pick in part]
    assert all(pick.source.startswith(pick.answer, pick.answer_start) for pick in picks)
    return [pick.answer for pick in picks]


def test_markdown_is_its_prose_and_bold_terms_are_answers():
    text, terms = markdown_prose(PAGE)
    assert text.split("\n\n") == [
        "Rivers of Norland",
        (
            "The Tarn Valley Railway opened in 1874. Its chief engineer studied "
            "osmosis & salt, at https://example.org/2207 home."
        ),
        *("Port", "9", "Ellery", "8", "Ports"),
        "12. Note: the ferry left Port Ellery\n13. Saint Oren",
        "Logo",
        "It sank.",
    ]
    assert answers(text, terms) == ["Tarn Valley Railway", "1874", "osmosis", "Port Ellery"]
    assert answers("We took the Tarn Valley Railway north.", ("Tarn",)) == ["Tarn Valley Railway"]
    assert (
        markdown_prose("---\nIt rained.\n\n---\nIt hailed.")[0] == "It rained.\n\nIt hailed."
    )  # rules, not front matter


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Treatment, treat- \r\n  ment, re-\nsign, 1-\n2 and 12",
            "Treatment, treatment, re-sign, 1-2 and 12",
        ),
        (
            "Anglo-\nSaxon, 1914-\n18, pre-\nand post-war -\nyes",
            "Anglo-Saxon, 1914-18, pre- and post-war - yes",
        ),
        (
            "a 29-year-\nold with state-\nof-the-art care, if p is\n> 0.05",
            "a 29-year-old with state-of-the-art care, if p is > 0.05",
        ),
        (
            "a coop, a co-op, a co-\nop, long-\nterm, a long term, in-\nto, in to, into",
            "a coop, a co-op, a co-op, long-term, a long term, into, in to, into",
        ),
        (
            ">> It failed.\n> Buy one.\n\nYes, if\n>50% pay",
            ">> It failed.\n> Buy one.\n\nYes, if >50% pay",
        ),
        (
            "Mara: is the van\nbooked\nDr. Lee (chair): no\njo: ok",
            "Mara: is the van booked\nDr. Lee (chair): no\njo: ok",
        ),
        (
            "[09:15] Mara: hi\n[09:16] #Person2#: hello",
            "[09:15] Mara: hi\n[09:16] #Person2#: hello",
        ),
        (
            "buy the\nfollowing: a van\n\nType: O-\nName: Al",
            "buy the following: a van\n\nType: O-\nName: Al",
        ),
        (
            "Rivers of Norland\nThe longest river is the Aske.\n- a\nb",
            "Rivers of Norland\nThe longest river is the Aske.\n- a b",
        ),
    ],
)
def test_plain_text(text, expected):
    assert plain_prose(text) == expected


def test_an_abbreviation_before_a_number_ends_no_sentence():
    sentences = [
        "It reached No. 1 on Mar. 3, see pp. 4 and Art. 5.",
        "He said no.",
        "They like art.",
        "20 agree.",
    ]
    assert split_sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    "answer",
    """$4.5bn; US$1.29; £3 million; −63 °C; -5; two hundred; twenty-one;
    two and a half million; a thousand; two thirds;
    1/3; 2½; 1,200.50; 10 000; 0.5%; 12:30 pm; 1914–18; 2031-04-17; 3rd century BC; Oct. 6, 2008;
    4 May 1864; No. 1;
    King's College London; Dr Imre Sand; J. R. R. Tolkien; St. Louis; Apollo 11; Henry VIII; AT&T;
    Ludwig van Beethoven; COVID-19; Zoë Lefèvre;
    Food and Drug Administration; Weston-super-Mare; U.S. Navy;
    20th Century Fox; Theresa May""".split(";"),
)
def test_an_answer_is_whole(answer):
    answer = answer.strip()
    assert (
        answers(f"it was {answer} that day") == answers(f"It was, we think, {answer}.") == [answer]
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Black Friday falls late. Fishermen like it. Oslo does not.", ["Black Friday", "Oslo"]),
        ("Yesterday Edith Marlowe left. Following Napoleon, we left.", ["Edith Marlowe"]),
        ("see https://example.org/Places/2207 or [this](Figure_03.png) or Bo@x.org or `Run 7`", []),
        ("# The Tarn Valley in 1874\n3. buy the tickets now\n(4) see them", []),
        (
            (
                "a two-year plan for the anti-Nazi iPhone 6 of E. coli, minus 5, in "
                "the 12th and last year"
            ),
            [],
        ),
        ('we saw Gone with the Wind, "The Raven" and "A Night at the Opera" there', ["The Raven"]),
    ],
)
def test_what_is_not_whole_is_not_asked(text, expected):
    assert answers(text) == expected


def test_a_text_without_stops_gives_short_sources():
    text = " ".join(f"and so w{n} had {n}" for n in range(3000))
    [picks] = picks_in(Example(text), VOCABULARY)
    assert len(picks) == 3000 and all(
        len(one.source) < 1010 and f" {one.source} " in f" {text} " for one in picks[::50]
    )


def test_a_quiz_from_a_page():
    run, page = (
        str(ROOT / "tests/release-2-runs/copynet"),
        write(Path("x.md"), "# No\nIt was **osmosis** then."),
    )
    MAINS["copynet"](
        [
            "generate",
            run,
            page,
            "--documents",
            "--pick-answers",
            "3",
            "--most-questions",
            "1",
            "--out",
            "t.csv",
        ]
    )
    assert [(row["answer"], row["sentence"]) for row in rows_of(Path("t.csv"))] == [
        ("osmosis", "It was osmosis then.")
    ]
    assert "needs --pick-answers" in error_of(
        MAINS["copynet"], "generate", run, page, "--most-questions", 1
    )
    assert (
        len(
            copynet.load(run).generate(
                "It is 5.\n\nA cat of Oslo sang.", pick_answers=1, most_questions=1
            )
        )
        == 1
    )


@pytest.mark.parametrize(
    "out", [[], ["--out", "t.csv", "--resume"], ["--out", "t.jsonl", "--resume"]]
)
def test_a_job_counts_its_unsupported_summaries(out, runs, monkeypatch, capsys):
    monkeypatch.setattr(Summarizer, "text_of", lambda *_: "So, Smith left.")
    for _ in range(2):  # the second time, a table is finished already
        MAINS["seqco"](
            [
                "generate",
                runs["seqco"],
                write(Path("x.txt"), "Smith left\nJones left\nAl left\n"),
                *out,
            ]
        )
        assert "2 of 3 summaries hold a name or number" in capsys.readouterr().err


def test_a_saints_name_is_one_name():
    assert unsupported("He left St. Louis and Mt. Hood.", "He left Saint Louis.") == ["Mt. Hood"]


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ('"The total length" rose', 1, "the total"),
        ("It was: The total", 3, "the total"),
        ("The Oslo wind", 0, "the Oslo"),
    ]
    + [('It was "The Wind"', 3, "The Wind"), ("Black Friday was", 0, "Black Friday")],
)
def test_a_capital_that_came_from_a_words_place_is_dropped(text, start, expected):
    source = encode_source(Example(text), 100, False)
    path = [Action(("the",), False, 0)] * 2 + [
        Action(tuple(source.tokens[start : start + 2]), True, start)
    ]
    assert (
        text_of([Piece(spell(one, source, VOCABULARY), False) for one in path])
        == f"The the {expected}"
    )


def test_a_quiz_from_lecture_notes_asks_of_no_formula_reference_or_adverb(monkeypatch):
    monkeypatch.setitem(
        VOCABULARY.spellings, "moreover", "Moreover"
    )  # as a vocabulary may have learnt it
    notes = """As **Figure 1** and Table 2.3 show, it began in Oslo.

$$
E = 3 X + 42 Y
$$
Moreover, the term $K = 7$ fell in 1874. $$ Z = 99 Q $$ Unfortunately, we lost it near Italy.
"""
    assert (
        answers(*markdown_prose(notes))
        == answers(notes.replace("*", ""))
        == ["Oslo", "1874", "Italy"]
    )
    assert "42" not in markdown_prose(notes)[0]


@pytest.mark.parametrize("mark", ["12", "3,4", "¹²", "^12", "^(1–3)", "”7"])
def test_a_footnotes_number_ends_its_sentence(mark):
    sentences = [
        f"Prices rose sharply.{mark}",
        "The board saw Fig.2 Left, No.1 Road and version 3.12 Beta.",
    ]
    assert split_sentences(" ".join(sentences)) == sentences
