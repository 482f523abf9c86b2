"""The work that speed.py times. Each piece has a process to itself, for its own peak memory.

python -m benchmarks.workloads NAME JSON_OPTIONS prints one JSON object.

seqco runs in a child process, in the checkout that `code` names, and as its docs tell a user to.
"""

import json
import random
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from benchmarks.launch import Result, python
from copynet.text.sources import encode_source
from seqco.bart import PAD
from seqco.common.batching import chunks, pad
from seqco.common.devices import mixed_precision
from seqco.common.errors import one_line
from seqco.common.reading.examples import Example
from seqco.common.reading.reader import read_examples
from seqco.common.training.corpus import rough_length
from seqco.common.training.order import BatchSampler
from seqco.weights.hub import fetch
from seqco.weights.pretrained import read_tokenizer

Pairs = Sequence[tuple[list[int], list[int]]]  # the ids of sources and of their targets

BASE = "facebook/bart-base"
CNN = "facebook/bart-large-cnn"
ARTICLES = 16
QUESTIONS = 1024

TIMED_CALL = """
import importlib, json, sys, time
package, model, load_options, method, texts, options = json.load(sys.stdin)
loaded = importlib.import_module(package).load(model, **load_options)
began = time.perf_counter()
outputs = getattr(loaded, method)(texts, **options)
print(json.dumps({"seconds": time.perf_counter() - began, "outputs": outputs}))
"""


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    def now() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    start = now()
    return work(), now() - start


def timed_call(code: str, *call: Any) -> Result:
    return json.loads(python("-c", TIMED_CALL, given=json.dumps(call), root=Path(code)))


def articles(data: str, count: int = ARTICLES) -> list[str]:
    examples = islice(read_examples(f"{data}/cnndm/test-200.jsonl"), count)
    return [example.source for example in examples]


def decode_ours(data: str, device: str, code: str, precision: str) -> Result:
    loading = {"device": device, "precision": precision}
    as_transformers = {"split_long": False, "whole_sentences": False, "min_length": 56}
    return timed_call(code, "seqco", CNN, loading, "summarize", articles(data), as_transformers)


def decode_transformers(data: str, device: str, batch: int) -> Result:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(CNN)
    model = AutoModelForSeq2SeqLM.from_pretrained(CNN).to(device)
    texts = articles(data)
    options = {"padding": True, "truncation": True, "max_length": 1024, "return_tensors": "pt"}

    def work() -> list[list[int]]:
        found: dict[str, list[int]] = {}
        for part in chunks(sorted(texts, key=len), batch):  # sorted, as ours are
            inputs = tokenizer(part, **options).to(device)
            found.update(zip(part, model.generate(**inputs).tolist()))
        return [found[text] for text in texts]

    summaries, seconds = timed(work)
    return {"seconds": seconds, "outputs": texts_of(summaries)}


def texts_of(summaries: list[list[int]]) -> list[str]:
    tokenizer = read_tokenizer(fetch(CNN))
    return [one_line(tokenizer.decode(ids)) for ids in summaries]


def convert_ctranslate2(data: str, device: str, folder: str) -> Result:
    from ctranslate2.converters import TransformersConverter

    if not Path(folder, "model.bin").exists():
        TransformersConverter(CNN).convert(folder, force=True)
    return {}


def decode_ctranslate2(data: str, device: str, folder: str) -> Result:
    from ctranslate2 import Translator

    tokenizer = read_tokenizer(fetch(CNN))
    threads = torch.get_num_threads()
    engine = Translator(folder, device=device, compute_type="int8", intra_threads=threads)
    sources = []
    for text in articles(data):
        sources.append([tokenizer.tokens[id] for id in tokenizer.encode(text, 1024)])
    options = dict(
        beam_size=4,
        length_penalty=2.0,
        no_repeat_ngram_size=3,
        max_batch_size=8,
        min_decoding_length=55,
        max_decoding_length=141,
        target_prefix=[["<s>"]] * len(sources),
    )
    results, seconds = timed(lambda: engine.translate_batch(sources, **options))
    summaries = []
    for result in results:
        summaries.append([tokenizer.ids[token] for token in result.hypotheses[0]])
    return {"seconds": seconds, "outputs": texts_of(summaries)}


def sampled(data: str, file: str, count: int) -> list[Example]:
    return random.Random(0).sample(list(read_examples(f"{data}/{file}")), count)


def trained(code: str, words: list[str], skipped: int) -> Result:
    """The real trainer's mean seconds for a step, after the first lines of its log."""
    with tempfile.TemporaryDirectory() as folder:
        python(*words, "--out", folder, "--valid-size", 1, "--max-length", 8, root=Path(code))
        config = json.loads(Path(folder, "config.json").read_text())
        lines = Path(folder, "log.jsonl").read_text().splitlines()[skipped:]
    rates = [json.loads(line)["examples_per_second"] for line in lines]
    size = config["settings"]["batch_size"]
    return {"seconds": statistics.fmean(size / rate for rate in rates)}


def step_ours(
    data: str,
    device: str,
    code: str,
    file: str,
    steps: int,
    micro: int,
    precision: str,
    pair: str = "none",
) -> Result:
    """On batches of 8. The first step, which allocates the optimiser's state, is not timed."""
    flags = f"--preset cnndm --init {BASE} --contrast {pair} --device {device} --keep-overlap"
    flags += f" --batch-size 8 --micro-batch-size {micro} --steps {steps + 1} --log-every 1"
    # bart-base has not learnt to stop, so a sample is cut at a summary's usual length.
    flags += f" --min-length 0 --sample-length 50 --sample-every 1 --precision {precision}"
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as pairs:
        for example in sampled(data, file, 8 * (steps + 1)):
            print(json.dumps({"source": example.source, "target": example.targets[0]}), file=pairs)
        pairs.flush()
        files = ["--train", pairs.name, "--valid", pairs.name]
        return trained(code, ["train_seqco.py", *flags.split(), *files], skipped=1)


def step_transformers(
    data: str, device: str, file: str, steps: int, micro: int, precision: str
) -> Result:
    """On the batches of `step_ours`."""
    from transformers import AutoModelForSeq2SeqLM

    examples = sampled(data, file, 8 * (steps + 1))
    encode = read_tokenizer(fetch(BASE)).encode
    dropouts: dict[str, Any] = {"dropout": 0.1, "attention_dropout": 0.1, "activation_dropout": 0.0}
    model = AutoModelForSeq2SeqLM.from_pretrained(BASE, **dropouts).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    order = BatchSampler([rough_length(example.source) for example in examples], 8, seed=0)

    def train(step: int) -> None:
        batch = [examples[index] for index in order.batch(step)]
        pairs = [(encode(example.source, 1024), encode(example.targets[0])) for example in batch]
        train_transformers(model, optimizer, chunks(pairs, micro), precision)

    train(1)
    _, seconds = timed(lambda: list(map(train, range(2, steps + 2))))
    return {"seconds": seconds / steps}


def train_transformers(
    model: Any, optimizer: torch.optim.Optimizer, parts: Sequence[Pairs], precision: str
) -> None:
    """One step, on these micro-batches."""
    tokens = sum(len(y) for part in parts for _, y in part)
    for part in parts:
        x = pad([x for x, _ in part], PAD, model.device)
        y = pad([y for _, y in part], -100, model.device)
        share = sum(len(y) for _, y in part) / tokens
        with mixed_precision(model.device, precision):
            loss = model(x, attention_mask=x != PAD, labels=y).loss
        (loss * share).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    optimizer.zero_grad()


def step_copynet(data: str, device: str, code: str, copy: str) -> Result:
    flags = f"--preset squad-cpu --copy {copy} --steps 120 --log-every 20 --device {device}"
    flags += " --precision fp32"
    if copy == "none":  # the vocabulary is cut to the others' output layer, the costly part
        flags += " --vocab-size 1000 --objective gold"
    files = ["--train", f"{data}/squad/train-v1.1.json.gz"]
    return trained(code, ["train_copynet.py", *flags.split(), *files], skipped=2)


def search_copynet(data: str, device: str, code: str, run: str) -> Result:
    file = f"{data}/squad/nqg/dev.txt.shuffle.dev.source.txt"
    examples = list(islice(read_examples(file, answers=True), QUESTIONS))
    texts = [example.source for example in examples]
    answers = [" ".join(encode_source(example, 1000, True).answer) for example in examples]
    options = {"answers": answers, "tokenized": True}
    return timed_call(code, "copynet", run, {"device": device}, "generate", texts, options)


def whole_command(data: str, device: str, words: list[str]) -> Result:
    [article] = articles(data, 1)
    output, seconds = timed(lambda: python(*words, given=article))
    return {"seconds": seconds, "outputs": [output]}


def peak_gib() -> float:
    """Of the main memory, even on a GPU. gpu_check.py measures a GPU's."""
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    childrens = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    unit = 1 if sys.platform == "darwin" else 1024  # bytes
    return max(own, childrens) * unit / 2**30


if __name__ == "__main__":
    result = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    print(json.dumps(result | {"gib": peak_gib()}))
