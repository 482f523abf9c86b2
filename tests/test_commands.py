import io
import json
import subprocess
import sys

import pytest
from helpers import ROOT, TINY, error_of

import copynet
import seqco
import train_copynet
from copynet.__main__ import main as copynet_main
from seqco.__main__ import main as seqco_main
from seqco.common.errors import one_line_errors

MAINS = {"seqco": seqco_main, "copynet": copynet_main}
both = pytest.mark.parametrize("kind", MAINS)


def write(path, text):
    path.write_text(text)
    return str(path)


def from_python(kind, run):
    return seqco.load(run).summarize if kind == "seqco" else copynet.load(run).generate


@both
def test_n_lines_in_n_lines_out_as_from_python(kind, runs, capsys, monkeypatch):
    texts = ["the cat sat on a mat", "", "a dog\rran \x1b[31m </s>", " ", "red bird " * 600]
    generate = from_python(kind, runs[kind])
    expected = generate(texts)
    assert capsys.readouterr() == ("", "")
    assert generate(texts[0]) == expected[0] and generate(iter(texts), batch_size=1) == expected
    assert [bool(line) for line in expected] == [True, False, True, False, True]
    assert all(line.isprintable() for line in expected)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO("\n".join(texts).encode()))))
    MAINS[kind](["generate", runs[kind]])
    printed = capsys.readouterr()
    assert printed.out.split("\n") == [*expected, ""] and "1 of 5 sources (20.0%) were cut" in printed.err


@both
def test_score_repeats_evaluate(kind, runs, pairs, tmp_path, capsys):
    kept = str(tmp_path / "outputs.txt")
    MAINS[kind](["evaluate", runs[kind], pairs, "--json", "--outputs", kept])
    evaluated = json.loads(capsys.readouterr().out)
    MAINS[kind](["score", kept, pairs, "--json", "--against", kept])
    scored = json.loads(capsys.readouterr().out)
    assert scored.pop("against")["p"]["rouge1"] == 1
    assert sum(evaluated.pop("word_shares", {"": 100}).values()) == pytest.approx(100)
    assert scored == evaluated and scored["n"] == 23 and 0 < scored["rouge1"] < 100
    assert "exists" in error_of(MAINS[kind], "evaluate", runs[kind], pairs, "--outputs", kept)


@both
def test_score_with_plain_references(kind, tmp_path, capsys):
    outputs = write(tmp_path / "out", "a b\nc d\n\n")
    first, second = write(tmp_path / "one", "a b\nx y\n"), write(tmp_path / "two", "x y\nc x\n\n")
    MAINS[kind](["score", outputs, first, second, "--against", first])
    assert capsys.readouterr().out.splitlines()[1].split()[:2] == ["rouge1", "75.00"]
    assert "has 3 lines and" in error_of(MAINS[kind], "score", outputs, write(tmp_path / "three", "a\nb\nc\nd\n"))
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
    train_copynet.main([*TINY["copynet"], "--train", data, "--out", run, "--steps", "60", "--learning-rate", "0.03"])
    assert "1 where the answer is not in its sentence" in capsys.readouterr().err
    generate = copynet.load(run).generate
    assert generate("It rained. McCoy saw a cat.", "a cat") == "What did McCoy see?"
    assert generate(["McCoy saw a cat.\ta cat"], show_spans=True) == ["What did [McCoy] see?"]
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
    assert "no reference" in error_of(main, "evaluate", runs[kind], write(tmp_path / "x.txt", "text\n"))
    with pytest.raises(SystemExit, match="2"):
        main(["generate", runs[kind], "--bea", "2"])
    assert capsys.readouterr().err.count("\n") == 1


def test_running_out_of_memory_names_the_flags():
    import torch

    with pytest.raises(SystemExit, match="out of memory: lower --x"), one_line_errors("lower --x"):
        torch.empty(2**50)


def test_generate_survives_head(runs, tmp_path):
    path = write(tmp_path / "many.txt", "the cat sat\n" * 50_000)
    command = [sys.executable, "-m", "seqco", "generate", runs["seqco"], path]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 0)
