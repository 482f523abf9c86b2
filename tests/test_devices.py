"""The device that a run takes, and its precision."""

from unittest import mock

import pytest
import torch
from helpers import error_of, write
from test_commands import from_python
from test_training import TRAINERS

import train_seqco
from seqco.bart import Bart, BartConfig
from seqco.common import devices
from seqco.common.stored.migration import migrate_config
from seqco.training.setup import training_precision

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def test_fp32_keeps_tf32_out_of_a_gru(runs, monkeypatch):
    cudnn, seen = torch.backends.cudnn, []
    monkeypatch.setattr(
        "copynet.inference.generator.search", lambda *_: seen.append(cudnn.rnn.fp32_precision) or []
    )
    from_python("copynet", runs["copynet"])("a cat")
    assert seen == ["ieee"] and cudnn.allow_tf32
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    for precision in ("fp32", "bf16"):
        torch.backends.cuda.matmul.allow_tf32 = True  # it would trip the dry run's check of logits
        devices.prepare_gpu(torch.device("cuda"), precision)
        assert not torch.backends.cuda.matmul.allow_tf32
        assert (cudnn.rnn.fp32_precision == "tf32") == (precision == "bf16")
        with devices.exact(torch.backends.cudnn.rnn):
            assert cudnn.rnn.fp32_precision == "ieee"


def test_a_driver_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "fits the driver" in error_of(TRAINERS["copynet"].main, "--device", "cuda")


@pytest.mark.parametrize(
    "width, instructions, flags, is_bf16",
    [
        (528, {"avx512_bf16": True}, [], True),
        (528, {"amx_bf16": True}, [], True),
        (528, {"avx512_bf16": True}, ["--precision", "fp32"], False),
        (528, {"avx512_f": True}, [], False),
        (96, {"avx512_bf16": True}, [], False),
    ],
)
def test_auto_trains_a_wide_model_in_bf16_and_scores_it_in_fp32(
    tmp_path, monkeypatch, width, instructions, flags, is_bf16
):
    seen = set()

    def logits(bart, decoded):
        seen.add((torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")))
        with torch.autocast("cpu", enabled=False):
            return decoded.float() @ bart.embedding.T

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: instructions)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(Bart, "logits", logits)
    pairs = write(tmp_path / "x.csv", "text,summary\nIt is so.,So.\nIt is not.,No.\n")
    small = f"--width {width} --layers 1 --steps 1 --contrast none --beam 1 --max-length 4"
    words = [*small.split(), "--device", "cpu", "--train", pairs, "--out", str(tmp_path / "run")]
    train_seqco.main([*words, *flags])
    assert seen == {(True, is_bf16), (False, False)}


def test_a_run_that_began_in_fp32_on_a_cpu_goes_on_in_fp32():
    config = migrate_config({"format": 4, "kind": "seqco", "settings": {"precision": "auto"}})
    settings = train_seqco.Settings(**config["settings"])
    wide = Bart(BartConfig(5, 512, 2, 4, 1, 1))
    with mock.patch("seqco.speed.precision.has_native_bf16", return_value=True):
        assert training_precision(settings, wide, torch.device("cpu")) == "auto"
        new = train_seqco.Settings()
        assert training_precision(new, wide, torch.device("cpu")) == "bf16"
