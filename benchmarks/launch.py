"""Run Python in a process of its own, from the repository's root."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


def python(*words: Any, given: str = "", threads: int | None = None, root: Path = ROOT) -> str:
    """Its standard output. A failure ends this process too."""
    command = [sys.executable, *map(str, words)]
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    done = subprocess.run(command, input=given, cwd=root, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)}\n{done.stderr}")
    return done.stdout
