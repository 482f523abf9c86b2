"""The layers: what each module pulls in, however indirectly and however the import is spelt."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for pattern in ("seqco/**/*.py", "copynet/**/*.py", "train_*.py")
    for path in ROOT.glob(pattern)
}
LESSONS = [  # all that a listing shows, but the entry points and the flags
    {f"{paper}.{path.stem}" for path in ROOT.glob(f"{paper}/[!_]*.py")} - {f"{paper}.settings"}
    for paper in ("seqco", "copynet")
]


def imports_of(module):
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = ".".join([*module.split(".")[: -node.level], *filter(None, [node.module])])
            yield from (
                f"{base}.{one.name}" if f"{base}.{one.name}" in FILES else base
                for one in node.names
            )


def reached_from(modules):
    """Our modules by their full names, and other packages by their first."""
    reached, waiting = set(), list(modules)
    while waiting:
        module = waiting.pop()
        module = f"{module}.__init__" if f"{module}.__init__" in FILES else module
        if module not in FILES:
            reached.add(module.partition(".")[0])
        elif module not in reached:
            reached.add(module)
            waiting += imports_of(module)
    return reached - sys.stdlib_module_names


@pytest.mark.parametrize("lesson", LESSONS, ids=["seqco", "copynet"])
def test_a_lesson_needs_only_torch_and_itself(lesson):
    assert reached_from(lesson) == lesson | {"torch"}
    assert not any(
        re.search(r"importlib|__import__", FILES[name].read_text("utf-8")) for name in lesson
    )


def test_the_papers_share_only_what_is_common_and_the_application():
    common = {name for name in FILES if name.startswith("seqco.common")}
    application = {name for name in FILES if name.startswith("seqco.app")}
    copynet = {name for name in FILES if "copynet" in name}
    assert reached_from(common) & FILES.keys() == common
    assert reached_from(application) & FILES.keys() <= application | common
    assert reached_from(copynet) & FILES.keys() <= copynet | common | application
    assert not reached_from(FILES.keys() - copynet) & copynet
    assert "transformers" not in reached_from(FILES)


def test_no_trainer_reaches_the_application():
    reached = reached_from(["train_seqco", "train_copynet"])
    assert "seqco.common.reading.reader" in reached
    assert not [name for name in reached if name.startswith(("seqco.app", "copynet.quiz"))]


def folder_of(module):
    """A package's entry points stand above its folders, so each counts as one of its own."""
    is_entry_point = module.count(".") < 2 and module.endswith(("__init__", "__main__"))
    return module if is_entry_point or "." not in module else module.rpartition(".")[0]


@pytest.mark.parametrize("unit_of", [str, folder_of], ids=["files", "folders"])
def test_no_imports_go_in_a_circle(unit_of):
    graph = defaultdict(set)
    for module in FILES:
        for name in imports_of(module):
            name = f"{name}.__init__" if f"{name}.__init__" in FILES else name
            if name in FILES and unit_of(name) != unit_of(module):
                graph[unit_of(module)].add(unit_of(name))
    order = list(TopologicalSorter(graph).static_order())  # a circle raises CycleError
    assert order.index(unit_of("seqco.bart")) < order.index(unit_of("train_seqco"))


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import copynet.inference.generator, train_copynet", "seqco.bart"),
        ("import train_seqco, train_copynet", "seqco.app"),
        (
            "import seqco.__main__ as s, copynet.__main__ as c; s.build_parser(); c.build_parser()",
            "torch",
        ),
    ],
)
@pytest.mark.slow
def test_what_is_not_loaded(code, absent):
    subprocess.run(
        [sys.executable, "-c", f"import sys; {code}; assert '{absent}' not in sys.modules"],
        cwd=ROOT,
        check=True,
    )
