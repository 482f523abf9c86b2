"""A model is never scored on what it was trained on, whatever the file is called."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, TINY, error_of, read_log, write
from test_commands import MAINS, both
from test_training import TRAINERS

from seqco.common.reading.examples import Example
from seqco.common.stored.sources import fingerprints, merged
from seqco.common.training.arguments import Training
from seqco.common.training.splits import load_data

pytestmark = pytest.mark.usefixtures("in_a_new_folder")
OLD = [f"the cat sat on mat {n}" for n in range(30)]
NEW = [f"a dog ran to tree {n}" for n in range(99)]


def table(name, sources):
    return write(Path(name), "text,summary\n" + "".join(f"{text},a cat\n" for text in sources))


def training(kind, *flags):
    return [*TINY[kind], "--no-keep-overlap", "--steps", "1", *flags]


def train(kind, *flags):
    TRAINERS[kind].main(training(kind, *flags))


@both
def test_a_run_knows_its_sources_in_any_order_format_and_case(kind, capsys):
    write(Path("src.txt"), "\n".join(OLD)), write(Path("tgt.txt"), "a cat\n" * 30)
    train(kind, "--train", "src.txt,tgt.txt", "--valid", table("v.csv", ["x"]), "--out", "run")
    main, baseline = MAINS[kind], "lead-1" if kind == "seqco" else "prefix-1"
    assert "trained on 30 of the 30" in error_of(main, "evaluate", "run", "src.txt,tgt.txt")
    os.remove("src.txt")
    mixed = table("mixed.csv", [*NEW[:5], *(text.upper() for text in OLD[::-1])])
    outputs = write(Path("outputs"), "a\n" * 35)
    for words in (
        ["evaluate", "run", mixed],
        ["evaluate", "run/last.pt", mixed],
        ["evaluate", baseline, mixed, "--against", "run"],
        ["score", outputs, mixed, "--against", "run"],
    ):
        assert "trained on 30 of the 35 sources" in error_of(main, *words)
        main([*words, "--keep-overlap"])
        assert "was trained on: 30 of 35" in capsys.readouterr().out
    assert b"cat sat" not in Path("run/sources.npy").read_bytes()

    few, more = table("few.csv", NEW[:95] + OLD[:5]), table("more.csv", NEW[:94] + OLD[:6])
    main(["evaluate", "run", few, "--json"])
    assert json.loads(capsys.readouterr().out)["trained_on"] == 5
    assert "6 of the 100" in error_of(main, "evaluate", "run", more)
    write(Path("src.txt"), "\n".join(OLD))
    resumed = ["--out", "run", "--resume", "--test"]
    assert "6 of the 100" in error_of(TRAINERS[kind].main, *resumed, more)
    TRAINERS[kind].main([*resumed, few])
    assert json.loads(Path("run/test.json").read_text())["trained_on"] == 5


@both
def test_a_run_inherits_the_sources_of_its_start(kind):
    old, new = table("old.csv", OLD), table("new.csv", NEW)
    train(kind, "--train", old, "--out", "a")
    for split in ("--valid", "--test"):
        words = training(kind, "--init", "a", "--train", new, split, old, "--out", "b")
        assert f"sources in {split}" in error_of(TRAINERS[kind].main, *words)
    train(kind, "--init", "a", "--train", new, "--out", "b")
    os.rename("a", "gone")
    train(kind, "--out", "b", "--resume", "--steps", "2")
    assert "trained on 27 of the 30" in error_of(MAINS[kind], "evaluate", "b", old)
    resumed = ["--out", "b", "--resume", "--test", old]
    assert "this run was trained on 27" in error_of(TRAINERS[kind].main, *resumed)


def test_an_export_keeps_the_sources_and_only_rows_that_were_trained_on_count():
    file = table("x.csv", OLD)
    train("seqco", "--train", file, "--train-size", "5", "--out", "run")
    MAINS["seqco"](["export", "run", "out"])
    assert "trained on 5 of the 30" in error_of(MAINS["seqco"], "evaluate", "out", file)


@both
def test_a_run_without_the_record_uses_its_files_while_they_are_unchanged(kind, capsys):
    main, file, test = MAINS[kind], table("x.csv", OLD), table("test.csv", OLD[:4])
    train(kind, "--train", file, "--test", test, "--out", "run")
    os.remove("run/sources.npy")
    main(["evaluate", "run", test])
    assert "trained on 24 of" in error_of(main, "evaluate", "run", file)  # it held out 2 of 26
    train(kind, "--init", "run", "--train", file, "--test", test, "--out", "more")
    assert "nothing could be checked" not in capsys.readouterr().err

    for sources, scored in ((OLD + NEW[:9], NEW[:9]), (NEW[:30], OLD)):
        table("x.csv", sources)
        main(["evaluate", "run", table("scored.csv", scored)])
        assert "nothing could be checked" in capsys.readouterr().err
    os.remove(file)
    main(["evaluate", "run", test])
    assert "nothing could be checked" in capsys.readouterr().err
    np.save("run/sources.npy", np.array([print], object))
    assert "is damaged" in error_of(main, "evaluate", "run", test)


def test_an_old_run_that_asks_questions_knows_its_paragraphs():
    shutil.copytree(ROOT / "tests/release-2-runs", ".", dirs_exist_ok=True)
    assert "was trained on" in error_of(MAINS["copynet"], "evaluate", "copynet", "questions.jsonl")


def test_validation_holds_out_only_what_the_start_never_saw():
    def load(sources, inherited, began=None):
        examples = [Example(text, ("t",)) for text in sources]
        known = merged(fingerprints(Example(text) for text in inherited))
        return load_data(Training(train=("x",)), lambda _: examples, began, inherited=known)

    first = load(NEW, [])
    seen = [example.source for example in first.train]
    assert load(NEW, seen).valid == first.valid  # the same file has the same split
    more = load(OLD + NEW, seen)
    assert len(more.valid) == 12 and not {example.source for example in more.valid} & set(seen)
    resumed = load(OLD + NEW, OLD + NEW, {"left_out": [], "held_out": more.held_out})
    assert resumed.digests() == more.digests()
    with pytest.raises(ValueError, match="trained on every example.*give --valid"):
        load(NEW, NEW)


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
    assert "trained on 1 of the 1" in error_of(main, *words, "--test", last, "--out", "a")
    main([*words, "--test", write(tmp_path / "one.jsonl", lines[0]), "--out", "a", "--steps", "2"])
    assert (
        json.loads(Path("a/config.json").read_text())["left_out"] == [3, 2, 1, 0]
        and len(read_log("a")) == 2
    )
    assert "was trained on" in error_of(MAINS[kind], "evaluate", "a", pairs)
    MAINS[kind](["evaluate", "a", pairs, "--keep-overlap"])
