"""The commands of docs/reproducing.md and docs/scale.md run as they are written."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from helpers import ROOT, SMALL_GRU, read_log, reference_bart, save_folder, settings_of, write

import copynet.__main__
import seqco.__main__
import train_copynet
import train_seqco

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_a_new_folder")]

PAGE = (ROOT / "docs/reproducing.md").read_text("utf-8")
SMALL = "--steps 1 --batch-size 2 --device cpu"
SMALL_BART = "--max-source-length 60 --max-target-length 30 --sample-length 4 --decode-batch-size 2"
PROGRAMS = {
    "train_seqco.py": (train_seqco.main, f"{SMALL} {SMALL_BART} --min-length 0 --max-length 5"),
    "train_copynet.py": (train_copynet.main, f"{SMALL} {SMALL_GRU} --max-length 4"),
    "seqco": (seqco.__main__.main, ""),
    "copynet": (copynet.__main__.main, ""),
}
# Bash expands each command, and hands its words to this process, which has imported torch already.
HAND_OVER = """set -e
python() { echo "RUN $(printf '%q ' "$@")"; read; }
torchrun() { python "${@:3}"; }
"""


def run_in_bash(script):
    with subprocess.Popen(
        ["bash", "-c", HAND_OVER + script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as bash:
        for line in bash.stdout:
            if line.startswith("RUN "):
                program, *words = [word for word in shlex.split(line)[1:] if word != "-m"]
                main, small = PROGRAMS[program]
                if "--min-length" in words:  # the tiny model has few positions
                    small = "--max-length 70"
                main([*words, *small.split()])
                print(file=bash.stdin, flush=True)
    assert bash.returncode == 0, script


def rows_of(heading):
    """A section's functions, and the commands of its table and of the text after it."""
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    functions, *later = re.findall(r"(?s)```sh\n(.*?)```", section)
    table = re.search(r"(?m)^\| .* \| command \|.*\n.*\n((?:\|.*\n)+)", section)[1]
    commands = re.findall(r"(?m)^\| [^|]* \| `([^`]*)`", table)
    return "\n".join([functions, *commands, *later])


def stories(split):
    return [(f"The {split} mill {n} shut. It rained.", f"A {split} mill shut.") for n in range(3)]


def test_every_row_of_seqco(capsys):
    for name in ("bart-large", "bart-large-cnn"):
        save_folder(reference_bart(max_position_embeddings=128), Path("models", name))
    for split in ("train", "validation", "test"):
        sources, targets = zip(*stories(split))
        for folder, x, y in (
            ("cnndm/3.0.0", "article", "highlights"),
            ("xsum/data", "document", "summary"),
        ):
            table = pyarrow.table({x: sources, y: targets, "id": list("abc")})
            path = write(Path(f"data/{folder}/{split}-00000-of-00001.parquet"), "")
            pyarrow.parquet.write_table(table, path)
        lines = [json.dumps({"document": x, "summary": y}) for x, y in stories(split)]
        write(Path(f"data/nyt/{split}.jsonl"), "\n".join(lines))
    run_in_bash(rows_of("SeqCo"))

    usual = "none x-y x-gen y-gen cls x-y+x-gen x-y+y-gen x-gen+y-gen x-y+x-gen+y-gen".split()
    for preset in ("cnndm", "nyt", "xsum"):
        for name in usual:
            assert read_log(f"runs/{preset}-{name}")[-1]["step"] == 1
            terms = settings_of(f"runs/{preset}-{name}")["contrast"]
            assert name == "cls" or terms == name.split("+")
    assert "y-gen-decoder" in read_log("runs/cnndm-decoder")[0]
    # Of "A validation mill shut", the source lacks one word of 4, two pairs of 3 and both triples.
    assert "novel n-grams, by n: 1: 25.0%, 2: 66.7%, 3: 100.0%" in capsys.readouterr().out


def test_every_row_of_the_poster(capsys):
    for split in ("train", "valid", "test", "internal"):
        for part, texts in zip(("article", "title"), zip(*stories(split))):
            write(Path(f"data/gigaword/{split}.{part}.txt"), "\n".join(texts).replace(".", " ."))
    asked = {"id": "a", "question": "What shut?", "answers": [{"text": "mill", "answer_start": 4}]}
    paragraphs = [{"context": f"The mill {n} shut.", "qas": [asked]} for n in range(3)]
    write(Path("data/squad/train-v1.1.json"), json.dumps({"data": [{"paragraphs": paragraphs}]}))
    for split in ("dev", "test"):
        lines = {"source.txt": f"the {split} shut", "target.txt": "what shut ?", "bio": "O B O"}
        for part, line in (lines | {"case": "UP LOW LOW"}).items():
            write(Path(f"data/squad/nqg/dev.txt.shuffle.{split}.{part}"), line)
    run_in_bash(rows_of("SeqCopyNet"))

    copies = {run.name: settings_of(run)["copy"] for run in Path("runs").iterdir()}
    assert copies == {
        "squad-s2s": "none",
        "squad-nqg": "none",
        "squad-nqg+": "word",
        "squad-spans": "span",
        "gigaword-s2s": "none",
        "gigaword-seass": "none",
        "gigaword-unk-ps": "word",
        "gigaword-spans": "span",
    }
    assert "copied in spans" in capsys.readouterr().err


def test_two_processes_on_a_laptop_end_as_one_does(tmp_path):
    [commands] = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/scale.md").read_text("utf-8"))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PET_MASTER_PORT": port}
    script = commands.replace("runs/", f"{tmp_path}/")
    subprocess.run(["bash", "-ec", script], cwd=ROOT, env=environment, check=True)
    for name in ("loss", "grad_norm"):
        one, two = ([line[name] for line in read_log(run)] for run in ("one", "two"))
        assert two == pytest.approx(one, rel=1e-3)
    one, two = (Path(run, "test-outputs.txt").read_text().splitlines() for run in ("one", "two"))
    assert sum(ours == theirs for ours, theirs in zip(one, two, strict=True)) >= 0.98 * len(one) > 0
