"""The learning curve's benchmark, for one update."""

import pytest

import train_seqco
from benchmarks import curve, launch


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
