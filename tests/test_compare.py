"""`compare`, and what a researcher needs around it."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, error_of, read_log, write, write_pairs
from test_commands import MAINS, both
from test_training import TRAINERS

from seqco.common.reading.examples import Example
from seqco.common.scoring.seeds import difference_of, student
from seqco.common.stored.code import stored_digests
from seqco.common.training.arguments import Training
from seqco.common.training.splits import load_data


@pytest.mark.parametrize(
    ("freedom", "limit"), [(1, 12.706), (2, 4.303), (4, 2.776), (8, 2.306), (1000, 1.962)]
)
def test_students_t_equals_the_printed_table(freedom, limit):
    assert student(limit, freedom) == pytest.approx((0.05, limit), abs=1e-3)


def mean(rows):
    return rows.mean(0)


def test_where_examples_do_not_differ_it_is_welchs_test():
    ours, theirs = (
        [np.full((5, 1), score) for score in side] for side in ([4.0, 5, 6], [1.0, 2, 3])
    )
    half = 2.7764 * (2 / 3) ** 0.5
    assert np.array(difference_of(ours, theirs, mean))[:, 0] == pytest.approx(
        [3, 3 - half, 3 + half, 0.0213], abs=1e-4
    )
    assert difference_of(ours, theirs[1:2], mean).low[0] == pytest.approx(
        3 - 4.3027 * (4 / 3) ** 0.5, abs=1e-3
    )
    assert difference_of(ours[:1], ours[:1], mean).p[0] == 1


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize(("by_seed", "by_example"), [(2, 0), (0, 0), (0.5, 15)])
def test_simulated_runs(seeds, by_seed, by_example):
    """Each of 400 scores is a comparison of its own. Runs vary as a whole; systems have examples
    that suit them.
    """
    normal = np.random.default_rng(0).normal
    hardness, spread = normal(50, 20, (100, 400)), (by_seed**2 + 10**2 / 100) ** 0.5

    def side():
        suited = hardness + normal(0, by_example, (100, 400))
        return [suited + normal(0, by_seed, 400) + normal(0, 10, (100, 400)) for _ in range(seeds)]

    ours, theirs = side(), side()
    assert (difference_of(ours, theirs, mean)[3] < 0.05).mean() <= 0.07
    assert (
        by_example
        or (difference_of([run + 3 * spread for run in ours], theirs, mean)[3] < 0.05).mean() > 0.6
    )


@both
def test_files_by_hand(kind, tmp_path, capsys):
    references = write(tmp_path / "references", "a\n" * 10)
    files = [
        write(tmp_path / str(right), "a\n" * right + "b\n" * (10 - right)) for right in (9, 8, 2, 1)
    ]
    MAINS[kind](
        ["compare", *files[:2], "--against", *files[2:], "--references", references, "--json"]
    )
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert [run["rouge1"] for run in report["runs"].values()] == [90, 80] and report["difference"][
        "rouge1"
    ] == 70
    assert (
        0 < report["intervals"]["rouge1"][0] < 70
        and report["p"]["rouge1"] < 0.05
        and not printed.err
    )
    for words in (
        ["compare", files[0], "--references", references],
        ["score", files[0], references],
    ):
        MAINS[kind]([*words, "--against", files[1]])
        assert "cannot speak of seeds" in capsys.readouterr().err
    assert "--references" in error_of(MAINS[kind], "compare", files[0], "--against", files[1])
    assert "twice" in error_of(MAINS[kind], "compare", files[0], files[0], "--against", files[1])


@both
def test_run_folders(kind, runs, pairs, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(runs[kind], "a")
    advice = error_of(MAINS[kind], "compare", "a", "--against", "a").partition(".py ")[2]
    TRAINERS[kind].main(advice.replace("FILE", "").split() + [pairs])
    train = [
        *TINY[kind],
        "--train",
        pairs,
        "--valid",
        pairs,
        "--steps",
        "2",
        "--out",
        "b",
        "--resume",
        "--test",
    ]
    TRAINERS[kind].main([*train, pairs, "--seed", "1"])
    capsys.readouterr()
    MAINS[kind](["evaluate", "a", pairs, "--json", "--keep-overlap"])
    evaluated = json.loads(capsys.readouterr().out)
    for name, more in (("a/test-outputs.txt", ["--references", pairs]), ("a", ["--plot", "x.png"])):
        MAINS[kind](["compare", name, "--against", "b", "--json", *more])
        report = json.loads(capsys.readouterr().out)
        assert report["runs"][name].items() <= evaluated.items()
    assert (
        report["settings"]["steps"] == [[30], [2]]
        and len(report["settings"]) == 2
        and (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")
    )
    MAINS[kind](["compare", "a", "--against", "b"])
    assert "--steps 30, against 2" in capsys.readouterr().out
    TRAINERS[kind].main([*train, write_pairs(tmp_path / "other.jsonl", 23, 1)])
    assert "different test sets" in error_of(MAINS[kind], "compare", "a", "--against", "b")


@pytest.mark.usefixtures("in_a_new_folder")
def test_compare_names_the_code_that_differs_and_each_runs_retrieval(pairs, monkeypatch, capsys):
    def train(name, steps="1", **code):
        digests = {"same.py": "0", "a.py": "0", "b.py": "0"}
        digests |= {f"{file}.py": digest for file, digest in code.items()}
        monkeypatch.setattr("seqco.common.training.runs.digests_of_code", lambda kind: digests)
        flags = ["--train", pairs, "--test", pairs, "--steps", steps, "--resume", "--out", name]
        TRAINERS["seqco"].main([*TINY["seqco"], *flags])

    def compared(*words):
        capsys.readouterr()
        MAINS["seqco"](["compare", *words])
        return capsys.readouterr().out

    train("base")
    train("edited", a="1")
    train("edited", a="1")
    train("other", a="1", b="1")
    assert stored_digests("edited")["a.py"] == "1"
    printed = compared("edited", "other", "--against", "base")
    assert "between sides: a.py, b.py\n" in printed and "within sides: b.py\n" in printed
    retrieval = read_log("base")[-1]["y-gen/retrieval"]
    assert f"base ended with y-gen/retrieval {retrieval:.3f}" in printed

    train("edited", steps="2", a="2")
    assert stored_digests("edited") == {"same.py": "0", "a.py": "1 2", "b.py": "0"}
    Path("base/code.json").unlink()  # as in an older run, which never gets a record
    train("base", steps="2")
    report = json.loads(compared("edited", "--against", "base", "--json"))
    assert report["code"] == {"between": [], "within": []} and not stored_digests("base")


def test_train_size_draws_nested_sets_by_the_seed():
    def loaded(size, seed):
        settings = Training(train=("file",), valid_size=10, train_size=size, seed=seed)
        return load_data(settings, lambda _: [Example(f"x{n}", ("y",)) for n in range(110)])

    data = loaded(None, 0)
    few, more, other = (
        {one.source for one in loaded(*how).train} for how in ((5, 0), (20, 0), (20, 1))
    )
    assert (
        (len(few), len(more)) == (5, 20)
        and few < more != other
        and not more & {one.source for one in data.valid}
    )
    with pytest.raises(ValueError, match="over the 100 examples"):
        loaded(101, 0)


@both
def test_tensorboard_has_the_logs_numbers_once(kind, pairs, tmp_path, monkeypatch, capsys):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    words = [
        *TINY[kind],
        "--train",
        pairs,
        "--train-size",
        "7",
        "--out",
        str(tmp_path),
        "--resume",
        "--tensorboard",
    ]
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "tensorboard", None)
        assert "pip install tensorboard" in error_of(TRAINERS[kind].main, *words)
    for steps in ("2", "4"):
        TRAINERS[kind].main([*words, "--steps", steps])
    assert "epochs of 7" in capsys.readouterr().err
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    found = sorted(
        (one.step, tag, one.value)
        for tag in events.Tags()["scalars"]
        for one in events.Scalars(tag)
    )
    logged = (
        (line["step"], *item)
        for line in read_log(tmp_path)
        for item in line.items()
        if item[0] != "step"
    )
    assert found == [
        (step, tag, pytest.approx(value, rel=1e-6)) for step, tag, value in sorted(logged)
    ]
