"""What is read is what runs: the one-page scripts, and edits to a copy of the lesson."""

import copy
import json
import re
import shutil
import subprocess
from unittest.mock import Mock

import pytest
import torch
from helpers import ROOT, TINY, copy_of_source, edit, error_of, in_child, read_log, write
from test_commands import MAINS

import seqco
import train_copynet
import train_seqco
from copynet import spans
from copynet.copying import SeqCopyNet
from seqco.__main__ import main as seqco_main
from seqco.bart import PAD, Bart
from seqco.common.running.batches import Update
from seqco.contrast import SeqCo

NEEDED = {
    "seqco": "__init__ bart contrast negatives search decoding toy",
    "copynet": "__init__ seq2seq copying spans search decoding vocabulary tokens toy",
}


def page(kind, steps, warmup):
    text = (ROOT / f"examples/minimal_{kind}.py").read_text("utf-8")
    return re.sub(r"(STEPS, WARMUP, .* = )\d+, \d+", rf"\g<1>{steps}, {warmup}", text)


@pytest.mark.parametrize("kind", NEEDED)
def test_a_page_runs_with_its_few_files_and_torch_alone(kind, tmp_path):
    for name in NEEDED[kind].split():
        write(tmp_path / kind / f"{name}.py", (ROOT / kind / f"{name}.py").read_bytes())
    absent = "import sys; sys.modules.update(dict.fromkeys('regex tqdm nltk sacrebleu rouge_score'.split()))\n"
    assert in_child(tmp_path, absent + page(kind, 2, 1)).count("model:") == 3


@pytest.mark.parametrize("kind", NEEDED)
def test_a_page_gives_the_real_trainers_losses(kind, tmp_path, monkeypatch):
    """The trainer has the toy's own settings, and is handed the page's first weights and its batches."""
    trainer, method = (train_seqco, SeqCo) if kind == "seqco" else (train_copynet, SeqCopyNet)
    start, updates, losses, forward, backward = [], [], [], method.forward, torch.Tensor.backward

    def watched(model, *inputs):
        start.append(start or copy.deepcopy(model))
        target = names.get("target")
        tokens = int((inputs[1] != PAD).sum() if kind == "seqco" else target.mask.sum())
        updates.append(Update([(inputs if kind == "seqco" else (inputs[:3], target), True)], 32, tokens, 1, 0))
        return forward(model, *inputs)

    with monkeypatch.context() as patch:
        patch.setattr(method, "forward", watched)
        patch.setattr(torch.Tensor, "backward", lambda loss: (losses.append(loss.item()), backward(loss)))
        exec(page(kind, 20, 2 if kind == "seqco" else 1), names := {})

    def set_up(run, settings, world):
        run.describe(vars(settings), {})
        run.save = Mock()
        feed = Mock(longest=lambda: updates[0], state=dict, __getitem__=lambda _, step: updates[step - 1])
        middle = (feed, lambda *_: {}) if kind == "seqco" else (spans.gold_loss, feed)
        return start[0], *middle, Mock(), settings

    monkeypatch.setattr(trainer, "set_up", set_up)
    trainer.main(["--steps", "20", "--log-every", "1", "--out", str(tmp_path)])
    per_example = [1 if kind == "seqco" else update.tokens / 32 for update in updates]
    found = [line["loss"] * factor for line, factor in zip(read_log(tmp_path), per_example, strict=True)]
    assert found == pytest.approx(losses, rel=1e-5) and losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("name", ["seqco", "seqcopynet"])
def test_a_notebook_shows_its_pages_loop(name):
    cells = json.loads((ROOT / f"notebooks/{name}.ipynb").read_text("utf-8"))["cells"]
    shown = {line.strip() for cell in cells if cell["cell_type"] == "code" for line in cell["source"]}
    text = (ROOT / f"examples/minimal_{name.replace('seqcopy', 'copy')}.py").read_text("utf-8")
    loop = re.search(r"(?s)for step in .*?optimizer.zero_grad\(\)", text)[0]
    assert {line.strip() for line in loop.splitlines()} - {""} <= shown


def trained(folder, kind, *flags):
    return f"import train_{kind}; train_{kind}.main({[*TINY[kind], '--steps', '2', '--out', str(folder), *flags]!r})\n"


def test_an_edit_to_bart_takes_effect(runs, pairs, tmp_path):
    bart = copy_of_source(tmp_path) / "seqco/bart.py"
    for name, line in (
        ("attention", "        rate = self.dropout.p if"),
        ("stack", "        for layer in self.layers:"),
        ("logits", "        return F.linear(states,"),
    ):
        edit(bart, line, f"        SEEN.add({name!r})\n{line}")
    edit(bart, "POSITION_OFFSET = 2", "SEEN = set()\nPOSITION_OFFSET = 2")
    code = "import seqco; from seqco.bart import SEEN\n"
    wide = "--width", "144", "--contrast", "none", "--train", pairs
    for work in (
        trained("narrow", "seqco", "--train", pairs),
        trained("plain", "seqco", *wide, "--plain"),
        "seqco.load('narrow').summarize('a cat')\n",
        "seqco.load('plain', plain=True).summarize('a cat')\n",
        trained("fast", "seqco", *wide),
        "seqco.load('plain').summarize('a cat')\n",
    ):
        code += f"{work}print('edits seen:', len(SEEN), flush=True); SEEN.clear()\n"
    printed = in_child(tmp_path, code)
    assert re.findall(r"edits seen: (\d)", printed) == ["3", "3", "3", "3", "0", "0"] and printed.count("--plain") == 1


def test_the_commands_take_plain(runs, pairs, monkeypatch):
    monkeypatch.setattr("seqco.weights.pretrained.gains_from_speed_up", lambda config: True)
    assert type(seqco.load(runs["seqco"]).bart) is not Bart
    monkeypatch.setattr("seqco.weights.pretrained.speed_up", lambda bart: pytest.fail("the classes were swapped"))
    for command in ("generate", "evaluate"):
        seqco_main([command, runs["seqco"], pairs, "--plain"])


def test_checkpointing_implies_the_fast_classes_and_a_run_keeps_its_own(runs, pairs, tmp_path, capsys):
    words = [*TINY["seqco"], "--train", pairs, "--steps", "1", "--checkpoint-activations", "--out", str(tmp_path / "a")]
    assert "drop one" in error_of(train_seqco.main, *words, "--plain")
    train_seqco.main(words)
    train_seqco.main(["--out", str(tmp_path / "a"), "--resume", "--no-checkpoint-activations"])
    assert capsys.readouterr().err.count("faster classes stand in") == 2
    plain = shutil.copytree(runs["seqco"], tmp_path / "b")
    train_seqco.main(["--out", str(plain), "--resume", "--checkpoint-activations"])
    assert "keeps the plain classes" in (told := capsys.readouterr().err) and "faster classes" not in told


@pytest.mark.parametrize("negatives", ["0", "2"])
def test_a_new_term_is_one_edit_and_needs_a_weight(negatives, pairs, tmp_path, monkeypatch):
    forward = SeqCo.forward

    def with_a_term(self, x, *others):
        return forward(self, x, *others) | {"size": len(x) * self.bart.embedding.square().mean()}

    def words(name, *terms):
        flags = ["--negatives", negatives, "--contrast", "x-y", *terms, "--out", str(tmp_path / name)]
        return [*TINY["seqco"], "--train", pairs, "--steps", "4", *flags]

    assert "size: each term" in error_of(train_seqco.main, *words("typo", "size=1"))
    monkeypatch.setattr(SeqCo, "forward", with_a_term)
    assert "size: each term" in error_of(train_seqco.main, *words("unweighted"))
    for weight in (0, 100):
        train_seqco.main(words(str(weight), f"size={weight}"))
    off, on = read_log(tmp_path / "0"), read_log(tmp_path / "100")
    assert on[0]["loss"] == pytest.approx(off[0]["loss"] + 100 * off[0]["size"]) and on[-1]["size"] < off[-1]["size"]


def test_a_new_field_in_actions_is_one_edit(pairs, tmp_path):
    copying = copy_of_source(tmp_path) / "copynet/copying.py"
    edit(copying, "words from position i\n", "words from position i\n    gate: Tensor\n")
    edit(copying, "[..., None] + spans)", "[..., None] + spans, switch)")
    code = trained("run", "copynet", "--train", pairs, "--selective-read")
    in_child(
        tmp_path, code + f"from copynet.__main__ import main; main(['generate', 'run', {pairs!r}, '--plot', 'x.png'])"
    )
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
@pytest.mark.parametrize(("number", "kind"), [(0, "seqco"), (1, "copynet")])
def test_a_worked_exercise_applies_trains_and_is_judged(number, kind, pairs, tmp_path, monkeypatch, capsys):
    diff = re.findall(r"(?s)```diff\n(.*?)```", (ROOT / "docs/exercises.md").read_text("utf-8"))[number]
    subprocess.run(["patch", "-p1", "-F0"], input=diff.encode(), cwd=copy_of_source(tmp_path), check=True)
    monkeypatch.chdir(tmp_path)
    flags = ["--train", pairs, "--test", pairs, *["--contrast", "x-y"] * (kind == "seqco")]
    exec(trained("before", kind, *flags))
    in_child(tmp_path, trained("after", kind, *flags, *["vicreg=1"] * (kind == "seqco")))
    before, after = read_log("before")[0], read_log("after")[0]
    assert 0.1 < after["loss"] - before["loss"] == pytest.approx(after.get("vicreg", 0.7), abs=0.3 * number + 1e-5)
    assert after["grad_norm"] != before["grad_norm"]
    capsys.readouterr()
    MAINS[kind](["compare", "after", "--against", "before", "--json"])
    assert json.loads(capsys.readouterr().out)["settings"].keys() == ({"contrast"} if kind == "seqco" else set())
