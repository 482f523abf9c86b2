"""The learning curve's benchmark, and how the check of GPUs fails."""

import tempfile

import pytest
import torch
from helpers import TINY

import train_seqco
from benchmarks import curve, gpu_check, launch, vectors


@pytest.mark.slow
def test_a_run_is_recorded_once(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "RESULTS", tmp_path)
    started = []

    def in_this_process(script, *words, threads):
        started.append(script)
        train_seqco.main(list(map(str, words)))

    monkeypatch.setattr(curve, "python", in_this_process)
    job = dict(
        task="toy",
        system="NLL",
        pairs=32,
        seed=0,
        flags="--contrast none --steps 1 --beam 1 --max-length 4",
    )
    assert curve.run(job, {}) == curve.run(job, {}) == launch.results("curve")[0]
    assert started == ["train_seqco.py"] and len(launch.results("curve")[0]["examples"]) > 100


@pytest.mark.slow
def test_the_study_measures_from_step_0_and_each_control_takes_effect(pairs):
    flags = " ".join([*TINY["seqco"], "--train", pairs, "--batch-size", "8", "--steps", "2"])
    found = {control: vectors.follow(flags, "x-y", control) for control in vectors.CONTROLS}
    assert all(list(history) == [0, 1, 2] for history in found.values())
    assert len({history[2]["size"] for history in found.values()}) == len(found)
    assert found["frozen target"][2]["alike"] == found["frozen target"][0]["alike"]
    assert found["InfoNCE alone"][0]["matched"] == found["the paper's loss"][0]["matched"]


def test_the_gpu_check_asks_whether_the_driver_works(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="fits the driver"):
        gpu_check.main([])


@pytest.mark.slow
def test_the_gpu_check_reports_the_error_of_two_processes_and_keeps_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    machine = gpu_check.Machine(tmp_path, is_tiny=True, batch_flags="")
    with pytest.raises(RuntimeError, match="error: .*absent.csv"):
        machine.train("seqco", "two", "--preset toy --train absent.csv", processes=2)
    assert "ChildFailedError" in (gpu_check.keep_logs(tmp_path) / "two.txt").read_text()


def test_the_gpu_check_finds_an_exception_among_tracebacks():
    printed = "[rank1]: Traceback (most recent call last):\n[rank1]:   File x\n"
    printed += "[rank1]: torch.distributed.DistBackendError: NCCL error\n" * 2
    printed += "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n====\n"
    assert gpu_check.error_lines(printed) == "torch.distributed.DistBackendError: NCCL error"
