import os
import subprocess
import sys
import warnings

import pytest
import torch
from helpers import ROOT, error_of, our_logits, random_batch, reference_bart, save_folder, write

import seqco
import train_seqco
from seqco.__main__ import main
from seqco.bart import PAD
from seqco.decoding import Decoding
from seqco.search import ranked_hypotheses
from seqco.speed.fast_cache import FastCache
from seqco.speed.int8 import int8_kernels, linear, pack, round_rows

CAPABILITIES = dict(torch.cpu.get_capabilities())
pytestmark = [
    pytest.mark.skipif(not CAPABILITIES.get("avx2"), reason="needs an x86 processor"),
    pytest.mark.filterwarnings("ignore:.*VNNI"),
]
WITHOUT_VNNI = """
import torch
torch.cpu.get_capabilities = lambda: {"avx2": True}
from seqco.speed.int8 import linear, pack
ones = torch.zeros(64, 256)
ones[:, ::32] = 1  # rotated, every value is at the peak: the largest products, which would overflow
found = linear({ones: pack(ones, torch.float32)}, ones, ones, torch.zeros(64))
torch.testing.assert_close(found, torch.full((64, 64), 8.0))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = reference_bart(
        d_model=64, encoder_ffn_dim=128, decoder_ffn_dim=128, max_position_embeddings=320
    )
    for weight in (weight for weight in model.parameters() if weight.dim() == 2):
        weight.data *= 0.4
    return save_folder(
        model.half(), tmp_path_factory.mktemp("bart")
    )  # upcast weights are in no file: none may be lost


def int8_layer(weight, bias):
    weights = {weight: pack(weight, torch.float32)}
    return lambda x: linear(weights, x, weight, bias)


def test_a_hand_worked_row():
    levels, peaks = round_rows(
        torch.tensor([[5.0, 1, 2, 0], [0, 0, 0, 0]])
    )  # rotated, the first is 4, 3, 2, 1
    assert (levels.int() - 128).tolist()[0] in (
        [127, 95, middle, 32] for middle in (63, 64)
    )  # 63.5 is a tie
    assert levels[1].tolist() == [128] * 4 and peaks[0].item() == pytest.approx(4)


@pytest.mark.parametrize("shape", [(1, 96), (3, 100, 96), (5, 48), (5, 7)])
def test_the_product_is_near_the_exact_one(shape):
    torch.manual_seed(0)
    x, weight, bias = (
        torch.randn(shape) * torch.rand(*shape[:-1], 1) * 50,
        torch.randn(300, shape[-1]),
        torch.randn(300),
    )
    linear, exact = int8_layer(weight, bias), x @ weight.T + bias
    assert ((linear(x) - exact).norm(dim=-1) < 0.02 * exact.norm(dim=-1)).all()
    assert torch.equal(linear(0 * x), bias.expand_as(exact))
    with torch.autocast("cpu"):
        inside = linear(x)
    assert torch.equal(inside, linear(x.clone()))


def test_one_large_feature_does_not_drown_the_rest():
    torch.manual_seed(0)
    x, weight = torch.randn(8, 256), torch.randn(64, 256)
    x[:, 3], weight[:, 3] = 40, 0
    found, exact = int8_layer(weight, torch.zeros(64))(x), x @ weight.T
    assert (found - exact).norm() < 0.05 * exact.norm()  # without the rotation it is 0.09


@pytest.mark.slow
def test_it_is_right_without_vnni():
    subprocess.run(
        [sys.executable, "-c", WITHOUT_VNNI],
        cwd=ROOT,
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"},
        check=True,
    )


@torch.no_grad()
@pytest.mark.parametrize(("beam", "has_bf16"), [(1, False), (3, False), (3, True)])
def test_it_is_near_fp32_and_no_document_affects_another(folder, beam, has_bf16, monkeypatch):
    monkeypatch.setattr(
        torch.cpu, "get_capabilities", lambda: CAPABILITIES | {"avx512_bf16": has_bf16}
    )
    model = seqco.load(folder, device="cpu", precision="int8")
    source, target = random_batch([300, 2, 70, 9], 300), random_batch([5, 9, 2, 4], 300)
    expected, decoding = our_logits(model.bart, source, target), Decoding(beam, max_length=12)
    with int8_kernels(model.int8):
        assert (
            0 < (our_logits(model.bart, source, target) - expected).norm() < 0.05 * expected.norm()
        )
        alone = [
            ranked_hypotheses(
                model.bart, row[row != PAD][None], decoding, torch.zeros(1), FastCache
            )[0]
            for row in source
        ]
        assert (
            ranked_hypotheses(model.bart, source, decoding, torch.zeros(4), FastCache) == alone
        )  # the scores too, to the bit


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16], ids=["mapped from the file", "in memory alone"]
)
def test_the_fp32_weights_are_still_there_for_an_edit_to_use(dtype, tmp_path):
    save_folder(reference_bart(d_model=64).to(dtype), tmp_path)
    exact, rounded = (
        seqco.load(tmp_path, device="cpu", precision=name).bart for name in ("fp32", "int8")
    )
    torch.testing.assert_close(rounded.state_dict(), exact.state_dict(), atol=0, rtol=0)


def test_the_commands(runs, pairs, tmp_path, capsys):
    words = [
        "generate",
        runs["seqco"],
        write(tmp_path / "x.txt", "the cat sat on a red mat\n"),
        "--device",
        "cpu",
    ]
    main([*words, "--precision", "int8"])
    assert capsys.readouterr().out.strip() == seqco.load(
        runs["seqco"], device="cpu", precision="int8"
    ).summarize("the cat sat on a red mat")
    main([*words, "--precision", "int8", "--out", str(tmp_path / "t.csv")])
    assert "another model, flags" in error_of(main, *words, "--out", tmp_path / "t.csv", "--resume")
    with pytest.raises(SystemExit, match="2"):
        train_seqco.main(["--precision", "int8"])
    assert "bf16" in capsys.readouterr().err.splitlines()[-1]


def test_where_it_cannot_help(runs, monkeypatch):
    def load(**changes):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: CAPABILITIES | changes)
        return seqco.load(runs["seqco"], device="cpu", precision="int8")

    with pytest.warns(match="gains little"):
        load(avx512_vnni=False, avx_vnni=False)
    with warnings.catch_warnings(action="error"):
        load(avx_vnni=True)
    with pytest.raises(ValueError, match="x86.*use --precision fp32"):
        load(avx2=False)
    monkeypatch.setattr(torch.ops, "onednn", object())
    with pytest.raises(ValueError, match="no int8 operator"):
        load()
    monkeypatch.setattr("seqco.common.devices.choose_device", lambda name: torch.device("meta"))
    with pytest.raises(ValueError, match="use --precision bf16"):
        load()
    with pytest.raises(ValueError, match="precision must be"):
        seqco.load(runs["seqco"], precision="int4")


def test_it_works_in_inference_mode(folder):
    expected = seqco.load(folder, device="cpu", precision="int8").summarize("a cat", max_length=8)
    with torch.inference_mode():
        model = seqco.load(folder, device="cpu", precision="int8")
        assert model.summarize("a cat", max_length=8) == expected
