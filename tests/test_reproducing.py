"""`benchmarks.reproduce`, and the commands of docs/scale.md."""

import contextlib
import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import ROOT, error_of, read_log, settings_of, write
from test_commands import MAINS
from test_training import TRAINERS

from benchmarks import published, reproduce
from benchmarks.runner import Runner
from benchmarks.splits import find_splits, generate_splits
from seqco.bart import FeedForward

pytestmark = pytest.mark.usefixtures("in_a_new_folder")
TINY = "--width 24 --layers 1 --vocab-size 300 --steps 4 --batch-size 4 --valid-size 2 --device cpu"
TINY += " --min-length 2 --max-length 8 --sample-length 6 --sample-every 1 --learning-rate 0.01"
FLAGS = ["--init", "", *TINY.split()]


@pytest.fixture
def commands(monkeypatch):
    """Each command runs in this process, which has imported torch already."""
    seen = []

    def run(runner, words, output=None):
        words = [str(word) for word in words]
        seen.append(" ".join(words))
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if words[0] == "-m":
                MAINS[runner.paper](words[2:])
            else:
                TRAINERS[runner.paper].main(words[1:])
        return printed.getvalue()

    monkeypatch.setattr(Runner, "run", run)
    monkeypatch.setattr(
        "benchmarks.splits.GENERATED", dict(train=20, validation=3, test=4, internal=2)
    )
    return seen


def table_of(report):
    rows = [line.strip("|\n").split("|") for line in report.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in rows[2:]]


def table_7(*flags):
    return ["7", "data", "--out", "runs", "--", *FLAGS, *flags]


@pytest.mark.slow
@pytest.mark.parametrize("name", published.TABLES)
def test_every_table_can_be_rehearsed(name, commands, capsys):
    reproduce.main([name, "--rehearse", "--out", "runs", "--", "--steps", "2"])
    report = capsys.readouterr().out
    table = published.TABLES[name]
    folder = Path("runs/rehearsal", table.preset)
    assert "the data is generated" in report == (folder / f"table-{name}.md").read_text()
    assert [row[2] for row in table_of(report)] == [
        row.figures.replace(" ", " / ") for row in table.rows
    ]
    assert [path.name for path in Path("runs").iterdir()] == ["rehearsal"]
    for row in table.rows:
        if row.flags.startswith("--contrast"):
            terms = row.run.removesuffix("-cls").split("+")
            assert settings_of(folder / row.run)["contrast"] == terms
            assert (settings_of(folder / row.run)["similarity"] == "cls") == row.run.endswith("cls")


@pytest.mark.slow
def test_the_table_has_the_figures_of_compare_for_the_decoding_that_validation_chose(
    commands, capsys
):
    generate_splits(Path("data"), "cnndm")
    words = ["1", "data", "--out", "runs", "--seeds", "2", "--", *FLAGS, "--contrast-weight", "9"]
    words += "--steps 40 --max-length 24 --vocab-size 600 --width 48".split()
    reproduce.main(words)
    report = capsys.readouterr().out
    tests = [command for command in commands if "test.jsonl" in command]
    assert len(tests) == len({command.split()[3] for command in tests}) == 8
    assert settings_of("runs/y-gen-seed1")["seed"] == 1

    for command in tests:
        scores = Path(command.split()[3], "scores")
        tried = [json.loads(path.read_text()) for path in scores.glob("validation*.json")]
        score_of = {one["made by"]["flags"][0]: one["report"]["rouge2"] for one in tried}
        [chosen] = [score for flags, score in score_of.items() if f"{flags} " in command]
        assert len(score_of) == 5 and chosen == max(score_of.values())

    ours, theirs = (
        list(map(str, Path("runs").glob(f"{run}*/scores/test*.txt"))) for run in ("y-gen", "none")
    )
    MAINS["seqco"](
        ["compare", *ours, "--against", *theirs, "--references", "data/test.jsonl", "--json"]
    )
    compared = json.loads(capsys.readouterr().out)
    low, high = compared["intervals"]["rouge1"]
    expected = f"{compared['difference']['rouge1']:+z.2f} ({low:+z.2f} to {high:+z.2f})"
    assert table_of(report)[-1][4].startswith(expected) and low < high - 0.1

    commands.clear()
    reproduce.main(words)
    assert capsys.readouterr().out == report and not commands


def test_it_takes_a_finished_run_and_nothing_that_only_looks_like_one(commands, monkeypatch):
    generate_splits(Path("data"), "cnndm")
    as_slurm = "--preset cnndm --contrast none --train data/train.jsonl --keep-overlap"
    as_slurm += " --valid data/validation.jsonl --out runs/none --resume"
    TRAINERS["seqco"].main([*as_slurm.split(), *FLAGS])
    for flags in (["--steps", "5"], ["--steps", "3"], ["--learning-rate", "0.1"]):
        assert f"runs/none was begun with {flags[0]}" in error_of(reproduce.main, *table_7(*flags))
    assert not commands
    reproduce.main(table_7())
    [trained] = [command for command in commands if "train_seqco" in command]
    assert "--contrast y-gen" in trained

    with open("data/validation.jsonl", "a") as file:
        print(json.dumps({"source": "It rained.", "target": "Rain."}), file=file)
    os.utime("data/validation.jsonl", (time.time() + 9,) * 2)
    assert "--valid data has changed" in error_of(reproduce.main, *table_7())


def test_data_that_was_replaced_by_an_older_file_stops_a_finished_table(commands, monkeypatch):
    generate_splits(Path("data"), "cnndm")
    monkeypatch.setattr("benchmarks.recipe.Recipe.choose_decoding", lambda *_: "--beam 1")
    train = Path("data/train.jsonl")
    older = Path("older.jsonl")
    older.write_text("\n".join(train.read_text().splitlines()[1:]))
    reproduce.main(table_7())
    older.replace(train)  # as `mv`, `cp -p` and `tar` do, this keeps the time of its last edit
    assert "--train data has changed" in error_of(reproduce.main, *table_7())


def test_an_edit_to_the_model_stops_a_finished_table(commands, monkeypatch):
    generate_splits(Path("data"), "cnndm")
    monkeypatch.setattr("benchmarks.recipe.Recipe.choose_decoding", lambda *_: "--beam 1")
    reproduce.main(table_7())
    monkeypatch.setattr(FeedForward, "forward", lambda self, x: x)
    monkeypatch.setattr("benchmarks.runner.digests_of_code", lambda _: {"seqco/bart.py": "edited"})
    assert "computes something else" in error_of(reproduce.main, *table_7())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("5 --rehearse", "human evaluation"),
        ("13 --rehearse", "try 1, 2, 3"),
        ("1 --out runs", "or add --rehearse"),
        ("1 data", "add --out"),
        ("1 absent --out runs", "absent is no folder"),
        ("1 . --out runs", "has no train set"),
        ("1 data --out runs --seeds 0", "--seeds must be at least 1"),
        ("1 data --out runs -- --seed 3", "the table sets --seed"),
        ("8 data --out runs -- --similarity cls", "the table sets --similarity"),
        ("1 data --out runs -- --steps 0", "--steps must be at least 1"),
        ("1 data --out runs", "test.jsonl, line 2 has no reference"),
    ],
)
def test_a_mistake_shows_before_any_training(words, message, commands):
    generate_splits(Path("data"), "cnndm")
    rows = [{"source": "It rained.", "target": target} for target in ("Rain.", "", "Wet.")]
    write(Path("data/test.jsonl"), "\n".join(map(json.dumps, rows)))
    assert message in error_of(reproduce.main, *words.split()) and not commands


@pytest.mark.parametrize(
    ("preset", "files", "expected"),
    [
        (
            "cnndm",
            "cnndm/3.0.0/train-0.parquet cnndm/3.0.0/train-1.parquet "
            "cnndm/3.0.0/validation-0.parquet cnndm/3.0.0/test-0.parquet",
            "train-0.parquet train-1.parquet validation-0.parquet test-0.parquet",
        ),
        (
            "xsum",
            "train.source train.target val.source val.target Test.csv",
            "train.source val.source Test.csv",
        ),
        (
            "squad",
            "train-v1.1.json dev-v1.1.json nqg/dev.txt.dev.source.txt nqg/dev.txt.dev.target.txt "
            "nqg/dev.txt.test.source.txt nqg/dev.txt.test.bio",
            "train-v1.1.json dev.txt.dev.source.txt dev.txt.test.source.txt",
        ),
    ],
)
def test_the_splits_are_found_by_their_names(preset, files, expected):
    for name in files.split():
        write(Path("data", name), "")
    found = find_splits(Path("data"), preset, ["train", "validation", "test", "internal"])
    assert [path.name for paths in found.values() for path in paths] == expected.split()


@pytest.mark.slow
def test_two_processes_that_are_killed_twice_give_the_report_of_an_unbroken_run(tmp_path):
    generate_splits(tmp_path / "data", "cnndm")

    def start(out):
        words = ["7", tmp_path / "data", "--out", tmp_path / out, "--processes", "2", "--", *FLAGS]
        words += "--steps 30 --log-every 1 --save-every 4 --min-length 8".split()
        command = [sys.executable, "-m", "benchmarks.reproduce", *map(str, words)]
        return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, start_new_session=True)

    for run, number, kill in (
        ("none", signal.SIGTERM, os.kill),
        ("y-gen", signal.SIGKILL, os.killpg),
    ):
        log = tmp_path / "killed" / run / "log.jsonl"
        with start("killed") as recipe:
            while not (log.exists() and log.read_text().count("\n") >= 5):
                assert recipe.poll() is None
                time.sleep(0.01)
            kill(recipe.pid, number)
            assert recipe.wait() != 0 and not recipe.stdout.read()
    killed, unbroken = (start(out).communicate()[0] for out in ("killed", "unbroken"))
    assert b"| SeqCo y-gen |" in killed and killed == unbroken
    ours, theirs = (read_log(tmp_path / out / "y-gen") for out in ("killed", "unbroken"))
    assert [line["loss"] for line in ours] == [line["loss"] for line in theirs]


@pytest.mark.slow
def test_two_processes_on_a_laptop_end_as_one_does(tmp_path):
    [commands] = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/scale.md").read_text("utf-8"))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PET_MASTER_PORT": port}
    script = commands.replace("runs/", f"{tmp_path}/")
    subprocess.run(["bash", "-ec", script], cwd=ROOT, env=environment, check=True)
    for name in ("loss", "grad_norm"):
        one, two = ([line[name] for line in read_log(run)] for run in ("one", "two"))
        assert two == pytest.approx(one, rel=1e-3)
    one, two = (Path(run, "test-outputs.txt").read_text().splitlines() for run in ("one", "two"))
    assert sum(ours == theirs for ours, theirs in zip(one, two, strict=True)) >= 0.98 * len(one) > 0
