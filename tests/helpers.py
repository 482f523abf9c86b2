import csv
import io
import json
import multiprocessing
import os
import random
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import torch

from seqco.bart import BOS, EOS, PAD
from seqco.common.batching import pad

ROOT = Path(__file__).parent.parent
SMALL_RUN = "--preset toy --keep-overlap --device cpu --batch-size 5 --valid-size 3 --log-every 1"
SMALL_RUN += " --max-length 8 --beam 2"
SMALL_BART = "--width 24 --layers 1 --vocab-size 400"
SMALL_GRU = "--embedding-size 8 --hidden-size 12 --attention-size 8 --vocab-size 14"
SEQCO_RUN = "--sample-length 8 --min-length 6 --learning-rate 0.01"
TINY = {
    "seqco": f"{SMALL_RUN} {SMALL_BART} {SEQCO_RUN}".split(),
    "copynet": f"{SMALL_RUN} {SMALL_GRU}".split(),
}
WORDS = "the a cat dog bird sat ran flew on under mat tree house quickly red old".split()
# Real processes, forked from a server that has done the slow imports once.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "torch._dynamo",
        "matplotlib.figure",
        "matplotlib.backends.backend_agg",
        "rouge_score.rouge_scorer",
        "sacrebleu",
        "pytest",
    ]
)


def write_pairs(path, count, seed=0):
    """Sources and targets of very uneven lengths."""
    choose = random.Random(seed)
    with open(path, "w") as file:
        for _ in range(count):
            source = choose.choices(WORDS, k=choose.randint(3, 20))
            target = [choose.choice(WORDS), *source[: choose.randint(1, 9)]]
            print(json.dumps({"source": " ".join(source), "target": " ".join(target)}), file=file)
    return str(path)


def defined_in(page):
    """The plain functions that a walk-through spells out, by name."""
    names = {}
    for block in re.findall(
        r"(?s)```python\n(?!>>>)(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8")
    ):
        exec(block, names)
    return names


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def in_child(folder, code):
    """Run Python in a folder, as if it were started there, and return what it prints. Its torch is
    imported already.
    """
    with tempfile.NamedTemporaryFile("r") as output:
        child = FORKS.Process(target=run_in, args=(str(folder), code, output.name))
        child.start()
        child.join(120)
        child.kill()
        printed = output.read()
    assert child.exitcode == 0, printed
    return printed


def run_in(folder, code, output):
    os.chdir(folder)
    os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(1, 2)
    torch.set_num_threads(1)
    sys.path[:] = [folder, *(place for place in sys.path if place and Path(place) != ROOT)]
    sys.meta_path[:] = [one for one in sys.meta_path if "editable" not in repr(one)]
    for name in [name for name in sys.modules if name.startswith(("seqco", "copynet", "train_"))]:
        del sys.modules[name]
    exec(code, {"__name__": "__main__"})


def copy_of_source(folder):
    for package in ("seqco", "copynet"):
        shutil.copytree(ROOT / package, folder / package)
        shutil.copy(ROOT / f"train_{package}.py", folder)
    return folder


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert text.count(old) == 1, old
    path.write_text(text.replace(old, new), "utf-8")


def pipe(monkeypatch, text):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(text.encode())))
    )


def read_log(run):
    return [json.loads(line) for line in (Path(run) / "log.jsonl").read_text().splitlines()]


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return (
            list(csv.DictReader(file))
            if Path(path).suffix == ".csv"
            else list(map(json.loads, file))
        )


def settings_of(run):
    return json.loads(Path(run, "config.json").read_text())["settings"]


def error_of(main, *words):
    """The one line with which a command refuses."""
    with pytest.raises(SystemExit) as stopped:
        main([str(word) for word in words])
    message = stopped.value.code
    assert isinstance(message, str) and message.startswith("error: ") and message.isprintable()
    return message


def random_batch(lengths, vocab_size):
    return pad(
        [[BOS, *torch.randint(4, vocab_size, (length,)).tolist(), EOS] for length in lengths], PAD
    )


def reference_bart(seed=0, vocab_size=300, **changes):
    """A small transformers BART whose every weight is random, so that none can be misplaced
    unnoticed.
    """
    from transformers import BartConfig, BartForConditionalGeneration

    torch.manual_seed(seed)
    sizes = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "max_position_embeddings": 64}
    sizes |= {
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 24,
        "decoder_ffn_dim": 24,
    }
    model = BartForConditionalGeneration(BartConfig(vocab_size=vocab_size, **sizes | changes))
    with torch.no_grad():
        for weight in (*model.parameters(), model.final_logits_bias):
            weight += 0.3 * torch.randn_like(weight)
    return model.eval()


def save_folder(model, folder):
    """As transformers saves it, with a bytes-only vocabulary."""
    from seqco.weights.tokenizer import learn_tokenizer

    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps(learn_tokenizer([], 0).ids))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return folder


def our_copy(model):
    from seqco.bart import Bart
    from seqco.weights.names import their_name
    from seqco.weights.pretrained import read_config

    bart = Bart(read_config(model.config.to_dict(), "test"))
    theirs = {name.removeprefix("model."): weight for name, weight in model.state_dict().items()}
    bart.load_state_dict(
        {name: theirs[their_name(name)].view_as(ours) for name, ours in bart.state_dict().items()}
    )
    return bart.eval()


def their_logits(model, source, target):
    previous = torch.nn.functional.pad(target[:, :-1], (1, 0), value=EOS)
    return model(source, attention_mask=source != PAD, decoder_input_ids=previous).logits[
        target != PAD
    ]


def our_logits(bart, source, target):
    return bart(source, target)[target != PAD]


def until_end(generated):
    """transformers' output rows, without the start token and the padding."""
    return [row[: row.index(EOS) + 1] if EOS in row else row for row in generated[:, 1:].tolist()]
