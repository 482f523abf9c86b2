"""A long document gets one summary, which is made of its parts' own sentences."""

import random
from pathlib import Path

import pytest
from helpers import WORDS, rows_of, write

import seqco
from seqco.__main__ import main
from seqco.summaries.condensing import condense
from seqco.summaries.foreign import is_foreign
from seqco.weights.tokenizer import learn_tokenizer

pytestmark = [pytest.mark.usefixtures("in_a_new_folder"), pytest.mark.filterwarnings("ignore")]
BYTES = learn_tokenizer([], 0)  # a token for each byte
OPENING = "The council met on Monday."
FILLER = "Members talked about the roads."
DECISION = "The library will close in June."


def test_the_opening_comes_first_a_repeat_comes_once_and_the_last_page_counts():
    parts = [f"{OPENING} {FILLER}", *[FILLER] * 20, f"{FILLER} {DECISION}"]
    assert condense(parts, parts, BYTES, 200) == f"{OPENING} {FILLER} {DECISION}"


def test_a_sentence_that_its_part_does_not_support_is_left_out():
    summaries = [OPENING, f"Call our helpline for support. {DECISION}"]
    assert condense([OPENING, DECISION], summaries, BYTES, 200) == f"{OPENING} {DECISION}"


def test_a_pronoun_stays_with_the_sentence_before_it():
    parts = ["Al spoke.", "Bo came late to the meeting. He resigned."]
    assert condense(parts, parts, BYTES, 30) == "Al spoke."
    assert condense(parts, parts, BYTES, 60) == " ".join(parts)


@pytest.mark.parametrize(
    "dependent",
    [
        "The firm sold a console later that year.",
        "The following year, sales fell.",
        "Two days later the firm closed.",
        "It closed.",
        "This is done by scoring each rule.",
        "These sold well.",
        "Such systems failed.",
    ],
)
def test_a_sentence_that_refers_back_never_follows_a_stranger(dependent):
    opening = "Shares were sold in 1986."
    parts = [opening, f"In 2001 came a new system, after long and costly work. {dependent}"]
    assert condense(parts, parts, BYTES, 70) == opening
    assert condense(parts, parts, BYTES, 200) == " ".join(parts)
    assert condense(parts, [opening, dependent], BYTES, 200) == opening


@pytest.mark.parametrize("seed", range(8))
def test_one_summary_never_passes_max_length(runs, seed):
    choose, model = random.Random(seed), seqco.load(runs["seqco"], device="cpu")
    sentences = [" ".join(choose.choices(WORDS, k=5)).capitalize() + "." for _ in range(30)]
    most = choose.randint(4, 20)
    summary = model.summarize(" ".join(sentences), max_source_length=30, max_length=most)
    assert summary and len(model.tokenizer.encode(summary)) + 1 <= most
    room = choose.randint(1, 200)
    assert 0 < len(condense(sentences, sentences, BYTES, room)) <= room


def test_the_room_grows_from_one_parts_summary_at_the_limit(runs):
    model = seqco.load(runs["seqco"], device="cpu")
    model = model.using(seqco.settings.Options(max_source_length=100, max_length=50))
    rooms = [model.room_for(["é" * 25] * parts, ["é" * 4]) for parts in (2, 4, 40)]
    assert rooms == [10, 20, 47]  # a part has 50 tokens, and a summary 10 with its marks


def test_by_part_tells_the_parts_apart(runs, capsys):
    halves = ["The cat sat on a red mat.", "A dog ran under the old tree."]
    model = seqco.load(runs["seqco"], device="cpu")
    limit = max(len(model.tokenizer.encode(" " + half)) for half in halves)
    first, second = model.summarize(halves)
    path = write(Path("x.txt"), " ".join(halves))
    words = ["generate", runs["seqco"], path, "--max-source-length", str(limit), "--by-part"]
    main(words)
    assert capsys.readouterr().out == f"[1/2] {first} [2/2] {second}\n"
    main([*words, "--out", "t.csv"])
    assert [(row["part"], row["output"]) for row in rows_of("t.csv")] == [
        ("1", first),
        ("2", second),
    ]


ENGLISH = [
    "She has pyelonephritis and hyponatraemia, and given ceftriaxone and ondansetron.",
    "Present: Oluwaseun Adeyemi, Priyanka Raghunathan, Krzysztof Wojciechowski. Rents will rise.",
    "Heat the ghee in a kadai. Add asafoetida and garam masala. Serve with chapatis or parathas.",
    "Pt c/o SOB x3d, hx COPD. Rx azithro 500mg PO. F/u 48h.",
    (
        "The council met on Monday and agreed to mend the bridge before the winter. Its leader "
        "read out a letter from the twin town, which offered to pay for half of the new deck. "
        "Совет утвердил бюджет на следующий год в понедельник вечером после долгих споров."
    ),
    "2019 4,100 3.5% 2020 4,300 4.1%",
    "",
]
FOREIGN = [
    "Der Gemeinderat hat am Montagabend den Haushalt für das kommende Jahr beraten.",
    "Le conseil a voté le budget lundi soir.",
    "De gemeenteraad heeft maandagavond de begroting goedgekeurd.",
    "Совет утвердил бюджет в понедельник.",
    "Совет купил в понедельник сорок новых iPhone и лицензии Microsoft Office.",
    "市议会周一批准了新桥的建设计划。",
]


def test_hard_english_is_not_foreign():
    assert [text for text in ENGLISH + FOREIGN if is_foreign(text)] == FOREIGN


def test_a_foreign_text_is_quoted_and_named(runs, monkeypatch, capsys):
    model = seqco.load(runs["seqco"], device="cpu")
    model.knows_only_english = True
    monkeypatch.setattr(seqco, "load", lambda *_, **__: model)
    texts = [ENGLISH[0], FOREIGN[1]]
    main(["generate", "x", write(Path("x.txt"), "\n".join(texts)), "--max-length", "60"])
    printed, told = capsys.readouterr()
    assert printed.splitlines()[1] == texts[1] and "line 1" not in told
    assert "x.txt, line 2 has text that is not in English" in told
    with pytest.warns(match="not in English.*text 2"):
        model.summarize(texts)
