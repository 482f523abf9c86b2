"""The docs' Python examples run, their commands parse, and their links resolve."""

import doctest
import re
import shlex

import pytest
from helpers import ROOT, defined_in
from torch.distributed.run import get_args_parser

import copynet.__main__
import seqco.__main__
import train_copynet
import train_seqco
from benchmarks.launch import RESULTS, results
from benchmarks.tables import tables
from seqco.common.training.command_line import trainer_parser

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PARSERS = {
    "seqco": seqco.__main__.build_parser(),
    "copynet": copynet.__main__.build_parser(),
    "train_seqco.py": trainer_parser(train_seqco.Settings),
    "train_copynet.py": trainer_parser(train_copynet.Settings),
}
TEXT = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", " ")
COMMANDS = re.findall(
    (
        r"(?m)(?:^|\| )((?:python|torchrun) (?:[^#>&\n]* )?(?:-m seqco|-m "
        r"copynet|train_\w+\.py)[^#>&\n]*)"
    ),
    TEXT,
)


@pytest.mark.parametrize("name", ["seqco", "scale"])
def test_examples(name):
    page = str(ROOT / f"docs/{name}.md")
    failed, tried = doctest.testfile(
        page, module_relative=False, globs=defined_in(name), encoding="utf-8"
    )
    assert tried and not failed


def test_commands():
    assert len(COMMANDS) > 10
    for command in COMMANDS:
        launcher, *words = shlex.split(re.sub(r"\$\w+", "1", command))
        if launcher == "torchrun":
            launched = get_args_parser().parse_args(words)
            words = [launched.training_script, *launched.training_script_args]
        program, *flags = words[1:] if words[0] == "-m" else words
        PARSERS[program].parse_args(flags)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for label, path, anchor in re.findall(
        r"\[([^\]]*)\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if path.endswith(".py"):
            lines = target.read_text("utf-8").splitlines()
            linked = lines[int(anchor[1:]) - 1] if anchor else "\n".join(lines)
            for name in re.findall(r"`(?:\w+\.)?(\w+)`", label):
                assert re.search(rf"(def|class) {name}\b", linked), (
                    f"{name} is not at {path}#{anchor}"
                )
        elif anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_tables_are_those_of_the_result_files_which_say_where_they_came_from():
    assert all(f"<!-- {name} -->\n\n{table}" in TEXT for name, table in tables().items())
    lines = [line for path in RESULTS.glob("*.jsonl") for line in results(path.stem)]
    assert all(
        line["commit"] and line["command"] and line.keys() >= {"seed", "processor"}
        for line in lines
    )


def test_a_table_needs_no_baseline(monkeypatch):
    monkeypatch.setattr(
        "benchmarks.tables.results",
        lambda task: [one for one in results(task) if one.get("name") == "scitldr-x-y-literal-0"],
    )
    found = tables()
    assert "| 1 | 43.05 / 22.20 / 36.46 |  |" in found["scitldr"] and "not run" in found["curve"]
