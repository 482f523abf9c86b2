"""The recipes of docs/python.md for looking inside a model, on a trained run."""

import re
import shutil

import pytest
import torch
from helpers import ROOT, TINY, their_logits
from test_commands import MAINS

import seqco
import train_seqco

SECTION = (ROOT / "docs/python.md").read_text("utf-8").split("\n## ")[1]
SETUP, LOG_PROBS, SAMPLES, ATTENTION, SIMILARITY = re.findall(r"(?s)```python\n(.*?)```", SECTION)


def after(recipe, run):
    names = {}
    exec((SETUP + recipe).replace("runs/seqco-toy", run), names)
    return names


@pytest.fixture(scope="module")
def theirs(runs, tmp_path_factory):
    from transformers import AutoModelForSeq2SeqLM

    folder = tmp_path_factory.mktemp("exported")
    MAINS["seqco"](["export", runs["seqco"], str(folder)])
    return AutoModelForSeq2SeqLM.from_pretrained(folder, attn_implementation="eager")


def test_the_log_probabilities_are_those_of_transformers(runs, theirs, capsys):
    names = after(LOG_PROBS, runs["seqco"])
    printed = [float(line[:7]) for line in capsys.readouterr().out.splitlines()]
    x, y = names["x"], names["y"]
    expected = their_logits(theirs, x, y).log_softmax(dim=-1).gather(1, y.T)[:, 0]
    assert printed == pytest.approx(expected.tolist(), abs=0.006)


def test_the_attention_is_that_of_transformers(runs, theirs):
    names = after(ATTENTION, runs["seqco"])
    found = theirs(names["x"], labels=names["y"], output_attentions=True)
    torch.testing.assert_close(names["weights"], found.cross_attentions[-1][0].mean(dim=0))


def test_the_samples_differ(runs, capsys):
    torch.manual_seed(0)
    after(SAMPLES, runs["seqco"])
    assert len(set(capsys.readouterr().out.splitlines())) >= 3


@pytest.mark.parametrize("flags", ["", "--negatives 2", "--similarity cls"])
def test_the_similarity_is_the_one_that_the_run_logged(flags, tmp_path, capsys):
    """The recipe's two texts are the run's only example, so the log has their two directions."""
    x, y = re.findall(r'encode\("(.*)"\)', SETUP)
    (tmp_path / "pairs.csv").write_text(f"text,summary\n{x},{y}\n")
    words = f"--train {tmp_path}/pairs.csv --valid {tmp_path}/pairs.csv --steps 2 --contrast x-y"
    train_seqco.main([*TINY["seqco"], *f"{words} {flags} --out {tmp_path}/run".split()])
    logged = torch.load(tmp_path / "run/last.pt")["log"][-1]["x-y/matched"]
    capsys.readouterr()
    after(SIMILARITY + "x, y = y, x\n" + SIMILARITY, str(tmp_path / "run"))
    one_way, back = map(float, capsys.readouterr().out.split())
    assert (one_way + back) / 2 == pytest.approx(logged, abs=1e-5)


def test_a_model_without_heads_says_what_to_load(runs, pairs, tmp_path):
    words = ["--train", pairs, "--steps", "1", "--contrast", "none", "--out", str(tmp_path / "nll")]
    train_seqco.main([*TINY["seqco"], *words])
    shutil.copytree(runs["seqco"], tmp_path / "shared", ignore=lambda *_: ["last.pt"])
    for name, fix in (("nll", "--contrast"), ("shared", "last.pt"), ("shared/best.pt", "last.pt")):
        with pytest.raises(ValueError, match=fix):
            seqco.load_with_heads(tmp_path / name)
