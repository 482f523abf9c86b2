"""`generate --out`: every file is read once, and every row is this command's own."""

import ntpath
import os
import resource
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from helpers import ROOT, WORDS, error_of, rows_of, write
from test_commands import MAINS, both

from seqco.common.files import lock
from seqco.summaries.lead import Lead

pytestmark = pytest.mark.usefixtures("in_a_new_folder")
main = MAINS["seqco"]


def outputs(name):
    return {row["file"]: row["output"] for row in rows_of(Path(name))}


@pytest.fixture
def made(monkeypatch):
    """The texts that `lead-N` has been given."""
    texts, results = [], Lead.results
    monkeypatch.setattr(
        Lead, "results", lambda *args: texts.extend(one.source for one in args[1]) or results(*args)
    )
    return texts


@pytest.mark.parametrize("out", ["t.csv", "t.jsonl"])
def test_only_failed_and_edited_documents_are_made_again(out, made, capsys):
    texts = {
        "a.txt": "“Zoë” left.",
        "b.txt": "The café shut.",
        "c.txt": "It rained.",
        "d.txt": "Zoë won.",
    }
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
    assert outputs(out) == texts | {"c.txt": edited} and made == [
        texts["b.txt"],
        edited,
        texts["d.txt"],
    ]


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


@pytest.mark.parametrize("out", ["t.csv", "t.jsonl"])
def test_a_folder_may_gain_and_lose_files(out, made, capsys):
    for name in "bcd":
        write(Path(f"in/{name}.txt"), f"Text {name}.")
    main(words := ["generate", "lead-1", "in", "--out", out, "--resume"])
    Path("in/c.txt").unlink()
    write(Path("in/a.txt"), "Text a.")
    made.clear()
    main(words)
    assert list(outputs(out).items()) == [
        (f"{name}.txt", f"Text {name}.") for name in "abd"
    ] and made == ["Text a."]
    assert "gone, such as c.txt" in capsys.readouterr().err
    write(Path("other/z.txt"), "Text z.")
    assert (
        "does not hold" in error_of(main, "generate", "lead-1", "other", *words[3:])
        and len(outputs(out)) == 3
    )


@pytest.mark.parametrize("out", ["t.csv", "t.jsonl"])
def test_a_table_cut_at_any_byte_is_finished(out, made):
    main(
        words := [
            "generate",
            "lead-1",
            write(Path("x.csv"), 'text\n"é ""a""\nb"\nsame\nsame\n'),
            "--out",
            out,
            "--resume",
        ]
    )
    whole, manifest, counts = Path(out).read_bytes(), Path(f"{out}.job").read_bytes(), []
    for size in [*range(0, len(whole), 3), len(whole)]:
        (
            write(Path(out), whole[:size]),
            write(Path(f"{out}.job"), manifest + b'\n["torn'),
            made.clear(),
        )
        main(words)
        counts.append(len(made))
        assert Path(out).read_bytes() == whole
    assert counts == sorted(counts, reverse=True) and set(counts) == {3, 2, 0}


def test_resuming_redoes_no_row_and_overwrites_nothing_of_the_users(made, monkeypatch):
    path = write(Path("x.txt"), "".join(f"{word} cat sat\n" for word in WORDS[:6]))
    words, results = (
        ["generate", "lead-1", path, "--batch-size", "2", "--resume", "--out"],
        Lead.results,
    )

    def interrupted(*args):
        if made:
            raise KeyboardInterrupt
        return results(*args)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Lead, "results", interrupted)
        main([*words, "t.csv"])
    assert len(rows_of("t.csv")) == 2
    main([*words, "t.csv"])
    assert (
        made == [row["output"] for row in rows_of("t.csv")] == Path(path).read_text().splitlines()
    )
    assert not list(Path().glob(".*"))
    assert "does not hold" in error_of(
        main, *words[:2], write(Path("y.txt"), "the cat sat\n"), *words[3:], "t.csv"
    )
    edited = Path("t.csv").read_bytes().replace(b"dog cat sat,\r", b"my own words,\r")
    begun = (ROOT / "tests/release-2-runs/lines.csv").read_bytes()
    for name, content, cause in (
        ("t.csv", edited, "edited"),
        ("old.csv", begun, "no old.csv.job"),
        ("x.jsonl", b"mine", "no x"),
    ):
        assert (
            cause in error_of(main, *words, write(Path(name), content))
            and Path(name).read_bytes() == content
        )


def test_a_full_disk_names_the_table_and_resuming_finishes_it():
    words = [
        "generate",
        "lead-1",
        write(Path("x.txt"), "".join(f"A {n}{' b' * 200}\n" for n in range(9))),
        "--resume",
    ]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        told = error_of(main, *words, "--out", "t.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for out in ("t.csv", "whole.csv"):
        main([*words, "--out", out])
    assert (
        "could not write t.csv" in told
        and Path("t.csv").read_bytes() == Path("whole.csv").read_bytes()
    )


def test_a_job_with_a_plot_resumes(runs):
    words = [
        "generate",
        runs["copynet"],
        write(Path("x.txt"), "a cat sat\nthe dog ran\n"),
        "--plot",
        "x.png",
    ]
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
    for name in ("in/z/a.txt", "away/b.txt", "in/shut/c.txt", "in/x.csv", "in/z/x.png"):
        write(Path(name), f"Text of {name[-5]}")
    for name, target in (
        ("again", "z"),
        ("away", "../away"),
        ("z/up", ".."),
        ("twin.txt", "z/a.txt"),
        ("lost", "no"),
    ):
        os.symlink(target, f"in/{name}")
    os.mkfifo("in/pipe.txt")
    monkeypatch.setattr(
        os, "access", lambda path, _: Path(path).name != "shut"
    )  # permissions would not stop root
    for _ in range(2):
        assert "2 of the files" in error_of(
            main, "generate", "lead-1", "in", "--out", "in/t.csv", "--resume"
        )
    assert outputs("in/t.csv") == {
        "away/b.txt": "Text of b",
        "lost": "",
        "shut": "",
        "z/a.txt": "Text of a",
    }
    told = capsys.readouterr().err
    assert all(
        part in told for part in ("in/shut", "out 3 tables, media or pipes", "out 3 second names")
    )


def test_a_job_does_not_read_its_own_table_and_keeps_each_rows_origin():
    names = [
        write(Path(f"{month}.csv"), f"File,text\n{month}.pdf,A b.\n") for month in ("jan", "feb")
    ]
    for inputs in (names, ["all.csv", "all.csv.job", *names]):
        main(["generate", "lead-1", *inputs, "--out", "all.csv", "--resume"])
    found = [(row["file"], row["File (input)"]) for row in rows_of(Path("all.csv"))]
    assert found == [("jan.csv", "jan.pdf"), ("feb.csv", "feb.pdf")]


def test_a_cell_over_excels_limit_is_told_of(capsys):
    main(["generate", "lead-1", write(Path("x.txt"), "x" * 32_768), "--out", "t.csv"])
    assert "over Excel's" in capsys.readouterr().err


def test_resuming_with_other_files_drops_no_row_of_a_file_that_exists():
    names = [write(Path(f"{name}.txt"), f"Text {name}.") for name in "abcd"]
    main(["generate", "lead-1", *names[:3], "--out", "t.csv"])
    table, resume = Path("t.csv").read_bytes(), ["--out", "t.csv", "--resume"]
    assert "a.txt, which this" in error_of(main, "generate", "lead-1", *names[2:], *resume)
    assert Path("t.csv").read_bytes() == table
    main(["generate", "lead-1", *names, *resume])
    assert list(outputs("t.csv")) == names


def test_a_row_is_not_replaced_by_that_of_another_folders_file_of_the_same_name():
    for folder in ("may", "june"):
        write(Path(folder, "minutes.txt"), f"Text of {folder}.")
    main(["generate", "lead-1", "may", "--out", "t.csv"])
    resume = ["--out", "t.csv", "--resume"]
    assert "would drop" in error_of(main, "generate", "lead-1", "june", *resume)
    shutil.move("may", "moved")
    main(["generate", "lead-1", "moved", *resume])
    assert outputs("t.csv") == {"minutes.txt": "Text of may."}


@pytest.mark.parametrize("out", ["t.csv", "t.jsonl"])
@pytest.mark.parametrize("new", [b"My own words.", b"It snowed!", b"It"])
def test_an_edited_last_row_is_not_taken_for_a_torn_one(out, new):
    source = write(Path("x.txt"), "It rained. Yes.\nIt snowed. No.\n")
    main(words := ["generate", "lead-1", source, "--out", out, "--resume"])
    whole = Path(out).read_bytes()
    edited = new.join(whole.rsplit(b"It snowed.", 1)).rstrip()
    write(Path(out), edited)
    assert "has been edited" in error_of(main, *words) and Path(out).read_bytes() == edited
    write(Path(out), whole.rstrip())
    main(words)
    assert Path(out).read_bytes() == whole


def test_a_table_is_finished_where_an_open_file_cannot_be_deleted(monkeypatch):
    unlink = Path.unlink

    def as_on_windows(path, **options):
        if path.name.endswith(".lock"):
            raise PermissionError(13, "it is being used by another process", str(path))
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    write(Path("in/a.txt"), "A.")
    main(["generate", "lead-1", "in", "--out", "t.csv"])
    assert outputs("t.csv") == {"a.txt": "A."}


def test_documents_and_their_table_may_be_on_two_drives(monkeypatch, made):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("C:/in", "D:/out"))
    write(Path("in/a.txt"), "A."), write(Path("in/b.txt"), "B.")
    words = ["generate", "lead-1", "--out", "out/t.csv", "--resume"]
    main([*words, "in/a.txt", "--documents"])
    main([*words, "in/a.txt", "in/b.txt"])
    assert made == ["A.", "B."]
    assert "would drop" in error_of(main, *words, "in/a.txt", "--documents")


def test_a_drive_without_inodes_gives_every_file_once(monkeypatch):
    stat = os.stat

    def without_inode(*args, **options):
        mode, _, *rest = stat(*args, **options)
        return os.stat_result([mode, 0, *rest])

    write(Path("in/a.txt"), "A."), write(Path("in/sub/b.txt"), "B.")
    Path("in/sub/loop").symlink_to("..")
    monkeypatch.setattr(os, "stat", without_inode)
    for _ in range(2):
        main(["generate", "lead-1", "in", "--out", "in/t.csv", "--resume"])
        assert outputs("in/t.csv") == {"a.txt": "A.", "sub/b.txt": "B."}
