import json
import os
import re
import resource
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ROOT, TINY, error_of, pipe, write

import copynet
import seqco
import train_copynet
from copynet.__main__ import main as copynet_main
from seqco.__main__ import main as seqco_main
from seqco.common.errors import one_line_errors

MAINS = {"seqco": seqco_main, "copynet": copynet_main}
both = pytest.mark.parametrize("kind", MAINS)


def from_python(kind, run):
    return seqco.load(run).summarize if kind == "seqco" else copynet.load(run).generate


@both
@pytest.mark.filterwarnings("ignore:.*sources")
def test_n_lines_in_n_lines_out_as_from_python(kind, runs, capsys, monkeypatch):
    texts = ["the cat sat on a mat", "", "a dog\rran \x1b[31m </s>", " ", "red bird " * 60]
    generate = from_python(kind, runs[kind])
    expected = generate(texts)
    assert capsys.readouterr() == ("", "")
    assert generate(texts[0]) == expected[0] and generate(iter(texts), batch_size=1) == expected
    assert [bool(line) for line in expected] == [True, False, True, False, True]
    assert all(line.isprintable() for line in expected)
    pipe(monkeypatch, "\n".join(texts))
    MAINS[kind](["generate", runs[kind]])
    printed = capsys.readouterr()
    assert printed.out.split("\n") == [*expected, ""] and "were cut" not in printed.err


@both
def test_score_repeats_evaluate(kind, runs, pairs, tmp_path, capsys):
    kept = str(tmp_path / "outputs.txt")
    MAINS[kind](["evaluate", runs[kind], pairs, "--json", "--keep-overlap", "--outputs", kept])
    evaluated = json.loads(capsys.readouterr().out)
    MAINS[kind](["score", kept, pairs, "--json", "--against", kept])
    scored = json.loads(capsys.readouterr().out)
    assert scored.pop("against")["p"]["rouge1"] == 1
    if (
        kind == "copynet"
    ):  # only a model knows its actions. The brackets that it shows are a second count of them
        copynet_main(["generate", runs[kind], pairs, "--show-spans", "--no-tidy"])
        actions = [
            len(action.split()) * (action[0] == "[")
            for action in re.findall(r"\[.*?]|\S+", capsys.readouterr().out)
        ]
        words = [actions.count(0), actions.count(1), sum(size for size in actions if size > 1)]
        assert evaluated.pop("output_actions") == len(actions) / 23
        assert list(evaluated.pop("word_shares").values()) == pytest.approx(
            [100 * n / sum(words) for n in words]
        )
    assert evaluated.pop("cut_sources") == 0 and evaluated.pop("trained_on") == 23
    assert scored == evaluated and scored["n"] == 23 and 0 < scored["rouge1"] < 100
    assert "exists" in error_of(MAINS[kind], "evaluate", runs[kind], pairs, "--outputs", kept)
    assert "as x.txt" in error_of(
        MAINS[kind], "evaluate", runs[kind], pairs, "--outputs", tmp_path / "x.csv"
    )


@both
def test_score_with_plain_references(kind, tmp_path, capsys):
    outputs = write(tmp_path / "out", "a b\nc d\n\n")
    first, second = write(tmp_path / "one", "a b\nx y\n"), write(tmp_path / "two", "x y\nc x\n\n")
    MAINS[kind](["score", outputs, first, second, "--against", first])
    assert capsys.readouterr().out.splitlines()[1].split()[:2] == ["rouge1", "75.00"]
    assert "has 3 lines and" in error_of(
        MAINS[kind], "score", outputs, write(tmp_path / "three", "a\nb\nc\nd\n")
    )
    unnamed = write(tmp_path / "data.txt", '{"text": "a b", "gist": "x"}\n' * 2)
    assert "--target-field" in error_of(MAINS[kind], "score", outputs, unnamed)


def test_baselines(tmp_path, capsys):
    path = write(tmp_path / "x.txt", "Dr. Who came. He left. The end.\n")
    seqco_main(["generate", "lead-2", path])
    copynet_main(["generate", "prefix-3", path])
    assert capsys.readouterr().out == "Dr. Who came. He left.\nDr. Who came\n"


def test_questions_need_answers(tmp_path, capsys):
    rows = "".join(f"Al{n} saw a cat.,a cat,What did Al{n} see?\n" for n in range(30))
    data, run = (
        write(tmp_path / "q.csv", f"sentence,answer,question\n{rows}Al ran.,a dog,Who?\n"),
        str(tmp_path / "run"),
    )
    train_copynet.main(
        [
            *TINY["copynet"],
            "--train",
            data,
            "--out",
            run,
            "--steps",
            "60",
            "--learning-rate",
            "0.03",
        ]
    )
    assert "1 where the answer is not in its sentence" in capsys.readouterr().err
    generate = copynet.load(run).generate
    assert generate("It rained. McCoy saw a cat.", "a cat") == "What did McCoy see?"
    assert generate(["McCoy saw a cat.\ta cat"], show_spans=True) == ["What did [McCoy] see?"]
    assert generate("So McCoy saw a cat.", pick_answers=1)[0].answer in ("So McCoy", "McCoy")
    text = write(tmp_path / "text.txt", "Al3 and Bo saw a cat in 1990.\n")
    copynet_main(["generate", run, text, "--pick-answers", "2", "--plot", str(tmp_path / "x.png")])
    expected = generate("Al3 and Bo saw a cat in 1990.", pick_answers=2)
    assert expected and capsys.readouterr().out.splitlines() == list(map("\t".join, expected))
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")
    assert "--pick-answers" in error_of(copynet_main, "generate", run, text)
    for line, cause in (("Al ran.\ta dog", "is not in"), ("Al ran.", "is missing")):
        path = write(tmp_path / "in.txt", f"Al ran.\tAl\n{line}\n")
        assert f"line 2: the answer {cause}" in error_of(copynet_main, "generate", run, path)


@both
def test_mistakes(kind, runs, pairs, tmp_path, capsys):
    main, other = MAINS[kind], runs["copynet" if kind == "seqco" else "seqco"]
    assert "--beam must be" in error_of(main, "generate", runs[kind], pairs, "--beam", 0)
    assert "--device must be" in error_of(main, "generate", runs[kind], pairs, "--device", "tpu")
    assert "does not exist" in error_of(main, "generate", runs[kind], tmp_path / "\x1b[31mmissing")
    assert "name a run folder" in error_of(main, "generate", tmp_path / "missing", pairs)
    assert "checkpoint; open it with" in error_of(main, "generate", other, pairs)
    assert "no reference" in error_of(
        main, "evaluate", runs[kind], write(tmp_path / "x.txt", "text\n")
    )
    with pytest.raises(SystemExit, match="2"):
        main(["generate", runs[kind], "--bea", "2"])
    assert capsys.readouterr().err.count("\n") == 1


def test_running_out_of_memory_names_the_flags():
    with pytest.raises(SystemExit, match="out of memory: lower --x"), one_line_errors("lower --x"):
        torch.empty(2**50)


@pytest.mark.slow
def test_generate_survives_head(runs, tmp_path):
    path = write(tmp_path / "many.txt", "the cat sat\n" * 50_000)
    command = [sys.executable, "-m", "seqco", "generate", runs["seqco"], path]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 0)


MILL, TOWN = "The mill shut in May.", "The town hired forty people."


@pytest.fixture
def score(tmp_path, capsys):
    def score(kind, outputs, references, *flags):
        files = [write(tmp_path / name, text) for name, text in (outputs, references)]
        MAINS[kind](["score", *files, "--json", *flags])
        printed = capsys.readouterr()
        return json.loads(printed.out) | {"told": printed.err}

    return score


@both
@pytest.mark.parametrize(
    ("outputs", "references", "flags"),
    [
        (
            ("o", MILL),
            ("r.csv", f"text,s1,s2\nx,Other.,{MILL}"),
            "--target-field s2 --target-field s1",
        ),
        (("o", MILL), ("r.csv", f"id,summary\n1,{MILL}"), ""),
        (
            ("o", f"{MILL} {TOWN}"),
            ("r.jsonl", json.dumps({"a": [MILL, TOWN]})),
            "--target-field a --join-targets",
        ),
        (("o.jsonl", json.dumps({"id": 1, "output": MILL})), ("r", MILL), ""),
        (("o.csv", f"text,summary,Output\nx,y,'- {MILL}"), ("r", f"- {MILL}"), ""),
        (("o.json", json.dumps([MILL])), ("r.json", json.dumps({"a": {"summary": MILL}})), ""),
        (
            ("o.source", "新的大桥今天上午正式通车。"),
            ("o.target", "新的大桥今天上午正式通车。"),
            "--limited-recall",
        ),
        (
            ("o", f"{TOWN[:-1]} .<q>{MILL[:-1]} ."),
            ("r", f"<t> {TOWN[:-1]} . </t> <t> {MILL[:-1]} . </t>"),
            "",
        ),
        (
            ("o", "Zoë’s café shut in May.".encode("cp1252")),
            ("r", "Zoë’s café shut in May.".encode("cp1252")),
            "--encoding cp1252",
        ),
    ],
    ids=range(9),
)
def test_the_right_thing_is_scored(kind, score, outputs, references, flags):
    report = score(kind, outputs, references, *flags.split())
    assert [report[name] for name in ("rouge1", "rougeLsum", "bleu")] == pytest.approx([100] * 3)


def test_doubtful_references_are_told_of(score, tmp_path):
    listed = "r.jsonl", json.dumps({"summary": [MILL, TOWN]})
    assert (
        "b replaces a"
        in score(
            "seqco",
            ("o", MILL),
            listed,
            "--source-field",
            "a",
            "--source-field",
            "b",
            "--source-field",
            "summary",
            "--target-field",
            "summary",
        )["told"]
    )
    for header, fix in (
        ("summary1,summary2", "--target-field summary1 --target-field summary2"),
        ("gist,id", "fields are text, gist, id"),
    ):
        path = write(tmp_path / "r.csv", f"text,{header}\n{TOWN},x,y")
        assert fix in error_of(seqco_main, "score", tmp_path / "o", path)
        assert fix in error_of(seqco_main, "evaluate", "lead-1", path)
        assert fix in error_of(train_copynet.main, "--train", path, "--out", tmp_path / "run")
    assert "name the one to score" in error_of(seqco_main, "score", path, tmp_path / "o")


def test_shown_spans_are_not_scored_and_a_texts_own_brackets_are(score):
    assert (
        score(
            "copynet", ("o", "Who built [the mill] in [May]?"), ("r", "Who built the mill in May?")
        )["bleu"]
        == 100
    )
    assert (
        score(
            "copynet", ("o", "[Who built] it [sic] in May?"), ("r", "Who built it [sic] in May?")
        )["bleu"]
        == 100
    )


@both
def test_against_takes_a_model(kind, runs, pairs, tmp_path, capsys):
    baseline, kept = "lead-1" if kind == "seqco" else "prefix-3", str(tmp_path / "kept")
    MAINS[kind](["evaluate", baseline, pairs, "--outputs", kept])
    capsys.readouterr()
    reports = []
    for other in (kept, baseline, runs[kind]):
        MAINS[kind](["evaluate", runs[kind], pairs, "--json", "--keep-overlap", "--against", other])
        reports.append(json.loads(capsys.readouterr().out)["against"])
    assert reports[0] == reports[1] != reports[2] and reports[2]["difference"]["rouge1"] == 0
    assert "does not exist" in error_of(
        MAINS[kind], "evaluate", runs[kind], pairs, "--keep-overlap", "--against", "absent.txt"
    )


@both
def test_a_run_remembers_its_fields_where_they_fit(kind, runs, tmp_path, capsys):
    run = shutil.copytree(runs[kind], tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    config["settings"] |= {"source_field": "Body", "target_field": "gist", "tokenized": True}
    (run / "config.json").write_text(json.dumps(config))
    for header, text in (("body,gist", "a cat's mat ."), ("text,summary", "A cat sat.")):
        MAINS[kind](["evaluate", str(run), write(tmp_path / "x.csv", f"{header}\n{text},a cat\n")])
        told = capsys.readouterr().err
        assert "the source is {}; the reference is {}".format(*header.split(",")) in told
        assert ("--tokenized" in told) == (kind == "copynet" and "body" in header)


def test_an_answer_column_does_not_cut_a_summarizers_source(runs, tmp_path, capsys):
    rows = "".join(f"Mill {n} shut in May. The town hired.,The town hired.,May\n" for n in range(9))
    data = write(tmp_path / "x.csv", f"text,summary,answer\n{rows}")
    train_copynet.main(
        [*TINY["copynet"], "--train", data, "--out", str(tmp_path / "run"), "--steps", "1"]
    )
    assert "summaries, with" in capsys.readouterr().err
    generate = copynet.load(runs["copynet"]).generate
    with pytest.warns(match="ignores answers"):
        assert generate("The cat sat. A dog ran.", "cat") == generate("The cat sat. A dog ran.")


@both
def test_what_python_callers_pass(kind, runs):
    model = (seqco if kind == "seqco" else copynet).load(runs[kind], device=torch.device("cpu"))
    generate, text = (
        model.summarize if kind == "seqco" else model.generate,
        "the cat sat on a red mat",
    )
    assert generate(np.array([text]), beam=np.int64(3), batch_size=2.0) == [generate(text, beam=3)]
    for texts, options in (
        ({"text": text}, {}),
        ({text}, {}),
        (b"x", {}),
        (None, {}),
        ([None], {}),
        (text, {"beam": 2.5}),
        (text, {"beam": "2"}),
    ):
        with pytest.raises(ValueError, match="must be a"):
            generate(texts, **options)
    with pytest.warns(match="1 of 1 sources were cut"):
        generate(text, max_source_length=4, split_long=False)


@both
def test_impossible_commands(kind, runs, pairs):
    assert "only one file" in error_of(MAINS[kind], "score", "-", "-")
    assert "--batch-size must be" in error_of(
        MAINS[kind], "generate", runs[kind], pairs, "--batch-size", 10**30
    )
    assert "no --encoding hex" in error_of(
        MAINS[kind], "generate", runs[kind], pairs, "--encoding", "hex"
    )


def test_a_full_disk_costs_no_scores_and_leaves_no_half_export(runs, pairs, tmp_path, capsys):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    seqco_main(["evaluate", "lead-1", pairs])
    expected = capsys.readouterr().out
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        assert "could not write" in error_of(
            seqco_main, "evaluate", "lead-1", pairs, "--outputs", tmp_path / "kept"
        )
        assert "could not write" in error_of(seqco_main, "export", runs["seqco"], tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert capsys.readouterr().out == expected and not list(tmp_path.iterdir())
    seqco_main(["export", runs["seqco"], str(tmp_path / "out")])
    assert len({stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("out/*")}) == 1


@pytest.mark.parametrize(
    "program",
    ["train_seqco.py", "train_copynet.py", "-m seqco generate x", "-m copynet generate x"],
)
@pytest.mark.slow
def test_ctrl_c_while_torch_is_imported(program, tmp_path):
    write(
        tmp_path / "torch.py",
        "import os, signal, time\nos.kill(os.getpid(), signal.SIGINT)\ntime.sleep(60)",
    )
    done = subprocess.run(
        [sys.executable, *program.split()],
        cwd=ROOT,
        env={"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (done.returncode, done.stderr) == (130, b"")


@pytest.mark.usefixtures("in_a_new_folder")
@both
def test_an_unknown_option_lists_the_known_ones(kind, runs):
    with pytest.raises(ValueError, match="no option num_beams; the options are .*beam"):
        from_python(kind, runs[kind])("a cat", num_beams=2)


@pytest.mark.usefixtures("in_a_new_folder")
def test_the_limit_of_a_scored_text_holds_for_a_models_output():
    path = write(Path("x.csv"), f"text,summary\n{'word ' * 3001},a\n")
    outputs = write(Path("outputs"), "a\n")
    for words in (["evaluate", "lead-1", path], ["score", outputs, path, "--against", "lead-1"]):
        assert "line 2: a scored text may have 3,000 words" in error_of(MAINS["seqco"], *words)


@pytest.mark.usefixtures("in_a_new_folder")
def test_export_fills_an_empty_folder_in_place(runs):
    MAINS["seqco"](["export", runs["seqco"], "."])
    assert "model.safetensors" in os.listdir(".") and not [
        name for name in os.listdir("..") if "partial" in name
    ]


@pytest.mark.usefixtures("in_a_new_folder")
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
