"""A score says what made it: which code, how much of the run, and which settings."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import (
    TINY,
    copy_of_source,
    edit,
    error_of,
    in_child,
    read_log,
    reference_bart,
    save_folder,
    their_logits,
    write,
)
from test_commands import MAINS
from test_training import TRAINERS, both

import copynet
import seqco
import train_seqco
from copynet import copying, selective
from seqco.bart import PAD, Attention, FeedForward
from seqco.common.stored.code import stored_digests
from seqco.common.training.runs import Run
from seqco.common.training.validation import Validator
from seqco.weights import probe
from seqco.weights.export import write_pretrained

pytestmark = pytest.mark.usefixtures("in_a_new_folder")
LOADS = {"seqco": seqco.load, "copynet": copynet.load}
ATTEND = Attention.forward
DECODED = "self.decoder(self.embed(previous), positions, mask, encoded, source_mask)"
SPANS = copying.span_log_probs


def in_a_window(self, x, context, mask):
    distance = (torch.arange(x.size(1))[:, None] - torch.arange(mask.size(2))).abs()
    return ATTEND(self, x, context, mask & (distance < 256))


EDITS = {
    "activation": ("seqco", FeedForward, "forward", lambda self, x: self.down(F.relu(self.up(x)))),
    "padding": (
        "seqco",
        Attention,
        "forward",
        lambda *a: ATTEND(*a[:3], a[3] | (a[3].size(1) == 1)),
    ),
    "long window": ("seqco", Attention, "forward", in_a_window),
    "ends": ("copynet", copying, "span_log_probs", lambda start, end, n: SPANS(end, start, n)),
    "embedding": (
        "copynet",
        copying.SeqCopyNet,
        "embed",
        lambda self, ids: 2 * self.embedding(ids),
    ),
}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def report_of(kind, capsys, *words):
    capsys.readouterr()
    MAINS[kind]([*map(str, words), "--json"])
    return json.loads(capsys.readouterr().out)


def training(kind, pairs, *flags):
    return [*TINY[kind], "--train", pairs, "--test", pairs, "--out", "run", "--resume", *flags]


@pytest.mark.parametrize("name", EDITS)
def test_no_command_takes_a_model_under_other_code(name, runs, pairs, monkeypatch, capsys):
    kind, owner, attribute, replacement = EDITS[name]
    before = contents(shutil.copytree(runs[kind], "run"))
    monkeypatch.setattr(owner, attribute, replacement)
    refused = [
        error_of(MAINS[kind], "evaluate", "run", pairs, "--keep-overlap"),
        error_of(MAINS[kind], "generate", "run/last.pt", pairs),
        error_of(TRAINERS[kind].main, "--out", "run", "--resume", "--steps", 40),
    ]
    if kind == "seqco":
        refused.append(error_of(MAINS[kind], "export", "run", "exported"))
    for message in refused:
        assert "computes something else" in message and "--allow-edits" in message
        assert {"seqco": "seqco/bart.py", "copynet": "copynet/copying.py"}[kind] in message
    with pytest.raises(ValueError, match="allow_edits=True"):
        LOADS[kind]("run")
    assert contents("run") == before

    LOADS[kind]("run", allow_edits=True)
    words = ["evaluate", "run", pairs, "--keep-overlap", "--allow-edits"]
    assert report_of(kind, capsys, *words)["allow_edits"] is True
    MAINS[kind](words)
    assert "--allow-edits: the model" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["activation", "ends"])
def test_an_idea_may_start_from_a_baseline_and_then_needs_its_own_code(
    name, runs, pairs, monkeypatch
):
    kind, owner, attribute, replacement = EDITS[name]
    with monkeypatch.context() as patch:
        patch.setattr(owner, attribute, replacement)
        TRAINERS[kind].main(training(kind, pairs, "--init", runs[kind], "--steps", "1"))
        if kind == "seqco":
            assert "transformers" in error_of(MAINS[kind], "export", "run", "exported")
            assert not Path("exported").exists()
    assert "computes something else" in error_of(MAINS[kind], "generate", "run", pairs)


def test_the_extension_is_probed_too(pairs, monkeypatch):
    flags = ["--steps", "5", "--selective-read", "--base-forms"]
    TRAINERS["copynet"].main(training("copynet", pairs, *flags))
    monkeypatch.setattr(selective, "shift_right", lambda place: place)
    assert "copynet/selective.py" in error_of(MAINS["copynet"], "generate", "run", pairs)


def test_a_bart_folder_needs_the_code_of_transformers(monkeypatch):
    save_folder(reference_bart(), Path("bart"))
    monkeypatch.setattr(*EDITS["activation"][1:])
    with pytest.raises(ValueError, match="seqco/bart.py"):
        seqco.load("bart")
    assert seqco.load("bart", allow_edits=True).summarize("a cat", max_length=5) is not None


def test_the_standard_logits_are_those_of_transformers(runs):
    from transformers import BartForConditionalGeneration

    tiny, summarizer = probe.tiny_bart(), seqco.load(runs["seqco"])
    write_pretrained(Path("tiny"), tiny, summarizer.tokenizer, summarizer.decoding)
    x, y = (probe.fixed_text(tiny, size) for size in (probe.SOURCE_TOKENS, probe.TARGET_TOKENS))
    logits = their_logits(BartForConditionalGeneration.from_pretrained("tiny").eval(), x, y)
    assert PAD in x and logits[::2][-1, :16].tolist() == pytest.approx(
        probe.STANDARD_LOGITS, abs=1e-5
    )


@both
def test_rounding_and_averaged_weights_pass(kind, runs, monkeypatch):
    monkeypatch.setattr(
        F,
        "linear",
        lambda x, weight, bias=None: (
            (x.double() @ weight.T.double()).float() + (0 if bias is None else bias)
        ),
    )
    with torch.autocast("cpu"):
        LOADS[kind](runs[kind])
    saved = torch.load(f"{runs[kind]}/best.pt")
    saved["model"]["weights"] = {name: 0.9 * one for name, one in saved["model"]["weights"].items()}
    torch.save(saved, "averaged.pt")
    LOADS[kind]("averaged.pt")


def test_a_comment_passes_and_every_changed_file_is_named_and_recorded(pairs, tmp_path):
    folder = copy_of_source(tmp_path / "code")
    script = shutil.copy(folder / "train_seqco.py", folder / "train_idea.py")
    words = training("seqco", pairs, "--steps", "1")
    code = f"import runpy, sys; sys.argv[1:] = {words!r}\n"
    code += f"runpy.run_path({str(script)!r}, run_name='__main__')"
    in_child(folder, code)
    edit(folder / "seqco/bart.py", "# Unlike GPT-2", "# In contrast to GPT-2")
    edit(folder / "seqco/search.py", "length**decoding.length_penalty", "length**2")
    printed = in_child(folder, code)
    assert "code.json records: seqco/bart.py, seqco/search.py\n" in printed
    record = stored_digests(folder / "run")
    assert [name for name in record if " " in record[name]] == ["seqco/bart.py", "seqco/search.py"]
    assert "train_idea.py" in record


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {
                "self.decoder = Decoder(config)\n": "self.decoder = Decoder(config)\n"
                "        self.adapter = nn.Parameter(torch.zeros(config.width, config.width))\n",
                f"return {DECODED}": f"x = {DECODED}\n        return x + x @ self.adapter",
            },
            "seqco/cache.py",
        ),
        (
            {f"return {DECODED}": f"return {DECODED} * self.decoder.norm.weight"},
            "seqco/cache.py",
        ),
        (
            {"self.cross_attention(x, enc": "self.cross_attention(x / x.std(1, keepdim=True), enc"},
            "not all finite",
        ),
    ],
    ids=["a weight of 0", "a weight of 1", "NaN"],
)
def test_the_check_of_the_cache_sees_what_training_would_bring_out(
    changes, message, pairs, tmp_path
):
    bart = copy_of_source(tmp_path) / "seqco/bart.py"
    for old, new in changes.items():
        edit(bart, old, new)
    with pytest.raises(AssertionError, match=f"error: decoding and training .*{message}"):
        in_child(tmp_path, f"import train_seqco; train_seqco.main({training('seqco', pairs)!r})")


def test_a_model_that_would_not_load_again_stops_before_step_1(pairs, monkeypatch):
    build = train_seqco.build_seqco

    def with_an_adapter(bart, settings):
        bart.encoder.layers[0].adapter = torch.nn.Linear(2, 2)
        return build(bart, settings)

    monkeypatch.setattr(train_seqco, "build_seqco", with_an_adapter)
    message = error_of(train_seqco.main, *training("seqco", pairs))
    assert "would not load again" in message and "seqco/bart.py" in message
    assert {path.name for path in Path("run").iterdir()} <= {".lock"}


def stopped(kind, words, owner, method, when, monkeypatch, number=signal.SIGTERM):
    """Send the trainer a signal as it calls a method for one step."""
    original = getattr(owner, method)

    def signalling(self, step, *arguments, **options):
        if step == when:
            os.kill(os.getpid(), number)
        return original(self, step, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(owner, method, signalling)
        TRAINERS[kind].main(words)
    assert ended.value.code == 128 + number


@both
def test_an_unfinished_run_is_called_so(kind, runs, pairs, monkeypatch, capsys):
    words = training(kind, pairs, "--steps", "6", "--valid-every", "3", "--save-every", "1")
    stopped(kind, words, Run, "save", 1, monkeypatch)
    scoring = ["evaluate", "run", pairs, "--keep-overlap"]
    assert report_of(kind, capsys, *scoring)["unfinished"] == "step 2 of 6"
    stopped(kind, words, Run, "save", 4, monkeypatch)
    MAINS[kind](scoring)
    assert "it is at step 5 of 6, with the weights of step 3" in capsys.readouterr().out
    report = report_of(kind, capsys, "evaluate", runs[kind], *scoring[2:], "--against", "run")
    assert "unfinished" in report["against"] and "unfinished" not in report
    MAINS[kind](["generate", "run", pairs])
    assert "run has not finished training" in capsys.readouterr().err
    TRAINERS[kind].main(words)
    assert "unfinished" not in report_of(kind, capsys, *scoring)


@both
def test_an_extension_that_was_cut_off_is_refused_and_then_goes_on(
    kind, pairs, monkeypatch, capsys
):
    TRAINERS[kind].main(training(kind, pairs, "--steps", "2"))
    shutil.copytree("run", "copy")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Run, "save", lambda *_, **__: exit(1))
        TRAINERS[kind].main(["--out", "run", "--resume", "--steps", "4"])
    assert "has not finished its 4 steps" in error_of(
        MAINS[kind], "compare", "run", "--against", "copy"
    )
    TRAINERS[kind].main(["--out", "run", "--resume"])
    assert read_log("run")[-1]["step"] == 4
    assert report_of(kind, capsys, "compare", "run", "--against", "copy")["settings"]["steps"]


@both
def test_resuming_a_finished_run_says_so_and_keeps_its_model(kind, pairs, monkeypatch, capsys):
    TRAINERS[kind].main(training(kind, pairs, "--steps", "2"))
    before = contents("run")
    monkeypatch.setattr(Validator, "validate", lambda *_: pytest.fail("it validated again"))
    TRAINERS[kind].main(training(kind, pairs))
    assert "this run had ended at step 2" in capsys.readouterr().err
    assert contents("run") == before


@both
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_the_last_validation_is_not_lost(kind, number, pairs, monkeypatch):
    words = training(kind, pairs, "--steps", "2")
    stopped(kind, words, Validator, "validate", 2, monkeypatch, number)
    assert not Path("run/test.json").exists()


def test_compare_lists_what_the_settings_came_to(runs, pairs, monkeypatch, capsys):
    words = ["--preset", "cnndm", "--init", runs["seqco"], "--train", pairs, "--test", pairs]
    words += "--keep-overlap --batch-size 2 --decode-batch-size 2 --steps 1 --device cpu".split()
    words += "--min-length 0 --max-length 5 --sample-length 5 --valid-size 1 --out".split()
    train_seqco.main([*words, "one"])
    monkeypatch.setattr("seqco.training.setup.world_size", lambda: 8)
    monkeypatch.setattr("seqco.training.setup.gains_from_bf16", lambda *_: True)
    train_seqco.main([*words, "eight"])
    settings = report_of("seqco", capsys, "compare", "eight", "--against", "one")["settings"]
    assert settings == {"sample_every": [[8], [1]], "precision": [["bf16"], ["fp32"]]}


def test_the_report_names_the_tags_that_a_model_did_not_get(capsys):
    lines = {"source": "the mill shut", "target": "what shut ?", "bio": "O B O"}
    for part, line in lines.items():
        write(Path(f"bare.{part}"), line)
    for part, line in (lines | {"pos": "DT NN VBD", "ner": "O O O"}).items():
        write(Path(f"tagged.{part}"), line)
    flags = "--train tagged.source --valid tagged.source --steps 1 --out run"
    features = "--features answer pos ner"
    TRAINERS["copynet"].main([*TINY["copynet"], *flags.split(), *features.split()])
    scoring = ["evaluate", "run", "--keep-overlap"]
    assert "missing_tags" not in report_of("copynet", capsys, *scoring, "tagged.source")
    assert report_of("copynet", capsys, *scoring, "bare.source")["missing_tags"] == ["ner", "pos"]
    MAINS["copynet"]([*scoring, "bare.source"])
    assert "the sources lack: ner, pos" in capsys.readouterr().out


@pytest.mark.parametrize(
    "flag", ["--contrast-weight 0.5", "--similarity cls", "--momentum 0.9", "--sample-every 2"]
)
def test_a_flag_of_the_similarity_needs_a_pair_or_a_typed_baseline(flag, pairs, monkeypatch):
    monkeypatch.setattr(train_seqco, "train", lambda *_: 0)
    message = error_of(train_seqco.main, "--train", pairs, *flag.split())
    assert flag.split()[0] in message and "--contrast y-gen" in message
    for contrast in ("none", "y-gen"):
        train_seqco.main(["--train", pairs, *flag.split(), "--contrast", contrast])


@both
@pytest.mark.slow
def test_the_first_screen_of_a_toy_has_no_false_alarm(kind, capsys):
    TRAINERS[kind].main(["--steps", "1", "--max-length", "6", "--train-size", "50"])
    first_screen, _, _ = capsys.readouterr().err.partition("tried the longest batch")
    assert "reached --max-length" not in first_screen and "the source is" not in first_screen
