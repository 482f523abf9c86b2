"""Both trainers, inside the test's own process. test_processes.py starts real ones."""

import dataclasses
import itertools
import json
import math
import shutil
import statistics
from pathlib import Path
from unittest import mock

import pytest
import torch
from helpers import (
    TINY,
    error_of,
    read_log,
    reference_bart,
    save_folder,
    settings_of,
    write,
    write_pairs,
)
from torch.distributed.run import get_args_parser

import copynet
import seqco
import train_copynet
import train_seqco
from seqco.bart import Bart
from seqco.common.flags import flag_name, with_tuples
from seqco.common.training.curves import panel_of
from seqco.common.training.log import Log
from seqco.common.training.order import BatchSampler
from seqco.common.training.validation import Validator

TRAINERS = {"seqco": train_seqco, "copynet": train_copynet}
both = pytest.mark.parametrize("kind", TRAINERS)


@pytest.fixture
def words(kind, pairs, tmp_path):
    return [
        *TINY[kind],
        "--train",
        pairs,
        "--valid",
        pairs,
        "--out",
        str(tmp_path / "run"),
        "--steps",
        "3",
    ]


@pytest.fixture
def main(kind):
    return TRAINERS[kind].main


def flip_a_bit_of_a_weight(path):
    content, weights = bytearray(path.read_bytes()), torch.load(path)["model"]["weights"]
    content[content.index(next(iter(weights.values())).numpy().tobytes())] ^= 1
    path.write_bytes(content)


@both
def test_a_run_folder(kind, runs):
    log, best = read_log(runs[kind]), torch.load(f"{runs[kind]}/best.pt", weights_only=True)
    assert [line["step"] for line in log] == list(range(1, 31)) and log[-1]["loss"] < log[0]["loss"]
    assert {"grad_norm", "learning_rate", "examples_per_second", "valid/rouge2"} <= log[-1].keys()
    assert (
        kind == "copynet" or {"nll", "y-gen", "y-gen/matched", "y-gen/mismatched"} <= log[-1].keys()
    )
    assert best.keys() == {"format", "kind", "step", "model"}
    with open(f"{runs[kind]}/curves.png", "rb") as picture:
        assert picture.read(4) == b"\x89PNG"


@both
def test_valid_nll_is_the_training_loss_of_the_validation_examples(
    kind, pairs, main, tmp_path, monkeypatch
):
    """With one batch of everything, no dropout and no learning, the two are the same number."""
    flags = "--steps 1 --batch-size 23 --valid-size 23 --micro-batch-size 4 --learning-rate 0"
    words = [*TINY[kind], "--train", pairs, "--valid", pairs, *flags.split(), "--out"]
    main([*words, str(tmp_path / "plain")])
    main([*words, str(tmp_path / "dropout"), "--dropout", "0.5"])
    [plain], [dropout] = read_log(tmp_path / "plain"), read_log(tmp_path / "dropout")
    loss = "nll" if kind == "seqco" else "loss"
    assert plain[loss] == pytest.approx(plain["valid/nll"], rel=1e-5)
    assert dropout[loss] != dropout["valid/nll"] == plain["valid/nll"]
    assert panel_of("valid/nll") == panel_of(loss) != panel_of("valid/rouge2")


@both
def test_micro_batches_add_up_to_the_gradient_of_the_batch(main, words, tmp_path):
    for size in ("5", "2"):
        main([*words, "--steps", "1", "--micro-batch-size", size, "--out", str(tmp_path / size)])
    [whole], [parts] = read_log(tmp_path / "5"), read_log(tmp_path / "2")
    for name in ("loss", "grad_norm"):
        assert parts[name] == pytest.approx(whole[name], rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        *((kind, "--weight-decay 5") for kind in TRAINERS),
        *((kind, "--clip-norm 1e-9") for kind in TRAINERS),  # Adam's ε then slows the steps
        ("seqco", "--label-smoothing 0.3"),
        ("seqco", "--momentum 0.5"),
        ("copynet", "--dropout-on readout"),
        ("copynet", "--objective marginal"),
    ],
)
def test_a_flag_of_the_method_changes_the_loss(main, words, flags, tmp_path):
    words += ["--steps", "2", "--dropout", "0.2", "--valid-size", "1"]
    main(words)
    main([*words, *flags.split(), "--out", str(tmp_path / "changed")])
    usual, changed = (read_log(tmp_path / run)[-1]["loss"] for run in ("run", "changed"))
    assert changed != pytest.approx(usual, rel=1e-5)


@both
def test_init_starts_from_a_runs_weights(kind, runs, main, words, tmp_path):
    main([*words, "--init", runs[kind], "--learning-rate", "0"])
    new, old = (
        torch.load(f"{run}/best.pt")["model"]["weights"] for run in (tmp_path / "run", runs[kind])
    )
    torch.testing.assert_close(new, old, atol=0, rtol=0)


@both
@pytest.mark.slow
def test_bf16_trains(kind, runs, main, words, tmp_path):
    main([*words, "--precision", "bf16", "--steps", "30"])
    log, exact = read_log(tmp_path / "run"), read_log(runs[kind])
    assert log[0]["loss"] != exact[0]["loss"] and log[-1]["loss"] == pytest.approx(
        exact[-1]["loss"], rel=0.1
    )


@both
def test_a_run_is_never_overwritten_or_changed(main, words, tmp_path):
    main([*words, "--resume"])
    before, resume = (
        (tmp_path / "run/log.jsonl").read_text(),
        ["--out", str(tmp_path / "run"), "--resume"],
    )
    assert "holds a run" in error_of(main, *words)
    assert "--seed 0, not 1" in error_of(main, *resume, "--seed", 1)
    assert "--train data has changed" in error_of(
        main, *resume, "--train", write_pairs(tmp_path / "new.jsonl", 23, 1)
    )
    main([*resume, "--train", write_pairs(tmp_path / "moved.jsonl", 23), "--micro-batch-size", "1"])
    assert (tmp_path / "run/log.jsonl").read_text() == before
    (tmp_path / "run/last.pt").unlink()
    assert "no last.pt" in error_of(main, *resume)


@both
@pytest.mark.slow
def test_the_toy_can_run_twice(kind, main, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        main([*TINY[kind], "--steps", "1", "--max-length", "6", "--train-size", "50"])
    assert sorted(path.name for path in tmp_path.glob("runs/*")) == [f"{kind}-toy", f"{kind}-toy-2"]
    assert capsys.readouterr().out.count("n:500") == 2


@both
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (lambda path: path.write_bytes(b""), "cut short"),
        (flip_a_bit_of_a_weight, "damaged"),
        (
            lambda path: torch.save({"weights": torch.ones(1)}, path),
            "not a checkpoint of this project",
        ),
        (lambda path: torch.save(torch.load(path) | {"format": 99}, path), "newer format"),
        (lambda path: torch.save(torch.load(path) | {"model": {}}, path), "damaged"),
    ],
)
def test_bad_checkpoints(kind, runs, main, tmp_path, damage, message):
    damage(shutil.copytree(runs[kind], tmp_path / "run") / "last.pt")
    assert message in error_of(main, "--out", tmp_path / "run", "--resume")


@both
def test_a_non_finite_gradient_never_reaches_the_weights(main, words, tmp_path, monkeypatch):
    clip = torch.nn.utils.clip_grad_norm_

    def poisoned(parameters, limit):
        parameters[0].grad[0] = math.nan
        return clip(parameters, limit)

    main([*words, "--learning-rate", "0", "--out", str(tmp_path / "still")])
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", poisoned)
    assert "in a row were not finite" in error_of(main, *words, "--steps", 50, "--save-every", 4)
    saved, still = (torch.load(tmp_path / run / "last.pt") for run in ("run", "still"))
    torch.testing.assert_close(saved["state"], still["state"])
    assert saved["step"] == 8 and read_log(tmp_path / "run")[0]["grad_norm"] is None


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("seqco", "--preset cnn", "no --preset cnn"),
        ("seqco", "--preset cnndm", "needs data"),
        ("seqco", "--contrast x-z", "--contrast takes"),
        ("seqco", "--contrast none x-y", "--contrast takes"),
        ("seqco", "--contrast x-y=nan", "a weight is"),
        ("seqco", "--contrast y-gen-decoder --similarity cls", "same first state"),
        ("seqco", "--min-length 99 --max-length 9", "--min-length is over"),
        ("seqco", "--max-source-length 2000", "1024 positions"),
        ("seqco", "--learning-rate nan", "--learning-rate must be"),
        ("seqco", "--contrast none --negatives 3", "needs a pair"),
        ("seqco", "--negatives 32", "under --batch-size"),
        ("seqco", "--steps 2 --epochs 2", "give one"),
        ("copynet", "--base-forms", "needs --selective-read"),
        ("copynet", "--steps 0", "--steps must be at least 1"),
        ("copynet", "--features colour", "--features takes"),
        ("copynet", "--resume", "needs --out"),
    ],
)
def test_impossible_settings(main, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in error_of(main, *flags.split())


@both
def test_torchrun_passes_every_flag_on(kind):
    for field in dataclasses.fields(TRAINERS[kind].Settings):
        words = [flag_name(field.name), "1"]
        assert (
            get_args_parser().parse_args([f"train_{kind}.py", *words]).training_script_args == words
        )


@both
def test_presets_are_valid_and_survive_json(kind):
    for preset in TRAINERS[kind].Settings.presets.values():
        settings = TRAINERS[kind].Settings(**with_tuples(preset))
        saved = json.loads(json.dumps(dataclasses.asdict(settings)))
        assert TRAINERS[kind].Settings(**with_tuples(saved)) == settings


def test_schedules_by_hand():
    assert [
        train_seqco.learning_rate(step, steps=5, warmup=0.4, peak=1) for step in range(1, 6)
    ] == [0.5, 1, 0.75, 0.5, 0.25]
    halving, scores = (
        train_copynet.Settings(learning_rate=1, warmup=0, steps=9, patience=2),
        [5, 4, 6, 6, 1, 2, 3, 7],
    )
    assert [train_copynet.learning_rate(9, scores[:n], halving) for n in (0, 4, 5, 6, 7, 8)] == [
        1,
        1,
        0.5,
        0.5,
        0.25,
        0.25,
    ]


def test_an_epoch_takes_each_example_once_in_batches_of_similar_length():
    lengths = [n * 7 % 23 for n in range(23)]
    epochs = [
        [BatchSampler(lengths, 5, 0, window=5).batch(step) for step in range(first, first + 5)]
        for first in (1, 6)
    ]
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert sorted(index for batch in epoch for index in batch) == list(range(23))
        assert all(lengths[batch[-1]] - lengths[batch[0]] == len(batch) - 1 for batch in epoch)


def test_new_runs_draw_their_updates_at_random():
    sampler = BatchSampler(lengths := list(range(1000)), 10, 0)
    batches = {step: sampler.batch(step) for step in range(1, 201)}
    assert (
        statistics.mean(
            lengths[batches[step][-1]] - lengths[batches[step][0]] for step in range(1, 101)
        )
        > 700
    )
    assert all(batches[step] == sorted(batches[step]) for step in range(1, 101))
    assert len({frozenset(batches[step]) for step in range(1, 201)}) == 200


@both
def test_a_run_can_be_extended(main, words, tmp_path, capsys):
    main([*words[:-2], "--epochs", "1"])
    run, resume = tmp_path / "run", ["--out", str(tmp_path / "run"), "--resume"]
    before = read_log(run)
    assert len(before) == 5 and "steps will take about" in capsys.readouterr().err
    main([*resume, "--epochs", "1.5"])
    log = read_log(run)
    assert log[:5] == before and len(log) == 8
    assert (
        "extending the run from 5 steps" in capsys.readouterr().err
        and log[5]["learning_rate"] > log[4]["learning_rate"]
    )
    main([*resume, "--steps", "9"])
    main(resume)
    assert len(read_log(run)) == 9 and "can only be extended" in error_of(
        main, *resume, "--steps", 8
    )


@both
def test_init_takes_a_runs_own_settings_and_says_if_training_harmed_it(
    kind, runs, pairs, main, tmp_path, capsys
):
    main(
        [
            "--init",
            runs[kind],
            "--train",
            pairs,
            "--valid",
            pairs,
            "--keep-overlap",
            "--out",
            str(tmp_path / "a"),
            "--steps",
            "1",
        ]
    )
    new, old = settings_of(tmp_path / "a"), settings_of(Path(runs[kind]))
    assert {name for name in new if new[name] != old[name]} == {
        "init",
        "out",
        "steps",
        "device",
        "train",
    }
    table = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()}
    assert float(table["start"][0]) == pytest.approx(
        read_log(runs[kind])[-1]["valid/rouge1"], abs=0.01
    )
    assert float(table["result"][0]) == pytest.approx(
        read_log(tmp_path / "a")[-1]["valid/rouge1"], abs=0.01
    )
    assert ("lead-1" in table) == (kind == "seqco")


@pytest.mark.parametrize(("result", "is_worse"), [(4, True), (5, False)])
def test_a_worse_model_is_called_worse(result, is_worse, tmp_path, capsys):
    lines = [
        {f"{when}/rouge{n}": score for n in (1, 2)}
        for when, score in (("start", 5), ("valid", result), ("valid", 1))
    ]
    Log(tmp_path, lines, "rouge2", False).print_outcome({})
    assert ("made the model worse" in capsys.readouterr().out) == is_worse


def test_fine_tuning_measures_its_settings_and_cuts_nothing_that_the_model_can_read(
    tmp_path, capsys
):
    folder = save_folder(
        reference_bart(max_position_embeddings=200), tmp_path / "bart"
    )  # whose tokens are bytes
    rows = [f"{'x' * 30}{n},{'y' * 10}\n" for n in range(200)] + [f"{'x' * 190},{'y' * 90}\n"]
    words = [
        "--init",
        str(folder),
        "--train",
        write(tmp_path / "x.csv", "text,summary\n" + "".join(rows)),
    ]
    words += ["--valid", write(tmp_path / "v.csv", "text,summary\nabc,a\n"), "--batch-size", "201"]
    train_seqco.main([*words, "--out", str(tmp_path / "run"), "--epochs", "1"])
    expected = dict(
        preset="finetune",
        learning_rate=5e-5,
        contrast=["none"],
        steps=1,
        min_length=12,
        max_length=17,
    )
    assert (
        settings_of(tmp_path / "run").items()
        >= (expected | dict(max_source_length=200, max_target_length=200)).items()
    )
    assert "--max-length 17" in (told := capsys.readouterr().err) and "are cut" not in told


def test_seqcopynet_cuts_none_of_a_users_pairs(pairs, tmp_path, capsys):
    data = write(
        tmp_path / "x.jsonl",
        Path(pairs).read_text() + json.dumps({"source": "a " * 500, "target": "a " * 201}),
    )
    small = (
        "--embedding-size 4 --hidden-size 4 --attention-size 4 --steps 1 --max-length "
        "4 --batch-size 2"
    ).split()
    train_copynet.main(
        [
            *small,
            "--train",
            data,
            "--valid",
            pairs,
            "--keep-overlap",
            "--out",
            str(tmp_path / "run"),
        ]
    )
    assert (
        "are cut" not in capsys.readouterr().err
        and settings_of(tmp_path / "run")["max_target_length"] > 201
    )


@both
def test_a_limit_for_training_is_not_the_models_limit(kind, main, words, tmp_path, capsys):
    main([*words, "--max-source-length", "5"])
    assert (
        "sources are cut at --max-source-length 5" in (told := capsys.readouterr().err)
        and "were cut" not in told
    )
    main([*words, "--resume", "--steps", "4"])
    model = (seqco if kind == "seqco" else copynet).load(tmp_path / "run/last.pt")
    assert model.decoding.max_source_length == (1024 if kind == "seqco" else 2000)


@both
def test_resuming_in_another_programs_folder_overwrites_nothing(main, words, tmp_path):
    write(tmp_path / "run/log.jsonl", "precious")
    assert (
        "would overwrite" in error_of(main, *words, "--resume")
        and (tmp_path / "run/log.jsonl").read_text() == "precious"
    )


def test_the_full_scale_preset_fills_its_decoding_batch_and_says_that_it_is_on_a_cpu(
    runs, pairs, tmp_path, capsys
):
    flags = (
        "--preset cnndm --keep-overlap --device cpu --batch-size 4 --decode-batch-size "
        "12 --steps 3 --min-length 0 --max-length 5"
    )
    words = [
        *flags.split(),
        "--sample-length",
        "5",
        "--init",
        runs["seqco"],
        "--train",
        pairs,
        "--train-size",
        "12",
    ]
    train_seqco.main([*words, "--out", str(tmp_path / "a")])
    assert (
        "WARNING" in (told := capsys.readouterr().err) and "drawing ŷ for 3 steps at a time" in told
    )
    assert len(torch.load(tmp_path / "a/last.pt")["samples"]) == 12


def test_a_blind_similarity_is_told_of_once_as_a_finding_and_not_as_a_fault(
    pairs, tmp_path, capsys
):
    words = [*TINY["seqco"], "--train", pairs, "--steps", "3"]
    train_seqco.main([*words, "--out", str(tmp_path / "a")])
    assert read_log(tmp_path / "a")[-1]["y-gen/retrieval"] < 0.25
    told = capsys.readouterr().err
    assert told.count("Our extension, --negatives, is not in the paper") == 1
    assert "repair" not in told
    train_seqco.main([*words, "--negatives", "3", "--out", str(tmp_path / "b")])
    assert "Our extension" not in capsys.readouterr().err


def test_the_check_for_collapse_keeps_to_the_micro_batch_and_is_in_the_dry_run(
    pairs, tmp_path, monkeypatch
):
    words = [*TINY["seqco"], "--train", pairs, "--steps", "1", "--contrast", "x-y", "--out"]
    train_seqco.main([*words, str(tmp_path / "whole")])
    sizes = set()
    encode = Bart.encode
    monkeypatch.setattr(Bart, "encode", lambda bart, x: sizes.add(len(x)) or encode(bart, x))
    small = ["--micro-batch-size", "2", "--decode-batch-size", "2"]
    train_seqco.main([*words, str(tmp_path / "parts"), *small])
    assert max(sizes) == 2
    [whole], [parts] = read_log(tmp_path / "whole"), read_log(tmp_path / "parts")
    for name in ("x-y/matched", "x-y/mismatched", "x-y/retrieval"):
        assert parts[name] == pytest.approx(whole[name], abs=1e-4)

    monkeypatch.setattr("seqco.training.monitor.separation", mock.Mock(side_effect=MemoryError))
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda *_: pytest.fail("it began to train"))
    assert "out of memory" in error_of(train_seqco.main, *words, tmp_path / "failed")


def test_seqcopynet_starts_by_saying_how_its_targets_can_be_written(tmp_path, capsys):
    rows = "text,summary\na b c d e,a b c x e\np q r s,z p q\n"  # 2 words of 8, then 1, then 5
    data = write(tmp_path / "x.csv", rows)
    flags = ["--train", data, "--valid", data, "--steps", "1", "--out", str(tmp_path / "run")]
    train_copynet.main([*TINY["copynet"], *flags])
    shares = "generated: 25.0%, copied alone: 12.5%, copied in spans: 62.5%"
    assert shares in capsys.readouterr().err


def test_a_full_disk_under_tensorboard_is_one_line_and_the_last_checkpoint_stands(
    pairs, tmp_path, monkeypatch
):
    words = [
        *TINY["copynet"],
        "--train",
        pairs,
        "--out",
        str(tmp_path),
        "--tensorboard",
        "--save-every",
        "2",
    ]
    record = Log.record

    def filling(log, step, **values):
        log.events = Path("/dev/full") if step == 3 else log.events
        record(log, step, **values)

    if not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    monkeypatch.setattr(Log, "record", filling)
    assert "could not write /dev/full (No space" in error_of(train_copynet.main, *words)
    assert torch.load(tmp_path / "last.pt")["step"] == 2


def test_samples_drawn_ahead_are_those_of_the_model_at_that_time(pairs, tmp_path):
    def terms(name, *flags):
        train_seqco.main(
            [
                *TINY["seqco"],
                "--train",
                pairs,
                "--out",
                str(tmp_path / name),
                "--steps",
                "4",
                *flags,
            ]
        )
        return [line["y-gen"] for line in read_log(tmp_path / name)]

    assert terms("a", "--learning-rate", "0") == terms(
        "b", "--learning-rate", "0", "--sample-every", "3"
    )
    fresh, stale = terms("c"), terms("d", "--sample-every", "3")
    assert fresh[0] == stale[0] and fresh[1:] != stale[1:]


@both
@pytest.mark.parametrize(
    ("pattern", "steps", "last_step"),
    [
        (".xxxxxxxxx", 10, 7),
        (".x", 30, None),  # half is not most
        ("xxxxxxxxx.", 1000, 12),
        ("." * 30 + "x" * 10, 1000, 40),  # ten in a row
    ],
)
def test_a_run_ends_if_most_of_its_steps_are_skipped(
    pattern, steps, last_step, kind, main, words, tmp_path, monkeypatch
):
    norms = (math.nan if mark == "x" else 1.0 for mark in itertools.cycle(pattern))
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *_: torch.tensor(next(norms)))
    words += ["--steps", str(steps), *["--contrast", "none"] * (kind == "seqco")]
    if last_step is None:
        main(words)
        assert len(read_log(tmp_path / "run")) == steps
    else:
        assert "not finite" in error_of(main, *words)
        assert len(read_log(tmp_path / "run")) == last_step - 1


def test_validation_decides_the_best_checkpoint_and_the_rate(pairs, tmp_path, monkeypatch):
    scores = iter([0, 5, 7, 6, 1, 2])  # the first is the rehearsal's
    monkeypatch.setattr(Validator, "score", lambda *_, **__: ({"rouge2": next(scores)}, ""))
    flags = "--steps 5 --valid-every 1 --patience 1 --warmup 0 --learning-rate 0.008".split()
    train_copynet.main([*TINY["copynet"], *flags, "--train", pairs, "--out", str(tmp_path)])
    assert [line["learning_rate"] for line in read_log(tmp_path)] == [
        0.008,
        0.008,
        0.008,
        0.004,
        0.002,
    ]
    assert torch.load(tmp_path / "best.pt")["step"] == 2


@both
def test_an_extended_run_drops_test_scores_that_it_has_outgrown(
    main, words, pairs, tmp_path, monkeypatch
):
    main([*words, "--test", pairs])
    monkeypatch.setattr(Validator, "test", lambda *_: None)  # as if it were killed before its test
    monkeypatch.setattr(Log, "is_best", lambda *_: True)
    for steps, is_kept in (("3", True), ("4", False)):
        main([*words, "--resume", "--steps", steps])
        assert (tmp_path / "run/test.json").exists() == is_kept


@pytest.mark.usefixtures("in_a_new_folder")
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
