"""The cluster recipe's stop and requeue, with real torchrun on loopback and a stand-in for Slurm.

SLOW_SAVE=40 makes the save outlast the 30 s that torchrun would otherwise allow.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pyarrow.json
import pyarrow.parquet
import pytest
import torch
from helpers import ROOT, TINY, read_log, write

SLOW_TRAINER = f"""
import sys, time, torch
sys.path.insert(0, {str(ROOT)!r})
import train_seqco
save = torch.save
torch.save = lambda *args: (time.sleep({float(os.environ.get("SLOW_SAVE", 1))}), save(*args))
train_seqco.main()
"""


@pytest.mark.slow
def test_the_job_saves_and_then_requeues(runs, pairs, tmp_path, capfd):
    write(tmp_path / "train_seqco.py", SLOW_TRAINER)
    write(
        tmp_path / ".venv/bin/activate",
        f'PATH="{tmp_path}/bin:{Path(sys.executable).parent}:$PATH"',
    )
    requeue = 'echo "$@" $(ls runs/*/*.pt) > requeued'
    scontrol = f"if [ $1 = show ]; then echo 127.0.0.1; else {requeue}; fi"
    srun = '[ "$1" = --cpus-per-task=32 ] && exec "$2" --local-addr 127.0.0.1 "${@:3}"'
    for name, line in (("srun", srun), ("scontrol", scontrol)):
        os.chmod(write(tmp_path / "bin" / name, f"#!/bin/bash\n{line}\n"), 0o755)
    for name in ("train-0", "validation-00000-of-00001"):
        pyarrow.parquet.write_table(
            pyarrow.json.read_json(pairs), write(tmp_path / f"data/cnndm/3.0.0/{name}.parquet", "")
        )
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        slurm = {
            "SLURM_JOB_ID": "7",
            "SLURM_NNODES": "1",
            "SLURM_CPUS_PER_TASK": "32",
            "PAIR": "x-y y-gen",
            "GPUS": "2",
            "PORT": str(free.getsockname()[1]),
        }
    flags = [
        *TINY["seqco"],
        "--preset",
        "cnndm",
        "--decode-batch-size",
        "5",
        "--init",
        runs["seqco"],
        "--save-every",
        "1000",
    ]
    log = tmp_path / "runs/x-y+y-gen/log.jsonl"
    with subprocess.Popen(
        ["bash", ROOT / "examples/cnndm.sbatch", *flags], cwd=tmp_path, env=os.environ | slurm
    ) as job:
        while not (log.exists() and log.stat().st_size):
            assert job.poll() is None
            time.sleep(0.1)
        job.send_signal(signal.SIGUSR1)
    assert (tmp_path / "requeued").read_text() == "requeue 7 runs/x-y+y-gen/last.pt\n"
    saved = torch.load(tmp_path / "runs/x-y+y-gen/last.pt")
    assert saved["step"] == read_log(log.parent)[-1]["step"] and saved["log"] == read_log(
        log.parent
    )
    assert {"x-y", "y-gen"} <= saved["log"][0].keys()
    assert f"saved after step {saved['step']};" in capfd.readouterr().err
