"""A clone works on any machine."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, write

MACHINES_PATH = re.compile(
    rb"(?<![\w.}~)/-])/(home|Users|root|work|tmp|opt|mnt|private|var/folders)/\w|[A-Z]:\\+Users"
)


def test_a_machines_path_is_recognised_among_bytes():
    path = os.fsencode("/".join(["", "home", "someone", "pairs.jsonl"]))
    assert MACHINES_PATH.search(b"X\x19\0\0\0" + path) and not MACHINES_PATH.search(b"runs" + path)


@pytest.mark.skipif(
    not ((ROOT / ".git").exists() and shutil.which("git")), reason="needs git's list of files"
)
def test_no_tracked_file_holds_a_machines_path():
    names = subprocess.run(
        ["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, check=True
    ).stdout.split(b"\0")
    files = [path for name in names if (path := ROOT / os.fsdecode(name)).is_file()]
    assert (
        len(files) > 100
        and [path for path in files if MACHINES_PATH.search(path.read_bytes())] == []
    )


def make_demo(folder, python):
    for name in ("Makefile", "requirements.txt"):
        shutil.copy(ROOT / name, folder)
    os.chmod(write(folder / "python", f"#!/bin/sh\n{python}\n"), 0o755)
    environment = {"PATH": os.environ["PATH"]}
    done = subprocess.run(
        ["make", "demo", "PYTHON=./python"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    [told] = [line for line in done.stderr.splitlines() if not line.startswith("make")]
    assert done.returncode and "PYTHON=" in told and not (folder / ".venv").exists()
    return told


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_says_what_a_python_lacks(tmp_path):
    assert "3.11 or later" in make_demo(
        tmp_path, f'"{sys.executable}" -c "import sys; sys.version_info = 3, 9; $2"'
    )
    pip = "echo 'ERROR: No matching distribution found for torch' >&2; exit 1"
    venv = (
        f'mkdir -p .venv/bin; printf "#!/bin/sh\\n%s" "{pip}" > .venv/bin/python; chmod '
        f"+x .venv/bin/python"
    )
    assert "no torch for" in make_demo(tmp_path, f'[ "$1" = -c ] && exit; {venv}')
