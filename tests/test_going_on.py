"""`--init`: a model keeps what it knew, and learns what is new. And what a target teaches."""

import json
import random
from pathlib import Path

import pytest
import torch
from helpers import TINY, read_log, reference_bart, save_folder, their_logits, write
from test_provenance import report_of
from test_training import TRAINERS, both

import copynet
import seqco
import train_copynet
import train_seqco
from copynet.toy import draw_word
from seqco.bart import BOS
from seqco.common.scoring.texts import normalized, without_marks
from seqco.contrast import SeqCo

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def write_rows(name, rows):
    return write(Path(name), "".join(json.dumps({"text": x, "summary": y}) + "\n" for x, y in rows))


def deals(verbs, count, seed):
    rng = random.Random(seed)
    for _ in range(count):
        long, short = rng.choice(verbs)
        first, second = draw_word(rng), draw_word(rng)
        yield f"Yesterday {first} {long} {second} at last.", f"{first} {short} {second}"


@pytest.mark.parametrize("flags", ["", "--selective-read --features case ending"])
def test_seqcopynet_keeps_its_words_and_learns_new_ones(flags, capsys):
    old = write_rows("old.jsonl", deals([("hired", "names"), ("left", "quits")], 200, 0))
    verbs = [("purchased", "buys"), ("defeated", "beats")]
    new = write_rows("new.jsonl", deals(verbs, 200, 1))
    test = write_rows("test.jsonl", deals(verbs, 10, 2))
    small = "--preset toy --embedding-size 16 --hidden-size 32 --attention-size 16 --vocab-size 12"
    small += f" --batch-size 16 --valid-size 4 --max-length 5 --learning-rate 0.03 {flags}"
    train_copynet.main([*small.split(), "--train", old, "--steps", "20", "--out", "old"])
    going_on = ["--init", "old", "--train", new, "--valid", test, "--valid-size", "10"]
    train_copynet.main([*going_on, "--steps", "1", "--learning-rate", "0", "--out", "still"])

    before, after = copynet.load("old"), copynet.load("still")
    for number, word in enumerate(before.vocabulary.words):
        now = after.vocabulary.index[word]
        assert torch.equal(after.model.embedding.weight[now], before.model.embedding.weight[number])
        if number < before.vocabulary.output_size:
            rows = [model.model.readout.words.weight for model in (after, before)]
            assert torch.equal(rows[0][now], rows[1][number])
    for name, tags in before.vocabulary.tags.items():
        assert after.vocabulary.tags[name][: len(tags)] == tags
    start = report_of("copynet", capsys, "evaluate", "old", test)
    assert read_log("still")[0]["start/rouge1"] == start["rouge1"] and start["rouge2"] == 0

    train_copynet.main([*going_on, "--steps", "70", "--out", "new"])
    assert report_of("copynet", capsys, "evaluate", "new", test)["rouge2"] == 100


@pytest.mark.parametrize(
    ("bias", "forces", "with_bos"), [(-20, False, False), (20, False, True), (-20, True, True)]
)
def test_bart_is_trained_in_its_own_layout(bias, forces, with_bos, monkeypatch, capsys):
    model = reference_bart()
    model.final_logits_bias[0, BOS] = bias
    model.generation_config.update(max_length=9, forced_bos_token_id=BOS if forces else None)
    save_folder(model, Path("bart"))
    file = write_rows("pairs.jsonl", [("the cat sat", "a cat"), ("a dog ran", "a dog")])
    seen = []
    forward = SeqCo.forward
    monkeypatch.setattr(SeqCo, "forward", lambda *a: seen.append(a[2:]) or forward(*a))
    words = f"--init bart --train {file} --valid {file} --keep-overlap --contrast y-gen --dropout 0"
    words += " --label-smoothing 0 --out run --resume --steps"
    for steps in ("1", "2"):  # the second resumes
        train_seqco.main([*words.split(), steps])

    assert all((text[:, 0] == BOS).all() == with_bos for texts in seen for text in texts)
    ours = seqco.load("run")
    assert ours.decoding.force_bos == with_bos
    losses = []
    for source, target in (("the cat sat", "a cat"), ("a dog ran", "a dog")):
        x, y = (torch.tensor([ours.tokenizer.encode(text)]) for text in (source, target))
        y = y if with_bos else y[:, 1:]
        losses.append(torch.nn.functional.cross_entropy(their_logits(model, x, y), y[0]).item())
    first = read_log("run")[0]
    assert first["nll"] == pytest.approx(sum(losses) / 2, rel=1e-4)
    start = report_of("seqco", capsys, "evaluate", "bart", file)
    assert [first[f"start/{name}"] for name in ("rouge1", "bleu")] == [
        start["rouge1"],
        start["bleu"],
    ]


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("<S> it shut . </S> <S> it rained . </S>", "it shut . it rained ."),
        ("<t> it shut . </t>", "it shut ."),
        ("It shut.<q>It rained.<n>So [X_SEP] no<br />more", "It shut. It rained. So no more"),
        ("a < b and <b>c</b> > d", "a < b and <b>c</b> > d"),
    ],
)
def test_a_target_loses_the_marks_that_the_scorer_ignores(marked, plain):
    assert without_marks(marked) == plain
    assert normalized(marked).split() == plain.split()


@both
def test_marks_change_nothing_in_a_new_run(kind):
    rows = list(deals([("hired", "names")], 12, 0))
    marked = [(source, f"<S> {target} </S>") for source, target in rows]
    for name, content in (("plain", rows), ("marked", marked)):
        file = write_rows(f"{name}.jsonl", content)
        flags = ["--train", file, "--valid", file, "--steps", "2", "--out", name]
        TRAINERS[kind].main([*TINY[kind], *flags])
    for name in ("loss", "valid/nll"):
        assert read_log("marked")[-1][name] == read_log("plain")[-1][name]


@both
def test_an_older_run_resumes_on_the_targets_that_it_had(kind, monkeypatch):
    file = write_rows(
        "x.jsonl", [(x, f"<S> {y} </S>") for x, y in deals([("hired", "names")], 12, 0)]
    )
    words = [*TINY[kind], "--train", file, "--resume", "--steps"]
    with monkeypatch.context() as patch:
        patch.setitem(TRAINERS[kind].Settings.presets["toy"], "drop_marks", False)
        for run in ("old", "unbroken"):
            TRAINERS[kind].main([*words, "1", "--out", run])
        TRAINERS[kind].main([*words, "2", "--out", "unbroken"])
    saved = torch.load("old/last.pt")
    saved["format"] = saved["config"]["format"] = 5
    del saved["config"]["settings"]["drop_marks"], saved["config"]["came_to"]
    torch.save(saved, "old/last.pt")
    TRAINERS[kind].main([*words, "2", "--out", "old"])
    assert read_log("old")[-1]["loss"] == read_log("unbroken")[-1]["loss"]
