"""What is read is what runs: the one-page scripts, and edits to a copy of the lesson."""

import json
import re
import shutil
import subprocess

import pytest
import torch
from helpers import (
    ROOT,
    TINY,
    copy_of_source,
    edit,
    error_of,
    in_child,
    our_copy,
    random_batch,
    read_log,
    reference_bart,
    save_folder,
    write,
)
from test_commands import MAINS

import seqco
import train_seqco
from seqco.bart import Attention
from seqco.contrast import SeqCo
from seqco.summaries.agreement import ROUNDING, cache_gap

NEEDED = {
    "seqco": "__init__ bart cache search decoding toy",
    "copynet": "__init__ seq2seq copying spans vocabulary tokens toy",
}


def page(kind, steps, warmup):
    text = (ROOT / f"examples/minimal_{kind}.py").read_text("utf-8")
    text = re.sub(r"(?m)^STEPS = \d+", f"STEPS = {steps}", text)
    return re.sub(r"(?m)^WARMUP = \d+", f"WARMUP = {warmup}", text)


@pytest.mark.parametrize("kind", NEEDED)
@pytest.mark.slow
def test_a_page_runs_with_its_few_files_and_torch_alone(kind, tmp_path):
    for name in NEEDED[kind].split():
        write(tmp_path / kind / f"{name}.py", (ROOT / kind / f"{name}.py").read_bytes())
    absent = (
        "import sys; sys.modules.update(dict.fromkeys('regex tqdm nltk sacrebleu "
        "rouge_score'.split()))\n"
    )
    printed = in_child(tmp_path, absent + re.sub(r"step % \d+", "step % 3", page(kind, 6, 1)))
    first, last = map(float, re.findall(r"step \d: loss (?:per word )?([\d.]+)", printed))
    assert printed.count("model:") == 3 and last < first


def trained(folder, kind, *flags):
    return (
        f"import train_{kind}; "
        f"train_{kind}.main({[*TINY[kind], '--steps', '2', '--out', str(folder), *flags]!r})\n"
    )


def test_an_edit_to_any_method_of_bart_runs_at_every_width_and_precision(pairs, tmp_path):
    bart = copy_of_source(tmp_path) / "seqco/bart.py"
    text = re.sub(
        r"(?m)^(    def (?!__init__|initialize)\w+\([^\"]*?-> [^\n]*:\n)",
        mark,
        bart.read_text("utf-8"),
    )
    methods = set(re.findall(r"SEEN.add\('(.*)'\)", text))
    bart.write_text(
        text.replace("POSITION_OFFSET = 2", "SEEN = set()\nPOSITION_OFFSET = 2"), "utf-8"
    )
    code = "import seqco, warnings; from seqco.bart import SEEN; warnings.simplefilter('ignore')\n"
    flags = "--train", pairs, "--valid-size", "1", "--steps", "1"
    works = [
        trained("narrow", "seqco", *flags),
        trained("wide", "seqco", *flags, "--width", "144", "--checkpoint-activations"),
    ]
    precisions = ["fp32", "int8"] if torch.cpu.get_capabilities().get("avx2") else ["fp32"]
    loads = ["'narrow'", *(f"'wide', precision='{name}'" for name in precisions)]
    works += [
        f"seqco.load({load}, device='cpu', allow_edits=True).summarize('a cat')\n" for load in loads
    ]
    code += "".join(
        f"{work}print('seen:', *sorted(SEEN), flush=True); SEEN.clear()\n" for work in works
    )
    narrow, wide, *decoded = (
        set(line.split()) for line in re.findall(r"seen: (.*)", in_child(tmp_path, code))
    )
    assert narrow == wide == methods - {"Bart.forward"}  # which SeqCo takes apart
    assert "Attention.forward" in methods
    assert decoded == [wide - {"Bart.decode", "Bart.set_dropout"}] * len(loads)


def mark(method):
    owner = re.findall(r"(?m)^class (\w+)", method.string[: method.start()])[-1]
    name = re.search(r"def (\w+)", method[1])[1]
    return f"{method[1]}        SEEN.add('{owner}.{name}')\n"


WINDOW = "causal = (positions[:, None] >= positions) & (positions[:, None] - positions < 4)"
ALIBI = """distance = (torch.arange(x.size(1))[:, None] - torch.arange(keys.size(2))).abs()
        mask = torch.where(mask[:, None], -0.25 * distance, -torch.inf)"""


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("causal = positions[:, None] >= positions", WINDOW),
        ("mask = mask[:, None]  #", ALIBI + " #"),
    ],
    ids=["window", "alibi"],
)
def test_an_edit_that_decoding_would_ignore_stops_the_run(old, new, precision, pairs, tmp_path):
    edit(copy_of_source(tmp_path) / "seqco/bart.py", old, new)
    with pytest.raises(AssertionError, match="error: decoding and training .* seqco/cache.py"):
        in_child(tmp_path, trained("run", "seqco", "--train", pairs, "--precision", precision))
    assert not (tmp_path / "run/config.json").exists()


def test_a_window_that_the_cache_has_too_trains(pairs, tmp_path):
    edit(
        copy_of_source(tmp_path) / "seqco/bart.py",
        "causal = positions[:, None] >= positions",
        WINDOW,
    )
    joined = "self.ancestry = torch.cat([self.ancestry, own_token], dim=2)\n"
    forgotten = "        self.ancestry[:, :, : -4 * hypotheses] = False\n"
    edit(tmp_path / "seqco/cache.py", joined, joined + forgotten)
    in_child(tmp_path, trained("run", "seqco", "--train", pairs))
    assert len(read_log(tmp_path / "run")) == 2


@pytest.mark.parametrize("seed", range(10))
def test_unedited_code_is_far_from_that_error(seed):
    bart = our_copy(reference_bart(seed))
    assert cache_gap(bart, random_batch([60], 300), random_batch([60], 300)) < ROUNDING / 30


def test_a_new_weight_keeps_its_start_is_named_and_cannot_be_exported(
    pairs, tmp_path, monkeypatch, capsys
):
    folder, build, forward = (
        save_folder(reference_bart(d_model=128), tmp_path / "bart"),
        Attention.__init__,
        Attention.forward,
    )
    expected = seqco.load(folder, device="cpu").summarize("a cat", max_length=6)

    def with_a_gate(self, width, heads):
        build(self, width, heads)
        self.gate = torch.nn.Linear(width, width)
        torch.nn.init.zeros_(self.gate.bias), torch.nn.init.zeros_(self.gate.weight)
        self.one = torch.nn.Buffer(torch.ones(1), persistent=False)

    monkeypatch.setattr(Attention, "__init__", with_a_gate)
    monkeypatch.setattr(
        Attention,
        "forward",
        lambda self, x, *rest: forward(self, x, *rest) * self.one + self.gate(x),
    )
    with pytest.warns(match=r"new weights.*encoder.layers.\*.attention.gate.weight"):
        assert seqco.load(folder, device="cpu").summarize("a cat", max_length=6) == expected
    flags = [
        "--init",
        str(folder),
        "--train",
        pairs,
        "--steps",
        "1",
        "--max-target-length",
        "20",
        "--out",
        str(tmp_path / "run"),
    ]
    train_seqco.main([*TINY["seqco"], *flags])
    assert "attention.gate.bias" in capsys.readouterr().err
    assert seqco.load(tmp_path / "run").bart.encoder.layers[0].attention.gate.weight.any()
    assert "no place for encoder.layers.0" in error_of(
        MAINS["seqco"], "export", tmp_path / "run", tmp_path / "out"
    )
    monkeypatch.undo()
    assert "weights that our BART lacks" in error_of(
        MAINS["seqco"], "generate", tmp_path / "run", pairs
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("negatives", ["0", "2"])
def test_a_new_term_is_one_edit_and_needs_a_weight(negatives, pairs, tmp_path, monkeypatch):
    forward = SeqCo.forward

    def with_a_term(self, x, *others, **options):
        return forward(self, x, *others, **options) | {
            "size": len(x) * self.bart.embedding.square().mean()
        }

    def words(name, *terms):
        flags = [
            "--negatives",
            negatives,
            "--contrast",
            "x-y",
            *terms,
            "--out",
            str(tmp_path / name),
        ]
        return [*TINY["seqco"], "--train", pairs, "--steps", "4", *flags]

    assert "size: each term" in error_of(train_seqco.main, *words("typo", "size=1"))
    monkeypatch.setattr(SeqCo, "forward", with_a_term)
    assert "size: each term" in error_of(train_seqco.main, *words("unweighted"))
    for weight in (0, 100):
        train_seqco.main(words(str(weight), f"size={weight}"))
    off, on = read_log(tmp_path / "0"), read_log(tmp_path / "100")
    assert (
        on[0]["loss"] == pytest.approx(off[0]["loss"] + 100 * off[0]["size"])
        and on[-1]["size"] < off[-1]["size"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["rank=1", "x-y rank=1 --negatives 2"])
def test_a_new_term_can_use_any_view_and_a_new_argument_reaches_the_extension(
    terms, pairs, tmp_path
):
    contrast = copy_of_source(tmp_path) / "seqco/contrast.py"
    term = """        views = [*online.values(), *target.values()]
        assert len(views) == 10 and all(len(view.mask) == len(gen) for view in views)
        sums["rank"] = self.scale * online["gen decoder"].vectors.sum()
"""
    edit(contrast, "# Eq. 9-14\n", "# Eq. 9-14\n" + term)
    edit(contrast, "float = 0.1,\n", "float = 0.1,\n        scale: float = 0,\n")
    edit(contrast, "self.bart = bart\n", "self.bart = bart\n        self.scale = scale\n")
    edit(tmp_path / "train_seqco.py", "momentum=settings.momentum,", "momentum=0.9, scale=2,")
    code = trained("run", "seqco", "--train", pairs, "--contrast", *terms.split())
    assert "no effect" not in in_child(tmp_path, code)
    assert read_log(tmp_path / "run")[0]["rank"] != 0


@pytest.mark.slow
def test_a_new_field_in_actions_is_one_edit(pairs, tmp_path):
    copying = copy_of_source(tmp_path) / "copynet/copying.py"
    edit(copying, "to word i + l\n", "to word i + l\n    gate: Tensor\n")
    edit(copying, "Actions(generate, copy)", "Actions(generate, copy, gate)")
    code = trained("run", "copynet", "--train", pairs, "--selective-read")
    in_child(
        tmp_path,
        code
        + (
            f"from copynet.__main__ import main; main(['generate', 'run', {pairs!r}, "
            f"'--plot', 'x.png'])"
        ),
    )
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")


def apply_exercise(number, folder):
    diff = re.findall(r"(?s)```diff\n(.*?)```", (ROOT / "docs/exercises.md").read_text("utf-8"))[
        number
    ]
    subprocess.run(
        ["patch", "-p1", "-F0"], input=diff.encode(), cwd=copy_of_source(folder), check=True
    )


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize(("number", "kind"), [(0, "seqco"), (1, "copynet")])
@pytest.mark.slow
def test_a_worked_exercise_applies_trains_and_is_judged(
    number, kind, pairs, tmp_path, monkeypatch, capsys
):
    apply_exercise(number, tmp_path)
    monkeypatch.chdir(tmp_path)
    flags = ["--train", pairs, "--test", pairs, *["--contrast", "y-gen"] * (kind == "seqco")]
    exec(trained("before", kind, *flags))
    in_child(tmp_path, trained("after", kind, *flags, *["vicreg=1"] * (kind == "seqco")))
    before, after = read_log("before")[0], read_log("after")[0]
    assert (
        0.1
        < after["loss"] - before["loss"]
        == pytest.approx(after.get("vicreg", 0.7), abs=0.3 * number + 1e-5)
    )
    assert after["grad_norm"] != before["grad_norm"]
    capsys.readouterr()
    MAINS[kind](["compare", "after", "--against", "before", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["settings"].keys() == ({"contrast"} if kind == "seqco" else set())
    edited = {"seqco": ["seqco/contrast.py"], "copynet": ["copynet/copying.py", "copynet/spans.py"]}
    assert report["code"] == {"between": edited[kind], "within": []}


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.slow
def test_the_gate_exercise_starts_as_bart_and_then_learns(pairs, tmp_path, monkeypatch):
    apply_exercise(2, tmp_path)
    monkeypatch.chdir(tmp_path)
    folder = save_folder(reference_bart(), tmp_path / "bart")
    flags = [
        "--init",
        str(folder),
        "--train",
        pairs,
        "--max-target-length",
        "20",
        "--dropout",
        "0",
        "--contrast",
        "none",
    ]
    exec(trained("before", "seqco", *flags))
    in_child(tmp_path, trained("after", "seqco", *flags))
    assert read_log("after")[0]["loss"] == pytest.approx(read_log("before")[0]["loss"])
    weights = torch.load("after/last.pt", weights_only=True)["model"]["weights"]
    assert weights["decoder.layers.0.attention.gate.weight"].any()
