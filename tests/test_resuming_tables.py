"""`generate --out`: every file is read once, and every row is this command's own."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from helpers import ROOT, error_of, write
from test_commands import MAINS, both
from test_documents import rows_of
from test_wrong_answers import in_a_new_folder  # noqa: F401

from seqco.common.cli.output_table import Sheet
from seqco.common.cli.writing import lock
from seqco.common.reading.examples import Example
from seqco.summaries.lead import Lead

main = MAINS["seqco"]


def outputs(name):
    return {row["file"]: row["output"] for row in rows_of(Path(name))}


@pytest.fixture
def made(monkeypatch):
    """The texts that `lead-N` has been given."""
    texts, results = [], Lead.results
    monkeypatch.setattr(Lead, "results", lambda *args: texts.extend(one.source for one in args[1]) or results(*args))
    return texts


@pytest.mark.parametrize("out", ["t.csv", "t.jsonl"])
def test_only_failed_and_edited_documents_are_made_again(out, made, capsys):
    texts = {"a.txt": "“Zoë” left.", "b.txt": "The café shut.", "c.txt": "It rained.", "d.txt": "Zoë won."}
    for name, text in texts.items():
        write(Path("in", name), text.encode("cp1252" if name == "b.txt" else "utf-8"))
    words = ["generate", "lead-1", "in", "--out", out, "--resume"]
    for _ in range(2):
        assert "1 of the files could not" in error_of(main, *words)
    assert "--encoding cp1252" in (told := capsys.readouterr().err) and "add --resume" in told
    Path(out).write_bytes(Path(out).read_bytes()[:-3])  # as if it had been killed in the last row
    write(Path("in/c.txt"), (edited := "It hailed on Zoë."))
    made.clear()
    main([*words, "--encoding", "cp1252"])
    main(words)
    assert outputs(out) == texts | {"c.txt": edited} and made == [texts["b.txt"], edited, texts["d.txt"]]


@both
def test_a_model_is_known_by_its_content(kind, runs):
    shutil.copytree(runs[kind], "run")
    words = [write(Path("x.txt"), "the cat sat on a mat\n"), "--out", "t.csv", "--resume"]
    for name in ("run", "run/", runs[kind], "run/best.pt"):
        MAINS[kind](["generate", name, *words])
    table, saved = Path("t.csv").read_bytes(), torch.load("run/best.pt")
    next(iter(saved["model"]["weights"].values()))[-1] += 1
    torch.save(saved, "run/best.pt")
    for name in ("run", "lead-1" if kind == "seqco" else "prefix-1"):
        assert "another model" in error_of(MAINS[kind], "generate", name, *words)
    assert Path("t.csv").read_bytes() == table


def test_a_table_that_a_release_began(runs, tmp_path):
    shutil.copytree(ROOT / "tests/release-2-runs", tmp_path, dirs_exist_ok=True)
    begun = Path("lines.csv").read_bytes()
    assert "rows that this command does not make" in error_of(
        main, "generate", "lead-1", "lines.txt", "--out", "lines.csv", "--resume"
    )
    assert "does not hold" in error_of(main, "generate", "seqco", "documents", "--out", "documents.csv", "--resume")
    assert Path("lines.csv").read_bytes() == begun
    for out in ("lines.csv", "whole.csv"):
        main(["generate", "seqco", "lines.txt", "--out", out, "--resume"])
    assert begun != Path("lines.csv").read_bytes() == Path("whole.csv").read_bytes() and not list(
        tmp_path.glob(".lines*")
    )


def test_a_job_with_a_plot_resumes(runs):
    words = ["generate", runs["copynet"], write(Path("x.txt"), "a cat sat\nthe dog ran\n"), "--plot", "x.png"]
    MAINS["copynet"]([*words, "--out", "t.csv"])
    whole, picture = Path("t.csv").read_bytes(), Path("x.png").read_bytes()
    Path("t.csv").write_bytes(whole[:-3])
    MAINS["copynet"]([*words, "--out", "t.csv", "--resume"])
    assert (Path("t.csv").read_bytes(), Path("x.png").read_bytes()) == (whole, picture)
    assert "must be a new" in error_of(MAINS["copynet"], *words)


def test_a_second_writer_is_refused():
    words = ["generate", "lead-1", write(Path("x.txt"), "A.\n"), "--out", "t.csv", "--resume"]
    with ExitStack() as held:
        assert lock(Path(".t.csv.lock"), held) and "another command" in error_of(main, *words)
    assert not Path("t.csv").exists()


def test_links_are_followed_once_and_nothing_is_left_out_in_silence(monkeypatch, capsys):
    for name in ("in/z/a.txt", "away/b.txt", "in/shut/c.txt", "in/x.pdf", "in/y.PDF", "in/z/x.png"):
        write(Path(name), f"Text of {name[-5]}")
    for name, target in (("again", "z"), ("away", "../away"), ("z/up", ".."), ("twin.txt", "z/a.txt")):
        os.symlink(target, f"in/{name}")
    os.mkfifo("in/pipe.txt")
    iterdir = Path.iterdir  # permissions would not stop root
    monkeypatch.setattr(Path, "iterdir", lambda path: iterdir(path / "absent" if path.name == "shut" else path))
    for _ in range(2):
        assert "1 of the files" in error_of(main, "generate", "lead-1", "in", "--out", "in/t.csv", "--resume")
    assert outputs("in/t.csv") == {"away/b.txt": "Text of b", "z/a.txt": "Text of a"}
    told = capsys.readouterr().err
    assert all(part in told for part in ("in/shut", "out 2 .pdf", "out 1 .png", "out 1 pipes", "out 3 second names"))


def test_a_job_does_not_read_its_own_table_and_keeps_each_rows_origin():
    names = [write(Path(f"{month}.csv"), f"File,text\n{month}.pdf,A b.\n") for month in ("jan", "feb")]
    for inputs in (names, ["all.csv", "all.csv.job", *names]):
        main(["generate", "lead-1", *inputs, "--out", "all.csv", "--resume"])
    found = [(row["file"], row["File (input)"]) for row in rows_of(Path("all.csv"))]
    assert found == [("jan.csv", "jan.pdf"), ("feb.csv", "feb.pdf")]


def test_an_output_over_excels_limit_is_told_of(capsys, monkeypatch):
    monkeypatch.setattr("seqco.common.cli.errors.told", set())
    list(Sheet(Path("t.csv"), [Example("a")], ["output"]).lines(Example("a"), [{"output": "x" * 32_768}]))
    assert "over Excel's" in capsys.readouterr().err
