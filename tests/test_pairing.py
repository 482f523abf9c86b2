"""`score` pairs each output with its own reference, or says why it cannot."""

import csv
import json
import unicodedata

import pytest
from helpers import ROOT, error_of, rows_of, write
from test_commands import MAINS, both

import copynet

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


BASELINES = {"seqco": "lead-1", "copynet": "prefix-4"}


LEADS = [
    "The mill shut.",
    "It rained hard.",
    "Zoë’s café opened.",
]  # three words and a stop, or it is cut short


@pytest.fixture
def rouge(capsys):
    def rouge(kind, *words):
        capsys.readouterr()
        MAINS[kind]([*map(str, words), "--json"])
        return json.loads(capsys.readouterr().out)["rouge1"]

    return rouge


@pytest.mark.parametrize("column", ["filename", "name", "Doc ID"])
@pytest.mark.parametrize("spelling", ["{}.txt", "{}", "in/{}.txt"])
def test_a_folders_table_is_paired_by_the_column_that_matches_its_files(
    column, spelling, tmp_path, rouge
):
    for name in "abc":
        write(tmp_path / f"in/{name}.txt", f"Mill {name * 2} shut. More.")
    MAINS["seqco"](["generate", "lead-1", "in", "--out", "t.csv"])

    def references(names):
        rows = "".join(f"{spelling.format(name)},Mill {name * 2} shut.\n" for name in names)
        return write(tmp_path / "r.csv", f"{column},summary\n{rows}")

    assert rouge("seqco", "score", "t.csv", references("cab")) == 100
    assert "by its column file" in error_of(MAINS["seqco"], "score", "t.csv", references("caz"))
    assert rouge("seqco", "score", "t.csv", references("abz"), "--by-position") < 100


@pytest.mark.parametrize(
    ("field", "more", "flags", "expected"),
    [
        ("highlights", {}, [], [50, 100]),
        ("summary", {}, [], [50, 100]),
        ("highlights", {}, ["--no-join-targets"], [100, 50]),
        ("references", {}, [], [100, 50]),
        ("target", {"paper_id": "as SciTLDR has"}, [], [100, 50]),
        ("target", {}, ["--join-targets"], [50, 100]),
        ("target", {}, [], None),
    ],
)
def test_a_list_is_one_reference_or_several_by_its_name(
    field, more, flags, expected, tmp_path, rouge
):
    sentences = ["The mill shut.", "It rained hard.", "Nobody was there."]
    path = write(
        tmp_path / "x.jsonl", json.dumps({"article": " ".join(sentences), field: sentences} | more)
    )
    if expected:
        assert [
            rouge("seqco", "evaluate", model, path, *flags) for model in ("lead-1", "lead-3")
        ] == expected
    else:
        assert "(add --join-targets) or several references (add --no-join" in error_of(
            MAINS["seqco"], "evaluate", "lead-1", path
        )


@both
def test_numbered_files_meet_their_references(kind, tmp_path, rouge):
    names = ["1.txt", "2.txt", "10.txt", "a.txt", "a 2.txt", "B/9.txt", "B/10.txt", "c.txt"]
    for n, name in enumerate(names):
        write(tmp_path / "in" / name, f"Mill m{n} shut. More.")
    MAINS[kind](["generate", BASELINES[kind], "in", "--out", "t.csv"])
    assert [row["file"] for row in rows_of(tmp_path / "t.csv")] == names
    assert (
        rouge(
            kind,
            "score",
            "t.csv",
            write(tmp_path / "r", "".join(f"Mill m{n} shut.\n" for n in range(8))),
        )
        == 100
    )
    named = "file,summary\n" + "".join(
        sorted(f"{name},Mill m{n} shut.\n" for n, name in enumerate(names))
    )
    assert rouge(kind, "score", "t.csv", write(tmp_path / "r.csv", named)) == 100
    assert "--by-position" in error_of(
        MAINS[kind], "score", write(tmp_path / "u.csv", named.replace("summary", "output")), "r"
    )


@pytest.mark.parametrize("columns", ["text", "id", "Body", "id,text"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_table_sorted_anew_is_paired_by_its_content(
    columns, suffix, tmp_path, rouge, kind="seqco"
):
    rows = [
        {"id": n, "text": f"={lead} No.", "Body": f"{lead}\nMore.", "output": lead}
        for n, lead in enumerate(LEADS)
    ]
    references = write(
        tmp_path / "r.jsonl",
        "\n".join(json.dumps(row | {"summary": row["output"], "output": ""}) for row in rows),
    )

    def table(rows):
        kept = [{name: row[name] for name in [*columns.split(","), "output"]} for row in rows]
        with open(f"t.{suffix}", "w", newline="", encoding="utf-8") as file:
            if suffix == "csv":
                csv.writer(file).writerows([kept[0], *map(dict.values, kept)])
            else:
                file.writelines(json.dumps(row) + "\n" for row in kept)
        return f"t.{suffix}"

    rows[2]["text"] = unicodedata.normalize("NFD", rows[2]["text"])
    assert rouge(kind, "score", table(rows[::-1]), references) == 100
    if columns != "Body":  # which nothing marks as the source
        other = table([*rows[:2], rows[2] | {"text": "Another.", "id": 9}])
        told = error_of(MAINS[kind], "score", other, references)
        assert "by its column id" in told if columns == "id" else "line 3 has no partner" in told


@both
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "x.csv",
            (
                "text,summary\nThe mill shut. Yes.,The mill shut.\n,\nIt rained hard. "
                "Yes.,It rained.\n"
            ),
        ),
        (
            "x.csv",
            (
                "text,summary,output\nIt rained hard. Yes.,It rained.,a\nIt rained "
                "hard. Yes.,It poured.,b\n"
            ),
        ),
        (
            "x.jsonl",
            (
                '{"source": ["It \\"rained\\".", "A\\u001b b."], "target": ["It '
                'rained."]}\n{"source": "", "target": "a"}'
            ),
        ),
        ("x.source", "The mill shut. Yes.\n\nIt rained hard.\n"),
    ],
    ids=range(4),
)
def test_a_table_scores_against_its_input_as_evaluate_does(
    kind, suffix, name, content, tmp_path, rouge
):
    (
        write(tmp_path / name, content),
        write(tmp_path / "x.target", "The mill shut.\nNothing.\nIt rained.\n"),
    )
    MAINS[kind](["generate", BASELINES[kind], name, "--out", f"t.{suffix}"])
    assert (
        0
        < rouge(kind, "score", f"t.{suffix}", name)
        == rouge(kind, "evaluate", BASELINES[kind], name)
        < 100
    )
    if name == "x.source":
        assert rouge(kind, "score", f"t.{suffix}", "x.target") == rouge(
            kind, "score", f"t.{suffix}", name
        )


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_question_without_an_answer_has_a_row_and_no_score(suffix, tmp_path, rouge):
    answers = [[], [{"text": "Oslo", "answer_start": 19}]]
    run = str(ROOT / "tests/release-2-runs/copynet")
    question = copynet.load(run).generate("The song was No. 1 Oslo.", "Oslo") + " a b"
    asked = [{"id": n, "question": question, "answers": one} for n, one in enumerate(answers)]
    path = write(
        tmp_path / "x.json",
        json.dumps(
            {"data": [{"paragraphs": [{"context": "The song was No. 1 Oslo.", "qas": asked}]}]}
        ),
    )
    MAINS["copynet"](["generate", run, path, "--out", f"t.{suffix}"])
    assert len(rows_of(tmp_path / f"t.{suffix}")) == 2
    assert (
        rouge("copynet", "score", f"t.{suffix}", path)
        == rouge("copynet", "evaluate", run, path)
        > 0
    )


@both
@pytest.mark.parametrize("out", ["t.csv", "t.jsonl", "printed.txt", "kept.txt"])
def test_encoding_garbles_nothing_of_ours(kind, out, tmp_path, rouge, capsys):
    path = write(
        tmp_path / "x.csv", "text,summary\nThe café shut. Yes.,The café shut.\n".encode("cp1252")
    )
    words = [BASELINES[kind], path, "--encoding", "cp1252"]
    flags = {"printed.txt": ["generate"], "kept.txt": ["evaluate", "--outputs", out]}.get(
        out, ["generate", "--out", out]
    )
    MAINS[kind]([flags[0], *words, *flags[1:]])
    write(tmp_path / "printed.txt", capsys.readouterr().out)
    assert rouge(kind, "score", out, *words[1:]) == 100
