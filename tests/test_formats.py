"""Run folders must keep opening. The stored ones are never made again: a new format gets its own.

Each was stopped after update 40 of 44. KIND.json has what the code that wrote it generated, and the
unbroken run's last four losses. Those of release-2-runs were stopped after update 4 of 8. They have
dropout, sources that repeat, no --valid, and answers in sentences that today's splitter would end
elsewhere. The paths in all of them were stored as typed, so that they resume in any folder.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from helpers import ROOT, error_of, read_log, write
from test_commands import MAINS
from test_training import TRAINERS

import copynet
import seqco
import train_copynet
import train_seqco
from copynet.text.sources import checked
from copynet.text.training_data import read_task
from seqco.common.flags import with_tuples
from seqco.common.reading.reader import read_examples
from seqco.common.stored.migration import migrate_config
from seqco.common.training.data import read_data
from seqco.common.training.runs import Run

pytestmark = pytest.mark.parametrize("kind", ["seqco", "copynet"])
# What each run has, and `generate` would override.
PROTOCOL = {"seqco": {"min_length": 6}, "copynet": {"tidy": None}}


@pytest.fixture(params=["format-1", "format-2", "format-3", "format-4", "format-5", "format-6"])
def expected(request, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / request.param, tmp_path / "copy"))
    with open(f"{kind}.json") as file:
        return json.load(file)


@pytest.mark.parametrize("checkpoint", ["best.pt", "last.pt"])
def test_a_stored_run_generates_what_it_did(kind, expected, checkpoint):
    model = (seqco if kind == "seqco" else copynet).load(f"{kind}/{checkpoint}", device="cpu")
    generate = model.summarize if kind == "seqco" else model.generate
    assert generate(list(expected["outputs"]), **PROTOCOL[kind]) == list(
        expected["outputs"].values()
    )


def test_a_stored_run_resumes_as_if_unbroken(kind, expected):
    before = read_log(kind)
    (train_seqco if kind == "seqco" else train_copynet).main(["--out", kind, "--resume"])
    log = read_log(kind)
    assert log[:40] == [
        pytest.approx(line, rel=1e-12) for line in before
    ]  # `sum` rounds better since Python 3.12
    assert [line["loss"] for line in log[40:]] == pytest.approx(expected["next losses"], rel=1e-4)


def test_a_stored_run_knows_its_training_data_by_content(kind, expected):
    shutil.copy("pairs.jsonl", "copy.jsonl")
    assert "was trained on" in error_of(MAINS[kind], "evaluate", kind, "copy.jsonl")
    TRAINERS[kind].main(["--out", kind, "--resume"])
    os.remove("pairs.jsonl")
    assert "was trained on" in error_of(MAINS[kind], "evaluate", kind, "copy.jsonl")


def test_a_run_of_format_1_keeps_a_short_source_and_a_cut_to_its_answer(kind, tmp_path):
    def first_source(began, content):
        file = write(tmp_path / "x.csv", content)
        flags = {"began_in_format": began, "target_field": None, "train": [file], "valid": file}
        values = migrate_config({"kind": kind, "settings": flags})["settings"]
        settings, run = TRAINERS[kind].Settings(**with_tuples(values)), Run(tmp_path, {}, {})
        data = read_data(settings, run) if kind == "seqco" else read_task(settings, run)[1]
        return data.train[0].source

    publisher = "source,content,target\nThe Post,The mill shut in May after a long winter.,Shut."
    assert first_source(1, publisher) == "The Post"
    with pytest.raises(ValueError, match="too short to be the text"):
        first_source(2, publisher)
    if kind == "copynet":
        answered = "text,summary,answer\nIt shut in May. The town hired.,Hired.,May"
        assert first_source(1, answered) == "It shut in May."
        assert first_source(2, answered) == "It shut in May. The town hired."


def test_a_run_whose_file_is_now_refused_or_read_differently_names_init(kind, expected):
    lines = Path("pairs.jsonl").read_text().splitlines()
    refused = [*lines[:-1], lines[-1].replace('"target"', '"highlights"')]
    for changed in (refused, lines[::-1]):
        write(Path("pairs.jsonl"), "\n".join(changed))
        assert f"--init {kind}" in error_of(TRAINERS[kind].main, "--out", kind, "--resume")


def test_a_run_keeps_the_split_and_the_sentences_that_it_began_with(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/release-2-runs", tmp_path / "copy"))
    for _ in range(2):  # the second time, from the last.pt that today's code wrote
        (train_seqco if kind == "seqco" else train_copynet).main(["--out", kind, "--resume"])
    with open("losses.json") as file:
        expected = json.load(file)[kind]
    # That BART drew its dropout for real tokens alone. Its data is held by its digests, and its
    # losses only roughly.
    assert [line["loss"] for line in read_log(kind)] == pytest.approx(
        expected, rel=1e-4 if kind == "copynet" else 0.03
    )


def test_an_old_run_gets_the_settings_that_say_how_it_read(kind, tmp_path):
    def read(began, name, content, **flags):
        old = {"kind": kind, "settings": {"target_field": None, "began_in_format": began} | flags}
        settings = TRAINERS[kind].Settings(**with_tuples(migrate_config(old)["settings"]))
        [example] = read_examples(write(tmp_path / name, content), settings, answers=True)
        return (
            checked(example, False, settings.boundaries, settings.exact_answers)
            if kind == "copynet"
            else example
        )

    listed = "text,summary\nIt rained so hard.,\"['a', 'b']\""
    assert [read(began, "x.csv", listed).targets for began in (2, 3)] == [
        ("['a', 'b']",),
        ("a", "b"),
    ]
    assert [read(began, "x.txt", "\ufeffa", encoding="latin-1").source for began in (2, 3)] == [
        "ï»¿a",
        "a",
    ]
    if kind == "copynet":
        row = "context,question,answer,answer_start\n"
        row += "It was.It is No. 1 so.2 Ann left. So did Ann.,Who?,{}"
        sources = [read(began, "x.csv", row.format("ann,")).source for began in (1, 2, 3)]
        assert sources == ["1 so.2 Ann left.", "1 so.2 Ann left.", "It is No. 1 so.2 Ann left."]
        sources = [read(began, "x.csv", row.format("Ann,41")).source for began in (1, 2)]
        assert sources == ["1 so.2 Ann left.", "So did Ann."]
        assert [read(began, "x.csv", row.format("was,")).source for began in (1, 2)] == [
            "It was.It is No.",
            "It was.",
        ]


def test_a_stored_probe_still_tells_an_edit(kind, monkeypatch):
    """So the probe's input and its choice of values are as they were."""
    load = (seqco if kind == "seqco" else copynet).load
    load(ROOT / "tests/format-6" / kind)
    linear = torch.nn.functional.linear
    monkeypatch.setattr(torch.nn.functional, "linear", lambda *parts: 1.05 * linear(*parts))
    with pytest.raises(ValueError, match="computes something else"):
        load(ROOT / "tests/format-6" / kind)
    load(ROOT / "tests/format-5" / kind)  # which has nothing to compare
