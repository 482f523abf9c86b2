"""Documents in, a table out; and summaries that can be used as they are."""

import csv
import json
import random
import tracemalloc

import pytest
from helpers import WORDS, error_of, pipe, write
from test_commands import MAINS, both, from_python

import seqco
from seqco.common.cli.output_table import Sheet
from seqco.common.reading.examples import Example
from seqco.summaries.parts import even_parts
from seqco.summaries.summarizer import Summarizer
from seqco.summaries.unsupported import unsupported

pytestmark = pytest.mark.filterwarnings("ignore:.*sources")


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file)) if path.suffix == ".csv" else list(map(json.loads, file))


@both
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_folder_gives_a_row_for_each_document(kind, suffix, runs, tmp_path, capsys):
    files = {
        "a.txt": "the cat\r\nsat on\r\n",
        "b.txt": b"caf\xe9",
        "empty.md": "",
        "sub/été.TXT": "a dog ran",
        "x.pdf": "",
        ".hidden.txt": "a",
    }
    for name, content in files.items():
        write(tmp_path / "in" / name, content)
    out = tmp_path / f"out.{suffix}"
    assert "1 of the files could not" in error_of(MAINS[kind], "generate", runs[kind], tmp_path / "in", "--out", out)
    told = capsys.readouterr().err
    assert told.count("b.txt, line 1") == 1 and "x.pdf" in told
    expected = from_python(kind, runs[kind])(["the cat sat on", "", "", "a dog ran"])
    assert [(row["file"], row["output"]) for row in rows_of(out)] == list(zip(files, expected))
    assert "exists" in error_of(MAINS[kind], "generate", runs[kind], tmp_path / "in", "--out", out)


def test_wrapped_lines(tmp_path, capsys):
    path = write(tmp_path / "x.txt", "The mill\xa0shut after a\nflood. The town hired\nforty people.\n")
    MAINS["seqco"](["generate", "lead-1", path])
    printed = capsys.readouterr()
    assert printed.out.count("\n") == 3 and "--documents" in printed.err
    for words, count in ((["--documents", path], 1), ([path, path], 2)):
        MAINS["seqco"](["generate", "lead-1", *words])
        assert capsys.readouterr() == ("The mill shut after a flood.\n" * count, "")


def test_every_row_and_column_is_kept_and_none_is_a_formula(tmp_path, capsys):
    path = write(tmp_path / "x.csv", 'id;Text;Output;=x\n-1.5;=cmd();"a\nb";@y\n;;;\n\n007;- Hi, "you".;\x1b[0m;+1+1\n')
    MAINS["seqco"](["generate", "lead-1", path, "--out", str(out := tmp_path / "out.csv")])
    assert out.read_bytes().startswith(b"\xef\xbb\xbfid,Text,Output (input),'=x,output,unsupported\r\n")
    assert [list(row.values())[:5] for row in rows_of(out)] == [
        ["-1.5", "'=cmd()", "a\nb", "'@y", "'=cmd()"],
        [""] * 5,
        ["007", '\'- Hi, "you".', r"\x1b[0m", "'+1+1", '\'- Hi, "you".'],
    ]


def test_json_keeps_its_types_and_fields_that_come_late(tmp_path, monkeypatch):
    records = [{"id": 1, "text": "A.", "tags": [1.5, None]}, {"id": 2, "text": "", "late": {"a": True}}]
    for name in ("out.jsonl", "out.csv"):
        pipe(monkeypatch, "\n".join(map(json.dumps, records)))
        MAINS["seqco"](["generate", "lead-1", "--out", str(tmp_path / name)])
    assert rows_of(tmp_path / "out.jsonl") == [one | {"output": one["text"], "unsupported": ""} for one in records]
    assert [(row["tags"], row["late"]) for row in rows_of(tmp_path / "out.csv")] == [
        ("[1.5, null]", ""),
        ("", '{"a": true}'),
    ]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("added", [["output"], ["rank", "output"]])
def test_a_table_cut_at_any_byte_is_finished(tmp_path, suffix, added):
    examples = [Example(text) for text in ('é "a"\nb', "same", "same", "")]
    sheet = Sheet(path := tmp_path / f"out.{suffix}", examples, added)

    def finish():
        with sheet.opened(examples, "job") as (file, done):
            for example in examples[done:]:
                file.writelines(sheet.lines(example, [{"output": "x, é"}] * len(added)))
        return done

    finish()
    whole, done = path.read_bytes(), []
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        done.append(finish())
        assert path.read_bytes() == whole
    assert done == sorted(done) and done[-1] == 5 - len(added)


def test_resuming_redoes_no_row_and_takes_no_other_job(runs, tmp_path, monkeypatch):
    path = write(tmp_path / "x.txt", "".join(f"{word} cat sat\n" for word in WORDS[:6]))
    words, seen, results = (
        ["generate", runs["seqco"], path, "--batch-size", "2", "--resume", "--out"],
        [],
        Summarizer.results,
    )

    def interrupted_once(self, examples, batch_size):
        seen.append(len(examples))
        if len(seen) == 2:
            raise KeyboardInterrupt
        return results(self, examples, batch_size)

    MAINS["seqco"]([*words, str(tmp_path / "whole.csv")])
    monkeypatch.setattr(Summarizer, "results", interrupted_once)
    with pytest.raises(SystemExit, match="130"):
        MAINS["seqco"]([*words, str(out := tmp_path / "out.csv")])
    assert "other flags" in error_of(MAINS["seqco"], *words, out, "--beam", 1)
    MAINS["seqco"]([*words, str(out)])
    assert seen == [2] * 4 and out.read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert not list(tmp_path.glob(".*"))
    for name in ("mine.csv", "mine.jsonl"):
        assert "does not hold" in error_of(MAINS["seqco"], *words, write(tmp_path / name, "precious"))
        assert (tmp_path / name).read_text() == "precious"


def test_memory_does_not_grow_with_the_rows(tmp_path):
    peaks = []
    for count in (300, 300, 3000):
        path = write(tmp_path / "x.csv", "text\n" + f"A b.{' c' * 200}\n" * count)
        tracemalloc.start()
        MAINS["seqco"](["generate", "lead-1", path, "--out", str(tmp_path / f"{len(peaks)}.csv")])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 300_000  # the added rows are over 1,000,000 bytes


@pytest.fixture(scope="module")
def summarizer(runs):
    return seqco.load(runs["seqco"], device="cpu")


@pytest.mark.parametrize("seed", range(20))
def test_parts_fit_and_lose_nothing(summarizer, seed):
    choose = random.Random(seed)
    pieces = [*WORDS, ". The", ".\n\n", "\n", "  ", "é" * 90, "桥。"]
    text, limit = " ".join(choose.choices(pieces, k=300)), choose.choice([12, 40, 200])
    parts = even_parts(text, summarizer.tokenizer, limit)
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert not any(summarizer.tokenizer.is_over(part, limit) for part in parts)


def test_parts_are_even_and_end_with_paragraphs(summarizer):
    sentence = "The cat sat on a mat."
    limit = 20 * len(summarizer.tokenizer.encode(f" {sentence}")[1:-1]) + 30
    for sizes, expected in (([26], [13, 13]), ([12, 14], [12, 14]), ([2, 24], [13, 13])):
        text = "\n\n".join(" ".join([sentence] * size) for size in sizes)
        assert [part.count(".") for part in even_parts(text, summarizer.tokenizer, limit)] == expected
    parts = even_parts(text, summarizer.tokenizer, limit)
    assert summarizer.summarize(text, max_source_length=limit, split_long=True) == " ".join(summarizer.summarize(parts))


@pytest.mark.parametrize(
    ("cut", "expected"),
    [("It shut. Dr. Lee sa", "It shut."), ("It shut. It opened.", "It shut. It opened."), ("It shut in", "It shut in")],
)
def test_whole_sentences(summarizer, monkeypatch, cut, expected):
    ids = summarizer.tokenizer.encode(cut)
    monkeypatch.setattr("seqco.summaries.summarizer.ranked_hypotheses", lambda *_: [[(0.0, ids)]])
    assert summarizer.summarize("x", whole_sentences=True, max_length=len(ids) + 1) == expected
    assert summarizer.summarize("x", whole_sentences=True, max_length=len(ids) + 2) == cut
    assert summarizer.summarize("x", max_length=len(ids) + 1) == cut


def test_a_short_source_is_told_of(summarizer):
    with pytest.warns(match="1 of 2 sources .* --min-length"):
        summarizer.summarize(["cat", "the cat sat on a red mat"])


def test_n_best(summarizer, runs, tmp_path):
    text = "the cat sat on a red mat"
    ranked = summarizer.summarize(text, beam=4, n_best=3)
    assert (
        ranked[0].text == summarizer.summarize(text, beam=4) and ranked[0].score >= ranked[1].score >= ranked[2].score
    )
    words = ["generate", runs["seqco"], write(tmp_path / "x.txt", f"{text}\n\n"), "--n-best", "3"]
    assert "--out" in error_of(MAINS["seqco"], *words)
    assert "--beam" in error_of(MAINS["seqco"], *words, "--out", tmp_path / "out.jsonl")
    MAINS["seqco"]([*words, "--beam", "4", "--out", str(tmp_path / "out.jsonl")])
    row, empty = rows_of(tmp_path / "out.jsonl")
    assert [(row[f"output{n}"], row[f"score{n}"]) for n in ("", "_2", "_3")] == [(t, round(s, 4)) for t, s in ranked]
    assert empty["output"] == empty["output_3"] == ""


def test_unsupported_by_hand():
    source = "Forty people in ZOË's town paid 1,200 pounds in 2019."
    assert unsupported("The 40 of Zoë paid 1200. Smith paid 20, and Acme two. He left.", source) == [
        "Smith",
        "20",
        "Acme",
        "two",
    ]
