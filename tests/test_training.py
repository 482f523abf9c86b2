"""Both trainers, inside the test's own process. test_processes.py starts real ones."""

import dataclasses
import itertools
import json
import math
import shutil
import statistics
from pathlib import Path

import pytest
import torch
from helpers import TINY, error_of, read_log, reference_bart, save_folder, write, write_pairs
from torch.distributed.run import get_args_parser

import train_copynet
import train_seqco
from seqco.common.cli.parser import flag_name, with_tuples
from seqco.common.running.batches import Batches
from seqco.common.running.log import Log
from seqco.common.running.validation import Validator

TRAINERS = {"seqco": train_seqco, "copynet": train_copynet}
both = pytest.mark.parametrize("kind", TRAINERS)


@pytest.fixture
def words(kind, pairs, tmp_path):
    return [*TINY[kind], "--train", pairs, "--valid", pairs, "--out", str(tmp_path / "run"), "--steps", "3"]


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
    assert kind == "copynet" or {"nll", "y-gen", "y-gen/matched", "y-gen/mismatched"} <= log[-1].keys()
    assert best.keys() == {"format", "kind", "step", "model"}
    with open(f"{runs[kind]}/curves.png", "rb") as picture:
        assert picture.read(4) == b"\x89PNG"


@both
def test_init_starts_from_a_runs_weights(kind, runs, main, words, tmp_path):
    main([*words, "--init", runs[kind], "--learning-rate", "0"])
    new, old = (torch.load(f"{run}/best.pt")["model"]["weights"] for run in (tmp_path / "run", runs[kind]))
    torch.testing.assert_close(new, old, atol=0, rtol=0)


@both
def test_bf16_trains(kind, runs, main, words, tmp_path):
    main([*words, "--precision", "bf16", "--steps", "30"])
    log, exact = read_log(tmp_path / "run"), read_log(runs[kind])
    assert log[0]["loss"] != exact[0]["loss"] and log[-1]["loss"] == pytest.approx(exact[-1]["loss"], rel=0.1)


@both
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-2), ("bf16", 0.1)])
def test_a_gpu_trains_as_a_cpu_does(kind, runs, main, words, tmp_path, precision, tolerance):
    main([*words, "--device", "cuda", "--precision", precision, "--steps", "30"])
    found, expected = ([line["loss"] for line in read_log(run)] for run in (tmp_path / "run", runs[kind]))
    assert found[:10] == pytest.approx(expected[:10], rel=tolerance)
    main(["--out", str(tmp_path / "run"), "--resume", "--device", "cpu"])


@both
def test_a_run_is_never_overwritten_or_changed(main, words, tmp_path):
    main([*words, "--resume"])
    before, resume = (tmp_path / "run/log.jsonl").read_text(), ["--out", str(tmp_path / "run"), "--resume"]
    assert "holds a run" in error_of(main, *words)
    assert "--seed 0, not 1" in error_of(main, *resume, "--seed", 1)
    assert "--train data has changed" in error_of(main, *resume, "--train", write_pairs(tmp_path / "new.jsonl", 23, 1))
    main([*resume, "--train", write_pairs(tmp_path / "moved.jsonl", 23), "--micro-batch-size", "1"])
    assert (tmp_path / "run/log.jsonl").read_text() == before
    (tmp_path / "run/last.pt").unlink()
    assert "no last.pt" in error_of(main, *resume)


@both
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
        (lambda path: torch.save({"weights": torch.ones(1)}, path), "not a checkpoint of this project"),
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
        ("seqco", "--contrast x-y --sample-every 4", "does nothing"),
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
        assert get_args_parser().parse_args([f"train_{kind}.py", *words]).training_script_args == words


@both
def test_presets_are_valid_and_survive_json(kind):
    for preset in TRAINERS[kind].PRESETS.values():
        settings = TRAINERS[kind].Settings(**preset)
        saved = json.loads(json.dumps(dataclasses.asdict(settings)))
        assert TRAINERS[kind].Settings(**with_tuples(saved)) == settings


def test_schedules_by_hand():
    linear = train_seqco.Settings(steps=5, warmup=0.4, learning_rate=1)
    assert [train_seqco.learning_rate(step, linear) for step in range(1, 6)] == [0.5, 1, 0.75, 0.5, 0.25]
    halving, scores = train_copynet.Settings(warmup=0, patience=2, learning_rate=1), [5, 4, 6, 6, 1, 2, 3, 7]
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
    epochs = [[Batches(lengths, 5, 0, pool=5)[step] for step in range(first, first + 5)] for first in (1, 6)]
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert sorted(index for batch in epoch for index in batch) == list(range(23))
        assert all(lengths[batch[-1]] - lengths[batch[0]] == len(batch) - 1 for batch in epoch)


def test_new_runs_draw_their_updates_at_random():
    batches = Batches(lengths := list(range(1000)), 10, 0)
    assert statistics.mean(lengths[batches[step][-1]] - lengths[batches[step][0]] for step in range(1, 101)) > 700
    assert all(batches[step] == sorted(batches[step]) for step in range(1, 101))
    assert len({frozenset(batches[step]) for step in range(1, 201)}) == 200


def settings_of(run):
    return json.loads((run / "config.json").read_text())["settings"]


@both
def test_a_run_can_be_extended(main, words, tmp_path, capsys):
    main([*words[:-2], "--epochs", "1"])
    run, resume = tmp_path / "run", ["--out", str(tmp_path / "run"), "--resume"]
    before = read_log(run)
    assert len(before) == 5 and "updates will take about" in capsys.readouterr().err
    main([*resume, "--epochs", "1.5"])
    log = read_log(run)
    assert log[:5] == before and len(log) == 8
    assert f"learning rate at update 6 is {log[5]['learning_rate']:.2g}" in capsys.readouterr().err
    main([*resume, "--steps", "9"])
    main(resume)
    assert len(read_log(run)) == 9 and "can only be extended" in error_of(main, *resume, "--steps", 8)


@both
def test_init_takes_a_runs_own_settings_and_says_if_training_harmed_it(kind, runs, pairs, main, tmp_path, capsys):
    main(["--init", runs[kind], "--train", pairs, "--valid", pairs, "--out", str(tmp_path / "a"), "--steps", "1"])
    new, old = settings_of(tmp_path / "a"), settings_of(Path(runs[kind]))
    assert {name for name in new if new[name] != old[name]} == {"init", "out", "steps", "device"}
    table = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()}
    assert float(table["start"][0]) == pytest.approx(read_log(runs[kind])[-1]["valid/rouge1"], abs=0.01)
    assert float(table["result"][0]) == pytest.approx(read_log(tmp_path / "a")[-1]["valid/rouge1"], abs=0.01)
    assert ("lead-1" in table) == (kind == "seqco")


@pytest.mark.parametrize(("result", "is_worse"), [(4, True), (5, False)])
def test_a_worse_model_is_called_worse(result, is_worse, tmp_path, capsys):
    Log(tmp_path, [{"start/rouge2": 5}, {"valid/rouge2": result}, {"valid/rouge2": 1}], True).print_outcome(
        "rouge2", {}
    )
    assert ("made the model worse" in capsys.readouterr().out) == is_worse


def test_a_pretrained_start_gets_settings_for_fine_tuning(tmp_path, capsys):
    folder = save_folder(reference_bart(), tmp_path / "bart")  # whose tokens are bytes
    data = write(tmp_path / "x.csv", "text,summary\n" + f"{'x' * 90},{'y' * 10}\n" * 20)
    train_seqco.main(["--init", str(folder), "--train", data, "--out", str(tmp_path / "run"), "--batch-size", "9"])
    expected = dict(preset="finetune", learning_rate=5e-5, contrast=["none"], batch_size=9, steps=6)
    expected |= dict(max_source_length=64, min_length=12, max_length=17)
    assert settings_of(tmp_path / "run").items() >= expected.items() and "--max-length 17" in capsys.readouterr().err


def test_own_data_does_not_get_the_toys_vocabulary(pairs, tmp_path):
    train_copynet.main(["--train", pairs, "--out", str(tmp_path / "run"), "--steps", "2"])
    assert settings_of(tmp_path / "run").items() >= dict(preset="own-data", vocab_size=12_000, steps=2).items()


@both
def test_resuming_in_another_programs_folder_overwrites_nothing(main, words, tmp_path):
    write(tmp_path / "run/log.jsonl", "precious")
    assert (
        "would overwrite" in error_of(main, *words, "--resume")
        and (tmp_path / "run/log.jsonl").read_text() == "precious"
    )


@pytest.mark.parametrize(("kind", "preset"), [("seqco", "cnndm"), ("copynet", "gigaword")])
def test_a_gpu_preset_says_that_it_is_on_a_cpu(main, preset, pairs, tmp_path, capsys):
    error_of(
        main, "--preset", preset, "--train", pairs, "--device", "cpu", "--init", tmp_path, "--out", tmp_path / "run"
    )
    assert "WARNING" in capsys.readouterr().err


def test_samples_drawn_ahead_are_those_of_the_model_at_that_time(pairs, tmp_path):
    def terms(name, *flags):
        train_seqco.main([*TINY["seqco"], "--train", pairs, "--out", str(tmp_path / name), "--steps", "4", *flags])
        return [line["y-gen"] for line in read_log(tmp_path / name)]

    assert terms("a", "--learning-rate", "0") == terms("b", "--learning-rate", "0", "--sample-every", "3")
    fresh, stale = terms("c"), terms("d", "--sample-every", "3")
    assert fresh[0] == stale[0] and fresh[1:] != stale[1:]


@both
def test_only_bad_gradients_in_a_row_end_a_run(main, words, tmp_path, monkeypatch):
    norms = itertools.cycle([math.nan] * 9 + [1.0])
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *_: torch.tensor(next(norms)))
    main([*words, "--steps", "13"])
    assert [line["grad_norm"] for line in read_log(tmp_path / "run")].count(None) == 12


def test_validation_decides_the_best_checkpoint_and_the_rate(pairs, tmp_path, monkeypatch):
    scores = iter([0, 5, 7, 6, 1, 2])  # the first is the rehearsal's
    monkeypatch.setattr(Validator, "score", lambda *_: ({"rouge2": next(scores)}, ""))
    flags = "--steps 5 --valid-every 1 --patience 1 --warmup 0 --learning-rate 0.008".split()
    train_copynet.main([*TINY["copynet"], *flags, "--train", pairs, "--out", str(tmp_path)])
    assert [line["learning_rate"] for line in read_log(tmp_path)] == [0.008, 0.008, 0.008, 0.004, 0.002]
    assert torch.load(tmp_path / "best.pt")["step"] == 2


@both
def test_dropout_differs_between_updates_and_between_processes(kind, main, words, monkeypatch):
    seeds = set()

    def train(run, settings, world):
        updates = next(one for one in TRAINERS[kind].set_up(run, settings, world) if hasattr(one, "longest"))
        for rank in (0, 1):
            updates.world = dataclasses.replace(world, rank=rank)
            seeds.update(updates[step].seed for step in (1, 2))

    monkeypatch.setattr(TRAINERS[kind], "train", train)
    main(words)
    assert len(seeds) == 4


@both
def test_an_extended_run_drops_test_scores_that_it_has_outgrown(main, words, pairs, tmp_path, monkeypatch):
    main([*words, "--test", pairs])
    monkeypatch.setattr(Validator, "conclude", lambda _: None)  # as if it were killed before its test
    monkeypatch.setattr(Log, "is_best", lambda *_: True)
    for steps, is_kept in (("3", True), ("4", False)):
        main([*words, "--resume", "--steps", steps])
        assert (tmp_path / "run/test.json").exists() == is_kept
