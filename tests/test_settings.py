"""A trainer's settings: which preset it takes, and what it measures from the data."""

import json
import shutil

import numpy as np
import pytest
from helpers import error_of, settings_of, write
from test_commands import both
from test_training import TRAINERS

from seqco.common.training.command_line import parse_settings

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def fitted(kind, examples, flags=""):
    settings, _ = parse_settings(TRAINERS[kind].Settings, ["--train", "x", *flags.split()])
    lengths = np.array([[600, 40]] * 10)
    rest = (1024, False) if kind == "seqco" else (False,)
    return settings.fit_to_data(settings.measure(lengths, examples, *rest), examples)


@pytest.mark.parametrize(("size", "steps"), [(64, 688), (4, 11_000), (512, 88)])
def test_a_typed_batch_size_keeps_seqcopynets_epochs(size, steps):
    settings = fitted("copynet", 11_000, f"--batch-size {size}")
    assert (settings.steps, settings.valid_every) == (steps, min(2000, steps // 4))


def test_what_is_measured_follows_what_is_typed():
    assert fitted("copynet", 11_000).steps == 688 and fitted("copynet", 1000).steps == 600
    assert fitted("copynet", 11_000, "--steps 40").valid_every == 10
    assert fitted("copynet", 11_000, "--epochs 1").valid_every == 43
    assert fitted("copynet", 11_000, "--max-target-length 8").max_length == 15
    settings = fitted("seqco", 2000, "--batch-size 64")
    assert (settings.steps, settings.valid_every, settings.log_every) == (96, 32, 3)
    settings = fitted("seqco", 2000, "--max-source-length 100 --max-target-length 20")
    assert (settings.micro_batch_size, settings.min_length) == (8, 20)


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
        lambda settings, run, device: write(tmp_path / "preset", settings.preset) and 0,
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
