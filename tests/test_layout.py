"""The three layers: what each module pulls in, however indirectly and however the import is spelt."""

import ast
import re
import subprocess
import sys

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
            yield from (f"{base}.{one.name}" if f"{base}.{one.name}" in FILES else base for one in node.names)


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
    assert len(lesson) > 5 and reached_from(lesson) == lesson | {"torch"}
    assert not any(re.search(r"importlib|__import__", FILES[name].read_text("utf-8")) for name in lesson)


def test_the_papers_share_only_what_is_common():
    common = {name for name in FILES if name.startswith("seqco.common")}
    copynet = {name for name in FILES if "copynet" in name}
    assert reached_from(common) & FILES.keys() == common and len(common) > 20
    assert reached_from(copynet) & FILES.keys() <= copynet | common
    assert not reached_from(FILES.keys() - copynet) & copynet
    assert "transformers" not in reached_from(FILES)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import copynet.inference.generator, train_copynet", "seqco.bart"),
        ("import seqco.__main__ as s, copynet.__main__ as c; s.build_parser(); c.build_parser()", "torch"),
    ],
)
@pytest.mark.slow
def test_what_is_not_loaded(code, absent):
    subprocess.run(
        [sys.executable, "-c", f"import sys; {code}; assert '{absent}' not in sys.modules"], cwd=ROOT, check=True
    )
