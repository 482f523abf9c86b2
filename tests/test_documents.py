"""Documents in, a table out; and summaries that can be used as they are."""

import io
import json
import random
import sys
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from helpers import WORDS, error_of, pipe, rows_of, write
from test_commands import MAINS, both, from_python

import copynet
import seqco
from copynet.inference.outputs import Piece, text_of, whole_sentences
from copynet.text.treebank import split_words
from seqco.app.table.unsupported import unsupported
from seqco.common.inference.parts import even_parts

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*sources"),
    pytest.mark.usefixtures("in_a_new_folder"),
]
main = MAINS["seqco"]


def word_file(body):
    main = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(
            "word/document.xml",
            f'<w:document xmlns:w="{main}"><w:body>{body}</w:body></w:document>',
        )
    return content.getvalue()


def pdf_file(*lines):
    from matplotlib.figure import Figure

    figure = Figure()
    for n, line in enumerate(lines):
        figure.text(0.1, 0.9 - n / 20, line)
    figure.savefig(content := io.BytesIO(), format="pdf")
    return content.getvalue()


CAFE = "The café opens on Sundays. It has room."
DOCUMENTS = {
    "a.html": """<!DOCTYPE html><meta charset="cp1252"><title>No</title>
        <style>p {}</style><script>no()</script>
        <nav>Home</nav><!-- no --><p>The caf&eacute; opens
        on <b>Sun</b>days.</p><table><tr><td>It has room.</td></tr></table>""",
    "b.HTM": f'<meta charset="cp1252"><p>{CAFE}'.encode("cp1252"),
    "c.rtf": r"{\rtf1\ansi{\fonttbl{\f0 Times;}}\f0 The caf\'e9 opens on {\b Sundays}."
    r"\par It has room.\par}",
    "d.docx": word_file(
        '<w:p><w:pPr><w:pStyle w:val="Title"/></w:pPr><w:r><w:t>News</w:t></w:r></w:p>'
        f"<w:p><w:r><w:t>{CAFE}</w:t></w:r></w:p>"
    ),
    "e.pdf": pdf_file("The café opens", "on Sundays. It has room."),
    "f.srt": "1\r\n0:01 --> 0:03\r\nThe café <i>opens</i>\r\n\r\n"
    "2\r\n0:04 --> 0:06\r\non Sundays. It has room.",
    "g.vtt": f"WEBVTT\n\nNOTE no\n\n00:01.200 --> 00:03.900\n<c.white>{CAFE}\n",
    "h.md": "---\ntitle: No\n---\nThe **café** opens\non [Sundays](x).\n\nIt has room.\n",
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_lone_file_of_a_document_format_is_one_document_and_its_text(name, capsys):
    main(["generate", "lead-9", write(Path(name), DOCUMENTS[name])])
    assert capsys.readouterr() == (CAFE + "\n", "")
    assert "--lines is for" in error_of(main, "generate", "lead-9", name, "--lines")
    assert "is a document" in error_of(main, "evaluate", "lead-9", name)


def test_each_document_of_a_folder_has_a_row_even_if_it_fails(capsys):
    huge = word_file(f"<w:p><w:r><w:t>{'a ' * 6_000_000}</w:t></w:r></w:p>")
    failing = {
        "scan.pdf": (pdf_file(), "run OCR"),
        "torn.pdf": (DOCUMENTS["e.pdf"][:99], "is cut short"),
        "torn.rtf": (DOCUMENTS["c.rtf"][:70], "is cut short"),
        "ampersand.docx": (word_file("<w:p><w:r><w:t>A & B</w:t></w:r></w:p>"), "is damaged"),
        "blank.txt": (" \n\n", "no running text"),
        "bare.html": ("<p><img>", "no running text"),
        "torn.docx": (b"PK", "is damaged"),
        "huge.docx": (huge, "over the limit"),
        "old.doc": (b"", "save it as .docx"),
        "page.txt": ("<html><p>It rained.", "is not plain text"),
    }
    for name, content in (
        DOCUMENTS | {"notes": CAFE, "x.png": ""} | {n: c for n, (c, _) in failing.items()}
    ).items():
        write(Path("in", name), content)
    assert "10 of the files" in error_of(main, "generate", "lead-9", "in", "--out", "t.csv")
    expected = dict.fromkeys([*DOCUMENTS, "notes"], CAFE) | dict.fromkeys(failing, "")
    assert {row["file"]: row["output"] for row in rows_of("t.csv")} == expected
    told = capsys.readouterr().err.splitlines()
    assert all(
        any(name in line and cause in line for line in told) for name, (_, cause) in failing.items()
    )
    assert sum("OCR" in line for line in told) == 1


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_damaged_copy_is_read_or_fails_only_its_row(name, capsys):
    choose, whole = random.Random(name), Path(write(Path(name), DOCUMENTS[name])).read_bytes()
    for n in range(20):
        flipped = bytearray(whole)
        flipped[choose.randrange(len(whole))] ^= 1 << choose.randrange(8)
        write(Path("in", f"flip {n} {name}"), bytes(flipped))
        write(Path("in", f"cut {n} {name}"), whole[: choose.randrange(len(whole) - 2)])
    assert "of the files" in error_of(
        main, "generate", "lead-9", "in", name, "no.doc", "--out", "t.csv"
    )
    told, rows = capsys.readouterr().err, rows_of("t.csv")
    assert len(rows) == 42 and rows[-2]["output"] == CAFE
    assert all(bool(row["output"]) != (row["file"] in told) for row in rows[:-2])
    if name.endswith((".docx", ".pdf", ".rtf")):  # these formats mark their end
        assert not any(row["output"] for row in rows if "cut" in row["file"])


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("h.md", "markdown_it"),
        ("a.html", "w3lib.encoding"),
        ("d.docx", "lxml.etree"),
        ("e.pdf", "pypdfium2"),
        ("c.rtf", "striprtf.striprtf"),
    ],
)
def test_without_its_package_a_format_is_an_error(name, module, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    assert 'pip install -e ".[full]"' in error_of(
        main, "generate", "lead-1", write(Path(name), DOCUMENTS[name])
    )
    assert capsys.readouterr() == ("", "")


@both
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_folder_gives_a_row_for_each_document(kind, suffix, runs, tmp_path, capsys):
    files = {
        "a.txt": "the cat\r\nsat on\r\n",
        "b.txt": b"caf\xe9",
        "empty.md": "",
        "sub/été.TXT": "a dog ran",
        "x.png": "",
        ".hidden.txt": "a",
    }
    for name, content in files.items():
        write(tmp_path / "in" / name, content)
    out = tmp_path / f"out.{suffix}"
    assert "2 of the files could not" in error_of(
        MAINS[kind], "generate", runs[kind], tmp_path / "in", "--out", out
    )
    told = capsys.readouterr().err
    assert told.count("b.txt, line 1") == 1 and "x.png" in told and "empty.md has no" in told
    expected = from_python(kind, runs[kind])(["the cat sat on", "", "", "a dog ran"])
    assert [(row["file"], row["output"]) for row in rows_of(out)] == list(zip(files, expected))
    assert "exists" in error_of(MAINS[kind], "generate", runs[kind], tmp_path / "in", "--out", out)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("The mill\xa0shut after a\nflood. The town hired\nforty people.\n", 3),
        ("The mill shut after a flood. It rained.\n\nThe town hired.\n\nIt grew.\n", 5),
    ],
    ids=["wrapped", "paragraphs"],
)
def test_lines_that_may_be_one_text_are_an_error_that_names_both_readings(
    text, lines, capsys, monkeypatch
):
    path = write(Path("x.txt"), text)
    pipe(monkeypatch, text)
    for words in ([path], [path, "--out", "t.csv"], []):
        assert "(add --documents) or one example on each line (add --lines)" in error_of(
            main, "generate", "lead-1", *words
        )
    assert not capsys.readouterr().out and not Path("t.csv").exists()
    pipe(monkeypatch, text)
    for words, count in ((["--documents", path], 1), (["--documents"], 1), ([path, path], 2)):
        main(["generate", "lead-1", *words])
        assert capsys.readouterr() == ("The mill shut after a flood.\n" * count, "")
    main(["generate", "lead-1", path, "--lines"])
    assert capsys.readouterr().out.count("\n") == lines


def test_markup_on_standard_input_is_refused(monkeypatch):
    pipe(monkeypatch, DOCUMENTS["a.html"])
    assert "standard input is not plain text" in error_of(main, "generate", "lead-1")


def test_every_row_and_column_is_kept_and_none_is_a_formula(tmp_path, capsys):
    path = write(
        tmp_path / "x.csv",
        'id;Text;Output;=x\n-1.5;=cmd();"a\nb";@y\n;;;\n\n007;- Hi, "you".;\x1b[0m;+1+1\n',
    )
    MAINS["seqco"](["generate", "lead-1", path, "--out", str(out := tmp_path / "out.csv")])
    assert out.read_bytes().startswith(
        b"\xef\xbb\xbfid,Text,Output (input),'=x,output,unsupported\r\n"
    )
    assert [list(row.values())[:5] for row in rows_of(out)] == [
        ["-1.5", "'=cmd()", "a\nb", "'@y", "'=cmd()"],
        [""] * 5,
        ["007", '\'- Hi, "you".', r"\x1b[0m", "'+1+1", '\'- Hi, "you".'],
    ]


def test_json_keeps_its_types_and_fields_that_come_late(tmp_path, monkeypatch):
    records = [
        {"id": 1, "text": "A.", "tags": [1.5, None]},
        {"id": 2, "text": "", "late": {"a": True}},
    ]
    for name in ("out.jsonl", "out.csv"):
        pipe(monkeypatch, "\n".join(map(json.dumps, records)))
        MAINS["seqco"](["generate", "lead-1", "--out", str(tmp_path / name)])
    assert rows_of(tmp_path / "out.jsonl") == [
        one | {"output": one["text"], "unsupported": ""} for one in records
    ]
    assert [(row["tags"], row["late"]) for row in rows_of(tmp_path / "out.csv")] == [
        ("[1.5, null]", ""),
        ("", '{"a": true}'),
    ]


@pytest.mark.slow  # tracing every allocation
def test_memory_does_not_grow_with_the_rows(tmp_path):
    peaks = []
    for count in (100, 100, 700, 700):  # each twice, as Python's own caches grow now and then
        path = write(tmp_path / "x.csv", "text\n" + f"A b.{' c' * 200}\n" * count)
        tracemalloc.start()
        MAINS["seqco"](["generate", "lead-1", path, "--out", str(tmp_path / f"{len(peaks)}.csv")])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks[2:]) < min(peaks[:2]) + 80_000  # the added rows are over 240,000 bytes


@pytest.fixture(scope="module")
def summarizer(runs):
    return seqco.load(runs["seqco"], device="cpu")


def parts_of(text, summarizer, limit):
    return even_parts(text, lambda text: len(summarizer.tokenizer.encode(text)) - 2, limit - 2)


@pytest.mark.parametrize("seed", range(10))
def test_parts_fit_and_lose_nothing(summarizer, seed):
    choose = random.Random(seed)
    pieces = [*WORDS, ". The", ".\n\n", "\n", "  ", "é" * 90, "桥。"]
    text, limit = " ".join(choose.choices(pieces, k=300)), choose.choice([12, 40, 200])
    parts = parts_of(text, summarizer, limit)
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(len(summarizer.tokenizer.encode(part)) <= limit for part in parts)


def test_parts_are_even_and_end_with_paragraphs(summarizer):
    sentence = "The cat sat on a mat."
    limit = 20 * len(summarizer.tokenizer.encode(f" {sentence}")[1:-1]) + 30
    for sizes, expected in (([26], [13, 13]), ([12, 14], [12, 14]), ([2, 24], [13, 13])):
        text = "\n\n".join(" ".join([sentence] * size) for size in sizes)
        assert [part.count(".") for part in parts_of(text, summarizer, limit)] == expected
    parts = parts_of(text, summarizer, limit)
    assert summarizer.summarize(
        text, max_source_length=limit, by_part=True
    ) == summarizer.summarize(parts)


@both
def test_generate_reads_all_of_a_long_source_and_evaluate_counts_it_as_cut(kind, runs, capsys):
    halves = ["The cat sat on a red mat.", "A dog ran under the old tree."]
    generate, text = from_python(kind, runs[kind]), " ".join(halves)
    limit = (
        9
        if kind == "copynet"
        else max(len(seqco.load(runs[kind]).tokenizer.encode(" " + one)) for one in halves)
    )
    with pytest.warns(match="1 of 1 sources were cut"):
        cut = generate(text, max_source_length=limit, split_long=False)
    whole = generate(text, max_source_length=limit)
    if kind == "copynet":
        assert whole == " ".join(generate(halves)) != cut
    else:
        assert generate(text, max_source_length=limit, by_part=True) == generate(halves)
    words = [
        runs[kind],
        write(Path("x.csv"), f"text,summary\n{text},a cat\n"),
        "--max-source-length",
        str(limit),
    ]
    for flags, expected in (([], whole), (["--no-split-long"], cut)):
        MAINS[kind](["generate", *words, *flags])
        assert capsys.readouterr().out == expected + "\n"
    for flags, count in (([], 1), (["--split-long"], 0)):
        MAINS[kind](["evaluate", *words, *flags])
        assert f"sources cut at the model's limit: {count} of 1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cut", "expected"),
    [
        ("It shut. Dr. Lee sa", "It shut."),
        ("It shut. It opened.", "It shut. It opened."),
        ("It shut in", "It shut in"),
    ],
)
def test_an_output_that_is_cut_ends_at_its_last_whole_sentence(
    summarizer, monkeypatch, cut, expected
):
    ids = summarizer.tokenizer.encode(cut)
    monkeypatch.setattr("seqco.summaries.summarizer.ranked_hypotheses", lambda *_: [[(0.0, ids)]])
    assert summarizer.summarize("x", max_length=len(ids) + 1) == expected
    assert summarizer.summarize("x", max_length=len(ids) + 2) == cut
    assert summarizer.summarize("x", max_length=len(ids) + 1, whole_sentences=False) == cut
    words = split_words(cut)
    assert text_of(whole_sentences([Piece(words[:1], False), Piece(words[1:], True)])) == expected


def test_a_models_own_minimum_length_is_capped_at_half_the_source(summarizer, runs, monkeypatch):
    minima, texts = [], ["cat", "the cat sat on", "the cat sat on a red mat " * 3]
    monkeypatch.setattr(
        "seqco.summaries.summarizer.ranked_hypotheses",
        lambda *args: minima.append(args[3].tolist()[::-1]) or [],
    )
    tokens = [len(summarizer.tokenizer.encode(text)) - 2 for text in texts]
    words = [
        runs["seqco"],
        write(Path("x.csv"), "text,summary\n" + "".join(f"{text},a\n" for text in texts)),
    ]
    summarizer.summarize(texts)
    main(["generate", *words])
    assert minima == [[tokens[0] // 2, tokens[1] // 2, 6]] * 2 and tokens[1] < 12
    with pytest.warns(match="1 of 3 sources are shorter than --min-length"):
        summarizer.summarize(texts, min_length=6)
    main(["generate", *words, "--min-length", "6"])
    main(["evaluate", *words, "--keep-overlap"])
    assert minima[2:] == [[6, 6, 6]] * 3


def test_generate_is_tidy_and_evaluate_decodes_as_the_run_does(runs, pairs, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "copynet.inference.generator.search", lambda *args: seen.append(args[3].tidy) or []
    )
    copynet.load(runs["copynet"]).generate("a cat")
    for command, *flags in (
        ["generate"],
        ["generate", "--no-tidy"],
        ["evaluate", "--keep-overlap"],
    ):
        MAINS["copynet"]([command, runs["copynet"], pairs, *flags])
    assert seen == [True, True, False, False]


def test_n_best(summarizer, runs, tmp_path):
    text = "the cat sat on a red mat"
    ranked = summarizer.summarize(text, beam=4, n_best=3)
    assert (
        ranked[0].text == summarizer.summarize(text, beam=4)
        and ranked[0].score >= ranked[1].score >= ranked[2].score
    )
    words = ["generate", runs["seqco"], write(tmp_path / "x.txt", f"{text}\n\n"), "--n-best", "3"]
    assert "--out" in error_of(MAINS["seqco"], *words)
    assert "--beam" in error_of(MAINS["seqco"], *words, "--out", tmp_path / "out.jsonl")
    MAINS["seqco"]([*words, "--beam", "4", "--out", str(tmp_path / "out.jsonl")])
    row, empty = rows_of(tmp_path / "out.jsonl")
    assert [(row[f"output{n}"], row[f"score{n}"]) for n in ("", "_2", "_3")] == [
        (t, round(s, 4)) for t, s in ranked
    ]
    assert empty["output"] == empty["output_3"] == ""


def test_unsupported_by_hand():
    source = "Forty people in ZOË's town paid 1,200 pounds in 2019."
    assert unsupported(
        "The 40 of Zoë paid 1200. Smith paid 20, and Acme two. He left.", source
    ) == [
        "Smith",
        "20",
        "Acme",
        "two",
    ]
