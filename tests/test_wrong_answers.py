"""Inputs on which a command could exit with 0 and a wrong answer: leaks, pairing, encodings."""

import csv
import datetime
import json
import os
import random
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from helpers import ROOT, TINY, error_of, read_log, rows_of, settings_of, write
from test_commands import MAINS, both
from test_copying import VOCABULARY, build
from test_training import TRAINERS

import copynet
from copynet.decoding import Decoding, ngrams
from copynet.quiz.asker import Asker
from seqco.common.reading.examples import Example
from seqco.common.reading.options import Reading
from seqco.common.reading.reader import read_examples
from seqco.common.training.settings import Training
from seqco.common.training.splits import load_data

BASELINES = {"seqco": "lead-1", "copynet": "prefix-4"}
LEADS = [
    "The mill shut.",
    "It rained hard.",
    "Zoë’s café opened.",
]  # three words and a stop, or it is cut short
pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.fixture
def rouge(capsys):
    def rouge(kind, *words):
        capsys.readouterr()
        MAINS[kind]([*map(str, words), "--json"])
        return json.loads(capsys.readouterr().out)["rouge1"]

    return rouge


@pytest.mark.parametrize("seed", range(10))
def test_a_held_out_source_takes_all_its_rows(seed):
    choose = random.Random(seed)
    spellings = [str, str.upper, lambda text: text.replace(" ", "\n ")]
    sizes = [choose.randint(1, 6) for _ in range(30)] + [200] * (seed % 2)
    examples = [
        Example(choose.choice(spellings)(f"é {n}"), (str(n),))
        for n, size in enumerate(sizes)
        for _ in range(size)
    ]
    choose.shuffle(examples)
    data = load_data(Training(train=("file",)), lambda _: examples)
    assert not {one.targets for one in data.valid} & {one.targets for one in data.train}
    assert (
        sorted([*data.train, *data.valid]) == sorted(examples)
        and 0 <= len(data.valid) - len(examples) // 10 < 6
    )


def test_a_paragraph_is_held_out_whole_and_one_source_is_an_error():
    examples = [Example(f"p{n}", (f"{n} {part}",)) for n in range(20) for part in "abc"]
    data = load_data(
        Training(train=("x",)),
        lambda _: examples,
        None,
        lambda one: one._replace(source=one.targets[0]),
    )
    assert len(data.valid) == 6 and len({one.source.split()[0] for one in data.valid}) == 2
    with pytest.raises(ValueError, match="share one source.*--keep-overlap"):
        load_data(Training(train=("x",)), lambda _: examples[:3])
    assert (
        len(load_data(Training(train=("x",), keep_overlap=True), lambda _: examples[:3]).valid) == 1
    )


def test_rows_that_share_a_source_with_validation_or_test_are_left_out_and_counted(capsys):
    files = {"train": "a b c a d e", "valid": "A x", "test": "d z"}

    def trained_on(**flags):
        settings = Training(**dict(train=("train",), valid="valid", test="test") | flags)
        data = load_data(
            settings, lambda name: [Example(text, ("t",)) for text in files[name].split()]
        )
        return sorted(one.source for one in data.train)

    assert (
        trained_on() == ["b", "c", "e"]
        and "left out 3 training examples" in capsys.readouterr().err
    )
    assert trained_on(keep_overlap=True) == list("aabcde")
    with pytest.raises(ValueError, match="every training example.*--keep-overlap"):
        trained_on(valid="train")
    files["test"] = "d e"
    with pytest.raises(ValueError, match="4 of the 6 training examples.*--keep-overlap"):
        trained_on()


@both
def test_a_run_resumes_without_the_rows_that_it_left_out_and_is_never_scored_on_the_others(
    kind, pairs, tmp_path
):
    lines = Path(pairs).read_text().splitlines(keepends=True)
    first, last = (
        write(tmp_path / "first.jsonl", "".join(lines[:4])),
        write(tmp_path / "last.jsonl", lines[-1]),
    )
    main, words = (
        TRAINERS[kind].main,
        [*TINY[kind], "--no-keep-overlap", "--train", pairs, "--steps", "1", "--resume"],
    )
    main([*words, "--test", first, "--out", "a"])
    assert json.loads(Path("a/config.json").read_text())["left_out"] == [3, 2, 1, 0]
    assert "has trained on 1 sources" in error_of(main, *words, "--test", last, "--out", "a")
    main([*words, "--test", write(tmp_path / "one.jsonl", lines[0]), "--out", "a", "--steps", "2"])
    assert (
        json.loads(Path("a/config.json").read_text())["left_out"] == [3, 2, 1, 0]
        and len(read_log("a")) == 2
    )
    assert "was trained on" in error_of(MAINS[kind], "evaluate", "a", pairs)
    MAINS[kind](["evaluate", "a", pairs, "--keep-overlap"])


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


@pytest.mark.parametrize(
    "spell", [repr, json.dumps, lambda items: str(np.array(items))], ids=["pandas", "json", "numpy"]
)
def test_a_list_in_a_cell_is_a_list(spell, tmp_path):
    items = [
        "The town's pier closed after the long winter storm.",
        'A "big" one,\nthey say in Zoë’s café on the quay.',
    ]
    with open("x.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["text", "summary"], [spell(items), spell(items)], ["['a'] or ['b']", "[1]"]]
        )
    found = [one[:2] for one in read_examples("x.csv")]
    assert found == [(" ".join(items), ("\n".join(items),)), ("['a'] or ['b']", ("[1]",))]


def test_a_list_with_curly_quotes_is_an_error(tmp_path):
    path = write(tmp_path / "x.tsv", "text\tsummary\nIt rained so hard.\t[‘a’, ‘b’]\n")
    assert "curly quotes" in error_of(MAINS["seqco"], "evaluate", "lead-1", path)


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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_outranks_the_flag(encoding, tmp_path):
    [example] = read_examples(
        write(tmp_path / "x.txt", "Zoë".encode(encoding)), Reading(encoding="cp1252")
    )
    assert example.source == "Zoë"


def test_an_unused_parquet_column_stops_nothing(tmp_path):
    times = pyarrow.array([1_700_000_000_000_000_001], pyarrow.timestamp("ns"))
    columns = {"text": ["It rained."], "at": times, "far": pyarrow.array([10**7], pyarrow.date32())}
    columns |= {
        "nested": pyarrow.StructArray.from_arrays([times], ["at"]),
        "day": [datetime.date(2020, 1, 2)],
    }
    columns |= {"broken": pyarrow.array([b"\xff"]).view(pyarrow.string())}
    pyarrow.parquet.write_table(pyarrow.table(columns), "x.parquet")
    MAINS["seqco"](["generate", "lead-1", "x.parquet", "--out", "t.csv"])
    [row] = rows_of(tmp_path / "t.csv")
    assert (row["output"], row["at"], row["day"]) == (
        "It rained.",
        "2023-11-14 22:13:20.000000001",
        "2020-01-02",
    )


def test_export_fills_an_empty_folder_in_place(runs):
    MAINS["seqco"](["export", runs["seqco"], "."])
    assert "model.safetensors" in os.listdir(".") and not [
        name for name in os.listdir("..") if "partial" in name
    ]


@pytest.mark.parametrize("copy", ["span", "word", "none"])
@pytest.mark.parametrize("seed", range(6))
def test_a_beam_repeats_no_ngram_even_through_the_unknown_word(seed, copy):
    generator = Asker(
        build(seed, copy=copy), VOCABULARY, Decoding(4, 3, max_length=12, no_repeat_ngram=2), False
    )
    found = ngrams(tuple(generator.generate("a b a b x", tidy=False).lower().split()), 2)
    assert len(set(found)) == len(found)


@pytest.mark.parametrize("as_released", [False, True])
def test_init_measures_the_new_data_even_after_a_resume(as_released, pairs, tmp_path):
    small = (
        "--embedding-size 8 --hidden-size 8 --attention-size 8 --valid-size 1 --beam 1 --steps 1"
    ).split()
    TRAINERS["copynet"].main([*small, "--train", pairs, "--out", "a"])
    before = settings_of(tmp_path / "a")
    TRAINERS["copynet"].main(["--out", "a", "--resume"])
    assert settings_of(tmp_path / "a") == before | {"resume": True}
    if as_released:
        old = {"kind": "copynet", "settings": before | {"from_data": [], "began_in_format": 2}}
        write(tmp_path / "a/config.json", json.dumps(old))
    long = "text,summary\n" + "".join(f"{'cat ' * 50}{n},{'cat ' * 40}\n" for n in range(5))
    TRAINERS["copynet"].main(
        ["--init", "a", "--train", write(tmp_path / "x.csv", long), "--out", "b", "--steps", "1"]
    )
    assert settings_of(tmp_path / "b")["max_length"] == int(40 * 1.25) + 5 > before["max_length"]


@both
def test_init_asks_for_data_unless_its_run_was_a_toy(kind, runs, pairs, tmp_path, monkeypatch):
    for start in (runs[kind], "someone/model"):
        assert "--init needs data: add --train" in error_of(TRAINERS[kind].main, "--init", start)
    toy = shutil.copytree(runs[kind], tmp_path / "toy")
    write(
        toy / "config.json",
        json.dumps({"kind": kind, "settings": settings_of(toy) | {"train": []}}),
    )
    monkeypatch.setattr(
        TRAINERS[kind],
        "train",
        lambda settings, run, device: write(tmp_path / "preset", settings.preset),
    )
    TRAINERS[kind].main(["--init", str(toy)])
    assert (tmp_path / "preset").read_text() == "toy"


@pytest.mark.parametrize(
    ("kind", "flags", "idle"),
    [
        ("seqco", "--init x --layers 3 --beam 1 --length-penalty 2", ["--layers"]),
        ("seqco", "--contrast mine=1 --sample-length 9 --layers 3", []),
        ("copynet", "--init x --hidden-size 8", ["--hidden-size"]),
        ("copynet", "--hidden-size 8", []),
    ],
)
def test_a_size_with_init_is_told_of(kind, flags, idle, pairs, monkeypatch, capsys):
    monkeypatch.setattr(TRAINERS[kind], "train", lambda *_: print("it ran"))
    TRAINERS[kind].main([*flags.split(), "--train", pairs])
    printed = capsys.readouterr()
    assert [
        line.split()[0] for line in printed.err.splitlines() if "no effect" in line
    ] == idle and printed.out


@pytest.mark.parametrize(
    ("kind", "flags", "preset"),
    [
        ("seqco", "", "finetune"),
        ("seqco", "--preset toy", "toy"),
        ("seqco", "--width 24", "toy"),
        ("copynet", "", "own-data"),
        ("copynet", "--vocab-size 30000", "own-data"),
    ],
)
def test_the_obvious_command_trains_the_right_model(
    kind, flags, preset, pairs, monkeypatch, capsys
):
    monkeypatch.setattr(
        TRAINERS[kind], "train", lambda settings, *_: print(settings.preset, settings.init)
    )
    TRAINERS[kind].main(["--train", pairs, *flags.split()])
    printed = capsys.readouterr()
    assert printed.out.split() == [preset, "facebook/bart-base" if preset == "finetune" else "None"]
    assert (f"taking --preset {preset}" in printed.err) == ("--preset" not in flags)


def test_a_script_without_spaces_needs_them_for_seqcopynet(tmp_path):
    pairs = [(f"新的大桥今天上午第{n}次正式通车，市民很高兴。", "大桥通车") for n in "一二三"]
    words = [*TINY["copynet"], "--steps", "1", "--out", "run", "--train"]
    for name, space in (("plain.csv", ""), ("spaced.csv", " ")):
        write(
            tmp_path / name,
            "text,summary\n" + "".join(f"{space.join(x)},{space.join(y)}\n" for x, y in pairs),
        )
    assert "put spaces between the words" in error_of(TRAINERS["copynet"].main, *words, "plain.csv")
    TRAINERS["copynet"].main([*words, "spaced.csv"])
    assert "桥" in copynet.load("run").vocabulary.words


def test_a_run_is_evaluated_with_the_rouge_that_it_was_validated_with(
    runs, pairs, tmp_path, capsys
):
    config = json.loads(
        (shutil.copytree(runs["seqco"], tmp_path / "run") / "config.json").read_text()
    )
    config["settings"]["limited_recall"] = True
    write(tmp_path / "run/config.json", json.dumps(config))
    for flags in ([], ["--no-limited-recall"]):
        MAINS["seqco"](["evaluate", "run", pairs, "--keep-overlap", *flags])
        assert ("limited-recall" in capsys.readouterr().out) == (not flags)
