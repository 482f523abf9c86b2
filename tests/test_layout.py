import re
import subprocess
import sys

import pytest
from helpers import ROOT


@pytest.mark.parametrize(
    ("files", "forbidden"),
    [
        ("seqco/common/*.py", r"copynet|seqco\.(?!common)"),
        ("seqco/*.py", "copynet|transformers"),
        ("copynet/*.py", r"seqco\.(?!common)"),
        ("seqco/thrift.py", "seqco"),
        ("seqco/bart.py", r"seqco\.(?!thrift)"),
        ("seqco/contrast.py", r"seqco\.(?!bart|thrift)"),
        ("copynet/seq2seq.py", "seqco|copynet"),
        ("copynet/copying.py", r"seqco|copynet\.(?!seq2seq)"),
    ],
)
def test_who_imports_whom(files, forbidden):
    paths = list(ROOT.glob(files))
    assert paths and not [p for p in paths if re.search(rf"(?m)^ *(from|import) ({forbidden})", p.read_text("utf-8"))]


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import train_copynet", "seqco.bart"),
        ("import seqco.__main__ as s, copynet.__main__ as c; s.build_parser(); c.build_parser()", "torch"),
    ],
)
def test_what_is_not_loaded(code, absent):
    subprocess.run(
        [sys.executable, "-c", f"import sys; {code}; assert '{absent}' not in sys.modules"], cwd=ROOT, check=True
    )
