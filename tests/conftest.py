import os
from pathlib import Path

import pytest
import torch
from helpers import TINY, write_pairs
from hypothesis import settings

import train_copynet
import train_seqco

CORES = torch.get_num_threads()
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    """The shared `runs`, and the trainers that start from a command line, still draw theirs."""
    monkeypatch.setattr("seqco.common.training.log.Log.draw", lambda log: None)


@pytest.fixture(autouse=True)
def few_resamples(request, monkeypatch):
    """Only the tests of scores and of the docs' tables look at an interval closely."""
    if request.module.__name__ not in ("test_scores", "test_docs"):
        monkeypatch.setattr("seqco.common.scoring.metrics.RESAMPLES", 100)


@pytest.fixture(autouse=True)
def threads(request):
    """A tiny model is fastest on one. The processes that tests launch have one too, which keeps the
    last bits equal.
    """
    torch.set_num_threads(CORES if request.node.get_closest_marker("real") else 1)


@pytest.fixture
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("data") / "pairs.jsonl", 23)


@pytest.fixture(scope="session")
def runs(tmp_path_factory, pairs):
    """A briefly trained run folder for each paper. Tests must not change them."""
    folder = tmp_path_factory.mktemp("runs")
    train = write_pairs(folder / "train.jsonl", 23)
    for kind, trainer in (("seqco", train_seqco), ("copynet", train_copynet)):
        trainer.main(
            [
                *TINY[kind],
                "--train",
                train,
                "--valid",
                pairs,
                "--out",
                str(folder / kind),
                "--steps",
                "30",
            ]
        )
    return {kind: str(folder / kind) for kind in TINY}


@pytest.fixture(scope="session")
def data():
    if "SEQCO_DATA" not in os.environ:
        pytest.skip("set SEQCO_DATA to the folder that docs/data.md describes")
    return Path(os.environ["SEQCO_DATA"])
