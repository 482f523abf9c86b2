"""What release 28a8f50 showed its users keeps working. Never edit this file or the folder release-2.

The folder has the docs' commands and Python, the code of the notebooks and the example, every flag, module and preset,
and the arguments of all that the docs, notebooks, examples or tests named. "=" marks an optional argument.
"""

import doctest
import importlib
import inspect
import json
import operator
import re
import shutil
import sys

import matplotlib
import pytest
import test_release_1
import torch
from test_release_1 import parse  # noqa: F401

import copynet
import seqco

RELEASE = test_release_1.RELEASE.with_name("release-2")
FLAGS, PRESETS, SIGNATURES = (
    json.loads((RELEASE / f"{name}.json").read_text()) for name in ("flags", "presets", "signatures")
)


def blocks_of(page):
    return re.findall(r"(?s)```python\n(?!>>>)(.*?)```", (RELEASE / page).read_text("utf-8"))


def test_the_docs_commands(parse, monkeypatch):  # noqa: F811
    monkeypatch.setattr(test_release_1, "RELEASE", RELEASE)
    test_release_1.test_the_docs_commands(parse)


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag(parse, command, monkeypatch):  # noqa: F811
    monkeypatch.setattr(test_release_1, "FLAGS", FLAGS)
    test_release_1.test_every_flag(parse, command)


def test_every_module():
    for name in (RELEASE / "modules.txt").read_text().split():
        module = importlib.import_module(name)
        package, _, path = name.partition(".")
        assert not path or operator.attrgetter(path)(sys.modules[package]) is module


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments_keep_their_names_and_places_and_new_ones_are_optional(name):
    module, path = name.split(":")
    found = operator.attrgetter(path)(importlib.import_module(module))
    if SIGNATURES[name] is not None:
        signature, released = inspect.signature(found), [one for one in SIGNATURES[name] if one[0] != "*"]
        assert list(signature.parameters)[: len(released)] == [one.rstrip("=") for one in released]
        signature.bind(*(one for one in released if one[-1] != "="))


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_keeps_its_values(name):
    module, preset = name.split()
    trainer = importlib.import_module(module)
    settings = json.loads(json.dumps(vars(trainer.Settings(**trainer.PRESETS[preset]))))
    assert settings.items() >= PRESETS[name].items()


@pytest.mark.parametrize("page", ["seqco.txt", "seqcopynet.txt"])
def test_the_walk_throughs_examples(page):
    exec("\n".join(blocks_of(page)), names := {})
    failed, tried = doctest.testfile(str(RELEASE / page), module_relative=False, globs=names, encoding="utf-8")
    assert tried > 5 and not failed


@pytest.mark.filterwarnings("ignore:.*sources")
def test_the_python_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASE.with_name("release-2-runs") / "copynet", "runs/squad")
    shutil.copytree(RELEASE.with_name("format-2") / "seqco", "facebook/bart-large-cnn")
    states, mask, encoder = torch.randn(2, 3, 8), torch.ones(2, 3), torch.nn.Linear(8, 8)
    names = dict.fromkeys(["first_text", "second_text", "text", "paragraph"], "The bridge opened in 1864.")
    names |= dict.fromkeys(["x_states", "y_states", "x_target_states", "y_target_states"], states)
    names |= dict(x_mask=mask, y_mask=mask, width=8, heads=2, encoder=encoder, target_encoder=encoder)
    exec("\n".join(blocks_of("python.txt")).replace("n_best=3", "n_best=2"), names)  # that run's beam is 2
    assert names["each"].shape == (2,) and (names["seqco"], names["copynet"]) == (seqco, copynet)


@pytest.mark.notebook
@pytest.mark.parametrize(("name", "trainer"), [("seqco", "train_seqco"), ("seqcopynet", "train_copynet")])
def test_a_notebooks_code_with_shorter_runs(name, trainer, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    main, test = importlib.import_module(trainer).main, tmp_path / "test.jsonl"
    test.write_text(json.dumps({"source": "It rained.", "target": "Rain."}))
    short = ["--steps", "2", "--valid-size", "2", "--max-length", "6", "--test", str(test)]
    monkeypatch.setattr(f"{trainer}.main", lambda words: main([*words, *short]))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "path", [*sys.path])
    exec((RELEASE / f"{name}-notebook.txt").read_text("utf-8").replace("%matplotlib inline", ""), {})
    assert capsys.readouterr().out.count("rouge2") == (2 if name == "seqco" else 5)


@pytest.mark.real
def test_the_t5_example(tmp_path, capsys):
    (tmp_path / "pairs.jsonl").write_text(json.dumps({"document": "The mill shut in May.", "summary": "Mill shut."}))
    exec((RELEASE / "t5.txt").read_text("utf-8"), names := {"__name__": "t5"})
    names["main"](str(tmp_path / "pairs.jsonl"), 2)
    assert "update 2: nll" in capsys.readouterr().out
