"""Both trainers as real processes on loopback: split, killed, starved of disk and resumed."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import time

import pytest
import torch
from helpers import ROOT, TINY, error_of, read_log, write_pairs

import train_copynet
import train_seqco
from copynet.__main__ import main as copynet_main
from seqco.__main__ import main as seqco_main

pytestmark = pytest.mark.parametrize("kind", TINY)
MAINS = {"seqco": train_seqco.main, "copynet": train_copynet.main}
ALL_TERMS = {"seqco": ["--contrast", "x-y", "x-gen", "y-gen", "y-gen-decoder", "--checkpoint-activations"]}
# Signals itself at a chosen moment, which a signal from outside could hit only by luck.
SABOTEUR = """
import os, sys, torch, train_{kind} as trainer
from seqco.common.run import Run
owner, name, calls = {owner}, "{name}", []
original = getattr(owner, name)
def sabotaged(*args, **options):
    result = original(*args, **options)
    calls.append(1)
    if len(calls) == {call} and os.environ["RANK"] == "{rank}":
        os.kill(os.getpid(), {signal})
    return result
setattr(owner, name, sabotaged)
trainer.main()
"""


def launch(kind, words, count=1, sabotage=None, program=None, **options):
    """Start processes as torchrun does, wait for all, and return their exit codes and what they said."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(count), "OMP_NUM_THREADS": "1"}
    program = ["-c", SABOTEUR.format(kind=kind, **{"rank": 0} | sabotage)] if sabotage else program
    program = program or [f"train_{kind}.py"]
    options |= {"cwd": ROOT, "stderr": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen([sys.executable, *program, *words], env=os.environ | shared | {"RANK": str(rank)}, **options)
        for rank in range(count)
    ]
    try:
        told = "".join(process.communicate(timeout=120)[1] for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert "Traceback" not in told, told
    return [process.returncode for process in processes], told


@pytest.fixture
def words(kind, tmp_path):
    # 11 examples in batches of 5: each epoch ends with a batch of one, in which the second process has no share.
    data = write_pairs(tmp_path / "pairs.jsonl", 11)
    flags = [*TINY[kind], *ALL_TERMS.get(kind, []), "--train", data, "--valid", data, "--steps", "6"]
    return lambda run, *more: [*flags, "--out", str(tmp_path / run), *more]


@pytest.fixture(autouse=True)
def one_thread():
    """As in the launched processes, since the number of threads changes the last bits."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def outcome(run):
    log = [{name: value for name, value in line.items() if name != "examples_per_second"} for line in read_log(run)]
    return log, torch.load(run / "last.pt")["state"], torch.load(run / "best.pt")["model"]["weights"]


def assert_same(run, expected_run, tolerance):
    (log, *weights), (expected_log, *expected_weights) = outcome(run), outcome(expected_run)
    assert log == [pytest.approx(line, rel=tolerance, abs=tolerance) for line in expected_log]
    # Softmax ignores a key's bias, so its gradient is rounding noise, which Adam turns into full-sized steps.
    for found, expected in zip(weights, expected_weights):
        names = [name for name in expected if not (tolerance and name.endswith("key.bias"))]
        torch.testing.assert_close(
            {n: found[n] for n in names}, {n: expected[n] for n in names}, atol=tolerance, rtol=0
        )


def test_processes_and_accumulation_change_nothing(kind, words, tmp_path):
    MAINS[kind](words("whole", "--dropout", "0", "--valid-size", "1"))
    MAINS[kind](words("passes", "--dropout", "0", "--valid-size", "1", "--micro-batch-size", "2"))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
    torchrun += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1", f"train_{kind}.py"]
    flags = words("two", "--dropout", "0", "--valid-size", "1", "--micro-batch-size", "2")
    subprocess.run([*torchrun, *flags], cwd=ROOT, check=True, timeout=120)
    for run in ("passes", "two"):
        assert_same(tmp_path / run, tmp_path / "whole", tolerance=2e-4)


@pytest.mark.parametrize(
    ("sabotage", "saved"),
    [
        ({"owner": "Run", "name": "record", "call": 4, "signal": signal.SIGKILL}, 3),  # the log is ahead of last.pt
        ({"owner": "torch", "name": "save", "call": 2, "signal": signal.SIGKILL}, 2),  # inside the save at 3
        ({"owner": "Run", "name": "save", "call": 2, "signal": signal.SIGKILL}, 3),  # before the validation at 3
        ({"owner": "Run", "name": "record", "call": 2, "signal": signal.SIGINT}, 3),
    ],
    ids=["kill", "kill in a save", "kill before validating", "ctrl-c"],
)
def test_a_resumed_run_equals_an_unbroken_one(kind, words, tmp_path, sabotage, saved):
    flags = ["--dropout", "0.2", "--save-every", "2", "--valid-every", "3", "--resume"]
    MAINS[kind](words("unbroken", *flags))
    codes, _ = launch(kind, words("broken", *flags), sabotage=sabotage | {"signal": int(sabotage["signal"])})
    assert codes == [-9 if sabotage["signal"] == signal.SIGKILL else 130]
    assert torch.load(tmp_path / "broken/last.pt")["step"] == saved
    MAINS[kind](words("broken", *flags))
    assert_same(tmp_path / "broken", tmp_path / "unbroken", tolerance=0)
    assert not list(tmp_path.glob("broken/*.partial"))


def test_a_dead_peer_stops_the_rest_and_resuming_is_exact(kind, words, tmp_path):
    flags = ["--dropout", "0.2", "--save-every", "2", "--resume"]
    assert launch(kind, words("unbroken", *flags), 3)[0] == [0, 0, 0]
    sabotage = {"owner": "Run", "name": "record", "call": 3, "signal": 9, "rank": 1}
    codes, told = launch(kind, words("broken", *flags), 3, sabotage)
    assert codes[1] == -9 and all(codes) and "lost contact" in told
    assert torch.load(tmp_path / "broken/last.pt")["step"] == 2
    assert launch(kind, words("broken", *flags), 3)[0] == [0, 0, 0]
    assert_same(tmp_path / "broken", tmp_path / "unbroken", tolerance=0)


def test_sigterm_then_a_full_disk_then_fewer_processes(kind, words, tmp_path):
    flags, last = ["--dropout", "0", "--resume"], tmp_path / "broken/last.pt"
    sabotage = {"owner": "Run", "name": "record", "call": 2, "signal": 15, "rank": 1}
    assert launch(kind, words("broken", *flags), 2, sabotage)[0] == [143, 143]
    saved = last.read_bytes()
    assert torch.load(last)["step"] == 3

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved) // 2, len(saved) // 2))

    codes, told = launch(kind, words("broken", *flags), 2, preexec_fn=fill_disk)
    assert codes == [1, 1] and "could not write" in told and last.read_bytes() == saved
    for run in ("broken", "unbroken"):
        MAINS[kind](words(run, *flags))
    assert_same(tmp_path / "broken", tmp_path / "unbroken", tolerance=2e-4)


def test_two_trainers_cannot_share_a_folder(kind, words, tmp_path):
    flags = words("run", "--resume", "--steps", "100000")
    with subprocess.Popen([sys.executable, f"train_{kind}.py", *flags], cwd=ROOT) as first:
        try:
            while not (tmp_path / "run/config.json").exists():
                assert first.poll() is None
                time.sleep(0.05)
            assert "another trainer" in error_of(MAINS[kind], *flags)
        finally:
            first.kill()


def test_evaluate_counts_each_example_once(kind, runs, tmp_path, capsys):
    flags = ["evaluate", runs[kind], write_pairs(tmp_path / "pairs.jsonl", 2), "--json", "--device", "cpu"]
    with open(tmp_path / "printed", "w") as printed:
        assert launch(kind, flags, 3, program=["-m", kind], stdout=printed)[0] == [0, 0, 0]
    (seqco_main if kind == "seqco" else copynet_main)(flags)
    report = json.loads((tmp_path / "printed").read_text())
    assert report["n"] == 2 and report == json.loads(capsys.readouterr().out)
