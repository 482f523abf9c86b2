"""What release d468ec9 showed its users keeps working. Never edit this file or the folder release-1.

The folder has the walk-throughs' Python, the docs' commands, every flag, and the arguments of all that the docs named.
"""

import argparse
import doctest
import importlib
import inspect
import json
import operator
import re
import shlex
import shutil
from pathlib import Path

import pytest
from torch.distributed.run import get_args_parser

import copynet
import seqco

RELEASE = Path(__file__).parent / "release-1"
FLAGS, SIGNATURES = (json.loads((RELEASE / f"{name}.json").read_text()) for name in ("flags", "signatures"))


class Parsed(BaseException):
    pass


@pytest.fixture
def parse(monkeypatch):
    """Run a program until its flags have been accepted. A refusal raises SystemExit."""
    parse_args = argparse.ArgumentParser.parse_args

    def stop_after_parsing(*args):
        parse_args(*args)
        raise Parsed

    def parse(program, *words):
        module = program.removesuffix(".py") if program.endswith(".py") else f"{program}.__main__"
        main = importlib.import_module(module).main
        with monkeypatch.context() as patch, pytest.raises(Parsed):
            patch.setattr(argparse.ArgumentParser, "parse_args", stop_after_parsing)
            main(list(words))

    return parse


@pytest.mark.parametrize("page", ["seqco.txt", "seqcopynet.txt"])
def test_the_walk_throughs_examples(page):
    names = {}
    for block in re.findall(r"(?s)```python\n(?!>>>)(.*?)```", (RELEASE / page).read_text("utf-8")):
        exec(block, names)
    failed, tried = doctest.testfile(str(RELEASE / page), module_relative=False, globs=names, encoding="utf-8")
    assert tried > 30 and not failed


def test_the_readmes_calls(tmp_path):
    stored = shutil.copytree(RELEASE.parent / "format-1", tmp_path / "runs")
    summaries = seqco.load(str(stored / "seqco")).summarize(["One abstract.", "Another."], beam=4)
    question = copynet.load(str(stored / "copynet")).generate("The bridge opened in 1864.", "1864")
    assert [type(text) for text in (*summaries, question)] == [str] * 3 and question


def test_the_docs_commands(parse):
    for command in (RELEASE / "commands.txt").read_text().splitlines():
        launcher, *words = shlex.split(re.sub(r"\$\w+", "1", command))
        if launcher == "torchrun":
            launched = get_args_parser().parse_args(words)
            words = [launched.training_script, *launched.training_script_args]
        parse(*(words[1:] if words[0] == "-m" else words))


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag(parse, command):
    words = command.split() + ["first", "second"] * (" " in command)
    parse(*words)
    samples = {"switch": [[]], "values": [["a", "b"]], "int": [["1"]], "float": [["0.5"]], "str": [["a"]]}
    for flag, kind in FLAGS[command].items():
        for values in [[choice] for choice in kind] if isinstance(kind, list) else samples[kind]:
            parse(*words, flag, *values)


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments_keep_their_names_and_places_and_new_ones_are_optional(name):
    module, path = name.split(":")
    signature, released = (
        inspect.signature(operator.attrgetter(path)(importlib.import_module(module))),
        SIGNATURES[name],
    )
    assert list(signature.parameters)[: len(released)] == released
    signature.bind(*released)
