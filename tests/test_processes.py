"""Both trainers as real processes on loopback: split, killed, starved of disk and resumed."""

import itertools
import json
import os
import re
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import pytest
import torch
from helpers import FORKS, ROOT, TINY, error_of, read_log, write_pairs
from torch.nn.utils.rnn import pad_sequence

import train_copynet
import train_seqco
from copynet.__main__ import main as copynet_main
from seqco.__main__ import main as seqco_main
from seqco.common import distributed
from seqco.common.training.log import Log
from seqco.common.training.runs import Run

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("kind", TINY)
MAINS = {"seqco": train_seqco.main, "copynet": train_copynet.main}
EXTENSIONS = {
    "seqco": ["--negatives", "3", "--sample-every", "4"],
    "copynet": ["--selective-read", "--base-forms"],
}
ALL_TERMS = {
    "seqco": ["--contrast", "x-y", "x-gen", "y-gen", "y-gen-decoder", "--checkpoint-activations"]
}
# A thread of the process group that outlives the trainer can abort the exit, now and then. Only
# Linux lists them.
TRAIN_AND_LEAVE_NO_THREAD = """
import gc, pathlib, runpy, time
gc.disable()  # or a chance collection would hide a cycle that holds the group
runpy.run_path("train_{kind}.py", run_name="__main__")
time.sleep(1)  # a thread stays listed for a moment after it is joined
names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
assert not any("gloo" in name for name in names), names
"""


class Sabotage(NamedTuple):
    """A process signals itself after a chosen call, a moment that a signal from outside could hit
    only by luck.
    """

    owner: str
    name: str
    call: int
    signal: int
    rank: int = 0

    def arm(self):
        owner, calls = {"Log": Log, "Run": Run, "torch": torch}[self.owner], itertools.count(1)
        original = getattr(owner, self.name)

        def sabotaged(*args, **options):
            original(*args, **options)
            if next(calls) == self.call:
                os.kill(os.getpid(), self.signal)

        setattr(owner, self.name, sabotaged)


def work(main, words, environment, output, sabotage, largest_file):
    os.environ.update(environment)
    os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(1, 2)
    torch.set_num_threads(1)
    Log.draw = lambda log: None  # as in the tests' own process
    if sabotage and sabotage.rank == int(environment["RANK"]):
        sabotage.arm()
    if largest_file:  # writing past it fails as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    main(words)


def launch(main, words, count=1, sabotage=None, largest_file=None):
    """Start processes as torchrun does, wait for all, and return their exit codes and what they
    printed.
    """
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        shared = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(free.getsockname()[1]),
            "WORLD_SIZE": str(count),
        }
    with tempfile.NamedTemporaryFile("r") as output:
        processes = [
            FORKS.Process(
                target=work,
                args=(
                    main,
                    words,
                    shared | {"RANK": str(rank)},
                    output.name,
                    sabotage,
                    largest_file,
                ),
            )
            for rank in range(count)
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join(120)
        codes, told = [process.exitcode for process in processes], output.read()
        for process in processes:
            process.kill()
    assert None not in codes and "Traceback" not in told, told
    return codes, told


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


def test_workers_whose_launcher_has_died_save_and_stop(pairs, tmp_path):
    run = tmp_path / "run"
    flags = [*TINY["copynet"], "--train", pairs, "--out", str(run), "--steps", "1000000"]
    flags += ["--save-every", "1000000", "--valid-every", "1000000"]
    script = f"import os, train_copynet; open(f'{tmp_path}/{{os.getpid()}}.pid', 'w'); "
    script += f"train_copynet.main({flags!r})"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    torchrun += ["--local-addr", "127.0.0.1", "--no-python", sys.executable, "-c", script]
    with subprocess.Popen(torchrun, cwd=ROOT) as launcher:
        while not ((run / "log.jsonl").exists() and (run / "log.jsonl").stat().st_size):
            assert launcher.poll() is None
            time.sleep(0.1)
        launcher.send_signal(signal.SIGUSR1)  # which it does not handle
    workers = [int(path.stem) for path in tmp_path.glob("*.pid")]
    deadline = time.monotonic() + 60
    while not all(map(has_ended, workers)) and time.monotonic() < deadline:
        time.sleep(0.1)
    orphans = [pid for pid in workers if not has_ended(pid)]
    for pid in orphans:
        os.kill(pid, signal.SIGKILL)
    assert len(workers) == 2 and not orphans
    assert torch.load(run / "last.pt")["step"] == read_log(run)[-1]["step"]


@pytest.fixture
def words(kind, tmp_path):
    # 11 examples in batches of 5: each epoch ends with a batch of one, in which the second process
    # has no share.
    data = write_pairs(tmp_path / "pairs.jsonl", 11)
    flags = [
        *TINY[kind],
        *ALL_TERMS.get(kind, []),
        "--train",
        data,
        "--valid",
        data,
        "--steps",
        "6",
    ]
    return lambda run, *more: [*flags, "--out", str(tmp_path / run), *more]


def outcome(run):
    log = [
        {name: value for name, value in line.items() if name != "examples_per_second"}
        for line in read_log(run)
    ]
    return (
        log,
        torch.load(run / "last.pt")["state"],
        torch.load(run / "best.pt")["model"]["weights"],
    )


def assert_same(run, expected_run, tolerance):
    (log, *weights), (expected_log, *expected_weights) = outcome(run), outcome(expected_run)
    assert log == [pytest.approx(line, rel=tolerance, abs=tolerance) for line in expected_log]
    # Adam turns a gradient that is only rounding noise into a full-sized step. That of a key's bias
    # always is, as softmax ignores it, and a few others are by chance. A real difference would move
    # thousands of weights.
    for found, expected in zip(weights, expected_weights):
        names = [name for name in expected if not (tolerance and name.endswith("key.bias"))]
        apart = {
            name: int((~found[name].isclose(expected[name], rtol=0, atol=tolerance)).sum())
            for name in names
        }
        assert sum(apart.values()) <= (5 if tolerance else 0), {
            name: count for name, count in apart.items() if count
        }


@both
def test_processes_and_accumulation_change_nothing(kind, words, tmp_path):
    MAINS[kind](words("whole", "--dropout", "0", "--valid-size", "1"))
    MAINS[kind](words("passes", "--dropout", "0", "--valid-size", "1", "--micro-batch-size", "2"))
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--rdzv-backend",
        "c10d",
    ]
    torchrun += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1", "--no-python"]
    torchrun += [sys.executable, "-c", TRAIN_AND_LEAVE_NO_THREAD.format(kind=kind)]
    flags = words("two", "--dropout", "0", "--valid-size", "1", "--micro-batch-size", "2")
    subprocess.run([*torchrun, *flags], cwd=ROOT, check=True, timeout=120)
    for run in ("passes", "two"):
        assert_same(tmp_path / run, tmp_path / "whole", tolerance=2e-4)


@pytest.mark.parametrize(
    ("sabotage", "saved"),
    [
        (Sabotage("Log", "record", 4, signal.SIGKILL), 3),  # the log is ahead of last.pt
        (Sabotage("torch", "save", 3, signal.SIGKILL), 2),  # inside the save at 3
        (Sabotage("Run", "save", 2, signal.SIGKILL), 3),  # before the validation at 3
        (Sabotage("Log", "record", 2, signal.SIGINT), 3),
    ],
    ids=["kill", "kill in a save", "kill before validating", "ctrl-c"],
)
@both
def test_a_resumed_run_equals_an_unbroken_one(kind, words, tmp_path, sabotage, saved):
    flags = ["--dropout", "0.2", "--save-every", "2", "--valid-every", "3", "--resume"]
    MAINS[kind](words("unbroken", *flags))
    codes, _ = launch(MAINS[kind], words("broken", *flags), sabotage=sabotage)
    assert codes == [-9 if sabotage.signal == signal.SIGKILL else 130]
    assert torch.load(tmp_path / "broken/last.pt")["step"] == saved
    MAINS[kind](words("broken", *flags))
    assert_same(tmp_path / "broken", tmp_path / "unbroken", tolerance=0)
    assert not list(tmp_path.glob("broken/*.partial"))


@both
def test_a_dead_peer_stops_the_rest_and_resuming_is_exact(kind, words, tmp_path):
    flags = ["--dropout", "0.2", "--save-every", "2", "--resume"]
    assert launch(MAINS[kind], words("unbroken", *flags), 3)[0] == [0, 0, 0]
    sabotage = Sabotage("Log", "record", 3, signal.SIGKILL, rank=1)
    codes, told = launch(MAINS[kind], words("broken", *flags), 3, sabotage)
    assert codes[1] == -9 and all(codes) and "lost contact" in told
    assert torch.load(tmp_path / "broken/last.pt")["step"] == 2
    assert launch(MAINS[kind], words("broken", *flags), 3)[0] == [0, 0, 0]
    assert_same(tmp_path / "broken", tmp_path / "unbroken", tolerance=0)


@both
def test_sigterm_then_a_full_disk_then_fewer_processes(kind, words, tmp_path):
    flags, last = ["--dropout", "0", "--resume"], tmp_path / "broken/last.pt"
    sabotage = Sabotage("Log", "record", 2, signal.SIGTERM, rank=1)
    assert launch(MAINS[kind], words("broken", *flags), 2, sabotage)[0] == [143, 143]
    saved = last.read_bytes()
    assert torch.load(last)["step"] == 3
    codes, told = launch(MAINS[kind], words("broken", *flags), 2, largest_file=len(saved) // 2)
    assert codes == [1, 1] and "could not write" in told and last.read_bytes() == saved
    for run in ("broken", "unbroken"):
        MAINS[kind](words(run, *flags))
    assert_same(tmp_path / "broken", tmp_path / "unbroken", tolerance=2e-4)


@both
def test_the_extensions_survive_a_kill_and_another_split(kind, words, tmp_path):
    flags = [
        *EXTENSIONS[kind],
        "--dropout",
        "0",
        "--save-every",
        "2",
        "--resume",
        "--log-every",
        "3",
    ]
    MAINS[kind](words("whole", *flags))
    sabotage = Sabotage("Log", "record", 2, signal.SIGKILL)
    for run, count, passes in (("killed", 1, []), ("split", 2, ["--micro-batch-size", "2"])):
        assert launch(MAINS[kind], words(run, *flags, *passes), count, sabotage)[0][0] == -9
        assert launch(MAINS[kind], words(run, *flags, *passes), 2 * count - 1)[0] == [0] * (
            2 * count - 1
        )
        assert_same(tmp_path / run, tmp_path / "whole", tolerance=2e-4 * (count - 1))


@both
def test_a_trainer_goes_on_when_nobody_listens(kind, words, tmp_path):
    with subprocess.Popen(
        [sys.executable, f"train_{kind}.py", *words("run")], cwd=ROOT, stderr=subprocess.PIPE
    ) as process:
        process.stderr.close()
    assert process.returncode == 0 and torch.load(tmp_path / "run/best.pt")["step"] == 6


@both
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


@both
def test_evaluate_counts_each_example_once(kind, runs, tmp_path, capsys):
    pairs = write_pairs(tmp_path / "pairs.jsonl", 2)
    flags = ["evaluate", runs[kind], pairs, "--json", "--device", "cpu", "--keep-overlap"]
    main = seqco_main if kind == "seqco" else copynet_main
    codes, printed = launch(main, flags, 3)
    main(flags)
    [report] = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert codes == [0, 0, 0] and report["n"] == 2 and report == json.loads(capsys.readouterr().out)


def train_and_print_dropout(words):
    kind, *words = words
    trainer = train_seqco if kind == "seqco" else train_copynet
    forward_backward = trainer.forward_backward

    def printing(*arguments):
        kept = torch.nn.functional.dropout(torch.ones(60)).sign().int().tolist()
        os.write(1, f"mask {''.join(map(str, kept))}\n".encode())
        return forward_backward(*arguments)

    trainer.forward_backward = printing
    trainer.main(words)


@both
def test_dropout_differs_between_steps_and_between_processes(kind, words):
    _, told = launch(train_and_print_dropout, [kind, *words("run", "--steps", "2")], 2)
    in_steps = re.findall("mask (.*)", told)[2:]  # the first two are the dry run's
    assert len(in_steps) == len(set(in_steps)) == 4


def gather_and_check(words):
    with distributed.process_group("cpu", "fp32"):
        for count in (1, 7):  # with 1, two processes have no share
            items = [torch.full((n + 1, 2), n + 1.0) for n in range(count)]
            found = distributed.unshard_vectors(
                pad_sequence(distributed.shard(items) or items[:1], batch_first=True)
            )
            assert torch.equal(found[:count], pad_sequence(items, batch_first=True))


def test_vectors_of_uneven_shapes_are_gathered_in_order():
    assert launch(gather_and_check, [], 3)[0] == [0, 0, 0]


def test_a_wide_model_resumes_exactly_with_the_faster_kernels(pairs, tmp_path):
    words = [
        *TINY["seqco"],
        "--width",
        "144",
        "--dropout",
        "0.2",
        "--train",
        pairs,
        "--steps",
        "4",
        "--resume",
        "--out",
    ]
    train_seqco.main([*words, str(tmp_path / "unbroken")])
    sabotage = Sabotage("Log", "record", 1, signal.SIGINT)
    assert launch(train_seqco.main, [*words, str(tmp_path / "broken")], sabotage=sabotage)[0] == [
        130
    ]
    train_seqco.main([*words, str(tmp_path / "broken")])
    assert_same(tmp_path / "broken", tmp_path / "unbroken", tolerance=0)
    assert launch(train_seqco.main, [*words, str(tmp_path / "two"), "--negatives", "2"], 2)[0] == [
        0,
        0,
    ]
