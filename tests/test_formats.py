"""Run folders must keep opening. The stored ones are never made again: a new format gets a folder of its own.

Each was stopped after update 40 of 44. KIND.json has what the code that wrote it generated, and the unbroken run's
last four losses. Those of release-2-runs were stopped after update 4 of 8. They have dropout, sources that repeat, no
--valid, and answers in sentences that today's splitter would end elsewhere.
"""

import json
import shutil

import pytest
from helpers import ROOT, read_log

import copynet
import seqco
import train_copynet
import train_seqco

pytestmark = pytest.mark.parametrize("kind", ["seqco", "copynet"])


@pytest.fixture(params=["format-1", "format-2", "format-3"])
def expected(request, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / request.param, tmp_path / "copy"))
    with open(f"{kind}.json") as file:
        return json.load(file)


@pytest.mark.parametrize("checkpoint", ["best.pt", "last.pt"])
def test_a_stored_run_generates_what_it_did(kind, expected, checkpoint):
    model = (seqco if kind == "seqco" else copynet).load(f"{kind}/{checkpoint}", device="cpu")
    generate = model.summarize if kind == "seqco" else model.generate
    assert generate(list(expected["outputs"])) == list(expected["outputs"].values())


def test_a_stored_run_resumes_as_if_unbroken(kind, expected):
    before = read_log(kind)
    (train_seqco if kind == "seqco" else train_copynet).main(["--out", kind, "--resume"])
    log = read_log(kind)
    assert log[:40] == [pytest.approx(line, rel=1e-12) for line in before]  # `sum` rounds better since Python 3.12
    assert [line["loss"] for line in log[40:]] == pytest.approx(expected["next losses"], rel=1e-4)


def test_a_run_keeps_the_dropout_the_split_and_the_sentences_that_it_began_with(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/release-2-runs", tmp_path / "copy"))
    for _ in range(2):  # the second time, from the last.pt that today's code wrote
        (train_seqco if kind == "seqco" else train_copynet).main(["--out", kind, "--resume"])
    with open("losses.json") as file:
        assert [line["loss"] for line in read_log(kind)] == pytest.approx(json.load(file)[kind], rel=1e-4)
