"""`--compile` in training, as far as a CPU can show it. test_pretend_gpu.py has its decoding."""

import copy
import shutil

import pytest
import torch
from helpers import TINY, copy_of_source, edit, in_child, random_batch, read_log
from test_commands import MAINS
from torch._dynamo.utils import counters

import seqco
import train_seqco
from seqco.bart import Bart, BartConfig
from seqco.speed import torch_compile


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()
    counters.clear()


def weights_of(run):
    return torch.load(run / "last.pt")["state"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "--contrast x-y y-gen-decoder --negatives 2",
        "--width 144 --checkpoint-activations --precision bf16",  # with the CPU's own kernels
    ],
)
def test_it_changes_no_result_and_new_shapes_compile_nothing(flags, pairs, tmp_path, capsys):
    words = [*TINY["seqco"], *flags.split(), "--train", pairs, "--dropout", "0.1", "--resume"]
    words += ["--micro-batch-size", "2", "--learning-rate", "0.001", "--out"]
    for run, switch in (("plain", "--no-compile"), ("compiled", "--compile")):
        train_seqco.main([*words, str(tmp_path / run), "--steps", "8", switch])
    assert "--compile gains nothing without a CUDA GPU" in capsys.readouterr().err
    # An encoder's layer and a decoder's, for a micro-batch of two and for one of one.
    assert counters["stats"]["unique_graphs"] == 4 and not counters["graph_break"]
    for run, switch in (("plain", "--compile"), ("compiled", "--no-compile")):
        train_seqco.main([*words, str(tmp_path / run), "--steps", "10", switch])

    for name in ("loss", "grad_norm"):
        plain, compiled = (
            [line[name] for line in read_log(tmp_path / run)] for run in ("plain", "compiled")
        )
        assert compiled == pytest.approx(plain, rel=0.01 if "bf16" in flags else 1e-4)
    assert list(weights_of(tmp_path / "compiled")) == list(weights_of(tmp_path / "plain"))


def test_the_layers_trace_with_no_graph_break(monkeypatch):
    whole = {"backend": "eager", "fullgraph": True}
    monkeypatch.setattr(torch_compile, "compiler_for", lambda device: whole)
    bart = Bart(BartConfig(30, 16, 2, 32, 2, 2))
    x, y = random_batch([5, 3], 30), random_batch([2, 4], 30)
    expected = bart(x, y)
    torch_compile.compile_layers(bart)
    torch.testing.assert_close(bart(x, y), expected)
    assert counters["stats"]["unique_graphs"] == 2


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_compiler_of_a_gpu_keeps_the_gradient_and_the_dropout(monkeypatch):
    options = torch_compile.compiler_for(torch.device("cuda"))
    monkeypatch.setattr(torch_compile, "compiler_for", lambda device: options)
    plain = Bart(BartConfig(30, 16, 2, 32, 1, 0))
    plain.set_dropout(0.1)
    compiled = copy.deepcopy(plain)
    torch_compile.compile_layers(compiled)
    for lengths in ([5, 3], [9, 2, 4]):
        x = random_batch(lengths, 30)
        for bart in (plain, compiled):
            torch.manual_seed(0)
            bart.encode(x).sin().sum().backward()
    assert counters["stats"]["unique_graphs"] == 1 and counters["inductor"]
    torch.testing.assert_close(compiled.embedding.grad, plain.embedding.grad, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_an_edit_takes_effect_even_if_it_breaks_the_graph(pairs, tmp_path):
    words = [*TINY["seqco"], "--train", pairs, "--steps", "2", "--contrast", "none", "--out"]
    train_seqco.main([*words, str(tmp_path / "unedited")])
    relu = "hidden = F.relu(self.up(x)) if x.isfinite().all() else x"
    edit(copy_of_source(tmp_path) / "seqco/bart.py", "hidden = F.gelu(self.up(x))", relu)
    code = f"import train_seqco; train_seqco.main({[*words, 'plain']!r})\n"
    in_child(tmp_path, code + f"train_seqco.main({[*words, 'compiled', '--compile']!r})")
    unedited, plain, compiled = (
        read_log(tmp_path / run)[-1]["loss"] for run in ("unedited", "plain", "compiled")
    )
    assert compiled == pytest.approx(plain, rel=1e-6) != unedited


def test_decoding_on_a_cpu_is_as_ever_and_says_so(runs, pairs, capsys):
    MAINS["seqco"](["generate", runs["seqco"], pairs])
    plain = capsys.readouterr().out
    MAINS["seqco"](["generate", runs["seqco"], pairs, "--compile", "--device", "cpu"])
    printed, told = capsys.readouterr()
    assert printed == plain and "gains nothing" in told
    loaded = [seqco.load(runs["seqco"], device="cpu", compile=choice) for choice in (True, False)]
    assert loaded[0].summarize("the cat sat") == loaded[1].summarize("the cat sat")
