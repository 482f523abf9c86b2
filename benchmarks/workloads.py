"""One piece of timed work for each process, so that its peak memory is its own. speed.py runs and compares them.

python -m benchmarks.workloads NAME JSON_OPTIONS prints one JSON object.
"""

import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.launch import Result, python
from seqco import load
from seqco.bart import EOS, PAD
from seqco.common.batching import chunks, pad
from seqco.common.reading.examples import Example
from seqco.common.reading.reader import read_examples
from seqco.common.training.batches import BatchSampler
from seqco.common.training.corpus import rough_length
from seqco.weights.hub import fetch
from seqco.weights.pretrained import read_tokenizer

BASE, CNN = "facebook/bart-base", "facebook/bart-large-cnn"


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    def now() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    start = now()
    return work(), now() - start


def articles(data: str, count: int) -> list[str]:
    return [example.source for example in read_examples(f"{data}/cnndm/test-200.jsonl")][:count]


def decode_ours(data: str, device: str, count: int, precision: str) -> Result:
    summarizer, texts = load(CNN, device=device, precision=precision), articles(data, count)
    found, seconds = timed(lambda: summarizer.search(texts, batch_size=8))
    return {"seconds": seconds, "tokens": [ranked[0][1] for ranked in found]}


def decode_transformers(data: str, device: str, count: int, batch: int) -> Result:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(CNN)
    model, texts = AutoModelForSeq2SeqLM.from_pretrained(CNN).to(device), articles(data, count)

    def work() -> list[list[int]]:
        found: dict[str, list[int]] = {}
        for part in chunks(sorted(texts, key=len), batch):  # sorted, as ours are
            inputs = tokenizer(
                part, padding=True, truncation=True, max_length=1024, return_tensors="pt"
            ).to(device)
            found.update(zip(part, model.generate(**inputs)[:, 1:].tolist()))
        return [found[text][: found[text].index(EOS) + 1] for text in texts]

    tokens, seconds = timed(work)
    return {"seconds": seconds, "tokens": tokens}


def convert_ctranslate2(data: str, device: str, folder: str) -> Result:
    from ctranslate2.converters import TransformersConverter

    if not Path(folder, "model.bin").exists():
        TransformersConverter(CNN).convert(folder, force=True)
    return {}


def decode_ctranslate2(data: str, device: str, count: int, folder: str, kind: str) -> Result:
    from ctranslate2 import Translator

    tokenizer, texts = read_tokenizer(fetch(CNN)), articles(data, count)
    engine = Translator(
        folder, device=device, compute_type=kind, intra_threads=torch.get_num_threads()
    )
    sources = [[tokenizer.tokens[n] for n in tokenizer.encode(text, 1024)] for text in texts]
    options = {
        "beam_size": 4,
        "length_penalty": 2.0,
        "no_repeat_ngram_size": 3,
        "max_batch_size": 8,
    }
    options |= {"min_decoding_length": 55, "max_decoding_length": 141}
    found, seconds = timed(
        lambda: engine.translate_batch(sources, target_prefix=[["<s>"]] * count, **options)
    )
    return {
        "seconds": seconds,
        "tokens": [[*map(tokenizer.ids.get, one.hypotheses[0]), EOS] for one in found],
    }


def sampled(data: str, file: str, count: int) -> list[Example]:
    return random.Random(0).sample(list(read_examples(f"{data}/{file}")), count)


def trained(trainer: Any, flags: list[str], skipped: int) -> Result:
    """The real trainer's mean seconds for an update, after the first lines of its log."""
    with tempfile.TemporaryDirectory() as folder:
        trainer.main(
            [
                *flags,
                "--out",
                folder,
                "--valid-size",
                "1",
                "--max-length",
                "8",
                "--precision",
                "fp32",
            ]
        )
        size = json.loads(Path(folder, "config.json").read_text())["settings"]["batch_size"]
        lines = list(map(json.loads, Path(folder, "log.jsonl").read_text().splitlines()))[skipped:]
    return {"seconds": sum(size / line["examples_per_second"] for line in lines) / len(lines)}


def update_ours(
    data: str, device: str, file: str, updates: int, micro: int, pair: str = "none"
) -> Result:
    """On batches of 8. The first update, which allocates the optimiser's state, is not timed."""
    import train_seqco

    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as pairs:
        pairs.write(
            "\n".join(
                json.dumps({"source": one.source, "target": one.targets[0]})
                for one in sampled(data, file, 8 * (updates + 1))
            )
        )
        pairs.flush()
        # bart-base has not learnt to stop, so a sample is cut at a summary's usual length.
        flags = f"--preset cnndm --init {BASE} --contrast {pair} --batch-size 8 --micro-batch-size {micro} --min-length 0"
        flags += f" --steps {updates + 1} --log-every 1 --sample-length 50 --sample-every 1 --keep-overlap --device {device}"
        return trained(
            train_seqco, [*flags.split(), "--train", pairs.name, "--valid", pairs.name], skipped=1
        )


def update_transformers(data: str, device: str, file: str, updates: int, micro: int) -> Result:
    """On the batches of `update_ours`."""
    from transformers import AutoModelForSeq2SeqLM

    examples, encode = sampled(data, file, 8 * (updates + 1)), read_tokenizer(fetch(BASE)).encode
    model = AutoModelForSeq2SeqLM.from_pretrained(
        BASE, dropout=0.1, attention_dropout=0.1, activation_dropout=0.0
    )
    optimizer = torch.optim.AdamW(model.to(device).train().parameters(), lr=1e-5, fused=True)
    batches = BatchSampler([rough_length(one.source) for one in examples], 8, seed=0)

    def update(step: int) -> None:
        batch = [
            (encode(examples[n].source, 1024), encode(examples[n].targets[0]))
            for n in batches.batch(step)
        ]
        for part in chunks(batch, micro):
            x, y = pad([x for x, _ in part], PAD, device), pad([y for _, y in part], -100, device)
            share = sum(len(y) for _, y in part) / sum(len(y) for _, y in batch)
            (model(x, attention_mask=x != PAD, labels=y).loss * share).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()

    update(1)
    return {"seconds": timed(lambda: list(map(update, range(2, updates + 2))))[1] / updates}


def update_copynet(data: str, device: str, copy: str) -> Result:
    """With no copying, the vocabulary is cut to the others' output layer, the costly part."""
    import train_copynet

    flags = f"--preset squad-cpu --copy {copy} --steps 120 --log-every 20 --device {device}"
    flags += " --vocab-size 1000 --objective gold" * (copy == "none")
    return trained(
        train_copynet, [*flags.split(), "--train", f"{data}/squad/train-v1.1.json.gz"], skipped=2
    )


def whole_command(data: str, device: str, words: list[str]) -> Result:
    began = time.perf_counter()
    output = python(*words, given=articles(data, 1)[0])
    return {"seconds": time.perf_counter() - began, "tokens": [output]}


if __name__ == "__main__":
    result = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    peak *= 1 if sys.platform == "darwin" else 1024
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else peak
    print(json.dumps(result | {"gib": peak / 2**30}))
