"""Start both trainers on generated corpora of real size, and time them to their first update.

python -m benchmarks.scale      (Linux only; needs 2 GB in the temporary folder)
"""

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.launch import ROOT


def sentences(words: int) -> list[str]:
    """Made-up words of English length, with Zipf's frequencies."""
    choose = random.Random(words)
    spell = random.Random(0)
    lexicon = [
        "".join(spell.choices("etaoinshrdlu", k=min(9, 2 + rank.bit_length() // 2)))
        for rank in range(100_000)
    ]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(lexicon) + 1)))
    return [
        " ".join(choose.choices(lexicon, cum_weights=weights, k=words)) + " ."
        for _ in range(100_000)
    ]


def write_news(folder: Path, count: int) -> Path:
    """Like CNN/DailyMail: 780 words, and a summary of 52."""
    choose, pool = random.Random(0), sentences(26)
    with open(folder / "train.jsonl", "w") as file:
        for _ in range(count):
            story = choose.choices(pool, k=30)
            print(
                json.dumps({"article": " ".join(story), "highlights": "\n".join(story[:2])}),
                file=file,
            )
    return folder / "train.jsonl"


def write_headlines(folder: Path, count: int) -> Path:
    """Like Gigaword: 31 words, and a headline of 8."""
    choose = random.Random(0)
    for name, pool in (("article", sentences(30)), ("title", sentences(7))):
        (folder / f"train.{name}.txt").write_text("\n".join(choose.choices(pool, k=count)))
    return folder / "train.article.txt"


def first_update(trainer: list[str], data: Path, run: Path) -> tuple[float, float]:
    """Seconds until the log has a line, and the peak resident bytes by then."""
    began, log = time.perf_counter(), run / "log.jsonl"
    command = [sys.executable, *trainer, "--train", str(data), "--out", str(run), "--device", "cpu"]
    process = subprocess.Popen(command, cwd=ROOT)
    while not (log.exists() and log.stat().st_size):
        if process.poll() is not None:
            sys.exit("the trainer stopped before its first update")
        time.sleep(0.1)
    seconds = time.perf_counter() - began
    status = Path(f"/proc/{process.pid}/status").read_text()
    process.kill()
    process.wait()
    return seconds, 1024 * int(status.partition("VmHWM:")[2].split()[0])


if __name__ == "__main__":
    print("| trainer | examples | files, GB | seconds | peak GB |\n|---|---|---|---|---|")
    for trainer, write, full in (
        (["train_seqco.py", "--preset", "toy", "--micro-batch-size", "2"], write_news, 287_000),
        (["train_copynet.py", "--preset", "gigaword"], write_headlines, 3_800_000),
    ):
        for count in (full // 10, full):
            with tempfile.TemporaryDirectory() as name:
                data = write(Path(name), count)
                size = sum(map(os.path.getsize, Path(name).iterdir()))
                seconds, peak = first_update(trainer, data, Path(name, "run"))
            figures = f"{count:,} | {size / 1e9:.2f} | {seconds:.0f} | {peak / 1e9:.2f}"
            print(f"| {trainer[0]} | {figures} |", flush=True)
